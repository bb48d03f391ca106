//! Finds settings and credentials where a grant says that they are.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};

use super::config_file;
use crate::cluster::found;
use crate::model::grant::{SecretKey, Source};
use crate::model::{Grant, Pairs};

/// What the process was started with.
#[derive(Clone, Default)]
pub struct Environment {
    pub cloud_config: Option<PathBuf>,
    /// From `--set`. These win over every source.
    pub overrides: Pairs,
    /// Reads Secrets. None when offline.
    pub client: Option<Client>,
    pub cloud_timeout: Duration,
}

pub struct Sources<'a> {
    environment: &'a Environment,
    config: Pairs,
}

impl<'a> Sources<'a> {
    pub fn open(grant: &Grant, environment: &'a Environment) -> Result<Self> {
        let file = environment.cloud_config.as_deref().zip(grant.cloud_config);
        let config = file.map(|(path, format)| config_file::read(path, format)).transpose()?;
        Ok(Self { environment, config: config.unwrap_or_default() })
    }

    /// All that a module may see: the grant's settings, and none of its credentials.
    pub async fn settings(&self, grant: &Grant) -> Result<Pairs> {
        let mut settings = self.environment.overrides.clone();
        for (key, source) in &grant.settings {
            if settings.contains_key(key) {
                continue;
            }
            let value = match source.required && self.environment.client.is_some() {
                true => Some(self.require(&format!("the setting {key}"), source).await?),
                false => self.find(source).await?,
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
        let configured = source.config.as_ref().and_then(|key| self.config.get(key).cloned());
        let variable = source.env.as_ref().and_then(|name| std::env::var(name).ok());
        let mut value = configured.and_then(usable).or(variable.and_then(usable));
        if let (None, Some(secret), Some(client)) =
            (&value, &source.secret, &self.environment.client)
        {
            let stored = read_secret(client, secret).await;
            value = stored.with_context(|| format!("could not read {source}"))?.and_then(usable);
        }
        Ok(value.or_else(|| source.value.clone()))
    }
}

async fn read_secret(client: &Client, place: &SecretKey) -> Result<Option<String>> {
    let secret =
        found(Api::<Secret>::namespaced(client.clone(), &place.namespace).get(&place.name).await)?;
    let bytes = secret.and_then(|secret| secret.data?.remove(&place.key));
    Ok(bytes.map(|bytes| String::from_utf8(bytes.0)).transpose()?)
}
