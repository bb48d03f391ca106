use serde_json::{Value, json};
use wasm_ccm_sdk::testing::{self, FakeCloud, FakeCluster, node, port, service};
use wasm_ccm_sdk::{
    Change, Context, Error, Goal, Impact, Ingress, Member, NodePort, Outcome, Presence, Provider,
    Report, Request, Service, Severity,
};

use crate::{Civo, Spec};

fn cluster() -> FakeCluster {
    FakeCluster {
        settings: [
            ("region", "LON1"),
            ("cluster-id", "c1"),
            ("cluster-name", "prod"),
            ("network-id", "n1"),
        ]
        .into(),
        nodes: vec![node("a", "civo://a", "10.0.0.1")],
        ..FakeCluster::default()
    }
}

fn annotated(mut service: Service, key: &str, value: &str) -> Service {
    service.annotations.insert(format!("kubernetes.civo.com/{key}"), value.to_owned());
    service
}

fn said(service: &Service, cluster: &FakeCluster, severity: Severity) -> String {
    let (_, diagnostics) = testing::translate::<Civo>(service, cluster).unwrap();
    let matching = diagnostics.0.iter().filter(|it| it.severity == severity);
    matching.map(|it| format!("{}: {}\n", it.field, it.message)).collect()
}

fn serve(service: &Service, cluster: &FakeCluster) -> Goal<Spec> {
    Goal::Serve(testing::translate::<Civo>(service, cluster).unwrap().0.spec)
}

/// The load balancer that a plain `shop/web` should have, with `overrides`.
fn balancer(overrides: Value) -> Value {
    let mut balancer = json!({
        "id": "lb1", "name": "prod-shop-web", "service_name": "web", "cluster_id": "c1",
        "state": "available", "public_ip": "192.0.2.1", "firewall_id": "fw",
        "backends": [{"ip": "10.0.0.1", "protocol": "TCP", "source_port": 80, "target_port": 30080}],
    });
    balancer.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    balancer
}

/// A pass against a cloud that holds `live` and applies updates to it. Also gives the writes.
fn pass(
    service: Service,
    goal: Goal<Spec>,
    cluster: &FakeCluster,
    live: &Value,
) -> (Vec<Change>, Report, Vec<Request>) {
    let cloud = FakeCloud::new(|request| {
        let key = request.path.last().unwrap().as_str();
        match request.method.as_str() {
            "GET" if live["id"] == key || live["name"] == key => (200, live.clone()),
            "GET" => (404, json!({"code": "database_loadbalancer_not_found"})),
            "DELETE" => (200, json!({"result": "success"})),
            _ => (200, balancer(serde_json::from_str(request.body.as_ref().unwrap()).unwrap())),
        }
    });
    let member = Member { service, goal, memo: None, unfinished: false };
    let (changes, report) = testing::reconcile::<Civo>(member, Context { cluster, cloud: &cloud });
    let mut writes = cloud.requests.take();
    writes.retain(|request| request.method != "GET");
    (changes, report, writes)
}

fn body(request: &Request) -> Value {
    serde_json::from_str(request.body.as_ref().unwrap()).unwrap()
}

#[test]
fn a_malformed_value_is_refused_by_key_and_value() {
    for (key, value) in [
        ("loadbalancer-algorithm", "random"),
        ("loadbalancer-enable-proxy-protocol", "true"),
        ("max-concurrent-requests", "-1"),
        ("max-concurrent-requests", "1e4"),
        ("protocol", "udp"),
        ("server-timeout", "60"),
        ("server-timeout", "0s"),
        ("client-timeout", "-5s"),
        ("client-timeout", "s"),
        ("client-timeout", "5 minutes"),
        ("firewall-id", "fw "),
    ] {
        let errors =
            said(&annotated(service("shop", "web"), key, value), &cluster(), Severity::Error);
        assert!(errors.contains(key) && errors.contains(value), "{key}={value}: {errors}");
    }
}

#[test]
fn empty_values_zero_capacity_and_any_identity_are_accepted() {
    for (key, value) in [
        ("loadbalancer-algorithm", ""),
        ("loadbalancer-algorithm", "least-connections"),
        ("firewall-id", ""),
        ("max-concurrent-requests", "0"),
        ("protocol", "HtTp"),
        ("server-timeout", "1.5m"),
        ("loadbalancer-id", "../../anything"),
    ] {
        let errors =
            said(&annotated(service("shop", "web"), key, value), &cluster(), Severity::Error);
        assert_eq!(errors, "", "{key}={value}");
    }
}

