//! Answers for Nodes: a few by reading each instance, many from their zones' lists.

use serde_json::{Map, Value};
use wasm_ccm_sdk::{
    Address, AddressKind, Context, Error, Instance, Node, NodeScope, Presence, Result,
};

use crate::api::{Api, Reply, or_absent, parse_object};
use crate::json::{items, text};
use crate::nodes::{self, Locator, Machine};
use crate::paths;
use crate::settings::{self, found, region_of};

/// From this many instances on, listing is cheaper.
const MOST_READS: usize = 10;
/// Of instances that a list lacks, only this many are confirmed in one call.
const MOST_CONFIRMATIONS: usize = 500;
const FIELDS: &str = "name,status,machineType,networkInterfaces";

pub fn look_up(nodes: &[Node], context: Context) -> Result<Vec<Presence>> {
    let (api, cluster) = (Api::new(context), context.cluster);
    let locator = Locator::new(cluster, &api.place);
    let mut zones = settings::list(cluster, found::ZONES);
    if zones.is_empty()
        || !(settings::is_on(cluster, "multizone") || settings::is_on(cluster, "regional"))
    {
        zones = vec![api.place.zone.clone()];
    }
    let candidates =
        |(node, label): (&Node, Option<String>)| match locator.locate(node, label.as_deref()) {
            None if node.provider_id.is_none() => {
                zones.iter().filter_map(|zone| locator.in_zone(node, zone)).collect()
            }
            located => Vec::from_iter(located),
        };
    let candidates: Vec<_> =
        nodes.iter().zip(nodes::zone_labels(cluster, NodeScope::All)).map(candidates).collect();
    let mut replies = read(&candidates.iter().flatten().collect::<Vec<_>>(), &api)?.into_iter();

    let stack = cluster.setting("stack-type").unwrap_or_default();
    let presence = |(node, candidates): (&Node, &Vec<Machine>)| {
        let answers: Vec<_> = candidates.iter().zip(&mut replies).collect();
        let failure = answers.iter().find_map(|(_, reply)| reply.as_ref().err());
        let found = answers.iter().find_map(|(machine, reply)| {
            Some((machine, reply.as_ref().ok().filter(|it| !it.is_null())?))
        });
        match (found, failure, &node.provider_id) {
            (Some((machine, instance)), ..) => present(machine, instance, &stack),
            (_, Some(failure), _) => Presence::Unknown(failure.message.clone()),
            (_, _, None) => Presence::Unknown(format!(
                "no instance {} is in {}",
                nodes::short_name(node),
                zones.join(", ")
            )),
            (_, _, Some(id)) if candidates.iter().any(|machine| *id == provider_id(machine)) => {
                Presence::Absent
            }
            (_, _, Some(_)) => Presence::Unknown(format!(
                "its providerID is not gce://{}/ZONE/INSTANCE",
                api.place.project
            )),
        }
    };
    Ok(nodes.iter().zip(&candidates).map(presence).collect())
}

/// The instances of each project and zone that the machines are in, with one of those machines.
pub fn zone_lists<'a>(
    machines: &[&'a Machine],
    fields: &str,
    api: &Api,
) -> Vec<(&'a Machine, Reply<Vec<String>>)> {
    let mut zones: Vec<&Machine> = Vec::new();
    for machine in machines {
        if !zones
            .iter()
            .any(|known| (&known.project, known.zone()) == (&machine.project, machine.zone()))
        {
            zones.push(machine);
        }
    }
    let covers_all = |prefix: &String| {
        machines.iter().all(|machine| paths::name(&machine.path).starts_with(prefix))
    };
    let prefix = api.context.cluster.setting("node-instance-prefix").filter(covers_all);
    let request = |zone: &&Machine| {
        let request = api.request_in(&zone.project, "GET", paths::collection(&zone.path));
        let request = request.query("fields", &format!("items({fields}),nextPageToken"));
        prefix.iter().fold(request, |request, prefix| {
            request.query("filter", &format!("name eq {prefix}.*"))
        })
    };
    let lists = api.list_all(zones.iter().map(request).collect());
    zones.into_iter().zip(lists).collect()
}

