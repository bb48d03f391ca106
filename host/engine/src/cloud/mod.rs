//! Talks to clouds for modules: checks each request against the grant, signs it, and cleans the
//! reply. Credentials never leave this layer.

mod auth;
mod config_file;
mod endpoint;
mod locks;
mod redact;
mod secret_parameters;
mod sources;

use std::collections::HashMap;

use anyhow::{Context, Result};

pub use endpoint::Checked;
use endpoint::Endpoint;
pub use locks::{Held, Locks};
pub use sources::{Environment, Sources};

use crate::model::Grant;
use crate::model::wit::Request;

/// The endpoints of one grant. Every version of a module shares them, and their rate limits.
pub struct Cloud {
    endpoints: HashMap<String, Endpoint>,
}

impl Cloud {
    pub async fn connect(grant: &Grant, sources: &Sources<'_>) -> Result<Self> {
        let mut endpoints = HashMap::new();
        for (name, rules) in &grant.endpoints {
            let endpoint = Endpoint::connect(rules, sources).await;
            endpoints.insert(name.clone(), endpoint.with_context(|| format!("endpoint {name}"))?);
        }
        Ok(Self { endpoints })
    }

    /// The error says which rule the request breaks. It may refer to Secrets of `namespace`.
    pub fn check(&self, request: Request, namespace: Option<&str>) -> Result<Checked<'_>, String> {
        match self.endpoints.get(&request.endpoint) {
            Some(endpoint) => endpoint.check(request, namespace),
            None => Err(format!("the grant has no endpoint {:?}", request.endpoint)),
        }
    }
}
