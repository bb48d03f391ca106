//! The loops that run while this process leads.

mod backoff;
pub mod drift;
mod node_addresses;
pub mod node_init;
pub mod node_lifecycle;
mod queue;
pub mod services;
pub mod shadow;
pub mod swap;

use std::sync::Arc;

use crate::model::Ability;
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
    /// The module that answers for Nodes, if one serves and can.
    async fn instance_module(&self) -> Option<Arc<Module>> {
        let entry = self.registry.get(self.world.routing.default_module.as_ref()?).await;
        entry.module.ok().filter(|module| module.description().can(Ability::Instances))
    }
}
