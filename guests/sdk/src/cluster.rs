//! What a provider may read of the cluster.

use crate::{AddressKind, Node, NodeScope, ObjectRef, Service};

/// `wit/cluster.wit` documents each read.
pub trait Cluster {
    fn uid(&self) -> String;
    fn setting(&self, key: &str) -> Option<String>;
    fn nodes(&self, scope: NodeScope) -> Vec<Node>;
    fn node_labels(&self, scope: NodeScope, key: &str) -> Vec<Option<String>>;
    fn node_annotations(&self, scope: NodeScope, key: &str) -> Vec<Option<String>>;
    fn node_pod_cidrs(&self, scope: NodeScope) -> Vec<Vec<String>>;
    fn find_service(&self, namespace: &str, name: &str) -> Option<Service>;
    fn get_object(&self, object: &ObjectRef) -> Option<String>;
    fn list_objects(&self, kind: &str, namespace: &str, labels: &[(String, String)])
    -> Vec<String>;

    /// The setting, or its key in angle brackets when translating offline without it.
    fn setting_or_placeholder(&self, key: &str) -> String {
        self.setting(key).unwrap_or_else(|| format!("<{key}>"))
    }
}

impl Node {
    /// The first `InternalIP` that is not IPv6.
    pub fn internal_ipv4(&self) -> Option<&str> {
        self.addresses
            .iter()
            .find(|item| item.kind == AddressKind::InternalIp && !item.address.contains(':'))
            .map(|item| item.address.as_str())
    }
}

impl ObjectRef {
    pub fn new(kind: &str, namespace: &str, name: &str) -> Self {
        Self { kind: kind.to_owned(), namespace: namespace.to_owned(), name: name.to_owned() }
    }
}
