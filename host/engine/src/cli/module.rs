//! `wasm-ccm module export`, `pack` and `inspect`.

use std::io::Write;

use anyhow::{Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clap::Args;
use serde_json::json;

use super::{TextOrJson, offline, print, print_json, stdout_is_terminal};
use crate::model::names;
use crate::modules::BuiltIn;
use crate::modules::package::GZIP_KEY;

const CONFIG_MAP_BYTES: usize = 1 << 20;
/// Plain `kubectl apply` copies the object into an annotation of at most 256 KiB.
const PLAIN_APPLY_BYTES: usize = 190 << 10;

#[derive(Args)]
pub struct Export {
    /// A built-in module's name
    name: String,
}

#[derive(Args)]
pub struct Pack {
    /// A component's file, or a built-in module's name
    #[arg(value_name = "FILE.wasm")]
    module: String,
    /// The controller's namespace
    #[arg(long, short, default_value = "kube-system")]
    namespace: String,
}

#[derive(Args)]
pub struct Inspect {
    /// A built-in module's name, or a component's file
    #[arg(value_name = "NAME|FILE.wasm")]
    module: String,
    /// The output's format
    #[arg(short, long, value_enum, default_value = "text")]
    output: TextOrJson,
}

pub fn export(arguments: &Export, built_in: &[BuiltIn]) -> Result<u8> {
    let module = offline::find_built_in(&arguments.name, built_in)?;
    ensure!(!stdout_is_terminal(), "the component is binary: add `> {}.wasm`", module.name);
    let mut stdout = std::io::stdout().lock();
    stdout.write_all(module.wasm)?;
    stdout.flush()?;
    Ok(0)
}

pub async fn pack(arguments: Pack, built_in: &[BuiltIn]) -> Result<u8> {
    let (package, compiled) = offline::load(&arguments.module, built_in).await?;
    let gzip = package.gzip()?;
    let size = gzip.len();
    ensure!(
        size <= CONFIG_MAP_BYTES,
        "the module is {size} bytes gzipped, and a ConfigMap holds {CONFIG_MAP_BYTES}"
    );
    if size > PLAIN_APPLY_BYTES {
        eprintln!(
            "note: the module is {size} bytes gzipped, too large for plain `kubectl apply`: add --server-side"
        );
    }
    // As JSON, a name such as `no` or `123` stays text.
    let (name, namespace) = (json!(compiled.description.name), json!(arguments.namespace));
    let (kind, label) = match compiled.guest.is_policy() {
        true => ("policy", names::POLICY_LABEL),
        false => ("module", names::MODULE_LABEL),
    };
    let lines = [
        "apiVersion: v1".to_owned(),
        "kind: ConfigMap".to_owned(),
        "metadata:".to_owned(),
        format!("  name: wasm-ccm-{kind}-{}", compiled.description.name),
        format!("  namespace: {namespace}"),
        "  labels:".to_owned(),
        format!("    {label}: {name}"),
        "binaryData:".to_owned(),
        format!("  {GZIP_KEY}: {}\n", BASE64_STANDARD.encode(gzip)),
    ];
    print(&lines.join("\n")).map(|()| 0)
}

pub async fn inspect(arguments: Inspect, built_in: &[BuiltIn]) -> Result<u8> {
    let (package, compiled) = offline::load(&arguments.module, built_in).await?;
    let (description, bytes, gzipped) =
        (&compiled.description, package.wasm.len(), package.gzip()?.len());
    if arguments.output == TextOrJson::Json {
        let mut fields = serde_json::to_value(description)?;
        fields["digest"] = package.digest.into();
        (fields["bytes"], fields["gzippedBytes"]) = (bytes.into(), gzipped.into());
        return print_json(&fields).map(|()| 0);
    }
    let abilities: Vec<String> = serde_json::from_value(json!(description.abilities))?;
    let grant: Vec<_> = description.grant.lines().map(|line| format!("  {line}\n")).collect();
    let lines = [
        format!("Name:      {}", description.name),
        format!("Version:   {}", description.version),
        format!("About:     {}", description.about),
        format!("Digest:    {}", package.digest),
        format!("Size:      {bytes} bytes, {gzipped} gzipped"),
        format!("Abilities: {}", abilities.join(", ")),
        format!("Asks for this grant:\n{}", grant.concat()),
    ];
    print(&lines.join("\n")).map(|()| 0)
}
