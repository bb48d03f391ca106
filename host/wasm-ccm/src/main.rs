//! The `wasm-ccm` binary: the engine, and the list of built-in modules.

use std::process::ExitCode;

use wasm_ccm_engine::BuiltIn;

macro_rules! built_in {
    ($name:literal) => {
        BuiltIn {
            name: $name,
            wasm: include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".wasm")),
            grant: include_str!(concat!("../../../guests/", $name, "/grant.yaml")),
        }
    };
}

static MODULES: &[BuiltIn] = &[built_in!("civo")];

fn main() -> ExitCode {
    wasm_ccm_engine::main(MODULES)
}
