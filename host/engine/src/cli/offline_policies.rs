//! Loads the policies that `translate --policy` names.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

use crate::manifests;
use crate::model::{Pairs, names};
use crate::modules::policy::{self, Policy, PolicySet};
use crate::modules::{BuiltIn, Package};
use crate::sandbox::Sandbox;

/// `settings` are those of `--set POLICY.KEY=VALUE`. Of policies with one order, those that are
/// named first run first.
pub async fn load(
    references: &[String],
    settings: &[(String, String)],
    sandbox: &Arc<Sandbox>,
    built_in: &[BuiltIn],
) -> Result<PolicySet> {
    let mut policies = Vec::new();
    let mut unused: Vec<_> = settings.iter().collect();
    for reference in references {
        let path = Path::new(reference);
        let (name, package) = match policy::stock(built_in, reference) {
            Err(unknown) if !reference.contains(['.', '/']) && !path.exists() => {
                return Err(unknown);
            }
            Ok(package) => (reference.as_str(), Ok(package)),
            Err(_) if reference.ends_with(".wasm") || reference.ends_with(".wasm.gz") => (
                path.file_prefix().and_then(|it| it.to_str()).unwrap_or_default(),
                Package::from_file(path),
            ),
            Err(_) => {
                policies.extend(from_config_maps(path.to_owned(), sandbox, built_in).await?);
                continue;
            }
        };
        let mut own = Map::new();
        for (key, value) in unused.extract_if(.., |(key, _)| key.split('.').next() == Some(name)) {
            let parsed: Value =
                serde_saphyr::from_str(value).with_context(|| format!("--set {key}"))?;
            own.insert(key.split_once('.').unwrap_or_default().1.to_owned(), parsed);
        }
        let data = Pairs::from([("settings".to_owned(), Value::from(own).to_string())]);
        policies.push(Policy::load(sandbox, name, &data, package).await);
    }
    if let Some((key, _)) = unused.first() {
        bail!("--set {key}: it is no setting of the module, and no --policy is named so");
    }
    if let Some((name, reason)) =
        policies.iter().find_map(|it| Some((&it.name, it.compiled.as_ref().err()?)))
    {
        bail!("policy {name}: {reason}");
    }
    policies.sort_by_key(|policy| policy.order);
    Ok(policies.into_iter().map(Arc::new).collect())
}

async fn from_config_maps(
    path: PathBuf,
    sandbox: &Arc<Sandbox>,
    built_in: &[BuiltIn],
) -> Result<Vec<Policy>> {
    let mut policies = Vec::new();
    for config in manifests::read_config_maps(path.clone())? {
        if let Some(name) = config.labels.get(names::POLICY_LABEL) {
            policies.push(Policy::from_config(sandbox, built_in, name, &config).await);
        }
    }
    ensure!(
        !policies.is_empty(),
        "--policy {}: no ConfigMap has the label {}",
        path.display(),
        names::POLICY_LABEL
    );
    policies.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(policies)
}