#[test]
fn each_ignored_field_and_misspelt_key_draws_a_warning() {
    let mut web = annotated(service("shop", "web"), "firewal-id", "x");
    web.annotations.insert("civo.com/reserved-ip".into(), "x".into());
    web.annotations.insert("example.com/other".into(), "x".into());
    web.load_balancer_ip = Some("192.0.2.9".into());
    web.client_ip_affinity = Some(10800);
    web.ip_families.push("IPv6".into());
    let warnings = said(&web, &cluster(), Severity::Warning);
    for expected in [
        "did you mean kubernetes.civo.com/firewall-id",
        "civo.com/reserved-ip",
        "loadBalancerIP",
        "sessionAffinity",
        "ipFamilies",
    ] {
        assert!(warnings.contains(expected), "{expected} is missing from {warnings}");
    }
    assert!(!warnings.contains("example.com"));
}

#[test]
fn a_port_without_a_node_port_is_refused() {
    let mut web = service("shop", "web");
    web.ports[0].node_port = NodePort::None;
    assert!(said(&web, &cluster(), Severity::Error).contains("spec.ports[0].nodePort"));
}

#[test]
fn a_node_without_an_ipv4_address_is_named_and_the_rest_are_served() {
    let mut cluster = cluster();
    cluster.nodes.push(node("six", "civo://six", "2001:db8::1"));
    let web = service("shop", "web");
    assert!(said(&web, &cluster, Severity::Warning).contains("six has no IPv4 InternalIP"));
    let (changes, ..) = pass(web.clone(), serve(&web, &cluster), &cluster, &balancer(json!({})));
    assert_eq!(changes, []);
}

#[test]
fn the_apis_defaults_and_spellings_are_no_difference() {
    let web = annotated(service("shop", "web"), "server-timeout", "1m");
    let live = balancer(json!({
        "algorithm": "round_robin", "max_concurrent_requests": 30000,
        "options": {"server_timeout": "60s", "client_timeout": ""},
        "backends": [{"ip": "10.0.0.1", "protocol": "tcp", "source_port": 80, "target_port": 30080, "health_check_port": 0}],
    }));
    let (_, report, writes) = pass(web.clone(), serve(&web, &cluster()), &cluster(), &live);
    assert_eq!((report.outcome, writes), (Outcome::Done, vec![]));
}

#[test]
fn removing_proxy_protocol_sends_the_off_value_and_keeps_firewall_and_capacity() {
    let web = service("shop", "web");
    let live =
        balancer(json!({"enable_proxy_protocol": "send-proxy", "max_concurrent_requests": 30000}));
    let (changes, _, writes) = pass(web.clone(), serve(&web, &cluster()), &cluster(), &live);
    assert_eq!(changes[0].impact, Impact::Disruptive);
    let body = body(&writes[0]);
    assert_eq!(body["enable_proxy_protocol"], "");
    assert_eq!(
        (&body["firewall_id"], &body["max_concurrent_requests"]),
        (&json!("fw"), &json!(30000))
    );
    assert_eq!(body.get("name"), None);
}

#[test]
fn an_update_that_the_api_ignores_is_a_failure() {
    let (web, cluster) = (service("shop", "web"), cluster());
    let cloud = FakeCloud::new(|_| (200, balancer(json!({"enable_proxy_protocol": "send-proxy"}))));
    let member =
        Member { goal: serve(&web, &cluster), service: web, memo: None, unfinished: false };
    let (_, report) =
        testing::reconcile::<Civo>(member, Context { cluster: &cluster, cloud: &cloud });
    assert!(
        matches!(report.outcome, Outcome::Stopped(Error::Backoff(it)) if it.message.contains("enable_proxy_protocol"))
    );
}

#[test]
fn following_nodes_moves_or_closes_listeners_and_opens_none() {
    let mut web = service("shop", "web");
    web.ports = vec![port(80, 31000), port(8080, 31001)];
    let live = balancer(json!({"backends": [
        {"ip": "10.0.0.9", "protocol": "HTTP", "source_port": 80, "target_port": 30080},
        {"ip": "10.0.0.9", "protocol": "HTTP", "source_port": 443, "target_port": 30443},
    ]}));
    let (changes, _, writes) = pass(web, Goal::FollowNodes, &cluster(), &live);
    assert!(changes.iter().all(|change| change.impact == Impact::Membership));
    let expected =
        json!([{"ip": "10.0.0.1", "protocol": "HTTP", "source_port": 80, "target_port": 31000}]);
    assert_eq!(body(&writes[0])["backends"], expected);
}

