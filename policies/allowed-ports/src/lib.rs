//! Denies a load balancer that listens on other ports than the allowed ones.

use std::ops::RangeInclusive;

use serde::Deserialize;
use wasm_ccm_sdk::policy::{Exposure, Policy, Review, check_namespace_patterns};
use wasm_ccm_sdk::{Ability, Description, Listener, Setting, Violation};

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AllowedPorts {
    ports: Vec<Entry>,
    public_only: bool,
    exempt_namespaces: Vec<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a port is a number, or text such as 8000-8099 or 53/UDP")]
enum Entry {
    Number(u16),
    Text(String),
}

impl Default for AllowedPorts {
    fn default() -> Self {
        Self {
            ports: vec![Entry::Number(80), Entry::Number(443)],
            public_only: false,
            exempt_namespaces: Vec::new(),
        }
    }
}

wasm_ccm_sdk::export_policy!(AllowedPorts);

impl Policy for AllowedPorts {
    fn describe() -> Description {
        Description {
            name: "allowed-ports",
            version: env!("CARGO_PKG_VERSION"),
            about: env!("CARGO_PKG_DESCRIPTION"),
            settings: vec![
                Setting {
                    key: "ports",
                    meaning: "Such as 443, 8000-8099 or 53/UDP. Default: 80 and 443",
                },
                Setting { key: "publicOnly", meaning: "Spares internal load balancers" },
                Setting { key: "exemptNamespaces", meaning: "Namespaces that may use any port" },
            ],
            abilities: vec![Ability::Validate],
            ..Description::default()
        }
    }

    fn check(&self) -> Result<(), String> {
        if let Some(entry) = self.ports.iter().find(|entry| entry.parse().is_none()) {
            return Err(format!(
                "ports: {:?} is not of the form 443, 8000-8099 or 53/UDP",
                entry.show()
            ));
        }
        check_namespace_patterns(&self.exempt_namespaces)
    }

    fn validate(&self, review: &Review, Exposure { summary, .. }: &Exposure) -> Vec<Violation> {
        if (self.public_only && !summary.public) || review.is_in(&self.exempt_namespaces) {
            return Vec::new();
        }
        let allowed: Vec<_> = self.ports.iter().map(Entry::show).collect();
        let violation = |listener: &Listener| {
            let reason =
                format!("the port {}/{} is not allowed", listener.port, listener.protocol.as_str());
            Violation::new("spec.ports", reason, format!("use one of [{}]", allowed.join(", ")))
        };
        summary
            .listeners
            .iter()
            .filter(|it| !self.ports.iter().any(|entry| entry.allows(it)))
            .map(violation)
            .collect()
    }
}

impl Entry {
    /// The ports, and their protocol if only one is meant.
    fn parse(&self) -> Option<(RangeInclusive<u16>, Option<String>)> {
        let text = self.show().to_ascii_uppercase();
        let (ports, protocol) = text
            .split_once('/')
            .map_or((&*text, None), |(ports, protocol)| (ports, Some(protocol)));
        let (first, last) = ports.split_once('-').unwrap_or((ports, ports));
        let ports = first.parse().ok()?..=last.parse().ok()?;
        let is_valid =
            !ports.is_empty() && protocol.is_none_or(|it| matches!(it, "TCP" | "UDP" | "SCTP"));
        is_valid.then(|| (ports, protocol.map(str::to_owned)))
    }

    fn allows(&self, listener: &Listener) -> bool {
        self.parse().is_some_and(|(ports, protocol)| {
            ports.contains(&listener.port)
                && protocol.is_none_or(|it| it == listener.protocol.as_str())
        })
    }

    fn show(&self) -> String {
        match self {
            Self::Number(port) => port.to_string(),
            Self::Text(text) => text.clone(),
        }
    }
}
