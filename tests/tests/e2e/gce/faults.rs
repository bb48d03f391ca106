use std::time::Duration;

use serde_json::{Value, json};
use wasm_ccm_tests::gce_stage::{GceStage, name_of};
use wasm_ccm_tests::objects::{CONFIG_MAPS, merged};
use wasm_ccm_tests::simulator::Effect;
use wasm_ccm_tests::simulator::gce::{HOST_PROJECT, RATE_LIMITED};
use wasm_ccm_tests::{until, until_eq};

use super::*;
use crate::address;

const REGIONAL: &str = "/compute/v1/projects/p1/regions/us-central1";

#[test]
fn the_address_survives_a_recreation_that_fails_and_a_kill() {
    let stage = GceStage::with_nodes(1);
    let controller = stage.start(&[]);
    let standard = wasm_ccm_tests::objects::annotations(json!({TIER: "Standard"}));
    let services = [("web", stage.serve("web", standard)), ("db", stage.serve("db", internal()))];
    stage.gce.compute().out_of_quota =
        Some("insert projects/p1/regions/us-central1/forwardingRules".to_owned());
    for (name, service) in &services {
        stage.edit(
            name,
            merged(listening("TCP", &[81]), json!({"metadata": {"annotations": {TIER: null}}})),
        );
        assert!(stage.reaches(name, "Blocked").contains("QUOTA_EXCEEDED"));
        assert_eq!(stage.resource(service, "addresses/LB")["address"], *address(service));
    }
    drop(controller);

    stage.gce.compute().out_of_quota = None;
    let _controller = stage.start(&["--cloud-timeout=2s"]);
    for (name, service) in &services {
        stage.reaches(name, "Ready");
        assert_eq!(stage.resource(service, "forwardingRules/LB")["IPAddress"], *address(service));
        assert_eq!(stage.resource(service, "addresses/LB"), Value::Null);
    }
    delete_leaving_nothing(&stage, &["web", "db"]);
}

#[test]
fn a_lost_reply_is_asked_for_again_under_its_request_id_and_a_rate_limit_backs_off() {
    let stage = GceStage::with_nodes(1);
    let _controller = stage.start(&["--cloud-timeout=2s"]);
    let _faults = [
        stage.gce.server.fail_times(1, &format!("POST {REGIONAL}/targetPools"), Effect::LoseReply),
        stage.gce.server.fail_times(
            1,
            &format!("POST {REGIONAL}/operations"),
            Effect::Reply(503, ""),
        ),
        stage.gce.server.fail_times(
            1,
            &format!("POST {REGIONAL}/forwardingRules"),
            Effect::Reply(403, RATE_LIMITED),
        ),
    ];
    stage.serve("web", json!({}));
    let pools: Vec<_> = stage
        .gce
        .server
        .calls()
        .into_iter()
        .filter(|call| call.target.contains("/targetPools?requestId"))
        .collect();
    assert!(pools.len() == 2 && pools[0].target == pools[1].target);
    stage.announces("web", &["Warning SyncLoadBalancerFailed", "HTTP 403"]);

    let outage = stage.gce.server.fail("/compute", Effect::Reply(404, "<html>Not Found</html>"));
    stage.delete("web");
    stage.announces("web", &["Warning", "HTTP 404"]);
    drop(outage);
    until_eq(|| (stage.service("web"), stage.resources().len()), (Value::Null, 0));
}

#[test]
fn a_deletion_waits_for_the_operation_that_a_killed_controller_began() {
    let stage = GceStage::with_nodes(1);
    let controller = stage.start(&[]);
    stage.serve("first", json!({}));
    stage.gce.compute().delay = Duration::from_secs(10);
    let web = stage.create("web", json!({}));
    until(|| stage.resource(&web, "targetPools/LB"), Value::is_object);
    drop(controller);

    stage.gce.compute().delay = Duration::from_millis(30);
    stage.delete("web");
    let _controller = stage.start(&["--cloud-timeout=1s"]);
    until_eq(|| stage.service("web"), Value::Null);
    delete_leaving_nothing(&stage, &["first"]);
}

