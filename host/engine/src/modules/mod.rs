//! Modules: where they come from, what they are granted, and which one serves.

mod binding;
mod catalog;
mod follower;
mod module;
pub mod package;
pub mod policy;
mod registry;
pub mod store;
mod surveyor;

pub use binding::Binding;
pub use catalog::{Catalog, Offer};
pub use follower::Follower;
pub use module::{Compiled, Module, Session};
pub use package::Package;
pub use registry::{Entry, Notice, Registry};

/// A module that is embedded in the binary.
#[derive(Clone, Copy)]
pub struct BuiltIn {
    pub name: &'static str,
    pub wasm: &'static [u8],
    pub is_policy: bool,
    /// YAML. It also binds whatever replaces this module.
    pub grant: &'static str,
    /// The vendor's own boolean flags, which the grant may name as sources.
    pub switches: &'static [&'static str],
    /// The vendor's flags and controllers that are accepted and change nothing.
    pub unused_switches: &'static [&'static str],
    pub unused_controllers: &'static [&'static str],
}
