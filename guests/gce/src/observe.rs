//! Reads what the cloud holds for a Service, and settles what the spec left open.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use wasm_ccm_sdk::{Context, Diagnostics, Error, Event, Goal, Member, Result, Surveyed};

use crate::api::{Api, SOON, parse_object};
use crate::cluster_id::{self, ClusterId};
use crate::json::{items, object, text, text_or, texts};
use crate::names::{self, Names};
use crate::nodes::Backends;
use crate::settings::{self, Place, found};
use crate::translate::{NODE_TAGS, Resource, Spec};
use crate::{node_tags, ownership, paths, plan};

/// Held shared while a Service may attach itself to what is shared, and exclusively to delete that.
pub const IN_USE_LOCK: &str = "shared-in-use";
/// Held by the one Service that creates or mends what is shared.
const BUILD_LOCK: &str = "shared-build";

/// What the module remembers about a Service, in the host's record.
#[derive(Default, Serialize, Deserialize)]
pub struct Memo {
    pub cluster_id: String,
    /// All that it uses, or was about to when a pass began to write.
    pub paths: Vec<String>,
}

pub struct Observed {
    pub(crate) place: Place,
    pub(crate) names: Names,
    /// Each path that was read, with null for what is not there.
    pub(crate) live: Map<String, Value>,
    /// The spec's resources, with node tags and instance groups settled.
    pub(crate) wanted: Vec<Resource>,
    pub(crate) backends: Backends,
    pub(crate) memo: Memo,
    /// The ID to store, if the ConfigMap is missing.
    pub(crate) unstored_cluster_id: Option<String>,
    pub(crate) is_anothers: bool,
    pub(crate) tags_follow_nodes: bool,
    pub(crate) manages_groups: bool,
    pub(crate) is_legacy_network: bool,
    pub(crate) annotates: bool,
    pub(crate) events: Vec<Event>,
    pub(crate) is_applied: bool,
}

pub fn observe(member: &Member<Spec>, context: Context) -> Result<Observed> {
    let api = Api::new(context);
    let mut observed = Observed::new(member, &api)?;
    if member.unfinished {
        await_operations(&observed.names, &api)?;
    }
    if !observed.wanted.is_empty() {
        context.cloud.lock_shared(IN_USE_LOCK);
    }
    observed.read_own(member, &api)?;
    observed.is_anothers =
        ownership::is_anothers(&member.service, context.cluster, observed.rule());
    if observed.is_anothers || matches!(member.goal, Goal::Delete) {
        return Ok(observed);
    }

    let rule = observed.wanted.first().map_or(observed.rule(), |rule| &rule.body);
    observed.backends =
        Backends::new(context.cluster, &api.place, is_internal(rule), &mut Diagnostics::default());
    if let Goal::FollowNodes = member.goal {
        return observed.read_groups_to_follow(&api).map(|()| observed);
    }
    // Google shows a resource before it may be used, so a new load balancer's writes would fail.
    let attaches = || observed.wanted.iter().any(|it| observed.names.is_shared(&it.path()));
    if member.service.ingress.is_empty() && attaches() && context.cloud.is_locked(BUILD_LOCK) {
        return Err(being_built());
    }
    if let Goal::Serve(spec) = &member.goal {
        observed.keep_defaults(&spec.defaults);
    }
    observed.settle_tags(&api)?;
    observed.settle_groups(&api)?;
    observed.check_references(&api)?;
    if observed.unstored_cluster_id.is_some() || plan::builds_shared(member, &observed) {
        if !context.cloud.try_lock(BUILD_LOCK) {
            return Err(being_built());
        }
        let shared: Vec<_> = observed
            .wanted
            .iter()
            .map(Resource::path)
            .filter(|path| observed.names.is_shared(path))
            .collect();
        observed.read_directly(&shared.iter().map(String::as_str).collect::<Vec<_>>(), &api)?;
    }
    Ok(observed)
}

