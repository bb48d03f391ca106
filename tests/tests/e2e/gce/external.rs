use serde_json::{Value, json};
use wasm_ccm_tests::gce_stage::{GceStage, name_of};
use wasm_ccm_tests::objects::{CONFIG_MAPS, NODES, annotations, condition, merged};
use wasm_ccm_tests::simulator::gce::{PROJECT, REGION, ZONES};
use wasm_ccm_tests::{until, until_eq};

use super::*;
use crate::{FINALIZER, address};

const RECREATE_RULE: &str = "POST addresses, DELETE forwardingRules, POST forwardingRules";
const RECREATE_POOL: &str =
    "DELETE forwardingRules, DELETE targetPools, POST targetPools, POST forwardingRules";

#[test]
fn a_create_reserves_nothing_and_each_edit_makes_only_its_own_writes() {
    let stage = GceStage::with_nodes(2);
    let _controller = stage.start(&["--enable-l4-lb-annotations"]);
    let web = stage.serve("web", listening("TCP", &[80, 443]));
    let ip = address(&web);
    assert_stages(
        stage.writes(),
        "POST httpHealthChecks + POST firewalls, POST targetPools, POST forwardingRules, POST firewalls",
    );
    assert!(
        stage
            .gce
            .server
            .calls()
            .iter()
            .filter(|call| call.method == "POST"
                && !call.target.contains("/wait")
                && !call.target.contains("list"))
            .all(|call| call.target.contains("requestId="))
    );
    assert_eq!(names(&stage.resource(&web, "targetPools/LB")["instances"]), ["node-1", "node-2"]);
    assert_eq!(stage.resource(&web, "firewalls/k8s-fw-LB")["destinationRanges"], json!([ip]));
    assert_eq!(
        names(&web["metadata"]["finalizers"]),
        names(&json!([FINALIZER, "gke.networking.io/l4-netlb-v1"]))
    );
    assert_eq!(web["metadata"]["annotations"]["networking.gke.io/target-pool"], name_of(&web));
    let cluster_id = stage.api.get(&format!("{CONFIG_MAPS}/ingress-uid"))["data"]["uid"].take();
    assert!(
        stage
            .resource(&web, &format!("httpHealthChecks/k8s-{}-node", cluster_id.as_str().unwrap()))
            .is_object()
    );

    for (patch, stages) in [
        (
            spec(json!({"loadBalancerSourceRanges": ["192.0.2.9/24", "2001:db8::/32"]})),
            "PATCH firewalls".to_owned(),
        ),
        (listening("TCP", &[80, 81, 443]), "PATCH firewalls".to_owned()),
        (
            listening("TCP", &[80, 8443]),
            format!("{RECREATE_RULE}, PATCH firewalls + DELETE addresses"),
        ),
        (
            listening("UDP", &[80, 8443]),
            format!("{RECREATE_RULE}, PATCH firewalls + DELETE addresses"),
        ),
        (
            spec(json!({"sessionAffinity": "ClientIP"})),
            format!("POST addresses, {RECREATE_POOL}, DELETE addresses"),
        ),
        (
            spec(json!({"externalTrafficPolicy": "Local"})),
            format!(
                "POST addresses + POST httpHealthChecks + POST firewalls, {RECREATE_POOL}, DELETE addresses, DELETE httpHealthChecks, DELETE firewalls"
            ),
        ),
        (
            spec(json!({"externalTrafficPolicy": "Cluster"})),
            format!(
                "POST addresses + POST httpHealthChecks + POST firewalls, {RECREATE_POOL}, DELETE addresses, DELETE httpHealthChecks + DELETE firewalls"
            ),
        ),
    ] {
        assert_stages(change(&stage, "web", patch), &stages);
        assert_eq!(
            (
                address(&stage.service("web")),
                &stage.resource(&web, "forwardingRules/LB")["IPAddress"]
            ),
            (ip, ip)
        );
    }
    let firewall = stage.resource(&web, "firewalls/k8s-fw-LB");
    assert_eq!(firewall["allowed"], json!([{"IPProtocol": "udp", "ports": ["80", "8443"]}]));
    assert_eq!(firewall["sourceRanges"], json!(["192.0.2.0/24"]));
    delete_leaving_nothing(&stage, &["web"]);
}

