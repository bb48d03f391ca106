//! Runs a candidate over everything that it would serve, unable to write, and lists the harm
//! that it would do and the serving module does not.

use std::collections::HashSet;
use std::sync::Arc;

use tokio::time::Instant;

use crate::model::wit::{Change, Error, Impact, Ingress, Outcome, Presence, Verb};
use crate::model::{Ability, Key};
use crate::modules::Module;
use crate::reconcile::{Conclusion, Subject, World, preview};

/// What a finding about all Nodes is about.
pub const NODES: &str = "Nodes";

/// One thing that stands against a candidate.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Finding {
    /// A Service, a Node, or the module itself.
    pub about: String,
    kind: Kind,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Fault,
    Refusal,
    Disowning,
    Harm,
}

impl Finding {
    /// Two modules word a fault or a refusal differently, but plan a change alike.
    fn identity(&self) -> (&str, Kind, &str) {
        (&self.about, self.kind, if self.kind == Kind::Harm { &self.text } else { "" })
    }
}

/// An error means that the cloud could not be read, so nothing is proved either way.
pub async fn compare(
    world: &Arc<World>,
    serving: &Arc<Module>,
    candidate: &Arc<Module>,
) -> Result<Vec<Finding>, String> {
    let mut subjects = world.subjects_of(serving.name());
    let has_cluster_subject =
        [serving, candidate].iter().any(|module| module.description().can(Ability::Cluster));
    subjects.retain(|subject| has_cluster_subject || !subject.is_cluster());
    let mut findings = examine(world, candidate, subjects.clone()).await?;
    if !findings.is_empty() {
        let named: HashSet<_> = findings.iter().map(|finding| finding.about.clone()).collect();
        let subjects = subjects
            .into_iter()
            .filter(|subject| named.contains(&subject.key.to_string()))
            .collect();
        let excused = examine(world, serving, subjects).await?;
        let excused: HashSet<_> = excused.iter().map(Finding::identity).collect();
        findings.retain(|finding| !excused.contains(&finding.identity()));
    }
    if serving.description().can(Ability::Instances)
        && !candidate.description().can(Ability::Instances)
    {
        findings.push(Finding {
            about: NODES.to_owned(),
            kind: Kind::Disowning,
            text: "it does not know instances".to_owned(),
        });
    }
    Ok(findings)
}

/// Whether the module gets through a preview of this subject, or of the Nodes, without a fault.
pub async fn copes_with(world: &Arc<World>, module: &Arc<Module>, subject: Option<&Key>) -> bool {
    let Some(key) = subject else {
        return examine_nodes(world, module)
            .await
            .iter()
            .all(|finding| finding.kind != Kind::Fault);
    };
    let conclusions = preview(world, module, None, vec![world.subject(key)]).await;
    conclusions
        .is_ok_and(|conclusions| conclusions.iter().all(|conclusion| conclusion.fault().is_none()))
}

async fn examine(
    world: &Arc<World>,
    module: &Arc<Module>,
    subjects: Vec<Subject>,
) -> Result<Vec<Finding>, String> {
    let services = async {
        let inventory = module.inventory(&world.caches, Instant::now()).await?;
        preview(world, module, inventory, subjects).await
    };
    let (conclusions, mut findings) = tokio::join!(services, examine_nodes(world, module));
    let conclusions = match conclusions {
        Ok(conclusions) => conclusions,
        Err(Error::Bug(text)) => {
            return Ok(vec![Finding { about: module.name().to_owned(), kind: Kind::Fault, text }]);
        }
        Err(error) => return Err(error.message().to_owned()),
    };
    for conclusion in &conclusions {
        let about = conclusion.member.subject.key.to_string();
        if let Some(Error::Backoff(delay)) = conclusion.failure() {
            return Err(format!("{about}: {}", delay.message));
        }
        findings.extend(harms(conclusion).into_iter().map(|(kind, text)| Finding {
            about: about.clone(),
            kind,
            text,
        }));
    }
    Ok(findings)
}

fn harms(conclusion: &Conclusion) -> Vec<(Kind, String)> {
    if let Some(fault) = conclusion.fault() {
        return vec![(Kind::Fault, fault.to_owned())];
    }
    if conclusion.report.outcome == Outcome::NotMine {
        return vec![(Kind::Disowning, "it would no longer be served".to_owned())];
    }
    let refusal = conclusion.member.refusal.as_ref().or(conclusion.failure());
    let mut harms = Vec::from_iter(
        refusal.map(|it| (Kind::Refusal, format!("it would be refused: {}", it.message()))),
    );
    let subject = &conclusion.member.subject;
    if subject.is_cluster() {
        // Following the Nodes is never held, but a swap that takes routes or members away is.
        let removes = |change: &&Change| {
            change.verb == Verb::Delete || change.fields.iter().any(|field| field.after.is_none())
        };
        harms.extend(
            conclusion
                .changes()
                .iter()
                .filter(removes)
                .map(|it| (Kind::Harm, format!("disruptive: {}", it.line()))),
        );
    }
    let Some(service) = subject.staying_service() else { return harms };

    let disruptive =
        conclusion.changes().iter().filter(|change| change.impact == Impact::Disruptive);
    harms.extend(disruptive.map(|change| (Kind::Harm, format!("disruptive: {}", change.line()))));
    if let Some(reported) = &conclusion.report.ingress {
        let lost =
            addresses(&service.ingress).filter(|&had| !addresses(reported).any(|kept| kept == had));
        harms.extend(lost.map(|address| (Kind::Harm, format!("its status would lose {address}"))));
    }
    harms
}

fn addresses(ingress: &[Ingress]) -> impl Iterator<Item = &String> {
    ingress.iter().flat_map(|item| item.ip.iter().chain(&item.hostname))
}

async fn examine_nodes(world: &World, module: &Arc<Module>) -> Vec<Finding> {
    let nodes = world.caches.nodes.values();
    let serves_nodes = world.routing.default_module.as_deref() == Some(module.name());
    if nodes.is_empty() || !serves_nodes || !module.description().can(Ability::Instances) {
        return Vec::new();
    }
    let finding = |about: String, kind, text: &str| Finding { about, kind, text: text.to_owned() };
    let answers = match module.instances(&world.caches, &nodes).await {
        Ok(answers) => answers,
        Err(Error::Bug(text)) => return vec![finding(NODES.to_owned(), Kind::Fault, &text)],
        // Load balancers can be served while instances cannot be listed, so this holds a
        // candidate only if the serving module does better.
        Err(error) => return vec![finding(NODES.to_owned(), Kind::Refusal, error.message())],
    };
    let findings = nodes.iter().zip(answers).filter_map(|(node, presence)| {
        let about = format!("Node {}", node.name);
        match presence {
            Presence::Present(_) => None,
            Presence::Absent => Some(finding(about, Kind::Harm, "its machine would count as gone")),
            Presence::Unknown(reason) => Some(finding(about, Kind::Disowning, &reason)),
        }
    });
    findings.collect()
}
