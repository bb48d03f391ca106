use serde_json::{Value, json};
use wasm_ccm_tests::guests::{self, civo_variant};
use wasm_ccm_tests::objects::{
    CONFIG_MAPS, annotations, condition, gzip, merged, module_config_map,
};
use wasm_ccm_tests::simulator::Effect;
use wasm_ccm_tests::stage::Stage;
use wasm_ccm_tests::{until, until_eq};

use crate::civo;

const CONFIG_MAP: &str = "wasm-ccm-module-civo";

/// Each row of `module list` as `VERSION STATE`.
fn listed(stage: &Stage) -> Vec<String> {
    let rows = stage.cli(&["module", "list", "-o", "json"]).exits(0).json()["modules"].take();
    let show = |row: &Value| {
        format!("{} {}", row["version"].as_str().unwrap_or("-"), row["state"].as_str().unwrap())
    };
    rows.as_array().unwrap().iter().filter(|row| row["name"] == "civo").map(show).collect()
}

#[track_caller]
fn is_served_by(stage: &Stage, service: &str, version: &str) {
    let module = || condition(&stage.service(service), "wasm-ccm.dev/Module")["message"].take();
    until(module, |title| {
        title.as_str().is_some_and(|title| title.starts_with(&format!("civo {version} (")))
    });
}

#[track_caller]
fn swap(stage: &Stage, twist: &str) {
    stage.offer("civo", &civo_variant(twist));
    stage.cli(&["module", "wait", "civo"]).exits(0);
}

/// Waits until the offer is turned down, and gives the reason.
#[track_caller]
fn turned_down(stage: &Stage) -> String {
    stage.cli(&["module", "wait", "civo"]).exits(1).stderr
}

#[test]
fn a_packed_module_replaces_the_built_in_one_until_its_config_map_is_deleted() {
    let stage = Stage::with_nodes(1);
    let _controller = stage.start(&[]);
    stage.serve("web", json!({}));
    assert_eq!(listed(&stage), ["0.1.0 Serving"]);

    let file = stage.file("module.wasm", guests::LEAST_CONNECTIONS);
    stage.kubectl(&["apply", "-f", "-"], &stage.cli(&["module", "pack", &file]).exits(0).stdout);
    stage.cli(&["module", "wait", "civo"]).exits(0);
    until_eq(|| stage.balancer("web")["algorithm"].take(), "least_connections");
    is_served_by(&stage, "web", "0.1.0-least-connections");
    stage.announces(CONFIG_MAP, &["Normal ModuleServing"]);

    stage.withdraw("civo");
    stage.cli(&["module", "wait", "civo"]).exits(0);
    until_eq(|| stage.balancer("web")["algorithm"].take(), "round_robin");
    assert_eq!(stage.civo.server.writes(), ["POST", "PUT", "PUT"]);
}

#[test]
fn a_pass_in_flight_ends_on_the_old_module_and_no_edit_is_lost() {
    let stage = Stage::with_nodes(1);
    let _controller = stage.start(&[]);
    stage.serve("web", json!({}));
    let stall = stage.civo.server.fail("PUT", Effect::Stall);
    stage.edit("web", civo("client-timeout", "5m"));
    until_eq(|| stage.civo.server.count("PUT"), 1);

    swap(&stage, "retunes");
    stage.edit("web", civo("server-timeout", "7m"));
    drop(stall);
    is_served_by(&stage, "web", "retunes");
    // The watch may bring the edit after the new module's first pass.
    let options = json!({"client_timeout": "5m", "server_timeout": "7m"});
    until_eq(|| stage.balancer("web")["options"].take(), options);
    assert_eq!(stage.balancer("web")["algorithm"], "least_connections");
    assert!(!stage.events("web").concat().contains("Warning"));
}

#[test]
fn a_module_that_would_do_harm_is_held_and_writes_nothing() {
    let stage = Stage::with_nodes(1);
    let _controller = stage.start(&[]);
    stage.serve("web", json!({}));
    for (twist, said) in [
        ("traps", "always"),
        ("refuses", "would be refused"),
        ("disowns", "no longer be served"),
        ("regroups", "disruptive: delete load balancer"),
        ("proxies", "enable_proxy_protocol"),
    ] {
        stage.offer("civo", &civo_variant(twist));
        let reason = turned_down(&stage);
        assert!(reason.contains("is Held: default/web") && reason.contains(said), "{reason}");
        stage.announces(CONFIG_MAP, &["Warning ModuleHeld", said]);
    }
    assert_eq!(listed(&stage), ["0.1.0 Serving", "proxies Held"]);
    assert_eq!(stage.civo.server.writes(), ["POST"]);
}