#[test]
fn a_reserved_address_is_used_shared_kept_and_never_deleted_and_a_tier_brings_a_new_one() {
    let stage = GceStage::with_nodes(1);
    stage.reserve("mine", json!({"address": "203.0.113.25"}));
    let _controller = stage.start(&[]);
    let web = stage.serve("web", json!({}));

    stage.edit("web", spec(json!({"loadBalancerIP": "203.0.113.99"})));
    assert!(stage.reaches("web", "Blocked").contains("is not a regional Address"));
    assert_eq!(stage.resource(&web, "forwardingRules/LB")["IPAddress"], *address(&web));
    let reserved = spec(json!({"loadBalancerIP": "203.0.113.25"}));
    assert_stages(
        change(&stage, "web", reserved.clone()),
        "DELETE forwardingRules, POST forwardingRules, PATCH firewalls",
    );
    assert_eq!(
        address(&stage.serve("dns", merged(reserved, listening("UDP", &[53])))),
        "203.0.113.25"
    );
    change(&stage, "web", merged(spec(json!({"loadBalancerIP": null})), listening("TCP", &[81])));
    assert_eq!(address(&stage.service("web")), "203.0.113.25");

    change(&stage, "web", annotations(json!({TIER: "Standard"})));
    let standard = address(&stage.service("web")).clone();
    assert_ne!(standard, "203.0.113.25");
    change(&stage, "web", merged(annotations(json!({TIER: null})), listening("TCP", &[82])));
    let rule = stage.resource(&web, "forwardingRules/LB");
    assert_eq!((&rule["networkTier"], &rule["IPAddress"]), (&json!("STANDARD"), &standard));

    ["web", "dns"].iter().for_each(|name| stage.delete(name));
    until_eq(|| stage.resources().into_keys().collect::<Vec<_>>(), ["addresses/mine"]);
}

#[test]
fn a_burst_builds_the_shared_check_once_and_the_last_service_takes_it_along() {
    let stage = GceStage::with_nodes(2);
    stage.gce.compute().page_size = 7;
    stage.gce.compute().refuses_in_operations = true;
    let all: Vec<_> = (0..12).map(|number| format!("web-{number}")).collect();
    let all: Vec<_> = all.iter().map(String::as_str).collect();
    all.iter().for_each(|name| drop(stage.create(name, json!({}))));
    let controller = stage.start(&[]);
    all.iter().for_each(|name| drop(stage.reaches(name, "Ready")));
    assert_eq!(stage.writes().len(), 2 + 3 * all.len());

    stage.gce.server.forget_calls();
    stage.add_node("node-3", ZONES[2]);
    until_eq(
        || stage.resources().values().filter(|it| names(&it["instances"]).len() == 3).count(),
        all.len(),
    );
    assert_eq!(stage.writes(), ["POST addInstance"; 12]);
    assert!(controller.terminate().success());

    stage.gce.server.forget_calls();
    let (written, controller) = (stage.plane.controller_writes(), stage.start(&[]));
    until(
        || stage.gce.server.count(&format!("GET /compute/v1/projects/{PROJECT}/global/firewalls")),
        |&reads| reads > 0,
    );
    assert!(controller.terminate().success());
    assert_eq!((stage.writes(), stage.plane.controller_writes()), (vec![], written));
    assert!(stage.gce.server.count("/") < 2 * all.len(), "a survey serves them all");

    let _controller = stage.start(&[]);
    stage.delete(all[0]);
    until_eq(|| stage.resources().len(), 2 + 3 * (all.len() - 1));
    delete_leaving_nothing(&stage, &all[1..]);
}

#[test]
fn a_large_pool_is_filled_in_batches_and_follows_only_nodes_of_this_cloud() {
    let stage = GceStage::with_nodes(205);
    stage.add_node("dotted.c.p1.internal", ZONES[0]);
    stage.add_node("far", "europe-west3-c");
    stage.api.create(
        NODES,
        &wasm_ccm_tests::objects::initialised_node("foreign", "aws:///i-1", "10.5.5.5"),
    );
    let _controller = stage.start(&[]);
    let web = stage.serve("web", json!({}));
    let members = || names(&stage.resource(&web, "targetPools/LB")["instances"]).len();
    assert_eq!(members(), 206);
    stage.announces("web", &["Warning", "far is in another region", "foreign has a providerID"]);

    stage.edit("web", annotations(json!({TIER: "STANDARD"})));
    stage.reaches("web", "Refused");
    stage.api.delete(&format!("{NODES}/node-1"));
    until_eq(members, 205);
}

