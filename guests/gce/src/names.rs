//! The paths of a Service's resources. They are found by name alone, and the Service's UID in a
//! name is the proof of ownership.

use wasm_ccm_sdk::Service;

use crate::paths;
use crate::settings::Place;

#[derive(Clone)]
pub struct Names {
    pub own: String,
    pub cluster_id: String,
    region: String,
}

impl Names {
    pub fn new(service: &Service, cluster_id: &str, place: &Place) -> Self {
        Self {
            own: service.legacy_name(),
            cluster_id: cluster_id.to_owned(),
            region: place.region.clone(),
        }
    }

    pub fn is_shared(&self, path: &str) -> bool {
        !paths::name(path).contains(&self.own)
    }

    pub fn rule(&self) -> String {
        self.regional("forwardingRules")
    }

    pub fn address(&self) -> String {
        self.regional("addresses")
    }

    pub fn pool(&self) -> String {
        self.regional("targetPools")
    }

    pub fn backend_service(&self) -> String {
        self.regional("backendServices")
    }

    pub fn shared_backend_service(&self, protocol: &str, client_ip_affinity: bool) -> String {
        // The start of the SHA-1 of the affinity's name.
        let affinity = if client_ip_affinity { "1668fd70f588116e" } else { "6eef6648406c333a" };
        let protocol = protocol.to_ascii_lowercase();
        format!(
            "regions/{}/backendServices/k8s-{}-internal-{protocol}-nmv1-{affinity}",
            self.region, self.cluster_id
        )
    }

    pub fn check(&self, internal: bool, local_traffic: bool) -> String {
        let collection = if internal { "healthChecks" } else { "httpHealthChecks" };
        match local_traffic {
            true => format!("global/{collection}/{}", self.own),
            false => format!("global/{collection}/k8s-{}-node", self.cluster_id),
        }
    }

    /// The firewall that lets Google's probes reach a check.
    pub fn probe_firewall(&self, check: &str) -> Option<String> {
        let name = paths::name(check);
        match paths::kind(check) {
            "healthChecks" => Some(format!("global/firewalls/{name}-hc")),
            "httpHealthChecks" => {
                Some(format!("global/firewalls/k8s-{}-http-hc", name.trim_start_matches("k8s-")))
            }
            _ => None,
        }
    }

    /// The check that a probe firewall belongs to.
    pub fn check_of(&self, firewall: &str) -> Option<String> {
        self.checks()
            .into_iter()
            .find(|check| self.probe_firewall(check).as_deref() == Some(firewall))
    }

    pub fn firewall(&self) -> String {
        format!("global/firewalls/k8s-fw-{}", self.own)
    }

    pub fn deny_firewall(&self) -> String {
        self.firewall() + "-deny"
    }

    /// What old releases named an internal load balancer's firewall.
    pub fn legacy_firewall(&self) -> String {
        format!("global/firewalls/{}", self.own)
    }

    /// Everything that this Service could ever have used, but for instance groups.
    pub fn candidates(&self) -> Vec<String> {
        let mut all = vec![self.rule(), self.address(), self.pool(), self.backend_service()];
        all.extend([self.firewall(), self.deny_firewall(), self.legacy_firewall()]);
        for check in self.checks() {
            all.extend(self.probe_firewall(&check));
            all.push(check);
        }
        for protocol in ["tcp", "udp"] {
            all.extend(
                [false, true].map(|affinity| self.shared_backend_service(protocol, affinity)),
            );
        }
        all
    }

    fn checks(&self) -> [String; 4] {
        [(false, false), (false, true), (true, false), (true, true)]
            .map(|(internal, local)| self.check(internal, local))
    }

    fn regional(&self, collection: &str) -> String {
        format!("regions/{}/{collection}/{}", self.region, self.own)
    }
}

pub fn group_name(cluster_id: &str) -> String {
    if cluster_id.is_empty() { "k8s-ig".to_owned() } else { format!("k8s-ig--{cluster_id}") }
}

pub fn group(cluster_id: &str, zone: &str) -> String {
    format!("zones/{zone}/instanceGroups/{}", group_name(cluster_id))
}
