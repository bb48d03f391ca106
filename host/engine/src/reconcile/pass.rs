//! One call of a module's `reconcile`, for one group.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use super::gate::{Decided, Gate, MOST_MEMO_BYTES};
use super::member::{Member, may_set, refusal};
use super::{Decision, Subject, World, Writer, hold};
use crate::model::wit::{Change, Error, Outcome, Report};
use crate::model::{KUBELET_CONDITIONS, names};
use crate::modules::policy::PolicySet;
use crate::modules::{Module, Session};
use crate::sandbox::{self, Inventory};

/// For each of a report's events, conditions and annotations.
const MOST_REPORT_ITEMS: usize = 32;
const MOST_RESOURCE_BYTES: usize = 64 << 10;

/// How a pass ended for one subject.
pub struct Conclusion {
    pub member: Member,
    /// None if the module did not get as far as a proposal.
    pub decided: Option<Decided>,
    pub report: Report,
}

impl Conclusion {
    /// For a subject that the module's `reconcile` never saw.
    pub fn without_pass(subject: Subject, outcome: Outcome) -> Self {
        Self { member: Member::leaving(subject), decided: None, report: Report::new(outcome) }
    }

    pub fn changes(&self) -> &[Change] {
        self.decided.as_ref().map_or(&[], |decided| &decided.proposal.changes)
    }

    pub fn decision(&self) -> Option<&Decision> {
        self.decided.as_ref().map(|decided| &decided.decision)
    }

    /// What stopped the pass, unless that was a wait.
    pub fn failure(&self) -> Option<&Error> {
        match &self.report.outcome {
            Outcome::Stopped(Error::Wait(_)) | Outcome::Done | Outcome::NotMine => None,
            Outcome::Stopped(error) => Some(error),
        }
    }

    /// The message, if the module trapped or broke a rule.
    pub fn fault(&self) -> Option<&str> {
        let errors = self.member.refusal.iter().chain(self.failure());
        errors.filter(|error| matches!(error, Error::Bug(_))).map(Error::message).next()
    }
}

#[derive(Clone)]
pub struct Pass {
    pub world: Arc<World>,
    pub session: Session,
    pub policies: PolicySet,
    pub inventory: Option<Arc<Inventory>>,
    pub module_paused: bool,
    /// None for a preview.
    pub writer: Option<Arc<Writer>>,
}

impl Pass {
    /// Also tells whether a write got no answer, and so may still land.
    pub async fn run(&self, members: Vec<Member>) -> (Vec<Conclusion>, bool) {
        let mut with_blame = Vec::new();
        for member in members {
            let unedited_plan = self.unedited_plan(&member).await;
            with_blame.push((member, unedited_plan));
        }
        self.reconcile(with_blame).await
    }

    async fn unedited_plan(&self, member: &Member) -> Option<Vec<Change>> {
        let subject = hold::unedited(member, &self.session.module)?;
        let unedited =
            Member::prepare(&self.session, &self.world.routing, &self.policies, subject).await?;
        let preview = Self { writer: None, ..self.clone() };
        let conclusion = Box::pin(preview.reconcile(vec![(unedited, None)])).await.0.pop()?;
        Some(conclusion.decided?.proposal.changes)
    }

