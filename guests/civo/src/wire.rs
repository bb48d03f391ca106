//! The bodies of Civo's API.

use serde::{Deserialize, Deserializer, Serialize};
use wasm_ccm_sdk::OrPlaceholder;

/// The body of a create or an update. An update leaves out what it does not set.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct BalancerBody {
    pub region: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_traffic_policy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub algorithm: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enable_proxy_protocol: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub firewall_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_concurrent_requests: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub options: Option<Timeouts>,
    pub backends: Vec<Backend>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Timeouts {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_timeout: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_timeout: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Backend {
    pub ip: String,
    #[serde(default)]
    pub protocol: String,
    pub source_port: u16,
    pub target_port: OrPlaceholder<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health_check_port: Option<OrPlaceholder<u16>>,
}

/// A load balancer as the API reports it. It leaves out what is empty.
#[derive(Debug, Clone, Deserialize)]
pub struct Balancer {
    pub id: String,
    pub name: String,
    #[serde(default)]
    pub service_name: String,
    #[serde(default)]
    pub cluster_id: String,
    #[serde(default)]
    pub state: String,
    #[serde(default)]
    pub public_ip: String,
    #[serde(default)]
    pub algorithm: String,
    #[serde(default)]
    pub external_traffic_policy: String,
    #[serde(default)]
    pub enable_proxy_protocol: String,
    #[serde(default)]
    pub firewall_id: String,
    #[serde(default)]
    pub max_concurrent_requests: u32,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub options: Timeouts,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub backends: Vec<Backend>,
    #[serde(default)]
    pub reserved_ip_id: String,
    #[serde(default)]
    pub reserved_ip_name: String,
    #[serde(default)]
    pub reserved_ip: String,
}

impl Balancer {
    pub fn hostname(&self) -> String {
        format!("{}{HOSTNAME_SUFFIX}", self.id)
    }
}

pub const HOSTNAME_SUFFIX: &str = ".lb.civo.com";

#[derive(Debug, Clone, Deserialize)]
pub struct ReservedIp {
    pub id: String,
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    pub ip: String,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub assigned_to: Holder,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Holder {
    pub id: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub name: String,
}

#[derive(Deserialize)]
pub struct ReservedIpPage {
    pub pages: u32,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub items: Vec<ReservedIp>,
}

#[derive(Serialize)]
pub struct IpAction<'a> {
    pub action: &'a str,
    pub assign_to_id: &'a str,
    pub assign_to_type: &'a str,
    pub region: &'a str,
}

#[derive(Deserialize)]
pub struct Firewall {
    pub id: String,
    pub name: String,
}

#[derive(Deserialize)]
pub struct KubernetesCluster {
    pub name: String,
    pub network_id: String,
}

#[derive(Deserialize)]
pub struct Instance {
    pub id: String,
    #[serde(default)]
    pub hostname: String,
    #[serde(default)]
    pub size: String,
    #[serde(default)]
    pub status: String,
    #[serde(default)]
    pub private_ip: String,
    #[serde(default)]
    pub public_ip: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Failure {
    pub code: String,
    pub reason: String,
    pub details: String,
}

/// Go writes an empty slice or pointer as `null`.
fn null_as_empty<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}
