//! `wasm-ccm approve`: sets the annotation that names the digest of what is held.

use anyhow::{Context, Result};
use clap::Args;
use k8s_openapi::api::core::v1 as api;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;

use super::flags::ClusterFlags;
use super::print;
use crate::cluster::{config_maps, explain};
use crate::model::{Service, names, short};
use crate::modules::store::{Standing, state_name};
use crate::modules::{BuiltIn, Catalog};

#[derive(Args)]
pub struct Arguments {
    /// A module's name, or a Service's namespace and name
    #[arg(value_name = "NAME|NAMESPACE/NAME")]
    held: String,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub async fn run(arguments: Arguments, built_in: &'static [BuiltIn]) -> Result<u8> {
    let client = Client::try_from(arguments.cluster.config().await?)?;
    let approved = match arguments.held.split_once('/') {
        Some((namespace, name)) => approve_change(Api::namespaced(client, namespace), name).await,
        None => {
            approve_module(
                &*Catalog::watch(&client, &arguments.cluster.namespace, built_in).await?,
                &arguments.held,
            )
            .await
        }
    };
    let what = approved.with_context(|| format!("could not approve {}", arguments.held))?;
    print(&format!("approved {}: {what}\n", arguments.held)).map(|()| 0)
}

async fn approve_change(services: Api<api::Service>, name: &str) -> Result<String> {
    let service = Service::from(services.get(name).await.map_err(explain)?);
    let held =
        service.conditions.get(names::READY_CONDITION).filter(|ready| ready.reason == "Held");
    let message = &held.context("no change is held for it")?.message;
    let digest = message.rsplit('=').next().unwrap_or_default();
    let patch = json!({"metadata": {"uid": service.uid, "annotations": {names::APPROVE_ANNOTATION: digest}}});
    services.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await.map_err(explain)?;
    Ok(format!("plan {digest}"))
}

/// Annotates the host's own ConfigMap, which a GitOps tool will not revert.
async fn approve_module(catalog: &Catalog, name: &str) -> Result<String> {
    let name = &catalog.id_of(name);
    let candidate = catalog.state(name)?.candidate.context("no module is held under that name")?;
    anyhow::ensure!(
        candidate.standing != Standing::Rejected,
        "it cannot be used at all: {}",
        candidate.reason
    );
    config_maps::annotate(
        &catalog.api,
        &state_name(name),
        names::APPROVE_ANNOTATION,
        Some(&candidate.digest),
    )
    .await?;
    Ok(format!(
        "{}, which was {:?}: {}",
        short(&candidate.digest),
        candidate.standing,
        candidate.reason
    ))
}
