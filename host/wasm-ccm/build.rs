fn main() -> std::process::ExitCode {
    wasm_ccm_guest_build::build(&["civo", "gce"])
}
