//! Patches and deletes Nodes.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1 as api;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::{Api, Client};
use serde_json::{Map, json};

use super::{Cache, MANAGER, found};
use crate::model::{Condition, Key, Node};

/// How often a write is tried while others keep changing the Node.
const CONFLICT_TRIES: usize = 20;

/// Applies `edit` to the newest Node with this UID, and sends what differs. Addresses go first,
/// so that a Node never loses its taint without them.
pub async fn update(
    client: &Client,
    cache: &Cache<Node>,
    node: &Node,
    edit: impl Fn(&mut Node),
) -> Result<()> {
    let api = Api::<api::Node>::all(client.clone());
    let params = PatchParams { field_manager: Some(MANAGER.to_owned()), ..PatchParams::default() };
    for _ in 0..CONFLICT_TRIES {
        let newest = cache
            .get_versioned(&Key::new("", &node.name))
            .filter(|newest| newest.0.uid == node.uid);
        let Some((from, version)) = newest else { return Ok(()) };
        let mut to = Node::clone(&from);
        edit(&mut to);

        let patched = if to.addresses != from.addresses {
            let addresses: Vec<_> = to
                .addresses
                .iter()
                .map(|it| json!({"type": it.kind.as_str(), "address": it.address}))
                .collect();
            let patch = json!({"metadata": {"uid": to.uid}, "status": {"addresses": addresses}});
            api.patch_status(&to.name, &params, &Patch::Merge(patch)).await
        } else if to.conditions != from.conditions {
            let now = format!("{:.0}", jiff::Timestamp::now());
            let changed = to
                .conditions
                .iter()
                .filter(|&(kind, wanted)| from.conditions.get(kind) != Some(wanted));
            let condition = |(kind, it): (_, &Condition)| json!({"type": kind, "status": it.status, "reason": it.reason, "message": it.message, "lastTransitionTime": now});
            let patch = json!({"metadata": {"uid": to.uid}, "status": {"conditions": changed.map(condition).collect::<Vec<_>>()}});
            api.patch_status(&to.name, &params, &Patch::Strategic(patch)).await
        } else if to != *from {
            let changed =
                to.labels.iter().filter(|&(key, value)| from.labels.get(key) != Some(value));
            let labels: Map<_, _> =
                changed.map(|(key, value)| (key.clone(), json!(value))).collect();
            // Taints are replaced as a whole, so the version guards those of others.
            let patch = json!({
                "metadata": {"resourceVersion": version.to_string(), "labels": labels},
                "spec": {
                    "providerID": to.provider_id,
                    "taints": to.taints,
                    "podCIDR": to.pod_cidrs.first(),
                    "podCIDRs": to.pod_cidrs,
                },
            });
            api.patch(&to.name, &params, &Patch::Merge(patch)).await
        } else {
            return Ok(());
        };
        let newest = match patched {
            Err(kube::Error::Api(status)) if status.code == 409 => api.get(&to.name).await,
            other => other,
        };
        let Some(newest) = found(newest).context("could not update the Node")? else {
            return Ok(());
        };
        cache.absorb(newest);
    }
    anyhow::bail!("could not update the Node: others keep changing it")
}

/// Spares a new Node that has taken the name.
pub async fn delete(client: &Client, node: &Node) -> Result<()> {
    let preconditions = Preconditions { uid: Some(node.uid.clone()), resource_version: None };
    let params = DeleteParams::default().preconditions(preconditions);
    found(Api::<api::Node>::all(client.clone()).delete(&node.name, &params).await).map(drop)
}
