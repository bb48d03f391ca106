//! The request bodies, field for field as Google's controller sends them. It compares
//! descriptions byte for byte.

use serde_json::Value;
use wasm_ccm_sdk::{OrPlaceholder, Service};

use super::{ADDRESS, Resource};
use crate::firewall::{self, DEFAULT_PRIORITY};
use crate::json::{list_of, object};
use crate::names::{self, Names};
use crate::nodes::Backends;
use crate::paths;
use crate::settings::Place;

const PROBE_SOURCES: [&str; 4] =
    ["130.211.0.0/22", "35.191.0.0/16", "209.85.152.0/22", "209.85.204.0/22"];
/// Where kube-proxy answers for a whole Node.
const NODE_CHECK_PORT: u16 = 10256;
const MOST_LISTED_PORTS: usize = 5;

pub struct Blueprint<'a> {
    pub service: &'a Service,
    pub place: &'a Place,
    pub names: Names,
    pub backends: Backends,
    pub protocol: &'static str,
    pub address: Option<&'a str>,
    pub sources: &'a [String],
    pub network: String,
    pub tags: Vec<String>,
}

fn resource(path: &str, parts: &[&[(&str, Value)]]) -> Resource {
    let mut body = object(&parts.concat());
    body["name"] = paths::name(path).into();
    Resource { collection: paths::collection(path).to_owned(), body }
}

