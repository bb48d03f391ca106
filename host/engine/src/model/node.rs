//! A Node, trimmed so that a heartbeat is no change.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as api;

use super::wit::{self, Address, AddressKind};
use super::{Condition, Pairs, names};

const EXCLUDE_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
pub const KUBELET_CONDITIONS: [&str; 4] =
    ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure"];
const AUTOSCALER_TAINT: &str = "ToBeDeletedByClusterAutoscaler";

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Node {
    pub name: String,
    pub uid: String,
    pub provider_id: Option<String>,
    pub labels: Pairs,
    pub annotations: Pairs,
    pub taints: Vec<api::Taint>,
    pub addresses: Vec<Address>,
    pub pod_cidrs: Vec<String>,
    /// Those that a controller may set. The kubelet's are left out.
    pub conditions: BTreeMap<String, Condition>,
    pub ready: bool,
    pub deleting: bool,
}

impl Node {
    /// Stands for the Nodes where there is no cluster to ask.
    pub fn placeholder() -> Self {
        Self {
            name: "<node>".to_owned(),
            uid: "<node uid>".to_owned(),
            provider_id: Some("<node providerID>".to_owned()),
            addresses: vec![Address {
                kind: AddressKind::InternalIp,
                address: "<node address>".to_owned(),
            }],
            ready: true,
            ..Self::default()
        }
    }

    pub fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint.key == key)
    }

    /// Readiness and cordons do not count: a control-plane outage must not drain every load
    /// balancer, and health checks do that job.
    pub fn is_eligible_backend(&self) -> bool {
        let excluded =
            self.labels.get(EXCLUDE_LABEL).is_some_and(|it| parse_go_bool(it) != Some(false));
        !(excluded || self.deleting || self.has_taint(AUTOSCALER_TAINT))
    }

    /// Another message alone is no change, so that we and a vendor's controller need not agree on it.
    pub fn set_condition(&mut self, kind: &str, wanted: Condition) {
        if self
            .conditions
            .get(kind)
            .is_none_or(|had| (&had.status, &had.reason) != (&wanted.status, &wanted.reason))
        {
            self.conditions.insert(kind.to_owned(), wanted);
        }
    }

    pub fn identity(&self) -> wit::Node {
        wit::Node {
            name: self.name.clone(),
            uid: self.uid.clone(),
            provider_id: self.provider_id.clone(),
            addresses: self.addresses.clone(),
        }
    }
}

pub fn parse_go_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

impl From<api::Node> for Node {
    fn from(node: api::Node) -> Self {
        let (metadata, spec) = (node.metadata, node.spec.unwrap_or_default());
        let status = node.status.unwrap_or_default();
        let mut annotations = metadata.annotations.unwrap_or_default();
        annotations.remove(names::LAST_APPLIED_ANNOTATION);
        let address = |it: api::NodeAddress| {
            Some(Address { kind: AddressKind::parse(&it.type_)?, address: it.address })
        };
        let condition = |it: api::NodeCondition| {
            let (reason, message) = (it.reason.unwrap_or_default(), it.message.unwrap_or_default());
            (it.type_, Condition { status: it.status, reason, message })
        };
        Self {
            name: metadata.name.unwrap_or_default(),
            uid: metadata.uid.unwrap_or_default(),
            provider_id: spec.provider_id.filter(|id| !id.is_empty()),
            labels: metadata.labels.unwrap_or_default(),
            annotations,
            taints: spec.taints.unwrap_or_default(),
            addresses: status.addresses.into_iter().flatten().filter_map(address).collect(),
            ready: status
                .conditions
                .iter()
                .flatten()
                .any(|it| it.type_ == "Ready" && it.status == "True"),
            conditions: status
                .conditions
                .into_iter()
                .flatten()
                .filter(|it| !KUBELET_CONDITIONS.contains(&it.type_.as_str()))
                .map(condition)
                .collect(),
            pod_cidrs: spec.pod_cidrs.unwrap_or_default(),
            deleting: metadata.deletion_timestamp.is_some(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_false_exclusion_label_keeps_a_node_eligible() {
        for (value, eligible) in
            [("", false), ("true", false), ("junk", false), ("false", true), ("0", true)]
        {
            let node =
                Node { labels: [(EXCLUDE_LABEL.into(), value.into())].into(), ..Node::default() };
            assert_eq!(node.is_eligible_backend(), eligible, "{value:?}");
        }
    }
}
