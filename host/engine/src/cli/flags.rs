//! The flags of `run` and `plan`: upstream's as they are, and a few of our own.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{ArgAction, Args};

use super::network_flags::NetworkFlags;
use super::vendor_flags::VendorFlags;
use super::webhook_flags::WebhookFlags;
use crate::cloud::Environment;
use crate::cluster::client;
use crate::cluster::lease::Timing;
use crate::model::{Key, parse_go_bool};

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    /// A kubeconfig. Default: $KUBECONFIG, ~/.kube/config, then the pod's own account
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<std::ffi::OsString>,
    /// The kubeconfig's context to use
    #[arg(long)]
    context: Option<String>,
    /// The API server's URL, in place of the kubeconfig's
    #[arg(long, value_name = "URL")]
    master: Option<String>,
    /// The controller's own namespace, which holds modules, grants and records
    #[arg(long, short, default_value = "kube-system")]
    pub namespace: String,
}

impl ClusterFlags {
    /// Manifests pass `--kubeconfig=` and `--master=` for "not set".
    pub async fn config(&self) -> Result<kube::Config> {
        let kubeconfig = self.kubeconfig.as_ref().filter(|it| !it.is_empty()).map(PathBuf::from);
        let master = self.master.as_deref().filter(|it| !it.is_empty());
        client::load_config(kubeconfig.as_deref(), self.context.clone(), master).await
    }
}

#[derive(Args)]
pub struct SettingFlags {
    /// The vendor's configuration file, read as the module's grant says
    #[arg(long, value_name = "FILE")]
    cloud_config: Option<std::ffi::OsString>,
    /// A module's setting. `wasm-ccm explain` lists them
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = key_value)]
    pub overrides: Vec<(String, String)>,
}

impl SettingFlags {
    pub fn offline(&self) -> Environment {
        Environment {
            cloud_config: self.cloud_config.as_ref().filter(|it| !it.is_empty()).map(PathBuf::from),
            overrides: self.overrides.iter().cloned().collect(),
            ..Environment::default()
        }
    }
}

#[derive(Args)]
#[command(args_override_self = true)]
pub struct RunFlags {
    /// The module for Nodes and for Services with no class. Without it, only the classes
    /// wasm-ccm.dev/NAME are served
    #[arg(long, value_name = "NAME")]
    cloud_provider: Option<String>,
    #[command(flatten)]
    settings: SettingFlags,
    /// Which to run: *, service, cloud-node, cloud-node-lifecycle, route, nodeipam; -NAME turns one off
    #[arg(long, value_delimiter = ',', default_value = "*", allow_hyphen_values = true)]
    controllers: Vec<String>,
    /// Print what would change whenever that changes. Takes no Lease and cannot write
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true", default_value = "false", value_parser = go_bool)]
    pub dry_run: bool,
    /// From 4, log each cloud request
    #[arg(short = 'v', long = "v", default_value = "0", value_name = "LEVEL")]
    pub verbosity: u8,

    /// Passes at once, for each module
    #[arg(long, default_value = "128", help_heading = "Pace")]
    pub concurrent_service_syncs: NonZeroUsize,
    /// Nodes initialised at once
    #[arg(long, default_value = "16", help_heading = "Pace")]
    pub concurrent_node_syncs: NonZeroUsize,
    /// Nodes whose addresses are written at once; 0 is the same as --concurrent-node-syncs
    #[arg(long, default_value = "0", help_heading = "Pace")]
    pub concurrent_node_status_updates: usize,
    /// Requests a second to the API server
    #[arg(long, default_value = "1000", help_heading = "Pace")]
    pub kube_api_qps: f64,
    /// Requests to the API server before --kube-api-qps applies
    #[arg(long, default_value = "2000", help_heading = "Pace")]
    pub kube_api_burst: NonZeroU32,
    /// How often Nodes that are not ready are looked up in the cloud
    #[arg(long, default_value = "5s", value_parser = duration, help_heading = "Pace")]
    pub node_monitor_period: Duration,
    /// How often Nodes' addresses are refreshed
    #[arg(long, default_value = "5m", value_parser = duration, help_heading = "Pace")]
    pub node_status_update_frequency: Duration,
    /// How often every load balancer is checked against the cloud
    #[arg(long, default_value = "5m", value_parser = duration, help_heading = "Pace")]
    pub drift_interval: Duration,
    /// The first delay after a failed pass. It doubles, up to 5 minutes
    #[arg(long, default_value = "5s", value_parser = duration, help_heading = "Pace")]
    pub retry_delay: Duration,
    /// How long a cloud request may take
    #[arg(long, default_value = "30s", value_parser = duration, help_heading = "Pace")]
    pub cloud_timeout: Duration,
    /// The CPU time that one call of a module may use
    #[arg(long, default_value = super::offline::CPU_LIMIT, value_parser = duration, help_heading = "Pace")]
    pub module_cpu_limit: Duration,

