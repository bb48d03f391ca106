//! What the binary and the controller's namespace offer: modules, grants and stored state.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::runtime::watcher;
use kube::{Api, Client};
use tokio::sync::mpsc;

use super::store::{self, State};
use super::{BuiltIn, Package};
use crate::cluster::Cache;
use crate::model::{Config, Grant, Key, digest, names};

pub struct Catalog {
    pub api: Api<ConfigMap>,
    pub built_in: &'static [BuiltIn],
    namespace: String,
    modules: Arc<Cache<Config>>,
    policies: Arc<Cache<Config>>,
    grants: Arc<Cache<Config>>,
    pub(super) states: Arc<Cache<Config>>,
}

/// The module that the operator wants under a name.
pub struct Offer {
    /// An error says why its bytes are unusable.
    pub package: Result<Package>,
    /// The package's, or one of the unusable bytes.
    pub digest: String,
    /// Empty for a built-in module.
    pub config_maps: Vec<Arc<Config>>,
}

impl Catalog {
    pub async fn watch(
        client: &Client,
        namespace: &str,
        built_in: &'static [BuiltIn],
    ) -> Result<Arc<Self>> {
        let api = Api::namespaced(client.clone(), namespace);
        let (modules, policies, grants, states) =
            (Cache::new(), Cache::new(), Cache::new(), Cache::new());
        let all = watcher::Config::default;
        tokio::try_join!(
            modules.watch(api.clone(), all().labels(names::MODULE_LABEL)),
            policies.watch(api.clone(), all().labels(names::POLICY_LABEL)),
            grants.watch(
                api.clone(),
                all().fields(&format!("metadata.name={}", names::GRANTS_CONFIG_MAP))
            ),
            states.watch(api.clone(), all().labels(names::MODULE_STATE_LABEL)),
        )?;
        Ok(Arc::new(Self {
            api,
            built_in,
            namespace: namespace.to_owned(),
            modules,
            policies,
            grants,
            states,
        }))
    }

    pub fn notify(&self, subscriber: &mpsc::UnboundedSender<Key>) {
        [&self.modules, &self.policies, &self.grants, &self.states]
            .iter()
            .for_each(|cache| cache.notify(subscriber.clone()));
    }

    pub fn changes(&self) -> mpsc::UnboundedReceiver<Key> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.notify(&sender);
        receiver
    }

    /// The providers that have a ConfigMap or a stored state.
    pub fn names(&self) -> BTreeSet<String> {
        let all = labels(&self.modules, names::MODULE_LABEL)
            .chain(labels(&self.states, names::MODULE_STATE_LABEL));
        all.filter(|name| !name.starts_with(names::POLICY_ID_PREFIX)).collect()
    }

    pub fn policy_ids(&self) -> BTreeSet<String> {
        labels(&self.policies, names::POLICY_LABEL)
            .map(|name| format!("{}{name}", names::POLICY_ID_PREFIX))
            .collect()
    }

    pub fn stored_policy_ids(&self) -> BTreeSet<String> {
        labels(&self.states, names::MODULE_STATE_LABEL)
            .filter(|id| id.starts_with(names::POLICY_ID_PREFIX))
            .collect()
    }

    /// A policy may be named without its prefix, unless a provider has that name.
    pub fn id_of(&self, name: &str) -> String {
        let id = format!("{}{name}", names::POLICY_ID_PREFIX);
        let is_provider = self.built_in(name).is_some() || self.names().contains(name);
        if !is_provider && self.policy_ids().contains(&id) { id } else { name.to_owned() }
    }

    pub fn built_in(&self, name: &str) -> Option<&BuiltIn> {
        self.built_in.iter().find(|module| module.name == name && !module.is_policy)
    }

    pub fn config_maps(&self, id: &str) -> Vec<Arc<Config>> {
        let (mut all, label, name) = match id.strip_prefix(names::POLICY_ID_PREFIX) {
            Some(name) => (self.policies.values(), names::POLICY_LABEL, name),
            None => (self.modules.values(), names::MODULE_LABEL, id),
        };
        all.retain(|config| config.labels.get(label).is_some_and(|value| value == name));
        all
    }

    pub fn offer(&self, name: &str) -> Option<Offer> {
        let config_maps = self.config_maps(name);
        let package = match config_maps.as_slice() {
            [] => Ok(Package::built_in(self.built_in(name)?)),
            offered => only(offered).and_then(|config| Package::from_config_map(config)),
        };
        let digest = package
            .as_ref()
            .map_or_else(|_| digest_of_content(&config_maps), |it| it.digest.clone());
        Some(Offer { package, digest, config_maps })
    }

    /// Of what a ConfigMap offers. A policy's covers its settings too.
    pub fn offered_digest(&self, id: &str) -> Option<String> {
        let config_maps = Some(self.config_maps(id)).filter(|it| !it.is_empty())?;
        match id.starts_with(names::POLICY_ID_PREFIX) {
            true => Some(digest_of_content(&config_maps)),
            false => self.offer(id).map(|offer| offer.digest),
        }
    }

    pub fn grants_config_map(&self) -> Option<Arc<Config>> {
        self.grants.get(&Key::new(&self.namespace, names::GRANTS_CONFIG_MAP))
    }

    /// The operator's grant, else that of the built-in module. What a module asks for has no say.
    pub fn grant(&self, name: &str) -> Result<Option<Grant>> {
        let grants = self.grants_config_map();
        let written = grants.as_ref().and_then(|config| config.data.get(name)).map(String::as_str);
        let text = written.or(self.built_in(name).map(|module| module.grant));
        let grant = text.map(Grant::parse).transpose();
        grant.with_context(|| {
            format!("the key {name} of the ConfigMap {} is invalid", names::GRANTS_CONFIG_MAP)
        })
    }

    pub fn state_config_map(&self, name: &str) -> Option<Arc<Config>> {
        self.states.get(&Key::new(&self.namespace, &store::state_name(name)))
    }

    pub fn state(&self, name: &str) -> Result<State> {
        self.state_config_map(name).map_or(Ok(State::default()), |config| State::read(&config))
    }

    /// Approvals and pauses count on the module's ConfigMap, and on the one with its state: a
    /// built-in module has no other.
    fn annotated(&self, name: &str) -> impl Iterator<Item = Arc<Config>> {
        self.config_maps(name).into_iter().chain(self.state_config_map(name))
    }

    pub fn is_approved(&self, name: &str, digest: &str) -> bool {
        self.annotated(name)
            .any(|config| crate::model::approves(config.approval.as_deref(), digest))
    }

    pub fn is_paused(&self, name: &str) -> bool {
        self.annotated(name).any(|config| config.paused)
    }
}

fn labels(cache: &Cache<Config>, label: &'static str) -> impl Iterator<Item = String> + use<> {
    cache.values().into_iter().filter_map(move |config| config.labels.get(label).cloned())
}

pub(super) fn only(config_maps: &[Arc<Config>]) -> Result<&Arc<Config>> {
    let names: Vec<_> = config_maps.iter().map(|config| config.key.name.as_str()).collect();
    ensure!(names.len() == 1, "the ConfigMaps {} all offer it: keep one", names.join(", "));
    Ok(&config_maps[0])
}

pub(super) fn digest_of_content(config_maps: &[Arc<Config>]) -> String {
    let content = |config: &Arc<Config>| {
        (config.data.clone(), config.binary_data.values().map(digest).collect::<Vec<_>>())
    };
    digest(serde_json::json!(config_maps.iter().map(content).collect::<Vec<_>>()).to_string())
}
