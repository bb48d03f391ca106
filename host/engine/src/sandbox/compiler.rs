//! Compiles components in a child process. A module that crashes the compiler, or costs it too
//! much, then harms no pass, and the compiler's memory goes when it is done.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, bail};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use wasmtime::component::Component;
use wasmtime::{Config, Engine, WasmBacktraceDetails};

use super::limits;

/// The hidden command that runs [`serve`].
pub const COMMAND: &str = "compile-component";
const CPU_SECONDS: u64 = 120;
const MEMORY_BYTES: u64 = 2 << 30;

pub fn engine() -> Result<Engine> {
    let mut config = Config::new();
    config.epoch_interruption(true).wasm_backtrace_details(WasmBacktraceDetails::Disable);
    // The default of 4 GiB for each call fails where address space is limited.
    config.memory_reservation(limits::MEMORY_BYTES as u64).memory_guard_size(64 << 10);
    Ok(Engine::new(&config)?)
}

/// Blocks until the child has ended.
pub fn compile(engine: &Engine, wasm: &[u8]) -> Result<Component> {
    let mut command = Command::new(own_binary()?);
    command
        .arg(COMMAND)
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().context("could not start the compiler")?;
    // The child reads all of it before it writes. If it has died, its status says more.
    child.stdin.take().expect("piped").write_all(wasm).ok();
    let output = child.wait_with_output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    match (output.status.code(), complaint.trim().strip_prefix("error: ")) {
        (Some(0), _) => {}
        (Some(_), Some(complaint)) => bail!("{complaint}"),
        _ => bail!(
            "the compiler ended with {}; it may use {CPU_SECONDS} s of CPU time and {} GiB",
            output.status,
            MEMORY_BYTES >> 30
        ),
    }
    #[allow(unsafe_code, reason = "this binary has just made the code, and sent it down a pipe")]
    Ok(unsafe { Component::deserialize(engine, output.stdout) }?)
}

/// The child's side: a component on standard input, machine code on standard output.
pub fn serve() -> Result<()> {
    for (resource, most) in
        [(Resource::Cpu, CPU_SECONDS), (Resource::Data, MEMORY_BYTES), (Resource::Core, 0)]
    {
        let limit = Some(getrlimit(resource).current.map_or(most, |current| current.min(most)));
        // macOS refuses a limit on data, which is no reason not to compile.
        setrlimit(resource, Rlimit { current: limit, maximum: limit }).ok();
    }
    let mut wasm = Vec::new();
    io::stdin().read_to_end(&mut wasm)?;
    let code = engine()?
        .precompile_component(&wasm)
        .map_err(|cause| anyhow!("it is truncated or invalid: {cause:#}"))?;
    let mut stdout = io::stdout().lock();
    stdout.write_all(&code)?;
    Ok(stdout.flush()?)
}

/// On Linux this stays the running binary even after an upgrade has replaced its file.
fn own_binary() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}
