//! Compares a load balancer with its goal.

use wasm_ccm_sdk::{Change, Diagnostics, Error, Goal, Impact, Member, Plan, Result, Service};

use crate::annotations::{DEFAULT_ALGORITHM, DEFAULT_CAPACITY, DEFAULT_TIMEOUT, microseconds};
use crate::backends::{self, Listener};
use crate::memo::Memo;
use crate::wire::{Backend, Balancer, BalancerBody, ReservedIp, Timeouts};
use crate::{Observed, Spec, reserved_ip};

#[derive(Debug)]
pub enum Step {
    Create(BalancerBody),
    Update(BalancerBody),
    Unassign(ReservedIp),
    Assign(ReservedIp),
    Delete,
}

pub fn plan(member: &Member<Spec>, observed: &Observed) -> Result<Plan<Step>> {
    let mut plan = Plan::default();
    let service = &member.service;
    match (&member.goal, &observed.balancer) {
        (Goal::Serve(spec), None) => create(&mut plan, spec, observed)?,
        (Goal::Serve(spec), Some(live)) => {
            let listeners = backends::listeners(service, &mut Diagnostics::default());
            let mut wanted = spec.load_balancer.clone();
            if wanted.backends.is_empty() {
                wanted.backends = on_nodes(&listeners, live, observed);
            }
            let body = update_body(wanted, live);
            let mut changes = setting_differences(live, &body, observed.firewall_id.as_deref());
            changes.extend(backend_differences(live, &body, service, observed));
            plan.push(Step::Update(body), changes);
            move_reserved_ip(&mut plan, live, observed);
        }
        (Goal::FollowNodes, Some(live)) => {
            let listeners = backends::kept_listeners(&live.backends, service);
            let body = unchanged_body(live, &observed.region, on_nodes(&listeners, live, observed));
            let changes = backend_differences(live, &body, service, observed);
            plan.push(Step::Update(body), changes);
        }
        (Goal::Delete, Some(live)) => {
            plan.push(Step::Delete, [Change::delete(&target(&live.name))])
        }
        (Goal::FollowNodes | Goal::Delete, None) => {}
    }
    Ok(plan)
}

fn target(name: &str) -> String {
    format!("load balancer {name}")
}

fn create(plan: &mut Plan<Step>, spec: &Spec, observed: &Observed) -> Result<()> {
    let body = &spec.load_balancer;
    let name = body.name.as_deref().unwrap_or_default();
    if observed.name_taken {
        return Err(Error::Input(format!(
            "the load balancer {name} belongs to another Service or cluster: rename this Service"
        )));
    }
    plan.memo = Memo { creating: body.name.clone(), ..Memo::default() }.write();
    plan.push(Step::Create(body.clone()), [Change::create(&target(name), body)]);
    if let Some(ip) = &observed.reserved_ip {
        let change = Change::update(&target(name), Impact::Safe).added("reserved_ip", &ip.ip);
        plan.push(Step::Assign(ip.clone()), [change]);
    }
    Ok(())
}

/// With no usable Node the current addresses stay, so that a populated pool is not emptied.
fn on_nodes(listeners: &[Listener], live: &Balancer, observed: &Observed) -> Vec<Backend> {
    if observed.node_ips.is_empty() {
        return backends::on_each(&backends::ips_of(&live.backends), listeners);
    }
    backends::on_each(&observed.node_ips, listeners)
}

/// An omitted field may keep its value, so going back to a default is spelt out.
fn update_body(wanted: BalancerBody, live: &Balancer) -> BalancerBody {
    let current = unchanged_body(live, &wanted.region, wanted.backends);
    let or_default =
        |value: Option<String>, default: &str| value.or_else(|| Some(default.to_owned()));
    let timeouts = wanted.options.or_else(|| current.options.as_ref().map(|_| Timeouts::default()));
    BalancerBody {
        external_traffic_policy: wanted.external_traffic_policy,
        algorithm: or_default(wanted.algorithm, DEFAULT_ALGORITHM),
        enable_proxy_protocol: wanted
            .enable_proxy_protocol
            .or_else(|| current.enable_proxy_protocol.as_ref().map(|_| String::new())),
        firewall_id: wanted.firewall_id.or(current.firewall_id),
        max_concurrent_requests: wanted.max_concurrent_requests.or(current.max_concurrent_requests),
        options: timeouts.map(|timeouts| Timeouts {
            server_timeout: or_default(timeouts.server_timeout, DEFAULT_TIMEOUT),
            client_timeout: or_default(timeouts.client_timeout, DEFAULT_TIMEOUT),
        }),
        ..current
    }
}

