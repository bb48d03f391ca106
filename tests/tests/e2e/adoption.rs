use serde_json::{Value, json};
use wasm_ccm_tests::objects::{self, CONFIG_MAPS};
use wasm_ccm_tests::stage::Stage;
use wasm_ccm_tests::until_eq;

use crate::{address, civo, left_by_vendor};

#[test]
fn the_vendors_load_balancers_are_adopted_with_no_cloud_write() {
    let stage = Stage::with_nodes(1);
    let plain = left_by_vendor(&stage, "plain", json!({}), json!({}));
    let renamed = left_by_vendor(
        &stage,
        "old",
        json!({}),
        json!({"name": "kubernetes-default-old", "service_name": null}),
    );
    let stale = left_by_vendor(&stage, "stale", json!({}), json!({}));
    stage.edit("stale", civo("loadbalancer-id", "00000000-0000-0000-0000-000000000000"));
    let bare = left_by_vendor(&stage, "bare", json!({}), json!({}));
    stage.edit(
        "bare/status",
        json!({"metadata": {"annotations": null}, "status": {"loadBalancer": null}}),
    );

    let _controller = stage.start(&[]);
    for (name, balancer) in [("plain", plain), ("old", renamed), ("stale", stale), ("bare", bare)] {
        stage.reaches(name, "Ready");
        let service = stage.service(name);
        assert_eq!(*address(&service), balancer["public_ip"]);
        assert_eq!(
            service["metadata"]["annotations"]["kubernetes.civo.com/loadbalancer-id"],
            balancer["id"]
        );
    }
    assert_eq!(stage.civo.server.writes(), [""; 0]);

    stage.delete("old");
    until_eq(|| stage.civo.balancers().len(), 3);
}

#[test]
fn a_copied_manifest_neither_changes_nor_deletes_the_original() {
    let stage = Stage::with_nodes(1);
    let _controller = stage.start(&[]);
    let web = stage.serve("web", json!({}));
    let original = stage.balancer("web");

    let copy = stage.serve("copy", objects::annotations(web["metadata"]["annotations"].clone()));
    assert_ne!(address(&copy), address(&web));
    stage.serve("climber", civo("loadbalancer-id", "../ips?x=#"));
    for name in ["copy", "climber"] {
        stage.delete(name);
        until_eq(|| stage.service(name), Value::Null);
    }
    assert_eq!(stage.civo.balancers(), [original]);
}

#[test]
fn two_services_with_one_computed_name_do_not_share_a_load_balancer() {
    let stage = Stage::with_nodes(1);
    stage.add_namespace("default-a");
    let _controller = stage.start(&[]);
    stage.plane.create(&objects::service("b", json!({"metadata": {"namespace": "default-a"}})));
    stage.announces("b", &["EnsuredLoadBalancer"]);
    let original = stage.civo.balancers();

    stage.create("a-b", json!({}));
    assert!(stage.reaches("a-b", "Blocked").contains("belongs to another Service"));
    stage.delete("a-b");
    until_eq(|| stage.service("a-b"), Value::Null);
    assert_eq!(stage.civo.balancers(), original);
}

#[test]
fn a_cluster_rename_is_harmless() {
    let stage = Stage::with_nodes(1);
    let controller = stage.start(&[]);
    stage.serve("web", json!({}));
    drop(controller);

    stage.civo.account().cluster_name = "renamed".to_owned();
    stage.edit("web/status", json!({"metadata": {"annotations": null}, "status": null}));
    let _controller = stage.start(&[]);
    stage.reaches("web", "Ready");
    assert_eq!(stage.civo.server.writes(), ["POST"]);
}

#[test]
fn a_disruptive_change_at_a_take_over_is_held_while_backends_follow_the_nodes() {
    let stage = Stage::with_nodes(1);
    left_by_vendor(&stage, "web", json!({}), json!({"enable_proxy_protocol": "send-proxy"}));
    let _controller = stage.start(&[]);
    assert!(stage.reaches("web", "Held").contains("enable_proxy_protocol"));
    stage.announces("web", &["Warning LoadBalancerChangeHeld", "wasm-ccm approve default/web"]);

    stage.edit("web", objects::annotations(json!({"wasm-ccm.dev/approve": "0123456789ab"})));
    stage.add_node("node-2");
    until_eq(|| stage.backends("web").len(), 2);
    assert_eq!(stage.balancer("web")["enable_proxy_protocol"], "send-proxy");

    stage.cli(&["approve", "default/web"]).exits(0);
    stage.reaches("web", "Ready");
    assert_eq!(stage.balancer("web")["enable_proxy_protocol"], Value::Null);
    assert!(stage.cli(&["approve", "default/web"]).exits(2).stderr.contains("no change is held"));
}

#[test]
fn records_from_a_backup_delete_nothing_and_unreadable_ones_are_kept() {
    let stage = Stage::with_nodes(1);
    let controller = stage.start(&[]);
    let restored = stage.serve("restored", json!({}));
    stage.serve("newer", json!({}));
    drop(controller);

    let record = |name| format!("{CONFIG_MAPS}/wasm-ccm.service.default.{name}");
    stage.api.patch(&record("restored"), &json!({"data": {"cluster": "another"}}));
    stage.edit("restored", json!({"metadata": {"finalizers": null}}));
    stage.delete("restored");
    stage.create("restored", json!({"spec": {"ports": restored["spec"]["ports"]}}));
    let newer = stage.api.patch(&record("newer"), &json!({"data": {"format": "99"}}));

    let _controller = stage.start(&[]);
    stage.reaches("restored", "Ready");
    assert_eq!(address(&stage.service("restored")), address(&restored));
    stage.announces("newer", &["Warning", "format 99"]);
    assert_eq!(stage.api.get(&record("newer")), newer);
    assert_eq!(stage.civo.server.writes(), ["POST", "POST"]);
}

#[test]
fn an_old_record_spares_what_the_vendor_has_since_built_under_that_name() {
    let stage = Stage::with_nodes(1);
    let controller = stage.start(&[]);
    stage.serve("web", json!({}));
    drop(controller);

    stage.edit("web", json!({"metadata": {"finalizers": null}}));
    stage.delete("web");
    stage.civo.account().delete_balancer("demo-default-web").unwrap();
    let rebuilt = left_by_vendor(&stage, "web", json!({}), json!({}));
    let _controller = stage.start(&[]);
    stage.reaches("web", "Ready");
    assert_eq!(stage.civo.balancers(), [rebuilt]);
}
