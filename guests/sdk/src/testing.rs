//! Stand-ins for the host, so that `cargo test` runs a provider natively.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

pub use crate::pass::translate;
use crate::{
    Address, AddressKind, Change, Cloud, Cluster, Context, Member, Node, NodePort, NodeScope,
    ObjectRef, ObjectWrite, Port, Protocol, Provider, Report, Request, Response, Result, Service,
    Surveyed,
};

/// A Service with TCP port 80 on node port 30080.
pub fn service(namespace: &str, name: &str) -> Service {
    Service {
        namespace: namespace.to_owned(),
        name: name.to_owned(),
        uid: "3f2b8c1e-7a44-4d0b-9c55-1e6f0a9b2d71".to_owned(),
        created: None,
        labels: BTreeMap::new(),
        annotations: BTreeMap::new(),
        yielding_annotations: Vec::new(),
        finalizers: Vec::new(),
        class: None,
        selector: BTreeMap::new(),
        ports: vec![port(80, 30080)],
        local_traffic: false,
        health_check_node_port: NodePort::None,
        client_ip_affinity: None,
        source_ranges: Vec::new(),
        load_balancer_ip: None,
        ip_families: vec!["IPv4".to_owned()],
        cluster_ips: Vec::new(),
        external_ips: Vec::new(),
        ingress: Vec::new(),
    }
}

pub fn port(port: u16, node_port: u16) -> Port {
    Port {
        name: String::new(),
        protocol: Protocol::Tcp,
        port,
        target_port: port.to_string(),
        node_port: NodePort::Assigned(node_port),
        app_protocol: None,
    }
}

pub fn node(name: &str, provider_id: &str, internal_ip: &str) -> Node {
    Node {
        name: name.to_owned(),
        uid: format!("uid-{name}"),
        provider_id: Some(provider_id.to_owned()),
        addresses: vec![Address { kind: AddressKind::InternalIp, address: internal_ip.to_owned() }],
    }
}

/// Runs one whole pass with the gate open. Gives the proposed changes and the report.
pub fn reconcile<P: Provider>(member: Member<P::Spec>, context: Context) -> (Vec<Change>, Report) {
    let mut changes = Vec::new();
    let mut reports = crate::pass::reconcile::<P>(&[member], context, |proposals| {
        changes.extend(proposals.iter().flat_map(|proposal| proposal.changes.clone()));
        vec![true; proposals.len()]
    });
    (changes, reports.remove(0))
}

/// A cluster made of what the test puts in it. Every Node is eligible.
#[derive(Default)]
pub struct FakeCluster {
    pub settings: BTreeMap<&'static str, &'static str>,
    pub nodes: Vec<Node>,
    /// Node name, key and value.
    pub node_labels: Vec<[&'static str; 3]>,
    /// Node name, key and value.
    pub node_annotations: Vec<[&'static str; 3]>,
    /// Node name and CIDR.
    pub pod_cidrs: Vec<[&'static str; 2]>,
    pub services: Vec<Service>,
    pub objects: Vec<(ObjectRef, serde_json::Value)>,
}

impl FakeCluster {
    fn column(&self, cells: &[[&str; 3]], key: &str) -> Vec<Option<String>> {
        let cell = |node: &Node| cells.iter().find(|cell| cell[0] == node.name && cell[1] == key);
        self.nodes.iter().map(|node| cell(node).map(|cell| cell[2].to_owned())).collect()
    }
}

impl Cluster for FakeCluster {
    fn uid(&self) -> String {
        "0a1b2c3d-4e5f-6071-8293-a4b5c6d7e8f9".to_owned()
    }

    fn node_pod_cidrs(&self, _: NodeScope) -> Vec<Vec<String>> {
        let of = |node: &Node| {
            self.pod_cidrs
                .iter()
                .filter(|it| it[0] == node.name)
                .map(|it| it[1].to_owned())
                .collect()
        };
        self.nodes.iter().map(of).collect()
    }

    fn setting(&self, key: &str) -> Option<String> {
        self.settings.get(key).map(|&value| value.to_owned())
    }

    fn nodes(&self, _: NodeScope) -> Vec<Node> {
        self.nodes.clone()
    }

    fn node_labels(&self, _: NodeScope, key: &str) -> Vec<Option<String>> {
        self.column(&self.node_labels, key)
    }

    fn node_annotations(&self, _: NodeScope, key: &str) -> Vec<Option<String>> {
        self.column(&self.node_annotations, key)
    }

    fn find_service(&self, namespace: &str, name: &str) -> Option<Service> {
        self.services.iter().find(|it| it.namespace == namespace && it.name == name).cloned()
    }

    fn get_object(&self, object: &ObjectRef) -> Option<String> {
        self.objects.iter().find(|(it, _)| it == object).map(|(_, value)| value.to_string())
    }

    fn list_objects(
        &self,
        kind: &str,
        namespace: &str,
        labels: &[(String, String)],
    ) -> Vec<String> {
        self.objects
            .iter()
            .filter(|(it, _)| {
                it.kind == kind && (namespace.is_empty() || it.namespace == namespace)
            })
            .filter(|(_, it)| {
                labels.iter().all(|(key, value)| it["metadata"]["labels"][key] == *value)
            })
            .map(|(_, value)| value.to_string())
            .collect()
    }
}

/// A cloud that answers each request with a status and a body, and never waits.
pub struct FakeCloud<F> {
    answer: F,
    pub requests: RefCell<Vec<Request>>,
    pub object_writes: RefCell<Vec<(ObjectRef, ObjectWrite)>>,
}

impl<F: Fn(&Request) -> (u16, serde_json::Value)> FakeCloud<F> {
    pub fn new(answer: F) -> Self {
        Self { answer, requests: RefCell::default(), object_writes: RefCell::default() }
    }
}

impl<F: Fn(&Request) -> (u16, serde_json::Value)> Cloud for FakeCloud<F> {
    fn send_all(&self, requests: &[Request]) -> Vec<Result<Response>> {
        self.requests.borrow_mut().extend_from_slice(requests);
        let respond = |(status, body): (u16, serde_json::Value)| {
            Ok(Response { status, headers: Vec::new(), body: body.to_string() })
        };
        requests.iter().map(&self.answer).map(respond).collect()
    }

    fn write_object(&self, object: &ObjectRef, write: &ObjectWrite) -> Result<()> {
        self.object_writes.borrow_mut().push((object.clone(), write.clone()));
        Ok(())
    }

    fn sleep(&self, _: Duration) {}

    fn lock_exclusive(&self, _: &str) {}

    fn lock_shared(&self, _: &str) {}

    fn try_lock(&self, _: &str) -> bool {
        true
    }

    fn is_locked(&self, _: &str) -> bool {
        false
    }

    fn uuid(&self) -> String {
        format!("00000000-0000-4000-8000-{:012}", self.requests.borrow().len())
    }

    fn wake_cluster(&self) {}

    fn surveyed(&self, _: &str) -> Surveyed {
        Surveyed::NotSurveyed
    }
}
