//! Builds guest crates into components from a build script, with no tool but Cargo.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use wit_component::ComponentEncoder;

const TARGET: &str = "wasm32-unknown-unknown";
const PROFILE: &str = "guest";

/// Writes `$OUT_DIR/PACKAGE.wasm` for each package. It is a build script's whole `main`.
pub fn build(packages: &[&str]) -> ExitCode {
    let built = build_all(packages).inspect_err(|cause| eprintln!("error: {cause:#}"));
    if built.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn build_all(packages: &[&str]) -> Result<()> {
    let package = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let workspace =
        package.ancestors().find(|folder| folder.join("wit").is_dir()).context("no workspace")?;
    for input in ["guests", "policies", "wit", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", workspace.join(input).display());
    }
    ensure_target()?;
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    // The outer Cargo has its own folder locked. OUT_DIR is TARGET/PROFILE/build/PACKAGE/out.
    let target_dir = out_dir.ancestors().nth(4).context("OUT_DIR is too shallow")?.join("guests");

    // One at a time: built together, a guest that another builds on would keep its own export.
    for package in packages {
        let status = cargo(workspace)
            .args(["--package", package])
            .arg("--target-dir")
            .arg(&target_dir)
            .status()?;
        ensure!(status.success(), "the guest {package} did not build");
        let core = target_dir
            .join(TARGET)
            .join(PROFILE)
            .join(package.replace('-', "_"))
            .with_extension("wasm");
        let component =
            ComponentEncoder::default().validate(true).module(&fs::read(core)?)?.encode()?;
        fs::write(out_dir.join(package).with_extension("wasm"), component)?;
    }
    Ok(())
}

fn ensure_target() -> Result<()> {
    let output = Command::new(env::var("RUSTC")?)
        .args(["--print", "target-libdir", "--target", TARGET])
        .output()?;
    let installed = Path::new(String::from_utf8(output.stdout)?.trim()).is_dir();
    ensure!(
        installed,
        "the Rust target {TARGET} is missing. Install it with: rustup target add {TARGET}"
    );
    Ok(())
}

fn cargo(workspace: &Path) -> Command {
    // Panic messages hold source paths. Without the builder's folders, equal source gives an
    // equal digest.
    let cargo_home = env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or(env::home_dir().map(|home| home.join(".cargo")));
    let registries = cargo_home
        .iter()
        .flat_map(|home| fs::read_dir(home.join("registry/src")))
        .flatten()
        .flatten();
    let remaps: Vec<_> =
        registries.map(|it| format!("--remap-path-prefix={}=", it.path().display())).collect();

    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.current_dir(workspace).args([
        "build",
        "--locked",
        "--lib",
        "--target",
        TARGET,
        "--profile",
        PROFILE,
    ]);
    // The outer build's flags are for another target, and its wrapper may be Clippy.
    command
        .env("CARGO_ENCODED_RUSTFLAGS", remaps.join("\x1f"))
        .env_remove("RUSTFLAGS")
        .env_remove("RUSTC_WORKSPACE_WRAPPER");
    command
}
