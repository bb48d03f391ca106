//! Says which namespaces may name a firewall, a reserved address or an existing load balancer.

use std::collections::BTreeMap;

use serde::Deserialize;
use wasm_ccm_sdk::policy::{Exposure, Policy, Review, check_namespace_patterns};
use wasm_ccm_sdk::{Ability, Description, Setting, Violation};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AllowedAnnotations {
    firewall: Vec<String>,
    address: Vec<String>,
    load_balancer: Vec<String>,
    annotations: BTreeMap<String, Vec<String>>,
}

wasm_ccm_sdk::export_policy!(AllowedAnnotations);

impl Policy for AllowedAnnotations {
    fn describe() -> Description {
        Description {
            name: "allowed-annotations",
            version: env!("CARGO_PKG_VERSION"),
            about: env!("CARGO_PKG_DESCRIPTION"),
            settings: vec![
                Setting { key: "firewall", meaning: "Namespaces that may name a firewall" },
                Setting {
                    key: "address",
                    meaning: "Namespaces that may name an address, also in spec.loadBalancerIP",
                },
                Setting {
                    key: "loadBalancer",
                    meaning: "Namespaces that may name an existing load balancer",
                },
                Setting {
                    key: "annotations",
                    meaning: "Further keys, each with the namespaces that may set it",
                },
            ],
            abilities: vec![Ability::Validate],
            ..Description::default()
        }
    }

    fn check(&self) -> Result<(), String> {
        let lists = [&self.firewall, &self.address, &self.load_balancer]
            .into_iter()
            .chain(self.annotations.values());
        check_namespace_patterns(lists.flatten())
    }

    fn validate(&self, review: &Review, _: &Exposure) -> Vec<Violation> {
        let service = &review.service;
        // What a policy has set is the operator's own choice.
        let is_users = |key: &str| {
            service.annotations.get(key).is_some_and(|it| !it.is_empty())
                && !review.mutated.iter().any(|it| it == key)
        };
        let references = review
            .references
            .iter()
            .filter(|(key, _)| is_users(key))
            .map(|(key, kind)| (key.as_str(), kind.as_str()));
        let by_field =
            service.load_balancer_ip.as_ref().map(|_| ("spec.loadBalancerIP", "address"));

        let named = references.chain(by_field).map(|(field, kind)| match kind {
            "firewall" => (field, "name a firewall", &self.firewall[..]),
            "address" => (field, "name an address", &self.address[..]),
            "load-balancer" => (field, "name a load balancer", &self.load_balancer[..]),
            _ => (field, "name a cloud resource", &[][..]),
        });
        let listed = self
            .annotations
            .iter()
            .filter(|(key, _)| is_users(key))
            .map(|(key, it)| (key.as_str(), "set this annotation", &it[..]));
        let violation = |(field, what, _)| {
            let reason = format!("the namespace {} may not {what}", service.namespace);
            Violation::new(field, reason, "remove it, or have the namespace allowed")
        };
        named
            .chain(listed)
            .filter(|(.., namespaces)| !review.is_in(namespaces))
            .map(violation)
            .collect()
    }
}
