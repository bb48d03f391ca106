//! Write a wasm-ccm provider: implement [`Provider`], then call [`export_provider!`]. For a
//! policy, see [`policy`].
//!
//! A provider reaches the outside only through the [`Cluster`] and [`Cloud`] traits, so its
//! logic also runs natively, against the stand-ins in [`testing`].

mod annotation;
mod cloud;
mod cluster;
mod delegation;
mod description;
mod diagnostics;
mod error;
#[doc(hidden)]
pub mod glue;
mod pass;
mod plan;
pub mod policy;
pub mod portable;
mod provider;
mod service;
pub mod testing;

#[doc(hidden)]
#[allow(unsafe_code, reason = "the canonical ABI")]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "provider",
        pub_export_macro: true,
        export_macro_name: "export_bindings",
        default_bindings_module: "wasm_ccm_sdk::bindings",
        additional_derives: [PartialEq, Clone],
        additional_derives_ignore: ["member"],
    });
}

pub use annotation::{Annotation, Declared};
pub use bindings::wasm_ccm::module::types::{
    Address, AddressKind, Change, Condition, Delay, Diagnostic, Error, Event, FieldChange, Impact,
    Ingress, Instance, InventoryItem, Listener, Mutation, Node, NodePort, NodeReport, NodeScope,
    ObjectRef, ObjectWrite, Outcome, Port, Presence, Protocol, Report, Request, Response, Severity,
    Summary, Verb, Violation,
};
pub use cloud::{Cloud, Surveyed};
pub use cluster::Cluster;
pub use description::{Ability, Description, Setting};
pub use diagnostics::Diagnostics;
pub use error::Result;
pub use plan::Plan;
pub use provider::{Context, Goal, Member, Provider, Translation, Work};
pub use service::{OrPlaceholder, SOURCE_RANGES_ANNOTATION, Service};

/// Makes a [`Provider`] the component's export. Expands to nothing in a native build.
#[macro_export]
macro_rules! export_provider {
    ($provider:ty) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Exported = $crate::glue::Component<$provider>;
    $crate::bindings::export_bindings!(Exported with_types_in $crate::bindings);
        };
    };
}
