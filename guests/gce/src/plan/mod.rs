//! Compares a Service's resources with its goal, and puts the writes in order.

mod backends;
mod obsolete;
mod rule;

use serde_json::Value;
use wasm_ccm_sdk::{Change, Goal, Impact, Member, Plan};

use crate::firewall::{self, Circumstances};
use crate::json::{object, text};
use crate::observe::{Memo, Observed, is_internal};
use crate::operations::{Action, Write};
use crate::ownership::{EXTERNAL_FINALIZER, INTERNAL_FINALIZER};
use crate::translate::{ADDRESS, Resource, Spec};
use crate::{cluster_id, paths};
pub use backends::instance_list;

/// The writes of one stage go side by side, and a stage waits for the one before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// What stands in the way: a stale Address, or a deny rule that would outrank an allow rule.
    Clear,
    /// Checks, groups, the held address, and firewalls that need no new address.
    Prepare,
    DropRule,
    DropPool,
    Backends,
    Members,
    Rule,
    /// What needs the rule's address, and what the rule no longer uses.
    Firewalls,
    /// What may come or go only once the allow rules stand.
    AfterFirewalls,
    SharedService,
    SharedChecks,
    SharedProbes,
}

#[derive(Debug)]
pub enum Step {
    StoreClusterId(String),
    Write(Stage, Write),
}

struct Planner<'a> {
    observed: &'a Observed,
    plan: Plan<Step>,
    /// The load balancer's address once the plan is done, or its placeholder.
    address: String,
    /// The rule that serves now is replaced, so its firewalls must not run ahead of it.
    replaces_rule: bool,
}

pub fn plan(member: &Member<Spec>, observed: &Observed) -> Plan<Step> {
    let mut planner = Planner::new(observed);
    if observed.is_anothers {
        return planner.plan;
    }
    let mut finalizers = Vec::new();
    match &member.goal {
        Goal::FollowNodes => {
            planner.follow_nodes();
            return planner.plan;
        }
        Goal::Serve(_) => {
            if let Some(id) = &observed.unstored_cluster_id {
                planner.plan.push(
                    Step::StoreClusterId(id.clone()),
                    [Change::create(
                        &format!("ConfigMap {}", cluster_id::PLACE),
                        &object(&[("uid", id.as_str().into())]),
                    )],
                );
            }
            planner.serve(member);
            finalizers.extend(observed.wanted.first().map(|rule| {
                if is_internal(&rule.body) { INTERNAL_FINALIZER } else { EXTERNAL_FINALIZER }
            }));
            let mut paths = observed.memo.paths.clone();
            let existing = observed
                .live
                .iter()
                .filter(|(_, live)| !live.is_null())
                .map(|(path, _)| path.clone());
            for path in observed.wanted.iter().map(Resource::path).chain(existing) {
                if !paths.contains(&path) {
                    paths.push(path);
                }
            }
            planner.plan.memo = serde_json::to_string(&Memo {
                cluster_id: observed.names.cluster_id.clone(),
                paths,
            })
            .ok();
        }
        Goal::Delete => finalizers.extend([EXTERNAL_FINALIZER, INTERNAL_FINALIZER]),
    }
    planner.delete_obsolete();
    Plan { finalizers: finalizers.into_iter().map(str::to_owned).collect(), ..planner.plan }
}

/// Whether serving would create or change something that other Services use too.
pub fn builds_shared(member: &Member<Spec>, observed: &Observed) -> bool {
    let mut planner = Planner::new(observed);
    planner.serve(member);
    planner
        .plan
        .steps
        .iter()
        .any(|step| matches!(step, Step::Write(_, write) if observed.names.is_shared(&write.path)))
}

fn target(path: &str) -> String {
    match paths::kind(path) {
        "instanceGroups" => path.to_owned(),
        kind => format!("{kind}/{}", paths::name(path)),
    }
}

impl<'a> Planner<'a> {
    fn new(observed: &'a Observed) -> Self {
        Self { observed, plan: Plan::default(), address: ADDRESS.to_owned(), replaces_rule: false }
    }

