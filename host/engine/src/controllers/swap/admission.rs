//! Decides whether an offered module may replace the serving one.

use std::collections::HashSet;
use std::sync::Arc;

use super::Tools;
use crate::controllers::shadow;
use crate::model::names;
use crate::modules::store::Standing;
use crate::modules::{Binding, Compiled, Module};

/// The most findings that a reason lists.
const LISTED: usize = 5;

pub struct Objection {
    pub standing: Standing,
    pub reason: String,
}

pub struct Admitted {
    pub module: Arc<Module>,
    /// What the operator's approval overrode. A fault on one of these is no news.
    pub overridden: HashSet<String>,
}

impl Objection {
    pub fn new(standing: Standing, reason: impl std::fmt::Display) -> Self {
        Self { standing, reason: crate::model::clip(&format!("{reason:#}"), 2000) }
    }
}

pub async fn admit(
    tools: &Tools,
    candidate: Compiled,
    binding: Result<Arc<Binding>, String>,
    serving: Option<&Arc<Module>>,
) -> Result<Admitted, Objection> {
    let name = candidate.description.name.clone();
    let binding = binding.map_err(|reason| Objection::new(Standing::Waiting, reason))?;
    let missing = binding.grant.shortfall(&candidate.asks);
    if !missing.is_empty() {
        let place = format!("the key {name} of the ConfigMap {}", names::GRANTS_CONFIG_MAP);
        let reason = format!(
            "it asks for more than its grant: {}. Grant that in {place}",
            missing.join(", ")
        );
        return Err(Objection::new(Standing::Waiting, reason));
    }

    let approved = tools.catalog.is_approved(&name, &candidate.digest);
    let module = Module::new(candidate, binding, approved);
    // With nothing to compare it with, the hold on each Service is the guard.
    let Some(serving) = serving else { return Ok(Admitted { module, overridden: HashSet::new() }) };
    let findings = match shadow::compare(&tools.context.world, serving, &module).await {
        Ok(findings) => findings,
        Err(_) if approved => Vec::new(),
        Err(cause) => {
            return Err(Objection::new(
                Standing::Waiting,
                format!("it could not be checked: {cause}"),
            ));
        }
    };
    if approved || findings.is_empty() {
        return Ok(Admitted {
            module,
            overridden: findings.into_iter().map(|finding| finding.about).collect(),
        });
    }
    let mut lines: Vec<_> =
        findings.iter().take(LISTED).map(|it| format!("{}: {}", it.about, it.text)).collect();
    lines
        .extend((findings.len() > LISTED).then(|| format!("and {} more", findings.len() - LISTED)));
    Err(Objection::new(Standing::Held, lines.join("; ")))
}

/// Decides whether a module with no built-in version may go with its ConfigMap.
pub fn admit_removal(tools: &Tools, name: &str, digest: &str) -> Result<(), Objection> {
    let served = tools
        .context
        .world
        .subjects_of(name)
        .iter()
        .filter(|subject| !subject.is_cluster())
        .count();
    let serves_nodes = tools.context.world.routing.default_module.as_deref() == Some(name);
    if (served == 0 && !serves_nodes) || tools.catalog.is_approved(name, digest) {
        return Ok(());
    }
    let nodes = if serves_nodes { " and the Nodes" } else { "" };
    Err(Objection::new(
        Standing::Held,
        format!("its ConfigMap is gone, but it still serves {served} Services{nodes}"),
    ))
}
