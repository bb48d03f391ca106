//! Loads what the stored state says is serving, and writes nothing. `plan` and the webhook, which
//! run outside the Lease, see modules and policies through this.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::policy::{self, Policy, PolicySet};
use super::{Binding, Catalog, Compiled, Module};
use crate::cloud::Environment;
use crate::model::{Config, names};
use crate::sandbox::Sandbox;

pub struct Follower {
    pub catalog: Arc<Catalog>,
    pub sandbox: Arc<Sandbox>,
    environment: Environment,
    modules: HashMap<String, Arc<Module>>,
    /// By name and digest.
    policies: HashMap<(String, String), Arc<Policy>>,
}

impl Follower {
    pub fn new(catalog: Arc<Catalog>, sandbox: Arc<Sandbox>, environment: Environment) -> Self {
        Self { catalog, sandbox, environment, modules: HashMap::new(), policies: HashMap::new() }
    }

    /// Before any has served, the one that is offered. `replacement` takes its place.
    pub async fn module(
        &mut self,
        name: &str,
        replacement: Option<Compiled>,
    ) -> Result<Arc<Module>> {
        let grant = self.catalog.grant(name)?.context("it has no grant")?;
        let serving = self.catalog.state(name)?.serving;
        let compiled = match (replacement, &serving) {
            (Some(compiled), _) => compiled,
            (None, version) => {
                let package = match version {
                    Some(version) => self.catalog.load(name, version).await?,
                    None => {
                        self.catalog
                            .offer(name)
                            .context("it is neither built in nor in a ConfigMap")?
                            .package?
                    }
                };
                let is_current = |it: &&Arc<Module>| {
                    it.compiled.digest == package.digest && *it.binding.grant == grant
                };
                if let Some(module) = self.modules.get(name).filter(is_current) {
                    return Ok(module.clone());
                }
                Compiled::new(&self.sandbox, &package).await?.provider(name)?
            }
        };
        let missing = grant.shortfall(&compiled.asks);
        if !missing.is_empty() {
            tracing::warn!("module {name} asks for more than its grant: {}", missing.join(", "));
        }
        let approved =
            serving.is_some_and(|version| version.approved && version.digest == compiled.digest);
        let module = Module::new(
            compiled,
            Binding::new(grant, &self.environment.for_module(name)).await?,
            approved,
        );
        self.modules.insert(name.to_owned(), module.clone());
        Ok(module)
    }

    /// For each policy that has a ConfigMap, its last good version, or failing one what is offered.
    pub async fn policies(&mut self) -> PolicySet {
        let (mut in_force, mut used) = (Vec::new(), Vec::new());
        for id in self.catalog.policy_ids() {
            let Some(offered) = self.catalog.offered_digest(&id) else { continue };
            let serving = self.catalog.state(&id).ok().and_then(|state| state.serving);
            let digest = serving.map_or(offered.clone(), |version| version.digest);
            in_force.push(self.policy(&id, &digest).await);
            used.extend([(id.clone(), digest), (id, offered)]);
        }
        self.policies.retain(|key, _| used.contains(key));
        policy::in_order(in_force)
    }

    /// The version with this digest: what is offered, or else the stored copy.
    pub async fn policy(&mut self, id: &str, digest: &str) -> Arc<Policy> {
        let (key, name) =
            ((id.to_owned(), digest.to_owned()), id.trim_start_matches(names::POLICY_ID_PREFIX));
        if let Some(policy) = self.policies.get(&key) {
            return policy.clone();
        }
        let config = async {
            // The id becomes a label's value.
            ensure!(
                names::is_module_name(name) && id.len() <= 63,
                "its name is not a lower-case DNS label of at most 56 bytes"
            );
            self.config(id, digest).await
        };
        match config.await {
            Ok(config) => {
                let policy =
                    Policy::from_config(&self.sandbox, self.catalog.built_in, name, &config).await;
                self.policies.entry(key).or_insert(Arc::new(policy)).clone()
            }
            Err(cause) => Arc::new(Policy::broken(name, format!("{cause:#}"))),
        }
    }

    async fn config(&self, id: &str, digest: &str) -> Result<Arc<Config>> {
        if self.catalog.offered_digest(id).as_deref() == Some(digest) {
            return super::catalog::only(&self.catalog.config_maps(id)).cloned();
        }
        let copy = Arc::new(self.catalog.read_copy(id, digest).await?);
        ensure!(
            super::catalog::digest_of_content(std::slice::from_ref(&copy)) == digest,
            "its stored copy has been changed"
        );
        Ok(copy)
    }
}
