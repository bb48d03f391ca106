//! Connects a [`Provider`] to the component's imports and exports.

use std::marker::PhantomData;
use std::time::Duration;

use crate::bindings::exports::wasm_ccm::module::mapping;
use crate::bindings::wasm_ccm::module::{cloud, cluster, debug, types};
use crate::cloud::to_json;
use crate::{
    Cloud, Cluster, Context, Diagnostics, Error, Goal, InventoryItem, Member, Node, NodeScope,
    ObjectRef, ObjectWrite, Presence, Provider, Report, Request, Response, Result, Service,
    Surveyed, pass, portable,
};

pub struct Component<P>(PhantomData<P>);

impl<P: Provider> mapping::Guest for Component<P> {
    fn describe() -> String {
        enter();
        to_json(&pass::describe::<P>())
    }

    fn translate(subject: cluster::Subject) -> Option<types::Translation> {
        let context = enter();
        let service = copy_service(&subject.service()?);
        let (translation, diagnostics) = pass::translate::<P>(&service, context.cluster)?;
        let desired = (!diagnostics.refused()).then(|| types::Desired {
            spec: to_json(&translation.spec),
            summary: translation.summary,
            fragile: translation.fragile,
        });
        Some(types::Translation { group: translation.group, diagnostics: diagnostics.0, desired })
    }

    fn reconcile(members: Vec<mapping::Member>) -> Vec<Report> {
        let context = enter();
        if members.iter().any(|member| member.subject.service().is_none()) {
            let proposal = |changes| types::Proposal {
                member: 0,
                changes,
                summary: None,
                memo: None,
                finalizers: Vec::new(),
            };
            return vec![P::reconcile_cluster(context, &|changes| {
                cloud::propose(&[proposal(changes)])[0]
            })];
        }
        let members: Vec<_> = members.into_iter().map(copy_member::<P>).collect();
        pass::reconcile::<P>(&members, context, cloud::propose)
    }

    fn configure() -> Result<Vec<(String, String)>> {
        P::configure(enter())
    }

    fn survey() -> Result<Vec<InventoryItem>> {
        P::survey(enter())
    }

    fn instances() -> Result<Vec<Presence>> {
        let context = enter();
        P::instances(&cluster::nodes(NodeScope::All), context)
    }
}

/// Every export calls this, since a panic would otherwise be a bare trap with no message.
pub(crate) fn keep_panic_messages() {
    std::panic::set_hook(Box::new(|panic| debug::panicked(&panic.to_string())));
}

fn enter() -> Context<'static> {
    keep_panic_messages();
    Context { cluster: &Host, cloud: &Host }
}

fn copy_member<P: Provider>(member: mapping::Member) -> Member<P::Spec> {
    let service = member.subject.service().expect("the cluster subject is a group of its own");
    let mut service = copy_service(&service);
    portable::apply(&mut service, P::portable, &mut Diagnostics::default());
    let goal = match member.goal {
        types::Goal::Serve(spec) => {
            Goal::Serve(serde_json::from_str(&spec).expect("the spec reads back as it was written"))
        }
        types::Goal::FollowNodes => Goal::FollowNodes,
        types::Goal::Delete => Goal::Delete,
    };
    Member { service, goal, memo: member.memo, unfinished: member.unfinished }
}

pub(crate) fn copy_service(service: &cluster::Service) -> Service {
    // Inserting one by one keeps the sort behind `collect` out of the component.
    let map = |pairs: Vec<(String, String)>| {
        let mut map = std::collections::BTreeMap::new();
        map.extend(pairs);
        map
    };
    Service {
        namespace: service.namespace(),
        name: service.name(),
        uid: service.uid(),
        created: service.created(),
        labels: map(service.labels()),
        annotations: map(service.annotations()),
        yielding_annotations: service.yielding_annotations(),
        finalizers: service.finalizers(),
        class: service.class(),
        selector: map(service.selector()),
        ports: service.ports(),
        local_traffic: service.local_traffic(),
        health_check_node_port: service.health_check_node_port(),
        client_ip_affinity: service.client_ip_affinity(),
        source_ranges: service.source_ranges(),
        load_balancer_ip: service.load_balancer_ip(),
        ip_families: service.ip_families(),
        cluster_ips: service.cluster_ips(),
        external_ips: service.external_ips(),
        ingress: service.ingress(),
    }
}

struct Host;

impl Cluster for Host {
    fn uid(&self) -> String {
        cluster::uid()
    }

    fn node_pod_cidrs(&self, scope: NodeScope) -> Vec<Vec<String>> {
        cluster::node_pod_cidrs(scope)
    }

    fn setting(&self, key: &str) -> Option<String> {
        cluster::setting(key)
    }

    fn nodes(&self, scope: NodeScope) -> Vec<Node> {
        cluster::nodes(scope)
    }

    fn node_labels(&self, scope: NodeScope, key: &str) -> Vec<Option<String>> {
        cluster::node_labels(scope, key)
    }

    fn node_annotations(&self, scope: NodeScope, key: &str) -> Vec<Option<String>> {
        cluster::node_annotations(scope, key)
    }

    fn find_service(&self, namespace: &str, name: &str) -> Option<Service> {
        cluster::find_service(namespace, name).as_ref().map(copy_service)
    }

    fn get_object(&self, object: &ObjectRef) -> Option<String> {
        cluster::get_object(object)
    }

    fn list_objects(
        &self,
        kind: &str,
        namespace: &str,
        labels: &[(String, String)],
    ) -> Vec<String> {
        cluster::list_objects(kind, namespace, labels)
    }
}

impl Cloud for Host {
    fn send_all(&self, requests: &[Request]) -> Vec<Result<Response>> {
        cloud::send(requests).into_iter().map(|reply| reply.map_err(Error::backoff)).collect()
    }

    fn write_object(&self, object: &ObjectRef, write: &ObjectWrite) -> Result<()> {
        cloud::write_object(object, write).map_err(Error::backoff)
    }

    fn sleep(&self, duration: Duration) {
        cloud::sleep(duration.as_millis().try_into().unwrap_or(u32::MAX));
    }

    fn lock_exclusive(&self, id: &str) {
        cloud::lock(id, true);
    }

    fn lock_shared(&self, id: &str) {
        cloud::lock(id, false);
    }

    fn try_lock(&self, id: &str) -> bool {
        cloud::try_lock(id)
    }

    fn is_locked(&self, id: &str) -> bool {
        cloud::is_locked(id)
    }

    fn uuid(&self) -> String {
        cloud::uuid()
    }

    fn wake_cluster(&self) {
        cloud::wake_cluster();
    }

    fn surveyed(&self, key: &str) -> Surveyed {
        cloud::surveyed(key)
    }
}
