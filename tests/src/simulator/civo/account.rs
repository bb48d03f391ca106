//! The resources of one Civo account, and the rules between them.

use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{CLUSTER_ID, CLUSTER_NAME, NETWORK_ID};

/// An HTTP status and Civo's `code`.
pub type Refusal = (u16, &'static str);

const NO_BALANCER: Refusal = (404, "database_loadbalancer_not_found");

pub struct Account {
    pub cluster_name: String,
    /// From a create until `available`, and from an IP action until `public_ip` shows it.
    pub delay: Duration,
    pub balancer_quota: usize,
    pub instances: Vec<Instance>,
    pub firewalls: Vec<(String, String)>,
    pub ips: Vec<ReservedIp>,
    balancers: Vec<Balancer>,
    addresses_given: u32,
}

#[derive(Debug, Clone, Serialize)]
pub struct Instance {
    pub id: String,
    pub hostname: String,
    pub size: String,
    pub status: String,
    pub private_ip: String,
    pub public_ip: String,
}

#[derive(Clone, Serialize)]
pub struct ReservedIp {
    pub id: String,
    pub name: String,
    pub ip: String,
    pub assigned_to: Holder,
}

#[derive(Clone, Default, Serialize)]
pub struct Holder {
    pub id: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub name: String,
}

/// What a create or an update may set.
#[derive(Default, Serialize, Deserialize)]
struct Settings {
    name: Option<String>,
    service_name: Option<String>,
    algorithm: Option<String>,
    external_traffic_policy: Option<String>,
    enable_proxy_protocol: Option<String>,
    firewall_id: Option<String>,
    session_affinity: Option<String>,
    session_affinity_config_timeout: Option<i32>,
    max_concurrent_requests: Option<i64>,
    backends: Option<Vec<Backend>>,
    options: Option<Options>,
}

#[derive(Serialize, Deserialize)]
struct Backend {
    ip: Ipv4Addr,
    protocol: Option<String>,
    source_port: i32,
    target_port: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    health_check_port: Option<i32>,
}

#[derive(Serialize, Deserialize)]
struct Options {
    server_timeout: Option<String>,
    client_timeout: Option<String>,
}

struct Balancer {
    id: String,
    fields: Value,
    created: Instant,
    /// The address before the last IP action, the one after it, and its time.
    addresses: (String, String, Instant),
}

impl Account {
    pub(super) fn new() -> Self {
        Self {
            cluster_name: CLUSTER_NAME.to_owned(),
            delay: Duration::from_millis(200),
            balancer_quota: usize::MAX,
            instances: Vec::new(),
            firewalls: Vec::new(),
            ips: Vec::new(),
            balancers: Vec::new(),
            addresses_given: 0,
        }
    }

    pub fn add_instance(&mut self, hostname: &str) -> Instance {
        let last =
            self.instances.iter().filter_map(|it| it.private_ip.parse::<Ipv4Addr>().ok()).max();
        let instance = Instance {
            id: Uuid::new_v4().to_string(),
            hostname: hostname.to_owned(),
            size: "g4s.kube.medium".to_owned(),
            status: "ACTIVE".to_owned(),
            private_ip: Ipv4Addr::from_bits(
                last.unwrap_or(Ipv4Addr::new(10, 0, 0, 0)).to_bits() + 1,
            )
            .to_string(),
            public_ip: String::new(),
        };
        self.instances.push(instance.clone());
        instance
    }

    /// Gives its ID.
    pub fn add_firewall(&mut self, name: &str) -> String {
        let id = Uuid::new_v4().to_string();
        self.firewalls.push((id.clone(), name.to_owned()));
        id
    }

    /// Gives its ID.
    pub fn reserve_ip(&mut self, name: &str, ip: &str) -> String {
        let id = Uuid::new_v4().to_string();
        self.ips.push(ReservedIp {
            id: id.clone(),
            name: name.to_owned(),
            ip: ip.to_owned(),
            assigned_to: Holder::default(),
        });
        id
    }

    pub fn list_balancers(&self) -> Vec<Value> {
        self.balancers.iter().map(|balancer| self.show(balancer)).collect()
    }

    pub fn get_balancer(&self, id_or_name: &str) -> Result<Value, Refusal> {
        Ok(self.show(&self.balancers[self.position(id_or_name)?]))
    }

    pub fn create_balancer(&mut self, body: &Value) -> Result<Value, Refusal> {
        let settings = self.checked(body)?;
        let name = settings["name"]
            .as_str()
            .filter(|name| !name.is_empty())
            .ok_or((400, "parameter_value_missing"))?;
        for (is_wrong, refusal) in [
            (
                body["network_id"].as_str().is_some_and(|id| id != NETWORK_ID),
                (404, "database_network_not_found"),
            ),
            (
                body["cluster_id"].as_str().is_some_and(|id| id != CLUSTER_ID),
                (404, "database_kubernetes_cluster_not_found"),
            ),
            (self.position(name).is_ok(), (409, "database_loadbalancer_duplicate_name")),
            (self.balancers.len() >= self.balancer_quota, (403, "quota_limit_reached")),
        ] {
            if is_wrong {
                return Err(refusal);
            }
        }
        let firewall =
            settings["firewall_id"].as_str().map_or_else(|| self.add_firewall(name), str::to_owned);
        let defaults = json!({
            "algorithm": "round_robin", "external_traffic_policy": "Cluster", "max_concurrent_requests": 10000,
            "firewall_id": firewall, "network_id": NETWORK_ID, "cluster_id": body["cluster_id"],
        });
        let (address, now) = (self.ephemeral_address(), Instant::now());
        let fields = crate::objects::merged(defaults, settings);
        let balancer = Balancer {
            id: Uuid::new_v4().to_string(),
            fields,
            created: now,
            addresses: (address.clone(), address, now),
        };
        let mut reply = self.show(&balancer);
        reply
            .as_object_mut()
            .unwrap()
            .retain(|key, _| !matches!(key.as_str(), "state" | "public_ip" | "private_ip"));
        self.balancers.push(balancer);
        Ok(reply)
    }

    pub fn update_balancer(&mut self, id: &str, body: &Value) -> Result<Value, Refusal> {
        let (position, settings) = (self.position(id)?, self.checked(body)?);
        let fields = &mut self.balancers[position].fields;
        *fields = crate::objects::merged(fields.take(), settings);
        Ok(self.show(&self.balancers[position]))
    }

    pub fn delete_balancer(&mut self, id: &str) -> Result<(), Refusal> {
        let balancer = self.balancers.remove(self.position(id)?);
        let held = self.ips.iter_mut().filter(|ip| ip.assigned_to.id == balancer.id);
        held.for_each(|ip| ip.assigned_to = Holder::default());
        Ok(())
    }

    /// Moves the IP at once, whoever holds it. None unassigns it.
    pub fn assign_ip(&mut self, id: &str, balancer_id: Option<&str>) -> Result<(), Refusal> {
        let index = self.ips.iter().position(|ip| ip.id == id).ok_or((404, "database_ip_find"))?;
        let taker = balancer_id.map(|id| self.position(id)).transpose()?;
        if let Ok(loser) = self.position(&self.ips[index].assigned_to.id) {
            let address = self.ephemeral_address();
            self.readdress(loser, address);
        }
        self.ips[index].assigned_to = Holder::default();
        if let Some(taker) = taker {
            self.readdress(taker, self.ips[index].ip.clone());
            let (id, name) = (
                self.balancers[taker].id.clone(),
                self.balancers[taker].fields["name"].as_str().unwrap().to_owned(),
            );
            self.ips
                .iter_mut()
                .filter(|ip| ip.assigned_to.id == id)
                .for_each(|ip| ip.assigned_to = Holder::default());
            self.ips[index].assigned_to = Holder { id, kind: "loadbalancer".to_owned(), name };
        }
        Ok(())
    }

    fn position(&self, id_or_name: &str) -> Result<usize, Refusal> {
        let is_named = |it: &Balancer| {
            it.id.eq_ignore_ascii_case(id_or_name) || it.fields["name"] == id_or_name
        };
        self.balancers.iter().position(is_named).ok_or(NO_BALANCER)
    }

    /// The settings that the body holds, with its firewall as an ID.
    fn checked(&self, body: &Value) -> Result<Value, Refusal> {
        let invalid = (400, "parameter_value_missing");
        let mut settings = Settings::deserialize(body).map_err(|_| invalid)?;
        let among = |value: &Option<String>, accepted: &[&str]| {
            value.as_deref().is_none_or(|it| accepted.contains(&it))
        };
        if !among(&settings.algorithm, &["round_robin", "least_connections"])
            || !among(&settings.enable_proxy_protocol, &["", "send-proxy", "send-proxy-v2"])
        {
            return Err(invalid);
        }
        if let Some(named) = settings.firewall_id.take().filter(|named| !named.is_empty()) {
            let firewall = self
                .firewalls
                .iter()
                .find(|(id, name)| id.eq_ignore_ascii_case(&named) || *name == named);
            settings.firewall_id =
                Some(firewall.ok_or((404, "database_firewall_not_found"))?.0.clone());
        }
        let mut settings = serde_json::to_value(settings).unwrap();
        settings.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        Ok(settings)
    }

    fn show(&self, balancer: &Balancer) -> Value {
        let mut shown = balancer.fields.clone();
        // As Go's `omitempty`.
        shown
            .as_object_mut()
            .unwrap()
            .retain(|_, value| !(value.is_null() || *value == "" || *value == json!([])));
        let age = balancer.created.elapsed();
        let (state, public_ip) = match () {
            () if age >= self.delay => ("available", self.address_of(balancer)),
            () if age >= self.delay / 4 => ("provisioning", ""),
            () => ("", ""),
        };
        (shown["id"], shown["state"], shown["public_ip"]) =
            (balancer.id.as_str().into(), state.into(), public_ip.into());
        shown["private_ip"] = if public_ip.is_empty() { "" } else { "10.1.0.1" }.into();
        if let Some(ip) = self.ips.iter().find(|ip| ip.assigned_to.id == balancer.id) {
            for (key, value) in [
                ("reserved_ip_id", &ip.id),
                ("reserved_ip_name", &ip.name),
                ("reserved_ip", &ip.ip),
            ] {
                shown[key] = value.as_str().into();
            }
        }
        shown
    }

    fn address_of<'a>(&self, balancer: &'a Balancer) -> &'a str {
        let (before, after, since) = &balancer.addresses;
        if since.elapsed() >= self.delay { after } else { before }
    }

    fn readdress(&mut self, position: usize, address: String) {
        let current = self.address_of(&self.balancers[position]).to_owned();
        self.balancers[position].addresses = (current, address, Instant::now());
    }

    /// From the range that is set aside for benchmarks.
    fn ephemeral_address(&mut self) -> String {
        self.addresses_given += 1;
        Ipv4Addr::from_bits(Ipv4Addr::new(198, 18, 0, 0).to_bits() + self.addresses_given)
            .to_string()
    }
}
