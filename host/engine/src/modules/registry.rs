//! Which module serves each name now. A pass keeps the one that it started with.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::{mpsc, watch};

use super::Module;

/// An error says why no module serves.
pub type Slot = Result<Arc<Module>, String>;

#[derive(Clone)]
pub struct Entry {
    pub module: Slot,
    pub paused: bool,
}

impl Entry {
    pub fn is_same(&self, other: &Self) -> bool {
        let identity = |entry: &Self| {
            (entry.module.as_ref().map(Arc::as_ptr).map_err(String::clone), entry.paused)
        };
        identity(self) == identity(other)
    }
}

pub struct Registry {
    entries: watch::Sender<HashMap<String, Entry>>,
    wanted: mpsc::UnboundedSender<String>,
}

impl Registry {
    /// The receiver gets each name that is asked for and not yet loaded.
    pub fn new() -> (Arc<Self>, mpsc::UnboundedReceiver<String>) {
        let (wanted, requests) = mpsc::unbounded_channel();
        (Arc::new(Self { entries: watch::Sender::default(), wanted }), requests)
    }

    /// Waits for the first attempt to load it, so that a module is compiled only when used.
    pub async fn get(&self, name: &str) -> Entry {
        let mut entries = self.entries.subscribe();
        if !entries.borrow().contains_key(name) {
            self.wanted.send(name.to_owned()).ok();
        }
        let loaded = entries.wait_for(|entries| entries.contains_key(name)).await;
        loaded.expect("this registry holds the sender")[name].clone()
    }

    pub fn set(&self, name: &str, entry: Entry) {
        self.entries.send_if_modified(|entries| {
            entries
                .insert(name.to_owned(), entry.clone())
                .is_none_or(|before| !before.is_same(&entry))
        });
    }

    pub fn watch(&self) -> watch::Receiver<HashMap<String, Entry>> {
        self.entries.subscribe()
    }

    pub fn serving(&self) -> Vec<Arc<Module>> {
        self.entries.borrow().values().filter_map(|entry| entry.module.clone().ok()).collect()
    }
}
