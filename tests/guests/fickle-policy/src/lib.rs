//! A policy that traps on Services with the label that its settings name.

use serde::Deserialize;
use wasm_ccm_sdk::policy::{Exposure, Policy, Review};
use wasm_ccm_sdk::{Ability, Description, Violation};

#[derive(Deserialize)]
pub struct Fickle {
    #[serde(default)]
    label: String,
}

wasm_ccm_sdk::export_policy!(Fickle);

impl Policy for Fickle {
    fn describe() -> Description {
        Description {
            name: "fickle",
            version: "1",
            abilities: vec![Ability::Validate],
            ..Description::default()
        }
    }

    fn validate(&self, review: &Review, _: &Exposure) -> Vec<Violation> {
        assert!(!review.service.labels.contains_key(&self.label), "tripped");
        Vec::new()
    }
}
