//! What Compute checks and fills in on a write.

use serde_json::{Value, json};

use super::errors::{Checked, Problem, require};
use super::project::{Compute, LINK_PREFIX, last, link, parent};
use crate::objects::merged;

/// Fields that link to a resource which must exist, and which they then keep from being deleted.
const REFERENCES: [&str; 6] =
    ["network", "subnetwork", "target", "backendService", "healthChecks", "group"];
const INSTANCE_LINKS: [&str; 3] = ["instances", "instance", "nextHopInstance"];

pub(super) fn array(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn path_of(link: &Value) -> &str {
    link.as_str().unwrap_or_default().trim_start_matches(LINK_PREFIX)
}

fn mentions(value: &Value, link: &str) -> bool {
    match value {
        Value::Object(fields) => {
            fields.iter().any(|(name, field)| name != "selfLink" && mentions(field, link))
        }
        Value::Array(items) => items.iter().any(|item| mentions(item, link)),
        _ => value == link,
    }
}

impl Compute {
    pub(super) fn change(&mut self, verb: &str, path: &str, mut body: Value) -> Checked {
        let live = match verb {
            "insert" if self.resources.contains_key(path) => return Err(Problem::exists(path)),
            "insert" => Value::Null,
            _ => self.get(path)?,
        };
        if self.held_by(path).is_some() {
            return Err(Problem::not_ready(path));
        }
        self.resolve_links(path, "", &mut body)?;
        let named = || {
            array(&body["instances"])
                .iter()
                .map(|item| item["instance"].clone())
                .collect::<Vec<_>>()
        };
        let mut resource = match verb {
            "delete" => {
                return self.user_of(path).map_or(Ok(()), |user| Err(Problem::in_use(path, user)));
            }
            "addInstances" | "removeInstances" => {
                return self.change_members(path, verb == "addInstances", &named());
            }
            "addInstance" | "removeInstance" => {
                require(named().len() <= 1000, &body, "instances", "Too many.")?;
                let mut instances = array(&live["instances"]).to_vec();
                instances.retain(|instance| !named().contains(instance));
                instances.extend(named().into_iter().filter(|_| verb == "addInstance"));
                merged(live, json!({"instances": instances}))
            }
            "patch" => merged(live, body),
            "update" if live["fingerprint"] != body["fingerprint"] => {
                return Err(Problem::new(
                    412,
                    "conditionNotMet",
                    "CONDITION_NOT_MET",
                    "Invalid fingerprint.".to_owned(),
                ));
            }
            _ => {
                require(array(&body["instances"]).len() <= 200, &body, "instances", "Too many.")?;
                body
            }
        };
        resource.as_object_mut().unwrap().retain(|_, field| *field != json!([]) && *field != "");
        let resource = self.complete(path, resource)?;
        self.put(path, resource);
        Ok(())
    }

    fn user_of(&self, path: &str) -> Option<&String> {
        let link = link(path);
        self.resources.iter().find(|(_, resource)| mentions(resource, &link)).map(|(user, _)| user)
    }

    /// Takes full and partial links, and stores them in full on Google's own host.
    fn resolve_links(&self, owner: &str, field: &str, value: &mut Value) -> Checked {
        match value {
            Value::Object(fields) => fields
                .iter_mut()
                .try_for_each(|(name, field)| self.resolve_links(owner, name, field)),
            Value::Array(items) => {
                items.iter_mut().try_for_each(|item| self.resolve_links(owner, field, item))
            }
            Value::String(text)
                if REFERENCES.contains(&field) || INSTANCE_LINKS.contains(&field) =>
            {
                let partial = text.trim_start_matches('/');
                let path = match text.split_once("projects/") {
                    Some((_, rest)) => format!("projects/{rest}"),
                    None if ["global/", "regions/", "zones/"]
                        .iter()
                        .any(|scope| partial.starts_with(scope)) =>
                    {
                        format!("projects/{}/{partial}", owner.split('/').nth(1).unwrap())
                    }
                    None => return Err(Problem::invalid(field, value, "The URL is malformed.")),
                };
                if REFERENCES.contains(&field) {
                    self.get(&path)?;
                    if matches!(self.held_by(&path), Some("insert" | "delete")) {
                        return Err(Problem::not_ready(&path));
                    }
                }
                *text = link(&path);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn complete(&mut self, path: &str, mut resource: Value) -> Checked<Value> {
        let defaults = match last(parent(path)) {
            "addresses" => return self.complete_address(path, resource),
            "forwardingRules" => return self.complete_rule(resource),
            "targetPools" => {
                let checks = array(&resource["healthChecks"]);
                let is_legacy = checks.len() <= 1
                    && checks.iter().all(|check| path_of(check).contains("/httpHealthChecks/"));
                require(
                    is_legacy,
                    &resource,
                    "healthChecks",
                    "A pool takes one legacy HTTP check.",
                )?;
                let zones = format!("/zones/{}-", last(parent(parent(path))));
                let in_region = array(&resource["instances"])
                    .iter()
                    .all(|instance| path_of(instance).contains(&zones));
                require(in_region, &resource, "instances", "They must be in the pool's region.")?;
                json!({"sessionAffinity": "NONE"})
            }
            "backendServices" => {
                let rule = self.user_of(path).map(|rule| &self.resources[rule]);
                require(
                    rule.is_none_or(|rule| rule["IPProtocol"] == resource["protocol"]),
                    &resource,
                    "protocol",
                    "A rule uses another.",
                )?;
                require(
                    array(&resource["healthChecks"]).len() == 1,
                    &resource,
                    "healthChecks",
                    "One is needed.",
                )?;
                for backend in
                    resource.get_mut("backends").and_then(Value::as_array_mut).into_iter().flatten()
                {
                    backend["balancingMode"] = "CONNECTION".into();
                }
                resource["fingerprint"] = format!("{:08x}", self.counter).into();
                json!({"sessionAffinity": "NONE", "timeoutSec": 30})
            }
            "firewalls" => {
                let families = array(&resource["sourceRanges"])
                    .iter()
                    .map(|range| range.as_str().unwrap().contains(':'));
                require(
                    families.collect::<std::collections::HashSet<_>>().len() <= 1,
                    &resource,
                    "sourceRanges",
                    "Mixed families.",
                )?;
                for field in ["allowed", "denied"] {
                    for rule in
                        resource.get_mut(field).and_then(Value::as_array_mut).into_iter().flatten()
                    {
                        require(array(&rule["ports"]).len() <= 100, rule, "ports", "Too many.")?;
                        rule["IPProtocol"] =
                            rule["IPProtocol"].as_str().unwrap().to_lowercase().into();
                    }
                }
                let destinations = array(&resource["destinationRanges"]).iter();
                let are_ips = destinations
                    .map(|range| range.as_str().unwrap().split('/').next().unwrap())
                    .all(|ip| ip.parse::<std::net::IpAddr>().is_ok());
                require(are_ips, &resource, "destinationRanges", "Must be a CIDR address range.")?;
                json!({"priority": 1000, "direction": "INGRESS", "disabled": false})
            }
            _ => json!({}),
        };
        Ok(merged(defaults, resource))
    }

    fn change_members(&mut self, group: &str, adds: bool, instances: &[Value]) -> Checked {
        let mut members = self.members.get(group).cloned().unwrap_or_default();
        for instance in instances.iter().map(path_of) {
            members.retain(|member| member != instance);
            if !adds {
                continue;
            }
            let subnet = |path: &str| {
                self.get(path).map(|it| it["networkInterfaces"][0]["subnetwork"].clone())
            };
            let (own, first) =
                (subnet(instance)?, members.first().and_then(|first| subnet(first).ok()));
            let is_balanced = |(other, its): (&String, &Vec<String>)| {
                other != group
                    && its.iter().any(|it| it == instance)
                    && self.user_of(other).is_some()
            };
            let (reason, code, why) = match () {
                () if parent(parent(instance)) != parent(parent(group)) => {
                    ("invalid", "INVALID_USAGE", "it is in another zone")
                }
                () if first.is_some_and(|first| first != own) => {
                    ("wrongSubnetwork", "WRONG_SUBNETWORK", "it is in another subnetwork")
                }
                () if self.members.iter().any(is_balanced) => (
                    "instanceInMultipleLoadBalancedIgs",
                    "INSTANCE_IN_MULTIPLE_LOAD_BALANCED_IGS",
                    "it may be in one load-balanced group",
                ),
                () => {
                    members.push(instance.to_owned());
                    continue;
                }
            };
            return Err(Problem::new(
                400,
                reason,
                code,
                format!("Validation failed for instance '{instance}': {why}."),
            ));
        }
        members.sort();
        self.members.insert(group.to_owned(), members);
        Ok(())
    }
}
