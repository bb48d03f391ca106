//! Gives each Node its pod CIDRs. The Nodes are the only record, so a restart cannot give one
//! out twice.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use ipnet::IpNet;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::pod_ranges::Range;
use super::{Context, backoff};
use crate::cluster::node_writes;
use crate::model::wit::Presence;
use crate::model::{Ability, Condition, Node};

const BURST_DELAY: Duration = Duration::from_millis(20);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const WIDTH: usize = 16;

pub enum Allocator {
    /// From the cluster's CIDRs, one for each family, around what is reserved for Services.
    Ranges { ranges: Vec<Range>, reserved: Vec<IpNet> },
    /// What the cloud has given the Node's machine.
    Cloud,
}

type Assignment = (Arc<Node>, Result<Vec<IpNet>, String>);

pub async fn run(context: Context, mut allocator: Allocator) {
    let (sender, mut changes) = mpsc::unbounded_channel();
    context.world.caches.nodes.notify(sender);
    // By UID. A write that failed may still have landed, so its blocks stay with its Node.
    let mut promised = HashMap::new();
    let mut failures = 0;
    loop {
        let assignments = assign(&context, &mut allocator, &mut promised).await;
        let from_cloud = matches!(allocator, Allocator::Cloud);
        let stores: Vec<_> = assignments
            .into_iter()
            .map(|assignment| store(&context, assignment, from_cloud))
            .collect();
        let stored: Vec<_> = stream::iter(stores).buffer_unordered(WIDTH).collect().await;
        failures = if stored.contains(&false) { failures + 1 } else { 0 };
        // With nothing to retry, this still notices a module that has come to serve.
        timeout(
            backoff::retry(FIRST_RETRY, if failures == 0 { 2 } else { failures - 1 }),
            changes.recv(),
        )
        .await
        .ok();
        sleep(BURST_DELAY).await;
        while changes.try_recv().is_ok() {}
    }
}

async fn assign(
    context: &Context,
    allocator: &mut Allocator,
    promised: &mut HashMap<String, Vec<IpNet>>,
) -> Vec<Assignment> {
    // Other vendors' manifests set the flag too, and leave the work to kube-controller-manager.
    let Some(module) =
        context.default_module().await.filter(|it| it.description().can(Ability::PodCidrs))
    else {
        return Vec::new();
    };
    let nodes = context.world.caches.nodes.values();
    let needs_cidrs = |node: &&Arc<Node>| {
        node.pod_cidrs.is_empty() && !node.deleting && !module.description().ignores(node)
    };
    let waiting: Vec<_> = nodes.iter().filter(needs_cidrs).cloned().collect();
    promised.retain(|uid, _| waiting.iter().any(|node| node.uid == *uid));
    if waiting.is_empty() {
        return Vec::new();
    }
    let Allocator::Ranges { ranges, reserved } = allocator else {
        let initialised = waiting.into_iter().filter(|node| node.provider_id.is_some()).collect();
        return context
            .look_up(initialised)
            .await
            .into_iter()
            .map(|(node, presence)| (node, from_cloud(presence)))
            .collect();
    };

    let in_use: Vec<IpNet> = nodes
        .iter()
        .flat_map(|node| &node.pod_cidrs)
        .filter_map(|cidr| cidr.parse().ok())
        .collect();
    let used = || in_use.iter().chain(&*reserved).chain(promised.values().flatten());
    let mut occupied: Vec<_> = ranges.iter().map(|range| range.occupied(used())).collect();
    let mut assign_one = |node: &Node| {
        if !promised.contains_key(&node.uid) {
            let blocks = ranges
                .iter_mut()
                .zip(&mut occupied)
                .map(|(range, occupied)| range.allocate(occupied));
            promised.insert(
                node.uid.clone(),
                blocks.collect::<Option<_>>().ok_or("--cluster-cidr has no free block")?,
            );
        }
        Ok(promised[&node.uid].clone())
    };
    waiting.iter().map(|node| (node.clone(), assign_one(node))).collect()
}

fn from_cloud(presence: Presence) -> Result<Vec<IpNet>, String> {
    match presence {
        Presence::Present(instance) if !instance.pod_cidrs.is_empty() => {
            let parse = |cidr: &String| {
                cidr.parse()
                    .map(|cidr: IpNet| cidr.trunc())
                    .map_err(|_| format!("{cidr:?} is not a CIDR"))
            };
            instance.pod_cidrs.iter().map(parse).collect()
        }
        Presence::Present(_) | Presence::Absent => {
            Err("the cloud has no range for its machine".to_owned())
        }
        Presence::Unknown(reason) => Err(reason),
    }
}

/// Tells whether the Node has its CIDRs.
async fn store(context: &Context, (node, cidrs): Assignment, from_cloud: bool) -> bool {
    let events = context.writer.events.of("cidrAllocator");
    let Ok(cidrs) = cidrs.inspect_err(|reason| events.warning(&*node, "CIDRNotAvailable", reason))
    else {
        return false;
    };
    let edit = |node: &mut Node| {
        if node.pod_cidrs.is_empty() {
            node.pod_cidrs = cidrs.iter().map(IpNet::to_string).collect();
        }
        if from_cloud {
            node.set_condition(
                "NetworkUnavailable",
                Condition::new("False", "RouteCreated", "NodeController create implicit route"),
            );
        }
    };
    let stored =
        node_writes::update(&context.writer.client, &context.world.caches.nodes, &node, edit).await;
    stored
        .inspect_err(|cause| events.warning(&*node, "CIDRAssignmentFailed", &format!("{cause:#}")))
        .is_ok()
}
