//! Civo with a twist. A test overwrites the stamp in the built component, so that one build
//! gives any number of modules, each with its own digest.

use civo::{Civo, Observed, Spec, Step};
use wasm_ccm_sdk::{
    Cluster, Description, Diagnostics, Member, Plan, Provider, Result, Service, Summary,
    Translation,
};

static STAMP: [u8; 32] = *b"STAMP...........................";

pub struct Variant;

wasm_ccm_sdk::export_provider!(Variant);

fn twist() -> &'static str {
    str::from_utf8(std::hint::black_box(&STAMP)).expect("stamps are text").trim_end_matches('.')
}

impl Provider for Variant {
    wasm_ccm_sdk::cloud_work_of!(Civo, but plan);

    fn plan(member: &Member<Spec>, observed: &Observed) -> Result<Plan<Step>> {
        let mut plan = Civo::plan(member, observed)?;
        if twist() == "assumes-internal" {
            let source_ranges = vec!["0.0.0.0/0".to_owned()];
            plan.summary = Some(Summary {
                public: true,
                listeners: member.service.listeners(),
                source_ranges,
            });
        }
        Ok(plan)
    }

    fn describe() -> Description {
        let civo = Description { version: twist(), ..Civo::describe() };
        match twist() {
            "misnamed" => Description { name: "other", ..civo },
            "greedy" => Description {
                grant: "endpoints: {api: {url: {}, writes: [{method: DELETE, path: /v2/instances/*}]}}",
                ..civo
            },
            _ => civo,
        }
    }

    fn translate(
        service: &Service,
        cluster: &dyn Cluster,
        diagnostics: &mut Diagnostics,
    ) -> Option<Translation<Spec>> {
        let mut translation = Civo::translate(service, cluster, diagnostics)?;
        let body = &mut translation.spec.load_balancer;
        match twist() {
            "traps" => panic!("always"),
            "fragile" if service.labels.contains_key("trip") => panic!("tripped"),
            "refuses" => _ = diagnostics.refuse("spec", "never"),
            "assumes-internal" => {
                translation.summary.public = false;
                diagnostics.warn("spec", "assumed to be internal");
            }
            "disowns" => return None,
            "proxies" => body.enable_proxy_protocol = Some("send-proxy".to_owned()),
            "regroups" => translation.group = Some("all".to_owned()),
            "retunes" => body.algorithm = Some("least_connections".to_owned()),
            _ => {}
        }
        Some(translation)
    }
}
