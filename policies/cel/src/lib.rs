//! Rules as CEL expressions, so that a new rule needs no compiler.

use std::collections::HashMap;
use std::sync::Arc;

use cel::parser::{Expression, PrattParser};
use cel::{Context, Env, ParseErrors, Value};
use serde::Deserialize;
use serde_json::json;
use wasm_ccm_sdk::policy::{Exposure, Policy, Review};
use wasm_ccm_sdk::{Ability, Description, Listener, Setting, Violation};

const VARIABLES: [&str; 5] = ["service", "namespaceLabels", "module", "summary", "spec"];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cel {
    rules: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    expression: String,
    message: Option<String>,
    remedy: Option<String>,
}

impl Rule {
    /// Each call parses anew, and the default parser takes over a millisecond to warm up.
    fn parse(&self) -> Result<Expression, ParseErrors> {
        PrattParser::new().parse(&self.expression)
    }
}

wasm_ccm_sdk::export_policy!(Cel);

impl Policy for Cel {
    fn describe() -> Description {
        Description {
            name: "cel",
            version: env!("CARGO_PKG_VERSION"),
            about: env!("CARGO_PKG_DESCRIPTION"),
            settings: vec![Setting {
                key: "rules",
                meaning: "Each has an `expression` that must be true, and may have a `message` and a `remedy`",
            }],
            abilities: vec![Ability::Validate],
            ..Description::default()
        }
    }

    fn check(&self) -> Result<(), String> {
        for (index, rule) in self.rules.iter().enumerate() {
            let program = rule.parse().map_err(|cause| format!("rules[{index}]: {cause}"))?;
            // The variable of a macro, such as the `p` of `all(p, …)`, is listed too.
            let is_bound = |name: &str| {
                rule.expression.replace(char::is_whitespace, "").contains(&format!("({name},"))
            };
            let is_type = |name: &str| {
                ["int", "uint", "double", "bool", "string", "bytes", "list", "map", "type"]
                    .contains(&name)
            };
            let references = program.references();
            let mut names = references.variables().into_iter();
            if let Some(name) = names.find(|name| {
                !(VARIABLES.contains(name)
                    || name.starts_with('@')
                    || is_bound(name)
                    || is_type(name))
            }) {
                return Err(format!(
                    "rules[{index}]: {name} is not one of {}",
                    VARIABLES.join(", ")
                ));
            }
        }
        Ok(())
    }

    fn validate(&self, review: &Review, exposure: &Exposure) -> Vec<Violation> {
        if self.rules.is_empty() {
            return Vec::new();
        }
        let programs: Vec<_> =
            self.rules.iter().map(|rule| rule.parse().expect("it was checked")).collect();
        let mut context = Context::with_env(Arc::new(Env::stdlib()));
        for name in VARIABLES
            .into_iter()
            .filter(|name| programs.iter().any(|program| program.references().has_variable(name)))
        {
            context.add_variable_from_value(name, to_cel(variable(name, review, exposure)));
        }
        let judge = |(rule, program): (&Rule, &Expression)| {
            let reason = rule
                .message
                .clone()
                .unwrap_or_else(|| format!("it fails the rule {}", rule.expression.trim()));
            // A rule that cannot be evaluated must not let everything through.
            let reason = match Value::resolve(program, &context) {
                Ok(Value::Bool(true)) => return None,
                Ok(Value::Bool(false)) => reason,
                Ok(_) => format!("{reason} (the rule gave neither true nor false)"),
                Err(cause) => format!("{reason} (the rule could not be evaluated: {cause})"),
            };
            Some(Violation::new(
                "spec",
                reason,
                rule.remedy.as_deref().unwrap_or("change the Service, or have the rule changed"),
            ))
        };
        self.rules.iter().zip(&programs).filter_map(judge).collect()
    }
}

fn variable(
    name: &str,
    review: &Review,
    Exposure { summary, spec }: &Exposure,
) -> serde_json::Value {
    let service = &review.service;
    let ports = |listeners: &[Listener]| {
        listeners
            .iter()
            .map(|it| json!({"port": it.port, "protocol": it.protocol.as_str()}))
            .collect::<Vec<_>>()
    };
    match name {
        "service" => json!({
            "name": service.name,
            "namespace": service.namespace,
            "labels": service.labels,
            "annotations": service.annotations,
            "ports": ports(&service.listeners()),
            "loadBalancerClass": service.class.as_deref().unwrap_or_default(),
            "loadBalancerIP": service.load_balancer_ip.as_deref().unwrap_or_default(),
            "externalTrafficPolicy": if service.local_traffic { "Local" } else { "Cluster" },
        }),
        "namespaceLabels" => json!(review.namespace_labels),
        "module" => json!(review.module),
        "summary" => {
            json!({"public": summary.public, "ports": ports(&summary.listeners), "sourceRanges": summary.source_ranges})
        }
        _ => serde_json::from_str(&spec()).expect("a spec is JSON"),
    }
}

/// Whole numbers become `int`, which is what a literal such as `443` is.
fn to_cel(json: serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => flag.into(),
        Json::Number(number) => {
            number.as_i64().map_or_else(|| number.as_f64().unwrap_or_default().into(), Value::Int)
        }
        Json::String(text) => text.into(),
        Json::Array(items) => items.into_iter().map(to_cel).collect::<Vec<_>>().into(),
        Json::Object(fields) => fields
            .into_iter()
            .map(|(key, value)| (key, to_cel(value)))
            .collect::<HashMap<_, _>>()
            .into(),
    }
}
