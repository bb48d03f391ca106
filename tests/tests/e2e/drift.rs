use serde_json::{Value, json};
use wasm_ccm_tests::objects::{CONFIG_MAPS, annotations, condition};
use wasm_ccm_tests::simulator::civo::CLUSTER_ID;
use wasm_ccm_tests::stage::Stage;
use wasm_ccm_tests::{until, until_eq};

use crate::{address, civo};

const OFTEN: &[&str] = &["--drift-interval=300ms"];

fn change_in_console(stage: &Stage, service: &str, settings: Value) {
    stage.civo.account().update_balancer(&format!("demo-default-{service}"), &settings).unwrap();
}

fn pause(value: Value) -> Value {
    annotations(json!({"wasm-ccm.dev/paused": value}))
}

#[test]
fn what_is_changed_or_deleted_in_the_cloud_is_repaired_and_rest_writes_nothing() {
    let stage = Stage::with_nodes(1);
    let _controller = stage.start(OFTEN);
    let web = stage.serve("web", json!({}));
    let wanted = stage.balancer("web");

    change_in_console(
        &stage,
        "web",
        json!({"enable_proxy_protocol": "send-proxy", "algorithm": "least_connections", "backends": []}),
    );
    until_eq(|| stage.balancer("web"), wanted);
    stage.civo.account().delete_balancer("demo-default-web").unwrap();
    let repaired = until(|| stage.service("web"), |now| address(now) != address(&web));
    assert_eq!(*address(&repaired), stage.balancer("web")["public_ip"]);

    let let_surveys_pass = || {
        stage.civo.server.forget_calls();
        until(|| stage.civo.server.count("GET /v2/loadbalancers?"), |&surveys| surveys >= 3);
    };
    let_surveys_pass();
    let writes = stage.plane.controller_writes();
    let_surveys_pass();
    assert_eq!((stage.plane.controller_writes(), stage.civo.server.writes()), (writes, vec![]));
}

#[test]
fn an_orphan_is_reported_and_never_deleted() {
    let stage = Stage::with_nodes(1);
    let create = |body| stage.civo.account().create_balancer(&body).unwrap()["id"].take();
    let orphan = create(json!({"name": "demo-default-gone", "cluster_id": CLUSTER_ID}));
    create(json!({"name": "not-of-this-cluster"}));
    let _controller = stage.start(OFTEN);
    stage.serve("web", json!({}));

    stage.announces(
        "wasm-ccm.module.civo",
        &["Warning OrphanedResources", orphan.as_str().unwrap()],
    );
    until_eq(
        || stage.cli(&["module", "list", "-o", "json"]).json()["modules"][0]["orphans"].take(),
        json!([orphan]),
    );
    assert_eq!(stage.civo.balancers().len(), 3);
}

#[test]
fn a_paused_service_keeps_a_fix_made_in_the_console_and_its_deletion_waits() {
    let stage = Stage::with_nodes(1);
    let _controller = stage.start(OFTEN);
    stage.serve("web", pause(json!("false")));
    stage.edit("web", pause(json!("true")));
    until_eq(
        || condition(&stage.service("web"), "wasm-ccm.dev/Paused")["reason"].take(),
        "Service",
    );

    change_in_console(&stage, "web", json!({"algorithm": "least_connections"}));
    assert!(stage.reaches("web", "Paused").contains("algorithm"));
    stage.delete("web");
    until(|| stage.reaches("web", "Paused"), |message| message.contains("delete load balancer"));
    assert_eq!(stage.civo.server.writes(), ["POST"]);

    stage.edit("web", pause(Value::Null));
    until_eq(|| (stage.service("web"), stage.civo.balancers().len()), (Value::Null, 0));
}

#[test]
fn a_paused_module_writes_for_no_service() {
    let stage = Stage::with_nodes(1);
    let _controller = stage.start(&[]);
    stage.serve("web", json!({}));
    let pause_module =
        |value| stage.api.patch(&format!("{CONFIG_MAPS}/wasm-ccm.module.civo"), &pause(value));
    pause_module(json!("true"));
    until_eq(|| condition(&stage.service("web"), "wasm-ccm.dev/Paused")["reason"].take(), "Module");

    stage.edit("web", civo("client-timeout", "5m"));
    stage.create("new", json!({}));
    ["web", "new"].iter().for_each(|name| drop(stage.reaches(name, "Paused")));
    assert_eq!(stage.civo.server.writes(), ["POST"]);
    assert!(stage.cli(&["module", "list"]).stdout.contains("Paused"));

    pause_module(Value::Null);
    ["web", "new"].iter().for_each(|name| drop(stage.reaches(name, "Ready")));
    assert_eq!(condition(&stage.service("web"), "wasm-ccm.dev/Paused"), Value::Null);
}
