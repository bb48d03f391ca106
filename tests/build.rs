fn main() {
    println!("cargo::rerun-if-changed=guests");
    if let Err(error) =
        wasm_ccm_guest_build::build(&["acme", "civo-least-connections", "civo-variant", "unruly"])
    {
        println!("cargo::error={error:#}");
    }
}
