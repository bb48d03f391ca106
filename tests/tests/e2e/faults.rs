use serde_json::{Value, json};
use wasm_ccm_tests::objects::condition;
use wasm_ccm_tests::simulator::Effect;
use wasm_ccm_tests::simulator::civo::{API_KEY, REPLY_SECRET};
use wasm_ccm_tests::stage::Stage;
use wasm_ccm_tests::{until, until_eq};

use crate::address;

#[test]
fn a_lost_reply_to_a_create_or_a_delete_doubles_and_leaks_nothing() {
    let stage = Stage::with_nodes(1);
    let _controller = stage.start(&["--cloud-timeout=2s"]);
    let _faults =
        ["POST", "DELETE"].map(|method| stage.civo.server.fail_times(1, method, Effect::LoseReply));
    stage.serve("web", json!({}));
    stage.announces("web", &["Warning SyncLoadBalancerFailed", "POST /v2/loadbalancers failed"]);

    stage.delete("web");
    until_eq(|| stage.service("web"), Value::Null);
    assert_eq!(stage.civo.server.writes(), ["POST", "DELETE"]);
    assert_eq!(stage.civo.balancers().len(), 0);
}

#[test]
fn a_create_that_lands_after_a_kill_and_a_deletion_is_still_removed() {
    let stage = Stage::with_nodes(1);
    let controller = stage.start(&[]);
    let stall = stage.civo.server.fail("POST", Effect::Stall);
    stage.create("web", json!({}));
    until_eq(|| stage.civo.server.count("POST"), 1);
    drop(controller);

    stage.delete("web");
    let _controller = stage.start(&["--cloud-timeout=10s"]);
    assert!(stage.reaches("web", "Pending").contains("unanswered cloud write"));
    drop(stall);
    until_eq(|| stage.service("web"), Value::Null);
    assert_eq!(stage.civo.server.writes(), ["POST", "DELETE"]);
    assert_eq!(stage.civo.balancers().len(), 0);
}

#[test]
fn an_error_is_never_read_as_absence_and_everything_recovers() {
    let stage = Stage::with_nodes(1);
    let outage = stage.civo.server.fail("/v2/kubernetes", Effect::Reply(500, r#"{"status":500}"#));
    let controller = stage.start(&["-v=9"]);
    stage.create("web", json!({}));
    assert!(stage.reaches("web", "SyncFailed").contains("could not read the cluster"));
    drop(outage);
    stage.reaches("web", "Ready");
    let web = stage.service("web");

    let mut fault =
        stage.civo.server.fail("/v2/loadbalancers", Effect::Reply(404, "404 page not found"));
    stage.delete("web");
    stage.announces("web", &["Warning", "HTTP 404: 404 page not found"]);
    for (effect, said) in [
        (Effect::Reply(200, "<html>maintenance</html>"), "unreadable"),
        (
            Effect::Reply(
                401,
                r#"{"code":"authentication_invalid_key","reason":"civo-key-7be41c is wrong"}"#,
            ),
            "[redacted] is wrong",
        ),
        (Effect::ReplyWithHeader(429, "retry-after", "1".to_owned()), "HTTP 429"),
    ] {
        fault = stage.civo.server.fail("/v2/loadbalancers", effect);
        stage.announces("web", &["Warning", said]);
    }
    let stuck = stage.service("web");
    assert_eq!(
        (address(&stuck), &condition(&stuck, "wasm-ccm.dev/Ready")["status"]),
        (address(&web), &json!("Unknown"))
    );
    assert_eq!(stage.civo.server.writes(), ["POST"]);

    drop(fault);
    until_eq(|| (stage.service("web"), stage.civo.balancers().len()), (Value::Null, 0));
    let said = controller.log() + &stage.events("web").concat();
    assert!(!said.contains(API_KEY) && !said.contains(REPLY_SECRET));
}

#[test]
fn a_failed_node_update_is_retried_and_a_full_quota_is_named() {
    let stage = Stage::with_nodes(1);
    stage.civo.account().balancer_quota = 1;
    let _controller = stage.start(&[]);
    stage.serve("web", json!({}));
    stage.create("extra", json!({}));
    assert!(stage.reaches("extra", "Blocked").contains("quota_limit_reached"));

    let _fault = stage.civo.server.fail_times(
        2,
        "PUT",
        Effect::Reply(500, r#"{"code":"database_loadbalancer_update_failed"}"#),
    );
    stage.add_node("node-2");
    stage.announces(
        "web",
        &["Warning UpdateLoadBalancerFailed", "database_loadbalancer_update_failed"],
    );
    until_eq(|| stage.backends("web").len(), 2);
    stage.delete("extra");
    until_eq(|| stage.service("extra"), Value::Null);
}

#[test]
fn a_list_that_comes_back_empty_neither_doubles_nor_leaks() {
    let stage = Stage::with_nodes(1);
    let controller = stage.start(&[]);
    let names: Vec<_> = (0..10).map(|number| format!("web-{number}")).collect();
    names.iter().for_each(|name| drop(stage.create(name, json!({}))));
    names.iter().for_each(|name| drop(stage.reaches(name, "Ready")));
    drop(controller);

    stage.civo.server.forget_calls();
    let _fault = stage.civo.server.fail("GET /v2/loadbalancers?", Effect::Reply(200, "[]"));
    names[..5].iter().for_each(|name| stage.delete(name));
    let controller = stage.start(&[]);
    until(|| stage.civo.balancers().len(), |&count| count == 5);
    controller.terminate();
    assert!(stage.civo.server.count("GET /v2/loadbalancers?") > 0);
    assert_eq!(stage.civo.server.writes(), ["DELETE"; 5]);
}
