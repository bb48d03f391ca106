use serde_json::{Value, json};
use wasm_ccm_tests::objects::merged;
use wasm_ccm_tests::stage::Stage;
use wasm_ccm_tests::until_eq;

use crate::{address, civo, left_by_vendor, ports};

#[test]
fn a_refused_service_keeps_its_settings_follows_nodes_and_ports_and_can_be_deleted() {
    let stage = Stage::with_nodes(1);
    let controller = stage.start(&[]);
    let web = stage.serve(
        "web",
        merged(
            ports(&[(80, 30080), (443, 30443)]),
            civo("loadbalancer-algorithm", "least_connections"),
        ),
    );

    stage.edit(
        "web",
        merged(civo("loadbalancer-algorithm", "fastest"), civo("client-timeout", "5m")),
    );
    let reason = stage.reaches("web", "Refused");
    assert!(
        ["loadbalancer-algorithm", "\"fastest\"", "round_robin or least_connections"]
            .iter()
            .all(|it| reason.contains(it))
    );
    stage.announces("web", &["Warning SyncLoadBalancerFailed", "fastest"]);
    assert_eq!(stage.civo.server.writes(), ["POST"]);

    drop(controller);
    stage.add_node("node-2");
    stage.edit("web", ports(&[(80, 31000), (8080, 30443)]));
    let id = stage.balancer("web")["id"].as_str().unwrap().to_owned();
    stage.civo.account().update_balancer(&id, &json!({"algorithm": "round_robin"})).unwrap();
    let _controller = stage.start(&[]);
    until_eq(|| stage.backends("web"), ["10.0.0.1:80>31000", "10.0.0.2:80>31000"]);
    let balancer = stage.balancer("web");
    assert_eq!(
        (&balancer["algorithm"], &balancer["options"]),
        (&json!("least_connections"), &Value::Null)
    );
    assert_eq!(address(&stage.service("web")), address(&web));

    stage.delete("web");
    until_eq(|| (stage.service("web"), stage.civo.balancers().len()), (Value::Null, 0));
}

#[test]
fn a_new_refused_service_gets_nothing_until_it_is_mended() {
    let stage = Stage::with_nodes(1);
    let _controller = stage.start(&[]);
    stage.create("web", json!({"spec": {"allocateLoadBalancerNodePorts": false}}));
    assert!(stage.reaches("web", "Refused").contains("spec.ports[0].nodePort"));
    assert_eq!(stage.service("web")["metadata"]["finalizers"], Value::Null);
    assert_eq!(stage.civo.server.writes(), [""; 0]);

    stage.edit("web", ports(&[(80, 30080)]));
    stage.reaches("web", "Ready");
}

#[test]
fn a_refused_service_at_a_take_over_changes_only_its_membership() {
    let stage = Stage::with_nodes(2);
    let service = merged(ports(&[(80, 30080), (443, 30443)]), civo("server-timeout", "soon"));
    let before =
        left_by_vendor(&stage, "web", service, json!({"enable_proxy_protocol": "send-proxy"}));
    let _controller = stage.start(&[]);
    stage.reaches("web", "Refused");
    assert_eq!(stage.backends("web"), ["10.0.0.1:80>30080", "10.0.0.2:80>30080"]);
    let without_backends = |balancer| merged(balancer, json!({"backends": null}));
    assert_eq!(without_backends(stage.balancer("web")), without_backends(before));

    stage.delete("web");
    until_eq(|| stage.civo.balancers().len(), 0);
}

#[test]
fn backends_follow_the_nodes_while_the_cloud_rejects_a_setting() {
    let stage = Stage::with_nodes(1);
    let _controller = stage.start(&[]);
    stage.serve("web", json!({}));
    stage.edit("web", civo("firewall-id", "00000000-0000-0000-0000-000000000000"));
    assert!(stage.reaches("web", "Blocked").contains("database_firewall_not_found"));
    stage.add_node("node-2");
    until_eq(|| stage.backends("web").len(), 2);
}
