//! The resources of the simulated projects, and the operations that change them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::errors::{Checked, Problem};
use super::tokens::Tokens;
use super::{HOST_PROJECT, PROJECT, REGION, ZONES};
use crate::objects::merged;

pub(super) const LINK_PREFIX: &str = "https://www.googleapis.com/compute/v1/";

pub struct Compute {
    /// How long an operation takes.
    pub delay: Duration,
    pub page_size: usize,
    /// Whether a refused write is HTTP 200 with a failed operation.
    pub refuses_in_operations: bool,
    /// A write whose `VERB path` holds this text fails for want of quota, inside its operation.
    pub out_of_quota: Option<String>,
    pub forbids_firewall_writes: bool,
    pub default_tier: &'static str,
    pub tokens: Tokens,
    /// By path, from `projects` on.
    pub resources: BTreeMap<String, Value>,
    /// The instances of each group.
    pub members: BTreeMap<String, Vec<String>>,
    pub(super) operations: Vec<Operation>,
    pub(super) violations: Vec<String>,
    pub(super) counter: u32,
}

pub(super) struct Operation {
    pub path: String,
    pub request_id: Option<String>,
    target: String,
    verb: String,
    problem: Option<Problem>,
    pub ends: Instant,
    ended: bool,
}

pub(super) fn link(path: &str) -> String {
    format!("{LINK_PREFIX}{path}")
}

pub(super) fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

pub(super) fn last(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}

impl Compute {
    pub(super) fn new() -> Self {
        let mut compute = Self {
            delay: Duration::from_millis(30),
            page_size: 500,
            refuses_in_operations: false,
            out_of_quota: None,
            forbids_firewall_writes: false,
            default_tier: "PREMIUM",
            tokens: Tokens::new(),
            resources: BTreeMap::new(),
            members: BTreeMap::new(),
            operations: Vec::new(),
            violations: Vec::new(),
            counter: 0,
        };
        for zone in ZONES.iter().chain(&["europe-west3-c"]) {
            let region = link(&format!("projects/{PROJECT}/regions/{}", &zone[..zone.len() - 2]));
            compute.put(
                &format!("projects/{PROJECT}/zones/{zone}"),
                json!({"region": region, "status": "UP"}),
            );
        }
        for (project, network, subnets) in [
            (PROJECT, "default", &[("default", "10.128.0.0/20"), ("vips", "10.10.0.0/24")][..]),
            (HOST_PROJECT, "shared", &[("nodes", "10.20.0.0/20")]),
        ] {
            let path = format!("projects/{project}/global/networks/{network}");
            compute.put(&path, json!({"autoCreateSubnetworks": network == "default"}));
            for (name, range) in subnets {
                let subnet = json!({"network": link(&path), "ipCidrRange": range});
                compute.put(
                    &format!("projects/{project}/regions/{REGION}/subnetworks/{name}"),
                    subnet,
                );
            }
        }
        compute
    }

    /// Gives its internal IP.
    pub fn add_instance(&mut self, zone: &str, name: &str, overlay: Value) -> String {
        let count = self.resources.keys().filter(|path| path.contains("/instances/")).count() + 2;
        let ip = format!("10.128.{}.{}", 8 + count / 250, count % 250);
        let interface = json!({
            "name": "nic0", "networkIP": ip, "accessConfigs": [{"type": "ONE_TO_ONE_NAT"}],
            "subnetwork": link(&format!("projects/{PROJECT}/regions/{REGION}/subnetworks/default")),
        });
        let zone = format!("projects/{PROJECT}/zones/{zone}");
        let instance = json!({
            "zone": link(&zone), "status": "RUNNING", "machineType": link(&format!("{zone}/machineTypes/e2-medium")),
            "tags": {"items": ["node"]}, "networkInterfaces": [interface],
            "metadata": {"items": [{"key": "kube-env", "value": "kubelet-key"}]},
        });
        self.put(&format!("{zone}/instances/{name}"), merged(instance, overlay));
        ip
    }

