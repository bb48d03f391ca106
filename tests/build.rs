fn main() -> std::process::ExitCode {
    println!("cargo::rerun-if-changed=guests");
    wasm_ccm_guest_build::build(&[
        "acme",
        "civo-least-connections",
        "civo-variant",
        "fickle-policy",
        "unruly",
    ])
}
