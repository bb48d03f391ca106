//! Civo: one load balancer for each Service, and the instances of a managed cluster.

pub mod annotations;
mod api;
mod apply;
mod backends;
mod instances;
mod memo;
mod observe;
mod ownership;
mod plan;
mod portable;
mod report;
mod reserved_ip;
mod settings;
#[cfg(test)]
mod tests;
mod translate;
pub mod wire;

use wasm_ccm_sdk::portable::{Mapped, Wish};
use wasm_ccm_sdk::{
    Ability, Cluster, Context, Description, Diagnostics, InventoryItem, Member, Node, Plan,
    Presence, Provider, Report, Result, Service, Translation,
};

pub use observe::Observed;
pub use plan::Step;
pub use translate::Spec;

pub struct Civo;

#[cfg(feature = "component")]
wasm_ccm_sdk::export_provider!(Civo);

impl Provider for Civo {
    type Spec = Spec;
    type Observed = Observed;
    type Step = Step;

    fn describe() -> Description {
        Description {
            name: "civo",
            version: env!("CARGO_PKG_VERSION"),
            about: env!("CARGO_PKG_DESCRIPTION"),
            annotations: annotations::ALL.to_vec(),
            annotation_prefixes: &["kubernetes.civo.com/"],
            settings: settings::ALL.to_vec(),
            abilities: vec![Ability::Configure, Ability::Survey, Ability::Instances],
            grant: include_str!("../grant.yaml"),
            ..Description::default()
        }
    }

    fn translate(
        service: &Service,
        cluster: &dyn Cluster,
        diagnostics: &mut Diagnostics,
    ) -> Option<Translation<Spec>> {
        Some(translate::translate(service, cluster, diagnostics))
    }

    fn portable(wish: &Wish, _: &Service) -> Mapped {
        portable::map(wish)
    }

    fn observe(member: &Member<Spec>, context: Context) -> Result<Observed> {
        observe::observe(member, context)
    }

    fn plan(member: &Member<Spec>, observed: &Observed) -> Result<Plan<Step>> {
        plan::plan(member, observed)
    }

    fn apply(
        _: &Member<Spec>,
        steps: Vec<Step>,
        observed: &mut Observed,
        context: Context,
    ) -> Result<()> {
        apply::apply(steps, observed, &api::Api::new(context))
    }

    fn report(member: &Member<Spec>, observed: &Observed) -> Report {
        report::report(member, observed)
    }

    fn configure(context: Context) -> Result<Vec<(String, String)>> {
        settings::discover(&api::Api::new(context))
    }

    fn survey(context: Context) -> Result<Vec<InventoryItem>> {
        observe::survey(&api::Api::new(context))
    }

    fn instances(nodes: &[Node], context: Context) -> Result<Vec<Presence>> {
        instances::look_up(nodes, &api::Api::new(context))
    }
}
