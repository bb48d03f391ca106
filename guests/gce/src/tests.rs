use serde_json::{Value, json};
use wasm_ccm_sdk::testing::{self, FakeCloud, FakeCluster, node, port, service};
use wasm_ccm_sdk::{
    Change, Context, Goal, Impact, Member, ObjectRef, Outcome, Protocol, Service, Severity, Verb,
};

use crate::{Gce, Spec, firewall};

const TYPE: &str = "networking.gke.io/load-balancer-type";

fn cluster() -> FakeCluster {
    FakeCluster {
        settings: [
            ("project-id", "p1"),
            ("local-zone", "r1-a"),
            ("network-name", "default"),
            ("node-tags", "node"),
        ]
        .into(),
        nodes: vec![node("one", "gce://p1/r1-a/one", "10.0.0.1")],
        objects: vec![(
            ObjectRef::new("ConfigMap", "kube-system", "ingress-uid"),
            json!({"data": {"uid": "cid"}}),
        )],
        ..FakeCluster::default()
    }
}

fn annotated(annotations: &[(&str, &str)]) -> Service {
    let annotations =
        annotations.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    Service { annotations, ..service("shop", "web") }
}

fn said(service: &Service, cluster: &FakeCluster, severity: Severity) -> String {
    let (_, diagnostics) = testing::translate::<Gce>(service, cluster).unwrap();
    diagnostics
        .0
        .iter()
        .filter(|it| it.severity == severity)
        .map(|it| format!("{}: {}\n", it.field, it.message))
        .collect()
}

fn spec(service: &Service) -> Spec {
    testing::translate::<Gce>(service, &cluster()).unwrap().0.spec
}

/// What serving `wanted` changes in a cloud that was built for `built` and then edited.
fn changes(
    built: &Service,
    edit: impl Fn(&str, &mut Value),
    wanted: &Service,
    cluster: &FakeCluster,
) -> Vec<Change> {
    let live = |resource: &crate::Resource| {
        let mut body: Value =
            serde_json::from_str(&resource.body.to_string().replace("<address>", "192.0.2.1"))
                .unwrap();
        if resource.collection.ends_with("Rules") {
            body["IPAddress"] = "192.0.2.1".into();
        }
        edit(&resource.path(), &mut body);
        (resource.path(), body)
    };
    let live: Vec<_> = spec(built).resources.iter().map(live).collect();
    let cloud = FakeCloud::new(|request| {
        match live.iter().find(|(path, _)| *path == request.path[2..].join("/")) {
            _ if request.method != "GET" => (200, json!({"status": "DONE"})),
            Some((_, body)) => (200, body.clone()),
            None => (404, json!({"error": {"errors": [{"reason": "notFound"}]}})),
        }
    });
    let goal = Goal::Serve(testing::translate::<Gce>(wanted, cluster).unwrap().0.spec);
    let member = Member { service: wanted.clone(), goal, memo: None, unfinished: false };
    let (changes, report) = testing::reconcile::<Gce>(member, Context { cluster, cloud: &cloud });
    assert_eq!(report.outcome, Outcome::Done);
    changes
}

#[test]
fn a_malformed_value_is_refused_by_key_and_value() {
    for (key, value) in [
        ("networking.gke.io/internal-load-balancer-allow-global-access", "True"),
        ("networking.gke.io/internal-load-balancer-subnet", "regions/r1/subnetworks/x"),
        ("cloud.google.com/load-balancer-backend-share", "1"),
        ("service.beta.kubernetes.io/load-balancer-source-ranges", "10.0.0.1"),
        ("service.beta.kubernetes.io/load-balancer-source-ranges", "2001:db8::/32"),
    ] {
        let errors =
            said(&annotated(&[(TYPE, "Internal"), (key, value)]), &cluster(), Severity::Error);
        assert!(errors.contains(key) && errors.contains(value), "{key}={value}: {errors}");
    }
    let mut web = Service { load_balancer_ip: Some("my-address".into()), ..annotated(&[]) };
    web.ports[0].protocol = Protocol::Sctp;
    let errors = said(&web, &cluster(), Severity::Error);
    assert!(errors.contains("regional Address") && errors.contains("protocol SCTP"), "{errors}");
}

