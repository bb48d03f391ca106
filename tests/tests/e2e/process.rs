use serde_json::{Value, json};
use wasm_ccm_tests::simulator::Effect;
use wasm_ccm_tests::simulator::civo::{API_KEY, CLUSTER_ID, REGION};
use wasm_ccm_tests::stage::{Stage, run, wasm_ccm};
use wasm_ccm_tests::{until, until_eq};

const LEASE: &str =
    "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/cloud-controller-manager";

#[test]
fn the_vendors_flags_are_taken_as_they_are() {
    let stage = Stage::with_nodes(1);
    let flags = "--bind-address=127.0.0.1 --cloud-provider civo --cloud-config=/nowhere --allocate-node-cidrs=false \
        --cluster-cidr=10.64.0.0/12 --controllers=*,-route,-cloud-node-lifecycle --port=0 --use-service-account-credentials -v=2 \
        --configure-cloud-routes=true --allow-untagged-cloud=true --node-monitor-period=60s --route-reconciliation-period=60s \
        --leader-elect=true --leader-elect-resource-name=k3s-cloud-controller-manager --node-status-update-frequency=1m0s \
        --profiling=false --secure-port=0 --feature-gates=CloudDualStackNodeIPs=true --authentication-kubeconfig=/nowhere \
        --authorization-kubeconfig=/nowhere --master= --kube-api-qps=20 --kube-api-burst=30 --concurrent-service-syncs=1 --v=3";
    let mut command = stage.controller_command();
    command
        .env_remove("KUBECONFIG")
        .args(flags.split(' '))
        .arg("--kubeconfig")
        .arg(stage.plane.kubeconfig("controller"));
    let controller = stage.spawn(&mut command);
    stage.serve("web", json!({}));
    assert!(controller.log().contains("have no effect: --allow-untagged-cloud, --profiling"));
    assert!(stage.api.get(&LEASE.replace("leases/", "leases/k3s-")).is_object());
}

#[test]
fn a_start_that_cannot_work_exits_with_its_cause() {
    let stage = Stage::with_nodes(0);
    let start = |flag: &str, variable: &str| {
        run(stage.controller_command().args(["--cloud-provider=civo", flag]).env(variable, ""), "")
    };
    for (variable, _) in stage.civo_variables() {
        assert!(start("-v=0", variable).exits(1).stderr.contains(variable));
    }
    for (flag, code, said) in [
        ("--cloud-provider=nimbus", 1, "no built-in module \"nimbus\""),
        ("--controllers=servise", 1, "\"servise\" is not one of"),
        ("--leader-elect-renew-deadline=20s", 1, "renew deadline"),
        ("--node-monitor-period=5", 2, "expected a positive duration"),
        ("--no-such-flag", 2, "--no-such-flag"),
    ] {
        assert!(start(flag, "UNUSED").exits(code).stderr.contains(said), "{flag}");
    }
}

#[test]
fn without_variables_the_vendors_secret_is_read() {
    let stage = Stage::with_nodes(1);
    let values = json!({"api-url": format!("{}/", stage.civo.server.url), "api-key": format!("{API_KEY}\n"), "region": REGION, "cluster-id": CLUSTER_ID});
    stage.secret("civo-api-access", values);
    let _controller = stage.spawn(
        wasm_ccm()
            .args(["run", "--cloud-provider=civo"])
            .env("KUBECONFIG", stage.plane.kubeconfig("controller")),
    );
    stage.serve("web", json!({}));
    assert!(stage.cli(&["plan"]).exits(0).stdout.contains("Services: 1; to change: 0"));
}

#[test]
fn one_controller_acts_at_a_time_and_a_stop_finishes_its_write_and_hands_over() {
    let stage = Stage::with_nodes(1);
    let start = || {
        stage.spawn(stage.controller_command().args([
            "--cloud-provider=civo",
            "--leader-elect-retry-period=100ms",
            "--leader-elect-lease-duration=10m",
        ]))
    };
    let holder = || stage.api.get(LEASE)["spec"]["holderIdentity"].take();
    let leader = start();
    let first = until(holder, Value::is_string);
    let mut standby = start();
    standby.wait_for_log("waiting for the Lease");

    let stall = stage.civo.server.fail("POST", Effect::Stall);
    stage.create("web", json!({}));
    until_eq(|| stage.civo.server.count("POST"), 1);
    assert!(!standby.log().contains("leading"));
    std::thread::scope(|threads| {
        let stopping = threads.spawn(|| leader.terminate());
        drop(stall);
        assert!(stopping.join().unwrap().success());
    });
    until(holder, |now| *now != first && *now != "");
    stage.reaches("web", "Ready");
    assert_eq!(stage.civo.server.writes(), ["POST"]);

    stage.api.patch(LEASE, &json!({"spec": {"holderIdentity": "another"}}));
    assert_eq!(standby.wait().code(), Some(1));
}

#[test]
fn a_lease_that_is_not_renewed_is_taken_over() {
    let stage = Stage::with_nodes(1);
    let spec = json!({"holderIdentity": "dead", "leaseDurationSeconds": 1, "leaseTransitions": 4, "renewTime": "2999-01-01T00:00:00.000000Z"});
    stage.api.apply(LEASE, &json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "cloud-controller-manager"}, "spec": spec}));
    let _controller = stage.spawn(stage.controller_command().arg("--cloud-provider=civo"));
    stage.serve("web", json!({}));
    assert_eq!(stage.api.get(LEASE)["spec"]["leaseTransitions"], 5);
}

#[test]
fn without_a_provider_classless_services_are_left_as_they_are() {
    let stage = Stage::with_nodes(1);
    let controller = stage.start(&[]);
    stage.serve("classless", json!({}));
    drop(controller);
    let classless = stage.edit("classless", crate::civo("client-timeout", "5m"));

    let _controller = stage.spawn(stage.controller_command().arg("run"));
    stage.serve("ours", json!({"spec": {"loadBalancerClass": "wasm-ccm.dev/civo"}}));
    assert_eq!(stage.service("classless"), classless);
    assert_eq!(stage.civo.server.writes(), ["POST", "POST"]);
    assert_eq!(stage.api.get(LEASE), Value::Null);
}

#[test]
fn the_demo_runs_to_its_end() {
    let demo = run(&mut std::process::Command::new(env!("CARGO_BIN_EXE_demo")), "").exits(0).stdout;
    assert!(
        demo.contains("round_robin, backends") && demo.contains("least_connections, backends"),
        "{demo}"
    );
}

#[test]
fn cloud_requests_go_through_the_proxy_of_the_environment() {
    let stage = Stage::with_nodes(1);
    // The stage's simulator plays the proxy, and answers in place of this one.
    let behind = wasm_ccm_tests::simulator::civo::Civo::start();
    let mut command = stage.controller_command();
    command.env("CIVO_API_URL", &behind.server.url).env("HTTP_PROXY", &stage.civo.server.url);
    let _controller = stage.spawn(command.arg("--cloud-provider=civo"));
    stage.serve("web", json!({}));
    assert_eq!((behind.server.count("/"), stage.civo.balancers().len()), (0, 1));
}
