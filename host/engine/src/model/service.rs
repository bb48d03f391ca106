//! A Service, trimmed to what the controller and modules use.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1 as api;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize};

use super::wit::{Ingress, Mutation, NodePort, Port, Protocol};
use super::{Condition, Key, Pairs, names};

/// Kubernetes' default for `sessionAffinityConfig.clientIP.timeoutSeconds`.
const AFFINITY_SECONDS: u32 = 10_800;

/// Any difference between two of these calls for a pass.
#[derive(Debug, Clone, Default, PartialEq, Hash)]
pub struct Service {
    pub key: Key,
    pub uid: String,
    pub created: Option<i64>,
    pub is_load_balancer: bool,
    pub deleting: bool,
    pub input: Input,
    /// The annotations that no user wrote. Only `effective` knows them.
    pub yielding: Vec<String>,
    pub paused: bool,
    pub approval: Option<String>,
    /// Sorted, since the API server does not keep the order of a patch.
    pub finalizers: BTreeSet<String>,
    pub ingress: Vec<Ingress>,
    /// Someone else published `ports`, which we never do.
    pub ingress_has_ports: bool,
    pub conditions: BTreeMap<String, Condition>,
}

/// What the Service's author asks for. Records store it.
#[derive(Debug, Clone, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Input {
    pub labels: Pairs,
    pub annotations: Pairs,
    pub class: Option<String>,
    pub selector: Pairs,
    pub ports: Vec<Port>,
    pub local_traffic: bool,
    pub health_check_node_port: Option<u16>,
    pub client_ip_affinity: Option<u32>,
    pub source_ranges: Vec<String>,
    pub load_balancer_ip: Option<String>,
    pub ip_families: Vec<String>,
    pub cluster_ips: Vec<String>,
    pub external_ips: Vec<String>,
}

impl Service {
    pub fn wants_load_balancer(&self) -> bool {
        self.is_load_balancer && !self.deleting
    }

    /// The Service as a module is to translate it.
    pub fn effective(&self, mutations: &[Mutation], inherited: &Pairs) -> Self {
        let mut service = self.clone();
        let annotations = &mut service.input.annotations;
        let unedited = inherited.iter().filter(|&(key, value)| annotations.get(key) == Some(value));
        service.yielding = unedited.map(|(key, _)| key.clone()).collect();
        for mutation in mutations {
            let changed = mutation.apply(annotations);
            if mutation.forced {
                service.yielding.retain(|key| *key != mutation.key);
            } else if changed {
                service.yielding.push(mutation.key.clone());
            }
        }
        service
    }

    /// The finalizer that guards this Service's load balancer.
    pub fn own_finalizer(&self) -> &'static str {
        match &self.input.class {
            Some(class) if class.starts_with(names::PREFIX) => names::CLASS_FINALIZER,
            _ => names::STANDARD_FINALIZER,
        }
    }

    /// Whether the host has left anything on it.
    pub fn is_marked(&self) -> bool {
        self.finalizers.contains(names::STANDARD_FINALIZER)
            || self.finalizers.contains(names::CLASS_FINALIZER)
            || self.conditions.keys().any(|kind| kind.starts_with(names::PREFIX))
    }
}

impl Input {
    /// These settings on the node ports of `current`. Kubernetes gives a freed node port to
    /// someone else, so a port that has lost its own is dropped.
    pub fn on_ports_of(&self, current: &Self) -> Self {
        let follow = |kept: &Port| {
            let same = |port: &&Port| (port.port, port.protocol) == (kept.port, kept.protocol);
            let node_port = current.ports.iter().find(same)?.node_port;
            let lost = node_port == NodePort::None && kept.node_port != NodePort::None;
            (!lost).then(|| Port { node_port, ..kept.clone() })
        };
        let local_traffic = self.local_traffic && current.local_traffic;
        Self {
            ports: self.ports.iter().filter_map(follow).collect(),
            local_traffic,
            health_check_node_port: current.health_check_node_port.filter(|_| local_traffic),
            ..self.clone()
        }
    }
}

