use serde_json::{Value, json};
use wasm_ccm_tests::gce_stage::GceStage;
use wasm_ccm_tests::objects::{NODES, initialised_node, merged, new_node};
use wasm_ccm_tests::simulator::gce::ZONES;
use wasm_ccm_tests::{until, until_eq};

fn node(stage: &GceStage, name: &str) -> Value {
    stage.api.get(&format!("{NODES}/{name}"))
}

#[test]
fn nodes_are_found_across_zones_from_a_few_lists() {
    let stage = GceStage::with_nodes(0);
    stage.gce.compute().page_size = 8;
    let interfaces = json!([
        {"networkIP": "10.128.0.5", "ipv6Address": "fd00::5", "accessConfigs": [{"natIP": "192.0.2.5"}, {}]},
        {"networkIP": "10.10.0.5", "ipv6AccessType": "EXTERNAL", "ipv6AccessConfigs": [{"externalIpv6": "2001:db8::5"}]},
    ]);
    stage.gce.compute().add_instance(ZONES[2], "rich", json!({"networkInterfaces": interfaces}));
    stage.api.create(NODES, &new_node("rich.c.p1.internal"));
    for number in 0..30 {
        stage.gce.compute().add_instance(ZONES[number % 3], &format!("node-{number}"), json!({}));
        stage.api.create(NODES, &new_node(&format!("node-{number}")));
    }
    let unmanaged =
        json!({"metadata": {"labels": {"components.gke.io/gke-unmanaged-node": "true"}}});
    stage.gce.compute().add_instance(ZONES[0], "unmanaged", json!({}));
    let unmanaged = stage.api.create(NODES, &merged(new_node("unmanaged"), unmanaged));
    let _controller = stage.start(&[]);

    until_eq(
        || {
            stage
                .api
                .list(NODES)
                .iter()
                .filter(|node| node["spec"]["providerID"].is_string())
                .count()
        },
        31,
    );
    let rich = node(&stage, "rich.c.p1.internal");
    assert_eq!(rich["spec"]["providerID"], "gce://p1/us-central1-c/rich");
    let labels = [
        "topology.kubernetes.io/zone",
        "topology.kubernetes.io/region",
        "node.kubernetes.io/instance-type",
    ];
    assert_eq!(
        labels.map(|key| rich["metadata"]["labels"][key].as_str().unwrap()),
        ["us-central1-c", "us-central1", "e2-medium"]
    );
    let addresses: Vec<_> = rich["status"]["addresses"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["address"].as_str().unwrap())
        .collect();
    assert_eq!(
        addresses,
        ["10.128.0.5", "192.0.2.5", "10.10.0.5", "fd00::5", "2001:db8::5", "rich.c.p1.internal"]
    );
    assert_eq!(node(&stage, "unmanaged"), unmanaged);
    assert!(
        stage.gce.server.calls().iter().filter(|call| call.target.contains("/instances")).count()
            <= 12
    );
}

#[test]
fn a_stopped_machine_taints_its_node_and_only_a_missing_one_deletes_it() {
    let stage = GceStage::with_nodes(0);
    let unready = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    stage.add_node_with("stopped", ZONES[1], json!({"status": "TERMINATED"}), unready.clone());
    for (name, id) in [
        ("gone", "gce://p1/us-central1-a/gone"),
        ("elsewhere", "gce://other/us-central1-a/elsewhere"),
        ("malformed", "gce://p1/malformed"),
    ] {
        stage.api.create(NODES, &merged(initialised_node(name, id, "10.5.5.5"), unready.clone()));
    }
    let _controller = stage.start(&["--node-monitor-period=50ms"]);
    until_eq(|| node(&stage, "gone"), Value::Null);
    until(
        || node(&stage, "stopped")["spec"]["taints"].to_string(),
        |taints| taints.contains("shutdown"),
    );
    assert_eq!(stage.api.list(NODES).len(), 3);
}
