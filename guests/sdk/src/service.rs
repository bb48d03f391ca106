//! A Service as plain data, with the readings of it that every cloud shares.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::{Diagnostics, Ingress, Listener, NodePort, Port, Protocol};

pub const SOURCE_RANGES_ANNOTATION: &str = "service.beta.kubernetes.io/load-balancer-source-ranges";

/// The methods of `service` in `wit/cluster.wit` document the fields.
#[derive(Debug, Clone, PartialEq)]
pub struct Service {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub created: Option<i64>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub yielding_annotations: Vec<String>,
    pub finalizers: Vec<String>,
    pub class: Option<String>,
    pub selector: BTreeMap<String, String>,
    pub ports: Vec<Port>,
    pub local_traffic: bool,
    pub health_check_node_port: NodePort,
    pub client_ip_affinity: Option<u32>,
    pub source_ranges: Vec<String>,
    pub load_balancer_ip: Option<String>,
    pub ip_families: Vec<String>,
    pub cluster_ips: Vec<String>,
    pub external_ips: Vec<String>,
    pub ingress: Vec<Ingress>,
}

/// A value in a spec, or a note of who will supply it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum OrPlaceholder<T> {
    Value(T),
    Placeholder(String),
}

impl Service {
    /// The name that upstream's controllers give a load balancer.
    pub fn legacy_name(&self) -> String {
        "a".chars().chain(self.uid.chars().filter(|&it| it != '-')).take(32).collect()
    }

    pub fn listeners(&self) -> Vec<Listener> {
        let listener = |port: &Port| Listener { protocol: port.protocol, port: port.port };
        self.ports.iter().map(listener).collect()
    }

    /// The field that restricts sources, with its items as written. The spec's field wins
    /// over the annotation.
    pub fn source_restriction(&self) -> Option<(&'static str, Vec<&str>)> {
        if !self.source_ranges.is_empty() {
            let items = self.source_ranges.iter().map(String::as_str).collect();
            return Some(("spec.loadBalancerSourceRanges", items));
        }
        let annotated = self.annotations.get(SOURCE_RANGES_ANNOTATION)?.trim();
        (!annotated.is_empty()).then(|| (SOURCE_RANGES_ANNOTATION, annotated.split(',').collect()))
    }

    /// The admitted sources as CIDRs: masked, sorted and without repeats. An item that is not
    /// a CIDR refuses the Service.
    pub fn admitted_sources(&self, diagnostics: &mut Diagnostics) -> Vec<String> {
        let Some((field, items)) = self.source_restriction() else {
            return vec!["0.0.0.0/0".to_owned()];
        };
        let mut ranges = BTreeSet::new();
        for item in items {
            if let Ok(range) = item.trim().parse::<IpNet>() {
                ranges.insert(range.trunc().to_string());
            } else {
                let problem = format!("{item:?} is not valid: expected a CIDR such as 10.0.0.0/8");
                diagnostics.refuse(field, problem);
            }
        }
        ranges.into_iter().collect()
    }
}

impl NodePort {
    /// The port as a spec shows it. None if the Service has no such port.
    pub fn in_spec(self) -> Option<OrPlaceholder<u16>> {
        match self {
            Self::Assigned(port) => Some(OrPlaceholder::Value(port)),
            Self::Pending => Some(OrPlaceholder::Placeholder("<node port>".to_owned())),
            Self::None => None,
        }
    }
}

impl Protocol {
    /// As Kubernetes spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Tcp => "TCP",
            Self::Udp => "UDP",
            Self::Sctp => "SCTP",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::service;

    fn sources(field: &[&str], annotation: Option<&str>) -> Option<Vec<String>> {
        let mut service = service("shop", "web");
        service.source_ranges = field.iter().map(ToString::to_string).collect();
        service.annotations.extend(annotation.map(|v| (SOURCE_RANGES_ANNOTATION.into(), v.into())));
        let mut diagnostics = Diagnostics::default();
        let ranges = service.admitted_sources(&mut diagnostics);
        (!diagnostics.refused()).then_some(ranges)
    }

    #[test]
    fn all_sources_are_admitted_by_default() {
        assert_eq!(sources(&[], None).unwrap(), ["0.0.0.0/0"]);
        assert_eq!(sources(&[], Some(" ")).unwrap(), ["0.0.0.0/0"]);
    }

    #[test]
    fn the_field_wins_over_the_annotation() {
        assert_eq!(sources(&["10.0.0.0/8"], Some("192.0.2.0/24")).unwrap(), ["10.0.0.0/8"]);
    }

    #[test]
    fn ranges_are_trimmed_masked_and_deduplicated() {
        let ranges = sources(&[], Some(" 192.0.2.7/24, 10.1.0.0/8 ,192.0.2.0/24"));
        assert_eq!(ranges.unwrap(), ["10.0.0.0/8", "192.0.2.0/24"]);
    }

    #[test]
    fn a_bare_address_or_an_empty_item_is_refused() {
        assert_eq!(sources(&["10.0.0.1"], None), None);
        assert_eq!(sources(&[], Some("10.0.0.0/8,")), None);
    }
}
