use serde_json::{Value, json};
use wasm_ccm_tests::gce_stage::GceStage;
use wasm_ccm_tests::objects::{CONFIG_MAPS, NODES, annotations, merged};
use wasm_ccm_tests::simulator::gce::{PROJECT, REGION, ZONES};
use wasm_ccm_tests::until_eq;

use super::*;
use crate::address;

const RECREATE: &str = "POST addresses, DELETE forwardingRules";

fn members(stage: &GceStage) -> [Value; 3] {
    ZONES.map(|zone| {
        stage
            .resources()
            .get(&format!("instanceGroups/{zone}"))
            .map_or(Value::Null, |group| group["members"].clone())
    })
}

#[test]
fn each_edit_makes_only_its_own_writes_and_keeps_the_address() {
    let stage = GceStage::with_nodes(2);
    stage.gce.compute().default_tier = "STANDARD";
    let _controller = stage.start(&[]);
    let db = stage.serve("db", internal());
    until_eq(|| members(&stage), [json!(["node-1"]), json!(["node-2"]), Value::Null]);
    assert!(!stage.writes().contains(&"POST addresses".to_owned()));

    for (patch, stages) in [
        (spec(json!({"loadBalancerSourceRanges": ["10.0.0.0/8"]})), "PATCH firewalls".to_owned()),
        (listening("TCP", &[1, 2, 3, 4, 5, 6]), format!("{RECREATE}, POST forwardingRules, PATCH firewalls + DELETE addresses")),
        (listening("TCP", &[1, 2, 3, 4, 5, 6, 7]), "PATCH firewalls".to_owned()),
        (listening("UDP", &[53]), format!("{RECREATE}, PUT backendServices, POST forwardingRules, PATCH firewalls + DELETE addresses")),
        (spec(json!({"sessionAffinity": "ClientIP"})), "PUT backendServices".to_owned()),
        (annotations(json!({GLOBAL_ACCESS: "true"})), format!("{RECREATE}, POST forwardingRules, DELETE addresses")),
        (
            annotations(json!({BACKEND_SHARE: "true"})),
            format!("{RECREATE}, POST backendServices, POST forwardingRules, DELETE addresses + DELETE backendServices"),
        ),
        (
            spec(json!({"sessionAffinity": "None"})),
            format!("{RECREATE}, POST backendServices, POST forwardingRules, DELETE addresses, DELETE backendServices"),
        ),
        (
            annotations(json!({BACKEND_SHARE: null})),
            format!("{RECREATE}, POST backendServices, POST forwardingRules, DELETE addresses, DELETE backendServices"),
        ),
        (
            spec(json!({"externalTrafficPolicy": "Local"})),
            "POST healthChecks + POST firewalls, PUT backendServices, DELETE healthChecks, DELETE firewalls".to_owned(),
        ),
    ] {
        assert_stages(change(&stage, "db", patch), &stages);
        assert_eq!((address(&stage.service("db")), &stage.resource(&db, "forwardingRules/LB")["IPAddress"]), (address(&db), address(&db)));
    }
    delete_leaving_nothing(&stage, &["db"]);
}

#[test]
fn a_subnet_or_address_that_cannot_work_takes_nothing_down() {
    let stage = GceStage::with_nodes(1);
    let _controller = stage.start(&[]);
    let db = stage.serve("db", internal());
    let rule = stage.resource(&db, "forwardingRules/LB");

    stage.edit("db", annotations(json!({SUBNET: "nowhere"})));
    stage.announces("db", &["Warning", "there is no subnetwork"]);
    stage.edit(
        "db",
        merged(annotations(json!({SUBNET: null})), spec(json!({"loadBalancerIP": "10.99.0.1"}))),
    );
    stage.announces("db", &["Warning", "outside the subnetwork"]);
    assert_eq!(stage.resource(&db, "forwardingRules/LB"), rule);

    change(
        &stage,
        "db",
        merged(annotations(json!({SUBNET: "vips"})), spec(json!({"loadBalancerIP": null}))),
    );
    assert!(address(&stage.service("db")).as_str().unwrap().starts_with("10.10.0."));
    change(
        &stage,
        "db",
        merged(annotations(json!({SUBNET: null})), spec(json!({"loadBalancerIP": "10.10.0.200"}))),
    );
    assert_eq!(
        stage.resource(&db, "firewalls/k8s-fw-LB")["destinationRanges"],
        json!(["10.10.0.200"])
    );
    delete_leaving_nothing(&stage, &["db"]);
}

