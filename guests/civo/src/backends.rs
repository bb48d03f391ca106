//! Civo has one flat list of backends: an entry for each listener on each Node.

use std::collections::BTreeSet;

use wasm_ccm_sdk::{Change, Cluster, Diagnostics, Impact, NodeScope, OrPlaceholder, Port, Service};

use crate::annotations;
use crate::wire::Backend;

/// The most Nodes that one warning names.
const NAMED_NODES: usize = 20;

/// A backend without its Node.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Listener {
    protocol: String,
    source_port: u16,
    target_port: OrPlaceholder<u16>,
    health_check_port: Option<OrPlaceholder<u16>>,
}

impl Listener {
    fn new(service: &Service, port: &Port, protocol: &str) -> Option<Self> {
        Some(Self {
            protocol: protocol.to_owned(),
            source_port: port.port,
            target_port: port.node_port.in_spec()?,
            health_check_port: service.health_check_node_port.in_spec(),
        })
    }

    /// Spells out the API's defaults, so that equal listeners compare equal.
    fn of(backend: &Backend) -> Self {
        let protocol = if backend.protocol.is_empty() { "TCP" } else { &backend.protocol };
        Self {
            protocol: protocol.to_ascii_uppercase(),
            source_port: backend.source_port,
            target_port: backend.target_port.clone(),
            health_check_port: backend
                .health_check_port
                .clone()
                .filter(|port| *port != OrPlaceholder::Value(0)),
        }
    }

    /// This listener, aimed at the node ports that the Service has now. None if its port is gone.
    fn following(&self, service: &Service) -> Option<Self> {
        let transport = if self.protocol == "HTTP" { "TCP" } else { &self.protocol };
        let same_number = || service.ports.iter().filter(|port| port.port == self.source_port);
        let port = same_number().find(|port| port.protocol.as_str() == transport);
        // The protocol annotation can put a TCP listener in front of a port of any protocol.
        let overridden =
            || same_number().next().filter(|_| annotations::PROTOCOL.raw(service).is_some());
        Self::new(service, port.or_else(overridden)?, &self.protocol)
    }

    fn on(&self, ip: &str) -> Backend {
        Backend {
            ip: ip.to_owned(),
            protocol: self.protocol.clone(),
            source_port: self.source_port,
            target_port: self.target_port.clone(),
            health_check_port: self.health_check_port.clone(),
        }
    }

    fn show(&self) -> String {
        let number = |port: &OrPlaceholder<u16>| match port {
            OrPlaceholder::Value(number) => number.to_string(),
            OrPlaceholder::Placeholder(text) => text.clone(),
        };
        let check =
            self.health_check_port.as_ref().map(|port| format!(", checked on {}", number(port)));
        let (protocol, source, target) =
            (&self.protocol, self.source_port, number(&self.target_port));
        format!("{protocol} {source} to {target}{}", check.unwrap_or_default())
    }
}

pub fn listeners(service: &Service, diagnostics: &mut Diagnostics) -> Vec<Listener> {
    let protocol = annotations::PROTOCOL.read(service, diagnostics);
    let listener =
        |port: &Port| Listener::new(service, port, protocol.unwrap_or(port.protocol.as_str()));
    service.ports.iter().filter_map(listener).collect()
}

/// The listeners of `live`, each following its port or closed.
pub fn kept_listeners(live: &[Backend], service: &Service) -> Vec<Listener> {
    let kept = set(live.iter().filter_map(|backend| Listener::of(backend).following(service)));
    kept.into_iter().collect()
}

/// The addresses of the Nodes that can be backends. The other eligible ones draw a warning.
pub fn node_ips(cluster: &dyn Cluster, diagnostics: &mut Diagnostics) -> Vec<String> {
    let (mut ips, mut skipped) = (Vec::new(), Vec::new());
    for node in cluster.nodes(NodeScope::Eligible) {
        match (&node.provider_id, node.internal_ipv4()) {
            (Some(_), Some(ip)) => ips.push(ip.to_owned()),
            (None, _) => skipped.push(format!("{} has no providerID", node.name)),
            (_, None) => skipped.push(format!("{} has no IPv4 InternalIP", node.name)),
        }
    }
    if !skipped.is_empty() {
        let count = skipped.len();
        skipped.truncate(NAMED_NODES);
        diagnostics
            .warn("nodes", format!("{count} left out of the backends: {}", skipped.join(", ")));
    }
    ips
}

pub fn on_each(ips: &[String], listeners: &[Listener]) -> Vec<Backend> {
    // A Node that replaces another may briefly share its address.
    let mut seen = BTreeSet::new();
    let ips: Vec<_> = ips.iter().filter(|ip| seen.insert(ip.as_str())).collect();
    listeners.iter().flat_map(|listener| ips.iter().map(|ip| listener.on(ip))).collect()
}

pub fn ips_of(backends: &[Backend]) -> Vec<String> {
    set(backends.iter().map(|backend| backend.ip.as_str())).into_iter().map(str::to_owned).collect()
}

/// How `wanted` differs from `live`, as sets. Whatever merely follows the Service's ports and
/// the eligible `node_ips` is membership; any other loss is disruptive.
pub fn differences(
    target: &str,
    live: &[Backend],
    wanted: &[Backend],
    service: &Service,
    node_ips: &[String],
) -> Vec<Change> {
    let (had, wants) = (entries(live), entries(wanted));
    if had == wants {
        return Vec::new();
    }
    let (had_ips, wanted_ips) = (set(had.iter().map(|it| it.0)), set(wants.iter().map(|it| it.0)));
    let had_listeners = set(had.iter().map(|it| &it.1));
    let wanted_listeners = set(wants.iter().map(|it| &it.1));
    let eligible = set(node_ips.iter().map(String::as_str));
    let followed = kept_listeners(live, service);
    let change = |impact| Change::update(target, impact);
    let unless =
        |disruptive| change(if disruptive { Impact::Disruptive } else { Impact::Membership });

    let mut changes = Vec::new();
    for ip in had_ips.difference(&wanted_ips) {
        let still_eligible = eligible.contains(ip) && !followed.is_empty();
        changes.push(unless(still_eligible).removed("backends[].ip", ip));
    }
    for ip in wanted_ips.difference(&had_ips) {
        changes.push(change(Impact::Membership).added("backends[].ip", ip));
    }
    for listener in had_listeners.difference(&wanted_listeners) {
        let dropped = listener.following(service).is_some_and(|it| !wanted_listeners.contains(&it));
        changes.push(unless(dropped).removed("backends[]", &listener.show()));
    }
    for listener in wanted_listeners.difference(&had_listeners) {
        let impact = if followed.contains(listener) { Impact::Membership } else { Impact::Safe };
        changes.push(change(impact).added("backends[]", &listener.show()));
    }
    if changes.is_empty() {
        // The same Nodes and listeners, but not each on each.
        changes.push(change(Impact::Membership).changed(
            "backends.length",
            &live.len(),
            &wanted.len(),
        ));
    }
    changes
}

fn entries(backends: &[Backend]) -> BTreeSet<(&str, Listener)> {
    set(backends.iter().map(|backend| (backend.ip.as_str(), Listener::of(backend))))
}

/// Unlike `collect`, brings no sort into the component.
fn set<T: Ord>(items: impl Iterator<Item = T>) -> BTreeSet<T> {
    let mut set = BTreeSet::new();
    set.extend(items);
    set
}
