//! Initialises new Nodes, and keeps the addresses of the others current. A batch of Nodes is one
//! question to the cloud.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use futures::{StreamExt, stream};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, sleep_until};
use tracing::warn;

use super::{Context, backoff, node_addresses};
use crate::cluster::node_writes;
use crate::model::wit::{Instance, Presence};
use crate::model::{Key, Node, names};

const BURST_DELAY: Duration = Duration::from_millis(20);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const COMPONENT: &str = "cloud-node-controller";

/// Instance type, zone and region: the beta label and its stable twin.
const LABELS: [[&str; 2]; 3] = [
    ["beta.kubernetes.io/instance-type", "node.kubernetes.io/instance-type"],
    ["failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"],
    ["failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"],
];

struct Attempt {
    due: Instant,
    failures: u32,
}

pub async fn run(context: Context, width: usize) {
    let nodes = &context.world.caches.nodes;
    let (sender, mut changes) = mpsc::unbounded_channel();
    nodes.values().iter().for_each(|node| drop(sender.send(Key::new("", &node.name))));
    nodes.notify(sender);
    let mut modules = context.registry.watch();
    let mut attempts = HashMap::<Key, Attempt>::new();
    let fresh = || Attempt { due: Instant::now(), failures: 0 };
    loop {
        let soonest = attempts.values().map(|attempt| attempt.due).min();
        tokio::select! {
            Some(key) = changes.recv() => {
                attempts.insert(key, fresh());
                sleep(BURST_DELAY).await;
                attempts.extend(std::iter::from_fn(|| changes.try_recv().ok()).map(|key| (key, fresh())));
            }
            Ok(()) = modules.changed() => attempts.extend(nodes.values().iter().map(|node| (Key::new("", &node.name), fresh()))),
            () = sleep_until(soonest.unwrap_or_else(Instant::now)), if soonest.is_some() => {}
        }

        let now = Instant::now();
        let due: HashMap<_, _> = attempts.extract_if(|_, attempt| attempt.due <= now).collect();
        for node in
            sync(&context, due.keys().filter_map(|key| nodes.get(key)).collect(), width).await
        {
            let key = Key::new("", &node.name);
            let failures = due[&key].failures;
            attempts.insert(
                key,
                Attempt {
                    due: now + backoff::retry(FIRST_RETRY, failures),
                    failures: failures + 1,
                },
            );
        }
    }
}

pub async fn refresh_addresses(context: Context, period: Duration, width: usize) {
    let mut ticks = interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let mut nodes = context.world.caches.nodes.values();
        nodes.retain(|node| !node.has_taint(names::UNINITIALIZED_TAINT));
        let refresh = async |(node, instance): (Arc<Node>, Result<Instance>)| {
            let Ok(instance) = instance else { return };
            let refreshed = async {
                let addresses = node_addresses::merged(&node, &instance.addresses)?;
                update(&context, &node, |node| node.addresses.clone_from(&addresses)).await
            };
            if let Err(cause) = refreshed.await {
                warn!("could not refresh the addresses of the Node {}: {cause:#}", node.name);
            }
        };
        stream::iter(look_up(&context, nodes).await).for_each_concurrent(width, refresh).await;
    }
}

/// Gives the Nodes to try again.
async fn sync(context: &Context, nodes: Vec<Arc<Node>>, width: usize) -> Vec<Arc<Node>> {
    let (new, initialised): (Vec<_>, Vec<_>) =
        nodes.into_iter().partition(|it| it.has_taint(names::UNINITIALIZED_TAINT));
    let events = context.writer.events.of(COMPONENT);
    let new =
        look_up(context, new).await.into_iter().map(|(node, instance)| (node, Some(instance)));
    let work: Vec<_> = new.chain(initialised.into_iter().map(|node| (node, None))).collect();
    let sync_one = async |(node, instance): (Arc<Node>, Option<Result<Instance>>)| {
        let result = match instance {
            Some(instance) => initialise(context, &node, instance).await.map(|()| {
                events.normal(&*node, "Synced", "Node synced successfully");
            }),
            None => update(context, &node, copy_beta_labels).await,
        };
        result
            .err()
            .map(|cause| events.warning(&*node, "SyncFailed", &format!("{cause:#}")))
            .map(|()| node)
    };
    let failed: Vec<_> = stream::iter(work).map(sync_one).buffer_unordered(width).collect().await;
    failed.into_iter().flatten().collect()
}