    /// Stores a resource with no checks.
    pub fn put(&mut self, path: &str, resource: Value) {
        self.counter += 1;
        let identity =
            json!({"id": self.counter.to_string(), "name": last(path), "selfLink": link(path)});
        self.resources.insert(path.to_owned(), merged(resource, identity));
    }

    pub(super) fn get(&self, path: &str) -> Checked<Value> {
        let resource = self.resources.get(path).ok_or_else(|| Problem::not_found(path))?.clone();
        Ok(if last(parent(path)) == "addresses" { self.with_users(resource) } else { resource })
    }

    pub(super) fn list(&self, collection: &str) -> Vec<Value> {
        if last(collection) == "operations" {
            return self
                .operations
                .iter()
                .filter(|it| parent(&it.path) == collection)
                .map(Operation::show)
                .collect();
        }
        let paths = self
            .resources
            .range(format!("{collection}/")..format!("{collection}0"))
            .map(|(path, _)| path);
        paths
            .filter(|path| parent(path) == collection)
            .map(|path| self.get(path).unwrap())
            .collect()
    }

    /// `verb` is `insert`, `delete`, `update`, `patch` or a method's name.
    pub(super) fn write(
        &mut self,
        verb: &str,
        target: &str,
        body: Value,
        request_id: Option<&String>,
    ) -> Checked<Value> {
        if let Some(first) = self
            .operations
            .iter()
            .find(|it| request_id.is_some() && it.request_id.as_ref() == request_id)
        {
            return Ok(first.show());
        }
        if self.forbids_firewall_writes && target.contains("/firewalls/") {
            let message = format!("Required 'compute.firewalls.{verb}' permission for '{target}'");
            return Err(Problem::new(403, "forbidden", "PERMISSIONS_ERROR", message));
        }
        let problem = match &self.out_of_quota {
            Some(text) if format!("{verb} {target}").contains(text) => Some(Problem::new(
                403,
                "quotaExceeded",
                "QUOTA_EXCEEDED",
                "Quota exceeded.  Limit: 0.0".to_owned(),
            )),
            _ => match self.change(verb, target, body) {
                Err(problem) if !self.refuses_in_operations || problem.status == 404 => {
                    return Err(problem);
                }
                result => result.err(),
            },
        };
        self.operations.push(Operation {
            path: format!(
                "{}/operations/operation-{}",
                parent(parent(target)),
                self.operations.len()
            ),
            request_id: request_id.cloned(),
            target: target.to_owned(),
            verb: verb.to_owned(),
            problem,
            ends: Instant::now() + self.delay,
            ended: false,
        });
        Ok(self.operations.last().unwrap().show())
    }

    pub(super) fn finish_due_operations(&mut self) {
        for operation in
            self.operations.iter_mut().filter(|it| !it.ended && it.ends <= Instant::now())
        {
            operation.ended = true;
            if operation.verb == "delete" && operation.problem.is_none() {
                self.resources.remove(&operation.target);
                self.members.remove(&operation.target);
            }
        }
    }

    /// The verb of the operation that holds the resource now.
    pub(super) fn held_by(&self, path: &str) -> Option<&str> {
        let mut running = self.operations.iter().filter(|it| !it.ended && it.problem.is_none());
        running.find(|it| it.target == path).map(|it| it.verb.as_str())
    }
}

impl Operation {
    pub(super) fn show(&self) -> Value {
        let shown = json!({
            "name": last(&self.path), "selfLink": link(&self.path), "operationType": self.verb,
            "targetLink": link(&self.target), "status": if self.ended { "DONE" } else { "RUNNING" },
        });
        let failure = self.problem.as_ref().filter(|_| self.ended).map_or(json!({}), |problem| {
            let errors = json!([{"code": problem.code, "message": problem.message}]);
            json!({"httpErrorStatusCode": problem.status, "httpErrorMessage": "FAILED", "error": {"errors": errors}})
        });
        merged(merged(shown, failure), json!({"clientOperationId": self.request_id}))
    }
}
