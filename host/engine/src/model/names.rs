//! The labels, annotations, finalizers and conditions that the host owns or obeys.

pub const PREFIX: &str = "wasm-ccm.dev/";

pub const STANDARD_FINALIZER: &str = "service.kubernetes.io/load-balancer-cleanup";
/// For Services of our own classes, since a vendor's controller strips the standard one.
pub const CLASS_FINALIZER: &str = "wasm-ccm.dev/load-balancer-cleanup";

pub const MODULE_LABEL: &str = "wasm-ccm.dev/module";
pub const MODULE_STATE_LABEL: &str = "wasm-ccm.dev/module-state";
pub const MODULE_COPY_LABEL: &str = "wasm-ccm.dev/module-copy";
pub const POLICY_LABEL: &str = "wasm-ccm.dev/policy";
/// Sets a policy's name apart from a provider's, wherever both are listed or stored.
pub const POLICY_ID_PREFIX: &str = "policy.";
pub const RECORD_LABEL: &str = "wasm-ccm.dev/record";
pub const GRANTS_CONFIG_MAP: &str = "wasm-ccm-grants";

pub const APPROVE_ANNOTATION: &str = "wasm-ccm.dev/approve";
pub const PAUSED_ANNOTATION: &str = "wasm-ccm.dev/paused";
/// A second copy of the whole object, which nothing here needs.
pub const LAST_APPLIED_ANNOTATION: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub const READY_CONDITION: &str = "wasm-ccm.dev/Ready";
pub const MODULE_CONDITION: &str = "wasm-ccm.dev/Module";
pub const WARNINGS_CONDITION: &str = "wasm-ccm.dev/Warnings";
pub const AUDIT_CONDITION: &str = "wasm-ccm.dev/Audit";
pub const PAUSED_CONDITION: &str = "wasm-ccm.dev/Paused";

pub const UNINITIALIZED_TAINT: &str = "node.cloudprovider.kubernetes.io/uninitialized";
pub const SHUTDOWN_TAINT: &str = "node.cloudprovider.kubernetes.io/shutdown";

/// A module's name is a DNS label, since it becomes part of labels and object names.
pub fn is_module_name(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    (1..=63).contains(&name.len()) && name.bytes().all(allowed) && name.trim_matches('-') == name
}

/// Any value but a plain "false" pauses, so that a slip in an emergency errs on the safe side.
pub fn pauses(annotation: Option<&String>) -> bool {
    annotation.is_some_and(|value| super::parse_go_bool(value) != Some(false))
}

/// Names go into a URL, where a slash would reach another object or a subresource.
pub fn is_object_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.:_".contains(&byte))
}
