//! Finds what `gce.conf` leaves out.

use ipnet::Ipv4Net;
use serde_json::Value;
use wasm_ccm_sdk::{Context, Error, Request, Result};

use crate::api::{Api, Failure};
use crate::json::text;
use crate::paths;
use crate::settings::{Place, found};

/// An auto-mode network has one subnet of this range in each region.
const AUTO_RANGE: &str = "10.128.0.0/9";

pub fn configure(context: Context) -> Result<Vec<(String, String)>> {
    let given_or = |key, path| {
        context.cluster.setting(key).map_or_else(|| from_metadata(context, key, path), Ok)
    };
    let mut project = given_or("project-id", "project/project-id")?;
    let zone = given_or("local-zone", "instance/zone")?;
    let network = given_or("network-name", "instance/network-interfaces/0/network")?;
    let api_for = |project: &String| Api {
        context,
        place: Place::at(context.cluster, project.clone(), zone.clone()),
    };
    if project.bytes().all(|byte| byte.is_ascii_digit()) {
        let api = api_for(&project);
        let described = if_permitted(api.send(api.request("GET", "")))?;
        project = described["name"].as_str().map_or(project, str::to_owned);
    }

    let api = api_for(&project);
    let link = api.place.link_unless_url("global/networks", network.clone());
    let mut replies = api
        .send_all(&[api.request("GET", "zones"), api.request("GET", paths::of_link(&link))])
        .into_iter();
    let mut next = || if_permitted(replies.next().expect("one for each request"));
    let (zones, described) = (next()?, next()?);
    let zones = crate::json::items(&zones["items"])
        .iter()
        .filter(|it| paths::name(text(&it["region"])) == api.place.region);
    let zones: Vec<_> = zones.map(|it| text(&it["name"])).collect();

    let mut settings = vec![
        (found::PROJECT, project),
        (found::ZONES, zones.join("\n")),
        (found::LEGACY_NETWORK, described["IPv4Range"].is_string().to_string()),
        (found::NETWORK, network),
    ];
    if described["autoCreateSubnetworks"] == true
        && context.cluster.setting("subnetwork-name").is_none()
    {
        settings.extend(auto_subnetwork(&api, &link)?.map(|name| (found::SUBNETWORK, name)));
    }
    settings.push((found::ZONE, zone));
    Ok(settings.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
}

/// Each answer ends in the name that is wanted.
fn from_metadata(context: Context, key: &str, path: &str) -> Result<String> {
    let request = Request::new("metadata", "GET", &path.split('/').collect::<Vec<_>>())
        .header("Metadata-Flavor", "Google");
    let cause = match context.cloud.send(request) {
        Ok(reply) if reply.is_success() && !reply.body.trim().is_empty() => {
            return Ok(paths::name(reply.body.trim()).to_owned());
        }
        Ok(reply) => format!("HTTP {}", reply.status),
        Err(error) => error.message().to_owned(),
    };
    Err(Error::backoff(format!(
        "gce.conf has no {key}, and the metadata server gave none: {cause}"
    )))
}

/// An account that serves only Nodes may lack these permissions, and needs none of the answers.
fn if_permitted<T: Default>(reply: std::result::Result<T, Failure>) -> Result<T> {
    match reply {
        Err(failure) if failure.is_forbidden() || failure.status == 404 => Ok(T::default()),
        other => Ok(other?),
    }
}

fn auto_subnetwork(api: &Api, network: &str) -> Result<Option<String>> {
    let auto_range: Ipv4Net = AUTO_RANGE.parse().expect("a CIDR");
    let is_automatic = |subnet: &Value| {
        paths::of_link(text(&subnet["network"])) == paths::of_link(network)
            && text(&subnet["ipCidrRange"])
                .parse()
                .is_ok_and(|range: Ipv4Net| auto_range.contains(&range))
    };
    let mut subnets =
        if_permitted(api.list(api.request("GET", &api.place.regional("subnetworks"))))?;
    subnets.retain(is_automatic);
    Ok(subnets
        .first()
        .filter(|_| subnets.len() == 1)
        .map(|subnet| text(&subnet["name"]).to_owned()))
}
