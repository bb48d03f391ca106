//! The host's side of `wit/cluster.wit`.

use std::sync::Arc;

use wasmtime::component::Resource;
use wasmtime::{Error, Result, ensure};

use super::bindings::wasm_ccm::module::cluster::{Host, HostService, HostSubject};
use super::state::State;
use crate::cluster::Column;
use crate::model::grant::{KindRule, KindVerb};
use crate::model::names::is_object_name;
use crate::model::wit::{Ingress, Node, NodePort, NodeScope, ObjectRef, Port};
use crate::model::{Key, Pairs, Service, clip};

pub struct ServiceHandle(Arc<Service>);
/// None is the cluster subject.
pub struct SubjectHandle(pub Option<Arc<Service>>);

impl State {
    fn kind_rule(&self, kind: &str, verb: KindVerb, key: &Key) -> Result<KindRule> {
        let namespace = &key.namespace;
        ensure!(
            namespace.is_empty() || is_object_name(namespace),
            "{:?} is not a namespace",
            clip(namespace, 100)
        );
        let rule = self.access()?.grant.rule_for(kind, verb, key);
        rule.cloned().map_err(|wanted| Error::msg(format!("the grant does not allow {wanted}")))
    }

    pub(super) fn granted_object(
        &self,
        object: ObjectRef,
        verb: KindVerb,
    ) -> Result<(KindRule, Key)> {
        let key = Key { namespace: object.namespace, name: object.name };
        ensure!(
            is_object_name(&key.name),
            "{:?} is not the name of an object",
            clip(&key.name, 100)
        );
        Ok((self.kind_rule(&object.kind, verb, &key)?, key))
    }

    fn served<T>(&mut self, read: anyhow::Result<T>) -> Result<T> {
        self.host_failed |= read.is_err();
        read.map_err(|cause| Error::msg(format!("{cause:#}")))
    }
}

impl Host for State {
    fn uid(&mut self) -> Result<String> {
        Ok(self.access()?.view.cluster_uid().to_owned())
    }

    fn node_pod_cidrs(&mut self, scope: NodeScope) -> Result<Vec<Vec<String>>> {
        Ok(self
            .access()?
            .view
            .nodes(scope, Column::PodCidrs)
            .iter()
            .map(|node| node.pod_cidrs.clone())
            .collect())
    }

    fn setting(&mut self, key: String) -> Result<Option<String>> {
        Ok(self.access()?.settings.get(&key).cloned())
    }

    fn nodes(&mut self, scope: NodeScope) -> Result<Vec<Node>> {
        Ok(self
            .access()?
            .view
            .nodes(scope, Column::Identity)
            .iter()
            .map(|node| node.identity())
            .collect())
    }

    fn node_labels(&mut self, scope: NodeScope, key: String) -> Result<Vec<Option<String>>> {
        self.spend_requests(1)?;
        let nodes = self.access()?.view.nodes(scope, Column::Label(key.clone()));
        Ok(nodes.iter().map(|node| node.labels.get(&key).cloned()).collect())
    }

    fn node_annotations(&mut self, scope: NodeScope, key: String) -> Result<Vec<Option<String>>> {
        self.spend_requests(1)?;
        let nodes = self.access()?.view.nodes(scope, Column::Annotation(key.clone()));
        Ok(nodes.iter().map(|node| node.annotations.get(&key).cloned()).collect())
    }

    fn find_service(
        &mut self,
        namespace: String,
        name: String,
    ) -> Result<Option<Resource<ServiceHandle>>> {
        self.spend_requests(1)?;
        let key = Key { namespace, name };
        if !is_object_name(&key.namespace) {
            return Ok(None);
        }
        self.kind_rule("Service", KindVerb::Get, &key)?;
        let service = self.access()?.view.service(key);
        Ok(service.map(|service| self.table.push(ServiceHandle(service))).transpose()?)
    }

    async fn get_object(&mut self, object: ObjectRef) -> Result<Option<String>> {
        self.spend_requests(1)?;
        let (rule, key) = self.granted_object(object, KindVerb::Get)?;
        let view = self.access()?.view.clone();
        self.served(view.object(&rule, key).await)
    }

    async fn list_objects(
        &mut self,
        kind: String,
        namespace: String,
        labels: Vec<(String, String)>,
    ) -> Result<Vec<String>> {
        self.spend_requests(1)?;
        let rule = self.kind_rule(&kind, KindVerb::List, &Key::new(&namespace, ""))?;
        let view = self.access()?.view.clone();
        self.served(view.matching(&rule, namespace, labels).await)
    }
}

impl HostSubject for State {
    fn service(
        &mut self,
        subject: Resource<SubjectHandle>,
    ) -> Result<Option<Resource<ServiceHandle>>> {
        let service = self.table.get(&subject)?.0.clone();
        Ok(service.map(|service| self.table.push(ServiceHandle(service))).transpose()?)
    }

    fn drop(&mut self, subject: Resource<SubjectHandle>) -> Result<()> {
        Ok(self.table.delete(subject).map(drop)?)
    }
}

fn pairs(map: &Pairs) -> Vec<(String, String)> {
    map.clone().into_iter().collect()
}

macro_rules! accessors {
    (|$service:ident| $($name:ident: $output:ty = $value:expr;)*) => {$(
        fn $name(&mut self, handle: Resource<ServiceHandle>) -> Result<$output> {
            let $service = &self.table.get(&handle)?.0;
            Ok($value)
        }
    )*};
}

impl HostService for State {
    accessors! { |service|
        namespace: String = service.key.namespace.clone();
        name: String = service.key.name.clone();
        uid: String = service.uid.clone();
        created: Option<i64> = service.created;
        labels: Vec<(String, String)> = pairs(&service.input.labels);
        annotations: Vec<(String, String)> = pairs(&service.input.annotations);
        yielding_annotations: Vec<String> = service.yielding.clone();
        finalizers: Vec<String> = service.finalizers.iter().cloned().collect();
        class: Option<String> = service.input.class.clone();
        selector: Vec<(String, String)> = pairs(&service.input.selector);
        ports: Vec<Port> = service.input.ports.clone();
        local_traffic: bool = service.input.local_traffic;
        health_check_node_port: NodePort = match service.input.health_check_node_port {
            _ if !service.input.local_traffic => NodePort::None,
            Some(port) => NodePort::Assigned(port),
            None => NodePort::Pending,
        };
        client_ip_affinity: Option<u32> = service.input.client_ip_affinity;
        source_ranges: Vec<String> = service.input.source_ranges.clone();
        load_balancer_ip: Option<String> = service.input.load_balancer_ip.clone();
        ip_families: Vec<String> = service.input.ip_families.clone();
        cluster_ips: Vec<String> = service.input.cluster_ips.clone();
        external_ips: Vec<String> = service.input.external_ips.clone();
        ingress: Vec<Ingress> = service.ingress.clone();
    }

    fn drop(&mut self, service: Resource<ServiceHandle>) -> Result<()> {
        Ok(self.table.delete(service).map(drop)?)
    }
}
