use serde_json::{Value, json};
use wasm_ccm_tests::objects::{CONFIG_MAPS, NODES, condition, merged};
use wasm_ccm_tests::simulator::Effect;
use wasm_ccm_tests::simulator::civo::{CLUSTER_ID, NETWORK_ID, REGION};
use wasm_ccm_tests::stage::Stage;
use wasm_ccm_tests::{until, until_eq};

use crate::{FINALIZER, address, civo, ports};

fn records(stage: &Stage) -> usize {
    stage.api.list(&format!("{CONFIG_MAPS}?labelSelector=wasm-ccm.dev/record")).len()
}

#[test]
fn a_service_is_created_edited_and_deleted_with_one_write_each() {
    let stage = Stage::with_nodes(2);
    let _controller = stage.start(&[]);

    let web = stage.serve("web", merged(ports(&[(80, 30080)]), civo("server-timeout", "120s")));
    let balancer = stage.balancer("web");
    let id = balancer["id"].as_str().unwrap();
    assert_eq!(stage.backends("web"), ["10.0.0.1:80>30080", "10.0.0.2:80>30080"]);
    let ingress = json!([{"ip": balancer["public_ip"], "hostname": format!("{id}.lb.civo.com"), "ipMode": "VIP"}]);
    assert_eq!(web["status"]["loadBalancer"]["ingress"], ingress);
    assert_eq!(web["metadata"]["finalizers"], json!([FINALIZER]));
    let annotations = json!({
        "kubernetes.civo.com/server-timeout": "120s",
        "kubernetes.civo.com/loadbalancer-id": id,
        "kubernetes.civo.com/loadbalancer-name": "demo-default-web",
        "kubernetes.civo.com/cluster-id": CLUSTER_ID,
    });
    assert_eq!(web["metadata"]["annotations"], annotations);
    let create = stage.civo.server.calls().into_iter().find(|call| call.method == "POST").unwrap();
    let body: Value = serde_json::from_str(&create.body).unwrap();
    assert_eq!(
        [&body["region"], &body["network_id"], &body["options"]["server_timeout"]],
        [REGION, NETWORK_ID, "120s"]
    );
    stage.announces("web", &["Normal EnsuringLoadBalancer"]);
    stage.announces("web", &["Normal EnsuredLoadBalancer"]);

    stage.edit(
        "web",
        merged(ports(&[(443, 30443)]), civo("loadbalancer-algorithm", "least-connections")),
    );
    until_eq(|| stage.backends("web"), ["10.0.0.1:443>30443", "10.0.0.2:443>30443"]);
    assert_eq!(stage.balancer("web")["algorithm"], "least_connections");

    stage.delete("web");
    until_eq(|| stage.service("web"), Value::Null);
    assert_eq!(stage.civo.server.writes(), ["POST", "PUT", "DELETE"]);
    assert_eq!((stage.civo.balancers().len(), records(&stage)), (0, 0));
    stage.announces("web", &["Normal DeletedLoadBalancer"]);
}

#[test]
fn proxy_protocol_publishes_the_hostname_alone_until_it_is_removed() {
    let stage = Stage::with_nodes(1);
    let _controller = stage.start(&[]);
    let web = stage.serve("web", civo("loadbalancer-enable-proxy-protocol", "send-proxy-v2"));
    let hostname = format!("{}.lb.civo.com", stage.balancer("web")["id"].as_str().unwrap());
    assert_eq!(web["status"]["loadBalancer"]["ingress"], json!([{"hostname": hostname}]));

    stage.edit("web", civo("loadbalancer-enable-proxy-protocol", Value::Null));
    until(|| stage.service("web"), |web| address(web).is_string());
    assert_eq!(stage.balancer("web")["enable_proxy_protocol"], Value::Null);
}

#[test]
fn local_traffic_udp_and_a_firewall_by_name_reach_the_cloud_once() {
    let stage = Stage::with_nodes(1);
    let firewall = stage.civo.account().add_firewall("office only");
    let _controller = stage.start(&[]);
    let ports = json!([{"name": "t", "port": 53, "nodePort": 30053}, {"name": "u", "port": 53, "nodePort": 30054, "protocol": "UDP"}]);
    let spec = json!({"spec": {"externalTrafficPolicy": "Local", "healthCheckNodePort": 32000, "ports": ports}});
    stage.serve("dns", merged(spec, civo("firewall-id", "office only")));

    let balancer = stage.balancer("dns");
    assert_eq!(
        [&balancer["external_traffic_policy"], &balancer["firewall_id"]],
        ["Local", &firewall]
    );
    let udp = json!({"ip": "10.0.0.1", "protocol": "UDP", "source_port": 53, "target_port": 30054, "health_check_port": 32000});
    assert_eq!(balancer["backends"][1], udp);
    assert_eq!(stage.civo.server.writes(), ["POST"]);
}

