//! Every annotation that the module reads or writes.

use wasm_ccm_sdk::{Annotation, Declared, SOURCE_RANGES_ANNOTATION};

use crate::paths::is_resource_name;

const fn is_internal(key: &'static str, meaning: &'static str) -> Annotation<bool> {
    let parse = |value: &str| match value {
        "Internal" | "internal" => Some(true),
        "External" | "external" => Some(false),
        _ => None,
    };
    Annotation::new(key, "Internal or External", parse, meaning).default("External")
}

const fn switch(key: &'static str, meaning: &'static str) -> Annotation<bool> {
    Annotation::new(key, "true or false", |value| value.parse().ok(), meaning).default("false")
}

pub const TYPE: Annotation<bool> = is_internal(
    "networking.gke.io/load-balancer-type",
    "The kind of load balancer. A change gives a new address",
);
pub const OLD_TYPE: Annotation<bool> = is_internal(
    "cloud.google.com/load-balancer-type",
    "The older key for the kind. The newer one wins",
);

pub const GLOBAL_ACCESS: Annotation<bool> = switch(
    "networking.gke.io/internal-load-balancer-allow-global-access",
    "Internal only: admits clients of other regions",
);

pub const SUBNET: Annotation<String> = Annotation::new(
    "networking.gke.io/internal-load-balancer-subnet",
    "the bare name of a subnetwork",
    |value| is_resource_name(value).then(|| value.to_owned()),
    "Internal only: the subnet of the address. A change gives a new address",
)
.default("the cluster's");

pub const BACKEND_SHARE: Annotation<bool> = switch(
    "alpha.cloud.google.com/load-balancer-backend-share",
    "Internal only: shares a backend service with other Services, unless the traffic policy is Local",
);
pub const OLD_BACKEND_SHARE: Annotation<bool> = switch(
    "cloud.google.com/load-balancer-backend-share",
    "The older key for sharing a backend service",
);

pub const TIER: Annotation<&str> = Annotation::new(
    "cloud.google.com/network-tier",
    "Standard or Premium",
    |value| match value {
        "Standard" => Some("STANDARD"),
        "Premium" => Some("PREMIUM"),
        _ => None,
    },
    "External only. A change gives a new address; removing the annotation changes nothing",
)
.default("Premium");

pub const SOURCE_RANGES: Annotation<String> = Annotation::text(
    SOURCE_RANGES_ANNOTATION,
    "CIDRs with commas between them",
    "The admitted sources, if spec.loadBalancerSourceRanges is empty",
)
.default("0.0.0.0/0");

pub const RBS: Annotation<String> = Annotation::text(
    "cloud.google.com/l4-rbs",
    "enabled",
    "Leaves a new external Service to another controller",
);

pub const TARGET_POOL: Annotation<String> = Annotation::text(
    "networking.gke.io/target-pool",
    "text",
    "With --enable-l4-lb-annotations: the pool's name",
)
.written();
pub const BACKEND_SERVICE: Annotation<String> = Annotation::text(
    "networking.gke.io/backend-service",
    "text",
    "With --enable-l4-lb-annotations: the backend service's name",
)
.written();

pub const ALL: [Declared; 11] = [
    TYPE.declared,
    OLD_TYPE.declared,
    GLOBAL_ACCESS.declared,
    SUBNET.declared,
    BACKEND_SHARE.declared,
    OLD_BACKEND_SHARE.declared,
    TIER.declared,
    SOURCE_RANGES.declared,
    RBS.declared,
    TARGET_POOL.declared,
    BACKEND_SERVICE.declared,
];