fn being_built() -> Error {
    Error::wait("another Service is setting up what they share", SOON)
}

pub fn is_internal(rule: &Value) -> bool {
    rule["loadBalancingScheme"] == "INTERNAL"
}

/// What an earlier pass began may not show yet, and would land after a clean-up.
fn await_operations(names: &Names, api: &Api) -> Result<()> {
    let mut requests = vec![
        api.request("GET", &api.place.regional("operations")),
        api.request("GET", "global/operations"),
    ];
    requests =
        requests.into_iter().map(|request| request.query("filter", "status ne DONE")).collect();
    for list in api.list_all(requests) {
        // Google's controller needs no permission to list operations, so an account may lack it.
        for operation in list.or_else(|it| {
            if it.is_forbidden() || it.status == 404 { Ok(Vec::new()) } else { Err(it) }
        })? {
            let operation = parse_object(&operation)?;
            if operation["status"] != "DONE" && !names.is_shared(text(&operation["targetLink"])) {
                return Err(Error::wait(
                    format!("waiting for the operation {}", text(&operation["name"])),
                    SOON,
                ));
            }
        }
    }
    Ok(())
}

impl Observed {
    fn new(member: &Member<Spec>, api: &Api) -> Result<Self> {
        let cluster = api.context.cluster;
        let memo: Memo = member
            .memo
            .as_deref()
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default();
        let stored = ClusterId::read(cluster);
        let cluster_id = if memo.paths.is_empty() { stored.as_str() } else { &memo.cluster_id };
        let mut wanted =
            if let Goal::Serve(spec) = &member.goal { spec.resources.clone() } else { Vec::new() };
        let unstored = matches!(stored, ClusterId::Unstored(_)) && !wanted.is_empty();
        // Another ID would rebuild every load balancer, which nobody asks for by editing a ConfigMap.
        if cluster_id != stored.as_str() && !wanted.is_empty() {
            if !unstored {
                return Err(Error::Input(format!(
                    "the ID in the ConfigMap {} has changed: restore {cluster_id}",
                    cluster_id::PLACE
                )));
            }
            let restored = serde_json::to_string(&wanted)
                .unwrap_or_default()
                .replace(stored.as_str(), cluster_id);
            wanted = serde_json::from_str(&restored).expect("an ID needs no escaping");
        }
        Ok(Self {
            names: Names::new(&member.service, cluster_id, &api.place),
            unstored_cluster_id: unstored.then(|| cluster_id.to_owned()),
            place: api.place.clone(),
            live: Map::new(),
            wanted,
            backends: Backends::default(),
            memo,
            is_anothers: false,
            tags_follow_nodes: false,
            manages_groups: !settings::has_feature(cluster, "SkipIGsManagement"),
            is_legacy_network: settings::is_on(cluster, found::LEGACY_NETWORK),
            annotates: settings::is_on(cluster, "enable-l4-lb-annotations"),
            events: Vec::new(),
            is_applied: false,
        })
    }

    /// Null if it is not there.
    pub(crate) fn get(&self, path: &str) -> &Value {
        self.live.get(path).unwrap_or(&Value::Null)
    }

    pub(crate) fn rule(&self) -> &Value {
        self.get(&self.names.rule())
    }

