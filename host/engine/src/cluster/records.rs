//! Keeps each subject's record in a ConfigMap of the controller's namespace, where tenants
//! cannot edit it and no GitOps tool tracks it. Only the leader writes, so none is watched.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use parking_lot::RwLock;
use serde::Deserialize;
use tracing::warn;

use super::{config_maps, explain};
use crate::model::{Key, RECORD_FORMAT, Record, names};

const NAME_PREFIX: &str = "wasm-ccm.service.";
const PAGE_SIZE: u32 = 500;

pub struct Records {
    api: Api<ConfigMap>,
    /// Tells our records from those restored from another cluster's backup. Their Services have
    /// new UIDs here, and acting on that would delete load balancers that are still in use.
    cluster: String,
    held: RwLock<BTreeMap<Key, Arc<Record>>>,
    /// These are never overwritten. Each has the reason.
    unreadable: RwLock<HashMap<Key, String>>,
}

#[derive(Deserialize)]
struct Stored {
    format: String,
    cluster: String,
    record: String,
}

impl Records {
    pub async fn load(client: &Client, namespace: &str, cluster_uid: &str) -> Result<Self> {
        let records = Self {
            api: Api::namespaced(client.clone(), namespace),
            cluster: cluster_uid.to_owned(),
            held: RwLock::default(),
            unreadable: RwLock::default(),
        };
        let mut params = ListParams::default().labels(names::RECORD_LABEL).limit(PAGE_SIZE);
        loop {
            let page = records
                .api
                .list(&params)
                .await
                .map_err(explain)
                .context("could not list the records")?;
            page.items.into_iter().for_each(|config_map| records.take(config_map));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(records);
            }
        }
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Record>> {
        self.held.read().get(key).cloned()
    }

    pub fn all(&self) -> Vec<(Key, Arc<Record>)> {
        self.held.read().iter().map(|(key, record)| (key.clone(), record.clone())).collect()
    }

    /// Sends nothing if the record is already so.
    pub async fn put(&self, key: &Key, record: Record) -> Result<()> {
        if self.get(key).is_some_and(|held| *held == record) {
            return Ok(());
        }
        if let Some(reason) = self.unreadable.read().get(key) {
            bail!("{reason}");
        }
        let mut config_map = config_maps::labelled(&name(key), names::RECORD_LABEL, &record.module);
        config_map.data = Some(BTreeMap::from([
            ("format".to_owned(), RECORD_FORMAT.to_string()),
            ("cluster".to_owned(), self.cluster.clone()),
            ("record".to_owned(), serde_json::to_string(&record)?),
        ]));
        config_maps::put(&self.api, &config_map).await?;
        self.held.write().insert(key.clone(), Arc::new(record));
        Ok(())
    }

    pub async fn remove(&self, key: &Key) -> Result<()> {
        if self.get(key).is_some() || self.unreadable.read().contains_key(key) {
            config_maps::remove(&self.api, &name(key)).await?;
            self.held.write().remove(key);
            self.unreadable.write().remove(key);
        }
        Ok(())
    }

    fn take(&self, config_map: ConfigMap) {
        let name = config_map.name_any();
        let Some((namespace, service)) =
            name.strip_prefix(NAME_PREFIX).and_then(|it| it.split_once('.'))
        else {
            return warn!("the ConfigMap {name} has a record's label but not a record's name");
        };
        let key = Key::new(namespace, service);
        match self.read(config_map) {
            Ok(Some(record)) => drop(self.held.write().insert(key, Arc::new(record))),
            Ok(None) => warn!("the record {name} comes from another cluster and is not used"),
            Err(cause) => {
                let reason = format!(
                    "the record {name} is unreadable ({cause}): restore or delete it, then restart"
                );
                warn!("{reason}");
                self.unreadable.write().insert(key, reason);
            }
        }
    }

    fn read(&self, config_map: ConfigMap) -> Result<Option<Record>> {
        let stored: Stored = serde_json::from_value(serde_json::to_value(config_map.data)?)?;
        ensure!(
            stored.format == RECORD_FORMAT.to_string(),
            "format {} is not {RECORD_FORMAT}",
            stored.format
        );
        Ok((stored.cluster == self.cluster)
            .then(|| serde_json::from_str(&stored.record))
            .transpose()?)
    }
}

fn name(key: &Key) -> String {
    format!("{NAME_PREFIX}{}.{}", key.namespace, key.name)
}
