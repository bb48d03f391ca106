//! Runs components. Each call gets a fresh instance, limits, and only the access it is given.

mod cloud_imports;
mod cluster_imports;
pub mod compiler;
mod guest;
mod limits;
mod linking;
mod review_imports;
mod state;

pub use guest::{Guest, Member};
pub use linking::Sandbox;
pub use review_imports::Review;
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

    pub mod policy {
        wasmtime::component::bindgen!({
            path: "../../wit",
            world: "policy",
            imports: { default: trappable },
            exports: { default: async },
            with: {
                "wasm-ccm:module/types": crate::model::wit,
                "wasm-ccm:module/cluster": super::wasm_ccm::module::cluster,
                "wasm-ccm:module/debug": super::wasm_ccm::module::debug,
            },
        });
    }
}
