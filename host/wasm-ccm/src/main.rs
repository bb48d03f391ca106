//! The `wasm-ccm` binary: the engine, and the list of built-in modules.

use std::process::ExitCode;

use wasm_ccm_engine::BuiltIn;

macro_rules! built_in {
    ($name:literal) => {
        BuiltIn {
            name: $name,
            wasm: include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".wasm")),
            grant: include_str!(concat!("../../../guests/", $name, "/grant.yaml")),
            switches: &[],
            unused_switches: &[],
            unused_controllers: &[],
        }
    };
}

static MODULES: &[BuiltIn] = &[
    built_in!("civo"),
    BuiltIn {
        switches: &[
            "enable-multi-project",
            "enable-rbs-default-l4-netlb",
            "enable-l4-lb-annotations",
            "enable-l4-deny-firewall",
        ],
        unused_switches: &[
            "enable-l4-deny-firewall-rollback-cleanup",
            "enable-l4-ilb-fine-grained-lock",
            "enable-gke-tenant-controller",
        ],
        unused_controllers: &["gke-service", "gke-service-lb-controller", "gkenetworkparamset"],
        ..built_in!("gce")
    },
];

fn main() -> ExitCode {
    wasm_ccm_engine::main(MODULES)
}
