//! Civo's API calls, and what their failures mean.

use wasm_ccm_sdk::{Cloud, Context, Error, Request, Response, Result};

use crate::settings;
use crate::wire::{
    Balancer, BalancerBody, Failure, Firewall, Instance, IpAction, KubernetesCluster, ReservedIp,
    ReservedIpPage,
};

/// The only proof that a load balancer does not exist. A bare 404 may come from a proxy.
const BALANCER_NOT_FOUND: &str = "database_loadbalancer_not_found";

/// Failures that go away only when someone changes the Service or the account.
const INPUT_FAILURES: [&str; 6] = [
    "database_firewall_not_found",
    "database_ip_find",
    "database_cannot_move_ip",
    "parameter_name_invalid",
    "parameter_value_missing",
    "quota_limit_reached",
];

pub struct Api<'a> {
    pub cloud: &'a dyn Cloud,
    pub region: String,
    pub cluster_id: String,
}

impl<'a> Api<'a> {
    pub fn new(context: Context<'a>) -> Self {
        Self {
            cloud: context.cloud,
            region: context.cluster.setting_or_placeholder(settings::REGION.key),
            cluster_id: context.cluster.setting_or_placeholder(settings::CLUSTER_ID.key),
        }
    }

    pub fn cluster(&self) -> Result<KubernetesCluster> {
        self.get("read the cluster", &["kubernetes", "clusters", &self.cluster_id])?.json()
    }

    pub fn instances(&self) -> Result<Vec<Instance>> {
        let path = ["kubernetes", "clusters", &self.cluster_id, "instances"];
        self.get("list the instances", &path)?.json()
    }

    pub fn firewalls(&self) -> Result<Vec<Firewall>> {
        self.get("list the firewalls", &["firewalls"])?.json()
    }

    pub fn list_balancers(&self) -> Result<Response> {
        self.get("list the load balancers", &["loadbalancers"])
    }

    pub fn balancer(&self, id_or_name: &str) -> Result<Option<Balancer>> {
        let response = self.cloud.send(self.request("GET", &["loadbalancers", id_or_name]))?;
        if proves_absence(&response) {
            return Ok(None);
        }
        accepted("read the load balancer", response)?.json().map(Some)
    }

    pub fn create_balancer(&self, body: &BalancerBody) -> Result<Balancer> {
        let request = self.request("POST", &["loadbalancers"]).json(body);
        accepted("create the load balancer", self.cloud.send(request)?)?.json()
    }

    pub fn update_balancer(&self, id: &str, body: &BalancerBody) -> Result<Balancer> {
        let request = self.request("PUT", &["loadbalancers", id]).json(body);
        accepted("update the load balancer", self.cloud.send(request)?)?.json()
    }

    pub fn delete_balancer(&self, id: &str) -> Result<()> {
        let response = self.cloud.send(self.request("DELETE", &["loadbalancers", id]))?;
        if !proves_absence(&response) {
            accepted("delete the load balancer", response)?;
        }
        Ok(())
    }

    pub fn reserved_ips(&self) -> Result<Vec<ReservedIp>> {
        let page = |number: u32| {
            self.request("GET", &["ips"])
                .query("page", &number.to_string())
                .query("per_page", "100")
        };
        let read = |reply| accepted("list the reserved IPs", reply)?.json::<ReservedIpPage>();
        let ReservedIpPage { pages, mut items } = read(self.cloud.send(page(1))?)?;
        for reply in self.cloud.send_all(&(2..=pages).map(page).collect::<Vec<_>>()) {
            items.extend(read(reply?)?.items);
        }
        Ok(items)
    }

    pub fn reserved_ip(&self, id: &str) -> Result<ReservedIp> {
        self.get("read the reserved IP", &["ips", id])?.json()
    }

    pub fn assign_ip(&self, ip_id: &str, balancer_id: &str) -> Result<()> {
        self.act_on_ip(ip_id, "assign", balancer_id, "loadbalancer")
    }

    pub fn unassign_ip(&self, ip_id: &str) -> Result<()> {
        self.act_on_ip(ip_id, "unassign", "", "")
    }

    fn act_on_ip(
        &self,
        ip_id: &str,
        action: &str,
        holder_id: &str,
        holder_kind: &str,
    ) -> Result<()> {
        let body = IpAction {
            action,
            assign_to_id: holder_id,
            assign_to_type: holder_kind,
            region: &self.region,
        };
        let request = self.request("POST", &["ips", ip_id, "actions"]).json(&body);
        accepted(&format!("{action} the reserved IP"), self.cloud.send(request)?).map(drop)
    }

    fn get(&self, purpose: &str, path: &[&str]) -> Result<Response> {
        accepted(purpose, self.cloud.send(self.request("GET", path))?)
    }

    fn request(&self, method: &str, path: &[&str]) -> Request {
        Request::new("api", method, &[&["v2"], path].concat()).query("region", &self.region)
    }
}

fn failure(response: &Response) -> Failure {
    response.json().unwrap_or_default()
}

fn proves_absence(response: &Response) -> bool {
    !response.is_success() && failure(response).code == BALANCER_NOT_FOUND
}

fn accepted(purpose: &str, response: Response) -> Result<Response> {
    if response.is_success() {
        return Ok(response);
    }
    let Failure { code, reason, details } = failure(&response);
    let cause = match code.as_str() {
        "" => response.body.chars().take(200).collect(),
        code => format!("{code}: {reason} {details}"),
    };
    let message = format!("could not {purpose}: HTTP {}: {}", response.status, cause.trim());
    if INPUT_FAILURES.contains(&code.as_str()) || matches!(response.status, 400 | 422) {
        return Err(Error::Input(message));
    }
    Err(response.backoff(message))
}
