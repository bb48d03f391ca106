//! Keeps the instance groups that internal load balancers share in step with the Nodes.
//! Services create and delete the groups.

use wasm_ccm_sdk::{Change, Diagnostics, Error, Impact, NodeReport, Result};

use crate::api::{Api, Failure, parse_object};
use crate::cluster_id::ClusterId;
use crate::json::{object, set, text};
use crate::nodes::Backends;
use crate::operations::{Action, Write};
use crate::plan::instance_list;
use crate::settings::{self, found};
use crate::{names, paths};

const MOST_MEMBERS: usize = 1000;
/// Each try leaves out the instances that the last one's error named.
const MOST_TRIES: usize = 20;

#[derive(Default)]
pub struct Memberships {
    groups: Vec<Group>,
    backends: Backends,
}

struct Group {
    path: String,
    added: Vec<String>,
    removed: Vec<String>,
}

impl Memberships {
    pub fn observe(api: &Api) -> Result<Self> {
        let cluster = api.context.cluster;
        let manages = settings::is_on(cluster, "serves-services")
            && !settings::has_feature(cluster, "SkipIGsManagement");
        let Some(ClusterId::Stored(cluster_id)) = manages.then(|| ClusterId::read(cluster)) else {
            return Ok(Self::default());
        };
        let backends = Backends::new(cluster, &api.place, true, &mut Diagnostics::default());
        let known_zones = settings::list(cluster, found::ZONES);
        let zones = set(known_zones.iter().map(String::as_str).chain(backends.zones()));
        let paths: Vec<_> = zones.iter().map(|zone| names::group(&cluster_id, zone)).collect();
        let every_state = object(&[("instanceState", "ALL".into())]);
        let lists = api.list_all(
            paths
                .iter()
                .map(|path| {
                    api.request("POST", &format!("{path}/listInstances")).json(&every_state)
                })
                .collect(),
        );

        let mut groups = Vec::new();
        for (path, list) in paths.into_iter().zip(lists) {
            if list.as_ref().is_err_and(|failure| failure.proves_absence_of(&path)) {
                continue;
            }
            let members = list?
                .iter()
                .map(|item| parse_object(item))
                .collect::<std::result::Result<Vec<_>, _>>()?;
            let in_zone =
                backends.machines.iter().filter(|machine| machine.zone() == paths::location(&path));
            let wanted: Vec<_> =
                in_zone.take(MOST_MEMBERS).map(|machine| machine.link(&api.place)).collect();
            let live: Vec<_> = members.iter().map(|member| text(&member["instance"])).collect();
            let (added, removed) =
                backends.moves(&live, &wanted.iter().map(String::as_str).collect::<Vec<_>>());
            let [added, removed] =
                [added, removed].map(|links| links.into_iter().map(str::to_owned).collect());
            groups.push(Group { path, added, removed });
        }
        Ok(Self { groups, backends })
    }

    pub fn changes(&self) -> Vec<Change> {
        let show = |group: &Group| {
            let change = Change::update(&group.path, Impact::Membership);
            let change = group
                .removed
                .iter()
                .fold(change, |change, link| change.removed("instances[]", &paths::name(link)));
            group
                .added
                .iter()
                .fold(change, |change, link| change.added("instances[]", &paths::name(link)))
        };
        self.groups.iter().map(show).filter(|change| !change.fields.is_empty()).collect()
    }

    /// An instance that cannot join, such as one of another subnet or balanced group, is reported
    /// on its Node and keeps no other out.
    pub fn apply(mut self, api: &Api, nodes: &mut Vec<NodeReport>) -> Result<()> {
        let mut first_error =
            call(api, "removeInstances", &mut self.groups, |group| &mut group.removed)
                .pop()
                .map(|(.., it)| it.into());
        for _ in 0..MOST_TRIES {
            for (index, mut links, failure) in
                call(api, "addInstances", &mut self.groups, |group| &mut group.added)
            {
                let is_named =
                    |link: &String| failure.message.contains(&format!("{}'", paths::of_link(link)));
                let named: Vec<_> = links
                    .iter()
                    .filter(|link| is_named(link))
                    .map(|link| paths::of_link(link))
                    .collect();
                for machine in self
                    .backends
                    .machines
                    .iter()
                    .filter(|machine| named.contains(&machine.path.as_str()))
                {
                    nodes.push(NodeReport::warning(
                        &machine.node,
                        "FailedToJoinInstanceGroup",
                        &failure.message,
                    ));
                }
                if !named.is_empty() {
                    links.retain(|link| !is_named(link));
                    self.groups[index].added = links;
                }
                first_error.get_or_insert(Error::from(failure));
            }
        }
        first_error.map_or(Ok(()), Err)
    }
}

/// Takes each group's links, and calls the method with them. Gives back those that failed.
fn call(
    api: &Api,
    method: &'static str,
    groups: &mut [Group],
    links: fn(&mut Group) -> &mut Vec<String>,
) -> Vec<(usize, Vec<String>, Failure)> {
    let (mut taken, mut writes) = (Vec::new(), Vec::new());
    for (index, group) in groups.iter_mut().enumerate() {
        let links = std::mem::take(links(group));
        if !links.is_empty() {
            let body = instance_list(&links.iter().map(String::as_str).collect::<Vec<_>>());
            writes.push(Write::new(Action::Call(method), &group.path, body));
            taken.push((index, links));
        }
    }
    let results = taken.into_iter().zip(api.write_all(&writes));
    let failed = results.filter_map(|((index, links), result)| Some((index, links, result.err()?)));
    // The last internal Service may have taken the group along meanwhile.
    failed.filter(|(index, _, failure)| !failure.proves_absence_of(&groups[*index].path)).collect()
}