#[test]
fn an_approval_lets_one_digest_through_and_the_way_back_has_the_same_gate() {
    let stage = Stage::with_nodes(1);
    let controller = stage.start(&[]);
    stage.serve("web", json!({}));
    let proxy = || stage.balancer("web")["enable_proxy_protocol"].take();
    let approve = |digest: &Value| {
        stage.api.patch(
            &format!("{CONFIG_MAPS}/{CONFIG_MAP}"),
            &annotations(json!({"wasm-ccm.dev/approve": digest})),
        )
    };

    let component = civo_variant("proxies");
    stage.offer("civo", &component);
    approve(&json!("0123456789ab"));
    turned_down(&stage);
    approve(
        &stage.cli(&["module", "inspect", "-o", "json", &stage.file("m.wasm", &component)]).json()
            ["digest"],
    );
    stage.cli(&["module", "wait", "civo"]).exits(0);
    until_eq(proxy, "send-proxy");
    stage.reaches("web", "Ready");

    stage.withdraw("civo");
    assert!(turned_down(&stage).contains("enable_proxy_protocol"));
    drop(controller);
    let _controller = stage.start(&[]);
    stage.serve("later", json!({}));
    is_served_by(&stage, "later", "proxies");

    stage.cli(&["approve", "civo"]).exits(0);
    stage.cli(&["module", "wait", "civo"]).exits(0);
    until_eq(proxy, Value::Null);
    assert!(stage.cli(&["approve", "civo"]).exits(2).stderr.contains("no module is held"));
}

#[test]
fn a_broken_module_is_rejected_and_the_last_good_one_serves_across_a_restart() {
    let stage = Stage::with_nodes(1);
    let controller = stage.start(&[]);
    swap(&stage, "retunes");
    let good = civo_variant("good");
    let zipped = gzip(&good);
    for (key, bytes, said) in [
        ("module.wasm", good[..good.len() / 2].to_vec(), "truncated or invalid"),
        ("module.wasm.gz", zipped[..zipped.len() / 2].to_vec(), "truncated or unreadable"),
        ("module.wasm.gz", gzip(&vec![0; 1 << 20]).repeat(100), "larger than the limit of 32 MiB"),
        ("module.wasm", b"#!/bin/sh".to_vec(), "not WebAssembly"),
        ("module.wasm", b"\0asm\x01\0\0\0".to_vec(), "a core module"),
        ("component.wasm", good.clone(), "neither module.wasm nor module.wasm.gz"),
        ("module.wasm", guests::replaced(&good, "@0.1.0", "@9.0.0"), "WIT version 9.0.0"),
        ("module.wasm", civo_variant("misnamed"), "describes itself as \"other\""),
    ] {
        stage.offer_bytes("civo", key, &bytes);
        let reason = turned_down(&stage);
        assert!(reason.contains("is Rejected") && reason.contains(said), "{reason}");
        stage.announces(CONFIG_MAP, &["Warning ModuleRejected", said]);
    }
    assert!(stage.cli(&["approve", "civo"]).exits(2).stderr.contains("cannot be used at all"));

    drop(controller);
    let _controller = stage.start(&[]);
    stage.serve("web", json!({}));
    assert_eq!(stage.balancer("web")["algorithm"], "least_connections");
    assert_eq!(listed(&stage), ["retunes Serving", "- Rejected"]);

    stage.offer("civo", &good);
    stage.api.create(
        CONFIG_MAPS,
        &merged(
            module_config_map("civo", "module.wasm", &good),
            json!({"metadata": {"name": "twin"}}),
        ),
    );
    stage.announces("twin", &["Warning ModuleRejected", "keep one"]);
}

