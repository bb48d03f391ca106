//! Hot swap. Each module name has a keeper, which alone decides what serves under it.

mod admission;
mod keeper;

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::Context;
use crate::cloud::Environment;
use crate::modules::{Catalog, Notice};
use crate::sandbox::Sandbox;
use keeper::Keeper;

/// What keepers work with.
#[derive(Clone)]
pub struct Tools {
    pub context: Context,
    pub catalog: Arc<Catalog>,
    pub sandbox: Arc<Sandbox>,
    pub environment: Environment,
}

pub async fn run(tools: Tools, mut notices: mpsc::UnboundedReceiver<(String, Notice)>) {
    let mut changes = tools.catalog.changes();
    let (mut inboxes, mut keepers) = (HashMap::new(), JoinSet::new());
    let mut due: Vec<_> =
        tools.catalog.names().into_iter().map(|name| (name, Notice::Look)).collect();
    loop {
        for (name, notice) in due {
            let start = |name: &String| {
                let (sender, inbox) = mpsc::unbounded_channel();
                keepers.spawn(Keeper::new(tools.clone(), name).run(inbox));
                sender
            };
            inboxes
                .entry(name)
                .or_insert_with_key(start)
                .send(notice)
                .expect("a keeper never ends");
        }
        due = tokio::select! {
            Some(notice) = notices.recv() => vec![notice],
            _ = changes.recv() => {
                let mut names = tools.catalog.names();
                names.extend(inboxes.keys().cloned());
                names.into_iter().map(|name| (name, Notice::Look)).collect()
            }
        };
    }
}
