//! Talks to Kubernetes: watch caches, writes, records, events and the Lease.

mod cache;
pub mod client;
pub mod config_maps;
mod events;
pub mod lease;
pub mod node_writes;
pub mod objects;
mod records;
pub mod service_writes;
mod view;

pub use cache::Cache;
pub use events::Events;
pub use records::Records;
pub use view::{Caches, Column, Reads, View};

/// The field manager and the source of events.
pub const MANAGER: &str = "wasm-ccm";

/// One line, since kube's own wording of an API error repeats it as a debug dump.
pub fn explain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow::anyhow!("{}", status.message),
        other => anyhow::anyhow!("{other}"),
    }
}

/// Turns "not found" into `None`.
pub fn found<T>(result: kube::Result<T>) -> anyhow::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        Err(error) => Err(explain(error)),
    }
}