#[test]
fn a_switch_of_kind_leaves_nothing_of_the_old_one_and_deletion_goes_by_what_exists() {
    let stage = GceStage::with_nodes(1);
    let controller = stage.start(&[]);
    let kinds = || {
        stage
            .resources()
            .into_keys()
            .map(|key| key.split('/').next().unwrap().to_owned())
            .collect::<Vec<_>>()
            .join(" ")
    };
    let vendors_finalizer = || {
        names(&stage.service("web")["metadata"]["finalizers"])
            .join(" ")
            .replace("load-balancer-cleanup", "")
    };
    stage.serve("web", json!({}));
    change(&stage, "web", internal());
    assert_eq!(
        kinds(),
        "backendServices firewalls firewalls forwardingRules healthChecks instanceGroups"
    );
    assert_eq!(vendors_finalizer(), "l4-ilb-v1 ");
    change(&stage, "web", annotations(json!({TYPE: "External"})));
    assert_eq!(kinds(), "firewalls firewalls forwardingRules httpHealthChecks targetPools");
    assert_eq!(vendors_finalizer(), "l4-netlb-v1 ");
    change(&stage, "web", internal());
    drop(controller);

    // With no record, no annotation and no rule, nothing says which kind it was.
    stage.api.delete(&format!("{CONFIG_MAPS}/wasm-ccm.service.default.web"));
    stage.gce.compute().resources.retain(|path, _| !path.contains("/forwardingRules/"));
    stage.edit("web", merged(annotations(json!({TYPE: null})), json!({"metadata": {"finalizers": ["gke.networking.io/l4-ilb-v1"]}, "spec": {"type": "ClusterIP"}})));
    let _controller = stage.start(&[]);
    until_eq(|| stage.service("web")["metadata"]["finalizers"].take(), Value::Null);
    assert_eq!(kinds(), "");
}

#[test]
fn groups_follow_the_nodes_across_zones_and_one_bad_instance_keeps_no_other_out() {
    let stage = GceStage::with_nodes(1);
    let _controller = stage.start(&[]);
    let shared = merged(internal(), annotations(json!({BACKEND_SHARE: "true"})));
    let services = [("own", internal()), ("first", shared.clone()), ("second", shared)]
        .map(|(name, overlay)| stage.serve(name, overlay));
    let backends = || {
        stage
            .resources()
            .values()
            .filter_map(|it| Some(it["backends"].as_array()?.len()))
            .collect::<Vec<_>>()
    };
    assert_eq!(backends(), [1, 1]);

    let vips = format!("projects/{PROJECT}/regions/{REGION}/subnetworks/vips");
    stage.add_node_with(
        "a-stray",
        ZONES[0],
        json!({"networkInterfaces": [{"networkIP": "10.10.0.9", "subnetwork": vips}]}),
        json!({}),
    );
    stage.add_node_with(
        "labelled",
        ZONES[0],
        json!({}),
        json!({"metadata": {"labels": {"cloud.google.com/gke-node-pool-subnet": "vips"}}}),
    );
    stage.add_node("dotted.c.p1.internal", ZONES[0]);
    stage.add_node("node-c", ZONES[2]);
    until_eq(|| members(&stage), [json!(["dotted", "node-1"]), Value::Null, json!(["node-c"])]);
    until_eq(backends, [2, 2]);
    stage.announces("a-stray", &["Warning FailedToJoinInstanceGroup", "another subnetwork"]);

    stage.edit("own", annotations(json!({GLOBAL_ACCESS: "yes"})));
    stage.reaches("own", "Refused");
    stage.api.delete(&format!("{NODES}/node-c"));
    until_eq(|| (members(&stage)[2].clone(), backends()), (json!([]), vec![1, 1]));

    stage.delete("first");
    until_eq(|| stage.resource(&services[1], "forwardingRules/LB"), Value::Null);
    assert_eq!(backends(), [1, 1]);
    delete_leaving_nothing(&stage, &["own", "second"]);
}

#[test]
fn groups_that_another_party_manages_are_used_and_never_changed() {
    let mut stage = GceStage::with_nodes(1);
    stage.config += "alpha-features = SkipIGsManagement\n";
    stage.api.create(CONFIG_MAPS, &json!({"metadata": {"name": "ingress-uid"}, "data": {"uid": "old", "provider-uid": "abc"}}));
    stage.gce.compute().put(
        &format!("projects/{PROJECT}/zones/{}/instanceGroups/k8s-ig--abc-1", ZONES[0]),
        json!({}),
    );
    let _controller = stage.start(&[]);
    let db = stage.serve("db", internal());
    assert!(
        stage.resource(&db, "backendServices/LB")["backends"][0]["group"]
            .as_str()
            .unwrap()
            .ends_with("/k8s-ig--abc-1")
    );
    stage.delete("db");
    until_eq(|| stage.service("db"), Value::Null);
    assert_eq!((stage.resources().len(), members(&stage)[0].clone()), (1, json!([])));
}