/// Null for an instance that does not exist. A list may lag, so only a read proves that.
fn read(machines: &[&Machine], api: &Api) -> Result<Vec<Reply<Value>>> {
    let mut listed = Map::new();
    for (zone, instances) in
        if machines.len() > MOST_READS { zone_lists(machines, FIELDS, api) } else { Vec::new() }
    {
        // A project that may not be listed must not fail the Nodes of the others.
        let instances = instances.or_else(|it| {
            if it.is_forbidden() || it.status == 404 { Ok(Vec::new()) } else { Err(it) }
        })?;
        for instance in instances {
            let instance = parse_object(&instance)?;
            listed.insert(
                format!("gce://{}/{}/{}", zone.project, zone.zone(), text(&instance["name"])),
                instance,
            );
        }
    }
    let found_elsewhere = crate::json::set(
        machines
            .iter()
            .filter(|it| listed.contains_key(&provider_id(it)))
            .map(|it| it.node.as_str()),
    );
    let needs_read = |machine: &Machine| !found_elsewhere.contains(machine.node.as_str());
    let unlisted = machines.iter().filter(|machine| needs_read(machine)).take(MOST_CONFIRMATIONS);
    let requests: Vec<_> =
        unlisted.map(|machine| api.request_in(&machine.project, "GET", &machine.path)).collect();
    let mut replies = api.send_all(&requests).into_iter();
    let answer = |machine: &&Machine| match needs_read(machine) {
        true => or_absent(
            replies.next().unwrap_or_else(|| {
                Err(crate::api::Failure::unanswered("too many instances are missing".to_owned()))
            }),
            &machine.path,
        ),
        false => Ok(listed.get(&provider_id(machine)).cloned().unwrap_or_default()),
    };
    let answers: Vec<_> = machines.iter().map(answer).collect();
    match answers.first().filter(|_| answers.iter().all(Reply::is_err)) {
        Some(Err(failure)) => Err(Error::from(failure.clone().about("read the instances"))),
        _ => Ok(answers),
    }
}

fn provider_id(machine: &Machine) -> String {
    format!("gce://{}/{}/{}", machine.project, machine.zone(), paths::name(&machine.path))
}

fn present(machine: &Machine, instance: &Value, stack: &str) -> Presence {
    let interfaces = items(&instance["networkInterfaces"]);
    let Some(first) = interfaces.first() else {
        return Presence::Unknown("its instance has no network interface".to_owned());
    };
    let mut addresses = Vec::new();
    for interface in interfaces {
        addresses.push((AddressKind::InternalIp, text(&interface["networkIP"])));
        addresses.extend(
            items(&interface["accessConfigs"])
                .iter()
                .map(|it| (AddressKind::ExternalIp, text(&it["natIP"]))),
        );
        addresses.push((AddressKind::InternalIp, ipv6_of(interface)));
    }
    addresses.retain(|(_, address)| !address.is_empty());
    let (preferred, others): (Vec<_>, Vec<_>) =
        addresses.into_iter().partition(|(_, it)| it.contains(':') == (stack == "IPV6"));

    let ipv4_range = first["aliasIpRanges"][0]["ipCidrRange"]
        .as_str()
        .filter(|_| stack != "IPV6")
        .map(str::to_owned);
    let ipv6_range = Some(ipv6_of(first))
        .filter(|it| !it.is_empty() && stack.contains("IPV6"))
        .map(|it| format!("{it}/112"));
    Presence::Present(Instance {
        provider_id: provider_id(machine),
        instance_type: Some(paths::name(text(&instance["machineType"])).to_owned()),
        zone: Some(machine.zone().to_owned()),
        region: Some(region_of(machine.zone()).to_owned()),
        addresses: preferred
            .into_iter()
            .chain(others)
            .map(|(kind, it)| Address { kind, address: it.to_owned() })
            .collect(),
        labels: Vec::new(),
        pod_cidrs: ipv4_range.into_iter().chain(ipv6_range).collect(),
        shut_down: matches!(text(&instance["status"]), "TERMINATED" | "STOPPED" | "SUSPENDED"),
    })
}

fn ipv6_of(interface: &Value) -> &str {
    let external = interface["ipv6AccessConfigs"][0]["externalIpv6"]
        .as_str()
        .filter(|_| interface["ipv6AccessType"] == "EXTERNAL");
    crate::json::text_or(&interface["ipv6Address"], external.unwrap_or_default())
}
