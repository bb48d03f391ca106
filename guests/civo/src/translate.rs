//! Turns a Service into the body that creates its load balancer.

use serde::{Deserialize, Serialize};
use wasm_ccm_sdk::{Cluster, Diagnostics, NodePort, Service, Summary, Translation};

use crate::wire::{BalancerBody, Timeouts};
use crate::{annotations, backends, settings};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Spec {
    pub load_balancer: BalancerBody,
    /// Assigned by a call of its own, after the create.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reserved_ip: Option<String>,
}

pub fn translate(
    service: &Service,
    cluster: &dyn Cluster,
    diagnostics: &mut Diagnostics,
) -> Translation<Spec> {
    refuse_ports_without_node_port(service, diagnostics);
    warn_of_ignored_fields(service, diagnostics);

    let setting = |setting: wasm_ccm_sdk::Setting| cluster.setting_or_placeholder(setting.key);
    let listeners = backends::listeners(service, diagnostics);
    let timeouts = Timeouts {
        server_timeout: annotations::SERVER_TIMEOUT.read(service, diagnostics),
        client_timeout: annotations::CLIENT_TIMEOUT.read(service, diagnostics),
    };
    let load_balancer = BalancerBody {
        region: setting(settings::REGION),
        name: Some(balancer_name(&setting(settings::CLUSTER_NAME), service)),
        service_name: Some(service.name.clone()),
        cluster_id: Some(setting(settings::CLUSTER_ID)),
        network_id: Some(setting(settings::NETWORK_ID)),
        external_traffic_policy: Some(traffic_policy(service).to_owned()),
        algorithm: annotations::ALGORITHM.read(service, diagnostics).map(str::to_owned),
        enable_proxy_protocol: annotations::PROXY_PROTOCOL
            .read(service, diagnostics)
            .map(str::to_owned),
        firewall_id: annotations::FIREWALL.read(service, diagnostics),
        // Civo's own controller writes "0" back when the API names no capacity.
        max_concurrent_requests: annotations::CAPACITY
            .read(service, diagnostics)
            .filter(|&n| n > 0),
        options: (timeouts != Timeouts::default()).then_some(timeouts),
        backends: backends::on_each(&backends::node_ips(cluster, diagnostics), &listeners),
    };
    Translation {
        group: None,
        fragile: fragile(service),
        spec: Spec {
            load_balancer,
            reserved_ip: annotations::RESERVED_IP.read(service, diagnostics),
        },
        // A named firewall may narrow this, but its rules are not the Service's to state.
        summary: Summary {
            public: true,
            listeners: service.listeners(),
            source_ranges: vec!["0.0.0.0/0".to_owned()],
        },
    }
}

/// Removing the firewall's or the capacity's annotation changes nothing.
fn fragile(service: &Service) -> Vec<(String, String)> {
    use annotations::{CAPACITY, FIREWALL, PROXY_PROTOCOL, RESERVED_IP};
    let fields = [
        (PROXY_PROTOCOL.key(), PROXY_PROTOCOL.raw(service).or(Some(""))),
        (RESERVED_IP.key(), RESERVED_IP.raw(service).or(Some(""))),
        (FIREWALL.key(), FIREWALL.raw(service)),
        (CAPACITY.key(), CAPACITY.raw(service).filter(|&capacity| capacity != "0")),
    ];
    fields
        .into_iter()
        .filter_map(|(key, value)| Some((key.to_owned(), value?.to_owned())))
        .collect()
}

pub fn balancer_name(cluster_name: &str, service: &Service) -> String {
    format!("{cluster_name}-{}-{}", service.namespace, service.name)
}

fn traffic_policy(service: &Service) -> &'static str {
    if service.local_traffic { "Local" } else { "Cluster" }
}

fn refuse_ports_without_node_port(service: &Service, diagnostics: &mut Diagnostics) {
    for (index, port) in service.ports.iter().enumerate() {
        if port.node_port == NodePort::None {
            diagnostics.refuse(
                format!("spec.ports[{index}].nodePort"),
                format!(
                    "port {} has no nodePort for Civo to forward to: set one, or remove \
                     allocateLoadBalancerNodePorts: false",
                    port.port
                ),
            );
        }
    }
}

/// Refusing these would freeze a Service that works under Civo's own controller.
fn warn_of_ignored_fields(service: &Service, diagnostics: &mut Diagnostics) {
    let (firewall, reserved_ip) = (annotations::FIREWALL.key(), annotations::RESERVED_IP.key());
    let mut ranges = |field: &str, value: &str| {
        if !value.trim().is_empty() {
            let advice = format!("name a firewall in {firewall}");
            diagnostics.warn(
                field,
                format!("{value:?} is ignored, as Civo has no source ranges: {advice}"),
            );
        }
    };
    ranges("spec.loadBalancerSourceRanges", &service.source_ranges.join(","));
    if let Some(value) = service.annotations.get(wasm_ccm_sdk::SOURCE_RANGES_ANNOTATION) {
        ranges(wasm_ccm_sdk::SOURCE_RANGES_ANNOTATION, value);
    }
    for (field, value) in [
        ("spec.loadBalancerIP", service.load_balancer_ip.as_ref()),
        (
            annotations::DOCUMENTED_RESERVED_IP,
            service.annotations.get(annotations::DOCUMENTED_RESERVED_IP),
        ),
    ] {
        if let Some(value) = value {
            diagnostics
                .warn(field, format!("{value:?} is ignored: name a reserved IP in {reserved_ip}"));
        }
    }
    if service.client_ip_affinity.is_some() {
        diagnostics.warn("spec.sessionAffinity", "ClientIP is ignored by the load balancer");
    }
    if service.ip_families.iter().any(|family| family == "IPv6") {
        diagnostics.warn("spec.ipFamilies", "IPv6 is ignored: the load balancer serves IPv4 alone");
    }
}