#[test]
fn with_no_node_the_pool_keeps_its_addresses() {
    let (mut web, mut cluster) = (service("shop", "web"), cluster());
    cluster.nodes.clear();
    web.ports = vec![port(80, 31000)];
    let (_, _, writes) = pass(web.clone(), serve(&web, &cluster), &cluster, &balancer(json!({})));
    let expected =
        json!([{"ip": "10.0.0.1", "protocol": "TCP", "source_port": 80, "target_port": 31000}]);
    assert_eq!(body(&writes[0])["backends"], expected);
}

fn deletes(service: Service, cluster: &FakeCluster, live: &Value) -> bool {
    let (_, report, writes) = pass(service, Goal::Delete, cluster, live);
    assert_eq!(report.outcome, Outcome::Done);
    !writes.is_empty()
}

#[test]
fn an_annotation_does_not_make_a_load_balancer_ours() {
    let pointing = |namespace| annotated(service(namespace, "web"), "loadbalancer-id", "lb1");
    assert!(deletes(pointing("shop"), &cluster(), &balancer(json!({}))));
    assert!(!deletes(pointing("other"), &cluster(), &balancer(json!({}))));
    assert!(!deletes(pointing("shop"), &cluster(), &balancer(json!({"cluster_id": "c2"}))));
    assert!(!deletes(pointing("a"), &cluster(), &balancer(json!({"name": "prod-team-a-web"}))));
}

#[test]
fn a_name_from_before_a_rename_is_adopted_unless_another_service_has_a_better_claim() {
    let live = balancer(json!({"name": "kubernetes-team-a-web"}));
    let pointing = |namespace| annotated(service(namespace, "web"), "loadbalancer-id", "lb1");
    let mut owner = pointing("team-a");
    owner.ingress =
        vec![Ingress { ip: None, hostname: Some("lb1.lb.civo.com".into()), proxied: false }];
    let cluster = FakeCluster { services: vec![owner.clone(), pointing("a")], ..cluster() };
    assert!(!deletes(pointing("a"), &cluster, &live));
    assert!(deletes(owner, &cluster, &live));
}

#[test]
fn an_ambiguous_name_is_refused_and_not_shared() {
    let second = service("a", "b-c");
    let live = balancer(json!({"name": "prod-a-b-c", "service_name": "c"}));
    let (_, report, writes) = pass(second.clone(), serve(&second, &cluster()), &cluster(), &live);
    assert!(
        matches!(report.outcome, Outcome::Stopped(Error::Input(it)) if it.contains("prod-a-b-c"))
    );
    assert_eq!(writes, []);
}

#[test]
fn a_bare_404_is_an_error_and_not_absence() {
    let cloud = FakeCloud::new(|_| (404, json!("page not found")));
    let member = Member {
        service: service("shop", "web"),
        goal: Goal::Delete,
        memo: None,
        unfinished: false,
    };
    let (_, report) =
        testing::reconcile::<Civo>(member, Context { cluster: &cluster(), cloud: &cloud });
    assert!(matches!(report.outcome, Outcome::Stopped(Error::Backoff(_))));
}

#[test]
fn instances_match_exactly_and_only_a_missing_id_is_absent() {
    let cloud = FakeCloud::new(|_| {
        (200, json!([{"id": "i10", "hostname": "Node-10", "status": "SHUTOFF"}]))
    });
    let by_name = |name| wasm_ccm_sdk::Node { provider_id: None, ..node(name, "", "") };
    let nodes = [
        by_name("node-10"),
        by_name("node-1"),
        node("x", "civo://i1", ""),
        node("x", "aws:///i10", ""),
    ];
    let found = Civo::instances(&nodes, Context { cluster: &cluster(), cloud: &cloud }).unwrap();
    assert!(
        matches!(&found[0], Presence::Present(it) if it.provider_id == "civo://i10" && it.shut_down)
    );
    assert!(matches!(found[1..], [Presence::Unknown(_), Presence::Absent, Presence::Unknown(_)]));
}
