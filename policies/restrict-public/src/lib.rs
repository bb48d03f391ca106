//! Denies a public load balancer that is open to every source.

use ipnet::IpNet;
use serde::Deserialize;
use wasm_ccm_sdk::policy::{Exposure, Policy, Review, check_namespace_patterns};
use wasm_ccm_sdk::{Ability, Description, Setting, Violation};

/// Leaving these out keeps nobody on the internet out.
const NOT_ON_THE_INTERNET: &str = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 \
    192.168.0.0/16 224.0.0.0/3";
const THE_INTERNET: &str = "0.0.0.0/0 2000::/3";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RestrictPublic {
    exempt_namespaces: Vec<String>,
}

wasm_ccm_sdk::export_policy!(RestrictPublic);

impl Policy for RestrictPublic {
    fn describe() -> Description {
        Description {
            name: "restrict-public",
            version: env!("CARGO_PKG_VERSION"),
            about: env!("CARGO_PKG_DESCRIPTION"),
            settings: vec![Setting {
                key: "exemptNamespaces",
                meaning: "Namespaces that may have one",
            }],
            abilities: vec![Ability::Validate],
            ..Description::default()
        }
    }

    fn check(&self) -> Result<(), String> {
        check_namespace_patterns(&self.exempt_namespaces)
    }

    fn validate(&self, review: &Review, Exposure { summary, .. }: &Exposure) -> Vec<Violation> {
        if !summary.public
            || !admits_everyone(&summary.source_ranges)
            || review.is_in(&self.exempt_namespaces)
        {
            return Vec::new();
        }
        let asked = review.service.admitted_sources(&mut Default::default());
        let (reason, remedy) = match admits_everyone(&asked) {
            true => (
                "",
                "restrict spec.loadBalancerSourceRanges where the cloud enforces them, make it internal, or have",
            ),
            false => (
                ", since this cloud does not enforce its source ranges",
                "make it internal where the cloud can, or have",
            ),
        };
        let reason = format!("the load balancer is public and open to every source{reason}");
        let remedy = format!("{remedy} the namespace {} exempted", review.service.namespace);
        vec![Violation::new("spec.loadBalancerSourceRanges", reason, remedy)]
    }
}

/// However the ranges are cut up.
fn admits_everyone(ranges: &[String]) -> bool {
    let all = ranges.iter().map(String::as_str).chain(NOT_ON_THE_INTERNET.split(' '));
    let merged = IpNet::aggregate(&all.filter_map(|range| range.parse().ok()).collect());
    THE_INTERNET
        .split(' ')
        .flat_map(str::parse::<IpNet>)
        .any(|internet| merged.iter().any(|it| it.contains(&internet)))
}
