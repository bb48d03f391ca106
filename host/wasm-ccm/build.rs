fn main() {
    if let Err(error) = wasm_ccm_guest_build::build(&["civo"]) {
        println!("cargo::error={error:#}");
    }
}
