//! Every annotation that the module reads or writes.

use wasm_ccm_sdk::{Annotation, Declared};

pub const DEFAULT_ALGORITHM: &str = "round_robin";
pub const DEFAULT_TIMEOUT: &str = "60s";
pub const DEFAULT_CAPACITY: u32 = 10_000;

const TIMEOUT_FORM: &str = "a positive number with a unit (us, ms, s, m, h or d), such as 60s";

pub const ALGORITHM: Annotation<&str> = Annotation::new(
    "kubernetes.civo.com/loadbalancer-algorithm",
    "round_robin or least_connections",
    |value| one_of(&value.replace('-', "_"), &["round_robin", "least_connections"]),
    "How connections are spread over the Nodes. Hyphens may stand for the underscores",
)
.default(DEFAULT_ALGORITHM)
.inherited();

pub const PROXY_PROTOCOL: Annotation<&str> = Annotation::new(
    "kubernetes.civo.com/loadbalancer-enable-proxy-protocol",
    "send-proxy or send-proxy-v2",
    |value| one_of(value, &["send-proxy", "send-proxy-v2"]),
    "Sends a PROXY protocol header. The status then holds the hostname alone",
)
.default("off");

pub const FIREWALL: Annotation<String> = Annotation::new(
    "kubernetes.civo.com/firewall-id",
    "a firewall's UUID or name, with no blank at either end",
    |value| (value.trim() == value).then(|| value.to_owned()),
    "The firewall in front of the load balancer. Removing the annotation keeps the current one",
)
.default("an open firewall")
.names("firewall")
.inherited();

pub const CAPACITY: Annotation<u32> = Annotation::new(
    "kubernetes.civo.com/max-concurrent-requests",
    "a whole number that is not negative, such as 20000",
    |value| value.parse().ok(),
    "The capacity. A change rebuilds the load balancer. 0, or removing it, keeps the current one",
)
.default("10000")
.inherited();

pub const PROTOCOL: Annotation<&str> = Annotation::new(
    "kubernetes.civo.com/protocol",
    "http or tcp",
    |value| one_of(&value.to_ascii_uppercase(), &["HTTP", "TCP"]),
    "Replaces the protocol of every port",
)
.default("each port's own");

pub const SERVER_TIMEOUT: Annotation<String> = Annotation::new(
    "kubernetes.civo.com/server-timeout",
    TIMEOUT_FORM,
    timeout,
    "How long to wait for a backend",
)
.default(DEFAULT_TIMEOUT)
.inherited();

pub const CLIENT_TIMEOUT: Annotation<String> = Annotation::new(
    "kubernetes.civo.com/client-timeout",
    TIMEOUT_FORM,
    timeout,
    "How long to wait for a client",
)
.default(DEFAULT_TIMEOUT)
.inherited();

pub const RESERVED_IP: Annotation<String> = Annotation::text(
    "kubernetes.civo.com/ipv4-address",
    "a reserved IP's address, name or ID",
    "The public address. It must exist, and nothing else may hold it",
)
.default("an ephemeral address")
.names("address");

pub const BALANCER_ID: Annotation<String> = Annotation::text(
    "kubernetes.civo.com/loadbalancer-id",
    "a UUID",
    "The load balancer's ID. A hint for finding it, and no proof of ownership",
)
.written();

pub const BALANCER_NAME: Annotation<String> = Annotation::text(
    "kubernetes.civo.com/loadbalancer-name",
    "text",
    "The load balancer's name. A hint for finding it; it never names a new one",
)
.written();

pub const CLUSTER_ID: Annotation<String> =
    Annotation::text("kubernetes.civo.com/cluster-id", "a UUID", "The cluster's ID").written();

/// Civo's documentation names this key, but its controller never read it.
pub const DOCUMENTED_RESERVED_IP: &str = "civo.com/reserved-ip";

pub const ALL: [Declared; 11] = [
    ALGORITHM.declared,
    PROXY_PROTOCOL.declared,
    FIREWALL.declared,
    CAPACITY.declared,
    PROTOCOL.declared,
    SERVER_TIMEOUT.declared,
    CLIENT_TIMEOUT.declared,
    RESERVED_IP.declared,
    BALANCER_ID.declared,
    BALANCER_NAME.declared,
    CLUSTER_ID.declared,
];

fn one_of(value: &str, accepted: &[&'static str]) -> Option<&'static str> {
    accepted.iter().copied().find(|&known| known == value)
}

fn timeout(value: &str) -> Option<String> {
    microseconds(value).map(|_| value.to_owned())
}

/// The length of a timeout, so that `60s` and `1m` compare equal.
pub(crate) fn microseconds(timeout: &str) -> Option<u128> {
    let (number, unit) = timeout.split_at(timeout.find(|c: char| c.is_ascii_alphabetic())?);
    let scale: u128 = match unit {
        "us" => 1,
        "ms" => 1_000,
        "s" => 1_000_000,
        "m" => 60_000_000,
        "h" => 3_600_000_000,
        "d" => 86_400_000_000,
        _ => return None,
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = [whole, fraction].concat();
    let scaled = u128::from(digits.parse::<u64>().ok()?) * scale;
    let length = scaled / 10_u128.checked_pow(fraction.len().try_into().ok()?)?;
    (length > 0 && !digits.starts_with('+')).then_some(length)
}
