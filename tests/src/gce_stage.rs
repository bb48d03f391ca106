//! A stage for GCE: its simulator, its `gce.conf`, and Google's own controller.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::process::Command;

use serde_json::{Value, json};

use crate::objects::{self, NODES};
use crate::process::Process;
use crate::simulator::gce::{Gce, PROJECT, REGION, ZONES};
use crate::stage::{QUICK, Ran, Stage, run, wasm_ccm};

pub struct GceStage {
    stage: Stage,
    pub gce: Gce,
    /// The lines under `[global]`, besides `api-endpoint`.
    pub config: String,
}

impl Deref for GceStage {
    type Target = Stage;

    fn deref(&self) -> &Stage {
        &self.stage
    }
}

/// Upstream's name for a Service's load balancer.
pub fn name_of(service: &Value) -> String {
    format!("a{}", service["metadata"]["uid"].as_str().unwrap().replace('-', ""))[..32].to_owned()
}

impl GceStage {
    /// With the initialised Nodes `node-1` to `node-N`, in the first two zones by turns.
    pub fn with_nodes(count: usize) -> Self {
        let config = format!(
            "project-id = {PROJECT}\nlocal-zone = {}\nnetwork-name = default\nnode-tags = node\nmultizone = true\n",
            ZONES[0]
        );
        let stage = Self { stage: Stage::with_nodes(0), gce: Gce::start(), config };
        (1..=count).for_each(|number| {
            drop(stage.add_node(&format!("node-{number}"), ZONES[(number - 1) % 2]))
        });
        stage
    }

    pub fn add_node(&self, name: &str, zone: &str) -> Value {
        self.add_node_with(name, zone, json!({}), json!({}))
    }

    pub fn add_node_with(&self, name: &str, zone: &str, instance: Value, node: Value) -> Value {
        let short_name = name.split('.').next().unwrap();
        let ip = self.gce.compute().add_instance(zone, short_name, instance);
        let initialised =
            objects::initialised_node(name, &format!("gce://{PROJECT}/{zone}/{short_name}"), &ip);
        let labels = json!({"topology.kubernetes.io/zone": zone, "failure-domain.beta.kubernetes.io/zone": zone});
        let labels = json!({"metadata": {"labels": labels}});
        self.api.create(NODES, &objects::merged(objects::merged(initialised, labels), node))
    }

    /// Points every address that a controller knows at the simulator.
    pub fn aim(&self, command: &mut Command, user: &str) {
        let url = &self.gce.server.url;
        let text = format!(
            "[global]\napi-endpoint = {url}/compute/v1/\ncontainer-api-endpoint = {url}/container/\n{}",
            self.config
        );
        command.env_clear().env("GCE_METADATA_HOST", url.trim_start_matches("http://"));
        command.args([
            "--cloud-provider=gce",
            "--cloud-config",
            &self.file("gce.conf", text.as_bytes()),
        ]);
        command.arg("--kubeconfig").arg(self.plane.kubeconfig(user));
    }

    pub fn command(&self, subcommand: &str) -> Command {
        let mut command = wasm_ccm();
        self.aim(command.arg(subcommand), "controller");
        command
    }

    #[track_caller]
    pub fn start(&self, flags: &[&str]) -> Process {
        let controller = self.spawn(self.command("run").args(QUICK).args(flags));
        controller.wait_for_log("the controllers are running");
        controller
    }

    pub fn plan(&self, flags: &[&str]) -> Ran {
        run(self.command("plan").args(flags), "")
    }

    /// The in-tree provider of kube-controller-manager 1.29.4. It knows Google's real addresses,
    /// so it runs only where there is no network but loopback.
    pub fn start_googles(&self, flags: &[&str]) -> Process {
        let interfaces = std::fs::read_to_string("/proc/net/dev").unwrap();
        assert_eq!(
            interfaces.matches(':').count(),
            1,
            "this needs a network namespace: run it through make"
        );
        let mut command =
            Command::new(std::env::var("GOOGLES_CONTROLLER").expect("run this through make"));
        self.aim(&mut command, "admin");
        command.args("--feature-gates=DisableCloudProviders=false --controllers=service --leader-elect=false --secure-port=0".split(' '));
        self.spawn(
            command
                .args(
                    "--concurrent-service-syncs=64 --kube-api-qps=1000 --kube-api-burst=2000"
                        .split(' '),
                )
                .args(flags),
        )
    }

    /// Everything but what the simulator starts with and instances, as `KIND/NAME`. A group is
    /// `instanceGroups/ZONE`, and lists its `members`.
    pub fn resources(&self) -> BTreeMap<String, Value> {
        let compute = self.gce.compute();
        let mut resources = BTreeMap::new();
        for (path, resource) in &compute.resources {
            let mut resource = resource.clone();
            let key = match path.rsplit('/').collect::<Vec<_>>()[..] {
                [_, "zones" | "networks" | "subnetworks" | "instances", ..] => continue,
                [_, "instanceGroups", zone, ..] => {
                    let members = compute.members.get(path).into_iter().flatten();
                    resource["members"] =
                        members.map(|member| member.rsplit('/').next().unwrap()).collect();
                    format!("instanceGroups/{zone}")
                }
                [name, kind, ..] => format!("{kind}/{name}"),
                _ => unreachable!(),
            };
            resources.insert(key, resource);
        }
        resources
    }

    /// Null if there is none. `LB` in the key stands for the Service's load balancer.
    pub fn resource(&self, service: &Value, key: &str) -> Value {
        self.resources().remove(&key.replace("LB", &name_of(service))).unwrap_or_default()
    }

    /// Each write to Compute as `METHOD KIND`, with a pool's or group's method in place of the kind.
    pub fn writes(&self) -> Vec<String> {
        let calls = self
            .gce
            .server
            .calls()
            .into_iter()
            .filter(|call| call.method != "GET" && call.target.starts_with("/compute/"));
        let describe = |call: crate::simulator::Call| {
            let mut segments = call.target.split('?').next().unwrap().rsplit('/');
            let subject = segments.nth(usize::from(call.method != "POST")).unwrap();
            (!matches!(subject, "wait" | "listInstances"))
                .then(|| format!("{} {subject}", call.method))
        };
        calls.filter_map(describe).collect()
    }

    /// Reserves a regional Address, as a user would.
    pub fn reserve(&self, name: &str, address: Value) {
        let address =
            objects::merged(json!({"addressType": "EXTERNAL", "networkTier": "PREMIUM"}), address);
        self.gce
            .compute()
            .put(&format!("projects/{PROJECT}/regions/{REGION}/addresses/{name}"), address);
    }
}
