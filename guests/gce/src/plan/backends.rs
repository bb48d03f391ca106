//! Target pools and backend services, and their members.

use serde_json::Value;
use wasm_ccm_sdk::{Change, Impact};

use super::{Planner, Stage, target};
use crate::json::{Set, items, object, set, text, text_or, texts};
use crate::names;
use crate::operations::{Action, Write};
use crate::paths::{self, of_link};

const MOST_IN_NEW_POOL: usize = 200;
const MOST_IN_ONE_CALL: usize = 1000;

fn links(list: &Value) -> Set<'_> {
    set(texts(list).map(of_link))
}

fn group_of(backend: &Value) -> &str {
    of_link(text(&backend["group"]))
}

/// The body of a call that adds or removes instances.
pub fn instance_list(links: &[&str]) -> Value {
    object(&[(
        "instances",
        links.iter().map(|&link| object(&[("instance", link.into())])).collect(),
    )])
}

impl Planner<'_> {
    pub(super) fn follow_nodes(&mut self) {
        let observed = self.observed;
        let pool = observed.names.pool();
        if !observed.get(&pool).is_null() {
            let links: Vec<_> = observed
                .backends
                .machines
                .iter()
                .map(|machine| machine.link(&observed.place))
                .collect();
            self.pool_members(
                &pool,
                &observed.get(&pool)["instances"],
                &links.iter().map(String::as_str).collect::<Vec<_>>(),
            );
        }

        let path = of_link(text(&observed.rule()["backendService"]));
        if observed.get(path).is_null() || !observed.manages_groups {
            return;
        }
        let mut backends = Vec::new();
        for zone in observed.backends.zones() {
            let group = names::group(&observed.names.cluster_id, zone);
            if observed.get(&group).is_null() {
                self.insert(
                    Stage::Prepare,
                    &group,
                    &object(&[("name", paths::name(&group).into())]),
                );
            }
            backends.push(object(&[("group", observed.place.link(&group).into())]));
        }
        self.plan.changes.iter_mut().for_each(|change| change.impact = Impact::Membership);
        let mut wanted = observed.get(path).clone();
        wanted["backends"] = backends.into();
        self.backend_service(path, &wanted);
    }

    /// A pool has no update. Tells whether it is made anew.
    pub(super) fn pool(&mut self, path: &str, wanted: &Value) -> bool {
        let live = self.observed.get(path);
        let mut instances: Vec<_> = texts(&wanted["instances"]).collect();
        let affinity = text(&wanted["sessionAffinity"]);
        let differing = [
            ("sessionAffinity", text_or(&live["sessionAffinity"], affinity) != affinity),
            ("healthChecks", links(&live["healthChecks"]) != links(&wanted["healthChecks"])),
        ];
        let differing: Vec<_> =
            differing.into_iter().filter_map(|(field, differs)| differs.then_some(field)).collect();
        if !live.is_null() {
            if differing.is_empty() {
                self.pool_members(path, &live["instances"], &instances);
                return false;
            }
            self.drop_for(Stage::DropPool, path, wanted, &differing);
            let had: Vec<_> = texts(&live["instances"]).collect();
            let (added, removed) = self.observed.backends.moves(&had, &instances);
            let removed = set(removed);
            instances =
                had.iter().copied().filter(|link| !removed.contains(link)).chain(added).collect();
        }
        let (first, rest) = instances.split_at(instances.len().min(MOST_IN_NEW_POOL));
        let mut body = wanted.clone();
        body["instances"] = first.into();
        self.insert(Stage::Backends, path, &body);
        self.pool_members(path, &Value::Null, rest);
        !live.is_null()
    }

    fn pool_members(&mut self, path: &str, live: &Value, wanted: &[&str]) {
        let (added, removed) =
            self.observed.backends.moves(&texts(live).collect::<Vec<_>>(), wanted);
        for (method, links) in [("addInstance", added), ("removeInstance", removed)] {
            for batch in links.chunks(MOST_IN_ONE_CALL) {
                let show = if method == "addInstance" { Change::added } else { Change::removed };
                let change = Change::update(&target(path), Impact::Membership);
                let change = batch
                    .iter()
                    .fold(change, |change, link| show(change, "instances[]", &of_link(link)));
                self.push(
                    Stage::Members,
                    Write::new(Action::Call(method), path, instance_list(batch)),
                    vec![change],
                );
            }
        }
    }

    /// Fields that someone else has set stay. Tells whether the rule must go first.
    pub(super) fn backend_service(&mut self, path: &str, wanted: &Value) -> bool {
        let live = self.observed.get(path);
        if live.is_null() {
            self.insert(Stage::Backends, path, wanted);
            return false;
        }
        let (mut body, mut changes) = (live.clone(), Vec::new());
        let differs = |field: &str, default| {
            text_or(&live[field], default) != text_or(&wanted[field], default)
        };
        let changes_protocol = differs("protocol", "TCP");
        for (field, differs, impact) in [
            ("protocol", changes_protocol, Impact::Disruptive),
            ("sessionAffinity", differs("sessionAffinity", "NONE"), Impact::Safe),
            (
                "healthChecks",
                links(&live["healthChecks"]) != links(&wanted["healthChecks"]),
                Impact::Safe,
            ),
        ] {
            if differs {
                changes.push(Change::update(&target(path), impact).changed(
                    field,
                    &live[field],
                    &wanted[field],
                ));
                body[field] = wanted[field].clone();
            }
        }

        let (had, wants) = (items(&live["backends"]), items(&wanted["backends"]));
        let (had_groups, wanted_groups) =
            (set(had.iter().map(group_of)), set(wants.iter().map(group_of)));
        // A Node that does not say where it is yet may be in any of the groups.
        let may_shrink = !wants.is_empty() && self.observed.backends.unplaced.is_empty();
        let kept = had.iter().filter(|it| !may_shrink || wanted_groups.contains(group_of(it)));
        let backends: Vec<_> = kept
            .chain(wants.iter().filter(|it| !had_groups.contains(group_of(it))))
            .cloned()
            .collect();
        let groups = set(backends.iter().map(group_of));
        if groups != had_groups {
            let show = |groups: &Set| Value::from_iter(groups.iter().copied());
            changes.push(Change::update(&target(path), Impact::Membership).changed(
                "backends",
                &show(&had_groups),
                &show(&groups),
            ));
        }
        body["backends"] = backends.into();
        self.push(Stage::Backends, Write::new(Action::Put, path, body), changes);
        changes_protocol
    }
}
