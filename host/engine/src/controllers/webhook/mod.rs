//! The admission webhook: the offline half of the pipeline, at `kubectl apply`. It runs on every
//! replica, and fails open, since the controller enforces anyway.

pub mod certificate;
mod registration;
mod server;
mod verdict;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use kube::Client;
use parking_lot::RwLock;
use tokio::net::TcpListener;
use tracing::{debug, info};

use crate::cluster::Caches;
use crate::modules::policy::PolicySet;
use crate::modules::{Follower, Module};
use crate::reconcile::Routing;
use certificate::{Certificates, Supply};
pub use registration::Address;

pub struct Options {
    pub listen: SocketAddr,
    pub supply: Supply,
}

struct Webhook {
    caches: Arc<Caches>,
    routing: Routing,
    loaded: RwLock<(HashMap<String, Arc<Module>>, PolicySet)>,
}

/// Returns only if it cannot start.
pub async fn run(
    options: Options,
    client: Client,
    mut follower: Follower,
    routing: Routing,
) -> Result<()> {
    let listener = TcpListener::bind(options.listen).await;
    let listener =
        listener.with_context(|| format!("the webhook could not listen on {}", options.listen))?;
    let mut changes = follower.catalog.changes();
    let webhook = Arc::new(Webhook {
        caches: Caches::without_nodes(&client),
        routing,
        loaded: RwLock::default(),
    });
    webhook.load(&mut follower).await;
    let certificates = Certificates::start(options.supply, client).await?;
    let tls = certificates.tls()?;
    info!("the webhook listens on {}", listener.local_addr()?);

    let follow = async {
        while changes.recv().await.is_some() {
            webhook.load(&mut follower).await;
        }
    };
    tokio::join!(
        server::serve(listener, tls, webhook.clone()),
        certificates.keep_current(),
        follow
    );
    Ok(())
}

impl Webhook {
    async fn load(&self, follower: &mut Follower) {
        let mut modules = HashMap::new();
        for name in follower.catalog.names().into_iter().chain(self.routing.default_module.clone())
        {
            match follower.module(&name, None).await {
                Ok(module) => {
                    self.routing.note_grant(&name, &module.binding.grant);
                    modules.insert(name, module);
                }
                Err(cause) => debug!("the webhook goes without the module {name}: {cause:#}"),
            }
        }
        let policies = follower.policies().await;
        *self.loaded.write() = (modules, policies);
    }
}
