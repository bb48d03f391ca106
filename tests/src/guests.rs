//! The components that are built for tests, the demo and benchmarks.

macro_rules! component {
    ($name:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".wasm"))
    };
}

pub const ACME: &[u8] = component!("acme");
pub const ACME_GRANT: &str = include_str!("../../guests/examples/acme/grant.yaml");
pub const FICKLE_POLICY: &[u8] = component!("fickle-policy");
pub const LEAST_CONNECTIONS: &[u8] = component!("civo-least-connections");
pub const UNRULY: &[u8] = component!("unruly");

/// Civo with a twist that `tests/guests/civo-variant` knows, or with none. The twist is also
/// its version.
pub fn civo_variant(twist: &str) -> Vec<u8> {
    replaced(component!("civo-variant"), &format!("{:.<32}", "STAMP"), &format!("{twist:.<32}"))
}

/// Overwrites each occurrence with text of the same length.
pub fn replaced(component: &[u8], old: &str, new: &str) -> Vec<u8> {
    let mut bytes = component.to_vec();
    for (at, _) in
        component.windows(old.len()).enumerate().filter(|(_, window)| *window == old.as_bytes())
    {
        bytes[at..at + old.len()].copy_from_slice(new.as_bytes());
    }
    assert!(bytes != component, "the component does not hold {old}");
    bytes
}