#[test]
fn backends_follow_eligibility_and_addresses_but_not_readiness() {
    let stage = Stage::with_nodes(2);
    let _controller = stage.start(&["--controllers=service"]);
    stage.serve("web", ports(&[(80, 30080)]));
    let follows = |ips: &[&str]| {
        until_eq(
            || stage.backends("web"),
            ips.iter().map(|ip| format!("{ip}:80>30080")).collect::<Vec<_>>(),
        )
    };
    let node = |name: &str, patch: Value| stage.api.patch(&format!("{NODES}/{name}"), &patch);
    let exclude = |value| json!({"metadata": {"labels": {"node.kubernetes.io/exclude-from-external-load-balancers": value}}});

    stage.civo.server.forget_calls();
    node(
        "node-1/status",
        json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}}),
    );
    node("node-1", json!({"metadata": {"labels": {"team": "a"}}, "spec": {"unschedulable": true}}));
    stage.add_node("node-3");
    follows(&["10.0.0.1", "10.0.0.2", "10.0.0.3"]);
    assert_eq!(stage.civo.server.count("/"), 2, "one read and one write, for the new Node alone");
    stage.announces("web", &["Normal UpdatedLoadBalancer"]);

    node("node-2", exclude(""));
    follows(&["10.0.0.1", "10.0.0.3"]);
    node("node-2", exclude("false"));
    follows(&["10.0.0.1", "10.0.0.2", "10.0.0.3"]);
    node(
        "node-3",
        json!({"spec": {"taints": [{"key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule"}]}}),
    );
    follows(&["10.0.0.1", "10.0.0.2"]);
    let addresses = json!([{"type": "ExternalIP", "address": "192.0.2.2"}, {"type": "InternalIP", "address": "10.0.0.9"}]);
    node("node-2/status", json!({"status": {"addresses": addresses}}));
    follows(&["10.0.0.1", "10.0.0.9"]);
    stage.api.delete(&format!("{NODES}/node-1"));
    follows(&["10.0.0.9"]);

    stage.api.delete(&format!("{NODES}/node-2"));
    stage.announces("web", &["Warning UnAvailableLoadBalancer"]);
    assert_eq!(stage.backends("web"), ["10.0.0.9:80>30080"], "a populated pool is not emptied");
    assert!(address(&stage.service("web")).is_string());
}

#[test]
fn a_type_change_removes_everything_and_a_change_back_starts_anew() {
    let stage = Stage::with_nodes(1);
    let _controller = stage.start(&[]);
    stage.serve("web", json!({"metadata": {"finalizers": ["example.com/other"]}}));

    stage.edit("web", json!({"spec": {"type": "ClusterIP"}}));
    let web = until(
        || stage.service("web"),
        |web| web["metadata"]["finalizers"] == json!(["example.com/other"]),
    );
    assert_eq!(
        (&web["status"], &web["metadata"]["annotations"]),
        (&json!({"loadBalancer": {}}), &Value::Null)
    );
    assert_eq!((stage.civo.balancers().len(), records(&stage)), (0, 0));

    stage.edit("web", json!({"spec": {"type": "LoadBalancer"}}));
    stage.reaches("web", "Ready");
    assert_eq!(stage.civo.server.writes(), ["POST", "DELETE", "POST"]);
}

#[test]
fn other_types_and_classes_are_left_alone_and_our_class_has_its_own_finalizer() {
    let stage = Stage::with_nodes(1);
    let _controller = stage.start(&[]);
    let plain = stage.create("plain", json!({"spec": {"type": "NodePort"}}));
    let foreign =
        stage.create("foreign", json!({"spec": {"loadBalancerClass": "example.com/other"}}));
    let ours = stage.serve("ours", json!({"spec": {"loadBalancerClass": "wasm-ccm.dev/civo"}}));

    assert_eq!(ours["metadata"]["finalizers"], json!(["wasm-ccm.dev/load-balancer-cleanup"]));
    assert_eq!((stage.service("plain"), stage.service("foreign")), (plain, foreign));
    assert_eq!(stage.civo.server.writes(), ["POST"]);
    stage.delete("ours");
    until_eq(|| stage.service("ours"), Value::Null);
    assert_eq!(stage.civo.balancers().len(), 0);
}

