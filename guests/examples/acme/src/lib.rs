//! A small complete provider. Acme has one resource, a gateway, which is named by the Service's
//! UID and written whole.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wasm_ccm_sdk::{
    Annotation, Change, Cluster, Context, Description, Diagnostics, Goal, Impact, Ingress, Member,
    NodeScope, OrPlaceholder, Outcome, Plan, Protocol, Provider, Report, Request, Response, Result,
    Service, Summary, Translation,
};

const IDLE_SECONDS: Annotation<u16> = Annotation::new(
    "acme.example/idle-seconds",
    "a number from 1 to 65535",
    |value| value.parse().ok().filter(|&seconds| seconds > 0),
    "How long an idle connection stays open",
)
.default("60");

#[derive(Clone, Serialize, Deserialize)]
pub struct Gateway {
    /// Each port with its node port.
    forwards: BTreeMap<u16, OrPlaceholder<u16>>,
    targets: Vec<String>,
    allow: Vec<String>,
    idle_seconds: u16,
    #[serde(default, skip_serializing)]
    address: String,
}

pub struct Observed {
    gateway: Option<Gateway>,
    targets: Vec<String>,
}

pub struct Acme;

wasm_ccm_sdk::export_provider!(Acme);

impl Provider for Acme {
    type Spec = Gateway;
    type Observed = Observed;
    /// The gateway to write, or none to delete it.
    type Step = Option<Gateway>;

    fn describe() -> Description {
        Description {
            name: "acme",
            version: env!("CARGO_PKG_VERSION"),
            about: env!("CARGO_PKG_DESCRIPTION"),
            annotations: vec![IDLE_SECONDS.declared],
            annotation_prefixes: &["acme.example/"],
            grant: include_str!("../grant.yaml"),
            ..Description::default()
        }
    }

    fn translate(
        service: &Service,
        cluster: &dyn Cluster,
        diagnostics: &mut Diagnostics,
    ) -> Option<Translation<Gateway>> {
        let forwards = forwards(service);
        if forwards.len() < service.ports.len() {
            diagnostics.refuse("spec.ports", "Acme forwards only TCP ports that have a nodePort");
        }
        let allow = service.admitted_sources(diagnostics);
        let summary =
            Summary { public: true, listeners: service.listeners(), source_ranges: allow.clone() };
        let idle_seconds = IDLE_SECONDS.read(service, diagnostics).unwrap_or(60);
        let spec = Gateway {
            forwards,
            targets: targets(cluster),
            allow,
            idle_seconds,
            address: String::new(),
        };
        Some(Translation { group: None, spec, summary, fragile: Vec::new() })
    }

    fn observe(member: &Member<Gateway>, context: Context) -> Result<Observed> {
        let gateway = read(context.cloud.send(request("GET", member))?)?;
        Ok(Observed { gateway, targets: targets(context.cluster) })
    }

    fn plan(member: &Member<Gateway>, observed: &Observed) -> Result<Plan<Self::Step>> {
        let mut plan = Plan::default();
        match (&member.goal, &observed.gateway) {
            (Goal::Serve(wanted), None) => {
                plan.push(Some(wanted.clone()), [Change::create("gateway", wanted)])
            }
            (Goal::Serve(wanted), Some(live)) => {
                update(&mut plan, live, wanted.clone(), &member.service)
            }
            (Goal::FollowNodes, Some(live)) => {
                let forwards = kept_forwards(live, &member.service);
                let wanted =
                    Gateway { forwards, targets: observed.targets.clone(), ..live.clone() };
                update(&mut plan, live, wanted, &member.service);
            }
            (Goal::Delete, Some(_)) => plan.push(None, [Change::delete("gateway")]),
            (Goal::FollowNodes | Goal::Delete, None) => {}
        }
        Ok(plan)
    }

    fn apply(
        member: &Member<Gateway>,
        steps: Vec<Self::Step>,
        observed: &mut Observed,
        context: Context,
    ) -> Result<()> {
        for step in steps {
            let write = step.map_or_else(
                || request("DELETE", member),
                |body| request("PUT", member).json(&body),
            );
            observed.gateway = read(context.cloud.send(write)?)?;
        }
        Ok(())
    }

    fn report(_: &Member<Gateway>, observed: &Observed) -> Report {
        let ingress = |gateway: &Gateway| {
            vec![Ingress { ip: Some(gateway.address.clone()), hostname: None, proxied: false }]
        };
        Report { ingress: observed.gateway.as_ref().map(ingress), ..Report::new(Outcome::Done) }
    }
}

fn forwards(service: &Service) -> BTreeMap<u16, OrPlaceholder<u16>> {
    let tcp = service.ports.iter().filter(|port| port.protocol == Protocol::Tcp);
    tcp.filter_map(|port| Some((port.port, port.node_port.in_spec()?))).collect()
}

fn kept_forwards(live: &Gateway, service: &Service) -> BTreeMap<u16, OrPlaceholder<u16>> {
    let mut kept = forwards(service);
    kept.retain(|port, _| live.forwards.contains_key(port));
    kept
}

fn targets(cluster: &dyn Cluster) -> Vec<String> {
    cluster
        .nodes(NodeScope::Eligible)
        .iter()
        .filter_map(|node| node.internal_ipv4().map(str::to_owned))
        .collect()
}

fn update(
    plan: &mut Plan<Option<Gateway>>,
    live: &Gateway,
    mut wanted: Gateway,
    service: &Service,
) {
    fn differing<T: PartialEq + Serialize>(
        path: &str,
        had: &T,
        wanted: &T,
        impact: Impact,
    ) -> Option<Change> {
        (had != wanted).then(|| Change::update("gateway", impact).changed(path, had, wanted))
    }
    if wanted.targets.is_empty() {
        wanted.targets.clone_from(&live.targets);
    }
    let follows_ports = wanted.forwards == kept_forwards(live, service);
    let changes = [
        differing("targets", &live.targets, &wanted.targets, Impact::Membership),
        differing(
            "forwards",
            &live.forwards,
            &wanted.forwards,
            if follows_ports { Impact::Membership } else { Impact::Disruptive },
        ),
        differing("allow", &live.allow, &wanted.allow, Impact::Disruptive),
        differing("idle_seconds", &live.idle_seconds, &wanted.idle_seconds, Impact::Safe),
    ];
    plan.push(Some(wanted), changes.into_iter().flatten());
}

fn request(method: &str, member: &Member<Gateway>) -> Request {
    Request::new("api", method, &["v1", "gateways", &member.service.uid])
}

/// Only Acme's own words prove that a gateway is not there.
fn read(response: Response) -> Result<Option<Gateway>> {
    match response.status {
        200 => response.json().map(Some),
        204 => Ok(None),
        404 if response.body.contains("no such gateway") => Ok(None),
        status => Err(response.backoff(format!("Acme answered HTTP {status}: {}", response.body))),
    }
}
