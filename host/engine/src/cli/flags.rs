//! The flags of `run` and `plan`: upstream's as they are, and a few of our own.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

use crate::cloud::Environment;
use crate::cluster::client;
use crate::cluster::lease::Timing;
use crate::model::{Key, parse_go_bool};
use crate::reconcile::Routing;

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
    /// Which to run: *, service, cloud-node, cloud-node-lifecycle; -NAME turns one off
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
    pub unused: UnusedFlags,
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
}

/// Each controller's two names. Those without one here are accepted and skipped.
const CONTROLLERS: [([&str; 2], Option<Controller>); 5] = [
    (["service", "service-lb-controller"], Some(Controller::Service)),
    (["cloud-node", "cloud-node-controller"], Some(Controller::Node)),
    (["cloud-node-lifecycle", "cloud-node-lifecycle-controller"], Some(Controller::NodeLifecycle)),
    (["route", "node-route-controller"], None),
    (["nodeipam", "node-ipam-controller"], None),
];

impl RunFlags {
    pub fn routing(&self) -> Routing {
        Routing { default_module: self.cloud_provider.clone().filter(|name| !name.is_empty()) }
    }

    pub fn environment(&self, client: &kube::Client) -> Environment {
        Environment {
            client: Some(client.clone()),
            cloud_timeout: self.cloud_timeout,
            ..self.settings.offline()
        }
    }

    pub fn controllers(&self) -> Result<Vec<Controller>> {
        for item in self.controllers.iter().filter(|item| *item != "*") {
            let name = item.trim_start_matches('-');
            match CONTROLLERS.iter().find(|(names, _)| names.contains(&name)) {
                None => bail!(
                    "--controllers: {name:?} is not one of {}",
                    CONTROLLERS.map(|it| it.0[0]).join(", ")
                ),
                Some((_, None)) if name == item => {
                    tracing::warn!("the controller {name} is not supported, and is skipped")
                }
                Some(_) => {}
            }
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
            .filter_map(|(_, controller)| *controller)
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
        let default = if self.routing().default_module.is_some() {
            "cloud-controller-manager"
        } else {
            "wasm-ccm"
        };
        let name = flags.leader_elect_resource_name.as_deref().unwrap_or(default);
        Ok(flags
            .leader_elect
            .then(|| (Key::new(&flags.leader_elect_resource_namespace, name), timing)))
    }
}

/// The upstream flags that were given and that change nothing here.
pub struct UnusedFlags(pub Vec<&'static str>);

const UNUSED_SWITCHES: &str = "add-dir-header allocate-node-cidrs allow-untagged-cloud alsologtostderr \
    authentication-skip-lookup authentication-tolerate-lookup-failure configure-cloud-routes \
    contention-profiling disable-http2-serving enable-leader-migration logtostderr one-output \
    permit-address-sharing permit-port-sharing profiling skip-headers skip-log-headers \
    use-service-account-credentials";
const UNUSED_VALUES: &str = "address authentication-kubeconfig authentication-token-webhook-cache-ttl \
    authorization-always-allow-paths authorization-kubeconfig authorization-webhook-cache-authorized-ttl \
    authorization-webhook-cache-unauthorized-ttl bind-address cert-dir cidr-allocator-type client-ca-file \
    cluster-cidr cluster-name controller-start-interval external-cloud-volume-plugin feature-gates \
    http2-max-streams-per-connection kube-api-content-type leader-migration-config log-dir log-file \
    log-file-max-size log-flush-frequency logging-format min-resync-period node-sync-period port \
    requestheader-allowed-names requestheader-client-ca-file requestheader-extra-headers-prefix \
    requestheader-group-headers requestheader-uid-headers requestheader-username-headers \
    route-reconciliation-period secure-port stderrthreshold tls-cert-file tls-cipher-suites \
    tls-min-version tls-private-key-file tls-sni-cert-key vmodule webhook-bind-address webhook-cert-dir \
    webhook-secure-port webhook-tls-cert-file webhook-tls-private-key-file webhooks";

impl Args for UnusedFlags {
    fn augment_args(command: Command) -> Command {
        let flag = |name| Arg::new(name).long(name).hide(true).action(ArgAction::Append);
        let switch = |name| {
            flag(name)
                .num_args(0..=1)
                .require_equals(true)
                .default_missing_value("true")
                .value_parser(go_bool)
        };
        command
            .args(UNUSED_SWITCHES.split(' ').map(switch))
            .args(UNUSED_VALUES.split(' ').map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for UnusedFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let names = UNUSED_SWITCHES.split(' ').chain(UNUSED_VALUES.split(' '));
        Ok(Self(names.filter(|name| matches.contains_id(name)).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

fn go_bool(text: &str) -> Result<bool> {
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
