//! Firewall rules: their port lists, and how two of them differ.

use serde_json::Value;
use wasm_ccm_sdk::Impact;

use crate::json::{Set, items, list_of, object, set, text, texts};

pub const DEFAULT_PRIORITY: u64 = 1000;

/// One flag for each port number.
struct Ports(Vec<bool>);

impl Ports {
    fn none() -> Self {
        Self(vec![false; 1 << 16])
    }

    /// What a list of `allowed` or `denied` covers, of whatever protocol.
    fn of(rules: &Value) -> Self {
        let mut ports = Self::none();
        for rule in items(rules) {
            let everything = rule["ports"].is_null().then_some("0-65535");
            for range in texts(&rule["ports"]).chain(everything) {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                if let (Ok(first), Ok(last)) = (first.parse::<u16>(), last.parse::<u16>()) {
                    ports.0[first.min(last).into()..=last.into()].fill(true);
                }
            }
        }
        ports
    }
}

/// Consecutive ports are merged, because a rule holds at most 100 items.
pub fn allowed(protocol: &str, ports: &[u16]) -> Value {
    let mut ranges = Vec::new();
    let mut floor = Some(0);
    while let Some(first) =
        floor.and_then(|floor| ports.iter().copied().filter(|&port| port >= floor).min())
    {
        let last =
            (first..=u16::MAX).take_while(|port| ports.contains(port)).last().unwrap_or(first);
        ranges.push(if first == last { first.to_string() } else { format!("{first}-{last}") });
        floor = last.checked_add(1);
    }
    list_of(object(&[
        ("IPProtocol", protocol.to_ascii_lowercase().into()),
        ("ports", ranges.into()),
    ]))
}

/// What decides the impact of a difference.
pub struct Circumstances<'a> {
    /// The address that the firewall must cover, or its placeholder.
    pub address: &'a str,
    pub tags_follow_nodes: bool,
}

/// Each field to patch, with its new value.
pub fn differences(
    live: &Value,
    wanted: &Value,
    circumstances: &Circumstances,
) -> Vec<(&'static str, Value, Impact)> {
    let mut differences = Vec::new();
    let mut differs =
        |field: &'static str, impact| differences.push((field, wanted[field].clone(), impact));
    let loses_if = |loses| if loses { Impact::Disruptive } else { Impact::Safe };

    for field in ["allowed", "denied"].into_iter().filter(|&field| live[field] != wanted[field]) {
        let (had, wants) = (Ports::of(&live[field]), Ports::of(&wanted[field]));
        // Another protocol only catches up with the forwarding rule, whose change says the rest.
        if had.0 != wants.0 || protocols(&live[field]) != protocols(&wanted[field]) {
            differs(
                field,
                loses_if(had.0.iter().zip(&wants.0).any(|(&had, &wants)| had && !wants)),
            );
        }
    }
    if ranges(&live["sourceRanges"]) != ranges(&wanted["sourceRanges"]) {
        differs("sourceRanges", Impact::Disruptive);
    }
    let (had, wants) = (set(texts(&live["targetTags"])), set(texts(&wanted["targetTags"])));
    if had != wants {
        differs(
            "targetTags",
            if circumstances.tags_follow_nodes {
                Impact::Membership
            } else {
                loses_if(!had.is_subset(&wants))
            },
        );
    }
    if wanted["description"].is_string() && live["description"] != wanted["description"] {
        differs("description", Impact::Safe);
    }
    if wanted["priority"]
        .as_u64()
        .is_some_and(|it| it != live["priority"].as_u64().unwrap_or(DEFAULT_PRIORITY))
    {
        differs("priority", Impact::Safe);
    }
    let destinations = ranges(&live["destinationRanges"]);
    if wanted["destinationRanges"].is_array() {
        if destinations != ranges(&wanted["destinationRanges"]) {
            differs("destinationRanges", Impact::Safe);
        }
    } else if !destinations.is_empty() && !destinations.contains(circumstances.address) {
        // Google's controller ties the shared probe firewall to the first Service's address.
        differences.push(("destinationRanges", Value::Array(Vec::new()), Impact::Safe));
    }
    if live["disabled"] == true {
        differences.push(("disabled", false.into(), Impact::Disruptive));
    }
    differences
}

fn protocols(rules: &Value) -> Vec<String> {
    items(rules).iter().map(|rule| text(&rule["IPProtocol"]).to_ascii_lowercase()).collect()
}

fn ranges(list: &Value) -> Set<'_> {
    set(texts(list).map(|range| range.trim_end_matches("/32")))
}
