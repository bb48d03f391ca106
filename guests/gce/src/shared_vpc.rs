//! In a shared VPC the firewalls may be the security admin's, who then gets the command to run.

use serde_json::Value;
use wasm_ccm_sdk::Event;

use crate::json::{items, set, text, texts};
use crate::operations::Action;
use crate::paths;

/// `firewall` is the whole rule as it should be.
pub fn manual_change(action: Action, path: &str, firewall: &Value, project: &str) -> Event {
    let name = paths::name(path);
    let command = match action {
        Action::Delete => format!("delete {name}"),
        Action::Insert => format!(
            "create {name} --network {}{}",
            paths::name(text(&firewall["network"])),
            arguments(firewall)
        ),
        _ => format!("update {name}{}", arguments(firewall)),
    };
    let message = format!(
        "Firewall change required by security admin: `gcloud compute firewall-rules {command} --project {project}`"
    );
    Event { warning: false, reason: "LoadBalancerManualChange".to_owned(), message }
}

/// Each value is a Kubernetes name, an address or a number, so none can leave its quotes.
fn arguments(firewall: &Value) -> String {
    let sorted = |items: Vec<&str>| set(items).into_iter().collect::<Vec<_>>().join(",");
    let list = |field: &str| sorted(texts(&firewall[field]).collect());
    let rules = |field: &str| {
        let mut specs = Vec::new();
        for rule in items(&firewall[field]) {
            let protocol = text(&rule["IPProtocol"]);
            specs.extend(texts(&rule["ports"]).map(|ports| format!("{protocol}:{ports}")));
            specs.extend(rule["ports"].is_null().then(|| protocol.to_owned()));
        }
        sorted(specs.iter().map(String::as_str).collect())
    };
    let as_written = |field: &str| firewall.get(field).map(Value::to_string).unwrap_or_default();
    let arguments = [
        ("--description", as_written("description")),
        ("--allow", rules("allowed")),
        ("--action DENY --rules", rules("denied")),
        ("--source-ranges", list("sourceRanges")),
        ("--destination-ranges", list("destinationRanges")),
        ("--target-tags", list("targetTags")),
        ("--priority", as_written("priority")),
    ];
    arguments
        .iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(flag, value)| format!(" {flag} {value}"))
        .collect()
}