fn described_as(name: &str) -> Value {
    format!(r#"{{"kubernetes.io/service-name":"{name}"}}"#).into()
}

impl Blueprint<'_> {
    pub fn external(&self, tier: &str, denies_the_rest: bool) -> Vec<Resource> {
        let (names, local, ports) = (&self.names, self.service.local_traffic, self.ports());
        let (check, pool) = (names.check(false, local), names.pool());
        let range =
            format!("{}-{}", ports.iter().min().unwrap_or(&0), ports.iter().max().unwrap_or(&0));
        let instances: Vec<_> =
            self.backends.machines.iter().map(|machine| machine.link(self.place)).collect();
        // At equal priority a deny rule wins.
        let priority = [("priority", (DEFAULT_PRIORITY - u64::from(denies_the_rest)).into())];
        let shared_probe = [(
            "description",
            format!(r#"{{"kubernetes.io/cluster-id":"{}"}}"#, names.cluster_id).into(),
        )];

        let mut resources = vec![
            self.rule(&[
                ("portRange", range.into()),
                ("target", self.place.link(&pool).into()),
                ("networkTier", tier.into()),
            ]),
            resource(
                &pool,
                &[&self.backend_fields(&check, true), &[("instances", instances.into())]],
            ),
            resource(
                &check,
                &[&timings(), &self.probe(), &[("description", described_as(paths::name(&check)))]],
            ),
            self.traffic_firewall(&priority),
            self.probe_firewall(
                &check,
                &[
                    &priority[..],
                    &if local { self.for_address().to_vec() } else { shared_probe.to_vec() },
                ]
                .concat(),
            ),
        ];
        if denies_the_rest {
            let denied = list_of(object(&[("IPProtocol", "all".into())]));
            let fields = [
                ("denied", denied),
                ("sourceRanges", list_of("0.0.0.0/0")),
                ("priority", DEFAULT_PRIORITY.into()),
            ];
            resources.push(resource(
                &names.deny_firewall(),
                &[&self.targets(), &self.for_address(), &fields],
            ));
        }
        resources
    }

    pub fn internal(
        &self,
        subnetwork: Option<String>,
        global_access: bool,
        shares_backends: bool,
    ) -> Vec<Resource> {
        let (names, local, ports) = (&self.names, self.service.local_traffic, self.ports());
        let check = names.check(true, local);
        let backend_service = match shares_backends {
            true => names
                .shared_backend_service(self.protocol, self.service.client_ip_affinity.is_some()),
            false => names.backend_service(),
        };
        let groups: Vec<_> = self
            .backends
            .zones()
            .into_iter()
            .map(|zone| names::group(&names.cluster_id, zone))
            .collect();
        let backends: Vec<_> = groups
            .iter()
            .map(|group| object(&[("group", self.place.link(group).into())]))
            .collect();
        let listed = (ports.len() <= MOST_LISTED_PORTS)
            .then(|| ports.iter().map(u16::to_string).collect::<Vec<_>>());
        let scheme = ("loadBalancingScheme", Value::from("INTERNAL"));

        let rule = self.rule(&[
            scheme.clone(),
            ("allPorts", listed.is_none().then_some(true).into()),
            ("ports", listed.into()),
            ("backendService", self.place.link(&backend_service).into()),
            ("network", self.network.as_str().into()),
            ("subnetwork", subnetwork.into()),
            ("allowGlobalAccess", global_access.then_some(true).into()),
            // Without it a project whose default tier is Standard refuses the rule.
            ("networkTier", "PREMIUM".into()),
        ]);
        let backend_fields =
            [scheme, ("protocol", self.protocol.into()), ("backends", backends.into())];
        let check_fields = [
            ("type", "HTTP".into()),
            ("httpHealthCheck", object(&self.probe())),
            ("description", self.description(local)),
        ];
        let mut resources = vec![
            rule,
            resource(
                &backend_service,
                &[&self.backend_fields(&check, !shares_backends), &backend_fields],
            ),
            resource(&check, &[&timings(), &check_fields]),
            self.traffic_firewall(&[]),
            self.probe_firewall(&check, &[]),
        ];
        resources.extend(groups.iter().map(|group| resource(group, &[])));
        resources
    }

    fn ports(&self) -> Vec<u16> {
        self.service.ports.iter().map(|port| port.port).collect()
    }

    fn description(&self, is_own: bool) -> Value {
        if is_own {
            described_as(&format!("{}/{}", self.service.namespace, self.service.name))
        } else {
            Value::Null
        }
    }

    fn rule(&self, fields: &[(&str, Value)]) -> Resource {
        let common = [
            ("description", self.description(true)),
            ("IPAddress", self.address.into()),
            ("IPProtocol", self.protocol.into()),
        ];
        resource(&self.names.rule(), &[&common, fields])
    }

    fn backend_fields(&self, check: &str, is_own: bool) -> [(&'static str, Value); 3] {
        let affinity = if self.service.client_ip_affinity.is_some() { "CLIENT_IP" } else { "NONE" };
        [
            ("description", self.description(is_own)),
            ("sessionAffinity", affinity.into()),
            ("healthChecks", list_of(self.place.link(check))),
        ]
    }

    fn check_port(&self) -> OrPlaceholder<u16> {
        self.service
            .health_check_node_port
            .in_spec()
            .unwrap_or(OrPlaceholder::Value(NODE_CHECK_PORT))
    }

    fn probe(&self) -> [(&'static str, Value); 2] {
        let port = match self.check_port() {
            OrPlaceholder::Value(port) => port.into(),
            OrPlaceholder::Placeholder(text) => text.into(),
        };
        [("port", port), ("requestPath", "/healthz".into())]
    }

    fn targets(&self) -> [(&'static str, Value); 2] {
        [("network", self.network.as_str().into()), ("targetTags", self.tags.clone().into())]
    }

    /// Without a destination, one Service's sources would open another's ports.
    fn for_address(&self) -> [(&'static str, Value); 2] {
        let (Service { namespace, name, .. }, address) =
            (self.service, self.address.unwrap_or(ADDRESS));
        let description = format!(
            r#"{{"kubernetes.io/service-name":"{namespace}/{name}", "kubernetes.io/service-ip":"{address}"}}"#
        );
        [("description", description.into()), ("destinationRanges", list_of(address))]
    }

    fn traffic_firewall(&self, fields: &[(&str, Value)]) -> Resource {
        let own = [
            ("allowed", firewall::allowed(self.protocol, &self.ports())),
            ("sourceRanges", self.sources.into()),
        ];
        resource(&self.names.firewall(), &[&self.targets(), &self.for_address(), &own, fields])
    }

    fn probe_firewall(&self, check: &str, fields: &[(&str, Value)]) -> Resource {
        let port = match self.check_port() {
            OrPlaceholder::Value(port) => port.to_string(),
            OrPlaceholder::Placeholder(text) => text,
        };
        let allowed = list_of(object(&[("IPProtocol", "tcp".into()), ("ports", list_of(port))]));
        let own = [("allowed", allowed), ("sourceRanges", PROBE_SOURCES[..].into())];
        resource(
            &self.names.probe_firewall(check).expect("it is a check"),
            &[&self.targets(), &own, fields],
        )
    }
}

fn timings() -> [(&'static str, Value); 4] {
    [
        ("checkIntervalSec", 8.into()),
        ("timeoutSec", 1.into()),
        ("healthyThreshold", 1.into()),
        ("unhealthyThreshold", 3.into()),
    ]
}
