//! `make demo`: a Service gets its load balancer, and a ConfigMap changes the mapping.

use std::time::Instant;

use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};
use wasm_ccm_tests::control_plane::tool;
use wasm_ccm_tests::objects::{self, NODES};
use wasm_ccm_tests::simulator::civo::{API_KEY, REGION};
use wasm_ccm_tests::stage::{Stage, binary};
use wasm_ccm_tests::{guests, until, until_eq};

#[derive(Parser)]
struct Options {
    /// Keep everything running until Ctrl-C, for kubectl
    #[arg(long)]
    keep: bool,
}

fn main() {
    let options = Options::parse();
    // Ctrl-C reaches the servers too. Catching it here lets their folder be removed.
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listen = |kind| runtime.block_on(async { signal(kind).unwrap() });

    heading("Starting etcd, kube-apiserver, a Civo simulator and the controller, all on loopback");
    let stage = Stage::with_nodes(0);
    let controller = stage.spawn(stage.controller_command().arg("--cloud-provider=civo"));
    let kubectl = |line: &str, stdin: &str| {
        show(&format!("kubectl {line}"), &stage.kubectl(&words(line), stdin))
    };
    let wasm_ccm =
        |line: &str| show(&format!("wasm-ccm {line}"), &stage.cli(&words(line)).exits(0).stdout);

    heading("Two Nodes join, and are initialised from their instances");
    for name in ["node-1", "node-2"] {
        stage.civo.add_instance(name);
        stage.api.create(NODES, &objects::new_node(name));
        stage.announces(name, &["Synced"]);
    }
    kubectl(
        "get nodes -o custom-columns=NAME:.metadata.name,ADDRESS:.status.addresses[0].address,ID:.spec.providerID",
        "",
    );

    heading("A Service gets its load balancer");
    show(
        "kubectl apply -f examples/web.yaml",
        &stage.kubectl(&words("apply -f -"), include_str!("../../../examples/web.yaml")),
    );
    let applied = Instant::now();
    stage.reaches("web", "Ready");
    println!("(ready after {:.1?})", applied.elapsed());
    kubectl("get service web", "");
    show_balancer(&stage);

    heading("A ConfigMap swaps the module, with no restart");
    let file = stage.file("least-connections.wasm", guests::LEAST_CONNECTIONS);
    let config_map = stage.cli(&["module", "pack", &file]).exits(0).stdout;
    show(
        "wasm-ccm module pack least-connections.wasm | kubectl apply -f -",
        &stage.kubectl(&words("apply -f -"), &config_map),
    );
    wasm_ccm("module wait civo");
    until_eq(|| stage.balancer("web")["algorithm"].take(), "least_connections");
    wasm_ccm("module list");
    show_balancer(&stage);

    if options.keep {
        let (mut interrupt, mut terminate) =
            (listen(SignalKind::interrupt()), listen(SignalKind::terminate()));
        heading("Still running; Ctrl-C ends it. In another terminal:");
        println!("export KUBECONFIG={}", stage.plane.kubeconfig("admin").display());
        println!("{} get services", tool("kubectl").get_program().display());
        println!("{} module list", binary().display());
        println!(
            "curl -H 'Authorization: bearer {API_KEY}' '{}/v2/loadbalancers?region={REGION}'",
            stage.civo.server.url
        );
        runtime.block_on(futures::future::select(
            Box::pin(interrupt.recv()),
            Box::pin(terminate.recv()),
        ));
        return;
    }

    heading("Deleting the Service deletes its load balancer");
    kubectl("delete service web", "");
    let left = until(|| stage.civo.balancers(), Vec::is_empty);
    println!("(load balancers in the cloud: {})", left.len());
    assert!(controller.terminate().success());
}

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

fn heading(text: &str) {
    println!("\n== {text}");
}

fn show(command: &str, output: &str) {
    print!("$ {command}\n{output}");
}

fn show_balancer(stage: &Stage) {
    let balancer = stage.balancer("web");
    let [name, address, algorithm] =
        ["name", "public_ip", "algorithm"].map(|key| balancer[key].as_str().unwrap());
    println!(
        "(in the cloud: {name} at {address}, {algorithm}, backends {})",
        stage.backends("web").join(" ")
    );
}
