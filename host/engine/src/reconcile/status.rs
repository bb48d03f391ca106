//! Words a conclusion as conditions and events.

use super::gate::is_membership;
use super::{Conclusion, Decision};
use crate::cluster::Events;
use crate::model::condition::MOST_MESSAGE_BYTES;
use crate::model::wit::{Change, Diagnostic, Error, Goal, Impact, Outcome};
use crate::model::{Condition, Service, clip, names};
use crate::modules::{Entry, Module};

const NO_BACKENDS: &str = "There are no available nodes for LoadBalancer";

/// A conclusion with what else its wording needs.
pub struct Status<'a> {
    pub conclusion: &'a Conclusion,
    pub entry: &'a Entry,
    pub lacks_backends: bool,
}

fn list<'a>(changes: impl Iterator<Item = &'a Change>) -> String {
    clip(&changes.map(Change::line).collect::<Vec<_>>().join("; "), MOST_MESSAGE_BYTES / 3)
}

/// Removes the host's conditions and the module's.
pub fn clear_conditions(service: &mut Service, module: Option<&Module>) {
    let described = module.map_or(&[][..], |module| &module.description().conditions);
    service
        .conditions
        .retain(|kind, _| !kind.starts_with(names::PREFIX) && !described.contains(kind));
}

impl Status<'_> {
    pub fn set_conditions(&self, service: &mut Service) {
        // The module's conditions stay if it did not get far enough to speak, or the Service is another's.
        let spoke =
            self.conclusion.decided.is_some() && self.conclusion.report.outcome != Outcome::NotMine;
        clear_conditions(service, self.entry.module.as_deref().ok().filter(|_| spoke));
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
            Condition::new(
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
            .map(|module| Condition::new("True", "Serving", &module.title()));
        let audits: Vec<_> = self.conclusion.member.audits().map(Diagnostic::line).collect();
        let audit =
            (!audits.is_empty()).then(|| Condition::new("True", "Findings", &audits.join("; ")));
        let ours = [
            (names::READY_CONDITION, Some(self.ready(service))),
            (names::MODULE_CONDITION, module),
            (names::WARNINGS_CONDITION, warnings),
            (names::AUDIT_CONDITION, audit),
            (names::PAUSED_CONDITION, paused),
        ];
        service
            .conditions
            .extend(ours.into_iter().filter_map(|(kind, it)| Some((kind.to_owned(), it?))));
        let diagnosed = self.conclusion.member.diagnostics.iter().flat_map(|it| &it.condition);
        let modules = diagnosed.chain(&self.conclusion.report.conditions);
        service.conditions.extend(modules.map(|it| (it.kind.clone(), it.into())));
    }

    /// A state that lasts is announced once, so that a restart writes nothing. A failure is
    /// announced each time.
    pub fn announce(&self, events: &Events, before: &Service, after: &Service) {
        let changed = |kind| {
            after.conditions.get(kind).filter(|&now| before.conditions.get(kind) != Some(now))
        };
        if changed(names::WARNINGS_CONDITION).is_some() {
            for warning in self.conclusion.member.warnings().take(10) {
                events.warning(
                    after,
                    warning.reason.as_deref().unwrap_or("LoadBalancerWarning"),
                    &warning.line(),
                );
            }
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
        let mut lines: Vec<_> = self.conclusion.member.warnings().map(Diagnostic::line).collect();
        lines.extend(self.lacks_backends.then(|| NO_BACKENDS.to_owned()));
        (!lines.is_empty()).then(|| Condition::new("True", "Warnings", &lines.join("; ")))
    }

    fn ready(&self, service: &Service) -> Condition {
        let Conclusion { member, report, .. } = self.conclusion;
        let changes = self.conclusion.changes().iter();
        let not_ready = |reason, message: &str| Condition::new("False", reason, message);
        // Failing to check a load balancer does not mean that it has stopped working.
        let unchecked = |reason, message: &str| {
            Condition::new(
                if service.ingress.is_empty() { "False" } else { "Unknown" },
                reason,
                message,
            )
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
            (_, None, None) => {
                Condition::new("True", "Ready", "the load balancer matches the Service")
            }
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
        conclusion.report.events.iter().for_each(|event| events.relay(service, event));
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
        None if conclusion.member.refusal.is_some() && !wrote => {}
        None if membership_only && !became_ready => {
            events.normal(service, "UpdatedLoadBalancer", "Updated load balancer with new hosts");
        }
        None if wrote || became_ready => {
            events.normal(service, "EnsuredLoadBalancer", "Ensured load balancer")
        }
        None => {}
    }
}
