//! Publishes what a module's cluster subject says about Nodes.

use anyhow::Result;
use futures::{StreamExt, stream};

use super::{World, Writer};
use crate::cluster::node_writes;
use crate::model::wit::NodeReport;
use crate::model::{Condition, Key, Node};

const WIDTH: usize = 16;

pub async fn publish(world: &World, writer: &Writer, reports: &[NodeReport]) -> Result<()> {
    let updates: Vec<_> = reports.iter().map(|report| publish_one(world, writer, report)).collect();
    stream::iter(updates).buffer_unordered(WIDTH).collect::<Vec<_>>().await.into_iter().collect()
}

async fn publish_one(world: &World, writer: &Writer, report: &NodeReport) -> Result<()> {
    let nodes = &world.caches.nodes;
    let Some(node) = nodes.get(&Key::new("", &report.name)) else { return Ok(()) };
    report.events.iter().for_each(|event| writer.events.relay(&*node, event));
    let edit = |node: &mut Node| {
        report.conditions.iter().for_each(|it| node.set_condition(&it.kind, Condition::from(it)))
    };
    node_writes::update(&writer.client, nodes, &node, edit).await
}
