//! Catches what the API server would refuse and a translation would otherwise misread.

use k8s_openapi::api::core::v1::Service;
use kube::api::ObjectMeta;

use serde_json::{Map, Value};

use super::Flaw;

fn flaw(path: &str, message: String) -> Result<(), Flaw> {
    Err(Flaw { path: path.split('.').map(str::to_owned).collect(), message })
}

fn one_of(path: &str, value: &Option<String>, accepted: &[&str]) -> Result<(), Flaw> {
    match value.as_deref() {
        Some(value) if !value.is_empty() && !accepted.contains(&value) => {
            flaw(path, format!("{value:?} is not one of {}", accepted.join(", ")))
        }
        _ => Ok(()),
    }
}

fn port_from(lowest: i32, path: &str, number: Option<i32>) -> Result<(), Flaw> {
    match number {
        Some(number) if !(lowest..=65535).contains(&number) => {
            flaw(path, "expected a port from 1 to 65535".to_owned())
        }
        _ => Ok(()),
    }
}

/// A Service with a slip in its type would pass for another kind, and be skipped. Only a custom
/// group, whose name has a dot, can have a Service or Node of its own.
pub fn is_mistyped(api_version: &str, kind: &str) -> bool {
    const OTHER_CORE_KINDS: &str = "Binding ComponentStatus ConfigMap Endpoints Event LimitRange Namespace \
        PersistentVolume PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota Secret \
        ServiceAccount";
    match api_version {
        "v1" => !OTHER_CORE_KINDS.split(' ').any(|known| known == kind),
        _ => matches!(kind, "Service" | "Node") && !api_version.contains('.'),
    }
}

pub fn check_name(metadata: &ObjectMeta) -> Result<(), Flaw> {
    match metadata.name.as_deref() {
        None | Some("") => flaw("metadata.name", "the name is missing".to_owned()),
        Some(_) => Ok(()),
    }
}

/// A misspelt or misplaced field would drop out of the translation without a word. The status is
/// spared, as is a Service that gets no load balancer.
pub fn check_known_fields(written: &Value, service: &Service) -> Result<(), Flaw> {
    let read = serde_json::to_value(service).expect("it was read from JSON");
    if read["spec"]["type"] != "LoadBalancer" {
        return Ok(());
    }
    let ports = 0..read["spec"]["ports"].as_array().map_or(0, Vec::len);
    let parents = ["", "/metadata", "/spec"].map(str::to_owned).into_iter();
    for parent in parents.chain(ports.map(|index| format!("/spec/ports/{index}"))) {
        let mut names =
            written.pointer(&parent).and_then(Value::as_object).into_iter().flat_map(Map::keys);
        let is_known =
            |name: &str| read.pointer(&parent).is_some_and(|read| read.get(name).is_some());
        // A top-level field may be there only to hold a YAML anchor.
        let matters = |name: &str| !parent.is_empty() || matches!(name, "annotations" | "labels");
        if let Some(name) = names.find(|name| !is_known(name) && matters(name)) {
            let path =
                parent.split('/').skip(1).chain([name.as_str()]).map(str::to_owned).collect();
            return Err(Flaw {
                path,
                message: "a Service has no such field: check its spelling and indentation"
                    .to_owned(),
            });
        }
    }
    Ok(())
}

pub fn check_service(service: &Service) -> Result<(), Flaw> {
    check_name(&service.metadata)?;
    let Some(spec) = &service.spec else {
        return flaw("spec", "the Service has no spec".to_owned());
    };
    one_of("spec.type", &spec.type_, &["ClusterIP", "NodePort", "LoadBalancer", "ExternalName"])?;
    if spec.type_.as_deref() != Some("LoadBalancer") {
        return Ok(());
    }
    one_of("spec.externalTrafficPolicy", &spec.external_traffic_policy, &["Cluster", "Local"])?;
    one_of("spec.sessionAffinity", &spec.session_affinity, &["None", "ClientIP"])?;
    port_from(0, "spec.healthCheckNodePort", spec.health_check_node_port)?;
    let ports = spec.ports.as_deref().unwrap_or_default();
    if ports.is_empty() {
        return flaw("spec.ports", "a LoadBalancer Service needs at least one port".to_owned());
    }
    ports.iter().enumerate().try_for_each(|(index, port)| {
        one_of(&format!("spec.ports.{index}.protocol"), &port.protocol, &["TCP", "UDP", "SCTP"])?;
        port_from(1, &format!("spec.ports.{index}.port"), Some(port.port))?;
        port_from(0, &format!("spec.ports.{index}.nodePort"), port.node_port)
    })
}
