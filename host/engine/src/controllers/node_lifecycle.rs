//! Deletes Nodes whose machine is gone, and taints those whose machine is stopped.

use std::collections::{HashSet, VecDeque};

use std::time::Duration;

use k8s_openapi::api::core::v1::Taint;
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::Context;
use crate::cluster::node_writes;
use crate::model::wit::Presence;
use crate::model::{Key, Node, names};

/// Within this time at most a tenth of the Nodes are deleted, or this many if that is more. It
/// bounds the harm of a cloud that wrongly says "absent".
const DELETION_WINDOW: Duration = Duration::from_secs(60);
const LEAST_DELETION_CAP: usize = 5;

pub async fn run(context: Context, period: Duration) {
    let mut lifecycle = Lifecycle { context, absent: HashSet::new(), deletions: VecDeque::new() };
    loop {
        lifecycle.check().await;
        sleep(period).await;
    }
}

struct Lifecycle {
    context: Context,
    /// The UIDs that the last check found absent. Deletion takes two checks in a row.
    absent: HashSet<String>,
    deletions: VecDeque<Instant>,
}

impl Lifecycle {
    async fn check(&mut self) {
        let absent_before = std::mem::take(&mut self.absent);
        let nodes = self.context.world.caches.nodes.values();
        let cap = LEAST_DELETION_CAP.max(nodes.len() / 10);
        let (ready, unready): (Vec<_>, Vec<_>) = nodes.into_iter().partition(|node| node.ready);
        for node in ready.iter().filter(|node| node.has_taint(names::SHUTDOWN_TAINT)) {
            self.set_shutdown_taint(node, false).await;
        }
        for (node, presence) in self.context.look_up(unready).await {
            match presence {
                // A miss by name proves nothing: the machine may be outside this cloud.
                Presence::Absent if node.provider_id.is_some() => {
                    self.absent.insert(node.uid.clone());
                    if absent_before.contains(&node.uid) {
                        self.delete(&node, cap).await;
                    }
                }
                Presence::Present(instance) if instance.shut_down => {
                    self.set_shutdown_taint(&node, true).await
                }
                _ => {}
            }
        }
    }

    async fn delete(&mut self, node: &Node, cap: usize) {
        self.deletions.retain(|at| at.elapsed() < DELETION_WINDOW);
        if self.deletions.len() >= cap {
            return warn!(
                "the Node {} is gone from the cloud, and waits: {cap} were deleted in the last minute",
                node.name
            );
        }
        let newest = self.context.world.caches.nodes.get(&Key::new("", &node.name));
        if newest.is_none_or(|newest| newest.ready || newest.deleting) {
            return;
        }
        let events = self.context.writer.events.of("cloud-node-lifecycle-controller");
        let message =
            format!("Deleting node {} because it does not exist in the cloud provider", node.name);
        events.normal(node, "DeletingNode", &message);
        match node_writes::delete(&self.context.writer.client, node).await {
            Ok(()) => self.deletions.push_back(Instant::now()),
            Err(cause) => events.warning(node, "DeletingNodeFailed", &format!("{cause:#}")),
        }
    }

    async fn set_shutdown_taint(&self, node: &Node, wanted: bool) {
        let edit = |node: &mut Node| {
            if !wanted {
                node.taints.retain(|taint| taint.key != names::SHUTDOWN_TAINT);
            } else if !node.ready && !node.has_taint(names::SHUTDOWN_TAINT) {
                let (key, effect) = (names::SHUTDOWN_TAINT.to_owned(), "NoSchedule".to_owned());
                node.taints.push(Taint { key, effect, ..Taint::default() });
            }
        };
        let (client, cache) = (&self.context.writer.client, &self.context.world.caches.nodes);
        if let Err(cause) = node_writes::update(client, cache, node, edit).await {
            warn!("could not change the shutdown taint of the Node {}: {cause:#}", node.name);
        }
    }
}
