//! Google Compute Engine: external and internal load balancers, instances and routes.
//!
//! Resources are JSON as the Compute API has them, each under its path within the project,
//! such as `global/firewalls/NAME`.

pub mod annotations;
mod api;
mod apply;
mod cluster_id;
mod cluster_subject;
mod configure;
mod firewall;
mod group_members;
mod instances;
mod json;
mod names;
mod node_tags;
mod nodes;
mod observe;
mod operations;
mod ownership;
mod paths;
mod plan;
mod portable;
mod report;
mod routes;
mod settings;
mod shared_vpc;
mod survey;
#[cfg(test)]
mod tests;
mod translate;

use wasm_ccm_sdk::portable::{Mapped, Wish};
use wasm_ccm_sdk::{
    Ability, Change, Cluster, Context, Description, Diagnostics, InventoryItem, Member, Node, Plan,
    Presence, Provider, Report, Result, Service, Translation,
};

use api::Api;
pub use observe::Observed;
pub use plan::Step;
pub use translate::{Resource, Spec};

pub struct Gce;

#[cfg(feature = "component")]
wasm_ccm_sdk::export_provider!(Gce);

impl Provider for Gce {
    type Spec = Spec;
    type Observed = Observed;
    type Step = Step;

    fn describe() -> Description {
        Description {
            name: "gce",
            version: env!("CARGO_PKG_VERSION"),
            about: env!("CARGO_PKG_DESCRIPTION"),
            annotations: annotations::ALL.to_vec(),
            // Other controllers own most keys under Google's prefixes.
            annotation_prefixes: &[],
            settings: settings::ALL.to_vec(),
            abilities: vec![
                Ability::Configure,
                Ability::Survey,
                Ability::Instances,
                Ability::Cluster,
                Ability::PodCidrs,
            ],
            conditions: &[translate::PORTS_ERROR],
            ignored_nodes: &[("components.gke.io/gke-unmanaged-node", "true")],
            grant: include_str!("../grant.yaml"),
        }
    }

    fn translate(
        service: &Service,
        cluster: &dyn Cluster,
        diagnostics: &mut Diagnostics,
    ) -> Option<Translation<Spec>> {
        translate::translate(service, cluster, diagnostics)
    }

    fn portable(wish: &Wish, service: &Service) -> Mapped {
        portable::map(wish, service)
    }

    fn observe(member: &Member<Spec>, context: Context) -> Result<Observed> {
        observe::observe(member, context)
    }

    fn plan(member: &Member<Spec>, observed: &Observed) -> Result<Plan<Step>> {
        Ok(plan::plan(member, observed))
    }

    fn apply(
        _: &Member<Spec>,
        steps: Vec<Step>,
        observed: &mut Observed,
        context: Context,
    ) -> Result<()> {
        apply::apply(steps, observed, &Api::new(context))
    }

    fn report(member: &Member<Spec>, observed: &Observed) -> Report {
        report::report(member, observed)
    }

    fn reconcile_cluster(context: Context, propose: &dyn Fn(Vec<Change>) -> bool) -> Report {
        cluster_subject::reconcile(context, propose)
    }

    fn configure(context: Context) -> Result<Vec<(String, String)>> {
        configure::configure(context)
    }

    fn survey(context: Context) -> Result<Vec<InventoryItem>> {
        survey::survey(context)
    }

    fn instances(nodes: &[Node], context: Context) -> Result<Vec<Presence>> {
        instances::look_up(nodes, context)
    }
}
