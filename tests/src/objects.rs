//! Builds Kubernetes objects and their paths.

use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

pub const SERVICES: &str = "/api/v1/namespaces/default/services";
pub const NODES: &str = "/api/v1/nodes";
pub const CONFIG_MAPS: &str = "/api/v1/namespaces/kube-system/configmaps";

/// Lays `overlay` over `base`, as a JSON merge patch does.
pub fn merged(base: Value, overlay: Value) -> Value {
    match (base, overlay) {
        (Value::Object(mut base), Value::Object(overlay)) => {
            for (key, value) in overlay {
                let value = merged(base.remove(&key).unwrap_or_default(), value);
                base.extend((!value.is_null()).then_some((key, value)));
            }
            base.into()
        }
        (_, overlay) => overlay,
    }
}

/// A LoadBalancer Service in `default`, with TCP port 80.
pub fn service(name: &str, overlay: Value) -> Value {
    let base = json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": name, "namespace": "default"},
        "spec": {"type": "LoadBalancer", "ports": [{"name": "http", "port": 80}]},
    });
    merged(base, overlay)
}

/// A Node as a kubelet with an external cloud provider registers it.
pub fn new_node(name: &str) -> Value {
    let taint = json!({"key": "node.cloudprovider.kubernetes.io/uninitialized", "value": "true", "effect": "NoSchedule"});
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": {"taints": [taint]},
        "status": {"addresses": [{"type": "Hostname", "address": name}], "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

pub fn initialised_node(name: &str, provider_id: &str, ip: &str) -> Value {
    let addresses =
        json!([{"type": "InternalIP", "address": ip}, {"type": "Hostname", "address": name}]);
    merged(
        new_node(name),
        json!({"spec": {"taints": null, "providerID": provider_id}, "status": {"addresses": addresses}}),
    )
}

pub fn annotations(annotations: Value) -> Value {
    json!({"metadata": {"annotations": annotations}})
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn module_config_map(name: &str, key: &str, bytes: &[u8]) -> Value {
    json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"name": format!("wasm-ccm-module-{name}"), "labels": {"wasm-ccm.dev/module": name}},
        "binaryData": {key: BASE64_STANDARD.encode(bytes)},
    })
}

/// The condition of this type, or null.
pub fn condition(object: &Value, kind: &str) -> Value {
    let conditions = object["status"]["conditions"].as_array();
    conditions
        .into_iter()
        .flatten()
        .find(|condition| condition["type"] == kind)
        .cloned()
        .unwrap_or_default()
}
