fn main() -> std::process::ExitCode {
    wasm_ccm_guest_build::build(&[
        "civo",
        "gce",
        "allowed-annotations-policy",
        "allowed-ports-policy",
        "cel-policy",
        "defaults-policy",
        "restrict-public-policy",
    ])
}
