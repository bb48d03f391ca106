//! `make bench`: times the release binary against the real API server and the simulators.
//! `docs/performance.md` has the method and the figures.

mod rig;
mod webhook;

use std::collections::HashSet;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use rig::Rig;
use serde_json::json;
use wasm_ccm_tests::gce_stage::GceStage;
use wasm_ccm_tests::objects::{self, CONFIG_MAPS, SERVICES};
use wasm_ccm_tests::process::Process;
use wasm_ccm_tests::stage::{Stage, run, wasm_ccm};
use wasm_ccm_tests::{guests, until, until_eq};

const LATENCY: Duration = Duration::from_millis(20);
const CLIENTS: usize = 8;
const LONGEST_WAIT_SECONDS: u64 = 600;

#[derive(Parser)]
struct Options {
    /// Which to run. Default: all
    #[arg(value_enum)]
    benchmarks: Vec<Benchmark>,
    /// Services for `civo` and `gce`
    #[arg(long, default_value = "100")]
    services: usize,
    #[arg(long, default_value = "3")]
    nodes: usize,
    /// Another controller in place of ours. For `civo`, its command line, which gets Civo's
    /// variables and an administrator's --kubeconfig. For `gce`, the word google
    #[arg(long)]
    peer: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Benchmark {
    Civo,
    Gce,
    Swap,
    ManySwaps,
    Translate,
    Webhook,
}

fn main() {
    let options = Options::parse();
    let chosen = if options.benchmarks.is_empty() {
        Benchmark::value_variants()
    } else {
        &options.benchmarks
    };
    for benchmark in chosen {
        match benchmark {
            Benchmark::Civo => serve(
                &set_up(&options, &format!("Serving {} Services on Civo", options.services)),
                &options,
            ),
            Benchmark::Gce => {
                println!("Serving {} Services on GCE, {} Nodes", options.services, options.nodes);
                let stage = GceStage::with_nodes(options.nodes);
                stage.gce.server.set_latency(LATENCY);
                stage.gce.compute().delay = Duration::from_millis(200);
                serve(&stage, &options);
            }
            Benchmark::Swap => swap(&options),
            Benchmark::ManySwaps => many_swaps(&options),
            Benchmark::Translate => translate(),
            Benchmark::Webhook => webhook::run(),
        }
    }
}

fn figure(label: &str, value: String) {
    println!("  {label:<44}{value}");
}

fn set_up(options: &Options, title: &str) -> Stage {
    println!("{title}, {} Nodes", options.nodes);
    let stage = Stage::with_nodes(options.nodes);
    stage.civo.server.set_latency(LATENCY);
    stage
}

/// Waits until the cloud and the API server have been left alone for two seconds.
fn settle(rig: &dyn Rig) {
    let activity = || (rig.server().count("/"), rig.stage().plane.controller_writes().len());
    let mut before = activity();
    let quiet = (0..LONGEST_WAIT_SECONDS / 2).any(|_| {
        sleep(Duration::from_secs(2));
        std::mem::replace(&mut before, activity()) == before
    });
    assert!(quiet, "the controller never came to rest");
}

fn calls(rig: &dyn Rig) -> String {
    let server = rig.server();
    let text = format!("{} calls, {} of them writes", server.count("/"), rig.writes());
    server.forget_calls();
    text
}

/// From the first create until the last Service has an address.
fn create_and_await(stage: &Stage, prefix: &str, count: usize) -> Duration {
    let (api, mut changes) = (&stage.api, stage.api.watch(SERVICES, LONGEST_WAIT_SECONDS));
    let began = Instant::now();
    scope(|threads| {
        for client in 0..CLIENTS {
            let create =
                move |number| {
                    drop(api.create(
                        SERVICES,
                        &objects::service(&format!("{prefix}-{number}"), json!({})),
                    ))
                };
            threads.spawn(move || (client..count).step_by(CLIENTS).for_each(create));
        }
        let mut served = HashSet::new();
        while served.len() < count {
            let service = changes.next().expect("the Services were not served in time");
            let name = service["metadata"]["name"].as_str().unwrap();
            if name.starts_with(prefix) && service["status"]["loadBalancer"]["ingress"].is_array() {
                served.insert(name.to_owned());
            }
        }
    });
    began.elapsed()
}

fn start(rig: &dyn Rig, options: &Options) -> Process {
    let controller = rig.spawn(options.peer.as_deref());
    until(|| rig.server().count("/"), |&calls| calls > 0);
    settle(rig);
    controller
}

fn serve(rig: &dyn Rig, options: &Options) {
    let controller = start(rig, options);
    let memory = |field| format!("{:.1} MiB", controller.memory_mib(field));
    figure("memory with no Service", memory("VmRSS"));
    rig.server().forget_calls();

    let took = create_and_await(rig.stage(), "burst", options.services);
    settle(rig);
    figure("all have an address", format!("{took:.2?}; {}", calls(rig)));
    figure("memory, idle", memory("VmRSS"));
    figure("memory, peak", memory("VmHWM"));

    let took = create_and_await(rig.stage(), "single", 1);
    settle(rig);
    figure("one more has an address", format!("{took:.2?}; {}", calls(rig)));

    let began = Instant::now();
    rig.add_late_node();
    until(|| rig.writes(), |&writes| writes > options.services);
    until_eq(|| rig.fewest_backends(), options.nodes + 1);
    let took = began.elapsed();
    settle(rig);
    figure("a new Node is in all", format!("{took:.2?}; {}", calls(rig)));

    controller.terminate();
    let _restarted = start(rig, options);
    figure("a restart", calls(rig));
}

/// From the write of the ConfigMap until the state names this version as serving.
fn swap_to(stage: &Stage, version: &str) -> Duration {
    let component = objects::gzip(&guests::civo_variant(version));
    let mut states =
        stage.api.watch(&format!("{CONFIG_MAPS}?labelSelector=wasm-ccm.dev/module-state"), 60);
    let began = Instant::now();
    stage.offer_bytes("civo", "module.wasm.gz", &component);
    let serves = |config_map: serde_json::Value| {
        let state: serde_json::Value =
            serde_json::from_str(config_map["data"]["state"].as_str().unwrap()).unwrap();
        state["serving"]["version"] == version
    };
    assert!(states.any(serves), "{version} did not come to serve");
    began.elapsed()
}

fn swap(options: &Options) {
    let stage = set_up(options, "Swapping with 1000 Services");
    let _controller = start(&stage, options);
    create_and_await(&stage, "web", 1000);
    let swap = |round| {
        settle(&stage);
        stage.civo.server.forget_calls();
        swap_to(&stage, &format!("round-{round}"))
    };
    let mut times: Vec<_> = (0..5).map(swap).collect();
    times.sort();
    settle(&stage);
    figure(
        "ConfigMap written to serving, 5 swaps",
        format!("median {:.2?}, slowest {:.2?}", times[2], times[4]),
    );
    figure("the last swap and its re-check", calls(&stage));

    let began = Instant::now();
    run(stage.controller_command().args(["plan", "--cloud-provider=civo"]), "").exits(0);
    figure("plan", format!("{:.2?}; {}", began.elapsed(), calls(&stage)));
}

fn many_swaps(options: &Options) {
    const SERVED: usize = 50;
    let stage = set_up(options, &format!("200 swaps while {SERVED} Services are being edited"));
    let controller = start(&stage, options);
    create_and_await(&stage, "web", SERVED);
    settle(&stage);
    stage.civo.server.forget_calls();

    let (api, (stop, stopped)) = (&stage.api, std::sync::mpsc::channel::<()>());
    let mut memory = Vec::new();
    let edits = scope(|threads| {
        let editor = threads.spawn(move || {
            let running = |_: &usize| {
                stopped.recv_timeout(Duration::from_millis(50))
                    == Err(std::sync::mpsc::RecvTimeoutError::Timeout)
            };
            let edit = |number: &usize| {
                api.patch(
                    &format!("{SERVICES}/web-{}", number % SERVED),
                    &json!({"metadata": {"labels": {"edit": number.to_string()}}}),
                );
            };
            (0..100_000).take_while(running).inspect(edit).count()
        });
        for round in 1..=200 {
            swap_to(&stage, &format!("round-{round}"));
            if round % 40 == 0 {
                sleep(Duration::from_secs(1));
                memory.push(format!("{:.1}", controller.memory_mib("VmRSS")));
            }
        }
        drop(stop);
        editor.join().unwrap()
    });
    settle(&stage);
    figure("edits meanwhile", edits.to_string());
    figure(
        "failed passes",
        controller.log().lines().filter(|line| line.contains("Failed")).count().to_string(),
    );
    figure("cloud", calls(&stage));
    figure("memory after each 40 swaps", format!("{} MiB", memory.join(", ")));
}

fn translate() {
    println!("Translating, start-up included");
    for count in [1, 100, 10_000] {
        let document = |number| {
            serde_saphyr::to_string(&objects::service(&format!("web-{number}"), json!({}))).unwrap()
        };
        let input = (0..count).map(document).collect::<Vec<_>>().join("---\n");
        let time = |_| {
            let began = Instant::now();
            run(
                wasm_ccm().args(["translate", "--module", "civo", "-f", "-", "-o", "json"]),
                &input,
            )
            .exits(0);
            began.elapsed()
        };
        let mut times: Vec<_> = (0..5).map(time).collect();
        times.sort();
        figure(&format!("{count} Services, median of 5"), format!("{:.2?}", times[2]));
    }
}
