//! Where the cluster is, from `gce.conf`, the flags and `configure`.

use wasm_ccm_sdk::{Cluster, Setting};

const fn setting(key: &'static str, meaning: &'static str) -> Setting {
    Setting { key, meaning }
}

pub const ALL: [Setting; 19] = [
    setting("project-id", "The project's ID or number. Default: from the metadata server"),
    setting("local-zone", "A zone of the cluster's region. Default: from the metadata server"),
    setting("network-project-id", "The owner of firewalls, routes and networks in a shared VPC"),
    setting("network-name", "The network's name or URL. Default: from the metadata server"),
    setting("subnetwork-name", "The subnet of internal load balancers, by name or URL"),
    setting(
        "node-tags",
        "The targets of firewalls. Default: the tags that start the instances' names",
    ),
    setting("node-instance-prefix", "Narrows lists of instances"),
    setting("multizone", "Look for a new Node's instance in every zone of the region"),
    setting("regional", "The same as multizone"),
    setting("api-endpoint", "The Compute API's base URL"),
    setting("stack-type", "IPV4, IPV4_IPV6, or IPV6 to put IPv6 addresses first"),
    setting("alpha-features", "ILBSubsets and SkipIGsManagement have an effect"),
    setting("cluster-name", "Starts the names of routes"),
    setting("route-cidrs", "The cluster's CIDRs, while routes are managed"),
    setting("serves-services", "Whether the service controller runs"),
    setting("enable-multi-project", "Take an instance's project from its providerID"),
    setting("enable-rbs-default-l4-netlb", "Leave new external Services to another controller"),
    setting(
        "enable-l4-lb-annotations",
        "Write the pool's or backend service's name on the Service",
    ),
    setting("enable-l4-deny-firewall", "Deny what an external Service's firewall does not allow"),
];

/// What `configure` adds.
pub mod found {
    pub const PROJECT: &str = "found-project";
    pub const ZONE: &str = "found-zone";
    pub const NETWORK: &str = "found-network";
    pub const SUBNETWORK: &str = "found-subnetwork";
    pub const LEGACY_NETWORK: &str = "found-legacy-network";
    pub const ZONES: &str = "found-zones";
}

const LINK_PREFIX: &str = "https://www.googleapis.com/compute/v1";
/// A shared VPC keeps these in its host project.
const NETWORK_KINDS: [&str; 4] = ["firewalls", "routes", "networks", "subnetworks"];

pub fn is_on(cluster: &dyn Cluster, key: &str) -> bool {
    cluster.setting(key).is_some_and(|value| value == "true")
}

pub fn list(cluster: &dyn Cluster, key: &str) -> Vec<String> {
    cluster.setting(key).unwrap_or_default().lines().map(str::to_owned).collect()
}

pub fn has_feature(cluster: &dyn Cluster, feature: &str) -> bool {
    list(cluster, "alpha-features").iter().any(|it| it == feature)
}

#[derive(Clone)]
pub struct Place {
    pub project: String,
    pub network_project: String,
    pub zone: String,
    pub region: String,
    link_prefix: String,
}

impl Place {
    pub fn new(cluster: &dyn Cluster) -> Self {
        let either = |found, given| {
            cluster.setting(found).unwrap_or_else(|| cluster.setting_or_placeholder(given))
        };
        Self::at(cluster, either(found::PROJECT, "project-id"), either(found::ZONE, "local-zone"))
    }

    pub fn at(cluster: &dyn Cluster, project: String, zone: String) -> Self {
        // Where the file names one project twice, both stand for the same, even by number.
        let host = cluster
            .setting("network-project-id")
            .filter(|host| Some(host) != cluster.setting("project-id").as_ref());
        Self {
            network_project: host.unwrap_or_else(|| project.clone()),
            region: if zone.starts_with('<') { "<region>" } else { region_of(&zone) }.to_owned(),
            link_prefix: cluster
                .setting("api-endpoint")
                .as_deref()
                .unwrap_or(LINK_PREFIX)
                .trim_end_matches('/')
                .to_owned(),
            project,
            zone,
        }
    }

    pub fn is_shared_vpc(&self) -> bool {
        self.network_project != self.project
    }

    pub fn project_of(&self, path: &str) -> &str {
        let kind = path.split('/').nth(if path.starts_with("global/") { 1 } else { 2 });
        if kind.is_some_and(|kind| NETWORK_KINDS.contains(&kind)) {
            &self.network_project
        } else {
            &self.project
        }
    }

    /// `rest` is a collection, or a resource in one.
    pub fn regional(&self, rest: &str) -> String {
        format!("regions/{}/{rest}", self.region)
    }

    pub fn link(&self, path: &str) -> String {
        self.link_in(self.project_of(path), path)
    }

    pub fn link_in(&self, project: &str, path: &str) -> String {
        format!("{}/projects/{project}/{path}", self.link_prefix)
    }

    pub fn network(&self, cluster: &dyn Cluster) -> String {
        let named = cluster
            .setting(found::NETWORK)
            .unwrap_or_else(|| cluster.setting_or_placeholder("network-name"));
        self.link_unless_url("global/networks", named)
    }

    pub fn subnetwork(&self, named: String) -> String {
        self.link_unless_url(&self.regional("subnetworks"), named)
    }

    pub fn link_unless_url(&self, collection: &str, named: String) -> String {
        if named.contains('/') { named } else { self.link(&format!("{collection}/{named}")) }
    }
}

pub fn region_of(zone: &str) -> &str {
    zone.rsplit_once('-').map_or(zone, |(region, _)| region)
}
