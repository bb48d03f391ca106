//! Only a user's own edit may be disruptive. This finds the plans that are not.

use std::sync::Arc;

use super::Subject;
use super::member::Member;
use crate::model::wit::{Change, Impact};
use crate::model::{Service, approves, digest, short};
use crate::modules::Module;

/// Whether a disruptive plan might have a cause other than the user's edit or drift.
fn is_suspect(member: &Member, module: &Module) -> bool {
    if member.subject.staying_service().is_none() {
        return false;
    }
    let record = member.subject.record.as_ref().filter(|_| !member.is_rerouted);
    let Some((record, mapping)) =
        record.and_then(|record| Some((record, record.mapping.as_ref()?)))
    else {
        return true;
    };
    let swap_was_approved = module.approved
        && mapping.module != module.mapping.module
        && mapping.mutations == member.mutations;
    !(record.unfinished || *mapping == member.mapping(module) || swap_was_approved)
}

/// The subject as it was before the user's edit, where its plan is needed to lay the blame.
pub fn unedited(member: &Member, module: &Module) -> Option<Subject> {
    let service = member.subject.staying_service().filter(|_| is_suspect(member, module))?;
    let accepted =
        member.subject.record.as_ref()?.accepted.as_ref().filter(|&it| *it != service.input)?;
    let service = Arc::new(Service { input: accepted.clone(), ..Service::clone(service) });
    Some(Subject { service: Some(service), ..member.subject.clone() })
}

/// The digest that must be approved before these changes are made, if any.
pub fn awaited_approval(
    member: &Member,
    module: &Module,
    changes: &[Change],
    unedited_plan: Option<&[Change]>,
) -> Option<String> {
    let disruptive: Vec<_> =
        changes.iter().filter(|change| change.impact == Impact::Disruptive).collect();
    let planned_anyway = |change: &&Change| unedited_plan.is_none_or(|plan| plan.contains(change));
    if !is_suspect(member, module) || !disruptive.iter().any(planned_anyway) {
        return None;
    }
    let service = member.subject.staying_service()?;
    // Membership is left out, so that a Node coming or going does not void an approval.
    let plan = digest(serde_json::to_vec(&(&service.uid, disruptive)).expect("plain data"));
    (!approves(service.approval.as_deref(), &plan)).then(|| short(&plan).to_owned())
}