#[test]
fn what_is_deleted_while_the_controller_is_down_is_cleaned_up() {
    let stage = Stage::with_nodes(1);
    let controller = stage.start(&[]);
    let names = ["held", "stripped", "recreated"];
    names.iter().for_each(|name| drop(stage.serve(name, json!({}))));
    let old = stage.balancer("recreated");
    drop(controller);

    for name in ["stripped", "recreated"] {
        stage.edit(name, json!({"metadata": {"finalizers": null}}));
    }
    names.iter().for_each(|name| stage.delete(name));
    assert!(stage.service("held").is_object());
    stage.create("recreated", json!({}));

    let _controller = stage.start(&[]);
    stage.reaches("recreated", "Ready");
    until_eq(
        || (stage.service("held"), stage.civo.balancers().len(), records(&stage)),
        (Value::Null, 1, 1),
    );
    assert_ne!(stage.balancer("recreated")["id"], old["id"]);
}

#[test]
fn a_stripped_finalizer_or_status_is_restored_without_a_cloud_write() {
    let stage = Stage::with_nodes(1);
    let _controller = stage.start(&[]);
    let web = stage.serve("web", json!({}));
    stage.edit("web/status", json!({"metadata": {"finalizers": null, "annotations": null}, "status": {"loadBalancer": null}}));
    let restored = until(|| stage.service("web"), |now| now["status"] == web["status"]);
    for field in ["finalizers", "annotations"] {
        assert_eq!(restored["metadata"][field], web["metadata"][field]);
    }
    assert_eq!(stage.civo.server.writes(), ["POST"]);
}

#[test]
fn a_restart_rechecks_at_once_and_writes_nothing() {
    let stage = Stage::with_nodes(2);
    let controller = stage.start(&[]);
    stage.create("warned", json!({"spec": {"loadBalancerSourceRanges": ["192.0.2.0/24"]}}));
    stage.create("refused", civo("protocol", "gopher"));
    (0..8).for_each(|number| drop(stage.serve(&format!("web-{number}"), json!({}))));
    stage.reaches("warned", "Ready");
    stage.announces("warned", &["Warning", "loadBalancerSourceRanges"]);
    assert_eq!(condition(&stage.service("warned"), "wasm-ccm.dev/Warnings")["status"], "True");
    assert!(controller.terminate().success());

    stage.civo.server.forget_calls();
    let writes = stage.plane.controller_writes();
    let controller = stage.start(&[]);
    until(|| stage.civo.server.count("GET /v2/loadbalancers?"), |&reads| reads > 0);
    // All ten passes have begun, and a stop waits for them and for their events.
    assert!(controller.terminate().success());
    assert_eq!(stage.plane.controller_writes()[writes.len()..], [""; 0]);
    assert_eq!(stage.civo.server.writes(), [""; 0]);
    assert_eq!(
        stage.civo.server.count("GET /v2/loadbalancers"),
        2,
        "a survey, and a read for the one with no address"
    );
}

#[test]
fn passes_run_side_by_side_up_to_the_limit_with_the_finalizer_stored_first() {
    let stage = Stage::with_nodes(1);
    let _controller = stage.start(&["--concurrent-service-syncs=3", "--controllers=service"]);
    let stall = stage.civo.server.fail("POST", Effect::Stall);
    let names = ["a", "b", "c", "d", "e"];
    names.iter().for_each(|name| drop(stage.create(name, json!({}))));

    until_eq(|| stage.civo.server.count("POST"), 3);
    let guarded = names
        .iter()
        .filter(|name| stage.service(name)["metadata"]["finalizers"] == json!([FINALIZER]));
    assert_eq!((guarded.count(), records(&stage)), (3, 3));
    drop(stall);
    names.iter().for_each(|name| drop(stage.reaches(name, "Ready")));
    assert_eq!((stage.civo.server.most_in_flight(), stage.civo.balancers().len()), (3, 5));
}

#[test]
fn an_edit_during_a_pass_is_not_lost() {
    let stage = Stage::with_nodes(1);
    let _controller = stage.start(&[]);
    stage.serve("web", ports(&[(80, 30080)]));
    let stall = stage.civo.server.fail("PUT", Effect::Stall);
    stage.edit("web", ports(&[(81, 30081)]));
    until_eq(|| stage.civo.server.count("PUT"), 1);
    stage.edit("web", ports(&[(82, 30082)]));
    stage.add_node("node-2");
    drop(stall);
    until_eq(|| stage.backends("web"), ["10.0.0.1:82>30082", "10.0.0.2:82>30082"]);
}
