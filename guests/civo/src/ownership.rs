//! Decides whether a load balancer that the record does not name belongs to a Service.
//!
//! Civo has no tags, and `{cluster}-{namespace}-{name}` can be split in more than one way.
//! The cluster's part may also be an earlier name of the cluster.

use wasm_ccm_sdk::{Cluster, Service};

use crate::translate::balancer_name;
use crate::wire::Balancer;
use crate::{annotations, settings};

/// Evidence, strongest first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Claim {
    /// Only controllers write the status.
    published: bool,
    named_exactly: bool,
    annotated: bool,
}

pub fn belongs_to(balancer: &Balancer, service: &Service, cluster: &dyn Cluster) -> bool {
    let cluster_id = cluster.setting_or_placeholder(settings::CLUSTER_ID.key);
    let cluster_name = cluster.setting_or_placeholder(settings::CLUSTER_NAME.key);
    if !balancer.cluster_id.eq_ignore_ascii_case(&cluster_id) {
        return false;
    }
    let Some(ours) = claim(balancer, service, &cluster_name) else { return false };
    splits(balancer)
        .filter(|&split| split != (service.namespace.as_str(), service.name.as_str()))
        .filter_map(|(namespace, name)| cluster.find_service(namespace, name))
        .all(|rival| claim(balancer, &rival, &cluster_name).is_none_or(|theirs| theirs < ours))
}

/// Whether a newer Service of the same name is served by it. That happens while another
/// controller leads, and our record of the older one then proves nothing.
pub fn is_inherited(balancer: &Balancer, service: &Service, cluster: &dyn Cluster) -> bool {
    let newer = || {
        cluster.find_service(&service.namespace, &service.name).filter(|it| it.uid != service.uid)
    };
    !publishes(service, balancer) && newer().is_some_and(|newer| publishes(&newer, balancer))
}

fn publishes(service: &Service, balancer: &Balancer) -> bool {
    service.ingress.iter().any(|ingress| ingress.hostname == Some(balancer.hostname()))
}

fn claim(balancer: &Balancer, service: &Service, cluster_name: &str) -> Option<Claim> {
    if !splits(balancer).any(|split| split == (service.namespace.as_str(), service.name.as_str())) {
        return None;
    }

    let claim = Claim {
        published: publishes(service, balancer),
        named_exactly: balancer.name == balancer_name(cluster_name, service),
        annotated: annotations::BALANCER_ID
            .raw(service)
            .is_some_and(|id| id.eq_ignore_ascii_case(&balancer.id))
            || annotations::BALANCER_NAME.raw(service) == Some(&balancer.name),
    };
    // Under the current prefix, a longer name is another namespace's: `team-a` is not `a`.
    let from_before_a_rename = !balancer.name.starts_with(&format!("{cluster_name}-"));
    (claim.published || claim.named_exactly || from_before_a_rename).then_some(claim)
}

/// Each namespace and name that the load balancer's name could end in.
fn splits(balancer: &Balancer) -> impl Iterator<Item = (&str, &str)> {
    let hyphens = |text: &str| text.match_indices('-').map(|(at, _)| at).collect::<Vec<_>>();
    hyphens(&balancer.name)
        .into_iter()
        .map(|at| &balancer.name[at + 1..])
        .flat_map(move |tail| hyphens(tail).into_iter().map(|at| (&tail[..at], &tail[at + 1..])))
        .filter(|(_, name)| balancer.service_name.is_empty() || balancer.service_name == *name)
}