#[test]
fn in_a_shared_vpc_a_forbidden_firewall_is_the_security_admins_but_a_rate_limit_is_not() {
    let mut stage = GceStage::with_nodes(1);
    stage.config += &format!(
        "network-project-id = {HOST_PROJECT}\nnetwork-name = shared\nsubnetwork-name = nodes\n"
    );
    let _controller = stage.start(&[]);
    let limit = stage
        .gce
        .server
        .fail("POST /compute/v1/projects/host/global/firewalls", Effect::Reply(403, RATE_LIMITED));
    stage.create("db", internal());
    stage.reaches("db", "SyncFailed");
    drop(limit);
    stage.reaches("db", "Ready");
    assert!(address(&stage.service("db")).as_str().unwrap().starts_with("10.20."));

    stage.gce.compute().forbids_firewall_writes = true;
    let web = stage.serve("web", listening("TCP", &[443, 80]));
    let (name, ip) = (name_of(&web), address(&web).as_str().unwrap());
    let command = format!(
        r#"create k8s-fw-{name} --network shared --description "{{\"kubernetes.io/service-name\":\"default/web\", \"kubernetes.io/service-ip\":\"{ip}\"}}" --allow tcp:443,tcp:80 --source-ranges 0.0.0.0/0 --destination-ranges {ip} --target-tags node --priority 1000 --project host`"#
    );
    stage.announces("web", &["Normal LoadBalancerManualChange: Firewall change required by security admin: `gcloud compute firewall-rules ", &command]);
    stage.delete("db");
    stage.announces("db", &["LoadBalancerManualChange", "firewall-rules delete k8s-fw-"]);
    until_eq(|| stage.service("db"), Value::Null);
}

#[test]
fn drift_is_repaired_tuning_is_kept_and_the_cluster_id_outlives_its_config_map() {
    let stage = GceStage::with_nodes(1);
    let _controller = stage.start(&["--drift-interval=300ms"]);
    let web = stage.serve("web", json!({}));
    let edit = |kind: &str, patch: Value| {
        let mut compute = stage.gce.compute();
        let resource =
            compute.resources.iter_mut().find(|(path, _)| path.contains(kind)).unwrap().1;
        *resource = merged(resource.take(), patch);
    };
    edit("/httpHealthChecks/", json!({"port": 1, "checkIntervalSec": 30}));
    edit("/firewalls/k8s-fw-", json!({"disabled": true, "targetTags": null}));
    edit("/targetPools/", json!({"instances": null}));
    let check = || stage.resources().into_values().find(|it| it["port"].is_number()).unwrap();
    until_eq(|| json!([check()["port"], check()["checkIntervalSec"]]), json!([10256, 30]));
    until(
        || stage.resource(&web, "firewalls/k8s-fw-LB"),
        |it| it["disabled"] == false && it["targetTags"] == json!(["node"]),
    );
    until_eq(|| names(&stage.resource(&web, "targetPools/LB")["instances"]).len(), 1);

    stage.gce.compute().resources.retain(|path, _| !path.contains("/forwardingRules/"));
    let repaired = until(|| stage.service("web"), |now| address(now) != address(&web));
    until_eq(
        || stage.resource(&web, "firewalls/k8s-fw-LB")["destinationRanges"].take(),
        json!([address(&repaired)]),
    );

    let (path, resources) = (format!("{CONFIG_MAPS}/ingress-uid"), stage.resources());
    let stored = stage.api.get(&path)["data"].take();
    stage.api.patch(&path, &json!({"data": {"provider-uid": "0000"}}));
    assert!(stage.reaches("web", "Blocked").contains("restore"));
    stage.api.delete(&path);
    stage.reaches("web", "Ready");
    assert_eq!((stage.api.get(&path)["data"].take(), stage.resources()), (stored, resources));
}
