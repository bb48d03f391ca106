//! What `serve` needs of each cloud.

use std::process::Command;

use serde_json::Value;
use wasm_ccm_tests::gce_stage::GceStage;
use wasm_ccm_tests::process::Process;
use wasm_ccm_tests::simulator::Server;
use wasm_ccm_tests::simulator::gce::ZONES;
use wasm_ccm_tests::stage::Stage;

pub trait Rig {
    fn stage(&self) -> &Stage;
    fn server(&self) -> &Server;
    /// Ours with its defaults, or the peer.
    fn spawn(&self, peer: Option<&str>) -> Process;
    fn writes(&self) -> usize;
    fn add_late_node(&self);
    fn fewest_backends(&self) -> usize;
}

fn fewest(resources: impl Iterator<Item = Value>, field: &str) -> usize {
    resources.filter_map(|resource| Some(resource[field].as_array()?.len())).min().unwrap_or(0)
}

impl Rig for Stage {
    fn stage(&self) -> &Stage {
        self
    }

    fn server(&self) -> &Server {
        &self.civo.server
    }

    fn spawn(&self, peer: Option<&str>) -> Process {
        let mut command = self.controller_command();
        if let Some(mut words) = peer.map(|peer| peer.split(' ')) {
            command = Command::new(words.next().unwrap());
            command
                .args(words)
                .env_clear()
                .envs(self.civo_variables())
                .arg("--kubeconfig")
                .arg(self.plane.kubeconfig("admin"));
        }
        Stage::spawn(self, command.arg("--cloud-provider=civo"))
    }

    fn writes(&self) -> usize {
        self.civo.server.writes().len()
    }

    fn add_late_node(&self) {
        self.add_node("late");
    }

    fn fewest_backends(&self) -> usize {
        fewest(self.civo.balancers().into_iter(), "backends")
    }
}

impl Rig for GceStage {
    fn stage(&self) -> &Stage {
        self
    }

    fn server(&self) -> &Server {
        &self.gce.server
    }

    fn spawn(&self, peer: Option<&str>) -> Process {
        match peer {
            Some(_) => self.start_googles(&[]),
            None => Stage::spawn(self, &mut self.command("run")),
        }
    }

    fn writes(&self) -> usize {
        GceStage::writes(self).len()
    }

    fn add_late_node(&self) {
        self.add_node("late", ZONES[0]);
    }

    fn fewest_backends(&self) -> usize {
        fewest(self.resources().into_values(), "instances")
    }
}