    #[command(flatten)]
    pub election: ElectionFlags,
    #[command(flatten)]
    pub cluster: ClusterFlags,
    #[command(flatten)]
    pub network: NetworkFlags,
    #[command(flatten)]
    pub webhook: WebhookFlags,
    #[arg(skip)]
    pub vendor: VendorFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Leader election")]
pub struct ElectionFlags {
    /// Act only while holding the Lease
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true", default_value = "true", value_parser = go_bool)]
    leader_elect: bool,
    /// How long others wait for a Lease that is not renewed
    #[arg(long, default_value = "15s", value_parser = duration)]
    leader_elect_lease_duration: Duration,
    /// How long the leader goes on without a renewal
    #[arg(long, default_value = "10s", value_parser = duration)]
    leader_elect_renew_deadline: Duration,
    /// The pause between tries
    #[arg(long, default_value = "2s", value_parser = duration)]
    leader_elect_retry_period: Duration,
    #[arg(long, default_value = "leases", value_parser = ["leases"], hide = true)]
    leader_elect_resource_lock: String,
    /// Default: cloud-controller-manager, or wasm-ccm without --cloud-provider
    #[arg(long)]
    leader_elect_resource_name: Option<String>,
    /// The Lease's namespace
    #[arg(long, default_value = "kube-system")]
    leader_elect_resource_namespace: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Controller {
    Service,
    Node,
    NodeLifecycle,
    Route,
    PodCidrs,
}

/// Each controller with its two names.
const CONTROLLERS: [([&str; 2], Controller); 5] = [
    (["service", "service-lb-controller"], Controller::Service),
    (["cloud-node", "cloud-node-controller"], Controller::Node),
    (["cloud-node-lifecycle", "cloud-node-lifecycle-controller"], Controller::NodeLifecycle),
    (["route", "node-route-controller"], Controller::Route),
    (["nodeipam", "node-ipam-controller"], Controller::PodCidrs),
];

impl RunFlags {
    pub fn default_module(&self) -> Option<String> {
        self.cloud_provider.clone().filter(|name| !name.is_empty())
    }

    pub fn environment(&self, client: &kube::Client) -> Result<Environment> {
        let controllers = self.controllers()?;
        let mut flags = self.vendor.switches.clone();
        flags.insert("cluster-name".to_owned(), self.network.cluster_name.clone());
        flags.insert(
            "serves-services".to_owned(),
            controllers.contains(&Controller::Service).to_string(),
        );
        let route_cidrs =
            self.network.route_cidrs()?.filter(|_| controllers.contains(&Controller::Route));
        Ok(Environment {
            flags,
            node_flags: route_cidrs
                .map(|cidrs| ("route-cidrs".to_owned(), cidrs))
                .into_iter()
                .collect(),
            default_module: self.default_module(),
            client: Some(client.clone()),
            cloud_timeout: self.cloud_timeout,
            ..self.settings.offline()
        })
    }

    pub fn controllers(&self) -> Result<Vec<Controller>> {
        for name in self.controllers.iter().map(|item| item.trim_start_matches('-')) {
            let is_known = name == "*"
                || CONTROLLERS.iter().any(|(names, _)| names.contains(&name))
                || self.vendor.unused_controllers.contains(&name);
            ensure!(
                is_known,
                "--controllers: {name:?} is not one of {}",
                CONTROLLERS.map(|it| it.0[0]).join(", ")
            );
        }
        let is_on = |names: &[&str; 2]| {
            let first_mention =
                self.controllers.iter().find(|item| names.contains(&item.trim_start_matches('-')));
            first_mention.map_or(self.controllers.iter().any(|item| item == "*"), |item| {
                !item.starts_with('-')
            })
        };
        Ok(CONTROLLERS
            .iter()
            .filter(|(names, _)| is_on(names))
            .map(|(_, controller)| *controller)
            .collect())
    }

    /// None if election is off.
    pub fn lease(&self) -> Result<Option<(Key, Timing)>> {
        let flags = &self.election;
        let timing = Timing {
            lease_duration: flags.leader_elect_lease_duration,
            renew_deadline: flags.leader_elect_renew_deadline,
            retry_period: flags.leader_elect_retry_period,
        };
        ensure!(
            timing.retry_period < timing.renew_deadline
                && timing.renew_deadline < timing.lease_duration,
            "the leader election's retry period, renew deadline and lease duration must each be longer than the last"
        );
        // The vendor's Lease keeps its controller and ours from acting together.
        let default =
            if self.default_module().is_some() { "cloud-controller-manager" } else { "wasm-ccm" };
        let name = flags.leader_elect_resource_name.as_deref().unwrap_or(default);
        Ok(flags
            .leader_elect
            .then(|| (Key::new(&flags.leader_elect_resource_namespace, name), timing)))
    }
}

pub fn go_bool(text: &str) -> Result<bool> {
    parse_go_bool(text).context("expected true or false")
}

pub fn duration(text: &str) -> Result<Duration> {
    let parsed = humantime::parse_duration(text).ok().filter(|duration| !duration.is_zero());
    parsed.context("expected a positive duration such as 500ms, 30s or 1m0s")
}

fn key_value(text: &str) -> Result<(String, String)> {
    let (key, value) = text.split_once('=').context("expected KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}
