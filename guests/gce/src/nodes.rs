//! Tells each Node's instance from its providerID, with no call to the cloud.

use wasm_ccm_sdk::{Cluster, Diagnostics, Node, NodeScope};

use crate::json::{Set, set};
use crate::paths::{self, is_resource_name};
use crate::settings::{self, Place, found, region_of};

const SUBNET_LABEL: &str = "cloud.google.com/gke-node-pool-subnet";
/// The most Nodes that one warning names.
const NAMED_NODES: usize = 20;

#[derive(Clone, PartialEq)]
pub struct Machine {
    pub project: String,
    /// `zones/ZONE/instances/NAME`.
    pub path: String,
    pub node: String,
}

impl Machine {
    pub fn zone(&self) -> &str {
        paths::location(&self.path)
    }

    pub fn link(&self, place: &Place) -> String {
        place.link_in(&self.project, &self.path)
    }
}

/// Finds machines for Nodes.
pub struct Locator<'a> {
    place: &'a Place,
    multi_project: bool,
}

impl<'a> Locator<'a> {
    pub fn new(cluster: &dyn Cluster, place: &'a Place) -> Self {
        Self { place, multi_project: settings::is_on(cluster, "enable-multi-project") }
    }

    pub fn in_zone(&self, node: &Node, zone: &str) -> Option<Machine> {
        self.machine(node, &self.place.project, zone, short_name(node))
    }

    /// None for a providerID that is not `gce://PROJECT/ZONE/INSTANCE`.
    pub fn by_provider_id(&self, node: &Node) -> Option<Machine> {
        let id = node.provider_id.as_deref()?;
        if id.starts_with('<') {
            let path = format!("zones/<zone>/instances/{}", node.name);
            return Some(Machine {
                project: self.place.project.clone(),
                path,
                node: node.name.clone(),
            });
        }
        let [project, zone, name] = id.strip_prefix("gce://")?.split('/').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let is_project = project.starts_with(|first: char| first.is_ascii_alphanumeric())
            && !project.contains('\\');
        self.machine(
            node,
            if self.multi_project { project } else { &self.place.project },
            zone,
            name,
        )
        .filter(|_| is_project)
    }

    /// By the providerID, or failing one, by the zone label.
    pub fn locate(&self, node: &Node, zone_label: Option<&str>) -> Option<Machine> {
        match node.provider_id {
            Some(_) => self.by_provider_id(node),
            None => self.in_zone(node, zone_label?),
        }
    }

    fn machine(&self, node: &Node, project: &str, zone: &str, name: &str) -> Option<Machine> {
        let path = format!("zones/{zone}/instances/{name}");
        (is_resource_name(zone) && is_resource_name(name)).then(|| Machine {
            project: project.to_owned(),
            path,
            node: node.name.clone(),
        })
    }
}

pub fn short_name(node: &Node) -> &str {
    node.name.split('.').next().unwrap_or_default()
}

pub fn zone_labels(cluster: &dyn Cluster, scope: NodeScope) -> Vec<Option<String>> {
    let beta = cluster.node_labels(scope, "failure-domain.beta.kubernetes.io/zone");
    let labels = cluster.node_labels(scope, "topology.kubernetes.io/zone").into_iter().zip(beta);
    labels.map(|(stable, beta)| stable.or(beta)).collect()
}

/// The machines that a load balancer should use.
#[derive(Default)]
pub struct Backends {
    /// In the order of their Nodes' names.
    pub machines: Vec<Machine>,
    /// Instance names of Nodes that do not say where they are yet. Those stay where they are
    /// members already.
    pub unplaced: Vec<String>,
}

impl Backends {
    pub fn new(
        cluster: &dyn Cluster,
        place: &Place,
        internal: bool,
        diagnostics: &mut Diagnostics,
    ) -> Self {
        let (locator, nodes) = (Locator::new(cluster, place), cluster.nodes(NodeScope::Eligible));
        let needs_labels = nodes.iter().any(|node| node.provider_id.is_none());
        let zones =
            if needs_labels { zone_labels(cluster, NodeScope::Eligible) } else { Vec::new() };
        let subnet = cluster
            .setting("subnetwork-name")
            .or_else(|| cluster.setting(found::SUBNETWORK))
            .filter(|_| internal);
        let subnets = if subnet.is_some() {
            cluster.node_labels(NodeScope::Eligible, SUBNET_LABEL)
        } else {
            Vec::new()
        };

        let (mut backends, mut skipped) = (Self::default(), Vec::new());
        for (index, node) in nodes.iter().enumerate() {
            let label = |labels: &[Option<String>]| {
                labels.get(index).cloned().flatten().filter(|value| !value.is_empty())
            };
            let in_region = |machine: &Machine| {
                place.region.starts_with('<')
                    || machine.zone().starts_with('<')
                    || region_of(machine.zone()) == place.region
            };
            let why = match locator.locate(node, label(&zones).as_deref()) {
                _ if label(&subnets)
                    .is_some_and(|it| Some(it.as_str()) != subnet.as_deref().map(paths::name)) =>
                {
                    "is in another subnet"
                }
                Some(machine) if in_region(&machine) => {
                    backends.machines.push(machine);
                    continue;
                }
                Some(_) => "is in another region",
                None if node.provider_id.is_some() => {
                    "has a providerID that is not gce://PROJECT/ZONE/INSTANCE"
                }
                None => {
                    backends.unplaced.push(short_name(node).to_owned());
                    "has no providerID"
                }
            };
            skipped.push(format!("{} {why}", node.name));
        }
        if !skipped.is_empty() {
            let count = skipped.len();
            skipped.truncate(NAMED_NODES);
            diagnostics
                .warn("nodes", format!("{count} left out of the backends: {}", skipped.join(", ")));
        }
        backends
    }

    pub fn zones(&self) -> Set<'_> {
        set(self.machines.iter().map(Machine::zone))
    }

    /// The links to add to `live`, and those to remove from it. With no machine at all, a
    /// populated pool is not emptied.
    pub fn moves<'a>(&self, live: &[&'a str], wanted: &[&'a str]) -> (Vec<&'a str>, Vec<&'a str>) {
        let lacking = |links: &[&'a str], others: &[&str]| {
            let others = set(others.iter().map(|link| paths::of_link(link)));
            links
                .iter()
                .copied()
                .filter(|link| !others.contains(paths::of_link(link)))
                .collect::<Vec<_>>()
        };
        let (mut removed, unplaced) =
            (lacking(live, wanted), set(self.unplaced.iter().map(String::as_str)));
        removed.retain(|link| !self.machines.is_empty() && !unplaced.contains(paths::name(link)));
        (lacking(wanted, live), removed)
    }
}
