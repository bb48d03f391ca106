//! The network tags that firewalls target, where `gce.conf` names none.

use wasm_ccm_sdk::{Error, Result};

use crate::api::{Api, parse_object};
use crate::instances::zone_lists;
use crate::json::{set, text, texts};
use crate::nodes::Backends;
use crate::paths;

pub const SURVEY_KEY: &str = "node-tags";

/// For each instance, its longest tag that starts its name.
pub fn compute(backends: &Backends, api: &Api) -> Result<Vec<String>> {
    let wanted = set(backends.machines.iter().map(|machine| machine.path.as_str()));
    let mut tags: Vec<String> = Vec::new();
    for (zone, instances) in
        zone_lists(&backends.machines.iter().collect::<Vec<_>>(), "name,tags", api)
    {
        for instance in instances? {
            let instance = parse_object(&instance)?;
            let name = text(&instance["name"]);
            if !wanted.contains(
                format!("zones/{}/instances/{name}", paths::location(&zone.path)).as_str(),
            ) {
                continue;
            }
            let tag = texts(&instance["tags"]["items"])
                .filter(|tag| name.starts_with(tag))
                .max_by_key(|tag| tag.len());
            let tag = tag.ok_or_else(|| {
                Error::Input(format!("the instance {name} has no network tag that starts its name: set node-tags in gce.conf"))
            })?;
            if !tags.iter().any(|known| known == tag) {
                tags.push(tag.to_owned());
            }
        }
    }
    Ok(tags)
}
