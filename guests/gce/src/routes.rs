//! A route for each pod CIDR of each Node.

use ipnet::IpNet;
use serde_json::{Map, Value};
use wasm_ccm_sdk::{Change, Condition, Error, Impact, NodeReport, NodeScope, Result};

use crate::api::{Api, SOON};
use crate::json::{object, set, text};
use crate::nodes::{self, Locator};
use crate::operations::{Action, Write};
use crate::paths;

const DESCRIPTION: &str = "k8s-node-route";
/// The most deletes, and the most creates, in one pass.
const BATCH: usize = 200;

#[derive(Default)]
pub struct Routes {
    surplus: Vec<Write>,
    /// Each with the position of its Node.
    missing: Vec<(usize, Write)>,
    /// Each Node of this cloud, and whether it has a pod CIDR and a known instance.
    nodes: Vec<(String, bool)>,
}

impl Routes {
    pub fn observe(api: &Api) -> Result<Self> {
        let cluster = api.context.cluster;
        let Some(cidrs) = cluster.setting("route-cidrs") else { return Ok(Self::default()) };
        let cidrs: Vec<IpNet> = cidrs.split(',').filter_map(|cidr| cidr.parse().ok()).collect();
        let prefix: String =
            cluster.setting_or_placeholder("cluster-name").chars().take(26).chain(['-']).collect();
        let network = api.place.network(cluster);
        let mut live = api.list(
            api.request("GET", "global/routes")
                .query("filter", &format!("description eq {DESCRIPTION}")),
        )?;
        live.retain(|route| {
            route["description"] == DESCRIPTION
                && text(&route["name"]).starts_with(&prefix)
                && paths::of_link(text(&route["network"])) == paths::of_link(&network)
        });
        let mut by_hop = Map::new();
        for route in &live {
            by_hop.insert(
                format!(
                    "{} {}",
                    text(&route["destRange"]),
                    paths::name(text(&route["nextHopInstance"]))
                ),
                route.clone(),
            );
        }

        let (mut routes, mut kept) = (Self::default(), Vec::new());
        let locator = Locator::new(cluster, &api.place);
        let columns = nodes::zone_labels(cluster, NodeScope::All)
            .into_iter()
            .zip(cluster.node_pod_cidrs(NodeScope::All));
        for (node, (zone, pod_cidrs)) in cluster.nodes(NodeScope::All).iter().zip(columns) {
            let machine = locator.locate(node, zone.as_deref());
            if machine.is_none() && node.provider_id.is_some() {
                continue;
            }
            let mut routable = !pod_cidrs.is_empty();
            for (position, cidr) in pod_cidrs.iter().enumerate() {
                let instance = machine
                    .as_ref()
                    .map_or(nodes::short_name(node), |machine| paths::name(&machine.path));
                let hops_right = |route: &&Value| {
                    machine
                        .as_ref()
                        .is_none_or(|it| paths::of_link(text(&route["nextHopInstance"])) == it.path)
                };
                match (by_hop.get(&format!("{cidr} {instance}")).filter(hops_right), &machine) {
                    (Some(route), _) => kept.push(text(&route["name"])),
                    (None, None) => routable = false,
                    (None, Some(machine)) => {
                        // Google's controller gives both CIDRs one name, so its second route never exists.
                        let name = if position == 0 {
                            format!("{prefix}{}", node.uid)
                        } else {
                            format!("{prefix}{}-{position}", node.uid.replace('-', ""))
                        };
                        let body = object(&[
                            ("name", name.as_str().into()),
                            ("description", DESCRIPTION.into()),
                            ("destRange", cidr.as_str().into()),
                            ("nextHopInstance", machine.link(&api.place).into()),
                            ("network", network.as_str().into()),
                            ("priority", 1000.into()),
                        ]);
                        routes.missing.push((
                            routes.nodes.len(),
                            Write::new(Action::Insert, &format!("global/routes/{name}"), body),
                        ));
                    }
                }
            }
            routes.nodes.push((node.name.clone(), routable));
        }

        let kept = set(kept);
        let overlaps = |route: &Value| {
            text(&route["destRange"]).parse().is_ok_and(|range: IpNet| {
                cidrs
                    .iter()
                    .any(|it| it.contains(&range.network()) || it.contains(&range.broadcast()))
            })
        };
        let surplus =
            live.iter().filter(|route| overlaps(route) && !kept.contains(text(&route["name"])));
        routes.surplus = surplus
            .map(|route| Write::delete(&format!("global/routes/{}", text(&route["name"]))))
            .collect();
        Ok(routes)
    }

    pub fn changes(&self) -> Vec<Change> {
        let deletes = self.surplus.iter().map(|write| Change::delete(&write.path));
        let creates =
            self.missing.iter().map(|(_, write)| Change::create(&write.path, &write.body));
        deletes
            .chain(creates)
            .map(|change| Change { impact: Impact::Membership, ..change })
            .collect()
    }

    /// One route's failure is reported on its Node, and holds up no other.
    pub fn apply(mut self, api: &Api, reports: &mut Vec<NodeReport>) -> Result<()> {
        let unfinished = self.surplus.len().max(self.missing.len()) > BATCH;
        let mut error = unfinished.then(|| Error::wait("more routes remain", SOON));
        self.surplus.truncate(BATCH);
        if let Some(failure) =
            api.write_all(&self.surplus).into_iter().find_map(std::result::Result::err)
        {
            error = Some(failure.into());
        }

        let writes: Vec<_> =
            self.missing.iter().take(BATCH).map(|(_, write)| write.clone()).collect();
        let mut results = api.write_all(&writes).into_iter();
        for (node, _) in &self.missing {
            let (name, routed) = &mut self.nodes[*node];
            match results.next() {
                Some(Ok(())) => continue,
                Some(Err(failure)) => {
                    reports.push(NodeReport::warning(
                        name,
                        "FailedToCreateRoute",
                        &failure.message,
                    ));
                    error.get_or_insert(failure.into());
                }
                None => {}
            }
            *routed = false;
        }
        reports.extend(self.nodes.into_iter().map(|(name, routed)| NodeReport {
            name,
            conditions: vec![network_unavailable(routed)],
            events: Vec::new(),
        }));
        error.map_or(Ok(()), Err)
    }
}

fn network_unavailable(routed: bool) -> Condition {
    let (reason, message) = match routed {
        true => ("RouteCreated", "RouteController created a route"),
        false => ("NoRouteCreated", "RouteController failed to create a route"),
    };
    Condition {
        kind: "NetworkUnavailable".to_owned(),
        holds: !routed,
        reason: reason.to_owned(),
        message: message.to_owned(),
    }
}
