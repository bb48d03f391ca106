//! A pass that writes, from the newest objects to their status.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::Instant;
use tracing::{debug, warn};

use super::member::Member;
use super::pass::Pass;
use super::publish::Publisher;
use super::status::{Status, announce_work};
use super::{Conclusion, Decision, GroupId, Subject, World, Writer};
use crate::cluster::Reads;
use crate::model::wit::{Delay, Error, Goal, Outcome};
use crate::model::{Key, fingerprint};
use crate::modules::{Entry, Module};

pub struct LivePass {
    pub world: Arc<World>,
    pub writer: Arc<Writer>,
    pub group: GroupId,
    pub keys: Vec<Key>,
    /// Use an inventory that was begun since then, in place of direct reads.
    pub survey_since: Option<Instant>,
    /// Until then an earlier write may still land, so nothing is released.
    pub quiet_at: Instant,
}

/// When a group needs its next pass, if nothing changes. The greatest of its members' wins.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Next {
    #[default]
    Rest,
    /// After the back-off, and at least this long.
    Retry(Duration),
    Poll(Duration),
}

#[derive(Default)]
pub struct Passed {
    /// The fingerprint of each Service as the pass left it. Released subjects have none.
    pub seen: Vec<(Key, u64)>,
    /// Subjects that translate to another group.
    pub moved: Vec<(Key, String)>,
    pub reads: Reads,
    pub next: Next,
    pub fault: Option<(Arc<Module>, Key)>,
    /// A write that could create something got no answer.
    pub unsettled: bool,
}

impl LivePass {
    /// `entry` is None for a group without a module.
    pub async fn run(self, entry: Option<Entry>) -> Passed {
        let subjects: Vec<_> = self.keys.iter().map(|key| self.world.subject(key)).collect();
        let mut passed = Passed::default();
        let Some(entry) = entry else {
            for subject in &subjects {
                let released = self.publisher().release(subject, None).await;
                self.note(&mut passed, subject, released.map(|()| None));
            }
            return passed;
        };

        let (conclusions, lacks_backends) = self.conclude(&entry, subjects, &mut passed).await;
        let settle = |conclusion| self.settle(Status { conclusion, entry: &entry, lacks_backends });
        for (conclusion, settled) in
            conclusions.iter().zip(join_all(conclusions.iter().map(settle)).await)
        {
            passed.next = passed.next.max(next(conclusion));
            if let (Some(_), Ok(module)) = (conclusion.fault(), &entry.module) {
                passed.fault = Some((module.clone(), conclusion.member.subject.key.clone()));
            }
            self.note(&mut passed, &conclusion.member.subject, settled);
        }
        passed
    }

    /// Also tells whether the module found no Node to use.
    async fn conclude(
        &self,
        entry: &Entry,
        subjects: Vec<Subject>,
        passed: &mut Passed,
    ) -> (Vec<Conclusion>, bool) {
        let all = |subjects: Vec<Subject>, error| {
            let stopped =
                |subject| Conclusion::without_pass(subject, Outcome::Stopped(Clone::clone(&error)));
            (subjects.into_iter().map(stopped).collect(), false)
        };
        let Ok(module) = &entry.module else {
            // Only the condition changes. The module's arrival brings the next pass.
            let untouched = |subject| Conclusion::without_pass(subject, Outcome::Done);
            return (subjects.into_iter().map(untouched).collect(), false);
        };
        let inventory = match self.survey_since {
            Some(since) => {
                module.inventory(&self.world.caches, since).await.unwrap_or_else(|error| {
                    debug!("the survey failed, so this pass reads for itself: {}", error.message());
                    None
                })
            }
            None => None,
        };
        let policies = self.world.policies.current().await;
        let session = match module.session(&self.world.caches).await {
            Ok(session) => session,
            Err(error) => return all(subjects, error),
        };

        let (mut members, mut conclusions) = (Vec::new(), Vec::new());
        for subject in subjects {
            match Member::prepare(&session, &self.world.routing, &policies, subject.clone()).await {
                None => conclusions.push(Conclusion::without_pass(subject, Outcome::NotMine)),
                Some(member) if member.group != self.group.key => {
                    passed.moved.push((subject.key, member.group))
                }
                Some(member) => members.push(member),
            }
        }
        let may_create = members.iter().any(|member| member.goal != Goal::Delete);
        let (world, writer) = (self.world.clone(), Some(self.writer.clone()));
        let pass =
            Pass { world, session, policies, inventory, module_paused: entry.paused, writer };
        let (mut reconciled, unsettled) = pass.run(members).await;
        passed.unsettled = unsettled && may_create;

        let view = pass.session.view.clone();
        // The pass above may have written, which outdates the inventory.
        passed.next = self.keep_membership(&Pass { inventory: None, ..pass }, &reconciled).await;
        reconciled.iter_mut().for_each(|conclusion| self.await_earlier_writes(conclusion));
        conclusions.extend(reconciled);
        let lacks_backends = view.lacked_backends();
        passed.reads = view.take_reads();
        (conclusions, lacks_backends)
    }