    /// Reads what is wanted, what was used before, and what those link to.
    fn read_own(&mut self, member: &Member<Spec>, api: &Api) -> Result<()> {
        let (names, deleting) = (self.names.clone(), matches!(member.goal, Goal::Delete));
        let mut paths = vec![names.rule()];
        if let Goal::FollowNodes = member.goal {
            paths.push(names.pool());
        } else {
            paths.push(names.address());
            paths.extend(self.wanted.iter().map(Resource::path).chain(self.memo.paths.clone()));
        }
        if deleting && self.memo.paths.is_empty() {
            paths.extend(names.candidates());
            let zones = settings::list(api.context.cluster, found::ZONES);
            paths.extend(zones.iter().map(|zone| names::group(&names.cluster_id, zone)));
        }
        let candidates = names.candidates();
        while !paths.is_empty() {
            self.read(&paths, deleting, api)?;
            paths = self.linked();
            if self.memo.paths.is_empty()
                && !self.rule().is_null()
                && !matches!(member.goal, Goal::FollowNodes)
            {
                // Only a take-over finds these, as nothing links to them.
                paths.push(if is_internal(self.rule()) {
                    names.legacy_firewall()
                } else {
                    names.deny_firewall()
                });
            }
            let is_ours = |path: &String| {
                candidates.contains(path)
                    || *path == names::group(&names.cluster_id, paths::location(path))
            };
            paths.retain(|path| is_ours(path) && !self.live.contains_key(path));
        }
        if deleting && self.live.keys().any(|path| paths::kind(path) == "instanceGroups") {
            // A zone that has lost its Nodes still has its group.
            let zones = settings::list(api.context.cluster, found::ZONES);
            self.read(
                &zones.iter().map(|zone| names::group(&names.cluster_id, zone)).collect::<Vec<_>>(),
                true,
                api,
            )?;
        }
        Ok(())
    }

    fn linked(&self) -> Vec<String> {
        let mut paths = Vec::new();
        for (path, resource) in self.live.iter().filter(|(_, resource)| !resource.is_null()) {
            let groups = items(&resource["backends"]).iter().map(|backend| text(&backend["group"]));
            let links = [text(&resource["target"]), text(&resource["backendService"])].into_iter();
            paths.extend(
                links
                    .chain(texts(&resource["healthChecks"]))
                    .chain(groups)
                    .map(|link| paths::of_link(link).to_owned()),
            );
            paths.extend(self.names.probe_firewall(path));
            paths.extend((paths::kind(path) == "forwardingRules").then(|| self.names.firewall()));
        }
        paths
    }

    /// A list may lag a write, so the survey proves absence only where nothing suggests otherwise.
    fn read(&mut self, paths: &[String], deleting: bool, api: &Api) -> Result<()> {
        let mut unknown = Vec::new();
        for path in paths {
            if self.live.contains_key(path) || unknown.contains(&path.as_str()) {
                continue;
            }
            let expected =
                deleting || self.memo.paths.contains(path) || paths::kind(path) == "instanceGroups";
            match api.context.cloud.surveyed(path) {
                Surveyed::Found(json) => drop(self.live.insert(path.clone(), parse_object(&json)?)),
                Surveyed::Missing if !expected => drop(self.live.insert(path.clone(), Value::Null)),
                Surveyed::Missing | Surveyed::NotSurveyed => unknown.push(path.as_str()),
            }
        }
        self.read_directly(&unknown, api)
    }

    pub(crate) fn read_directly(&mut self, paths: &[&str], api: &Api) -> Result<()> {
        for (path, resource) in paths.iter().zip(api.get_all(paths)?) {
            self.live.insert((*path).to_owned(), resource);
        }
        Ok(())
    }

    fn read_groups_to_follow(&mut self, api: &Api) -> Result<()> {
        if !is_internal(self.rule()) || !self.manages_groups {
            return Ok(());
        }
        api.context.cloud.lock_shared(IN_USE_LOCK);
        let groups: Vec<_> = self
            .backends
            .zones()
            .into_iter()
            .map(|zone| names::group(&self.names.cluster_id, zone))
            .collect();
        self.read(&groups, false, api)
    }

    /// What only a new rule takes, an existing one keeps. So does one that is being recreated, by
    /// way of the Address that holds its IP.
    fn keep_defaults(&mut self, fields: &[String]) {
        let (rule, held) = (self.rule(), self.get(&self.names.address()));
        let (existing, internal) = if rule.is_null() {
            (held, held["addressType"] == "INTERNAL")
        } else {
            (rule, is_internal(rule))
        };
        let existing = existing.clone();
        if let Some(wanted) = self.wanted.first_mut().filter(|it| is_internal(&it.body) == internal)
        {
            for field in fields.iter().filter(|&field| existing[field].is_string()) {
                wanted.body[field] = existing[field].clone();
            }
        }
    }

