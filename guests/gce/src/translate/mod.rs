//! Turns a Service into the resources of its load balancer.

mod bodies;

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use wasm_ccm_sdk::{
    Annotation, Cluster, Condition, Diagnostics, Protocol, Service, Summary, Translation,
};

use crate::annotations::{
    BACKEND_SHARE, GLOBAL_ACCESS, OLD_BACKEND_SHARE, RBS, SUBNET, TIER, TYPE,
};
use crate::cluster_id::{self, ClusterId};
use crate::json::text;
use crate::names::Names;
use crate::nodes::Backends;
use crate::ownership::{self, INTERNAL_FINALIZER};
use crate::settings::{self, Place, found};
use bodies::Blueprint;

pub const PORTS_ERROR: &str = "LoadBalancerPortsError";
/// Stands for the forwarding rule's address until that is known.
pub const ADDRESS: &str = "<address>";
pub const NODE_TAGS: &str = "<node tags>";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// Empty for a Service that is being handed to another controller.
    pub resources: Vec<Resource>,
    /// Fields of the forwarding rule that only a new one takes. An existing rule keeps its own.
    pub defaults: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Resource {
    /// Such as `global/firewalls`.
    pub collection: String,
    pub body: Value,
}

impl Resource {
    pub fn path(&self) -> String {
        format!("{}/{}", self.collection, text(&self.body["name"]))
    }
}

pub fn translate(
    service: &Service,
    cluster: &dyn Cluster,
    diagnostics: &mut Diagnostics,
) -> Option<Translation<Spec>> {
    let internal = ownership::wants_internal(service, diagnostics);
    let mut summary =
        Summary { public: !internal, listeners: Vec::new(), source_ranges: Vec::new() };
    // A misspelt type must not hand an internal load balancer over.
    if ownership::is_left_to_another(service, cluster, internal)
        && !(diagnostics.refused() && ownership::holds(service, INTERNAL_FINALIZER))
    {
        // The internal load balancer that it had must go first.
        return ownership::holds(service, INTERNAL_FINALIZER).then(|| Translation {
            group: None,
            spec: Spec::default(),
            summary,
            fragile: Vec::new(),
        });
    }
    let (place, cluster_id) = (Place::new(cluster), ClusterId::read(cluster));
    if let ClusterId::Broken = cluster_id {
        diagnostics
            .refuse("cluster", format!("the ConfigMap {} has no usable uid", cluster_id::PLACE));
    }
    warn_of_ignored_input(service, internal, diagnostics);
    (summary.listeners, summary.source_ranges) =
        (service.listeners(), ipv4_sources(service, diagnostics));

    let tags = settings::list(cluster, "node-tags");
    let blueprint = Blueprint {
        service,
        names: Names::new(service, cluster_id.as_str(), &place),
        backends: Backends::new(cluster, &place, internal, diagnostics),
        protocol: protocol(service, diagnostics),
        address: address(service, diagnostics),
        sources: &summary.source_ranges,
        network: place.network(cluster),
        tags: if tags.is_empty() { vec![NODE_TAGS.to_owned()] } else { tags },
        place: &place,
    };
    let spec = if internal {
        internal_spec(&blueprint, cluster, diagnostics)
    } else {
        let tier = TIER.read(service, diagnostics);
        let resources = blueprint.external(
            tier.unwrap_or("PREMIUM"),
            settings::is_on(cluster, "enable-l4-deny-firewall"),
        );
        Spec {
            resources,
            defaults: Vec::from_iter(tier.is_none().then(|| "networkTier".to_owned())),
        }
    };
    Some(Translation { group: None, spec, summary, fragile: fragile(service, internal) })
}

/// What a forwarding rule or a target pool cannot change in place.
fn fragile(service: &Service, internal: bool) -> Vec<(String, String)> {
    let mut fields = Vec::new();
    let mut note = |key: &str, value: Option<&str>| {
        fields.extend(value.map(|it| (key.to_owned(), it.to_owned())))
    };
    let ports: Vec<_> =
        service.ports.iter().map(|it| format!("{}/{}", it.port, it.protocol.as_str())).collect();
    note(TYPE.key(), Some(if internal { "Internal" } else { "External" }));
    note("spec.ports", Some(&ports.join(",")));
    note("spec.loadBalancerIP", service.load_balancer_ip.as_deref());
    if internal {
        note(SUBNET.key(), SUBNET.raw(service));
    } else {
        note(TIER.key(), TIER.raw(service));
        note(
            "spec.sessionAffinity",
            Some(service.client_ip_affinity.map_or("None", |_| "ClientIP")),
        );
        note(
            "spec.externalTrafficPolicy",
            Some(if service.local_traffic { "Local" } else { "Cluster" }),
        );
    }
    fields
}

