//! A compiled module, and a module that is ready to serve under a grant.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::package::Origin;
use super::surveyor::Surveyor;
use super::{Binding, Package};
use crate::cluster::{Caches, View};
use crate::model::wit::{Error, Presence};
use crate::model::{Ability, Description, Grant, Mapping, Node, Pairs, digest, names, short};
use crate::sandbox::{Access, CloudAccess, Guest, Inventory, Sandbox};

/// How long the result of `configure` is used, and how long its failure is.
const CONFIGURED_FOR: Duration = Duration::from_secs(300);
const UNCONFIGURED_FOR: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Compiled {
    pub guest: Guest,
    pub description: Arc<Description>,
    /// The grant that it asks for.
    pub asks: Arc<Grant>,
    pub digest: String,
    pub origin: Origin,
}

impl Compiled {
    pub async fn new(sandbox: &Arc<Sandbox>, package: &Package) -> Result<Self> {
        let guest = sandbox.compile(package.wasm.clone(), &package.digest).await?;
        let text = guest.describe().await.map_err(|error| anyhow!("{}", error.message()))?;
        let description: Description =
            serde_json::from_str(&text).context("its description is invalid")?;
        ensure!(names::is_module_name(&description.name), "its name is not a lower-case DNS label");
        ensure!(description.version.len() <= 64, "its version is longer than 64 bytes");
        Ok(Self {
            guest,
            asks: Arc::new(
                Grant::parse(&description.grant)
                    .context("the grant that it asks for is invalid")?,
            ),
            description: Arc::new(description),
            digest: package.digest.clone(),
            origin: package.origin.clone(),
        })
    }

    pub fn provider(self, name: &str) -> Result<Self> {
        ensure!(!self.guest.is_policy(), "it is a policy, not a provider");
        let described = &self.description.name;
        ensure!(described == name, "it describes itself as {described:?}, not {name:?}");
        Ok(self)
    }
}

pub struct Module {
    pub compiled: Compiled,
    pub binding: Arc<Binding>,
    pub mapping: Mapping,
    /// The operator let it through, with the disruption that it plans.
    pub approved: bool,
    configured: Mutex<Option<Configured>>,
    surveyor: Surveyor,
}

struct Configured {
    settings: Result<Arc<Pairs>, Error>,
    until: Instant,
}

/// A module with one view of the cluster.
#[derive(Clone)]
pub struct Session {
    pub module: Arc<Module>,
    pub view: Arc<View>,
    settings: Arc<Pairs>,
}

impl Module {
    pub fn new(compiled: Compiled, binding: Arc<Binding>, approved: bool) -> Arc<Self> {
        let mapping = Mapping {
            module: compiled.digest.clone(),
            settings: digest(serde_json::json!(binding.settings).to_string()),
            mutations: Vec::new(),
        };
        Arc::new(Self {
            compiled,
            binding,
            mapping,
            approved,
            configured: Mutex::default(),
            surveyor: Surveyor::default(),
        })
    }

    pub fn description(&self) -> &Description {
        &self.compiled.description
    }

    pub fn name(&self) -> &str {
        &self.description().name
    }

    /// Such as `acme 1.2.0 (0123456789ab)`.
    pub fn title(&self) -> String {
        format!("{} {} ({})", self.name(), self.description().version, short(&self.compiled.digest))
    }

    pub async fn session(self: &Arc<Self>, caches: &Arc<Caches>) -> Result<Session, Error> {
        let settings = self.settings(caches).await?;
        Ok(Session { module: self.clone(), view: caches.view(), settings })
    }

    /// An inventory that was begun at or after `since`. None if the module has no survey.
    pub async fn inventory(
        self: &Arc<Self>,
        caches: &Arc<Caches>,
        since: Instant,
    ) -> Result<Option<Arc<Inventory>>, Error> {
        if !self.description().can(Ability::Survey) {
            return Ok(None);
        }
        let survey =
            async { self.compiled.guest.survey(self.session(caches).await?.reading()).await };
        self.surveyor.since(since, survey).await.map(Some)
    }

    pub fn forget_inventory(&self) {
        self.surveyor.forget();
    }

    pub async fn instances(
        self: &Arc<Self>,
        caches: &Arc<Caches>,
        nodes: &[Arc<Node>],
    ) -> Result<Vec<Presence>, Error> {
        let session =
            Session { view: caches.view_of_nodes(nodes.to_vec()), ..self.session(caches).await? };
        let answers = self.compiled.guest.instances(session.reading()).await?;
        if answers.len() != nodes.len() {
            return Err(Error::Bug(format!(
                "the module gave {} answers for {} Nodes",
                answers.len(),
                nodes.len()
            )));
        }
        Ok(answers)
    }

    /// Passes that ask together share one `configure`.
    async fn settings(self: &Arc<Self>, caches: &Arc<Caches>) -> Result<Arc<Pairs>, Error> {
        let given = self.binding.settings.clone();
        if self.binding.cloud.is_none() || !self.description().can(Ability::Configure) {
            return Ok(given);
        }
        let mut held = self.configured.lock().await;
        if let Some(configured) = held.as_ref().filter(|it| it.until > Instant::now()) {
            return configured.settings.clone();
        }
        let session =
            Session { module: self.clone(), view: caches.view(), settings: given.clone() };
        let found = self.compiled.guest.configure(session.reading()).await;
        let merged =
            found.map(|found| Arc::new(found.into_iter().chain(Pairs::clone(&given)).collect()));
        // Known settings outlast an outage.
        let settings =
            merged.or_else(|error| held.take().and_then(|it| it.settings.ok()).ok_or(error));
        let until =
            Instant::now() + if settings.is_ok() { CONFIGURED_FOR } else { UNCONFIGURED_FOR };
        held.insert(Configured { settings, until }).settings.clone()
    }
}

impl Session {
    pub fn guest(&self) -> &Guest {
        &self.module.compiled.guest
    }

    /// Access to the cluster alone.
    pub fn offline(&self) -> Access {
        let grant = self.module.binding.grant.clone();
        Access { grant, settings: self.settings.clone(), view: self.view.clone(), cloud: None }
    }

    /// Access that can read the cloud and never write.
    pub fn reading(&self) -> Access {
        let cloud = self.module.binding.cloud.clone();
        let cloud = cloud.map(|cloud| CloudAccess {
            cloud,
            inventory: None,
            namespace: None,
            locks: None,
            gate: None,
        });
        Access { cloud, ..self.offline() }
    }
}
