//! Stores what a pass concluded: the record first, then the Service.

use anyhow::Result;

use super::gate::{accept, guarded};
use super::status::{Status, announce_work, clear_conditions};
use super::{Conclusion, Decision, Subject, World, Writer, node_reports};
use crate::cluster::service_writes;
use crate::model::wit::{Goal, Ingress, Outcome, Report};
use crate::model::{Pairs, Service, clip, names};

pub struct Publisher<'a> {
    pub world: &'a World,
    pub writer: &'a Writer,
}

impl Publisher<'_> {
    /// Gives the Service as our writes have left it, so that they cause no further pass.
    pub async fn conclusion(&self, status: &Status<'_>) -> Result<Option<Service>> {
        let conclusion = status.conclusion;
        let Conclusion { member, report, decided } = conclusion;
        let accepted = conclusion.decision() == Some(&Decision::Accepted);
        let recorded = self.store_record(status).await?;

        let Some(service) = member.subject.own_service() else {
            let gone = member.subject.as_accepted();
            announce_work(&self.writer.events, &gone, conclusion, false);
            return Ok(member.subject.service.as_deref().cloned());
        };
        let (mut before, mut after) = (Service::clone(service), Service::clone(service));
        if let Some(decided) = decided.as_ref().filter(|_| recorded && member.goal != Goal::Delete)
        {
            after = guarded(service, &decided.proposal);
            if accepted && !conclusion.changes().is_empty() {
                // The gate has stored the finalizers already.
                before = after.clone();
            }
            if let (true, Goal::Serve(_), Outcome::Done, Ok(module)) =
                (accepted, &member.goal, &report.outcome, &status.entry.module)
            {
                let is_spent = |it: &String| {
                    module.binding.grant.finalizers.contains(it)
                        && !decided.proposal.finalizers.contains(it)
                };
                after.finalizers.retain(|finalizer| !is_spent(finalizer));
            }
        }
        if accepted && member.goal != Goal::Delete {
            write_back(&mut after.input.annotations, report);
            if let Some(ingress) = &report.ingress {
                // The API server takes `ipMode` only beside an IP.
                let valid =
                    |it: &Ingress| Ingress { proxied: it.proxied && it.ip.is_some(), ..it.clone() };
                (after.ingress, after.ingress_has_ports) =
                    (ingress.iter().map(valid).collect(), false);
            }
        }
        status.set_conditions(&mut after);

        let stored = self.update(&before, &after).await?;
        status.announce(&self.writer.events, &before, &after);
        // Asking again for something that the API server dropped would never end.
        Ok(Some(if stored.as_ref() == Some(&before) { before } else { after }))
    }

    /// The cluster subject has no object of its own, so its failures go to the log.
    pub async fn cluster(&self, conclusion: &Conclusion) -> Result<()> {
        if let Some(failure) = conclusion.failure() {
            tracing::warn!(
                "module {}, for the cluster: {}",
                conclusion.member.subject.key.name,
                failure.message()
            );
        }
        if conclusion.decision() != Some(&Decision::Accepted) {
            return Ok(());
        }
        conclusion
            .changes()
            .iter()
            .for_each(|change| tracing::info!("{}", clip(&change.line(), 500)));
        node_reports::publish(self.world, self.writer, &conclusion.report.nodes).await
    }

    /// Lets go of a subject that has nothing left in the cloud. `status` is None if no
    /// module ever made anything for it.
    pub async fn release(&self, subject: &Subject, status: Option<&Status<'_>>) -> Result<()> {
        let conclusion = status.map(|status| status.conclusion);
        self.world.records.remove(&subject.key).await?;
        for event in conclusion.iter().flat_map(|conclusion| &conclusion.report.events) {
            self.writer.events.relay(&*subject.as_accepted(), event);
        }
        let Some(service) = subject.own_service() else { return Ok(()) };
        let mut released = Service::clone(service);
        clear_conditions(
            &mut released,
            status.and_then(|status| status.entry.module.as_deref().ok()),
        );
        released.finalizers.remove(names::CLASS_FINALIZER);
        if let Some(conclusion) = conclusion {
            let vendors =
                conclusion.decided.iter().flat_map(|decided| &decided.proposal.finalizers);
            for finalizer in vendors.map(String::as_str).chain([names::STANDARD_FINALIZER]) {
                released.finalizers.remove(finalizer);
            }
            write_back(&mut released.input.annotations, &conclusion.report);
            let class = service.input.class.as_deref();
            let taken_over = service.wants_load_balancer()
                && self.world.routing.module_for_class(class).is_none();
            if conclusion.report.outcome == Outcome::Done && !taken_over {
                released.ingress.clear();
            }
        }
        self.update(service, &released).await?;
        if conclusion.is_some_and(|conclusion| conclusion.report.outcome == Outcome::Done) {
            self.writer.events.normal(&**service, "DeletedLoadBalancer", "Deleted load balancer");
        }
        Ok(())
    }

    /// Tells whether the subject has a record afterwards. One with nothing in the cloud gets none.
    async fn store_record(&self, status: &Status<'_>) -> Result<bool> {
        let Conclusion { member, report, .. } = status.conclusion;
        let (key, records) = (&member.subject.key, &self.world.records);
        let accepted = status.conclusion.decision() == Some(&Decision::Accepted);
        let held = records.get(key);
        let has_resources = report.resources.as_ref().is_some_and(|ids| !ids.is_empty());
        let needed =
            held.is_some() || has_resources || (accepted && matches!(member.goal, Goal::Serve(_)));
        let Some(module) = status
            .entry
            .module
            .as_ref()
            .ok()
            .filter(|_| needed && report.outcome != Outcome::NotMine)
        else {
            return Ok(false);
        };

        let mut record = member.record(held, module.name());
        record.memo = report.memo.clone().or(record.memo);
        record.resources = report.resources.clone().unwrap_or(record.resources);
        if accepted && matches!(member.goal, Goal::Serve(_)) {
            accept(&mut record, member, module);
            record.unfinished &= report.outcome != Outcome::Done;
            record.accepted.iter_mut().for_each(|input| write_back(&mut input.annotations, report));
        }
        records.put(key, record).await?;
        Ok(true)
    }

    async fn update(&self, from: &Service, to: &Service) -> Result<Option<Service>> {
        service_writes::update(&self.writer.client, &self.world.caches.services, from, to).await
    }
}

fn write_back(annotations: &mut Pairs, report: &Report) {
    for (key, value) in &report.annotations {
        match value {
            Some(value) => annotations.insert(key.clone(), value.clone()),
            None => annotations.remove(key),
        };
    }
}