fn internal_spec(
    blueprint: &Blueprint,
    cluster: &dyn Cluster,
    diagnostics: &mut Diagnostics,
) -> Spec {
    let service = blueprint.service;
    let mut is_set =
        |annotation: Annotation<bool>| annotation.read(service, diagnostics) == Some(true);
    let shares_backends =
        (is_set(BACKEND_SHARE) | is_set(OLD_BACKEND_SHARE)) && !service.local_traffic;
    let (mut global_access, mut subnet) =
        (is_set(GLOBAL_ACCESS), SUBNET.read(service, diagnostics));
    if settings::is_on(cluster, found::LEGACY_NETWORK) {
        for (key, was_set) in [
            (GLOBAL_ACCESS.key(), std::mem::take(&mut global_access)),
            (SUBNET.key(), subnet.take().is_some()),
        ] {
            if was_set {
                diagnostics.warn(key, "ignored on a legacy network").reason =
                    Some("ILBOptionsIgnored".to_owned());
            }
        }
    }
    let named = subnet.or_else(|| cluster.setting("subnetwork-name"));
    let defaults = Vec::from_iter(named.is_none().then(|| "subnetwork".to_owned()));
    let subnetwork = named
        .or_else(|| cluster.setting(found::SUBNETWORK))
        .map(|name| blueprint.place.subnetwork(name));
    Spec { resources: blueprint.internal(subnetwork, global_access, shares_backends), defaults }
}

fn protocol(service: &Service, diagnostics: &mut Diagnostics) -> &'static str {
    let Some(first) = service.ports.first().map(|port| port.protocol) else {
        diagnostics.refuse("spec.ports", "there is no port");
        return "TCP";
    };
    if service.ports.iter().any(|port| port.protocol != first) {
        let message = "a forwarding rule has one protocol: give each protocol a Service of its own";
        let (kind, reason) =
            (PORTS_ERROR.to_owned(), "LoadBalancerMixedProtocolNotSupported".to_owned());
        diagnostics.refuse("spec.ports", message).condition =
            Some(Condition { kind, holds: true, reason, message: message.to_owned() });
    } else if first == Protocol::Sctp {
        diagnostics.refuse("spec.ports", "the protocol SCTP is not supported: expected TCP or UDP");
    }
    first.as_str()
}

fn address<'a>(service: &'a Service, diagnostics: &mut Diagnostics) -> Option<&'a str> {
    let address = service.load_balancer_ip.as_deref()?;
    if address.parse::<Ipv4Addr>().is_err() {
        let message = format!(
            "{address:?} is not valid: expected the IPv4 address of a regional Address, not its name"
        );
        diagnostics.refuse("spec.loadBalancerIP", message);
    }
    Some(address)
}

/// One firewall cannot mix families. With no IPv4 range left it would admit everyone.
fn ipv4_sources(service: &Service, diagnostics: &mut Diagnostics) -> Vec<String> {
    let (ipv6, ipv4): (Vec<_>, Vec<_>) =
        service.admitted_sources(diagnostics).into_iter().partition(|range| range.contains(':'));
    if let Some((field, _)) = service.source_restriction().filter(|_| !ipv6.is_empty()) {
        let ipv6 = ipv6.join(", ");
        match ipv4.is_empty() {
            true => diagnostics.refuse(
                field,
                format!("{ipv6} would admit nobody: the load balancer serves IPv4 alone"),
            ),
            false => diagnostics
                .warn(field, format!("{ipv6} is ignored: the load balancer serves IPv4 alone")),
        };
    }
    ipv4
}

fn warn_of_ignored_input(service: &Service, internal: bool, diagnostics: &mut Diagnostics) {
    let (kind, keys): (_, &[&str]) = match internal {
        true => ("an internal", &[TIER.key()]),
        false => (
            "an external",
            &[GLOBAL_ACCESS.key(), SUBNET.key(), BACKEND_SHARE.key(), OLD_BACKEND_SHARE.key()],
        ),
    };
    for &key in keys {
        if let Some(value) = service.annotations.get(key).filter(|value| !value.is_empty()) {
            diagnostics.warn(key, format!("{value:?} is ignored on {kind} load balancer"));
        }
    }
    if let Some(value) = RBS.raw(service).filter(|&value| value != "enabled") {
        diagnostics.warn(RBS.key(), format!("{value:?} is ignored: expected enabled"));
    }
    if service.ip_families.iter().any(|family| family == "IPv6") {
        diagnostics.warn("spec.ipFamilies", "IPv6 is ignored: the load balancer serves IPv4 alone");
    }
}