    /// A firewall with no target would apply to every machine of the network.
    fn settle_tags(&mut self, api: &Api) -> Result<()> {
        let is_open = |resource: &Resource| resource.body["targetTags"][0] == NODE_TAGS;
        if !self.wanted.iter().any(is_open) {
            return Ok(());
        }
        let mut tags: Value = match api.context.cloud.surveyed(node_tags::SURVEY_KEY) {
            Surveyed::Found(json) => serde_json::from_str(&json).unwrap_or_default(),
            _ => node_tags::compute(&self.backends, api)?.into(),
        };
        if items(&tags).is_empty() {
            tags = self.get(&self.names.firewall())["targetTags"].clone();
        }
        if items(&tags).is_empty() {
            return Err(Error::Input("no Node's instance gives a network tag for the firewall: set node-tags in gce.conf".to_owned()));
        }
        self.wanted
            .iter_mut()
            .filter(|resource| is_open(resource))
            .for_each(|it| it.body["targetTags"] = tags.clone());
        self.tags_follow_nodes = true;
        Ok(())
    }

    /// Where another party manages the groups, the backends are those that it has made.
    fn settle_groups(&mut self, api: &Api) -> Result<()> {
        if self.manages_groups || !self.wanted.first().is_some_and(|rule| is_internal(&rule.body)) {
            return Ok(());
        }
        let prefix = names::group_name(&self.names.cluster_id);
        let mut backends = Vec::new();
        for collection in
            self.wanted.iter().map(|it| &it.collection).filter(|it| it.ends_with("/instanceGroups"))
        {
            for group in api.list(
                api.request("GET", collection).query("filter", &format!("name eq {prefix}.*")),
            )? {
                backends.push(object(&[(
                    "group",
                    api.place.link(&format!("{collection}/{}", text(&group["name"]))).into(),
                )]));
            }
        }
        self.wanted.retain(|resource| !resource.collection.ends_with("/instanceGroups"));
        self.wanted
            .iter_mut()
            .filter(|it| it.body["backends"].is_array())
            .for_each(|it| it.body["backends"] = backends.clone().into());
        Ok(())
    }

    /// Fails before any write on what would otherwise fail after the old rule is gone.
    fn check_references(&self, api: &Api) -> Result<()> {
        let Some(wanted) = self.wanted.first().map(|rule| &rule.body) else { return Ok(()) };
        let (live, subnetwork) = (self.rule(), paths::of_link(text(&wanted["subnetwork"])));
        let moves = !live.is_null()
            && !subnetwork.is_empty()
            && subnetwork != paths::of_link(text(&live["subnetwork"]));
        if moves && api.get_all(&[subnetwork])?[0].is_null() {
            return Err(Error::Input(format!("there is no subnetwork {subnetwork}")));
        }

        let ip = text(&wanted["IPAddress"]);
        let tier = |resource: &Value| text_or(&resource["networkTier"], "PREMIUM").to_owned();
        let keeps_ip = live["IPAddress"] == ip && !is_internal(live) && tier(live) == tier(wanted);
        if ip.is_empty() || is_internal(wanted) || keeps_ip {
            return Ok(());
        }
        let address = api.address_with(ip)?;
        let problem = match &address {
            Value::Null => format!(
                "is not a regional Address of {} in {}; a global one will not do",
                api.place.project, api.place.region
            ),
            _ if address["addressType"] == "INTERNAL" => "is an internal Address".to_owned(),
            _ if tier(&address) != tier(wanted) => {
                format!("has the tier {}, and the Service wants {}", tier(&address), tier(wanted))
            }
            _ => return Ok(()),
        };
        Err(Error::Input(format!("spec.loadBalancerIP: {ip} {problem}")))
    }
}
