use serde_json::{Value, json};
use wasm_ccm_tests::guests::civo_variant;
use wasm_ccm_tests::simulator::Effect;
use wasm_ccm_tests::stage::{Ran, Stage, run};

use crate::{civo, left_by_vendor};

fn plan(stage: &Stage, flags: &[&str]) -> Ran {
    run(stage.controller_command().args(["plan", "--cloud-provider=civo"]).args(flags), "")
}

#[track_caller]
fn assert_nothing_was_written(stage: &Stage) {
    assert_eq!((stage.plane.controller_writes(), stage.civo.server.writes()), (vec![], vec![]));
}

#[test]
fn plan_proves_a_quiet_take_over_and_previews_a_swap() {
    let stage = Stage::with_nodes(1);
    left_by_vendor(&stage, "web", json!({}), json!({}));
    assert_eq!(
        plan(&stage, &[]).exits(0).stdout,
        "Services: 1; to change: 0; disruptive: 0; refused: 0; not checked: 0\n"
    );

    let module = stage.file("module.wasm", &civo_variant("proxies"));
    let result =
        plan(&stage, &["--module", &module, "-o", "json"]).exits(3).json()["results"][0].take();
    let field = json!({"path": "enable_proxy_protocol", "before": "", "after": "send-proxy"});
    let change = json!({"verb": "update", "resource": "load balancer demo-default-web", "disruptive": true, "fields": [field]});
    assert_eq!(result["changes"], json!([change]));
    assert!(result["held"].is_string());
    assert_nothing_was_written(&stage);
}

#[test]
fn plan_shows_each_field_and_marks_what_is_disruptive() {
    let stage = Stage::with_nodes(2);
    left_by_vendor(&stage, "edited", civo("max-concurrent-requests", "20000"), json!({}));
    left_by_vendor(&stage, "leaving", json!({}), json!({}));
    stage.delete("leaving");
    let orphan =
        left_by_vendor(&stage, "orphaned", json!({"metadata": {"finalizers": null}}), json!({}));
    stage.delete("orphaned");
    stage.create("new", json!({}));
    stage.create("refused", civo("protocol", "gopher"));

    let text = plan(&stage, &[]).exits(3).stdout;
    for line in [
        "  ~ update load balancer demo-default-edited\n      ~ max_concurrent_requests: 10000 -> 20000  (disruptive)\n      + backends[].ip: \"10.0.0.2\"\n",
        "  - delete load balancer demo-default-leaving  (disruptive)\n",
        "  + create load balancer demo-default-new\n",
        "      + service_name: \"new\"\n",
        "  refused: kubernetes.civo.com/protocol",
        &format!("orphan: no Service claims {}", orphan["id"].as_str().unwrap()),
        "Services: 4; to change: 3; disruptive: 2; refused: 1",
    ] {
        assert!(text.contains(line), "{line} is missing from\n{text}");
    }
    let coloured = run(
        stage
            .controller_command()
            .args(["plan", "--cloud-provider=civo"])
            .env("CLICOLOR_FORCE", "1"),
        "",
    );
    assert!(coloured.stdout.contains("\x1b[32m+ create") && !text.contains('\x1b'));
    assert_nothing_was_written(&stage);

    let _outage = stage.civo.server.fail("/v2/loadbalancers", Effect::Reply(500, "down"));
    assert!(plan(&stage, &[]).exits(2).stdout.contains("HTTP 500"));
}

#[test]
fn a_dry_run_follows_the_cluster_outside_the_lease() {
    let stage = Stage::with_nodes(1);
    let dry_run =
        stage.spawn(stage.controller_command().args(["run", "--cloud-provider=civo", "--dry-run"]));
    dry_run.wait_for_log("Services: 0");
    stage.create("web", json!({}));
    dry_run.wait_for_log("+ create load balancer demo-default-web");
    assert!(dry_run.terminate().success());
    assert_nothing_was_written(&stage);
    assert_eq!(
        stage.api.get(
            "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/cloud-controller-manager"
        ),
        Value::Null
    );
}
