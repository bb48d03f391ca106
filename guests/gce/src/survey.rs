//! Lists everything that load balancers are made of.

use serde_json::Value;
use wasm_ccm_sdk::{Context, Diagnostics, InventoryItem, Result};

use crate::api::{Api, parse_object};
use crate::cluster_id::ClusterId;
use crate::json::{items, text, texts};
use crate::nodes::Backends;
use crate::{names, node_tags, paths, settings};

pub fn survey(context: Context) -> Result<Vec<InventoryItem>> {
    let api = Api::new(context);
    let cluster_id = ClusterId::read(context.cluster);
    let backends = Backends::new(context.cluster, &api.place, false, &mut Diagnostics::default());
    let mut collections = Vec::from(
        ["forwardingRules", "targetPools", "backendServices", "addresses"]
            .map(|it| api.place.regional(it)),
    );
    collections
        .extend(["firewalls", "httpHealthChecks", "healthChecks"].map(|it| format!("global/{it}")));

    let mut inventory = Vec::new();
    let mut groups: Vec<String> = Vec::new();
    let lists =
        api.list_all(collections.iter().map(|collection| api.request("GET", collection)).collect());
    for (collection, list) in collections.iter().zip(lists) {
        for json in list? {
            let resource = parse_object(&json)?;
            let name = text(&resource["name"]);
            // A shared VPC has many firewalls that are none of ours.
            if !name.starts_with("k8s-") && !name.starts_with('a') {
                continue;
            }
            let owned_id = (name.starts_with('a') && is_of_cluster(&resource, cluster_id.as_str()))
                .then(|| name.to_owned());
            for group in items(&resource["backends"])
                .iter()
                .map(|backend| paths::of_link(text(&backend["group"])))
            {
                if !groups.iter().any(|known| known == group) {
                    groups.push(group.to_owned());
                }
            }
            inventory.push(InventoryItem {
                keys: vec![format!("{collection}/{name}")],
                value: json,
                owned_id,
            });
        }
    }
    // A group that is in use exists, which is all that a Service needs to know of it.
    inventory.push(InventoryItem { keys: groups, value: "{}".to_owned(), owned_id: None });

    if settings::list(context.cluster, "node-tags").is_empty() {
        // After a failure each pass tries for itself, and reports the cause.
        let tags =
            node_tags::compute(&backends, &api).ok().map(|tags| Value::from(tags).to_string());
        inventory.extend(tags.map(|value| InventoryItem {
            keys: vec![node_tags::SURVEY_KEY.to_owned()],
            value,
            owned_id: None,
        }));
    }
    Ok(inventory)
}

/// Only what uses the cluster's shared check or groups can be told from another cluster's.
fn is_of_cluster(resource: &Value, cluster_id: &str) -> bool {
    let groups = items(&resource["backends"]).iter().map(|backend| text(&backend["group"]));
    let ours = [format!("k8s-{cluster_id}-node"), names::group_name(cluster_id)];
    texts(&resource["healthChecks"])
        .chain(groups)
        .any(|link| ours.iter().any(|name| name == paths::name(link)))
}
