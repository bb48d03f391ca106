//! Works out a Node's addresses from the cloud's and the kubelet's.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};

use crate::model::Node;
use crate::model::wit::{Address, AddressKind};

/// The kubelet's `--node-ip`.
const PROVIDED_IP_ANNOTATION: &str = "alpha.kubernetes.io/provided-node-ip";

/// An empty answer from the cloud changes nothing.
pub fn merged(node: &Node, from_cloud: &[Address]) -> Result<Vec<Address>> {
    if from_cloud.is_empty() {
        return Ok(node.addresses.clone());
    }
    let mut addresses = from_cloud.to_vec();
    let is_hostname = |address: &&Address| address.kind == AddressKind::Hostname;
    if !from_cloud.iter().any(|address| is_hostname(&address)) {
        addresses.extend(node.addresses.iter().filter(is_hostname).cloned());
    }
    match node.annotations.get(PROVIDED_IP_ANNOTATION) {
        Some(provided) => preferring(provided, addresses).context(PROVIDED_IP_ANNOTATION),
        None => Ok(addresses),
    }
}

/// Puts the provided IPs first, and drops the other addresses of their types.
fn preferring(provided: &str, mut addresses: Vec<Address>) -> Result<Vec<Address>> {
    let ips = provided
        .split(',')
        .map(|text| text.trim().parse::<IpAddr>())
        .collect::<Result<Vec<_>, _>>()
        .ok();
    let ips = ips
        .filter(|ips| ips.len() == 1 || (ips.len() == 2 && ips[0].is_ipv4() != ips[1].is_ipv4()));
    let mut preferred: Vec<Address> = Vec::new();
    for ip in
        ips.with_context(|| format!("{provided:?} is neither one IP nor an IPv4 and IPv6 pair"))?
    {
        let before = preferred.len();
        preferred.extend(addresses.iter().filter(|it| it.address.parse() == Ok(ip)).cloned());
        ensure!(preferred.len() > before, "the cloud does not know the address {ip} for this Node");
    }
    addresses.retain(|address| preferred.iter().all(|it| it.kind != address.kind));
    Ok([preferred, addresses].concat())
}

#[cfg(test)]
mod tests {
    use super::AddressKind::*;
    use super::*;

    fn addresses(items: &[(AddressKind, &str)]) -> Vec<Address> {
        items.iter().map(|&(kind, address)| Address { kind, address: address.to_owned() }).collect()
    }

    fn merge(provided: Option<&str>, cloud: &[(AddressKind, &str)]) -> Result<Vec<Address>> {
        let node = Node {
            annotations: provided
                .map(|ip| (PROVIDED_IP_ANNOTATION.into(), ip.into()))
                .into_iter()
                .collect(),
            addresses: addresses(&[(Hostname, "kubelet")]),
            ..Node::default()
        };
        merged(&node, &addresses(cloud))
    }

    #[test]
    fn the_kubelets_hostname_stays_unless_the_cloud_has_one() {
        let kept = addresses(&[(InternalIp, "10.0.0.1"), (Hostname, "kubelet")]);
        assert_eq!(merge(None, &[(InternalIp, "10.0.0.1")]).unwrap(), kept);
        assert_eq!(merge(None, &[(Hostname, "cloud")]).unwrap(), addresses(&[(Hostname, "cloud")]));
        assert_eq!(merge(None, &[]).unwrap(), addresses(&[(Hostname, "kubelet")]));
    }

    #[test]
    fn a_provided_ip_comes_first_and_displaces_its_types() {
        let cloud = [
            (InternalDns, "dns"),
            (InternalIp, "10.0.0.1"),
            (InternalIp, "10.0.0.2"),
            (ExternalIp, "10.0.0.2"),
        ];
        let expected = [
            (InternalIp, "10.0.0.2"),
            (ExternalIp, "10.0.0.2"),
            (InternalDns, "dns"),
            (Hostname, "kubelet"),
        ];
        assert_eq!(merge(Some("10.0.0.2"), &cloud).unwrap(), addresses(&expected));
    }

    #[test]
    fn a_provided_pair_keeps_its_order_in_any_spelling() {
        let cloud = [(InternalIp, "10.0.0.1"), (InternalIp, "2001:db8::1")];
        let expected =
            [(InternalIp, "2001:db8::1"), (InternalIp, "10.0.0.1"), (Hostname, "kubelet")];
        assert_eq!(
            merge(Some("2001:0DB8:0::0001,10.0.0.1"), &cloud).unwrap(),
            addresses(&expected)
        );
    }

    #[test]
    fn an_unknown_or_malformed_provided_ip_fails() {
        for provided in ["10.0.0.9", "ten", "10.0.0.1,2001:db8::1", "10.0.0.1,10.0.0.1"] {
            assert!(merge(Some(provided), &[(InternalIp, "10.0.0.1")]).is_err(), "{provided}");
        }
    }
}
