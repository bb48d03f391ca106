//! Compute Engine v1, with its metadata server and token services.
//!
//! Every request is checked against Google's discovery document. Where the documents are silent
//! it assumes that a new resource shows at once and cannot be used until its operation ends, that
//! a pool may name an instance that does not exist, and that a repeated `requestId` gets the
//! first operation.

mod addresses;
mod constraints;
mod discovery;
mod errors;
mod project;
mod routes;
mod tokens;

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::Server;
pub use project::Compute;
pub use tokens::{TOKEN_BODY, TOKEN_PREFIX, Tokens};

pub const PROJECT: &str = "p1";
pub const PROJECT_NUMBER: &str = "123456789";
/// Owns the network `shared`.
pub const HOST_PROJECT: &str = "host";
pub const REGION: &str = "us-central1";
pub const ZONES: [&str; 3] = ["us-central1-a", "us-central1-b", "us-central1-c"];
/// The body of the 403 that a project over its rate quota gets.
pub const RATE_LIMITED: &str = r#"{"error":{"code":403,"message":"Quota exceeded for quota group 'default'",
    "errors":[{"domain":"usageLimits","reason":"rateLimitExceeded","message":"Quota exceeded"}]}}"#;

pub struct Gce {
    pub server: Server,
    compute: Arc<Mutex<Compute>>,
}

impl Gce {
    pub fn start() -> Self {
        discovery::load();
        let compute = Arc::new(Mutex::new(Compute::new()));
        Self { server: Server::start(routes::router(compute.clone())), compute }
    }

    /// The cloud as its owner's console reaches it.
    pub fn compute(&self) -> MutexGuard<'_, Compute> {
        let mut compute = self.compute.lock();
        compute.finish_due_operations();
        compute
    }
}

impl Drop for Gce {
    fn drop(&mut self) {
        let violations = &self.compute.lock().violations;
        assert!(
            violations.is_empty() || std::thread::panicking(),
            "against the discovery document: {violations:#?}"
        );
    }
}
