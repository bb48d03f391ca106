//! Times the webhook as the API server meets it: over one kept TLS connection.

use std::time::Instant;

use serde_json::{Value, json};
use wasm_ccm_tests::objects::{annotations, service};
use wasm_ccm_tests::policies::EXAMPLES;
use wasm_ccm_tests::stage::Stage;

use crate::{figure, settle};

const REVIEWS: usize = 5000;

pub fn run() {
    println!("The webhook with five policies, {REVIEWS} reviews of each kind");
    let stage = Stage::with_nodes(3);
    stage.kubectl(&["apply", "-f", "-"], EXAMPLES);
    let (controller, url) = stage.start_with_webhook(&[]);
    let served = stage.serve("web", json!({}));
    settle(&stage);
    // It is our own server, on loopback.
    let client = reqwest::blocking::Client::builder()
        .no_proxy()
        .tls_danger_accept_invalid_certs(true)
        .build()
        .unwrap();

    let ports = |range: std::ops::Range<u16>| json!({"spec": {"ports": range.map(|port| json!({"name": format!("p{port}"), "port": port})).collect::<Vec<_>>()}});
    let edited = wasm_ccm_tests::objects::merged(
        served.clone(),
        annotations(json!({"wasm-ccm.dev/proxy-protocol": "v2"})),
    );
    for (label, object, old, allowed) in [
        ("a create", service("new", json!({})), Value::Null, true),
        ("a create that is denied", service("new", ports(22..23)), Value::Null, false),
        ("a create with 100 ports", service("new", ports(8000..8100)), Value::Null, true),
        ("a disruptive edit", edited, served, true),
    ] {
        let body = json!({"request": {"uid": "1", "object": object, "oldObject": old}}).to_string();
        let time = |_| {
            let request = client.post(&url).body(body.clone());
            let began = Instant::now();
            let reply = request.send().unwrap().bytes().unwrap();
            let took = began.elapsed();
            let response = serde_json::from_slice::<Value>(&reply).unwrap()["response"].take();
            // That warning is the last policy's, so all have run.
            assert!(
                response["allowed"] == allowed && response.to_string().contains("needs an owner"),
                "{response}"
            );
            took
        };
        let mut times: Vec<_> = (0..REVIEWS).map(time).collect();
        times.sort();
        figure(
            label,
            format!("median {:.2?}, p99 {:.2?}", times[REVIEWS / 2], times[REVIEWS * 99 / 100]),
        );
    }
    figure("memory", format!("{:.1} MiB", controller.memory_mib("VmRSS")));
}
