//! Defaults or forces annotations, by namespace.

use std::collections::BTreeMap;

use serde::Deserialize;
use wasm_ccm_sdk::policy::{Policy, Review, check_namespace_patterns};
use wasm_ccm_sdk::{Ability, Description, Mutation, Setting};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Defaults {
    rules: Vec<Rule>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Rule {
    namespaces: Option<Vec<String>>,
    modules: Option<Vec<String>>,
    default: BTreeMap<String, Text>,
    /// A null value removes the annotation.
    force: BTreeMap<String, Option<Text>>,
}

/// People leave the quotes off `true` and numbers.
#[derive(Deserialize)]
#[serde(untagged, expecting = "an annotation's value is text, a whole number, true or false")]
enum Text {
    Quoted(String),
    Flag(bool),
    Number(i64),
}

impl Text {
    fn get(&self) -> String {
        match self {
            Self::Quoted(text) => text.clone(),
            Self::Flag(flag) => flag.to_string(),
            Self::Number(number) => number.to_string(),
        }
    }
}

wasm_ccm_sdk::export_policy!(Defaults);

impl Policy for Defaults {
    fn describe() -> Description {
        Description {
            name: "defaults",
            version: env!("CARGO_PKG_VERSION"),
            about: env!("CARGO_PKG_DESCRIPTION"),
            settings: vec![Setting {
                key: "rules",
                meaning: "Each has `default` and `force` annotations, and may be limited to `namespaces` and `modules`",
            }],
            abilities: vec![Ability::Mutate],
            ..Description::default()
        }
    }

    fn check(&self) -> Result<(), String> {
        check_namespace_patterns(
            self.rules.iter().flat_map(|rule| rule.namespaces.iter().flatten()),
        )
    }

    fn mutate(&self, review: &Review) -> Vec<Mutation> {
        let applies = |rule: &&Rule| {
            rule.namespaces.as_ref().is_none_or(|it| review.is_in(it))
                && rule.modules.as_ref().is_none_or(|it| it.contains(&review.module))
        };
        let mut mutations = Vec::new();
        for rule in self.rules.iter().filter(applies) {
            let defaults = rule.default.iter().map(|(key, value)| (key, Some(value), false));
            let forced = rule.force.iter().map(|(key, value)| (key, value.as_ref(), true));
            mutations.extend(defaults.chain(forced).map(|(key, value, forced)| Mutation {
                key: key.clone(),
                value: value.map(Text::get),
                forced,
            }));
        }
        mutations
    }
}
