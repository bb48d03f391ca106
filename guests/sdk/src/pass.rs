//! Runs a provider's methods in the order that the host expects.

use crate::bindings::wasm_ccm::module::types::Proposal;
use crate::{
    Cluster, Context, Description, Diagnostics, Error, Member, Outcome, Provider, Report, Service,
    Translation, Work, portable,
};

pub fn describe<P: Provider>() -> Description {
    let mut description = P::describe();
    description.annotations.extend(portable::declared());
    description
}

pub fn translate<P: Provider>(
    service: &Service,
    cluster: &dyn Cluster,
) -> Option<(Translation<P::Spec>, Diagnostics)> {
    let (mut service, mut diagnostics) = (service.clone(), Diagnostics::default());
    portable::apply(&mut service, P::portable, &mut diagnostics);
    let translation = P::translate(&service, cluster, &mut diagnostics)?;
    let description = describe::<P>();
    diagnostics.warn_of_unknown_keys(
        &service,
        &description.annotations,
        description.annotation_prefixes,
    );
    Some((translation, diagnostics))
}

/// One member's failure does not hold up the others.
pub fn reconcile<P: Provider>(
    members: &[Member<P::Spec>],
    context: Context,
    gate: impl FnOnce(&[Proposal]) -> Vec<bool>,
) -> Vec<Report> {
    let mut observations = P::observe_group(members, context);
    let mut failures: Vec<Option<Error>> = vec![None; members.len()];
    let (mut proposals, mut planned) = (Vec::new(), Vec::new());

    for (index, (member, observed)) in members.iter().zip(&mut observations).enumerate() {
        let Ok(observed) = observed else { continue };
        match P::plan(member, observed) {
            Ok(plan) => {
                proposals.push(Proposal {
                    member: index as u32,
                    changes: plan.changes,
                    summary: plan.summary,
                    memo: plan.memo,
                    finalizers: plan.finalizers,
                });
                planned.push((index, Work { member, steps: plan.steps, observed }));
            }
            Err(error) => failures[index] = Some(error),
        }
    }

    let (indices, work): (Vec<_>, Vec<_>) = planned
        .into_iter()
        .zip(gate(&proposals))
        .filter_map(|(planned, accepted)| {
            (accepted && !planned.1.steps.is_empty()).then_some(planned)
        })
        .unzip();
    for (index, result) in indices.into_iter().zip(P::apply_group(work, context)) {
        failures[index] = result.err();
    }

    let results = members.iter().zip(observations).zip(failures);
    results
        .map(|((member, observed), failure)| match (observed, failure) {
            (Err(error), _) => Report::new(Outcome::Stopped(error)),
            (Ok(observed), None) => P::report(member, &observed),
            (Ok(observed), Some(error)) => {
                Report { outcome: Outcome::Stopped(error), ..P::report(member, &observed) }
            }
        })
        .collect()
}
