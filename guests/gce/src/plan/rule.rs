//! The forwarding rule, which cannot be changed in place, and the address that outlives it.

use serde_json::Value;
use wasm_ccm_sdk::{Impact, Service};

use super::{Planner, Stage};
use crate::json::{object, set, text, text_or, texts};
use crate::observe::is_internal;
use crate::paths::of_link;

impl Planner<'_> {
    /// `must_go` says that what the rule points at cannot change under it.
    pub(super) fn rule(&mut self, wanted: &Value, must_go: bool, service: &Service) {
        let names = &self.observed.names;
        let (path, address_path) = (names.rule(), names.address());
        let (live, held) = (self.observed.rule(), self.observed.get(&address_path));
        let differing =
            if live.is_null() { Vec::new() } else { differing_fields(live, wanted, service) };
        self.replaces_rule = !live.is_null() && (must_go || !differing.is_empty());

        let current = live["IPAddress"]
            .as_str()
            .filter(|_| !self.replaces_rule || can_take_ip(wanted, live, is_internal(live)));
        let reserved = held["address"]
            .as_str()
            .filter(|_| can_take_ip(wanted, held, held["addressType"] == "INTERNAL"));
        let ip = wanted["IPAddress"].as_str().or(current).or(reserved);
        if let Some(ip) = ip {
            ip.clone_into(&mut self.address);
        }

        let is_held = reserved.is_some() && reserved == ip;
        // A new external address is a user's Address. A new internal one is reserved to prove it
        // free while the old rule still serves.
        let must_hold = self.replaces_rule
            && !is_held
            && ip.is_some()
            && (ip == current || is_internal(wanted));
        let must_hold = must_hold && !(is_internal(wanted) && self.observed.is_legacy_network);
        if !held.is_null() && !is_held {
            self.delete(
                Stage::Clear,
                &address_path,
                if live.is_null() { Impact::Disruptive } else { Impact::Safe },
            );
        }
        if must_hold {
            self.insert(Stage::Prepare, &address_path, &address_for(wanted, &self.address));
        }
        if self.replaces_rule {
            self.drop_for(Stage::DropRule, &path, wanted, &differing);
        }
        if self.replaces_rule || live.is_null() {
            let mut body = wanted.clone();
            if let Some(ip) = ip {
                body["IPAddress"] = ip.into();
            }
            self.insert(Stage::Rule, &path, &body);
        }
        if is_held || must_hold {
            // With the rule using it, this makes the IP ephemeral again and does not free it.
            self.delete(Stage::Firewalls, &address_path, Impact::Safe);
        }
    }
}

fn tier(resource: &Value) -> &str {
    text_or(&resource["networkTier"], "PREMIUM")
}

fn same_subnet(wanted: &Value, existing: &Value) -> bool {
    wanted["subnetwork"].is_null()
        || of_link(text(&wanted["subnetwork"])) == of_link(text(&existing["subnetwork"]))
}

/// Whether the IP of an existing rule or Address can serve the wanted rule.
fn can_take_ip(wanted: &Value, holder: &Value, holder_is_internal: bool) -> bool {
    is_internal(wanted) == holder_is_internal
        && if holder_is_internal {
            same_subnet(wanted, holder)
        } else {
            tier(wanted) == tier(holder)
        }
}

fn address_for(rule: &Value, ip: &str) -> Value {
    let internal = is_internal(rule);
    object(&[
        ("name", rule["name"].clone()),
        ("description", rule["description"].clone()),
        ("address", ip.into()),
        ("addressType", internal.then_some("INTERNAL").into()),
        ("subnetwork", rule["subnetwork"].clone()),
        ("networkTier", (!internal).then(|| tier(rule)).into()),
    ])
}

fn differing_fields(live: &Value, wanted: &Value, service: &Service) -> Vec<&'static str> {
    if is_internal(live) != is_internal(wanted) {
        return vec!["loadBalancingScheme"];
    }
    let link = |rule: &Value, field: &str| of_link(text(&rule[field])).to_owned();
    let differs_in_link = |field| link(live, field) != link(wanted, field);
    let differs_in_flag = |field: &str| (live[field] == true) != (wanted[field] == true);
    let ports: Vec<_> = service.ports.iter().map(|port| port.port.to_string()).collect();
    // For a time, an opt-in flag of Google's controller listed the ports of external rules.
    let lists_the_ports = set(texts(&live["ports"])) == set(ports.iter().map(String::as_str));
    let fields = [
        ("IPAddress", wanted["IPAddress"].is_string() && live["IPAddress"] != wanted["IPAddress"]),
        ("IPProtocol", text_or(&live["IPProtocol"], "TCP") != wanted["IPProtocol"]),
        (
            "portRange",
            !is_internal(live) && !lists_the_ports && live["portRange"] != wanted["portRange"],
        ),
        ("ports", wanted["ports"].is_array() && !lists_the_ports),
        ("allPorts", differs_in_flag("allPorts")),
        ("allowGlobalAccess", differs_in_flag("allowGlobalAccess")),
        ("target", differs_in_link("target")),
        ("backendService", differs_in_link("backendService")),
        ("subnetwork", !same_subnet(wanted, live)),
        ("networkTier", !is_internal(live) && tier(live) != tier(wanted)),
    ];
    fields.into_iter().filter_map(|(field, differs)| differs.then_some(field)).collect()
}