async fn look_up(context: &Context, nodes: Vec<Arc<Node>>) -> Vec<(Arc<Node>, Result<Instance>)> {
    let instance = |presence| match presence {
        Presence::Present(instance) => Ok(instance),
        Presence::Absent => bail!("the cloud has no such instance"),
        Presence::Unknown(reason) => Err(anyhow!(reason)),
    };
    context
        .look_up(nodes)
        .await
        .into_iter()
        .map(|(node, presence)| (node, instance(presence)))
        .collect()
}

async fn initialise(context: &Context, node: &Node, instance: Result<Instance>) -> Result<()> {
    let instance = instance?;
    // The providerID can be set only once, and without the taint nothing would set it.
    ensure!(
        node.provider_id.is_some() || !instance.provider_id.is_empty(),
        "the cloud gave no providerID"
    );
    let addresses = node_addresses::merged(node, &instance.addresses)?;
    update(context, node, |node| {
        node.addresses.clone_from(&addresses);
        adopt_metadata(node, &instance);
    })
    .await
}

async fn update(context: &Context, node: &Node, edit: impl Fn(&mut Node)) -> Result<()> {
    node_writes::update(&context.writer.client, &context.world.caches.nodes, node, edit).await
}

fn adopt_metadata(node: &mut Node, instance: &Instance) {
    node.provider_id.get_or_insert_with(|| instance.provider_id.clone());
    for (keys, value) in
        LABELS.iter().zip([&instance.instance_type, &instance.zone, &instance.region])
    {
        if let Some(value) = value.as_ref().filter(|value| !value.is_empty()) {
            node.labels.extend(keys.map(|key| (key.to_owned(), value.clone())));
        }
    }
    for (key, value) in instance.labels.iter().filter(|(key, _)| !is_reserved_label(key)) {
        node.labels.entry(key.clone()).or_insert_with(|| value.clone());
    }
    node.taints.retain(|taint| taint.key != names::UNINITIALIZED_TAINT);
}

fn is_reserved_label(key: &str) -> bool {
    let prefix = format!(".{}", key.split_once('/').map_or("", |(prefix, _)| prefix));
    prefix.ends_with(".kubernetes.io") || prefix.ends_with(".k8s.io")
}

fn copy_beta_labels(node: &mut Node) {
    for [beta, stable] in LABELS {
        if let Some(value) = node.labels.get(beta).cloned() {
            node.labels.insert(stable.to_owned(), value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs<C: FromIterator<(String, String)>>(items: &[(&str, &str)]) -> C {
        items.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
    }

    #[test]
    fn metadata_fills_both_label_spellings_and_spares_what_is_set() {
        let mut node = Node {
            provider_id: Some("acme://kept".into()),
            labels: pairs(&[("team", "kept"), (LABELS[1][1], "stale")]),
            ..Node::default()
        };
        let instance = Instance {
            provider_id: "acme://other".into(),
            instance_type: Some(String::new()),
            zone: Some("z1".into()),
            region: Some("r1".into()),
            addresses: Vec::new(),
            labels: pairs(&[
                ("team", "cloud"),
                ("notk8s.io/a", "1"),
                ("k8s.io/a", "1"),
                ("node.kubernetes.io/a", "1"),
            ]),
            pod_cidrs: Vec::new(),
            shut_down: false,
        };
        adopt_metadata(&mut node, &instance);
        assert_eq!(node.provider_id.unwrap(), "acme://kept");
        let [_, zone, region] = LABELS;
        let expected = [
            ("team", "kept"),
            ("notk8s.io/a", "1"),
            (zone[0], "z1"),
            (zone[1], "z1"),
            (region[0], "r1"),
            (region[1], "r1"),
        ];
        assert_eq!(node.labels, pairs(&expected));
    }
}
