//! A policy as its ConfigMap sets it up.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tokio::sync::watch;

use super::{BuiltIn, Compiled, Package};
use crate::model::{Config, Pairs};
use crate::sandbox::{Review, Sandbox};

const KEYS: [&str; 5] = ["policy", "mode", "order", "namespaceSelector", "settings"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mode {
    Enforce,
    Warn,
    Audit,
}

/// One that cannot be loaded exists all the same, so that it can block what it should have judged.
pub struct Policy {
    pub name: String,
    pub mode: Mode,
    pub order: i32,
    pub selector: Selector,
    /// JSON.
    pub settings: Arc<str>,
    pub compiled: Result<Compiled, String>,
}

impl Policy {
    pub async fn from_config(
        sandbox: &Arc<Sandbox>,
        built_in: &[BuiltIn],
        name: &str,
        config: &Config,
    ) -> Self {
        let package = if config.binary_data.is_empty() {
            stock(built_in, config.data.get("policy").map_or(name, |stock| stock.trim()))
        } else {
            Package::from_config_map(config)
        };
        Self::load(sandbox, name, &config.data, package).await
    }

    /// `data` has the keys of a policy's ConfigMap.
    pub async fn load(
        sandbox: &Arc<Sandbox>,
        name: &str,
        data: &Pairs,
        package: Result<Package>,
    ) -> Self {
        let mut policy = Self::broken(name, String::new());
        let configured = policy.configure(data);
        let compiled = async {
            configured?;
            let compiled = Compiled::new(sandbox, &package?).await?;
            ensure!(compiled.guest.is_policy(), "it is a provider, not a policy");
            let review = Review { settings: policy.settings.clone(), ..Review::default() };
            let checked = compiled
                .guest
                .check_settings(review)
                .await
                .map_err(|error| anyhow!("{}", error.message()))?;
            checked
                .map_err(|reason| anyhow!("its settings are invalid: {reason}"))
                .map(|()| compiled)
        };
        policy.compiled = compiled.await.map_err(|cause| format!("{cause:#}"));
        policy
    }

    /// What cannot be read counts at its strictest: enforced, in every namespace.
    pub fn broken(name: &str, reason: String) -> Self {
        let settings = "{}".into();
        Self {
            name: name.to_owned(),
            mode: Mode::Enforce,
            order: 0,
            selector: Selector::default(),
            settings,
            compiled: Err(reason),
        }
    }

    fn configure(&mut self, data: &Pairs) -> Result<()> {
        self.mode = match data.get("mode").map_or("enforce", |mode| mode.trim()) {
            "enforce" => Mode::Enforce,
            "warn" => Mode::Warn,
            "audit" => Mode::Audit,
            other => bail!("mode: {other:?} is not one of enforce, warn, audit"),
        };
        if let Some(written) = yaml::<Map<String, Value>>(data, "namespaceSelector")? {
            // A misspelt key would otherwise select every namespace.
            ensure!(
                written.keys().all(|key| key == "matchLabels" || key == "matchExpressions"),
                "namespaceSelector takes matchLabels and matchExpressions"
            );
            let selector: LabelSelector =
                serde_json::from_value(written.into()).context("namespaceSelector")?;
            self.selector = selector.try_into().context("namespaceSelector")?;
        }
        self.order = yaml(data, "order")?.unwrap_or(0);
        self.settings =
            Value::from(yaml::<Map<String, Value>>(data, "settings")?.unwrap_or_default())
                .to_string()
                .into();
        match data.keys().find(|key| !KEYS.contains(&key.as_str())) {
            Some(key) => bail!("the key {key:?} is not one of {}", KEYS.join(", ")),
            None => Ok(()),
        }
    }
}

fn yaml<T: DeserializeOwned>(data: &Pairs, key: &str) -> Result<Option<T>> {
    let options = serde_saphyr::options! { with_snippet: false };
    let parsed =
        data.get(key).map(|text| serde_saphyr::from_str_with_options::<Option<T>>(text, options));
    Ok(parsed.transpose().context(key.to_owned())?.flatten())
}

pub fn stock(built_in: &[BuiltIn], name: &str) -> Result<Package> {
    let policies = || built_in.iter().filter(|module| module.is_policy);
    policies().find(|module| module.name == name).map(Package::built_in).with_context(|| {
        let names: Vec<_> = policies().map(|module| module.name).collect();
        format!("there is no stock policy {name:?}; this binary has: {}", names.join(", "))
    })
}

/// In the order in which they run.
pub type PolicySet = Arc<[Arc<Policy>]>;

pub fn in_order(mut policies: Vec<Arc<Policy>>) -> PolicySet {
    policies.sort_by(|a, b| (a.order, &a.name).cmp(&(b.order, &b.name)));
    policies.into()
}

/// The policies in force. None while a new one is being loaded, which passes wait for: a
/// Service that is applied together with a policy must not slip past it.
#[derive(Default)]
pub struct Policies(pub watch::Sender<Option<PolicySet>>);

impl Policies {
    pub async fn current(&self) -> PolicySet {
        let loaded =
            self.0.subscribe().wait_for(Option::is_some).await.ok().and_then(|set| set.clone());
        loaded.expect("this holds the sender")
    }
}