#[test]
fn mixed_protocols_get_the_vendors_condition_until_they_are_mended() {
    let stage = GceStage::with_nodes(1);
    let _controller = stage.start(&[]);
    let mixed = spec(
        json!({"ports": [{"name": "t", "port": 53}, {"name": "u", "port": 53, "protocol": "UDP"}]}),
    );
    stage.create("dns", mixed);
    assert!(stage.reaches("dns", "Refused").contains("protocol"));
    let said = condition(&stage.service("dns"), "LoadBalancerPortsError");
    assert!(said["status"] == "True" && said["lastTransitionTime"].is_string());
    assert_eq!(stage.writes(), [""; 0]);

    stage.edit("dns", listening("UDP", &[53]));
    stage.reaches("dns", "Ready");
    assert_eq!(condition(&stage.service("dns"), "LoadBalancerPortsError"), Value::Null);
}

#[test]
fn services_of_other_controllers_are_left_alone_and_the_legacy_classes_are_served() {
    let stage = GceStage::with_nodes(1);
    let finalized =
        |name| json!({"metadata": {"finalizers": [format!("gke.networking.io/{name}")]}});
    let class =
        |name| spec(json!({"loadBalancerClass": format!("networking.gke.io/l4-regional-{name}")}));
    let others = [
        stage.create("rbs", annotations(json!({"cloud.google.com/l4-rbs": "enabled"}))),
        stage.create("v2", finalized("l4-netlb-v2")),
        stage.create(
            "subsets",
            merged(merged(internal(), finalized("l4-ilb-v2")), listening("SCTP", &[1])),
        ),
        stage.create("classed", class("external")),
        stage.create("by-rule", json!({})),
    ];
    let rule =
        format!("projects/{PROJECT}/regions/{REGION}/forwardingRules/{}", name_of(&others[4]));
    stage
        .gce
        .compute()
        .put(&rule, json!({"backendService": "theirs", "loadBalancingScheme": "EXTERNAL"}));
    let controller = stage.start(&["--controllers=*,gke-service"]);

    let external = stage.serve("external", merged(class("external-legacy"), internal()));
    assert_eq!(stage.resource(&external, "forwardingRules/LB")["loadBalancingScheme"], "EXTERNAL");
    stage.announces("external", &["Warning ConflictingConfiguration", TYPE]);
    let internal = stage.serve("internal", class("internal-legacy"));
    assert_eq!(stage.resource(&internal, "forwardingRules/LB")["loadBalancingScheme"], "INTERNAL");
    controller.terminate();
    for other in others {
        assert_eq!(stage.service(other["metadata"]["name"].as_str().unwrap()), other);
    }
    assert_eq!(stage.gce.compute().resources[&rule]["backendService"], "theirs");
}

#[test]
fn the_deny_firewall_comes_last_and_goes_first() {
    let stage = GceStage::with_nodes(1);
    let controller = stage.start(&["--enable-l4-deny-firewall"]);
    let web = stage.serve("web", json!({}));
    let priorities =
        || stage.resources().values().filter_map(|it| it["priority"].as_u64()).collect::<Vec<_>>();
    assert_eq!(priorities(), [999, 999, 1000]);
    assert!(
        stage
            .gce
            .server
            .calls()
            .iter()
            .rfind(|call| !call.body.is_empty() && call.target.contains("firewalls"))
            .unwrap()
            .body
            .contains("denied")
    );
    assert_eq!(
        stage.resource(&web, "firewalls/k8s-fw-LB-deny")["destinationRanges"],
        json!([address(&web)])
    );
    drop(controller);

    stage.gce.server.forget_calls();
    let _controller = stage.start(&[]);
    stage.reaches("web", "Held");
    stage.cli(&["approve", "default/web"]).exits(0);
    stage.reaches("web", "Ready");
    assert_stages(stage.writes(), "DELETE firewalls, PATCH firewalls + PATCH firewalls");
    assert_eq!(priorities(), [1000, 1000]);
}
