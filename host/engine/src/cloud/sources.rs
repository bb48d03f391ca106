//! Finds settings and credentials where a grant says that they are.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};

use super::config_file::ConfigFile;
use crate::cluster::found;
use crate::model::grant::{SecretKey, Source};
use crate::model::{Grant, Pairs};

/// What the process was started with.
#[derive(Clone, Default)]
pub struct Environment {
    pub cloud_config: Option<PathBuf>,
    /// From `--set`. These win over every source.
    pub overrides: Pairs,
    /// The values of the flags that a grant may name.
    pub flags: Pairs,
    /// Reads Secrets. None when offline.
    pub client: Option<Client>,
    /// Flags about Nodes count for this module alone.
    pub default_module: Option<String>,
    pub node_flags: Pairs,
    pub cloud_timeout: Duration,
}

impl Environment {
    pub fn for_module(&self, name: &str) -> Self {
        let mut environment = self.clone();
        if self.default_module.as_deref() == Some(name) {
            environment.flags.extend(self.node_flags.clone());
        }
        environment
    }
}

pub struct Sources<'a> {
    pub(super) environment: &'a Environment,
    config: ConfigFile,
}

impl<'a> Sources<'a> {
    pub fn open(grant: &Grant, environment: &'a Environment) -> Result<Self> {
        let file = environment.cloud_config.as_deref().zip(grant.cloud_config);
        let config = file
            .map(|(path, format)| ConfigFile::read(path, format))
            .transpose()?
            .unwrap_or_default();
        for key in config
            .keys()
            .filter(|&key| grant.sources().all(|source| source.config.as_ref() != Some(key)))
        {
            tracing::warn!("--cloud-config: the key {key} is unknown, and is ignored");
        }
        Ok(Self { environment, config })
    }

    /// All that a module may see: the grant's settings, and none of its credentials.
    pub async fn settings(&self, grant: &Grant) -> Result<Pairs> {
        let mut settings = self.environment.overrides.clone();
        for (key, source) in &grant.settings {
            if settings.contains_key(key) {
                continue;
            }
            let value = if source.required && self.environment.client.is_some() {
                Some(self.require(&format!("the setting {key}"), source).await?)
            } else {
                self.find(source).await?
            };
            settings.extend(value.map(|value| (key.clone(), value)));
        }
        Ok(settings)
    }

    pub(super) async fn require(&self, what: &str, source: &Source) -> Result<String> {
        self.find(source).await?.with_context(|| format!("{what} is missing: set {source}"))
    }

    pub(super) async fn find(&self, source: &Source) -> Result<Option<String>> {
        // A value made with `echo` ends in a newline.
        let usable =
            |value: String| Some(value.trim().to_owned()).filter(|value| !value.is_empty());
        let configured = source
            .config
            .as_ref()
            .map(|key| self.config.get(key, source.kind))
            .transpose()?
            .flatten();
        let client = self.environment.client.as_ref();
        // Offline, a file must not pick variables of the caller's to read, and a result must not
        // depend on them.
        let variable = source
            .env
            .as_ref()
            .filter(|_| client.is_some())
            .and_then(|name| std::env::var(name).ok());
        let flag = source.flag.as_ref().and_then(|name| self.environment.flags.get(name).cloned());
        let mut value = [flag, configured, variable].into_iter().flatten().find_map(usable);
        if let (None, Some(secret), Some(client)) = (&value, &source.secret, client) {
            let stored = read_secret(client, secret).await;
            value = stored.with_context(|| format!("could not read {source}"))?.and_then(usable);
        }
        let template = source.template.as_deref().unwrap_or("{}");
        Ok(value.or_else(|| source.value.clone()).map(|value| template.replace("{}", &value)))
    }
}

pub(super) async fn read_secret(client: &Client, place: &SecretKey) -> Result<Option<String>> {
    let secret =
        found(Api::<Secret>::namespaced(client.clone(), &place.namespace).get(&place.name).await)?;
    let bytes = secret.and_then(|secret| secret.data?.remove(&place.key));
    Ok(bytes.map(|bytes| String::from_utf8(bytes.0)).transpose()?)
}
