//! Finds the reserved IP that a Service names, and never takes it from another holder.

use wasm_ccm_sdk::{Error, Result};

use crate::annotations;
use crate::api::Api;
use crate::wire::{Balancer, Holder, ReservedIp};

/// Gives the IP once it is the load balancer's, or is free and locked for this pass.
pub fn claim(wanted: &str, balancer: Option<&Balancer>, api: &Api) -> Result<ReservedIp> {
    if let Some(held) = balancer.and_then(held_by).filter(|held| is_named(held, wanted)) {
        return Ok(held);
    }
    let problem =
        |text: String| Error::Input(format!("{}: {text}", annotations::RESERVED_IP.key()));
    let mut named = api.reserved_ips()?;
    named.retain(|ip| is_named(ip, wanted));
    let id = match named.as_slice() {
        [ip] => &ip.id,
        [] => {
            return Err(problem(format!("no reserved IP has the address, name or ID {wanted:?}")));
        }
        _ => {
            return Err(problem(format!(
                "several reserved IPs are named {wanted:?}: use the address"
            )));
        }
    };

    // Assigning an IP that is in use moves it at once, so two Services must not race for it.
    api.cloud.lock_exclusive(id);
    let ip = api.reserved_ip(id)?;
    let holder = &ip.assigned_to;
    let available = holder.id.is_empty()
        || balancer.is_some_and(|balancer| balancer.id == holder.id)
        || (holder.kind == "loadbalancer" && api.balancer(&holder.id)?.is_none());
    if !available {
        return Err(problem(format!(
            "reserved IP {} is held by {} {:?}: release it there, or name another",
            ip.ip, holder.kind, holder.name
        )));
    }
    Ok(ip)
}

pub fn held_by(balancer: &Balancer) -> Option<ReservedIp> {
    (!balancer.reserved_ip_id.is_empty()).then(|| ReservedIp {
        id: balancer.reserved_ip_id.clone(),
        name: balancer.reserved_ip_name.clone(),
        ip: balancer.reserved_ip.clone(),
        assigned_to: Holder { id: balancer.id.clone(), ..Holder::default() },
    })
}

fn is_named(ip: &ReservedIp, wanted: &str) -> bool {
    ip.ip == wanted || ip.name == wanted || ip.id.eq_ignore_ascii_case(wanted)
}
