//! Loads the module that a command names, with no cluster.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::modules::{BuiltIn, Compiled, Package};
use crate::sandbox::Sandbox;

pub const CPU_LIMIT: &str = "5s";

pub fn find_built_in<'a>(
    name: &str,
    built_in: impl IntoIterator<Item = &'a BuiltIn>,
) -> Result<&'a BuiltIn> {
    let built_in = Vec::from_iter(built_in);
    built_in.iter().copied().find(|module| module.name == name).with_context(|| {
        let names: Vec<_> = built_in.iter().map(|module| module.name).collect();
        format!("there is no built-in module {name:?}; this binary has: {}", names.join(", "))
    })
}

/// `reference` is a built-in module's name, or a component's file.
pub fn package(reference: &str, built_in: &[BuiltIn]) -> Result<Package> {
    match find_built_in(reference, built_in) {
        Ok(module) => Ok(Package::built_in(module)),
        Err(unknown) if !reference.contains(['.', '/']) && !Path::new(reference).is_file() => {
            Err(unknown)
        }
        Err(_) => {
            Package::from_file(Path::new(reference)).with_context(|| format!("module {reference}"))
        }
    }
}

pub fn sandbox() -> Result<Arc<Sandbox>> {
    Sandbox::new(super::flags::duration(CPU_LIMIT)?)
}

pub async fn load(reference: &str, built_in: &[BuiltIn]) -> Result<(Package, Compiled)> {
    let package = package(reference, built_in)?;
    let compiled = Compiled::new(&sandbox()?, &package)
        .await
        .with_context(|| format!("module {reference}"))?;
    Ok((package, compiled))
}
