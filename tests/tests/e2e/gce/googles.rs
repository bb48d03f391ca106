//! Against Google's own controller, which shows that the simulator is not just our opinion.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use wasm_ccm_tests::gce_stage::GceStage;
use wasm_ccm_tests::objects::{CONFIG_MAPS, SERVICES, annotations, merged};
use wasm_ccm_tests::simulator::gce::ZONES;
use wasm_ccm_tests::{until, until_eq};

use super::*;
use crate::address;

fn local() -> Value {
    spec(json!({"externalTrafficPolicy": "Local"}))
}

/// Each Service's address, once all have one.
fn addresses(stage: &GceStage) -> BTreeMap<String, Value> {
    let look = || {
        let balanced = stage
            .api
            .list(SERVICES)
            .into_iter()
            .filter(|service| service["spec"]["type"] == "LoadBalancer");
        balanced
            .map(|it| (it["metadata"]["name"].as_str().unwrap().to_owned(), address(&it).clone()))
            .collect::<BTreeMap<_, _>>()
    };
    until(look, |addresses| addresses.values().all(Value::is_string))
}

fn create_both_kinds(stage: &GceStage) -> [&'static str; 5] {
    let services = [
        ("web", listening("TCP", &[80, 443])),
        ("dns", merged(listening("UDP", &[53]), annotations(json!({TIER: "Standard"})))),
        (
            "edge",
            merged(
                local(),
                spec(
                    json!({"loadBalancerSourceRanges": ["192.0.2.0/24"], "sessionAffinity": "ClientIP"}),
                ),
            ),
        ),
        ("db", internal()),
        ("cache", merged(merged(internal(), local()), annotations(json!({GLOBAL_ACCESS: "true"})))),
    ];
    services.map(|(name, overlay)| {
        stage.create(name, overlay);
        name
    })
}

#[test]
#[ignore = "needs a network namespace; make test runs it in one"]
fn we_take_over_with_every_address_kept_then_edit_and_delete() {
    let stage = GceStage::with_nodes(2);
    let all = create_both_kinds(&stage);
    let googles = stage.start_googles(&[]);
    let built = addresses(&stage);
    drop(googles);

    // The one listed fix: the shared probe firewall is tied to one of the two addresses that need it.
    let results = stage.plan(&["-o", "json"]).exits(3).json()["results"].take();
    let changes: Vec<_> = results
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|result| result["changes"].as_array().unwrap())
        .collect();
    assert_eq!(changes.len(), 1, "{changes:#?}");
    assert!(
        changes[0]["resource"].as_str().unwrap().ends_with("-node-http-hc")
            && changes[0]["disruptive"] == false
    );
    assert_eq!(
        (&changes[0]["fields"][0]["path"], &changes[0]["fields"][0]["after"]),
        (&json!("destinationRanges"), &json!([]))
    );

    stage.gce.server.forget_calls();
    let _controller = stage.start(&[]);
    all.iter().for_each(|name| drop(stage.reaches(name, "Ready")));
    assert_eq!(stage.writes(), ["PATCH firewalls"]);
    for name in all {
        change(&stage, name, listening("TCP", &[8080]));
    }
    assert_eq!(addresses(&stage), built);
    stage.plan(&[]).exits(0);
    delete_leaving_nothing(&stage, &all);
}

#[test]
#[ignore = "needs a network namespace; make test runs it in one"]
fn googles_controller_takes_back_what_we_built() {
    let stage = GceStage::with_nodes(2);
    let all = create_both_kinds(&stage);
    let controller = stage.start(&[]);
    let built = addresses(&stage);
    until_eq(|| stage.plan(&[]).code, 0);
    assert!(controller.terminate().success());

    let resources = stage.resources();
    let _googles = stage.start_googles(&[]);
    let ensured =
        || stage.api.list("/api/v1/events?fieldSelector=reason=EnsuredLoadBalancer").len();
    until_eq(ensured, 2 * all.len());
    assert_eq!((addresses(&stage), stage.resources()), (built, resources));

    stage.add_node("node-3", ZONES[0]);
    until_eq(
        || stage.resources().values().filter(|it| names(&it["instances"]).len() == 3).count(),
        3,
    );
    all.iter().for_each(|name| stage.delete(name));
    until_eq(|| stage.resources().len(), 0);
    // That release predates the external finalizer, and leaves it.
    let finalizers = || all.map(|name| stage.service(name)["metadata"]["finalizers"].to_string());
    let external = r#"["gke.networking.io/l4-netlb-v1"]"#;
    until_eq(finalizers, [external, external, external, "null", "null"]);
}

