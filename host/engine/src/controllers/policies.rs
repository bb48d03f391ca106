//! Keeps the policies in force in step with their ConfigMaps. As with a provider, the last good
//! version of each outlives a bad one.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::time::timeout;
use tracing::warn;

use super::Context;
use crate::cluster::MANAGER;
use crate::model::names::POLICY_ID_PREFIX;
use crate::model::short;
use crate::modules::Follower;
use crate::modules::package::Origin;
use crate::modules::policy::{Policy, PolicySet};
use crate::modules::store::{Candidate, Standing, State, Version};
use crate::reconcile::screening::{Screening, UNAVAILABLE};

/// How soon to look again after a failure, or while a policy is held.
const RETRY: Duration = Duration::from_secs(30);

pub async fn run(context: Context, mut follower: Follower) {
    let (catalog, in_force) = (follower.catalog.clone(), &context.world.policies.0);
    let mut changes = catalog.changes();
    loop {
        let ids = catalog.policy_ids();
        let is_known = |set: &PolicySet, id: &String| {
            set.iter().any(|it| id.strip_prefix(POLICY_ID_PREFIX) == Some(&it.name))
        };
        in_force.send_if_modified(|set| {
            set.take_if(|set| !ids.iter().all(|id| is_known(set, id))).is_some()
        });
        for id in ids.iter().chain(catalog.stored_policy_ids().difference(&ids)) {
            if let Err(cause) = judge(&context, &mut follower, id).await {
                warn!("{id}: {cause:#}");
            }
        }
        let set = follower.policies().await;
        let is_same = |old: &PolicySet| {
            old.len() == set.len() && old.iter().zip(&*set).all(|(old, new)| is_same(old, new))
        };
        if !in_force.borrow().as_ref().is_some_and(is_same) {
            in_force.send_replace(Some(set));
        }
        timeout(RETRY, changes.recv()).await.ok();
    }
}

fn is_same(old: &Arc<Policy>, new: &Arc<Policy>) -> bool {
    Arc::ptr_eq(old, new)
        || old.compiled.as_ref().err().zip(new.compiled.as_ref().err()).is_some_and(|(a, b)| {
            a == b && (&old.name, old.mode, &old.selector) == (&new.name, new.mode, &new.selector)
        })
}

/// Stores whether what is offered serves, and says so on its ConfigMap.
async fn judge(context: &Context, follower: &mut Follower, id: &str) -> Result<()> {
    let catalog = follower.catalog.clone();
    let (before, config_maps) = (catalog.state(id)?, catalog.config_maps(id));
    let Some((digest, source)) = catalog.offered_digest(id).zip(config_maps.first()) else {
        catalog.remove_unused_copies(id, &State::default()).await?;
        return catalog.store_state(id, &State::default()).await;
    };
    if before.serving.as_ref().is_some_and(|serving| serving.digest == digest) {
        return catalog.store_state(id, &State { candidate: None, ..before }).await;
    }

    let policy = follower.policy(id, &digest).await;
    let (origin, events) =
        (Origin::ConfigMap(source.key.name.clone()), context.writer.events.of(MANAGER));
    let version =
        policy.compiled.as_ref().ok().map(|compiled| compiled.description.version.clone());
    let objection = match &policy.compiled {
        Err(reason) => Some((Standing::Rejected, reason.clone())),
        Ok(_) if before.serving.is_none() || catalog.is_approved(id, &digest) => None,
        Ok(_) => first_trap(context, &policy).await.map(|reason| (Standing::Held, reason)),
    };
    if let Some((standing, reason)) = objection {
        let message = format!(
            "the policy {} ({}) is not in force. Cause: {reason}",
            policy.name,
            short(&digest)
        );
        let candidate = Some(Candidate { digest, version, origin: Some(origin), standing, reason });
        if before.candidate != candidate {
            config_maps.iter().for_each(|config| {
                events.warning(&**config, &format!("Module{standing:?}"), &message)
            });
        }
        return catalog.store_state(id, &State { candidate, ..before }).await;
    }

    catalog.store_copy(id, &digest, source).await?;
    let serving = Version { digest, version: version.unwrap_or_default(), origin, approved: false };
    let state = State { serving: Some(serving), ..State::default() };
    catalog.store_state(id, &state).await?;
    events.normal(&**source, "ModuleServing", &format!("the policy {} is in force", policy.name));
    catalog.remove_unused_copies(id, &state).await
}

/// A denial takes nothing down, so only a trap holds a policy. What its mutations would disrupt
/// is held on each Service.
async fn first_trap(context: &Context, policy: &Arc<Policy>) -> Option<String> {
    let (world, alone) = (&context.world, [policy.clone()]);
    for module in context.registry.serving() {
        let Ok(session) = module.session(&world.caches).await else { continue };
        for subject in world.subjects_of(module.name()) {
            let Some(service) = subject.staying_service() else { continue };
            let inherited = subject.inherited(module.description());
            let screened = Screening::new(&session, &alone, &service.key.namespace, &inherited)
                .await
                .run(service)
                .await;
            let mut said = screened
                .into_iter()
                .flatten()
                .flat_map(|screened| screened.translation.diagnostics);
            if let Some(trap) = said.find(|it| it.reason.as_deref() == Some(UNAVAILABLE)) {
                return Some(format!("{}: {}", service.key, trap.message));
            }
        }
    }
    None
}
