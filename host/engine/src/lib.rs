//! The host of wasm-ccm. It knows Kubernetes, wasm and HTTP, and no vendor.
//!
//! Imports run one way: `cli` → `controllers` → `reconcile` → `modules` → `sandbox` → `cloud`
//! and `cluster` → `model`.

mod cli;
mod cloud;
mod cluster;
mod controllers;
mod manifests;
mod memory;
mod model;
mod modules;
mod reconcile;
mod sandbox;

pub use cli::main;
pub use modules::BuiltIn;