#[test]
fn the_newer_type_key_wins_even_when_empty() {
    let rule = |annotations| spec(&annotated(annotations)).resources.remove(0).body;
    assert_eq!(
        rule(&[(TYPE, ""), ("cloud.google.com/load-balancer-type", "Internal")])["loadBalancingScheme"],
        Value::Null
    );
}

#[test]
fn what_the_kind_or_a_legacy_network_ignores_draws_a_warning() {
    let mut cluster = cluster();
    cluster.settings.insert("found-legacy-network", "true");
    let options = [
        (TYPE, "Internal"),
        ("cloud.google.com/network-tier", "any"),
        ("networking.gke.io/internal-load-balancer-subnet", "vips"),
    ];
    let warnings = said(&annotated(&options), &cluster, Severity::Warning);
    assert!(warnings.contains("network-tier") && warnings.contains("legacy network"), "{warnings}");
}

#[test]
fn consecutive_ports_merge_up_to_the_last_port() {
    assert_eq!(
        firewall::allowed("TCP", &[8001, 443, 65535, 8000, 80, 8002, 65534])[0]["ports"],
        json!(["80", "443", "8000-8002", "65534-65535"])
    );
}

#[test]
fn older_forms_of_the_same_load_balancer_are_no_difference() {
    let web = Service { ports: vec![port(80, 1), port(81, 2)], ..annotated(&[]) };
    let older = |path: &str, body: &mut Value| match crate::paths::kind(path) {
        "forwardingRules" => {
            (body["portRange"], body["ports"]) = (Value::Null, json!(["81", "80"]))
        }
        "targetPools" => {
            (body["sessionAffinity"], body["instances"]) =
                ("".into(), json!(["/zones/r1-a/instances/one"]))
        }
        "firewalls" if path.contains("k8s-fw-") => {
            (body["allowed"][0]["ports"], body["destinationRanges"]) =
                (json!(["80", "81"]), json!(["192.0.2.1/32"]));
        }
        _ => {}
    };
    assert_eq!(changes(&web, older, &web, &cluster()), []);

    let db = annotated(&[
        (TYPE, "Internal"),
        ("networking.gke.io/internal-load-balancer-subnet", "vips"),
    ]);
    let other_host = |_: &str, body: &mut Value| {
        *body = serde_json::from_str(&body.to_string().replace("www.", "compute.")).unwrap()
    };
    assert_eq!(changes(&db, other_host, &db, &cluster()), []);
}

#[test]
fn a_firewall_that_was_left_on_the_wrong_protocol_is_mended_without_a_hold() {
    let mut dns = annotated(&[]);
    dns.ports[0].protocol = Protocol::Udp;
    let left_on_tcp = |path: &str, body: &mut Value| {
        if path.contains("k8s-fw-") {
            body["allowed"][0]["IPProtocol"] = "tcp".into();
        }
    };
    assert!(
        matches!(&changes(&dns, left_on_tcp, &dns, &cluster())[..], [it] if it.impact == Impact::Safe)
    );
}

#[test]
fn a_member_stays_while_its_node_does_not_say_where_it_is_or_there_is_no_node() {
    let (web, mut cluster) = (annotated(&[]), cluster());
    cluster.nodes.clear();
    assert_eq!(changes(&web, |_, _| {}, &web, &cluster), []);
    cluster.nodes = vec![
        wasm_ccm_sdk::Node { provider_id: None, ..node("one.internal", "", "") },
        node("two", "gce://p1/r1-b/two", ""),
    ];
    assert!(
        matches!(&changes(&web, |_, _| {}, &web, &cluster)[..], [it] if it.fields[0].before.is_none())
    );
}

#[test]
fn an_internal_load_balancer_goes_before_its_service_is_handed_over() {
    let mut handed = annotated(&[("cloud.google.com/l4-rbs", "enabled")]);
    assert!(testing::translate::<Gce>(&handed, &cluster()).is_none());
    handed.finalizers.push("gke.networking.io/l4-ilb-v1".into());
    let changes = changes(&annotated(&[(TYPE, "Internal")]), |_, _| {}, &handed, &cluster());
    assert!(
        changes.len() == 6 && changes.iter().all(|change| change.verb == Verb::Delete),
        "{changes:?}"
    );
}
