//! Says how a load balancer stands: its address, its identity, or what it waits for.

use std::time::Duration;

use wasm_ccm_sdk::{Error, Goal, Ingress, Member, Outcome, Report};

use crate::annotations::{BALANCER_ID, BALANCER_NAME, CLUSTER_ID};
use crate::memo::Memo;
use crate::wire::Balancer;
use crate::{Observed, Spec};

/// The host stretches this while a wait goes on.
const FIRST_POLL: Duration = Duration::from_millis(250);

pub fn report(member: &Member<Spec>, observed: &Observed) -> Report {
    let mut report = Report::new(Outcome::Done);
    let identity_keys =
        [BALANCER_ID.key(), BALANCER_NAME.key(), CLUSTER_ID.key()].map(str::to_owned);
    let Some(balancer) = &observed.balancer else {
        report.resources = Some(Vec::new());
        if matches!(member.goal, Goal::Delete) {
            report.annotations = identity_keys.map(|key| (key, None)).into();
        }
        return report;
    };

    let identity =
        [&balancer.id, &balancer.name, &balancer.cluster_id].map(|value| Some(value.clone()));
    report.annotations = identity_keys.into_iter().zip(identity).collect();
    report.resources = Some(vec![balancer.id.clone()]);
    let mut memo = Memo { id: Some(balancer.id.clone()), creating: None, ..observed.memo.clone() };

    if let Goal::Serve(_) = member.goal {
        match awaited(balancer, observed) {
            Some(what) => report.outcome = Outcome::Stopped(Error::wait(what, FIRST_POLL)),
            None => {
                memo.released_ip = None;
                report.ingress = Some(vec![ingress(balancer)]);
            }
        }
    }
    report.memo = memo.write();
    report
}

/// Publishing early would send clients to an address that is about to go.
fn awaited(balancer: &Balancer, observed: &Observed) -> Option<String> {
    let address = &balancer.public_ip;
    if balancer.state != "available" || address.is_empty() {
        return Some("waiting for the load balancer to become available".to_owned());
    }
    match (&observed.reserved_ip, &observed.memo.released_ip) {
        (Some(wanted), _) if wanted.ip != *address => {
            Some(format!("waiting for the load balancer to take the address {}", wanted.ip))
        }
        (None, Some(released)) if released == address => {
            Some(format!("waiting for the load balancer to give up the address {released}"))
        }
        _ => None,
    }
}

/// With an IP in the status, in-cluster clients would skip the load balancer and its PROXY header.
fn ingress(balancer: &Balancer) -> Ingress {
    Ingress {
        ip: balancer.enable_proxy_protocol.is_empty().then(|| balancer.public_ip.clone()),
        hostname: Some(balancer.hostname()),
        proxied: false,
    }
}
