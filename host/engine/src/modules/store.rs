//! What the host stores about a module: its state, and a copy of each version that it may need
//! after the operator's ConfigMap has changed.

use anyhow::{Context, Result, ensure};
use k8s_openapi::ByteString;
use kube::ResourceExt;
use kube::api::ListParams;
use serde::{Deserialize, Serialize};

use super::package::Origin;
use super::{Catalog, Module, Package};
use crate::cluster::{config_maps, explain};
use crate::model::{Config, names, short};

const FORMAT: &str = "1";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    /// The last good version.
    pub serving: Option<Version>,
    /// What a rollback returns to.
    pub previous: Option<Version>,
    /// What the operator offers, if it does not serve.
    pub candidate: Option<Candidate>,
    /// Why `serving` cannot be used now.
    pub problem: Option<String>,
    /// Cloud resources of this cluster that no subject claims.
    pub orphans: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub digest: String,
    pub version: String,
    pub origin: Origin,
    pub approved: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    pub digest: String,
    /// None if it could not be loaded.
    pub version: Option<String>,
    /// None where the offer is to have no module at all.
    pub origin: Option<Origin>,
    pub standing: Standing,
    pub reason: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Standing {
    /// It lacks its grant or a setting, or the cloud could not be read. It is tried again.
    Waiting,
    /// It would do harm, and needs an approval.
    Held,
    /// It cannot be used at all.
    Rejected,
    /// It served and trapped.
    RolledBack,
}

impl Version {
    pub fn of(module: &Module) -> Self {
        Self {
            digest: module.compiled.digest.clone(),
            version: module.description().version.clone(),
            origin: module.compiled.origin.clone(),
            approved: module.approved,
        }
    }
}

impl State {
    pub(super) fn read(config: &Config) -> Result<Self> {
        // An operator may create it early, just to pause the module.
        let Some(text) = config.data.get("state") else { return Ok(Self::default()) };
        let read = || {
            ensure!(
                config.data.get("format").is_some_and(|format| format == FORMAT),
                "its format is not {FORMAT}"
            );
            Ok(serde_json::from_str(text)?)
        };
        read().with_context(|| format!("the ConfigMap {} is unreadable", config.key.name))
    }
}

pub fn state_name(module: &str) -> String {
    format!("wasm-ccm.module.{module}")
}

fn copy_name(module: &str, digest: &str) -> String {
    format!("{}.{}", state_name(module), short(digest))
}

impl Catalog {
    /// Sends nothing if the stored state is already so.
    pub async fn store_state(&self, name: &str, state: &State) -> Result<()> {
        if self.state(name)? == *state {
            return Ok(());
        }
        if *state == State::default() {
            return config_maps::remove(&self.api, &state_name(name)).await;
        }
        let mut config_map =
            config_maps::labelled(&state_name(name), names::MODULE_STATE_LABEL, name);
        let data = [
            ("format".to_owned(), FORMAT.to_owned()),
            ("state".to_owned(), serde_json::to_string(state)?),
        ];
        config_map.data = Some(data.into());
        let stored = config_maps::put(&self.api, &config_map).await?;
        self.states.absorb_created(stored);
        Ok(())
    }

    pub async fn store_copy(&self, name: &str, digest: &str, source: &Config) -> Result<()> {
        let mut copy =
            config_maps::labelled(&copy_name(name, digest), names::MODULE_COPY_LABEL, name);
        let binary_data =
            source.binary_data.iter().map(|(key, bytes)| (key.clone(), ByteString(bytes.to_vec())));
        copy.binary_data = Some(binary_data.collect());
        copy.data = Some(source.data.clone());
        config_maps::put(&self.api, &copy).await.map(drop)
    }

    pub async fn read_copy(&self, name: &str, digest: &str) -> Result<Config> {
        let copy = self.api.get(&copy_name(name, digest)).await.map_err(explain);
        Ok(copy.context("could not read its stored copy")?.into())
    }

    /// The built-in module is this binary's, whatever digest an earlier one had.
    pub async fn load(&self, name: &str, version: &Version) -> Result<Package> {
        if version.origin == Origin::BuiltIn {
            return Ok(Package::built_in(
                self.built_in(name).context("this binary has no such built-in module")?,
            ));
        }
        let offered = self.offer(name).filter(|offer| offer.digest == version.digest);
        let package = match offered {
            Some(offer) => offer.package?,
            None => Package::from_config_map(&self.read_copy(name, &version.digest).await?)?,
        };
        ensure!(package.digest == version.digest, "its stored copy has been changed");
        Ok(Package { origin: version.origin.clone(), ..package })
    }

    pub async fn remove_unused_copies(&self, name: &str, state: &State) -> Result<()> {
        let used: Vec<_> = state
            .serving
            .iter()
            .chain(&state.previous)
            .map(|it| copy_name(name, &it.digest))
            .collect();
        let params = ListParams::default().labels(&format!("{}={name}", names::MODULE_COPY_LABEL));
        for copy in self.api.list_metadata(&params).await.map_err(explain)? {
            if !used.contains(&copy.name_any()) {
                config_maps::remove(&self.api, &copy.name_any()).await?;
            }
        }
        Ok(())
    }
}
