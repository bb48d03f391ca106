//! Which module serves each name now. A pass keeps the one that it started with.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::{mpsc, watch};

use super::Module;
use crate::model::Key;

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

/// What controllers tell the keeper of a module.
pub enum Notice {
    /// Something that decides what serves may have changed, or the module is wanted.
    Look,
    /// It keeps trapping on this subject, or with none, on the Nodes.
    Fault { digest: String, subject: Option<Key> },
    /// Cloud ids that no subject claims.
    Orphans(Vec<String>),
}

pub struct Registry {
    entries: watch::Sender<HashMap<String, Entry>>,
    notices: mpsc::UnboundedSender<(String, Notice)>,
}

impl Registry {
    /// The receiver gets each notice with its module's name.
    pub fn new() -> (Arc<Self>, mpsc::UnboundedReceiver<(String, Notice)>) {
        let (notices, receiver) = mpsc::unbounded_channel();
        (Arc::new(Self { entries: watch::Sender::default(), notices }), receiver)
    }

    /// Waits for the first attempt to load it, so that a module is compiled only when used.
    pub async fn get(&self, name: &str) -> Entry {
        let mut entries = self.entries.subscribe();
        if !entries.borrow().contains_key(name) {
            self.notify(name, Notice::Look);
        }
        let loaded = entries.wait_for(|entries| entries.contains_key(name)).await;
        loaded.expect("this registry holds the sender")[name].clone()
    }

    pub fn notify(&self, name: &str, notice: Notice) {
        self.notices.send((name.to_owned(), notice)).ok();
    }

    pub fn report_fault(&self, module: &Module, subject: Option<Key>) {
        self.notify(
            module.name(),
            Notice::Fault { digest: module.compiled.digest.clone(), subject },
        );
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
