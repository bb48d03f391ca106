//! Sets up policies and the webhook.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::objects::CONFIG_MAPS;
use crate::process::Process;
use crate::stage::Stage;

pub const EXAMPLES: &str = include_str!("../../examples/policies.yaml");

pub fn config_map(name: &str, data: Value) -> Value {
    let metadata = json!({"name": format!("policy-{name}"), "namespace": "kube-system", "labels": {"wasm-ccm.dev/policy": name}});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
}

impl Stage {
    pub fn offer_policy(&self, name: &str, data: Value) {
        self.api.apply(&format!("{CONFIG_MAPS}/policy-{name}"), &config_map(name, data));
    }

    /// Offers it, and waits until it is in force.
    #[track_caller]
    pub fn policy(&self, name: &str, data: Value) {
        self.offer_policy(name, data);
        self.cli(&["module", "wait", name]).exits(0);
    }

    pub fn withdraw_policy(&self, name: &str) {
        self.api.delete(&format!("{CONFIG_MAPS}/policy-{name}"));
    }

    /// Starts the controller with its webhook on loopback, and gives the webhook's URL too.
    #[track_caller]
    pub fn start_with_webhook(&self, flags: &[&str]) -> (Process, String) {
        self.kubectl(&["apply", "-f", "-"], include_str!("../../deploy/webhook.yaml"));
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let url = format!("https://127.0.0.1:{port}/");
        let own = format!(
            "--webhook --webhook-bind-address=127.0.0.1 --webhook-secure-port={port} --webhook-url={url}"
        );
        let controller =
            self.start(&own.split(' ').chain(flags.iter().copied()).collect::<Vec<_>>());
        controller.wait_for_log("the webhook listens");
        (controller, url)
    }
}
