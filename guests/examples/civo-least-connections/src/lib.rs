//! Changes one default of a stock provider, and leaves the rest to it.

use civo::{Civo, Spec};
use wasm_ccm_sdk::{Cluster, Description, Diagnostics, Provider, Service, Translation};

pub struct LeastConnections;

wasm_ccm_sdk::export_provider!(LeastConnections);

impl Provider for LeastConnections {
    wasm_ccm_sdk::cloud_work_of!(Civo);

    fn describe() -> Description {
        Description {
            version: concat!(env!("CARGO_PKG_VERSION"), "-least-connections"),
            about: env!("CARGO_PKG_DESCRIPTION"),
            ..Civo::describe()
        }
    }

    fn translate(
        service: &Service,
        cluster: &dyn Cluster,
        diagnostics: &mut Diagnostics,
    ) -> Option<Translation<Spec>> {
        let mut translation = Civo::translate(service, cluster, diagnostics)?;
        translation.spec.load_balancer.algorithm.get_or_insert("least_connections".to_owned());
        Some(translation)
    }
}
