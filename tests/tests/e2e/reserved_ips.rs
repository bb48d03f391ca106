use serde_json::{Value, json};
use wasm_ccm_tests::objects::{SERVICES, condition};
use wasm_ccm_tests::stage::Stage;
use wasm_ccm_tests::{until, until_eq};

use crate::{address, civo};

#[test]
fn only_the_reserved_address_is_published_and_it_can_be_swapped_and_given_up() {
    let stage = Stage::with_nodes(1);
    // The wanted address is on the last page, behind others that start like it.
    (1..=45).rev().for_each(|last| {
        drop(stage.civo.account().reserve_ip(&format!("ip-{last}"), &format!("203.0.113.{last}")))
    });
    let _controller = stage.start(&[]);

    let mut published = stage
        .api
        .watch(SERVICES, 90)
        .map(|service| address(&service).clone())
        .filter(Value::is_string);
    stage.create("web", civo("ipv4-address", "203.0.113.1"));
    assert_eq!(published.next().unwrap(), "203.0.113.1");

    stage.edit("web", civo("ipv4-address", "ip-2"));
    assert_eq!(published.find(|ip| ip != "203.0.113.1").unwrap(), "203.0.113.2");

    stage.edit("web", civo("ipv4-address", Value::Null));
    assert_eq!(
        published.find(|ip| ip != "203.0.113.2").unwrap(),
        stage.balancer("web")["public_ip"]
    );
    assert!(stage.civo.account().ips.iter().all(|ip| ip.assigned_to.id.is_empty()));
}

#[test]
fn of_two_services_that_name_one_ip_the_second_waits_until_it_is_free() {
    let stage = Stage::with_nodes(1);
    let id = stage.civo.account().reserve_ip("shared", "203.0.113.7");
    stage.create("a", civo("ipv4-address", "shared"));
    stage.create("b", civo("ipv4-address", id));
    let _controller = stage.start(&[]);

    let ready = |name| condition(&stage.service(name), "wasm-ccm.dev/Ready")["reason"].take();
    let reasons = until(
        || ["a", "b"].map(ready),
        |reasons| reasons.contains(&json!("Ready")) && reasons.contains(&json!("Blocked")),
    );
    let (winner, loser) = if reasons[0] == "Ready" { ("a", "b") } else { ("b", "a") };
    assert!(
        stage
            .reaches(loser, "Blocked")
            .contains(&format!("held by loadbalancer \"demo-default-{winner}\""))
    );
    assert_eq!(stage.civo.server.count("POST /v2/ips"), 1);

    stage.delete(winner);
    until_eq(|| address(&stage.service(loser)).clone(), "203.0.113.7");
}

#[test]
fn an_ip_of_an_instance_or_an_unknown_one_is_reported_and_backends_go_on() {
    let stage = Stage::with_nodes(1);
    stage.civo.account().reserve_ip("taken", "203.0.113.7");
    let mut account = stage.civo.account();
    let holder = &mut account.ips[0].assigned_to;
    (holder.id, holder.kind, holder.name) = ("i-1".into(), "instance".into(), "database".into());
    drop(account);
    let _controller = stage.start(&[]);
    let web = stage.serve("web", json!({}));

    stage.edit("web", civo("ipv4-address", "taken"));
    stage.announces("web", &["Warning", "held by instance \"database\""]);
    stage.edit("web", civo("ipv4-address", "203.0.113"));
    stage.announces("web", &["Warning", "no reserved IP has"]);
    stage.add_node("node-2");
    until_eq(|| stage.backends("web").len(), 2);
    assert_eq!(address(&stage.service("web")), address(&web));
    assert_eq!(stage.civo.server.count("POST /v2/ips"), 0);
}
