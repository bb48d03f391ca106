use serde_json::{Value, json};
use wasm_ccm_tests::gce_stage::GceStage;
use wasm_ccm_tests::objects::{self, annotations, condition, merged};
use wasm_ccm_tests::stage::{Stage, run};
use wasm_ccm_tests::{guests, until, until_eq};

use crate::{civo, left_by_vendor, ports};

fn said(stage: &Stage, service: &str, kind: &str) -> String {
    let found = condition(&stage.service(service), &format!("wasm-ccm.dev/{kind}"));
    found["message"].as_str().unwrap_or_default().to_owned()
}

fn defaults(rule: Value) -> Value {
    json!({"policy": "defaults", "settings": json!({"rules": [rule]}).to_string()})
}

#[test]
fn a_denial_blocks_new_exposure_and_takes_nothing_down() {
    let stage = Stage::with_nodes(1);
    let _controller = stage.start(&[]);
    stage.serve("old", ports(&[(80, 30080)]));
    stage.civo.server.forget_calls();

    stage.policy("restrict-public", json!({}));
    stage.create("new", json!({"spec": {"loadBalancerSourceRanges": ["203.0.113.0/24"]}}));
    let message = stage.reaches("new", "Refused");
    for part in
        ["denied by the policy restrict-public", "does not enforce its source ranges", "Remedy: "]
    {
        assert!(message.contains(part), "{message}");
    }
    stage.announces("new", &["Warning", "restrict-public"]);
    stage.reaches("old", "Refused");
    assert_eq!(stage.civo.server.writes(), [""; 0]);
    let plan = run(stage.controller_command().args(["plan", "--cloud-provider=civo"]), "");
    assert!(plan.stdout.contains("denied by the policy restrict-public"), "{plan:?}");

    stage.edit("old", ports(&[(80, 30080), (81, 30081)]));
    stage.add_node("node-2");
    until_eq(|| stage.backends("old"), ["10.0.0.1:80>30080", "10.0.0.2:80>30080"]);
    assert_eq!(stage.balancer("new"), Value::Null);

    stage.withdraw_policy("restrict-public");
    stage.reaches("new", "Ready");
    until_eq(|| stage.backends("old").len(), 4);
    until(
        || stage.kubectl(&["get", "configmaps", "-n", "kube-system"], ""),
        |all| !all.contains("policy"),
    );
}

#[test]
fn a_denied_service_can_be_deleted() {
    let stage = GceStage::with_nodes(1);
    let _controller = stage.start(&[]);
    stage.serve("open", json!({}));
    stage.policy("restrict-public", json!({}));
    stage.reaches("open", "Refused");
    stage.delete("open");
    until_eq(|| stage.service("open"), Value::Null);
    assert!(stage.resources().keys().all(|path| !path.contains("forwardingRules")));

    stage.serve("narrow", json!({"spec": {"loadBalancerSourceRanges": ["203.0.113.0/24"]}}));
    let inside = stage.serve("inside", annotations(json!({"wasm-ccm.dev/internal": "true"})));
    assert_eq!(inside["metadata"]["annotations"], json!({"wasm-ccm.dev/internal": "true"}));
    assert!(stage.resources().values().any(|it| it["loadBalancingScheme"] == "INTERNAL"));
    stage.delete("inside");
    until_eq(|| stage.service("inside"), Value::Null);
    assert!(stage.resources().values().all(|it| it["loadBalancingScheme"] != "INTERNAL"));
}

#[test]
fn modes_and_the_selector_decide_what_a_violation_does() {
    let stage = Stage::with_nodes(1);
    let _controller = stage.start(&[]);
    stage.policy("allowed-ports", json!({"mode": "audit", "settings": "ports: [443]"}));
    stage.serve("web", json!({}));
    assert!(said(&stage, "web", "Audit").contains("80/TCP"));
    assert!(stage.events("web").iter().all(|event| !event.starts_with("Warning")));

    stage.policy("allowed-ports", json!({"mode": "warn", "settings": "ports: [443]"}));
    stage.announces("web", &["Warning PolicyViolation", "80/TCP"]);
    assert_eq!(said(&stage, "web", "Audit"), "");
    stage.reaches("web", "Ready");

    stage.policy(
        "allowed-ports",
        json!({"namespaceSelector": "matchLabels: {tier: strict}", "settings": "ports: [443]"}),
    );
    until_eq(|| said(&stage, "web", "Warnings"), "");
    stage.reaches("web", "Ready");
    stage.kubectl(&["label", "namespace", "default", "tier=strict"], "");
    stage.reaches("web", "Refused");
}

