//! Matches Nodes with the cluster's instances, from one list.

use std::collections::BTreeMap;

use wasm_ccm_sdk::{Address, AddressKind, Error, Instance, Node, Presence, Result};

use crate::api::Api;
use crate::wire;

const SCHEME: &str = "civo://";

pub fn look_up(nodes: &[Node], api: &Api) -> Result<Vec<Presence>> {
    let instances = api.instances()?;
    if instances.is_empty() {
        return Err(Error::backoff(
            "Civo lists no instance at all, which a running cluster cannot be",
        ));
    }
    let (mut by_id, mut by_hostname) = (BTreeMap::new(), BTreeMap::new());
    for instance in &instances {
        by_id.insert(instance.id.to_ascii_lowercase(), instance);
        by_hostname.insert(instance.hostname.to_ascii_lowercase(), instance);
    }
    let presence = |node: &Node| match node.provider_id.as_deref().map(|id| id.strip_prefix(SCHEME))
    {
        Some(Some(id)) if !id.is_empty() => {
            by_id.get(&id.to_ascii_lowercase()).map_or(Presence::Absent, |found| present(found))
        }
        Some(_) => Presence::Unknown(format!("its providerID is not {SCHEME}ID")),
        None => by_hostname.get(&node.name).or(by_id.get(&node.name)).map_or_else(
            || {
                Presence::Unknown(format!(
                    "no instance of the cluster has the hostname {}",
                    node.name
                ))
            },
            |found| present(found),
        ),
    };
    Ok(nodes.iter().map(presence).collect())
}

fn present(instance: &wire::Instance) -> Presence {
    let addresses = [
        (AddressKind::InternalIp, &instance.private_ip),
        (AddressKind::ExternalIp, &instance.public_ip),
    ];
    Presence::Present(Instance {
        provider_id: format!("{SCHEME}{}", instance.id),
        instance_type: Some(instance.size.clone()),
        zone: None,
        region: None,
        addresses: addresses
            .into_iter()
            .filter(|(_, address)| !address.is_empty())
            .map(|(kind, address)| Address { kind, address: address.clone() })
            .collect(),
        labels: Vec::new(),
        pod_cidrs: Vec::new(),
        shut_down: instance.status != "ACTIVE",
    })
}
