//! Arguments and exit codes.

mod build;
mod clean;
mod cluster;
mod common;
mod doctor;
mod explain;
mod fix;
mod init;
mod inspect;
mod internal;
mod list;
mod lock;
mod manual;
mod range;
mod rerun;
mod results;
mod run;
mod selection;
mod shell;

use crate::config::{CaseFile, MatrixFile};
use crate::progress;
use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

const DEFAULT_OUT: &str = "reports/latest";

/// Which CUDA toolkits, architectures and link modes does your code compile, link and run on?
#[derive(Parser)]
#[command(name = "matrix", version)]
#[command(
    after_help = "Exit status: 0 as expected; 1 a cell was unexpected; 2 bad arguments or configuration; 3 the run can't be trusted."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print each step, and why a compiler call was not cached
    #[arg(long, short, global = true)]
    verbose: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Build every cell, run it on the GPU, and print the table
    Run(run::RunArgs),
    /// Build without a GPU, optionally into a bundle to run on a GPU host
    Build(build::BuildArgs),
    /// List the cells, without installing toolkits
    List(list::ListArgs),
    /// Write a starter matrix.yaml for the project here
    Init(init::InitArgs),
    /// Check the driver, GPUs, container engine, toolkits and disk
    Doctor,
    /// Open a shell with a cell's toolkit and build commands
    Shell(shell::ShellArgs),
    /// Write the reports again from results.json
    Report(results::ReportArgs),
    /// Compare two results; exits 1 on a regression
    Diff(results::DiffArgs),
    /// Join the results of shards, or of several machines
    Merge(results::MergeArgs),
    /// Diagnose any build or run log, or describe a cause
    Explain(explain::ExplainArgs),
    /// Print a verified patch for the build failures that can be repaired mechanically
    Fix(fix::FixArgs),
    /// List a binary's device code, and the GPUs and drivers that can load it
    Inspect(inspect::InspectArgs),
    /// Find the toolkit versions that one case works on
    Range(range::RangeArgs),
    /// Update the pins in matrix.lock
    Lock(lock::LockArgs),
    /// Remove the toolkits, the cache and the images that matrix made
    Clean(clean::CleanArgs),
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    #[command(alias = "man")]
    Manual,
    /// Print the JSON Schema of matrix.yaml or case.yaml
    Schema {
        #[arg(value_enum, default_value = "matrix")]
        file: SchemaOf,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum SchemaOf {
    Matrix,
    Case,
}

/// The exit status of a command.
#[derive(Clone, Copy, Debug)]
enum ExitStatus {
    AsExpected,
    Unexpected,
    BadInput,
    Untrusted,
    /// The exit status of the user's own command under `matrix shell`.
    Forwarded(u8),
}

impl ExitStatus {
    fn code(self) -> u8 {
        match self {
            Self::AsExpected => 0,
            Self::Unexpected => 1,
            Self::BadInput => 2,
            Self::Untrusted => 3,
            Self::Forwarded(code) => code,
        }
    }
}

/// Marks an error as caused by the machine. Any other error is taken to be caused by bad input.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
struct MachineError(anyhow::Error);

fn machine_error(error: anyhow::Error) -> anyhow::Error {
    MachineError(error).into()
}

fn exit_status_of(error: &anyhow::Error) -> ExitStatus {
    let is_disk_full =
        |cause: &std::io::Error| matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
    let is_machine_error = |cause: &(dyn std::error::Error + 'static)| {
        cause.is::<MachineError>()
            || cause.is::<crate::toolkit::conda::IndexUnreachable>()
            || cause.downcast_ref().is_some_and(is_disk_full)
    };
    if error.chain().any(is_machine_error) { ExitStatus::Untrusted } else { ExitStatus::BadInput }
}

/// Prints to standard output with a final newline. A closed pipe, as with `head`, is not an error.
fn print(text: &str) {
    let end = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    write!(std::io::stdout(), "{text}{end}").ok();
}

fn print_generated(generate: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> Result<ExitStatus> {
    let mut text = Vec::new();
    generate(&mut text)?;
    print(&String::from_utf8_lossy(&text));
    Ok(ExitStatus::AsExpected)
}

async fn dispatch(command: Command) -> Result<ExitStatus> {
    crate::settings::check()?;
    match command {
        Command::Run(args) => run::run(args).await,
        Command::Build(args) => build::build(args).await,
        Command::List(args) => list::list(args).await,
        Command::Init(args) => init::init(args),
        Command::Doctor => doctor::doctor().await,
        Command::Shell(args) => shell::shell(args).await,
        Command::Report(args) => results::report(args),
        Command::Diff(args) => results::diff(args),
        Command::Merge(args) => results::merge(args),
        Command::Explain(args) => explain::explain(args),
        Command::Fix(args) => fix::fix(args).await,
        Command::Inspect(args) => inspect::inspect(args),
        Command::Range(args) => range::range(args).await,
        Command::Lock(args) => lock::lock(args).await,
        Command::Clean(args) => clean::clean(args).await,
        Command::Completions { shell } => print_generated(|text| {
            clap_complete::generate(shell, &mut Cli::command(), "matrix", text);
            Ok(())
        }),
        Command::Manual => print_generated(|text| manual::write(&Cli::command(), text)),
        Command::Schema { file } => {
            let schema = match file {
                SchemaOf::Matrix => schemars::schema_for!(MatrixFile),
                SchemaOf::Case => schemars::schema_for!(CaseFile),
            };
            print_generated(|text| Ok(serde_json::to_writer_pretty(text, &schema)?))
        }
    }
}

pub fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|name| name.as_encoded_bytes().starts_with(b"internal-")) {
        return internal::main();
    }
    let Cli { command, verbose } = Cli::parse();
    if verbose || std::env::var_os("MATRIX_TRACE").is_some() {
        progress::trace_to(progress::StderrWriter);
    }
    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(dispatch(command));
        // A read of standard input, or an abandoned download, would hold up an orderly shutdown.
        runtime.shutdown_background();
        outcome
    });
    let status = outcome.unwrap_or_else(|error| {
        progress::say(&format!("error: {error:#}"));
        exit_status_of(&error)
    });
    ExitCode::from(status.code())
}