#[test]
fn mutations_run_in_order_and_leave_the_service_alone() {
    let stage = Stage::with_nodes(1);
    let timeout = |order: &str, value| {
        merged(
            defaults(json!({"default": {"wasm-ccm.dev/idle-timeout": value}})),
            json!({"order": order}),
        )
    };
    stage.offer_policy("a", timeout("2", "2m"));
    stage.offer_policy("b", timeout("1", "3m"));
    let _controller = stage.start(&[]);
    let web = stage.serve("web", json!({}));
    assert_eq!(stage.balancer("web")["options"]["client_timeout"], "3m");
    assert!(!web["metadata"]["annotations"].to_string().contains("timeout"));

    stage.policy("a", timeout("0", "2m"));
    until_eq(|| stage.balancer("web")["options"]["client_timeout"].clone(), "2m");
}

#[test]
fn a_disruptive_mutation_is_held_on_its_service() {
    let stage = Stage::with_nodes(1);
    let _controller = stage.start(&[]);
    stage.serve("web", json!({}));
    stage.civo.server.forget_calls();
    stage.policy("proxy", defaults(json!({"force": {"wasm-ccm.dev/proxy-protocol": "v2"}})));
    stage.reaches("web", "Held");
    assert_eq!(stage.civo.server.writes(), [""; 0]);
    stage.cli(&["approve", "default/web"]).exits(0);
    stage.reaches("web", "Ready");
    assert_eq!(stage.balancer("web")["enable_proxy_protocol"], "send-proxy-v2");

    // A refusal keeps what the policy had set, and so does the policy's going.
    stage.edit("web", civo("protocol", "gopher"));
    stage.reaches("web", "Refused");
    stage.withdraw_policy("proxy");
    stage.edit("web", civo("protocol", Value::Null));
    stage.reaches("web", "Held");
    assert_eq!(stage.balancer("web")["enable_proxy_protocol"], "send-proxy-v2");
}

#[test]
fn invalid_settings_are_rejected_and_the_last_good_ones_outlive_a_restart() {
    let stage = Stage::with_nodes(1);
    let controller = stage.start(&[]);
    stage.policy("allowed-ports", json!({"settings": "ports: [81]"}));
    for (data, cause) in [
        (json!({"settings": "port: [80]"}), "unknown field `port`"),
        (json!({"mode": "dryrun"}), "is not one of enforce, warn, audit"),
        (json!({"setings": "ports: [80]"}), "\"setings\" is not one of"),
        (json!({"namespaceSelector": "tier: strict"}), "takes matchLabels"),
    ] {
        stage.offer_policy("allowed-ports", data);
        let waited = stage.cli(&["module", "wait", "allowed-ports"]).exits(1);
        assert!(waited.stderr.contains(cause), "{waited:?}");
        stage.announces("policy-allowed-ports", &["Warning ModuleRejected", cause]);
    }
    let listed = stage.cli(&["module", "list"]).exits(0).stdout;
    assert_eq!(listed.matches("policy.allowed-ports ").count(), 2, "{listed}");

    controller.terminate();
    let _controller = stage.start(&[]);
    stage.serve("allowed", ports(&[(81, 30081)]));
    stage.create("denied", json!({}));
    assert!(stage.reaches("denied", "Refused").contains("use one of [81]"));
}

#[test]
fn a_missing_policy_blocks_only_if_it_is_enforced() {
    let stage = Stage::with_nodes(1);
    let _controller = stage.start(&[]);
    stage.offer_policy("absent", json!({"mode": "warn"}));
    stage.serve("old", json!({}));
    stage.announces("old", &["Warning PolicyUnavailable", "no stock policy"]);

    stage.offer_policy("absent", json!({}));
    stage.reaches("old", "Refused");
    stage.create("new", json!({}));
    assert!(stage.reaches("new", "Refused").contains("the policy absent cannot judge"));
    assert_eq!(stage.civo.balancers().len(), 1);
}

