//! Runs components. Each call gets a fresh instance, limits, and only the access it is given.

mod cloud_imports;
mod cluster_imports;
pub mod compiler;
mod guest;
mod limits;
mod state;

pub use guest::{Guest, Member, Sandbox};
pub use state::{Access, CloudAccess, Gate, Inventory};

mod bindings {
    pub use super::cluster_imports::{ServiceHandle, SubjectHandle};

    wasmtime::component::bindgen!({
        path: "../../wit",
        world: "provider",
        imports: {
            "wasm-ccm:module/cloud": async | trappable,
            "wasm-ccm:module/cluster.get-object": async | trappable,
            "wasm-ccm:module/cluster.list-objects": async | trappable,
            default: trappable,
        },
        exports: { default: async },
        with: {
            "wasm-ccm:module/types": crate::model::wit,
            "wasm-ccm:module/cluster.service": ServiceHandle,
            "wasm-ccm:module/cluster.subject": SubjectHandle,
        },
    });
}