    fn serve(&mut self, member: &Member<Spec>) {
        let Some((rule, others)) = self.observed.wanted.split_first() else { return };
        let mut rule_must_go = false;
        for resource in others {
            let path = resource.path();
            match paths::kind(&path) {
                "targetPools" => rule_must_go |= self.pool(&path, &resource.body),
                "backendServices" => rule_must_go |= self.backend_service(&path, &resource.body),
                "httpHealthChecks" | "healthChecks" => self.check(&path, &resource.body),
                "instanceGroups" if self.observed.get(&path).is_null() => {
                    self.insert(Stage::Prepare, &path, &resource.body)
                }
                _ => {}
            }
        }
        self.rule(&rule.body, rule_must_go, &member.service);
        for resource in others.iter().filter(|resource| resource.collection == "global/firewalls") {
            self.firewall(&resource.path(), &resource.body);
        }
    }

    fn push(&mut self, stage: Stage, write: Write, changes: Vec<Change>) {
        self.plan.push(Step::Write(stage, write), changes);
    }

    fn insert(&mut self, stage: Stage, path: &str, body: &Value) {
        self.push(
            stage,
            Write::new(Action::Insert, path, body.clone()),
            vec![Change::create(&target(path), body)],
        );
    }

    fn delete(&mut self, stage: Stage, path: &str, impact: Impact) {
        self.push(
            stage,
            Write::delete(path),
            vec![Change { impact, ..Change::delete(&target(path)) }],
        );
    }

    /// Deletes the resource so that it can be made anew, and shows the fields that call for it.
    fn drop_for(&mut self, stage: Stage, path: &str, wanted: &Value, fields: &[&str]) {
        let live = self.observed.get(path);
        let show =
            |change: Change, field: &&str| change.changed(field, &live[*field], &wanted[*field]);
        self.push(
            stage,
            Write::delete(path),
            vec![fields.iter().fold(Change::delete(&target(path)), show)],
        );
    }

    /// Timings that are larger in the cloud are someone's tuning, and stay.
    fn check(&mut self, path: &str, wanted: &Value) {
        let live = self.observed.get(path);
        if live.is_null() {
            return self.insert(Stage::Prepare, path, wanted);
        }
        let (mut body, mut changes) = (live.clone(), Vec::new());
        let mut compare = |holder: &mut Value, field: &str, wanted: &Value| {
            let had = &holder[field];
            let is_timing = !matches!(field, "port" | "requestPath" | "type");
            if had != wanted && !(is_timing && had.as_u64() > wanted.as_u64()) {
                changes
                    .push(Change::update(&target(path), Impact::Safe).changed(field, had, wanted));
                holder[field] = wanted.clone();
            }
        };
        for (field, value) in
            wanted.as_object().into_iter().flatten().filter(|(field, _)| *field != "description")
        {
            match value.as_object() {
                Some(nested) => {
                    nested.iter().for_each(|(inner, value)| compare(&mut body[field], inner, value))
                }
                None => compare(&mut body, field, value),
            }
        }
        self.push(Stage::Prepare, Write::new(Action::Put, path, body), changes);
    }

    fn firewall(&mut self, path: &str, wanted: &Value) {
        let (live, wanted) = (self.observed.get(path), with_address(wanted, &self.address));
        let waits_for_rule =
            wanted["destinationRanges"][0] == ADDRESS || (self.replaces_rule && !live.is_null());
        let stage = match () {
            () if wanted["denied"].is_array() => Stage::AfterFirewalls,
            () if waits_for_rule => Stage::Firewalls,
            () => Stage::Prepare,
        };
        if live.is_null() {
            return self.insert(stage, path, &wanted);
        }
        let circumstances = Circumstances {
            address: &self.address,
            tags_follow_nodes: self.observed.tags_follow_nodes,
        };
        let (mut patch, mut changes) = (object(&[("name", paths::name(path).into())]), Vec::new());
        for (field, value, impact) in firewall::differences(live, &wanted, &circumstances) {
            changes.push(Change::update(&target(path), impact).changed(
                field,
                &live[field],
                &value,
            ));
            patch[field] = value;
        }
        self.push(stage, Write::new(Action::Patch, path, patch), changes);
    }
}

/// The firewall with the address in place of its placeholder.
pub fn with_address(firewall: &Value, address: &str) -> Value {
    let mut firewall = firewall.clone();
    if firewall["destinationRanges"][0] == ADDRESS {
        firewall["destinationRanges"][0] = address.into();
    }
    if text(&firewall["description"]).contains(ADDRESS) {
        firewall["description"] = text(&firewall["description"]).replace(ADDRESS, address).into();
    }
    firewall
}
