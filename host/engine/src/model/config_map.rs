//! A ConfigMap that holds a module, its state or the grants.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;

use super::{Key, Pairs, names};

#[derive(Debug, Clone, PartialEq)]
pub struct Config {
    pub key: Key,
    pub uid: String,
    pub labels: Pairs,
    pub approval: Option<String>,
    pub paused: bool,
    pub data: Pairs,
    pub binary_data: BTreeMap<String, Arc<[u8]>>,
}

impl From<ConfigMap> for Config {
    fn from(config_map: ConfigMap) -> Self {
        let key = Key::of(&config_map.metadata);
        let mut annotations = config_map.metadata.annotations.unwrap_or_default();
        let binary_data = config_map.binary_data.into_iter().flatten();
        Self {
            key,
            uid: config_map.metadata.uid.unwrap_or_default(),
            labels: config_map.metadata.labels.unwrap_or_default(),
            approval: annotations.remove(names::APPROVE_ANNOTATION),
            paused: names::pauses(annotations.get(names::PAUSED_ANNOTATION)),
            data: config_map.data.unwrap_or_default(),
            binary_data: binary_data.map(|(key, bytes)| (key, bytes.0.into())).collect(),
        }
    }
}
