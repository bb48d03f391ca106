//! Flags that are not the host's own: upstream's that change nothing here, and those of the
//! vendors whose modules are built in.

use clap::{Arg, ArgAction, ArgMatches, Command};

use super::flags::go_bool;
use crate::model::Pairs;
use crate::modules::BuiltIn;

const UNUSED_SWITCHES: &str = "add-dir-header allow-untagged-cloud alsologtostderr \
    authentication-skip-lookup authentication-tolerate-lookup-failure contention-profiling \
    disable-http2-serving enable-leader-migration logtostderr one-output permit-address-sharing \
    permit-port-sharing profiling skip-headers skip-log-headers use-service-account-credentials";
const UNUSED_VALUES: &str = "address authentication-kubeconfig authentication-token-webhook-cache-ttl \
    authorization-always-allow-paths authorization-kubeconfig authorization-webhook-cache-authorized-ttl \
    authorization-webhook-cache-unauthorized-ttl bind-address cert-dir client-ca-file \
    controller-start-interval external-cloud-volume-plugin feature-gates \
    http2-max-streams-per-connection kube-api-content-type leader-migration-config log-dir log-file \
    log-file-max-size log-flush-frequency logging-format min-resync-period node-sync-period port \
    requestheader-allowed-names requestheader-client-ca-file requestheader-extra-headers-prefix \
    requestheader-group-headers requestheader-uid-headers requestheader-username-headers \
    route-reconciliation-period secure-port stderrthreshold tls-cert-file tls-cipher-suites \
    tls-min-version tls-private-key-file tls-sni-cert-key vmodule webhook-cert-dir webhooks";

#[derive(Default)]
pub struct VendorFlags {
    /// The modules' switches that were given. Grants take them as sources.
    pub switches: Pairs,
    /// The flags that were given and have no effect.
    pub unused: Vec<&'static str>,
    pub unused_controllers: Vec<&'static str>,
}

fn unused_switches(built_in: &[BuiltIn]) -> impl Iterator<Item = &'static str> {
    UNUSED_SWITCHES
        .split(' ')
        .chain(built_in.iter().flat_map(|module| module.unused_switches).copied())
}

fn switches(built_in: &[BuiltIn]) -> impl Iterator<Item = &'static str> {
    built_in.iter().flat_map(|module| module.switches).copied()
}

impl VendorFlags {
    pub fn declare(command: Command, built_in: &[BuiltIn]) -> Command {
        let flag = |name| Arg::new(name).long(name).hide(true).action(ArgAction::Append);
        let switch = |name| {
            flag(name)
                .num_args(0..=1)
                .require_equals(true)
                .default_missing_value("true")
                .value_parser(go_bool)
        };
        command
            .args(switches(built_in).chain(unused_switches(built_in)).map(switch))
            .args(UNUSED_VALUES.split(' ').map(flag))
    }

    pub fn read(matches: &ArgMatches, built_in: &[BuiltIn]) -> Self {
        let given = |name: &str| {
            Some((name.to_owned(), matches.get_many::<bool>(name)?.next_back()?.to_string()))
        };
        Self {
            switches: switches(built_in).filter_map(given).collect(),
            unused: unused_switches(built_in)
                .chain(UNUSED_VALUES.split(' '))
                .filter(|name| matches.contains_id(name))
                .collect(),
            unused_controllers: built_in
                .iter()
                .flat_map(|module| module.unused_controllers)
                .copied()
                .collect(),
        }
    }
}
