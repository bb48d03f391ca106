//! Which kind of load balancer a Service wants, and whether another controller serves it.

use serde_json::Value;
use wasm_ccm_sdk::{Cluster, Diagnostics, Service};

use crate::annotations::{OLD_TYPE, RBS, TYPE};
use crate::settings;

pub const EXTERNAL_FINALIZER: &str = "gke.networking.io/l4-netlb-v1";
pub const INTERNAL_FINALIZER: &str = "gke.networking.io/l4-ilb-v1";
const EXTERNAL_CLASS: &str = "networking.gke.io/l4-regional-external-legacy";
const INTERNAL_CLASS: &str = "networking.gke.io/l4-regional-internal-legacy";

pub fn is_internal_by_class(service: &Service) -> Option<bool> {
    let class =
        service.class.as_deref().filter(|&it| it == INTERNAL_CLASS || it == EXTERNAL_CLASS)?;
    Some(class == INTERNAL_CLASS)
}

pub fn wants_internal(service: &Service, diagnostics: &mut Diagnostics) -> bool {
    let annotation = if service.annotations.contains_key(TYPE.key()) { TYPE } else { OLD_TYPE };
    match is_internal_by_class(service) {
        Some(true) => true,
        Some(false) => {
            if annotation.read(service, &mut Diagnostics::default()) == Some(true) {
                let message = format!(
                    "Internal is ignored: the class {EXTERNAL_CLASS} makes an external load balancer"
                );
                diagnostics.warn(annotation.key(), message).reason =
                    Some("ConflictingConfiguration".to_owned());
            }
            false
        }
        None => annotation.read(service, diagnostics).unwrap_or(false),
    }
}

/// What the Service alone shows.
pub fn is_left_to_another(service: &Service, cluster: &dyn Cluster, internal: bool) -> bool {
    let by_service = RBS.raw(service) == Some("enabled")
        || holds(service, "gke.networking.io/l4-netlb-v2")
        || holds(service, "gke.networking.io/l4-netlb-v3");
    !internal
        && is_open(service, EXTERNAL_FINALIZER)
        && (by_service || settings::is_on(cluster, "enable-rbs-default-l4-netlb"))
}

/// What takes the forwarding rule to see. `rule` is null if there is none.
pub fn is_anothers(service: &Service, cluster: &dyn Cluster, rule: &Value) -> bool {
    if rule.is_null() {
        let claimed = holds(service, "gke.networking.io/l4-ilb-v2")
            || settings::has_feature(cluster, "ILBSubsets");
        return claimed
            && is_open(service, INTERNAL_FINALIZER)
            && wants_internal(service, &mut Diagnostics::default());
    }
    rule["backendService"].is_string()
        && rule["loadBalancingScheme"] != "INTERNAL"
        && is_open(service, EXTERNAL_FINALIZER)
}

pub fn holds(service: &Service, finalizer: &str) -> bool {
    service.finalizers.iter().any(|held| held == finalizer)
}

/// Neither a class nor our finalizer has settled who serves it.
fn is_open(service: &Service, finalizer: &str) -> bool {
    service.class.is_none() && !holds(service, finalizer)
}
