//! Finds what the cloud holds for a Service.

use serde_json::value::RawValue;
use wasm_ccm_sdk::{Context, Diagnostics, Error, Goal, InventoryItem, Member, Result, Surveyed};

use crate::api::Api;
use crate::memo::Memo;
use crate::translate::{Spec, balancer_name};
use crate::wire::{Balancer, HOSTNAME_SUFFIX, ReservedIp};
use crate::{annotations, backends, ownership, reserved_ip, settings};

pub struct Observed {
    pub(crate) balancer: Option<Balancer>,
    /// A load balancer that is not the Service's has the name that a create would use.
    pub(crate) name_taken: bool,
    /// The reserved IP that the Service names. It is free, or already the load balancer's.
    pub(crate) reserved_ip: Option<ReservedIp>,
    /// The firewall that the Service names, as an ID.
    pub(crate) firewall_id: Option<String>,
    pub(crate) node_ips: Vec<String>,
    pub(crate) memo: Memo,
    pub(crate) region: String,
}

pub fn observe(member: &Member<Spec>, context: Context) -> Result<Observed> {
    let api = Api::new(context);
    let memo = Memo::read(member.memo.as_deref());
    let (balancer, name_taken) = find_balancer(member, &memo, &api, context)?;
    let mut observed = Observed {
        balancer,
        name_taken,
        reserved_ip: None,
        firewall_id: None,
        node_ips: Vec::new(),
        memo,
        region: api.region.clone(),
    };
    if !matches!(member.goal, Goal::Delete) {
        observed.node_ips = backends::node_ips(context.cluster, &mut Diagnostics::default());
    }
    if let Goal::Serve(spec) = &member.goal {
        let balancer = observed.balancer.as_ref();
        if let Some(wanted) = &spec.reserved_ip {
            observed.reserved_ip = Some(reserved_ip::claim(wanted, balancer, &api)?);
        }
        if let (Some(wanted), Some(balancer)) = (&spec.load_balancer.firewall_id, balancer) {
            observed.firewall_id = Some(firewall_id(wanted, balancer, &api)?);
        }
    }
    Ok(observed)
}

pub fn survey(api: &Api) -> Result<Vec<InventoryItem>> {
    #[derive(serde::Deserialize)]
    struct Identity {
        id: String,
        name: String,
        #[serde(default)]
        cluster_id: String,
    }
    let response = api.list_balancers()?;
    let item = |raw: &RawValue| {
        let Identity { id, name, cluster_id } = parse(raw.get())?;
        let owned_id = cluster_id.eq_ignore_ascii_case(&api.cluster_id).then(|| id.clone());
        Ok(InventoryItem { keys: vec![id, name], value: raw.get().to_owned(), owned_id })
    };
    response.json::<Vec<&RawValue>>()?.into_iter().map(item).collect()
}

/// Tries each hint, then the name that a create would use. Also tells whether that is taken.
fn find_balancer(
    member: &Member<Spec>,
    memo: &Memo,
    api: &Api,
    context: Context,
) -> Result<(Option<Balancer>, bool)> {
    let service = &member.service;
    let computed =
        balancer_name(&context.cluster.setting_or_placeholder(settings::CLUSTER_NAME.key), service);
    let name = match &member.goal {
        Goal::Serve(spec) => spec.load_balancer.name.as_deref().unwrap_or(&computed),
        Goal::FollowNodes | Goal::Delete => &computed,
    };
    let published =
        service.ingress.iter().find_map(|it| it.hostname.as_ref()?.strip_suffix(HOSTNAME_SUFFIX));
    let hints = [
        memo.id.as_deref(),
        annotations::BALANCER_ID.raw(service),
        annotations::BALANCER_NAME.raw(service),
        published,
        memo.creating.as_deref(),
    ];
    // A list may lag a write, so it proves absence only where nothing suggests otherwise.
    let trust_a_miss = hints.iter().all(Option::is_none) && !matches!(member.goal, Goal::Delete);

    let mut tried = Vec::new();
    let mut name_taken = false;
    for key in hints.into_iter().flatten().filter(|hint| could_be_a_name(hint)).chain([name]) {
        if tried.contains(&key) {
            continue;
        }
        tried.push(key);
        let found = match context.cloud.surveyed(key) {
            Surveyed::Found(json) => Some(parse(&json)?),
            Surveyed::Missing if trust_a_miss => None,
            Surveyed::Missing | Surveyed::NotSurveyed => api.balancer(key)?,
        };
        let Some(balancer) = found else { continue };
        if matches!(member.goal, Goal::Delete)
            && ownership::is_inherited(&balancer, service, context.cluster)
        {
            continue;
        }
        let recorded = memo.id.as_ref() == Some(&balancer.id)
            && balancer.cluster_id.eq_ignore_ascii_case(&api.cluster_id);
        if recorded || ownership::belongs_to(&balancer, service, context.cluster) {
            return Ok((Some(balancer), false));
        }
        name_taken |= balancer.name == name;
    }
    Ok((None, name_taken))
}

/// A hint that cannot be a path segment finds nothing, and must not fail the pass.
fn could_be_a_name(hint: &str) -> bool {
    hint.len() <= 255 && !hint.contains(['/', '\\']) && !matches!(hint, "" | "." | "..")
}

/// The API reports a firewall by ID, so a name must be resolved before it can be compared.
fn firewall_id(wanted: &str, balancer: &Balancer, api: &Api) -> Result<String> {
    let is_uuid =
        wanted.len() == 36 && wanted.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit());
    if is_uuid || wanted == balancer.firewall_id {
        return Ok(wanted.to_owned());
    }
    let mut named = api.firewalls()?;
    named.retain(|firewall| firewall.name == wanted);
    let current = named.iter().find(|firewall| firewall.id == balancer.firewall_id);
    Ok(current.or(named.first()).map_or(wanted, |firewall| &firewall.id).to_owned())
}

fn parse<'a, T: serde::Deserialize<'a>>(json: &'a str) -> Result<T> {
    serde_json::from_str(json)
        .map_err(|cause| Error::backoff(format!("a listed load balancer is unreadable: {cause}")))
}
