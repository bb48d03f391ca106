use serde_json::{Value, json};
use wasm_ccm_tests::guests::{ACME, ACME_GRANT};
use wasm_ccm_tests::simulator::acme::{Acme, TOKEN};
use wasm_ccm_tests::stage::Stage;
use wasm_ccm_tests::until_eq;

use crate::address;

fn set_up() -> (Stage, Acme) {
    let (stage, acme) = (Stage::with_nodes(1), Acme::start());
    stage.secret("acme", json!({"url": acme.server.url, "token": TOKEN}));
    (stage, acme)
}

fn class() -> Value {
    json!({"spec": {"loadBalancerClass": "wasm-ccm.dev/acme", "loadBalancerSourceRanges": ["192.0.2.7/24"]}})
}

#[test]
fn a_new_provider_joins_a_running_controller_module_first_and_leaves_when_unused() {
    let (stage, acme) = set_up();
    let _controller = stage.start(&[]);
    stage.create("web", class());
    assert!(stage.reaches("web", "NoModule").contains("there is no module acme"));
    stage.offer("acme", ACME);
    stage.announces("wasm-ccm-module-acme", &["Warning ModuleWaiting", "no grant"]);
    stage.grant(json!({"acme": "endpoints: [oops"}));
    stage.announces(
        "wasm-ccm-module-acme",
        &["Warning ModuleWaiting", "wasm-ccm-grants is invalid"],
    );
    stage.grant(json!({"acme": ACME_GRANT}));

    stage.reaches("web", "Ready");
    assert_eq!(address(&stage.service("web")), "198.51.100.7");
    let gateway = || acme.gateways.lock().values().next().cloned().unwrap_or_default();
    assert_eq!(gateway()["allow"], json!(["192.0.2.0/24"]));

    stage.withdraw("acme");
    assert!(
        stage.cli(&["module", "wait", "acme"]).exits(1).stderr.contains("still serves 1 Services")
    );
    stage.grant(json!({"acme": "typo: 1"}));
    stage.add_node("node-2");
    until_eq(|| gateway()["targets"].take(), json!(["10.0.0.1", "10.0.0.2"]));
    stage.delete("web");
    until_eq(gateway, Value::Null);
    until_eq(|| stage.cli(&["module", "list"]).stdout.contains("acme"), false);
    assert_eq!(stage.civo.server.writes(), [""; 0]);
}

#[test]
fn a_grant_may_come_first_and_another_default_provider_moves_nothing_unasked() {
    let (stage, acme) = set_up();
    let controller = stage.start(&[]);
    stage.serve("classless", json!({}));
    stage.grant(json!({"acme": ACME_GRANT}));
    stage.offer("acme", ACME);
    stage.cli(&["module", "wait", "acme"]).exits(0);
    stage.serve("web", class());
    drop(controller);

    let _controller = stage.start(&["--cloud-provider=acme"]);
    assert!(stage.reaches("classless", "Held").contains("delete load balancer"));
    assert_eq!((stage.civo.balancers().len(), acme.gateways.lock().len()), (1, 1));
    stage.cli(&["approve", "default/classless"]).exits(0);
    until_eq(|| address(&stage.service("classless")).clone(), "198.51.100.7");
    assert_eq!((stage.civo.balancers().len(), acme.gateways.lock().len()), (0, 2));
}
