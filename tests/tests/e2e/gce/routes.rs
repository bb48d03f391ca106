use std::collections::BTreeSet;

use serde_json::{Value, json};
use wasm_ccm_tests::gce_stage::GceStage;
use wasm_ccm_tests::objects::{NODES, condition};
use wasm_ccm_tests::simulator::gce::ZONES;
use wasm_ccm_tests::{until, until_eq};

use super::spec;

fn routes(stage: &GceStage) -> BTreeSet<String> {
    let show = |route: Value| {
        format!(
            "{} {}",
            route["destRange"].as_str().unwrap(),
            route["nextHopInstance"].as_str().unwrap().rsplit('/').next().unwrap()
        )
    };
    stage.resources().into_values().map(show).collect()
}

fn network(stage: &GceStage, name: &str) -> String {
    let condition = condition(&stage.api.get(&format!("{NODES}/{name}")), "NetworkUnavailable");
    format!(
        "{} {}",
        condition["status"].as_str().unwrap_or("-"),
        condition["reason"].as_str().unwrap_or("-")
    )
}

fn pod_cidrs(stage: &GceStage) -> Vec<String> {
    let nodes = stage.api.list(NODES);
    nodes
        .iter()
        .flat_map(|node| node["spec"]["podCIDRs"].as_array())
        .flatten()
        .map(|cidr| cidr.as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn routes_follow_the_nodes_within_the_cluster_cidr_alone() {
    let stage = GceStage::with_nodes(0);
    let add = |name, cidrs: &[&str]| {
        stage.add_node_with(name, ZONES[0], json!({}), spec(json!({"podCIDRs": cidrs})))
    };
    let put = |name: &str, range: &str, hop: &str| {
        let route = json!({
            "description": "k8s-node-route", "destRange": range, "network": "projects/p1/global/networks/default",
            "nextHopInstance": format!("projects/p1/zones/{}/instances/{hop}", ZONES[0]),
        });
        stage.gce.compute().put(&format!("projects/p1/global/routes/{name}"), route);
    };
    add("kept.c.p1.internal", &["10.64.0.0/24"]);
    let moved = add("moved", &["10.64.1.0/24"]);
    add("dual", &["10.64.2.0/24", "fd00:0:0:2::/64"]);
    add("waiting", &[]);
    put("prod-kept", "10.64.0.0/24", "kept");
    put(&format!("prod-{}", moved["metadata"]["uid"].as_str().unwrap()), "10.64.9.0/24", "moved");
    put("prod-blackhole", "10.64.8.0/24", "gone");
    put("prod-outside", "10.99.0.0/24", "gone");
    put("other-cluster", "10.64.7.0/24", "theirs");
    let flags =
        ["--cluster-name=prod", "--cluster-cidr=10.64.0.0/12,fd00::/48", "--controllers=route"];
    let result =
        stage.plan(&[&flags[..], &["-o", "json"]].concat()).exits(3).json()["results"][0].take();
    assert_eq!(
        (&result["kind"], result["changes"].as_array().unwrap().len()),
        (&json!("Cluster"), 5)
    );

    let controller = stage.start(&flags);
    let mut expected: BTreeSet<_> = [
        "10.64.0.0/24 kept",
        "10.64.1.0/24 moved",
        "10.64.2.0/24 dual",
        "fd00:0:0:2::/64 dual",
        "10.99.0.0/24 gone",
        "10.64.7.0/24 theirs",
    ]
    .map(String::from)
    .into();
    until_eq(
        || ["kept.c.p1.internal", "dual", "waiting"].map(|name| network(&stage, name)),
        ["False RouteCreated", "False RouteCreated", "True NoRouteCreated"],
    );
    assert_eq!((routes(&stage), stage.writes().len()), (expected.clone(), 5));

    stage.gce.compute().out_of_quota = Some("insert".to_owned());
    stage.api.patch(
        &format!("{NODES}/waiting"),
        &spec(json!({"podCIDRs": ["10.64.3.0/24"], "podCIDR": "10.64.3.0/24"})),
    );
    stage.api.delete(&format!("{NODES}/moved"));
    stage.announces("waiting", &["Warning FailedToCreateRoute", "QUOTA_EXCEEDED"]);
    assert_eq!(network(&stage, "waiting"), "True NoRouteCreated");
    stage.gce.compute().out_of_quota = None;
    until_eq(|| network(&stage, "waiting"), "False RouteCreated");
    expected.remove("10.64.1.0/24 moved");
    expected.insert("10.64.3.0/24 waiting".to_owned());
    until_eq(|| routes(&stage), expected);
    assert!(controller.terminate().success());

    stage.gce.server.forget_calls();
    let (written, controller) = (stage.plane.controller_writes(), stage.start(&flags));
    until(
        || stage.gce.server.count("GET /compute/v1/projects/p1/global/routes"),
        |&lists| lists > 0,
    );
    assert!(controller.terminate().success());
    assert_eq!((stage.writes(), stage.plane.controller_writes()), (vec![], written));
}

#[test]
fn no_pod_range_is_given_twice_across_a_kill_and_a_full_cidr_is_reported() {
    let stage = GceStage::with_nodes(6);
    stage.add_node_with("wide", ZONES[0], json!({}), spec(json!({"podCIDRs": ["10.64.2.0/23"]})));
    let flags = [
        "--allocate-node-cidrs",
        "--cluster-cidr=10.64.0.0/20",
        "--service-cluster-ip-range=10.64.8.0/23",
    ];
    let controller = stage.start(&flags);
    until(|| pod_cidrs(&stage).len(), |&count| count > 1);
    drop(controller);

    (7..=13).for_each(|number| drop(stage.add_node(&format!("node-{number}"), ZONES[0])));
    let controller = stage.start(&flags);
    controller.wait_for_log("has no free block");
    let expected = [0, 1, 4, 5, 6, 7, 10, 11, 12, 13, 14, 15]
        .map(|third| format!("10.64.{third}.0/24"))
        .into_iter()
        .chain(["10.64.2.0/23".to_owned()]);
    let given = until(|| pod_cidrs(&stage), |cidrs| cidrs.len() == 13);
    assert_eq!(BTreeSet::from_iter(given), expected.collect());
    until_eq(|| routes(&stage).len(), 13);

    stage.api.delete(&format!("{NODES}/wide"));
    until(
        || pod_cidrs(&stage),
        |cidrs| cidrs.len() == 13 && cidrs.iter().all(|cidr| cidr.ends_with("/24")),
    );
}

#[test]
fn the_cloud_allocator_copies_alias_ranges_and_another_vendors_flag_allocates_nothing() {
    let stage = GceStage::with_nodes(0);
    let interface =
        json!({"networkIP": "10.128.0.5", "aliasIpRanges": [{"ipCidrRange": "10.70.5.0/24"}]});
    stage.add_node_with("aliased", ZONES[0], json!({"networkInterfaces": [interface]}), json!({}));
    let civo = wasm_ccm_tests::stage::Stage::start(
        &stage,
        &["--allocate-node-cidrs=true", "--cluster-cidr=10.64.0.0/12"],
    );
    stage.serve("web", json!({}));
    assert!(civo.terminate().success());
    assert_eq!(pod_cidrs(&stage), [""; 0]);

    let _controller = stage.start(&[
        "--allocate-node-cidrs",
        "--cidr-allocator-type=CloudAllocator",
        "--configure-cloud-routes=false",
    ]);
    until_eq(|| pod_cidrs(&stage), ["10.70.5.0/24"]);
    assert_eq!(
        (network(&stage, "aliased"), stage.writes()),
        ("False RouteCreated".to_owned(), vec![])
    );
}
