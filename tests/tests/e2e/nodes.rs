use serde_json::{Value, json};
use wasm_ccm_tests::objects::{NODES, annotations, initialised_node, merged, new_node};
use wasm_ccm_tests::simulator::Effect;
use wasm_ccm_tests::simulator::civo::CLUSTER_ID;
use wasm_ccm_tests::stage::Stage;
use wasm_ccm_tests::{until, until_eq};

const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";
const SHUTDOWN: &str = "node.cloudprovider.kubernetes.io/shutdown";

fn node(stage: &Stage, name: &str) -> Value {
    stage.api.get(&format!("{NODES}/{name}"))
}

fn has_taint(stage: &Stage, name: &str, key: &str) -> bool {
    node(stage, name)["spec"]["taints"]
        .as_array()
        .into_iter()
        .flatten()
        .any(|taint| taint["key"] == key)
}

fn readiness(status: &str) -> Value {
    json!({"status": {"conditions": [{"type": "Ready", "status": status}]}})
}

fn instance_list() -> String {
    format!("/v2/kubernetes/clusters/{CLUSTER_ID}/instances")
}

/// Waits until the lifecycle controller has asked the cloud several more times.
fn let_checks_pass(stage: &Stage) {
    let before = stage.civo.server.count(&instance_list());
    until(|| stage.civo.server.count(&instance_list()), |&now| now >= before + 4);
}

#[test]
fn new_nodes_are_initialised_from_one_list() {
    let stage = Stage::with_nodes(0);
    let first = stage.civo.add_instance("Node-0");
    stage.civo.account().instances[0].public_ip = "192.0.2.10".to_owned();
    (1..20).for_each(|number| drop(stage.civo.add_instance(&format!("node-{number}"))));
    (0..20).for_each(|number| drop(stage.api.create(NODES, &new_node(&format!("node-{number}")))));
    let _controller = stage.start(&[]);

    (0..20).for_each(|number| {
        until_eq(|| has_taint(&stage, &format!("node-{number}"), UNINITIALIZED), false)
    });
    let initialised = node(&stage, "node-0");
    assert_eq!(initialised["spec"]["providerID"], format!("civo://{}", first.id));
    let labels = json!({"node.kubernetes.io/instance-type": "g4s.kube.medium", "beta.kubernetes.io/instance-type": "g4s.kube.medium"});
    assert_eq!(initialised["metadata"]["labels"], labels);
    let addresses = json!([
        {"type": "InternalIP", "address": "10.0.0.1"}, {"type": "ExternalIP", "address": "192.0.2.10"}, {"type": "Hostname", "address": "node-0"},
    ]);
    assert_eq!(initialised["status"]["addresses"], addresses);
    assert!(has_taint(&stage, "node-0", "node.kubernetes.io/not-ready"), "other taints stay");
    stage.announces("node-0", &["Normal Synced"]);
    assert_eq!(stage.civo.server.count(&instance_list()), 1);
}

#[test]
fn a_node_stays_tainted_until_the_cloud_knows_it_and_its_provided_ip() {
    let stage = Stage::with_nodes(0);
    stage.civo.add_instance("node-10");
    let _controller = stage.start(&[]);
    stage.api.create(NODES, &new_node("node-1"));
    stage.api.create(
        NODES,
        &merged(
            new_node("node-10"),
            annotations(json!({"alpha.kubernetes.io/provided-node-ip": "10.9.9.9"})),
        ),
    );

    stage.announces("node-1", &["Warning", "no instance of the cluster has the hostname node-1"]);
    stage.announces("node-10", &["Warning", "10.9.9.9"]);
    for name in ["node-1", "node-10"] {
        assert!(has_taint(&stage, name, UNINITIALIZED));
        assert_eq!(node(&stage, name)["spec"]["providerID"], Value::Null);
    }
    stage.civo.add_instance("node-1");
    until_eq(|| has_taint(&stage, "node-1", UNINITIALIZED), false);
}

#[test]
fn an_initialised_node_gets_fresh_addresses_and_stable_labels_and_nothing_else() {
    let stage = Stage::with_nodes(1);
    let foreign = stage.api.create(NODES, &initialised_node("foreign", "aws:///i-1", "10.5.5.5"));
    let _controller = stage.start(&["--node-status-update-frequency=100ms"]);
    stage.api.patch(
        &format!("{NODES}/node-1"),
        &json!({"metadata": {"labels": {"failure-domain.beta.kubernetes.io/zone": "a"}}}),
    );
    stage.civo.account().instances[0].private_ip = "10.0.0.77".to_owned();

    until_eq(|| node(&stage, "node-1")["status"]["addresses"][0]["address"].take(), "10.0.0.77");
    let labels =
        json!({"failure-domain.beta.kubernetes.io/zone": "a", "topology.kubernetes.io/zone": "a"});
    until_eq(|| node(&stage, "node-1")["metadata"]["labels"].take(), labels);
    let writes = stage.plane.controller_writes();
    let_checks_pass(&stage);
    assert_eq!(stage.plane.controller_writes(), writes);
    assert_eq!(node(&stage, "foreign"), foreign);
}

#[test]
fn only_an_unready_node_whose_own_instance_is_surely_gone_is_deleted() {
    let stage = Stage::with_nodes(2);
    let set_ready =
        |name: &str, status| stage.api.patch(&format!("{NODES}/{name}/status"), &readiness(status));
    set_ready("node-1", "False");
    set_ready("node-2", "Unknown");
    stage.civo.account().instances[1].status = "SHUTOFF".to_owned();
    for (name, id, status) in [
        ("gone", "civo://gone", "Unknown"),
        ("ready", "civo://ready", "True"),
        ("foreign", "aws:///i-1", "False"),
        ("unnamed", "", "False"),
    ] {
        stage.api.create(NODES, &merged(initialised_node(name, id, "10.5.5.5"), readiness(status)));
    }
    let names = || {
        stage
            .api
            .list(NODES)
            .iter()
            .map(|it| it["metadata"]["name"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };

    let mut outage = stage.civo.server.fail(&instance_list(), Effect::Reply(500, ""));
    let _controller = stage.start(&["--node-monitor-period=50ms"]);
    for effect in [Effect::Reply(200, "[]"), Effect::Reply(404, "404 page not found")] {
        let_checks_pass(&stage);
        outage = stage.civo.server.fail(&instance_list(), effect);
    }
    let_checks_pass(&stage);
    assert_eq!(names().len(), 6);
    assert!(!has_taint(&stage, "node-2", SHUTDOWN));

    drop(outage);
    stage.announces("gone", &["Normal DeletingNode"]);
    let_checks_pass(&stage);
    assert_eq!(names(), ["foreign", "node-1", "node-2", "ready", "unnamed"]);
    assert_eq!(["node-1", "node-2"].map(|name| has_taint(&stage, name, SHUTDOWN)), [false, true]);
    set_ready("node-2", "True");
    until_eq(|| has_taint(&stage, "node-2", SHUTDOWN), false);
}

#[test]
fn deletions_are_capped() {
    let stage = Stage::with_nodes(1);
    for number in 0..8 {
        let name = format!("gone-{number}");
        stage.api.create(
            NODES,
            &merged(
                initialised_node(&name, &format!("civo://{name}"), "10.5.5.5"),
                readiness("False"),
            ),
        );
    }
    let controller = stage.start(&["--node-monitor-period=50ms"]);
    controller.wait_for_log("5 were deleted in the last minute");
    assert_eq!(stage.api.list(NODES).len(), 4);
}
