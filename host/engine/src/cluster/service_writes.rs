//! Patches a Service's finalizers, annotations and status, and never its spec.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1 as api;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Map, Value, json};

use super::{Cache, MANAGER, found};
use crate::model::Service;

/// Sends what differs between the two as one request, or nothing. Gives the Service as it is
/// then stored, or `None` if it is gone.
pub async fn update(
    client: &Client,
    cache: &Cache<Service>,
    from: &Service,
    to: &Service,
) -> Result<Option<Service>> {
    if from == to {
        return Ok(Some(to.clone()));
    }
    // The status subresource takes metadata too, and ignores the spec.
    let api = Api::<api::Service>::namespaced(client.clone(), &to.key.namespace);
    let params = PatchParams { field_manager: Some(MANAGER.to_owned()), ..PatchParams::default() };
    let patch = Patch::Strategic(
        json!({"metadata": metadata_patch(from, to), "status": status_patch(from, to)}),
    );
    let patched = found(api.patch_status(&to.key.name, &params, &patch).await);
    let stored = patched.context("could not update the Service")?;
    Ok(stored.inspect(|service| cache.absorb(service.clone())).map(Service::from))
}

fn metadata_patch(from: &Service, to: &Service) -> Value {
    // With the UID, a patch cannot land on a new Service of the same name.
    let mut patch = json!({"uid": to.uid});
    for (field, finalizers) in [
        ("finalizers", to.finalizers.difference(&from.finalizers)),
        ("$deleteFromPrimitiveList/finalizers", from.finalizers.difference(&to.finalizers)),
    ] {
        let finalizers: Vec<_> = finalizers.collect();
        if !finalizers.is_empty() {
            patch[field] = json!(finalizers);
        }
    }
    let (had, wanted) = (&from.input.annotations, &to.input.annotations);
    let changed = had.keys().chain(wanted.keys()).filter(|&key| had.get(key) != wanted.get(key));
    let annotations: Map<_, _> = changed.map(|key| (key.clone(), json!(wanted.get(key)))).collect();
    if !annotations.is_empty() {
        patch["annotations"] = annotations.into();
    }
    patch
}

fn status_patch(from: &Service, to: &Service) -> Value {
    let mut patch = json!({});
    if (&from.ingress, from.ingress_has_ports) != (&to.ingress, to.ingress_has_ports) {
        let ingress = to.ingress.iter().map(|item| api::LoadBalancerIngress {
            ip: item.ip.clone(),
            hostname: item.hostname.clone(),
            ip_mode: item.proxied.then(|| "Proxy".to_owned()),
            ports: None,
        });
        patch["loadBalancer"] = json!({"ingress": ingress.collect::<Vec<_>>()});
    }

    let removed = from.conditions.keys().filter(|&kind| !to.conditions.contains_key(kind));
    let mut conditions: Vec<_> =
        removed.map(|kind| json!({"type": kind, "$patch": "delete"})).collect();
    for (kind, wanted) in &to.conditions {
        let had = from.conditions.get(kind);
        if had != Some(wanted) {
            let mut condition = json!({"type": kind, "status": wanted.status, "reason": wanted.reason, "message": wanted.message});
            if had.is_none_or(|had| had.status != wanted.status) {
                condition["lastTransitionTime"] = json!(format!("{:.0}", jiff::Timestamp::now()));
            }
            conditions.push(condition);
        }
    }
    if !conditions.is_empty() {
        patch["conditions"] = conditions.into();
    }
    patch
}
