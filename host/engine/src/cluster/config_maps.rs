//! Writes the ConfigMaps that the host owns.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{DeleteParams, ObjectMeta, Patch, PatchParams};
use serde_json::json;

use super::{MANAGER, explain, found};

/// An empty ConfigMap with one label.
pub fn labelled(name: &str, label: &str, value: &str) -> ConfigMap {
    let labels = Some([(label.to_owned(), value.to_owned())].into());
    let metadata = ObjectMeta { name: Some(name.to_owned()), labels, ..ObjectMeta::default() };
    ConfigMap { metadata, ..ConfigMap::default() }
}

/// Creates or replaces it in one request. Annotations that others added stay.
pub async fn put(api: &Api<ConfigMap>, config_map: &ConfigMap) -> Result<ConfigMap> {
    let name = config_map.metadata.name.as_deref().unwrap_or_default();
    let stored =
        api.patch(name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(config_map)).await;
    stored.map_err(explain).with_context(|| format!("could not store the ConfigMap {name}"))
}

pub async fn annotate(
    api: &Api<ConfigMap>,
    name: &str,
    key: &str,
    value: Option<&str>,
) -> Result<()> {
    let patch = Patch::Merge(json!({"metadata": {"annotations": {key: value}}}));
    let patched = api.patch(name, &PatchParams::default(), &patch).await;
    patched
        .map(drop)
        .map_err(explain)
        .with_context(|| format!("could not annotate the ConfigMap {name}"))
}

pub async fn remove(api: &Api<ConfigMap>, name: &str) -> Result<()> {
    let deleted = found(api.delete(name, &DeleteParams::default()).await);
    deleted.map(drop).with_context(|| format!("could not delete the ConfigMap {name}"))
}
