//! Words a conclusion as conditions and events.

use super::gate::is_membership;
use super::{Conclusion, Decision};
use crate::cluster::Events;
use crate::model::wit::{Change, Diagnostic, Error, Goal, Impact, Outcome};
use crate::model::{Condition, Service, clip, names};
use crate::modules::Entry;

const MOST_MESSAGE_BYTES: usize = 2048;
const NO_BACKENDS: &str = "There are no available nodes for LoadBalancer";

/// A conclusion with what else its wording needs.
pub struct Status<'a> {
    pub conclusion: &'a Conclusion,
    pub entry: &'a Entry,
    pub lacks_backends: bool,
}

fn condition(status: &str, reason: &str, message: &str) -> Condition {
    Condition {
        status: status.to_owned(),
        reason: reason.to_owned(),
        message: clip(message, MOST_MESSAGE_BYTES),
    }
}

fn list<'a>(changes: impl Iterator<Item = &'a Change>) -> String {
    clip(&changes.map(Change::line).collect::<Vec<_>>().join("; "), MOST_MESSAGE_BYTES / 3)
}

pub fn clear_conditions(service: &mut Service) {
    service.conditions.retain(|kind, _| !kind.starts_with(names::PREFIX));
}

impl Status<'_> {
    pub fn set_conditions(&self, service: &mut Service) {
        clear_conditions(service);
        if self.conclusion.report.outcome == Outcome::NotMine {
            return;
        }
        let warnings = match &self.conclusion.decided {
            Some(_) => self.warnings_condition(),
            // The pass did not get far enough to know, so what was said stays.
            None => self.warnings_condition().or_else(|| self.previous(names::WARNINGS_CONDITION)),
        };
        let paused = (service.paused || self.entry.paused).then(|| {
            let (reason, holder) =
                if service.paused { ("Service", "this Service") } else { ("Module", "its module") };
            condition(
                "True",
                reason,
                &format!("no cloud write is made while {holder} has {}", names::PAUSED_ANNOTATION),
            )
        });
        let module = self
            .entry
            .module
            .as_ref()
            .ok()
            .map(|module| condition("True", "Serving", &module.title()));
        let ours = [
            (names::READY_CONDITION, Some(self.ready(service))),
            (names::MODULE_CONDITION, module),
            (names::WARNINGS_CONDITION, warnings),
            (names::PAUSED_CONDITION, paused),
        ];
        service
            .conditions
            .extend(ours.into_iter().filter_map(|(kind, it)| Some((kind.to_owned(), it?))));
        for it in &self.conclusion.report.conditions {
            let status = if it.holds { "True" } else { "False" };
            service.conditions.insert(it.kind.clone(), condition(status, &it.reason, &it.message));
        }
    }

    /// A state that lasts is announced once, so that a restart writes nothing. A failure is
    /// announced each time.
    pub fn announce(&self, events: &Events, before: &Service, after: &Service) {
        let changed = |kind| {
            after.conditions.get(kind).filter(|&now| before.conditions.get(kind) != Some(now))
        };
        if changed(names::WARNINGS_CONDITION).is_some() {
            let warnings = self.conclusion.member.warnings.iter().take(10);
            warnings
                .for_each(|warning| events.warning(after, "LoadBalancerWarning", &warning.line()));
            if self.lacks_backends {
                events.warning(after, "UnAvailableLoadBalancer", NO_BACKENDS);
            }
        }
        let ready = changed(names::READY_CONDITION);
        match ready.map(|ready| (ready.reason.as_str(), &ready.message)) {
            Some(("Held", message)) => events.warning(after, "LoadBalancerChangeHeld", message),
            Some(("Refused" | "NoModule", message)) => {
                events.warning(after, "SyncLoadBalancerFailed", message)
            }
            _ => {}
        }
        let became_ready = ready.is_some_and(|ready| ready.status == "True");
        announce_work(events, after, self.conclusion, became_ready);
    }

    fn previous(&self, kind: &str) -> Option<Condition> {
        self.conclusion.member.subject.own_service()?.conditions.get(kind).cloned()
    }

    fn warnings_condition(&self) -> Option<Condition> {
        let mut lines: Vec<_> =
            self.conclusion.member.warnings.iter().map(Diagnostic::line).collect();
        lines.extend(self.lacks_backends.then(|| NO_BACKENDS.to_owned()));
        (!lines.is_empty()).then(|| condition("True", "Warnings", &lines.join("; ")))
    }

    fn ready(&self, service: &Service) -> Condition {
        let Conclusion { member, report, .. } = self.conclusion;
        let changes = self.conclusion.changes().iter();
        let not_ready = |reason, message: &str| condition("False", reason, message);
        // Failing to check a load balancer does not mean that it has stopped working.
        let unchecked = |reason, message: &str| {
            condition(if service.ingress.is_empty() { "False" } else { "Unknown" }, reason, message)
        };
        if let Err(reason) = &self.entry.module {
            return unchecked("NoModule", reason);
        }
        let stopped = match &report.outcome {
            Outcome::Stopped(error) => Some(error),
            Outcome::Done | Outcome::NotMine => None,
        };
        match (self.conclusion.decision(), &member.refusal, stopped) {
            (Some(Decision::Held(digest)), ..) => {
                let disruptive = list(changes.filter(|change| change.impact == Impact::Disruptive));
                let remedy = format!(
                    "run `wasm-ccm approve {}`, or annotate {}={digest}",
                    service.key,
                    names::APPROVE_ANNOTATION
                );
                not_ready(
                    "Held",
                    &format!(
                        "no edit of this Service asked for this disruptive change: {disruptive}. To make it, {remedy}"
                    ),
                )
            }
            (_, Some(Error::Input(reason)), _) => not_ready("Refused", reason),
            (Some(Decision::Paused), ..) => {
                not_ready("Paused", &format!("waiting to {}", list(changes)))
            }
            (_, Some(error), _) | (_, None, Some(error)) => match error {
                Error::Wait(delay) => not_ready("Pending", &delay.message),
                Error::Input(message) => not_ready("Blocked", message),
                Error::Backoff(delay) => unchecked("SyncFailed", &delay.message),
                Error::Bug(message) => unchecked("ModuleFailed", message),
            },
            (_, None, None) => condition("True", "Ready", "the load balancer matches the Service"),
        }
    }
}

