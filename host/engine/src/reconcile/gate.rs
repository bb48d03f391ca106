//! Stands between a module's plan and its writes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};
use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use parking_lot::Mutex;

use super::member::Member;
use super::screening::Screening;
use super::{World, Writer, hold};
use crate::cluster::service_writes;
use crate::model::wit::{Change, Diagnostic, Goal, Impact, Proposal, Severity, Verb};
use crate::model::{Record, Service};
use crate::modules::policy::PolicySet;
use crate::modules::{Module, Session};
use crate::sandbox;

pub const MOST_MEMO_BYTES: usize = 16 << 10;

#[derive(Debug, Clone, PartialEq)]
pub enum Decision {
    /// In a preview: it would be.
    Accepted,
    /// Until this digest is approved.
    Held(String),
    Paused,
    /// By a policy, now that the cloud has shown what would be exposed.
    Denied,
    /// The record or the finalizer could not be stored.
    Unprepared(String),
}

#[derive(Clone)]
pub struct Decided {
    pub proposal: Proposal,
    pub decision: Decision,
    /// What policies say of the proposal's own summary.
    pub objections: Vec<Diagnostic>,
}

pub struct Gate {
    pub world: Arc<World>,
    /// Without it the gate declines everything.
    pub writer: Option<Arc<Writer>>,
    pub session: Session,
    pub policies: PolicySet,
    pub module_paused: bool,
    /// Each member, with the plan of its unedited input where the blame is in doubt.
    pub members: Vec<(Member, Option<Vec<Change>>)>,
    pub decided: Mutex<Vec<Option<Decided>>>,
    pub unsettled_writes: AtomicUsize,
}

impl sandbox::Gate for Gate {
    fn decide(&self, proposals: Vec<Proposal>) -> BoxFuture<'_, Result<Vec<bool>, String>> {
        async move {
            self.check(&proposals)?;
            let all = join_all(proposals.into_iter().map(|proposal| self.judge(proposal))).await;
            let answers = all
                .iter()
                .map(|it| self.writer.is_some() && it.decision == Decision::Accepted)
                .collect();
            let mut decided = self.decided.lock();
            for one in all {
                let index = one.proposal.member as usize;
                decided[index] = Some(one);
            }
            Ok(answers)
        }
        .boxed()
    }

    fn wake_cluster(&self) {
        self.writer.iter().for_each(|writer| {
            drop(writer.cluster_wakes.send(self.session.module.name().to_owned()))
        });
    }

    fn write_began(&self) {
        self.unsettled_writes.fetch_add(1, Ordering::Relaxed);
    }

    fn write_settled(&self) {
        self.unsettled_writes.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Gate {
    fn check(&self, proposals: &[Proposal]) -> Result<(), String> {
        let mut unproposed: Vec<_> = self.members.iter().map(|(member, _)| Some(member)).collect();
        for proposal in proposals {
            let member = unproposed.get_mut(proposal.member as usize).and_then(Option::take);
            let member =
                member.ok_or("it proposed for something that is not a member, or twice for one")?;
            if member.goal == Goal::FollowNodes && !proposal.changes.iter().all(is_membership) {
                return Err(
                    "it proposed more than membership when told to follow the Nodes".to_owned()
                );
            }
            if proposal.memo.as_ref().is_some_and(|memo| memo.len() > MOST_MEMO_BYTES) {
                return Err(format!("its memo is larger than {} KiB", MOST_MEMO_BYTES >> 10));
            }
            let granted = &self.session.module.binding.grant.finalizers;
            if let Some(name) = proposal.finalizers.iter().find(|name| !granted.contains(name)) {
                return Err(format!("the grant does not allow the finalizer {name:?}"));
            }
        }
        Ok(())
    }

    async fn judge(&self, proposal: Proposal) -> Decided {
        let member = &self.members[proposal.member as usize].0;
        let objections = match (&proposal.summary, &member.goal, &member.refusal) {
            (Some(summary), Goal::Serve(spec), None) if !member.subject.is_cluster() => {
                let screening = Screening::new(
                    &self.session,
                    &self.policies,
                    &member.subject.key.namespace,
                    &member.inherited,
                )
                .await;
                screening.validate(&member.input, &member.mutations, spec, summary).await
            }
            _ => Vec::new(),
        };
        let decision = match objections.iter().any(|it| it.severity == Severity::Error) {
            true => Decision::Denied,
            false => self.decide_one(&proposal).await,
        };
        Decided { proposal, decision, objections }
    }

    async fn decide_one(&self, proposal: &Proposal) -> Decision {
        let (member, unedited_plan) = &self.members[proposal.member as usize];
        if proposal.changes.is_empty() {
            return Decision::Accepted;
        }
        if self.module_paused || member.subject.own_service().is_some_and(|service| service.paused)
        {
            return Decision::Paused;
        }
        if let Some(digest) = hold::awaited_approval(
            member,
            &self.session.module,
            &proposal.changes,
            unedited_plan.as_deref(),
        ) {
            return Decision::Held(digest);
        }
        let Some(writer) = self.writer.as_ref().filter(|_| !member.subject.is_cluster()) else {
            return Decision::Accepted;
        };
        match self.prepare_for_writes(writer, member, proposal).await {
            Ok(()) => Decision::Accepted,
            Err(cause) => Decision::Unprepared(format!("{cause:#}")),
        }
    }

    /// Stores what a crash in the next moment must not lose.
    async fn prepare_for_writes(
        &self,
        writer: &Writer,
        member: &Member,
        proposal: &Proposal,
    ) -> Result<()> {
        let (key, records) = (&member.subject.key, &self.world.records);
        let mut record = member.record(records.get(key), self.session.module.name());
        record.memo = proposal.memo.clone().or(record.memo);
        let service = member.subject.own_service();
        if member.goal == Goal::Delete {
            if proposal.memo.is_some() {
                records.put(key, record).await?;
            }
            service.inspect(|it| {
                writer.events.normal(&***it, "DeletingLoadBalancer", "Deleting load balancer")
            });
            return Ok(());
        }

        let service = service.context("the Service is gone")?;
        accept(&mut record, member, &self.session.module);
        // A plain update that lands late leaks nothing, and is not worth two more writes.
        record.unfinished |= proposal
            .changes
            .iter()
            .any(|it| it.verb != Verb::Update || it.impact == Impact::Disruptive);
        let guarded = guarded(service, proposal);
        let finalize =
            service_writes::update(&writer.client, &self.world.caches.services, service, &guarded);
        // Both run to their end: a cancelled write might land unnoticed.
        let (recorded, finalized) = tokio::join!(records.put(key, record), finalize);
        recorded?;
        finalized?.context("the Service is gone")?;
        if !proposal.changes.iter().all(is_membership) {
            writer.events.normal(&**service, "EnsuringLoadBalancer", "Ensuring load balancer");
        }
        Ok(())
    }
}

pub fn is_membership(change: &Change) -> bool {
    change.impact == Impact::Membership
}

/// Notes that the member's spec was let through.
pub fn accept(record: &mut Record, member: &Member, module: &Module) {
    if let Goal::Serve(_) = member.goal {
        record.mapping = Some(member.mapping(module));
        if member.refusal.is_none() {
            record.accepted = member.subject.own_service().map(|service| service.input.clone());
        }
    }
}

/// The Service with our finalizer and the vendor's.
pub fn guarded(service: &Service, proposal: &Proposal) -> Service {
    let mut guarded = service.clone();
    guarded.finalizers.insert(service.own_finalizer().to_owned());
    guarded.finalizers.extend(proposal.finalizers.iter().cloned());
    guarded
}