#[test]
fn with_no_usable_module_everything_is_left_as_it_is() {
    let stage = Stage::with_nodes(1);
    crate::left_by_vendor(&stage, "web", civo("client-timeout", "5m"), json!({}));
    stage.offer_bytes("civo", "module.wasm", b"broken");
    let _controller = stage.start(&[]);
    assert!(stage.reaches("web", "NoModule").contains("not WebAssembly"));
    stage.delete("web");
    stage.create("witness", json!({}));
    stage.reaches("witness", "NoModule");
    assert!(crate::address(&stage.service("web")).is_string());
    assert_eq!(stage.civo.server.count("/"), 0, "the built-in module does not step in");

    stage.withdraw("civo");
    stage.reaches("witness", "Ready");
    until_eq(|| stage.service("web"), Value::Null);
}

#[test]
fn a_replacement_never_widens_its_grant() {
    let stage = Stage::with_nodes(1);
    let _controller = stage.start(&[]);
    stage.offer("civo", &civo_variant("greedy"));
    stage.announces(CONFIG_MAP, &["Warning ModuleWaiting", "DELETE /v2/instances/*"]);
    stage.cli(&["approve", "civo"]).exits(0);
    assert!(
        stage
            .cli(&["module", "wait", "civo", "--timeout=1s"])
            .exits(1)
            .stderr
            .contains("more than its grant")
    );
    assert_eq!(listed(&stage), ["0.1.0 Serving", "greedy Waiting"]);
}

#[test]
fn a_module_is_not_let_in_unchecked_during_an_outage() {
    let stage = Stage::with_nodes(1);
    let _controller = stage.start(&[]);
    stage.serve("web", json!({}));
    let outage = stage.civo.server.fail("/v2/loadbalancers", Effect::Reply(503, "down"));
    stage.offer("civo", &civo_variant("good"));
    stage.announces(CONFIG_MAP, &["Warning ModuleWaiting", "could not be checked"]);
    drop(outage);
    is_served_by(&stage, "web", "good");
}

#[test]
fn a_module_that_starts_to_trap_is_rolled_back_and_stays_back() {
    let stage = Stage::with_nodes(1);
    let controller = stage.start(&[]);
    swap(&stage, "retunes");
    swap(&stage, "fragile");
    stage.serve("web", json!({"metadata": {"labels": {"trip": "yes"}}}));
    stage.announces("web", &["Warning", "panicked", "tripped"]);
    stage.announces(CONFIG_MAP, &["Warning ModuleRolledBack", "default/web"]);
    is_served_by(&stage, "web", "retunes");

    drop(controller);
    stage.delete("web");
    let _controller = stage.start(&[]);
    until_eq(|| stage.service("web"), Value::Null);
    assert_eq!(listed(&stage), ["retunes Serving", "fragile RolledBack"]);

    stage.cli(&["approve", "civo"]).exits(0);
    stage.cli(&["module", "wait", "civo"]).exits(0);
    swap(&stage, "mended");
    let copies = format!("{CONFIG_MAPS}?labelSelector=wasm-ccm.dev/module-copy");
    until_eq(|| stage.api.list(&copies).len(), 2);
}

#[test]
fn after_an_upgrade_only_the_users_own_disruptive_edit_goes_through() {
    let stage = Stage::with_nodes(1);
    let controller = stage.start(&[]);
    let names = ["untouched", "edited", "agreed"];
    names.iter().for_each(|name| drop(stage.serve(name, json!({}))));
    drop(controller);

    // As under a new binary: the mapping changes with no shadow run.
    stage.api.delete(&format!("{CONFIG_MAPS}/wasm-ccm.module.civo"));
    stage.offer("civo", &civo_variant("proxies"));
    stage.edit("edited", civo("max-concurrent-requests", "20000"));
    stage.edit("agreed", civo("max-concurrent-requests", "20000"));
    let id = stage.balancer("agreed")["id"].as_str().unwrap().to_owned();
    stage
        .civo
        .account()
        .update_balancer(&id, &json!({"enable_proxy_protocol": "send-proxy"}))
        .unwrap();

    let _controller = stage.start(&[]);
    until_eq(|| stage.balancer("agreed")["max_concurrent_requests"].take(), 20000);
    stage.reaches("untouched", "Held");
    stage.reaches("edited", "Held");
    stage.cli(&["approve", "default/untouched"]).exits(0);
    stage.reaches("untouched", "Ready");
    assert_eq!(
        names.map(|name| stage.balancer(name)["enable_proxy_protocol"].is_string()),
        [true, false, true]
    );

    stage.delete("edited");
    until_eq(|| stage.balancer("edited"), Value::Null);
}
