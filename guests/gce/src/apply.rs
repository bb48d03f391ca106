//! Makes the writes of a plan, a stage at a time.

use serde_json::Value;
use wasm_ccm_sdk::{Error, Result};

use crate::api::{Api, Failure, SOON};
use crate::json::text;
use crate::observe::{IN_USE_LOCK, Observed};
use crate::operations::{Action, Write};
use crate::plan::{Stage, Step, with_address};
use crate::{cluster_id, paths, shared_vpc};

pub fn apply(steps: Vec<Step>, observed: &mut Observed, api: &Api) -> Result<()> {
    let cloud = api.context.cloud;
    let mut pending = Vec::new();
    for step in steps {
        match step {
            // An earlier holder of the lock may have stored it, and then the next pass sees that.
            Step::StoreClusterId(id) => match cluster_id::store(cloud, &id) {
                Err(error) if error.message().contains("already exists") => {
                    return Err(Error::wait("the cluster's ID has just been stored", SOON));
                }
                stored => stored?,
            },
            Step::Write(stage, write) => pending.push((stage, write)),
        }
    }
    while let Some(stage) = pending.iter().map(|(stage, _)| *stage).min() {
        if stage >= Stage::SharedService {
            cloud.lock_exclusive(IN_USE_LOCK);
        }
        let writes = take_batch(&mut pending, stage, observed);
        let results = api.write_all(&writes);
        if writes.iter().any(|write| {
            write.action == Action::Insert && paths::kind(&write.path) == "instanceGroups"
        }) {
            cloud.wake_cluster();
        }
        let outcomes: Vec<_> = writes
            .iter()
            .zip(results)
            .map(|(write, result)| settle(write, result, observed, api))
            .collect();
        outcomes.into_iter().collect::<Result<()>>()?;
        if stage == Stage::Rule && observed.rule()["IPAddress"].is_null() {
            observed.read_directly(&[&observed.names.rule()], api)?;
            if observed.rule()["IPAddress"].is_null() {
                return Err(Error::wait("waiting for the forwarding rule's address", SOON));
            }
        }
    }
    observed.is_applied = true;
    Ok(())
}

/// The stage's writes, but only one for each resource: Google refuses a second meanwhile.
fn take_batch(pending: &mut Vec<(Stage, Write)>, stage: Stage, observed: &Observed) -> Vec<Write> {
    let mut batch: Vec<Write> = Vec::new();
    for (its_stage, mut write) in std::mem::take(pending) {
        let has_check = || {
            observed
                .names
                .check_of(&write.path)
                .is_some_and(|check| !observed.get(&check).is_null())
        };
        if its_stage != stage || batch.iter().any(|taken| taken.path == write.path) {
            pending.push((its_stage, write));
        } else if stage != Stage::SharedProbes || !has_check() {
            write.body = with_address(&write.body, text(&observed.rule()["IPAddress"]));
            batch.push(write);
        }
    }
    batch
}

/// Notes a write's effect, and forgives the failures that are none.
fn settle(
    write: &Write,
    result: std::result::Result<(), Failure>,
    observed: &mut Observed,
    api: &Api,
) -> Result<()> {
    let (kind, path) = (paths::kind(&write.path), &write.path);
    let Err(failure) = result else {
        if matches!(write.action, Action::Insert | Action::Delete) {
            observed.live.insert(path.clone(), write.body.clone());
        }
        return Ok(());
    };
    match write.action {
        Action::Delete if failure.is_in_use() && observed.names.is_shared(path) => {
            observed.live.insert(path.clone(), Value::Object(Default::default()));
        }
        _ if kind == "firewalls" && failure.is_forbidden() && api.place.is_shared_vpc() => {
            let whole = observed
                .wanted
                .iter()
                .find(|resource| resource.path() == *path)
                .map(|resource| &resource.body);
            let whole =
                with_address(whole.unwrap_or(&Value::Null), text(&observed.rule()["IPAddress"]));
            observed.events.push(shared_vpc::manual_change(
                write.action,
                path,
                &whole,
                &api.place.network_project,
            ));
        }
        // A user's own Address holds the IP just as well. Nothing else may pass for that.
        Action::Insert
            if kind == "addresses"
                && matches!(failure.status, 400 | 409)
                && !api.address_with(text(&write.body["address"]))?.is_null() => {}
        Action::Insert if failure.status == 409 => return Err(Error::wait(failure.message, SOON)),
        _ => return Err(failure.into()),
    }
    Ok(())
}