impl From<api::Service> for Service {
    fn from(service: api::Service) -> Self {
        let key = Key::of(&service.metadata);
        let (metadata, spec) = (service.metadata, service.spec.unwrap_or_default());
        let status = service.status.unwrap_or_default();
        let ingress = status.load_balancer.and_then(|it| it.ingress).unwrap_or_default();
        let mut annotations = metadata.annotations.unwrap_or_default();
        annotations.remove(names::LAST_APPLIED_ANNOTATION);
        Self {
            key,
            yielding: Vec::new(),
            uid: metadata.uid.unwrap_or_default(),
            created: metadata.creation_timestamp.map(|time| time.0.as_second()),
            is_load_balancer: spec.type_.as_deref() == Some("LoadBalancer"),
            deleting: metadata.deletion_timestamp.is_some(),
            paused: names::pauses(annotations.remove(names::PAUSED_ANNOTATION).as_ref()),
            approval: annotations.remove(names::APPROVE_ANNOTATION),
            input: input(metadata.labels.unwrap_or_default(), annotations, spec),
            finalizers: metadata.finalizers.into_iter().flatten().collect(),
            ingress_has_ports: ingress.iter().any(|item| item.ports.is_some()),
            ingress: ingress
                .into_iter()
                .map(|item| Ingress {
                    ip: item.ip,
                    hostname: item.hostname,
                    proxied: item.ip_mode.as_deref() == Some("Proxy"),
                })
                .collect(),
            conditions: status
                .conditions
                .into_iter()
                .flatten()
                .map(|it| {
                    (
                        it.type_,
                        Condition { status: it.status, reason: it.reason, message: it.message },
                    )
                })
                .collect(),
        }
    }
}

fn input(labels: Pairs, annotations: Pairs, spec: api::ServiceSpec) -> Input {
    let allocates = spec.allocate_load_balancer_node_ports != Some(false);
    let affinity_seconds =
        spec.session_affinity_config.and_then(|it| it.client_ip?.timeout_seconds);
    Input {
        labels,
        annotations,
        class: spec.load_balancer_class,
        selector: spec.selector.unwrap_or_default(),
        ports: spec.ports.into_iter().flatten().map(|it| port(it, allocates)).collect(),
        local_traffic: spec.external_traffic_policy.as_deref() == Some("Local"),
        health_check_node_port: port_number(spec.health_check_node_port),
        client_ip_affinity: (spec.session_affinity.as_deref() == Some("ClientIP"))
            .then(|| affinity_seconds.map_or(AFFINITY_SECONDS, i32::unsigned_abs)),
        source_ranges: spec.load_balancer_source_ranges.unwrap_or_default(),
        load_balancer_ip: spec.load_balancer_ip.filter(|ip| !ip.is_empty()),
        ip_families: spec.ip_families.unwrap_or_else(|| vec!["IPv4".to_owned()]),
        cluster_ips: spec.cluster_ips.unwrap_or_default(),
        external_ips: spec.external_ips.unwrap_or_default(),
    }
}

fn port(port: api::ServicePort, allocates_node_ports: bool) -> Port {
    Port {
        name: port.name.unwrap_or_default(),
        protocol: match port.protocol.as_deref() {
            Some("UDP") => Protocol::Udp,
            Some("SCTP") => Protocol::Sctp,
            _ => Protocol::Tcp,
        },
        port: port_number(Some(port.port)).unwrap_or_default(),
        target_port: match port.target_port {
            Some(IntOrString::String(name)) => name,
            Some(IntOrString::Int(number)) if number != 0 => number.to_string(),
            _ => port.port.to_string(),
        },
        node_port: match port_number(port.node_port) {
            Some(number) => NodePort::Assigned(number),
            None if allocates_node_ports => NodePort::Pending,
            None => NodePort::None,
        },
        app_protocol: port.app_protocol,
    }
}

/// Kubernetes writes "no port" as 0.
fn port_number(number: Option<i32>) -> Option<u16> {
    number.and_then(|number| number.try_into().ok()).filter(|&number| number != 0)
}