    async fn reconcile(
        &self,
        members: Vec<(Member, Option<Vec<Change>>)>,
    ) -> (Vec<Conclusion>, bool) {
        if members.is_empty() {
            return (Vec::new(), false);
        }
        let handed = members.iter().map(|(member, _)| self.hand_over(member)).collect();
        let gate = Arc::new(Gate {
            world: self.world.clone(),
            writer: self.writer.clone(),
            session: self.session.clone(),
            policies: self.policies.clone(),
            module_paused: self.module_paused,
            decided: Mutex::new(vec![None; members.len()]),
            members,
            unsettled_writes: AtomicUsize::new(0),
        });
        let mut access = self.session.reading();
        if let Some(cloud) = &mut access.cloud {
            cloud.inventory = self.inventory.clone();
            let mut namespaces =
                gate.members.iter().map(|(member, _)| &member.subject.key.namespace);
            cloud.namespace = namespaces
                .next()
                .filter(|&first| !first.is_empty() && namespaces.all(|other| other == first))
                .cloned();
            cloud.locks = self.writer.as_ref().map(|writer| writer.locks.clone());
            cloud.gate = Some(gate.clone());
        }
        let reports = self.session.guest().reconcile(access, handed).await;

        let gate = Arc::into_inner(gate).expect("the instance that shared it is gone");
        let count = gate.members.len();
        let reports = reports
            .and_then(|it| {
                if it.len() == count {
                    Ok(it)
                } else {
                    Err(broken("it did not report once for each member"))
                }
            })
            .unwrap_or_else(|error| vec![Report::new(Outcome::Stopped(error)); count]);
        let conclusions = gate.members.into_iter().zip(gate.decided.into_inner()).zip(reports);
        let conclusions = conclusions.map(|(((mut member, _), decided), report)| {
            if let Some(decided) = &decided {
                let mut objections = decided.objections.clone();
                objections.retain(|it| !member.diagnostics.contains(it));
                member.diagnostics.extend(objections);
                if decided.decision == Decision::Denied {
                    member.refusal = Some(refusal(&member.diagnostics));
                }
            }
            let report = checked(report, decided.as_ref(), &gate.session.module);
            Conclusion {
                member,
                decided,
                report: report.unwrap_or_else(|error| Report::new(Outcome::Stopped(error))),
            }
        });
        (conclusions.collect(), gate.unsettled_writes.load(Ordering::Relaxed) > 0)
    }

    fn hand_over(&self, member: &Member) -> sandbox::Member {
        let record = self.world.records.get(&member.subject.key);
        sandbox::Member {
            service: (!member.subject.is_cluster()).then(|| member.input.clone()),
            goal: member.goal.clone(),
            memo: record.as_ref().and_then(|record| record.memo.clone()),
            unfinished: record.is_some_and(|record| record.unfinished),
        }
    }
}

fn broken(rule: &str) -> Error {
    Error::Bug(format!("the module failed in reconcile: {rule}"))
}

fn checked(report: Report, decided: Option<&Decided>, module: &Module) -> Result<Report, Error> {
    match decided.map(|decided| &decided.decision) {
        Some(Decision::Unprepared(cause)) => return Err(Error::backoff(cause)),
        None if report.outcome == Outcome::Done => {
            return Err(broken("it reported done without a proposal"));
        }
        _ => {}
    }
    let undeclared = |key: &&String| {
        key.starts_with(names::PREFIX) || !module.description().writes_annotation(key)
    };
    if let Some(key) = report.annotations.iter().map(|(key, _)| key).find(undeclared) {
        return Err(broken(&format!("it may not write the annotation {key:?}")));
    }
    if let Some(condition) =
        report.conditions.iter().find(|it| !may_set(&module.description().conditions, &it.kind))
    {
        return Err(broken(&format!("it may not set the condition {:?}", condition.kind)));
    }
    let granted = |kind: &String| {
        module.binding.grant.node_conditions.contains(kind)
            && !KUBELET_CONDITIONS.contains(&kind.as_str())
    };
    if let Some(condition) =
        report.nodes.iter().flat_map(|node| &node.conditions).find(|it| !granted(&it.kind))
    {
        return Err(broken(&format!(
            "the grant does not allow the Node condition {:?}",
            condition.kind
        )));
    }
    let counts = [report.events.len(), report.conditions.len(), report.annotations.len()];
    if counts.iter().any(|&count| count > MOST_REPORT_ITEMS)
        || report.memo.as_ref().is_some_and(|memo| memo.len() > MOST_MEMO_BYTES)
        || report.resources.iter().flatten().map(|id| id.len() + 1).sum::<usize>()
            > MOST_RESOURCE_BYTES
    {
        return Err(broken("its report is too large"));
    }
    Ok(report)
}