#[test]
fn a_policy_that_traps_blocks_that_service_and_an_update_that_traps_is_held() {
    let stage = Stage::with_nodes(1);
    let _controller = stage.start(&[]);
    let packed = stage
        .cli(&["module", "pack", &stage.file("fickle.wasm", guests::FICKLE_POLICY)])
        .exits(0)
        .stdout;
    let apply = |label: &str| {
        stage.kubectl(
            &["apply", "-f", "-"],
            &format!("{packed}data:\n  settings: 'label: {label}'\n"),
        )
    };
    apply("first");
    stage.cli(&["module", "wait", "fickle"]).exits(0);
    stage.serve("calm", json!({"metadata": {"labels": {"second": ""}}}));
    stage.create("tripping", json!({"metadata": {"labels": {"first": ""}}}));
    assert!(stage.reaches("tripping", "Refused").contains("tripped"));

    apply("second");
    assert!(
        stage.cli(&["module", "wait", "fickle"]).exits(1).stderr.contains("Held: default/calm")
    );
    stage.reaches("calm", "Ready");
    stage.cli(&["approve", "fickle"]).exits(0);
    stage.reaches("calm", "Refused");
    stage.reaches("tripping", "Ready");
    assert_eq!(stage.civo.balancers().len(), 2);
}

#[test]
fn what_the_vendor_wrote_back_trips_no_policy_and_is_no_conflict() {
    let stage = Stage::with_nodes(1);
    let manifest = objects::service("web", ports(&[(80, 30080)]));
    let left = left_by_vendor(&stage, "web", manifest.clone(), json!({}));
    stage.offer_policy("allowed-annotations", json!({}));
    let _controller = stage.start(&[]);
    stage.reaches("web", "Ready");
    assert_eq!(stage.civo.server.writes(), [""; 0]);

    // Argo CD applies, which leaves the vendor's keys, or replaces, which strips them.
    let portable =
        merged(manifest, annotations(json!({"wasm-ccm.dev/algorithm": "least-connections"})));
    stage.kubectl(
        &["apply", "--server-side", "--force-conflicts", "-f", "-"],
        &portable.to_string(),
    );
    until_eq(|| stage.balancer("web")["algorithm"].clone(), "least_connections");
    stage.reaches("web", "Ready");
    stage.edit("web", civo("firewall-id", "another"));
    assert!(stage.reaches("web", "Refused").contains("may not name a firewall"));
    stage.kubectl(&["replace", "-f", "-"], &portable.to_string());
    stage.reaches("web", "Ready");
    assert_eq!(
        (&stage.balancer("web")["id"], &stage.balancer("web")["firewall_id"]),
        (&left["id"], &left["firewall_id"])
    );

    stage.create(
        "new",
        merged(
            civo("loadbalancer-algorithm", "round_robin"),
            json!({"metadata": {"annotations": portable["metadata"]["annotations"]}}),
        ),
    );
    assert!(stage.reaches("new", "Refused").contains("conflicts with"));
}

#[test]
fn the_gate_validates_again_with_what_the_cloud_shows() {
    let stage = Stage::with_nodes(1);
    stage.offer("civo", &guests::civo_variant("assumes-internal"));
    stage.offer_policy("restrict-public", json!({}));
    let _controller = stage.start(&[]);
    stage.cli(&["module", "wait", "civo"]).exits(0);
    stage.create("web", json!({}));
    assert!(stage.reaches("web", "Refused").contains("denied by the policy restrict-public"));
    assert!(said(&stage, "web", "Warnings").contains("assumed to be internal"));
    assert_eq!(stage.civo.server.writes(), [""; 0]);

    stage.policy("restrict-public", json!({"mode": "warn"}));
    stage.reaches("web", "Ready");
    assert!(said(&stage, "web", "Warnings").contains("against the policy restrict-public"));
}
