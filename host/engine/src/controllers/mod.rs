//! The loops that run while this process leads.

mod backoff;
pub mod drift;
mod node_addresses;
pub mod node_init;
pub mod node_lifecycle;
pub mod pod_cidrs;
pub mod pod_ranges;
pub mod policies;
mod queue;
pub mod services;
pub mod shadow;
pub mod swap;
pub mod webhook;

use std::sync::Arc;

use tracing::warn;

use crate::model::wit::{Error, Presence};
use crate::model::{Ability, Node};
use crate::modules::{Module, Registry};
use crate::reconcile::{World, Writer};

/// What every controller works with.
#[derive(Clone)]
pub struct Context {
    pub world: Arc<World>,
    pub writer: Arc<Writer>,
    pub registry: Arc<Registry>,
}

impl Context {
    async fn default_module(&self) -> Option<Arc<Module>> {
        self.registry.get(self.world.routing.default_module.as_ref()?).await.module.ok()
    }

    /// Pairs each Node with the default module's answer. A failure is "unknown" for them all.
    /// Nodes that the module ignores are left out.
    async fn look_up(&self, mut nodes: Vec<Arc<Node>>) -> Vec<(Arc<Node>, Presence)> {
        if let Some(module) = self.default_module().await {
            nodes.retain(|node| !module.description().ignores(node));
        }
        let Some(name) = self.world.routing.default_module.as_ref().filter(|_| !nodes.is_empty())
        else {
            return Vec::new();
        };
        let answers = match self.registry.get(name).await.module {
            Ok(module) if !module.description().can(Ability::Instances) => return Vec::new(),
            Ok(module) => module.instances(&self.world.caches, &nodes).await.map_err(|error| {
                if let Error::Bug(_) = error {
                    self.registry.report_fault(&module, None);
                }
                error.message().to_owned()
            }),
            Err(reason) => Err(reason),
        };
        let answers = answers.unwrap_or_else(|reason| {
            warn!("could not look up {} Nodes: {reason}", nodes.len());
            vec![Presence::Unknown(reason); nodes.len()]
        });
        nodes.into_iter().zip(answers).collect()
    }
}