/// An omitted field may also lose its value, so each setting is repeated.
fn unchanged_body(live: &Balancer, region: &str, backends: Vec<Backend>) -> BalancerBody {
    let if_set = |value: &String| (!value.is_empty()).then(|| value.clone());
    BalancerBody {
        region: region.to_owned(),
        service_name: if_set(&live.service_name),
        external_traffic_policy: if_set(&live.external_traffic_policy),
        algorithm: if_set(&live.algorithm),
        enable_proxy_protocol: if_set(&live.enable_proxy_protocol),
        firewall_id: if_set(&live.firewall_id),
        max_concurrent_requests: Some(live.max_concurrent_requests)
            .filter(|&capacity| capacity > 0),
        options: Some(live.options.clone()).filter(|timeouts| *timeouts != Timeouts::default()),
        backends,
        ..BalancerBody::default()
    }
}

/// The settings of `body` that `live` lacks. An empty field equals the API's default.
pub fn setting_differences(
    live: &Balancer,
    body: &BalancerBody,
    firewall_id: Option<&str>,
) -> Vec<Change> {
    fn or<'a>(value: &'a str, default: &'a str) -> &'a str {
        if value.is_empty() { default } else { value }
    }
    let change = |impact| Change::update(&target(&live.name), impact);
    let mut changes = Vec::new();

    let policy = or(&live.external_traffic_policy, "Cluster");
    let algorithm = or(&live.algorithm, DEFAULT_ALGORITHM);
    let spelling = |value: &str| value.to_ascii_lowercase().replace('-', "_");
    for (path, impact, had, wanted) in [
        ("external_traffic_policy", Impact::Safe, policy, body.external_traffic_policy.as_deref()),
        ("algorithm", Impact::Safe, algorithm, body.algorithm.as_deref()),
        (
            "enable_proxy_protocol",
            Impact::Disruptive,
            &live.enable_proxy_protocol,
            body.enable_proxy_protocol.as_deref(),
        ),
        ("firewall_id", Impact::Disruptive, &live.firewall_id, firewall_id),
    ] {
        if let Some(wanted) = wanted.filter(|wanted| spelling(wanted) != spelling(had)) {
            changes.push(change(impact).changed(path, had, wanted));
        }
    }

    let timeouts = body.options.clone().unwrap_or_default();
    for (path, had, wanted) in [
        ("options.server_timeout", &live.options.server_timeout, &timeouts.server_timeout),
        ("options.client_timeout", &live.options.client_timeout, &timeouts.client_timeout),
    ] {
        let [had, wanted] =
            [had, wanted].map(|it| or(it.as_deref().unwrap_or_default(), DEFAULT_TIMEOUT));
        if microseconds(had) != microseconds(wanted) {
            changes.push(change(Impact::Safe).changed(path, had, wanted));
        }
    }

    let capacity =
        Some(live.max_concurrent_requests).filter(|&n| n > 0).unwrap_or(DEFAULT_CAPACITY);
    if let Some(wanted) = body.max_concurrent_requests.filter(|&wanted| wanted != capacity) {
        // Civo rebuilds the load balancer for this.
        changes.push(change(Impact::Disruptive).changed(
            "max_concurrent_requests",
            &capacity,
            &wanted,
        ));
    }
    changes
}

fn backend_differences(
    live: &Balancer,
    body: &BalancerBody,
    service: &Service,
    observed: &Observed,
) -> Vec<Change> {
    backends::differences(
        &target(&live.name),
        &live.backends,
        &body.backends,
        service,
        &observed.node_ips,
    )
}

fn move_reserved_ip(plan: &mut Plan<Step>, live: &Balancer, observed: &Observed) {
    let change = || Change::update(&target(&live.name), Impact::Disruptive);
    let wanted = observed.reserved_ip.as_ref();
    if let Some(held) =
        reserved_ip::held_by(live).filter(|held| wanted.is_none_or(|ip| ip.id != held.id))
    {
        plan.memo =
            Memo { id: Some(live.id.clone()), released_ip: Some(held.ip.clone()), creating: None }
                .write();
        let change = change().removed("reserved_ip", &held.ip);
        plan.push(Step::Unassign(held), [change]);
    }
    if let Some(ip) = wanted.filter(|ip| ip.assigned_to.id != live.id) {
        plan.push(Step::Assign(ip.clone()), [change().added("reserved_ip", &ip.ip)]);
    }
}
