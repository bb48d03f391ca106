//! Hot swap. Each module name has a keeper, which alone decides what serves under it.

mod admission;
mod keeper;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::Context;
use crate::cloud::Environment;
use crate::model::Key;
use crate::modules::{Catalog, Module};
use crate::sandbox::Sandbox;
use keeper::{Keeper, Message};

/// What keepers work with.
#[derive(Clone)]
pub struct Tools {
    pub context: Context,
    pub catalog: Arc<Catalog>,
    pub sandbox: Arc<Sandbox>,
    pub environment: Environment,
}

pub struct Swapper {
    tools: Tools,
    keepers: Mutex<HashMap<String, mpsc::UnboundedSender<Message>>>,
}

impl Swapper {
    pub fn new(tools: Tools) -> Arc<Self> {
        Arc::new(Self { tools, keepers: Mutex::default() })
    }

    /// `wanted` brings the names that subjects ask for.
    pub async fn run(self: Arc<Self>, mut wanted: mpsc::UnboundedReceiver<String>) {
        let mut changes = self.tools.catalog.changes();
        loop {
            let mut names = self.tools.catalog.names();
            names.extend(self.keepers.lock().keys().cloned());
            names.iter().for_each(|name| self.send(name, Message::Look));
            loop {
                tokio::select! {
                    Some(name) = wanted.recv() => self.send(&name, Message::Look),
                    _ = changes.recv() => break,
                }
            }
        }
    }

    pub fn report_fault(&self, module: &Module, subject: Key) {
        self.send(
            module.name(),
            Message::Fault { digest: module.compiled.digest.clone(), subject },
        );
    }

    pub fn report_orphans(&self, name: &str, ids: Vec<String>) {
        self.send(name, Message::Orphans(ids));
    }

    fn send(&self, name: &str, message: Message) {
        let start = || {
            let (sender, inbox) = mpsc::unbounded_channel();
            tokio::spawn(Keeper::new(self.tools.clone(), name).run(inbox));
            sender
        };
        self.keepers
            .lock()
            .entry(name.to_owned())
            .or_insert_with(start)
            .send(message)
            .expect("a keeper never ends");
    }
}