/// Upstream's reasons, for what a pass did or failed to do in the cloud.
pub fn announce_work(
    events: &Events,
    service: &Service,
    conclusion: &Conclusion,
    became_ready: bool,
) {
    let changes = conclusion.changes();
    let wrote = !changes.is_empty() && conclusion.decision() == Some(&Decision::Accepted);
    let membership_only = wrote && changes.iter().all(is_membership);
    if wrote || conclusion.failure().is_some() {
        for event in &conclusion.report.events {
            let record = if event.warning { Events::warning } else { Events::normal };
            record(events, service, &event.reason, &event.message);
        }
    }
    match conclusion.fault().or(conclusion.failure().map(Error::message)) {
        Some(message) if membership_only => {
            events.warning(service, "UpdateLoadBalancerFailed", message)
        }
        Some(message)
            if conclusion.decided.is_some()
                && conclusion.member.goal == Goal::Delete
                && !service.finalizers.contains(service.own_finalizer()) =>
        {
            events.warning(service, "DeleteLoadBalancerFailed", message);
        }
        Some(message) => events.warning(service, "SyncLoadBalancerFailed", message),
        None if conclusion.report.outcome != Outcome::Done => {}
        None if membership_only && !became_ready => {
            events.normal(service, "UpdatedLoadBalancer", "Updated load balancer with new hosts");
        }
        None if wrote || became_ready => {
            events.normal(service, "EnsuredLoadBalancer", "Ensured load balancer")
        }
        None => {}
    }
}