fn generated(random: &mut fastrand::Rng, number: usize) -> Value {
    let ports: std::collections::BTreeSet<_> =
        (0..random.usize(1..=8)).map(|_| random.u16(8000..8016)).collect();
    let mut service = listening(["TCP", "UDP"][random.usize(..2)], &Vec::from_iter(ports));
    let (own, reserved) = if number.is_multiple_of(2) {
        (vec![annotations(json!({TIER: "Premium"}))], format!("203.0.113.{}", number + 1))
    } else {
        service = merged(service, internal());
        (
            vec![
                annotations(json!({GLOBAL_ACCESS: "true"})),
                annotations(json!({BACKEND_SHARE: "true"})),
            ],
            format!("10.128.1.{number}"),
        )
    };
    let common = [
        local(),
        spec(json!({"sessionAffinity": "ClientIP"})),
        spec(json!({"loadBalancerSourceRanges": ["192.0.2.7/24", "10.0.0.0/8"]})),
        spec(json!({"loadBalancerIP": reserved})),
    ];
    own.into_iter().chain(common).filter(|_| random.u8(..5) < 2).fold(service, merged)
}

/// The cloud's state, less what differs from run to run and our listed departures.
fn comparable(stage: &GceStage) -> BTreeMap<String, Value> {
    fn settle(value: &mut Value) {
        match value {
            Value::Array(items) => {
                items.iter_mut().for_each(settle);
                items.sort_by_key(Value::to_string);
            }
            Value::Object(fields) => {
                fields.retain(|name, _| !matches!(name.as_str(), "id" | "fingerprint"));
                fields.values_mut().for_each(settle);
            }
            _ => {}
        }
    }
    let mut text = serde_json::to_string(&stage.resources()).unwrap();
    for (name, address) in addresses(stage)
        .iter()
        .filter(|(name, _)| stage.service(name)["spec"]["loadBalancerIP"].is_null())
    {
        for end in ["\"", "\\\""] {
            text = text.replace(
                &format!("{}{end}", address.as_str().unwrap()),
                &format!("address of {name}{end}"),
            );
        }
    }
    let mut resources: BTreeMap<String, Value> = serde_json::from_str(&text).unwrap();
    for (key, resource) in &mut resources {
        settle(resource);
        if key.ends_with("-node-http-hc") {
            resource.as_object_mut().unwrap().remove("destinationRanges");
        }
    }
    resources
}

#[test]
#[ignore = "needs a network namespace; make test runs it in one"]
fn both_controllers_leave_equal_cloud_state_for_generated_services() {
    const COUNT: usize = 10;
    let stage = GceStage::with_nodes(3);
    stage.api.create(
        CONFIG_MAPS,
        &json!({"metadata": {"name": "ingress-uid"}, "data": {"uid": "0123456789abcdef"}}),
    );
    let mut random = fastrand::Rng::with_seed(7);
    for number in 0..COUNT {
        stage.reserve(
            &format!("reserved-{number}"),
            json!({"address": format!("203.0.113.{}", number + 1)}),
        );
        stage.create(&format!("service-{number}"), generated(&mut random, number));
    }
    let empty = stage.gce.compute().resources.clone();
    let googles = stage.start_googles(&[]);
    addresses(&stage);
    drop(googles);
    let theirs = comparable(&stage);

    stage.gce.compute().resources = empty;
    stage.gce.compute().members.clear();
    (0..COUNT).for_each(|number| {
        drop(stage.edit(&format!("service-{number}/status"), json!({"status": null})))
    });
    let _controller = stage.start(&[]);
    addresses(&stage);
    until_eq(|| stage.plan(&[]).code, 0);
    let ours = comparable(&stage);
    assert_eq!(ours.keys().collect::<Vec<_>>(), theirs.keys().collect::<Vec<_>>());
    let differing: Vec<_> = ours
        .iter()
        .filter(|(key, it)| theirs[*key] != **it)
        .map(|(key, it)| format!("ours:   {it}\ntheirs: {}", theirs[key]))
        .collect();
    assert!(differing.is_empty(), "{}", differing.join("\n"));
}
