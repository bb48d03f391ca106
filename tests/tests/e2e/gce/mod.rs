mod configuration;
mod external;
mod faults;
mod googles;
mod internal;
mod nodes;
mod routes;

use serde_json::{Value, json};
use wasm_ccm_tests::gce_stage::GceStage;
use wasm_ccm_tests::objects::annotations;
use wasm_ccm_tests::{until, until_eq};

const TYPE: &str = "networking.gke.io/load-balancer-type";
const TIER: &str = "cloud.google.com/network-tier";
const GLOBAL_ACCESS: &str = "networking.gke.io/internal-load-balancer-allow-global-access";
const SUBNET: &str = "networking.gke.io/internal-load-balancer-subnet";
const BACKEND_SHARE: &str = "alpha.cloud.google.com/load-balancer-backend-share";

fn internal() -> Value {
    annotations(json!({TYPE: "Internal"}))
}

fn spec(spec: Value) -> Value {
    json!({"spec": spec})
}

fn listening(protocol: &str, ports: &[u16]) -> Value {
    let port = |port| json!({"name": format!("p{port}"), "port": port, "protocol": protocol});
    spec(json!({"ports": ports.iter().map(port).collect::<Vec<_>>()}))
}

/// The last segment of each link.
fn names(links: &Value) -> Vec<&str> {
    let mut names: Vec<_> = links
        .as_array()
        .into_iter()
        .flatten()
        .map(|link| link.as_str().unwrap().rsplit('/').next().unwrap())
        .collect();
    names.sort();
    names
}

/// Edits the Service and waits for the pass that serves the edit. Gives that pass's writes.
#[track_caller]
fn change(stage: &GceStage, name: &str, patch: Value) -> Vec<String> {
    let ensured = || {
        let events = stage.api.list(&format!(
            "/api/v1/events?fieldSelector=involvedObject.name={name},reason=EnsuredLoadBalancer"
        ));
        events.iter().map(|event| event["count"].as_u64().unwrap()).sum::<u64>()
    };
    let before = until(ensured, |&count| count > 0);
    stage.gce.server.forget_calls();
    stage.edit(name, patch);
    until(ensured, |&count| count > before);
    stage.writes()
}

/// Whether the writes are these, where those joined by `+` may come in any order.
#[track_caller]
fn assert_stages(writes: Vec<String>, stages: &str) {
    let mut rest = writes.iter().map(String::as_str);
    for stage in stages.split(", ") {
        let mut expected: Vec<_> = stage.split(" + ").collect();
        let mut made: Vec<_> = rest.by_ref().take(expected.len()).collect();
        expected.sort();
        made.sort();
        assert_eq!(made, expected, "in {writes:?}");
    }
    assert_eq!(rest.next(), None, "in {writes:?}");
}

#[track_caller]
fn delete_leaving_nothing(stage: &GceStage, names: &[&str]) {
    names.iter().for_each(|name| stage.delete(name));
    names.iter().for_each(|name| until_eq(|| stage.service(name), Value::Null));
    assert_eq!(stage.resources().into_keys().collect::<Vec<_>>(), [""; 0]);
}
