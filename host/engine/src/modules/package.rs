//! A component's bytes, and their form in a file or a ConfigMap.

use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use super::BuiltIn;
use crate::model::{Config, digest};

pub const RAW_KEY: &str = "module.wasm";
pub const GZIP_KEY: &str = "module.wasm.gz";
const MOST_BYTES: u64 = 32 << 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Origin {
    BuiltIn,
    ConfigMap(String),
    File(String),
}

impl std::fmt::Display for Origin {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::BuiltIn => out.write_str("built-in"),
            Self::ConfigMap(name) => write!(out, "configmap/{name}"),
            Self::File(path) => out.write_str(path),
        }
    }
}

#[derive(Clone)]
pub struct Package {
    pub wasm: Arc<[u8]>,
    /// Of the component itself, so that compression does not change it.
    pub digest: String,
    pub origin: Origin,
}

impl Package {
    pub fn built_in(module: &BuiltIn) -> Self {
        Self { wasm: module.wasm.into(), digest: digest(module.wasm), origin: Origin::BuiltIn }
    }

    pub fn from_file(path: &Path) -> Result<Self> {
        let file = std::fs::File::open(path)?;
        let origin = Origin::File(path.display().to_string());
        match path.extension() {
            Some(extension) if extension == "gz" => Self::read(MultiGzDecoder::new(file), origin),
            _ => Self::read(file, origin),
        }
    }

    pub fn from_config_map(config: &Config) -> Result<Self> {
        let origin = Origin::ConfigMap(config.key.name.clone());
        match (config.binary_data.get(RAW_KEY), config.binary_data.get(GZIP_KEY)) {
            (Some(raw), None) => Self::read(&raw[..], origin),
            (None, Some(gzip)) => Self::read(MultiGzDecoder::new(&gzip[..]), origin),
            (Some(_), Some(_)) => bail!("binaryData has both {RAW_KEY} and {GZIP_KEY}: keep one"),
            (None, None) => bail!("binaryData has neither {RAW_KEY} nor {GZIP_KEY}"),
        }
    }

    pub fn gzip(&self) -> Result<Vec<u8>> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
        encoder.write_all(&self.wasm)?;
        Ok(encoder.finish()?)
    }

    /// Stops at the limit, so that a gzip bomb costs no more than a large module.
    fn read(source: impl Read, origin: Origin) -> Result<Self> {
        let mut wasm = Vec::new();
        source
            .take(MOST_BYTES + 1)
            .read_to_end(&mut wasm)
            .context("it is truncated or unreadable")?;
        ensure!(
            wasm.len() as u64 <= MOST_BYTES,
            "it is larger than the limit of {} MiB unpacked",
            MOST_BYTES >> 20
        );
        Ok(Self { digest: digest(&wasm), wasm: wasm.into(), origin })
    }
}
