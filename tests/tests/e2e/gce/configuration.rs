use std::time::Duration;

use serde_json::{Value, json};
use wasm_ccm_tests::gce_stage::GceStage;
use wasm_ccm_tests::objects::{NODES, new_node, service};
use wasm_ccm_tests::simulator::gce::{PROJECT_NUMBER, TOKEN_BODY, TOKEN_PREFIX, Tokens, ZONES};
use wasm_ccm_tests::stage::{QUICK, run, wasm_ccm};
use wasm_ccm_tests::{until, until_eq};

use super::*;

fn conf(name: &str) -> String {
    format!("{}/../guests/gce/cases/conf/{name}.conf", env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn config_files_are_read_as_people_type_them() {
    let translate = |name| {
        let mut command = wasm_ccm();
        command.args([
            "translate",
            "--module=gce",
            "-o",
            "json",
            "-f",
            "-",
            "--cloud-config",
            &conf(name),
        ]);
        run(&mut command, service("db", internal()).to_string()).exits(0)
    };
    let shared = translate("shared-vpc-key-file");
    for text in [
        "/projects/example-host/regions/europe-west3/subnetworks/k8s-nodes\"",
        "/projects/example-host/global/networks/shared-vpc\"",
        "/projects/example-project/regions/europe-west3/backendServices/",
        "\"prod-control-plane\",",
        "\"prod-worker\"",
    ] {
        assert!(shared.stdout.contains(text), "{text}");
    }
    assert_eq!(shared.stderr.matches("is unknown").count(), 1);
    assert!(shared.stderr.contains("global.external-instance-groups-prefix"));
    assert!(
        translate("regional")
            .stdout
            .contains("/projects/example-project/regions/<region>/subnetworks/sn-vips")
    );
    assert!(
        translate("empty-values")
            .stdout
            .contains("/projects/<project-id>/global/networks/<network-name>")
    );
}

#[test]
fn a_talos_command_line_starts_and_finds_the_rest_in_the_metadata() {
    let mut stage = GceStage::with_nodes(0);
    stage.config = "project-id = \nnetwork-name =".to_owned();
    stage.gce.compute().add_instance(ZONES[0], "talos-1", json!({}));
    let flags = "--bind-address=127.0.0.1 --allocate-node-cidrs=false --cluster-cidr=10.64.0.0/12 \
        --controllers=cloud-node,cloud-node-lifecycle --port=0 --use-service-account-credentials -v=2";
    let controller = stage.spawn(stage.command("run").args(flags.split(' ')));
    let web = stage.create("web", json!({}));
    stage.api.create(NODES, &new_node("talos-1"));
    stage.announces("talos-1", &["Synced"]);
    assert!(controller.terminate().success());

    let node = stage.api.get(&format!("{NODES}/talos-1"));
    assert_eq!(node["spec"]["providerID"], "gce://p1/us-central1-a/talos-1");
    assert_eq!(
        (&node["spec"]["podCIDR"], node["status"]["conditions"].as_array().unwrap().len()),
        (&Value::Null, 1)
    );
    assert_eq!((stage.service("web"), stage.writes()), (web, vec![]));
}

#[test]
fn each_token_mode_works_renews_its_token_and_keeps_it_out_of_the_log() {
    let mut stage = GceStage::with_nodes(1);
    let (base, url) = (
        stage.config.clone() + &format!("project-id = {PROJECT_NUMBER}\n"),
        stage.gce.server.url.clone(),
    );
    let key = stage.file("key.json", Tokens::key_file(&url).as_bytes());
    for (issuer, lines, asks) in [
        ("metadata", String::new(), "/computeMetadata/v1/instance/service-accounts"),
        ("key", "token-url = nil".to_owned(), "/oauth2/token"),
        ("service", format!("token-url = {url}/token\ntoken-body = {TOKEN_BODY}"), "/token"),
    ] {
        stage.config = base.clone() + &lines;
        stage.gce.server.forget_calls();
        stage.gce.compute().tokens.trusted = issuer;
        stage.gce.compute().tokens.lifetime = Duration::from_secs(4);
        let controller = stage.spawn(
            stage
                .command("run")
                .args(QUICK)
                .args(["-v=9", "--drift-interval=200ms"])
                .env("GOOGLE_APPLICATION_CREDENTIALS", &key),
        );
        until(|| stage.gce.server.count("/compute/"), |&count| count > 0);
        stage.gce.compute().tokens.lifetime = Duration::from_secs(3600);
        until_eq(|| stage.gce.server.count(asks), 2);

        stage.gce.compute().tokens.revoke_all();
        stage.serve(issuer, json!({}));
        assert!(!controller.log().contains(TOKEN_PREFIX) && !controller.log().contains(TOKEN_BODY));
        assert_eq!(stage.gce.server.count("/computeMetadata") == 0, issuer == "key");
    }
}

#[test]
fn node_tags_come_from_the_instances_or_nothing_is_written() {
    let mut stage = GceStage::with_nodes(1);
    stage.config += "node-tags\n";
    stage.add_node_with("bare", ZONES[1], json!({"tags": {"items": ["http"]}}), json!({}));
    let _controller = stage.start(&[]);
    let web = stage.create("web", json!({}));
    let reason = stage.reaches("web", "Blocked");
    assert!(reason.contains("instance bare") && reason.contains("node-tags"));
    assert_eq!(stage.writes(), [""; 0]);

    stage.api.delete(&format!("{NODES}/bare"));
    stage.reaches("web", "Ready");
    stage.add_node_with(
        "pool-b-1",
        ZONES[1],
        json!({"tags": {"items": ["pool", "pool-b", "other"]}}),
        json!({}),
    );
    until_eq(
        || names(&stage.resource(&web, "firewalls/k8s-fw-LB")["targetTags"]).join(" "),
        "node pool-b",
    );
}
