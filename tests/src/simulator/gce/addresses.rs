//! Addresses and forwarding rules. An IP is held only by one of these: once neither has it, it
//! cannot be had again.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde_json::{Value, json};

use super::constraints::{array, path_of};
use super::errors::{Checked, Problem, require};
use super::project::{Compute, last, link, parent};
use super::{PROJECT, REGION};
use crate::objects::merged;

fn port_span(rule: &Value) -> (u16, u16) {
    let range = rule["portRange"].as_str().unwrap_or("0-65535");
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    (first.parse().unwrap(), last.parse().unwrap())
}

impl Compute {
    pub(super) fn with_users(&self, address: Value) -> Value {
        let users: Vec<_> = self
            .holders("forwardingRules", "IPAddress", &address["address"])
            .map(|rule| &rule["selfLink"])
            .collect();
        let status = if users.is_empty() {
            json!({"status": "RESERVED"})
        } else {
            json!({"status": "IN_USE", "users": users})
        };
        merged(address, status)
    }

    pub(super) fn complete_address(&mut self, path: &str, address: Value) -> Checked<Value> {
        let internal = address["addressType"] == "INTERNAL";
        let tier = if internal { "PREMIUM" } else { self.default_tier };
        let mut address = merged(json!({"addressType": "EXTERNAL", "networkTier": tier}), address);
        if self.holders("addresses", "address", &address["address"]).next().is_some() {
            return Err(if internal {
                Problem::exists(path)
            } else {
                Problem::invalid("address", &address["address"], "Already reserved.")
            });
        }
        if internal {
            self.place_in_subnet(&mut address, "address")?;
        } else if address["address"].is_null() {
            address["address"] = self.new_external_ip();
        } else {
            let rule = self.holders("forwardingRules", "IPAddress", &address["address"]).next();
            require(
                rule.is_some(),
                &address,
                "address",
                "Specified IP address is not allocated to the project.",
            )?;
            require(
                rule.unwrap()["networkTier"] == address["networkTier"],
                &address,
                "networkTier",
                "The IP has another.",
            )?;
        }
        Ok(address)
    }

    pub(super) fn complete_rule(&mut self, rule: Value) -> Checked<Value> {
        let defaults = json!({"loadBalancingScheme": "EXTERNAL", "IPProtocol": "TCP", "networkTier": self.default_tier});
        let mut rule = merged(defaults, rule);
        let port_fields =
            ["portRange", "ports", "allPorts"].iter().filter(|&&field| !rule[field].is_null());
        require(
            port_fields.count() == 1 && array(&rule["ports"]).len() <= 5,
            &rule,
            "ports",
            "One kind of ports, at most 5.",
        )?;
        let reserved = self.holders("addresses", "address", &rule["IPAddress"]).next().cloned();
        let sharers: Vec<_> =
            self.holders("forwardingRules", "IPAddress", &rule["IPAddress"]).cloned().collect();

        if rule["loadBalancingScheme"] == "INTERNAL" {
            require(
                rule["networkTier"] == "PREMIUM",
                &rule,
                "networkTier",
                "Internal rules are PREMIUM.",
            )?;
            let service = self.get(path_of(&rule["backendService"]))?;
            require(
                service["protocol"] == rule["IPProtocol"],
                &rule,
                "IPProtocol",
                "The backend service has another.",
            )?;
            let is_shared =
                reserved.is_some_and(|address| address["purpose"] == "SHARED_LOADBALANCER_VIP");
            require(sharers.is_empty() || is_shared, &rule, "IPAddress", "It is in use.")?;
            self.place_in_subnet(&mut rule, "IPAddress")?;
            return Ok(rule);
        }
        require(
            rule["ports"].is_null() || rule["target"].is_null(),
            &rule,
            "ports",
            "Not for target pools.",
        )?;
        if rule["IPAddress"].is_null() {
            rule["IPAddress"] = self.new_external_ip();
            return Ok(rule);
        }
        require(
            reserved.is_some(),
            &rule,
            "IPAddress",
            "The specified external IP address was not found.",
        )?;
        require(
            reserved.unwrap()["networkTier"] == rule["networkTier"],
            &rule,
            "networkTier",
            "The Address has another.",
        )?;
        let (first, last) = port_span(&rule);
        let clashes = |other: &Value| {
            other["IPProtocol"] == rule["IPProtocol"]
                && port_span(other).0 <= last
                && first <= port_span(other).1
        };
        require(!sharers.iter().any(clashes), &rule, "IPAddress", "It is in use on these ports.")?;
        Ok(rule)
    }

    fn holders<'a>(
        &'a self,
        kind: &'a str,
        field: &'a str,
        ip: &Value,
    ) -> impl Iterator<Item = &'a Value> + use<'a> {
        let ip = ip.clone();
        let holds = move |(path, it): &(&String, &Value)| {
            ip.is_string() && last(parent(path)) == kind && it[field] == ip
        };
        self.resources.iter().filter(holds).map(|(_, resource)| resource)
    }

    fn place_in_subnet(&mut self, resource: &mut Value, field: &str) -> Checked {
        if resource["subnetwork"].is_null() {
            let is_automatic = resource["network"].is_null()
                || self.get(path_of(&resource["network"]))?["autoCreateSubnetworks"] == true;
            require(is_automatic, resource, "subnetwork", "A custom-mode network needs one.")?;
            resource["subnetwork"] =
                link(&format!("projects/{PROJECT}/regions/{REGION}/subnetworks/default")).into();
        }
        let range: Ipv4Net = self.get(path_of(&resource["subnetwork"]))?["ipCidrRange"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap();
        if resource[field].is_null() {
            self.counter += 1;
            let hosts =
                range.hosts().cycle().skip(self.counter as usize).map(|ip| json!(ip.to_string()));
            let is_free = |ip: &Value| {
                self.holders("addresses", "address", ip)
                    .chain(self.holders("forwardingRules", "IPAddress", ip))
                    .next()
                    .is_none()
            };
            resource[field] = hosts.take(4096).find(is_free).unwrap();
        }
        let ip = resource[field].as_str().unwrap().parse::<Ipv4Addr>();
        require(
            ip.is_ok_and(|ip| range.contains(&ip)),
            resource,
            field,
            "It is outside the subnetwork.",
        )
    }

    /// From the range that is set aside for benchmarks.
    fn new_external_ip(&mut self) -> Value {
        self.counter += 1;
        Ipv4Addr::from_bits(Ipv4Addr::new(198, 18, 0, 0).to_bits() + self.counter)
            .to_string()
            .into()
    }
}