    /// A load balancer whose change is held, or blocked by its input, still follows the Nodes.
    async fn keep_membership(&self, pass: &Pass, conclusions: &[Conclusion]) -> Next {
        let is_stuck = |it: &&Conclusion| {
            matches!(it.decision(), Some(Decision::Held(_) | Decision::Denied))
                || matches!(it.failure(), Some(Error::Input(_)))
        };
        let members = conclusions
            .iter()
            .filter(is_stuck)
            .filter_map(|it| it.member.following_nodes())
            .collect();
        let (followed, _) = Box::pin(pass.run(members)).await;
        followed
            .iter()
            .for_each(|it| announce_work(&self.writer.events, &it.member.input, it, false));
        followed.iter().map(next).max().unwrap_or_default()
    }

    fn await_earlier_writes(&self, conclusion: &mut Conclusion) {
        let remaining = self.quiet_at.saturating_duration_since(Instant::now());
        if is_cleaned_up(conclusion)
            && !conclusion.member.subject.is_cluster()
            && !remaining.is_zero()
        {
            conclusion.report.outcome = Outcome::Stopped(Error::Wait(Delay {
                message: "waiting for an unanswered cloud write to land or time out".to_owned(),
                millis: u32::try_from(remaining.as_millis() + 1).unwrap_or(u32::MAX),
            }));
        }
    }

    /// Gives the fingerprint of the Service as it was left, unless the subject was released.
    async fn settle(&self, status: Status<'_>) -> anyhow::Result<Option<u64>> {
        let conclusion = status.conclusion;
        if conclusion.member.subject.is_cluster() {
            return self
                .publisher()
                .cluster(conclusion)
                .await
                .map(|()| Some(fingerprint(&conclusion.member.subject.service)));
        }
        if is_cleaned_up(conclusion) {
            return self
                .publisher()
                .release(&conclusion.member.subject, Some(&status))
                .await
                .map(|()| None);
        }
        Ok(Some(fingerprint(&self.publisher().conclusion(&status).await?)))
    }

    fn note(&self, passed: &mut Passed, subject: &Subject, settled: anyhow::Result<Option<u64>>) {
        let seen = settled.unwrap_or_else(|cause| {
            let message = format!("{cause:#}");
            match subject.is_cluster() {
                true => warn!("module {}, for the cluster: {message}", subject.key.name),
                false => self.writer.events.warning(
                    &*subject.as_accepted(),
                    "SyncLoadBalancerFailed",
                    &message,
                ),
            }
            passed.next = passed.next.max(Next::Retry(Duration::ZERO));
            Some(fingerprint(&subject.service))
        });
        passed.seen.extend(seen.map(|seen| (subject.key.clone(), seen)));
    }

    fn publisher(&self) -> Publisher<'_> {
        Publisher { world: &self.world, writer: &self.writer }
    }
}

fn is_cleaned_up(conclusion: &Conclusion) -> bool {
    match conclusion.report.outcome {
        Outcome::Done => {
            conclusion.member.goal == Goal::Delete
                && conclusion.decision() == Some(&Decision::Accepted)
        }
        Outcome::NotMine => conclusion.member.subject.staying_service().is_none(),
        Outcome::Stopped(_) => false,
    }
}

fn next(conclusion: &Conclusion) -> Next {
    let after = |delay: &Delay| Duration::from_millis(delay.millis.into());
    let declined = matches!(
        conclusion.decision(),
        Some(Decision::Held(_) | Decision::Denied | Decision::Paused)
    );
    let refusal =
        conclusion.member.refusal.as_ref().filter(|error| !matches!(error, Error::Input(_)));
    match (refusal.or(conclusion.failure()), &conclusion.report.outcome) {
        (Some(Error::Backoff(delay)), _) => Next::Retry(after(delay)),
        (Some(_), _) => Next::Retry(Duration::ZERO),
        (None, Outcome::Stopped(Error::Wait(delay))) if !declined => Next::Poll(after(delay)),
        (None, _) => Next::Rest,
    }
}
