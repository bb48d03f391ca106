//! Objects of the kinds that grants name. Each kind is watched from its first use.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use kube::api::{ApiResource, DeleteParams, DynamicObject, Patch, PatchParams, PostParams};
use kube::runtime::watcher;
use kube::{Api, Client};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{OnceCell, mpsc};

use super::{Cache, MANAGER, explain, found};
use crate::model::grant::KindRule;
use crate::model::{Key, Pairs, names};

/// An object as a module sees it.
#[derive(Debug, PartialEq)]
pub struct Object {
    pub key: Key,
    pub labels: Pairs,
    pub json: String,
}

impl From<DynamicObject> for Object {
    fn from(mut object: DynamicObject) -> Self {
        // A list leaves the type out and a watch does not, which is no change.
        object.types = None;
        object.metadata.managed_fields = None;
        if let Some(annotations) = &mut object.metadata.annotations {
            annotations.remove(names::LAST_APPLIED_ANNOTATION);
        }
        Self {
            key: Key::of(&object.metadata),
            labels: object.metadata.labels.clone().unwrap_or_default(),
            json: serde_json::to_string(&object).expect("it was read from JSON"),
        }
    }
}

type SharedCache = Arc<Cache<Object>>;
/// API version, kind, and the namespace and name, each empty for all.
type Watched = (String, String, Key);

#[derive(Default)]
pub struct Objects {
    /// None when offline.
    client: Option<Client>,
    caches: Mutex<HashMap<Watched, Arc<OnceCell<SharedCache>>>>,
    subscribers: Mutex<Vec<mpsc::UnboundedSender<Key>>>,
    offline: Mutex<HashMap<(String, String), SharedCache>>,
}

pub enum Write {
    Create(Box<DynamicObject>),
    Patch(Value),
    Delete,
}

impl Objects {
    pub fn new(client: Client) -> Self {
        Self { client: Some(client), ..Self::default() }
    }

    pub fn is_offline(&self) -> bool {
        self.client.is_none()
    }

    pub fn insert_offline(&self, object: DynamicObject) {
        let types = object.types.clone().unwrap_or_default();
        let object = Object::from(object);
        self.offline_cache(types.api_version, types.kind).insert(object.key.clone(), object);
    }

    /// Covers the watches that start from now on.
    pub fn notify(&self, subscriber: mpsc::UnboundedSender<Key>) {
        self.subscribers.lock().push(subscriber);
    }

    pub async fn cache(&self, rule: &KindRule, key: &Key) -> Result<SharedCache> {
        let Some(client) = &self.client else {
            return Ok(self.offline_cache(rule.api_version.clone(), rule.kind.clone()));
        };
        let watched = watched(rule, key);
        let api = api(client, rule, &watched.2.namespace);
        let field_selector = Some(&watched.2.name)
            .filter(|name| !name.is_empty())
            .map(|name| format!("metadata.name={name}"));
        let cell = self.caches.lock().entry(watched).or_default().clone();
        let start = || async {
            let cache = Cache::new();
            self.subscribers.lock().iter().for_each(|subscriber| cache.notify(subscriber.clone()));
            cache
                .watch(api, watcher::Config { field_selector, ..watcher::Config::default() })
                .await
                .map(|()| cache)
        };
        cell.get_or_try_init(start).await.cloned()
    }

    pub async fn write(&self, rule: &KindRule, key: &Key, write: Write) -> Result<()> {
        let api = api(self.client.as_ref().context("there is no cluster")?, rule, &key.namespace);
        let field_manager = Some(MANAGER.to_owned());
        let written = match write {
            Write::Create(object) => {
                api.create(&PostParams { field_manager, dry_run: false }, &object).await
            }
            Write::Patch(patch) => {
                let params = PatchParams { field_manager, ..PatchParams::default() };
                api.patch(&key.name, &params, &Patch::Merge(patch)).await
            }
            Write::Delete => {
                return found(api.delete(&key.name, &DeleteParams::background()).await).map(drop);
            }
        };
        let written = written.map_err(explain)?;
        let cell = self.caches.lock().get(&watched(rule, key)).cloned();
        if let Some(cache) = cell.as_ref().and_then(|cell| cell.get()) {
            cache.absorb_created(written);
        }
        Ok(())
    }

    fn offline_cache(&self, api_version: String, kind: String) -> Arc<Cache<Object>> {
        self.offline.lock().entry((api_version, kind)).or_insert_with(Cache::new).clone()
    }
}

/// A rule for some namespaces or names needs no permission beyond them, and no memory.
fn watched(rule: &KindRule, key: &Key) -> Watched {
    let namespace = if rule.namespaces.is_empty() { "" } else { &key.namespace };
    let name = if rule.names.is_empty() { "" } else { &key.name };
    (rule.api_version.clone(), rule.kind.clone(), Key::new(namespace, name))
}

fn api(client: &Client, rule: &KindRule, namespace: &str) -> Api<DynamicObject> {
    let (group, version) = rule.api_version.split_once('/').unwrap_or(("", &rule.api_version));
    let resource = ApiResource {
        group: group.to_owned(),
        version: version.to_owned(),
        api_version: rule.api_version.clone(),
        kind: rule.kind.clone(),
        plural: rule.resource.clone(),
    };
    match namespace {
        "" => Api::all_with(client.clone(), &resource),
        namespace => Api::namespaced_with(client.clone(), namespace, &resource),
    }
}
