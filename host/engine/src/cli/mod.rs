//! The command line.

mod approve;
mod diff;
mod explain;
mod flags;
mod module;
mod module_state;
mod network_flags;
mod offline;
mod offline_policies;
mod plan;
mod run;
mod translate;
mod vendor_flags;
mod webhook_flags;

use std::ffi::OsString;
use std::io::{ErrorKind, IsTerminal};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::vendor_flags::VendorFlags;
use crate::modules::BuiltIn;
use crate::sandbox::compiler;

/// The input, the module or the call is unusable.
const UNUSABLE: u8 = 2;

/// One Kubernetes cloud controller manager for any cloud.
///
/// Flags with no command mean `run`, so that a vendor's command line works as it is.
#[derive(Parser)]
#[command(name = "wasm-ccm", version)]
enum Command {
    /// Run the controller
    Run(flags::RunFlags),
    /// Show the cloud resources that manifests translate to, with no cluster or credentials
    Translate(translate::Arguments),
    /// Show what would change in the live cloud. It cannot write. Exit 0: no change, 3: changes
    Plan(plan::Arguments),
    /// Let a held module (NAME) or a held change to a Service (NAMESPACE/NAME) through
    Approve(approve::Arguments),
    /// List a module's annotations and settings
    Explain(explain::Arguments),
    /// Work with modules
    #[command(subcommand)]
    Module(ModuleCommand),
    #[command(name = compiler::COMMAND, hide = true)]
    Compile,
}

#[derive(Subcommand)]
enum ModuleCommand {
    /// Write a built-in component to standard output
    Export(module::Export),
    /// Print the ConfigMap that installs a component
    Pack(module::Pack),
    /// Show a component's name, version, digest, size and the grant that it asks for
    Inspect(module::Inspect),
    /// Show each module's source, version, digest and state
    List(module_state::List),
    /// Block until the offered module serves (exit 0), or is held or rejected (exit 1)
    Wait(module_state::Wait),
}

pub fn main(built_in: &'static [BuiltIn]) -> ExitCode {
    let command = parse(built_in);
    start_logging(if let Command::Run(flags) = &command { flags.verbosity } else { 0 });
    // A vendor's controller exits with 1 when it cannot start.
    let failure = if matches!(command, Command::Run(_)) { 1 } else { UNUSABLE };
    let result = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(execute(command, built_in));
        runtime.shutdown_background();
        result
    });
    match result {
        Ok(code) => ExitCode::from(code),
        // The reader, such as `head`, has seen enough.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|it| it.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(failure)
        }
    }
}

fn parse(built_in: &[BuiltIn]) -> Command {
    let declare = |command| VendorFlags::declare(command, built_in);
    let parser = Command::command().mut_subcommand("run", declare).mut_subcommand("plan", declare);
    let matches = parser.get_matches_from(with_implied_command(std::env::args_os().collect()));
    let mut command = Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if let (
        Command::Run(flags) | Command::Plan(plan::Arguments { flags, .. }),
        Some((_, matches)),
    ) = (&mut command, matches.subcommand())
    {
        flags.vendor = VendorFlags::read(matches, built_in);
    }
    command
}

async fn execute(command: Command, built_in: &'static [BuiltIn]) -> Result<u8> {
    match command {
        Command::Run(flags) => run::run(flags, built_in).await,
        Command::Compile => compiler::serve().map(|()| 0),
        Command::Translate(arguments) => translate::run(arguments, built_in).await,
        Command::Plan(arguments) => plan::run(arguments, built_in).await,
        Command::Approve(arguments) => approve::run(arguments, built_in).await,
        Command::Explain(arguments) => explain::run(arguments, built_in).await,
        Command::Module(ModuleCommand::Export(arguments)) => module::export(&arguments, built_in),
        Command::Module(ModuleCommand::Pack(arguments)) => module::pack(arguments, built_in).await,
        Command::Module(ModuleCommand::Inspect(arguments)) => {
            module::inspect(arguments, built_in).await
        }
        Command::Module(ModuleCommand::List(arguments)) => {
            module_state::list(arguments, built_in).await
        }
        Command::Module(ModuleCommand::Wait(arguments)) => {
            module_state::wait(arguments, built_in).await
        }
    }
}

fn with_implied_command(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let first = arguments.get(1).and_then(|argument| argument.to_str()).unwrap_or_default();
    if first.starts_with('-') && !matches!(first, "-h" | "--help" | "-V" | "--version") {
        arguments.insert(1, "run".into());
    }
    arguments
}

/// Libraries log only errors, since their debug lines can hold URLs and headers.
fn start_logging(verbosity: u8) {
    use tracing::Level;
    use tracing_subscriber::filter::Targets;
    use tracing_subscriber::prelude::*;

    let ours = if verbosity >= 4 { Level::DEBUG } else { Level::INFO };
    let filter =
        Targets::new().with_target(env!("CARGO_CRATE_NAME"), ours).with_default(Level::ERROR);
    let format = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    tracing_subscriber::registry().with(format).with(filter).init();
}

/// Writes text to standard output. Colours are dropped unless it is a terminal.
fn print(text: &str) -> Result<()> {
    use std::io::Write;
    Ok(anstream::stdout().lock().write_all(text.as_bytes())?)
}

fn stdout_is_terminal() -> bool {
    std::io::stdout().is_terminal()
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum TextOrJson {
    Text,
    Json,
}

fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(&(serde_json::to_string_pretty(value)? + "\n"))
}
