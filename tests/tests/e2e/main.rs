//! Drives the `wasm-ccm` binary as users do, against a real API server and simulated clouds.

mod adoption;
mod cases;
mod drift;
mod faults;
mod gce;
mod nodes;
mod offline;
mod plan;
mod policies;
mod policy_cases;
mod process;
mod refusals;
mod reserved_ips;
mod sandbox;
mod services;
mod sixth_cloud;
mod swaps;
mod webhook;

use serde_json::{Value, json};
use wasm_ccm_tests::objects::{annotations, merged};
use wasm_ccm_tests::simulator::civo::{CLUSTER_ID, CLUSTER_NAME};
use wasm_ccm_tests::stage::Stage;

const FINALIZER: &str = "service.kubernetes.io/load-balancer-cleanup";

/// Sets one of Civo's annotations, or removes it with null.
fn civo(key: &str, value: impl Into<Value>) -> Value {
    annotations(json!({format!("kubernetes.civo.com/{key}"): value.into()}))
}

fn ports(ports: &[(u16, u16)]) -> Value {
    let port = |&(port, node_port): &(u16, u16)| json!({"name": format!("p{port}"), "port": port, "nodePort": node_port});
    json!({"spec": {"ports": ports.iter().map(port).collect::<Vec<_>>()}})
}

fn address(service: &Value) -> &Value {
    &service["status"]["loadBalancer"]["ingress"][0]["ip"]
}

/// Leaves a Service and its load balancer on `node-1` as Civo's own controller does.
fn left_by_vendor(stage: &Stage, name: &str, service: Value, balancer: Value) -> Value {
    let created =
        stage.create(name, merged(json!({"metadata": {"finalizers": [FINALIZER]}}), service));
    let backend = json!({"ip": "10.0.0.1", "protocol": "TCP", "source_port": 80, "target_port": created["spec"]["ports"][0]["nodePort"]});
    let body = json!({"name": format!("{CLUSTER_NAME}-default-{name}"), "service_name": name, "cluster_id": CLUSTER_ID, "backends": [backend]});
    let mut account = stage.civo.account();
    account.delay = std::time::Duration::ZERO;
    let id = account.create_balancer(&merged(body, balancer)).unwrap()["id"]
        .as_str()
        .unwrap()
        .to_owned();
    let balancer = account.get_balancer(&id).unwrap();

    let written = json!({
        "kubernetes.civo.com/loadbalancer-id": id,
        "kubernetes.civo.com/loadbalancer-name": balancer["name"],
        "kubernetes.civo.com/cluster-id": CLUSTER_ID,
        "kubernetes.civo.com/firewall-id": balancer["firewall_id"],
        "kubernetes.civo.com/loadbalancer-algorithm": "round_robin",
        "kubernetes.civo.com/max-concurrent-requests": "10000",
    });
    let ingress = json!([{"ip": balancer["public_ip"], "hostname": format!("{id}.lb.civo.com")}]);
    let own = annotations(
        created["metadata"]["annotations"].as_object().cloned().unwrap_or_default().into(),
    );
    stage.edit(
        &format!("{name}/status"),
        merged(
            merged(annotations(written), own),
            json!({"status": {"loadBalancer": {"ingress": ingress}}}),
        ),
    );
    balancer
}
