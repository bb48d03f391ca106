//! The `wasm-ccm` binary: the engine, and the list of built-in modules.

use std::process::ExitCode;

use wasm_ccm_engine::BuiltIn;

const fn plain(
    name: &'static str,
    wasm: &'static [u8],
    grant: &'static str,
    is_policy: bool,
) -> BuiltIn {
    BuiltIn {
        name,
        wasm,
        grant,
        is_policy,
        switches: &[],
        unused_switches: &[],
        unused_controllers: &[],
    }
}

macro_rules! provider {
    ($name:literal) => {{
        let wasm = include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".wasm"));
        plain($name, wasm, include_str!(concat!("../../../guests/", $name, "/grant.yaml")), false)
    }};
}

macro_rules! policy {
    ($name:literal) => {
        plain($name, include_bytes!(concat!(env!("OUT_DIR"), "/", $name, "-policy.wasm")), "", true)
    };
}

static MODULES: &[BuiltIn] = &[
    provider!("civo"),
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
        ..provider!("gce")
    },
    policy!("allowed-annotations"),
    policy!("allowed-ports"),
    policy!("cel"),
    policy!("defaults"),
    policy!("restrict-public"),
];

fn main() -> ExitCode {
    wasm_ccm_engine::main(MODULES)
}
