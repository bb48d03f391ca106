//! Civo's API v2, as its Go SDK and documentation describe it.
//!
//! Where they are silent it assumes that an update keeps an omitted field and clears an empty
//! one, that deleting a load balancer frees its reserved IP, and that a page holds 20 IPs.

mod account;
mod routes;

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

use super::Server;
pub use account::{Account, Instance};

pub const API_KEY: &str = "civo-key-7be41c";
pub const REGION: &str = "LON1";
pub const CLUSTER_ID: &str = "69a23478-a89e-41d2-97b1-6f4c341cee70";
pub const CLUSTER_NAME: &str = "demo";
pub const NETWORK_ID: &str = "28244c7d-b1b9-48cf-9727-aebb3493aaac";
/// The value of every secret field in a reply.
pub const REPLY_SECRET: &str = "civo-reply-secret-31aa";

pub struct Civo {
    pub server: Server,
    account: Arc<Mutex<Account>>,
}

impl Civo {
    pub fn start() -> Self {
        let account = Arc::new(Mutex::new(Account::new()));
        Self { server: Server::start(routes::router(account.clone())), account }
    }

    /// The account as its owner's console reaches it.
    pub fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock()
    }

    pub fn add_instance(&self, hostname: &str) -> Instance {
        self.account().add_instance(hostname)
    }

    pub fn balancers(&self) -> Vec<Value> {
        self.account().list_balancers()
    }
}
