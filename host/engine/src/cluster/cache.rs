//! A watch cache of trimmed objects.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, anyhow};
use futures::StreamExt;
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource};
use parking_lot::{Mutex, RwLock};
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, oneshot};
use tracing::warn;

use crate::model::Key;

/// Untrimmed objects are large, and a whole page of them is in memory at once.
const PAGE_SIZE: u32 = 250;

pub struct Cache<T> {
    entries: RwLock<BTreeMap<Key, Entry<T>>>,
    generation: AtomicU64,
    subscribers: Mutex<Vec<mpsc::UnboundedSender<Key>>>,
    is_wanted: fn(&T) -> bool,
}

struct Entry<T> {
    resource_version: u64,
    value: Arc<T>,
}

impl<T: PartialEq + Send + Sync + 'static> Cache<T> {
    pub fn new() -> Arc<Self> {
        Self::keeping(|_| true)
    }

    /// A cache that treats the other objects as absent.
    pub fn keeping(is_wanted: fn(&T) -> bool) -> Arc<Self> {
        Arc::new(Self {
            entries: RwLock::default(),
            generation: AtomicU64::new(0),
            subscribers: Mutex::default(),
            is_wanted,
        })
    }

    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        self.entries.read().get(key).map(|entry| entry.value.clone())
    }

    /// The object with its resource version, for a write that must not race.
    pub fn get_versioned(&self, key: &Key) -> Option<(Arc<T>, u64)> {
        self.entries.read().get(key).map(|entry| (entry.value.clone(), entry.resource_version))
    }

    /// Sorted by namespace and name.
    pub fn values(&self) -> Vec<Arc<T>> {
        self.entries.read().values().map(|entry| entry.value.clone()).collect()
    }

    /// Grows with each change.
    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    /// Sends the key of each object whose trimmed form changes.
    pub fn notify(&self, subscriber: mpsc::UnboundedSender<Key>) {
        self.subscribers.lock().push(subscriber);
    }

    pub fn insert(&self, key: Key, value: T) {
        self.store(key, 0, Some(value), |_| true);
    }

    /// Takes the reply to our own write, so that the next pass need not wait for the watch.
    pub fn absorb<K: Resource + Into<T>>(&self, object: K) {
        let (key, version) = (Key::of(object.meta()), resource_version(&object));
        self.store(key, version, Some(object.into()), |held| {
            held.is_some_and(|held| held < version)
        });
    }

    /// Like `absorb`, for an object that the watch may not have shown yet.
    pub fn absorb_created<K: Resource + Into<T>>(&self, object: K) {
        self.take(object, |held, seen| held < seen);
    }

    /// Follows the API server from now on. Returns after the first full list, or with the
    /// error that prevented it.
    pub async fn watch<K>(self: &Arc<Self>, api: Api<K>, config: watcher::Config) -> Result<()>
    where
        K: Resource + Into<T> + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        let what = api.resource_url().to_owned();
        let (synced, first_list) = oneshot::channel();
        tokio::spawn(self.clone().follow(api, config.page_size(PAGE_SIZE), synced));
        first_list.await?.with_context(|| format!("could not list {what}"))
    }

    async fn follow<K>(
        self: Arc<Self>,
        api: Api<K>,
        config: watcher::Config,
        synced: oneshot::Sender<Result<()>>,
    ) where
        K: Resource + Into<T> + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        let what = api.resource_url().to_owned();
        let mut events = std::pin::pin!(watcher::watcher(api, config).default_backoff());
        let mut synced = Some(synced);
        let mut listed = HashSet::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(object)) => {
                    listed.insert(Key::of(object.meta()));
                    // A list always wins: after a restore of etcd, versions go backwards.
                    self.take(object, |_, _| true);
                }
                Ok(Event::InitDone) => {
                    let listed = std::mem::take(&mut listed);
                    let keys: Vec<_> = self.entries.read().keys().cloned().collect();
                    for key in keys.into_iter().filter(|key| !listed.contains(key)) {
                        self.store(key, 0, None, |_| true);
                    }
                    synced.take().map(|synced| synced.send(Ok(())));
                }
                Ok(Event::Apply(object)) => self.take(object, |held, seen| held <= seen),
                Ok(Event::Delete(object)) => self.store(Key::of(object.meta()), 0, None, |_| true),
                Err(error) => {
                    let error = match error {
                        watcher::Error::InitialListFailed(cause) => super::explain(cause),
                        other => anyhow!("{other}"),
                    };
                    if let Some(synced) = synced.take() {
                        synced.send(Err(error)).ok();
                        return;
                    }
                    warn!("the watch of {what} failed and will resume: {error}");
                }
            }
        }
    }

    fn take<K: Resource + Into<T>>(&self, object: K, is_newer: fn(u64, u64) -> bool) {
        let (key, version) = (Key::of(object.meta()), resource_version(&object));
        let value = Some(object.into()).filter(self.is_wanted);
        self.store(key, version, value, |held| held.is_none_or(|held| is_newer(held, version)));
    }

    fn store(
        &self,
        key: Key,
        resource_version: u64,
        value: Option<T>,
        replaces: impl Fn(Option<u64>) -> bool,
    ) {
        let mut entries = self.entries.write();
        let held = entries.get_mut(&key);
        if !replaces(held.as_ref().map(|entry| entry.resource_version)) {
            return;
        }
        match (held, value) {
            (None, None) => return,
            (Some(entry), Some(value)) if *entry.value == value => {
                entry.resource_version = resource_version;
                return;
            }
            (_, Some(value)) => {
                entries.insert(key.clone(), Entry { resource_version, value: Arc::new(value) })
            }
            (Some(_), None) => entries.remove(&key),
        };
        self.generation.fetch_add(1, Ordering::Release);
        drop(entries);
        self.subscribers.lock().retain(|subscriber| subscriber.send(key.clone()).is_ok());
    }
}

fn resource_version(object: &impl Resource) -> u64 {
    object.meta().resource_version.as_ref().and_then(|text| text.parse().ok()).unwrap_or(0)
}
