//! Intercepts every compiler call, whichever build system makes it.
//!
//! A cell's `nvcc`, `c++` and `cc` are scripts that start `matrix` again. That process applies the cell's settings to
//! the command, runs it through the cache, and records the call in the cell's directory.

mod build_commands;
mod calls;
mod cmake_probe;
pub mod command;
pub mod custom_command;
pub mod git;
mod rewrite;

pub use calls::{completed_record, failed_command, is_probe_path, take_calls};

use crate::cache::{Cache, CacheSetup, Env, Invocation, JobSlots, Process, ProcessResult, SIGNAL_STATUS_BASE};
use crate::cuda::nvcc::{Args, Kind, Phase};
use crate::cuda::{Arch, Capability, Link};
use crate::files::cell_layout;
use crate::record::{CacheMiss, ProcessEnd, Tool};
use anyhow::{Context, Result};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

pub const COMMAND: &str = "internal-compile";
pub const EXPERIMENT_COMMAND: &str = "internal-experiment";
/// Holds the `CompilerSetup`. This path and the next are relative to a cell's directory.
pub const SETUP_FILE: &str = ".matrix/setup.json";
pub const CALLS_FOLDER: &str = ".matrix/calls";
/// The names of the cell's compiler scripts.
pub const SCRIPTS: [(&str, Tool); 5] =
    [("nvcc", Tool::Nvcc), ("g++", Tool::Cxx), ("c++", Tool::Cxx), ("gcc", Tool::Cc), ("cc", Tool::Cc)];
/// This variable is set for a compiler's child processes. Their calls are part of the compiler's call, and are not
/// recorded.
const NESTED_VARIABLE: &str = "MATRIX_INSIDE_COMPILER";

/// What the cell changes in each nvcc command.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Overrides {
    /// If this is None, the command keeps its own architectures.
    pub arch: Option<Arch>,
    /// If this is set, a command that names an architecture keeps it. That is for commands that are typed in `matrix
    /// shell` for a program.
    pub keeps_own_arch: bool,
    /// Set for a build that runs the architecture's code path on newer GPUs. It lists the GPUs that get machine code.
    pub retarget: Option<Vec<Capability>>,
    pub link: Option<Link>,
    pub flags: Vec<String>,
    pub link_flags: Vec<String>,
    /// The value of `-ccbin` for a command that names no host compiler.
    pub host_compiler: Option<String>,
    /// The host compiler is an axis, so it replaces the command's own.
    pub replaces_host_compiler: bool,
}

/// What a cell's compiler scripts need to know. Paths are as the cell's commands see them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CompilerSetup {
    pub nvcc: String,
    pub cxx: String,
    pub cc: String,
    pub overrides: Overrides,
    /// The command that starts `matrix` where the cell's commands run. It is empty until the cell's scripts are
    /// written.
    pub launcher: Vec<String>,
    /// The cell's directory.
    pub root: PathBuf,
    pub case_folder: PathBuf,
    /// The user's folder that a project's cell has a copy of.
    pub original: Option<PathBuf>,
    /// The `TMPDIR` of compilers. It is short, because link-time optimization fails in nvlink 11.8 and 12.0 with a long
    /// one.
    pub temporary: PathBuf,
    pub slots: JobSlots,
    pub cache: Option<CacheSetup>,
    /// A named pipe for `--verbose` messages.
    pub trace: Option<PathBuf>,
}

impl CompilerSetup {
    /// Reads the setup, and sends this process's `--verbose` messages to its `trace` pipe.
    fn load(file: &Path) -> Result<Self> {
        let setup: Self = serde_json::from_slice(&fs_err::read(file)?)?;
        if let Some(pipe) = &setup.trace {
            crate::progress::trace_to(std::fs::OpenOptions::new().read(true).write(true).open(pipe)?);
        }
        Ok(setup)
    }

    fn program(&self, tool: Tool) -> &str {
        match tool {
            Tool::Nvcc => &self.nvcc,
            Tool::Cxx => &self.cxx,
            Tool::Cc => &self.cc,
        }
    }

    /// Makes the call of the real compiler. The cell's scripts are removed from its `PATH`, so that it finds the real
    /// tools.
    pub fn invocation(&self, tool: Tool, mut args: Args, working: PathBuf, mut env: Env) -> Invocation {
        rewrite::prefer_conda_c_library(self, &mut args);
        if let Some(path) = env.get_mut("PATH") {
            let cuda_home = self.root.join(cell_layout::CUDA_HOME).canonicalize().ok();
            let is_script_folder = |folder: &str| {
                cuda_home.is_some() && Path::new(folder).with_file_name("").canonicalize().ok() == cuda_home
            };
            *path = path.split(':').filter(|folder| !is_script_folder(folder)).join(":");
        }
        env.insert(NESTED_VARIABLE.into(), "1".into());
        Invocation { tool, program: self.program(tool).to_owned(), args, working, env, cell_root: self.root.clone() }
    }

    /// Runs a call. If it may have run out of memory while other jobs were running, it is run again alone.
    fn run(&self, invocation: &Invocation, may_cache: bool) -> Result<ProcessResult> {
        let Invocation { working, env, .. } = invocation;
        let uncached =
            Process { argv: &invocation.argv(), working, env, temporary: &self.temporary, slots: &self.slots };
        let result = self.run_once(invocation, &uncached, may_cache)?;
        if self.slots.count > 1 && result.may_have_lacked_memory() && !invocation.reads_a_stream() {
            tracing::debug!("running again alone: {}", uncached.argv.join(" "));
            return Ok(ProcessResult { miss: result.miss, ..uncached.run_alone()? });
        }
        Ok(result)
    }

    fn run_once(&self, invocation: &Invocation, uncached: &Process, may_cache: bool) -> Result<ProcessResult> {
        let mut miss = None;
        if may_cache && let Some(setup) = &self.cache {
            let run_here = || Ok(Cache::open(setup.clone()).run(invocation, &self.temporary, &self.slots)?.result);
            match command::delegate(self, invocation).unwrap_or_else(run_here) {
                Ok(result) => return Ok(result),
                Err(why) => {
                    tracing::debug!(
                        "running {} without the cache for {}: {why:#}",
                        invocation.tool,
                        invocation.args.sources().join(" ")
                    );
                    miss = Some(CacheMiss::Uncacheable(format!("{why:#}")));
                }
            }
        }
        Ok(ProcessResult { miss, ..uncached.run(None)? })
    }
}

fn environment() -> Env {
    std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())).collect()
}

fn exit_status(end: ProcessEnd) -> i32 {
    match end {
        ProcessEnd::Exit(status) => status,
        ProcessEnd::Signal(signal) => SIGNAL_STATUS_BASE + signal,
        ProcessEnd::TimedOut => 1,
    }
}

/// Runs and records one compiler call, and returns its exit status.
pub fn main(setup: &Path, tool: Tool, words: &[String]) -> Result<i32> {
    let setup = CompilerSetup::load(setup)?;
    let (working, mut env) = (std::env::current_dir()?, environment());
    let is_nested = env.contains_key(NESTED_VARIABLE);
    let args = match tool {
        Tool::Nvcc if !is_nested => rewrite::apply(&setup, words, &mut env, &working),
        _ => Args::parse(words),
    };
    let invocation = setup.invocation(tool, args, working, env);
    if is_nested || invocation.args.phase() == Phase::Query {
        let mut command = std::process::Command::new(&invocation.program);
        let error = command.args(invocation.args.words()).env_clear().envs(&invocation.env).exec();
        return Err(error).with_context(|| format!("can't start {}", invocation.program));
    }

    // Not every machine can mount the user's files read-only, so an output among them is refused here.
    let output = invocation.args.value(Kind::Output).map(|output| invocation.working.join(output)).unwrap_or_default();
    let is_in_original = setup.original.as_ref().is_some_and(|original| output.starts_with(original))
        && !output.starts_with(&setup.root);
    anyhow::ensure!(
        !is_in_original || output.starts_with(&setup.temporary),
        "{}: Read-only file system",
        output.display()
    );

    custom_command::release_slot();
    let running = calls::RunningCall::start(&setup, &invocation)?;
    let result = if cmake_probe::is_cmake_probe(&invocation) {
        cmake_probe::run(&setup, &invocation)?
    } else {
        // Other probes are not cached. Their files have random names, so no later call could use their entries.
        setup.run(&invocation, !running.is_probe())?
    };
    running.finish(&setup, &invocation, &result)?;
    Ok(forward_output(&result))
}

/// Runs a call without applying the cell's overrides, and does not record it.
pub fn experiment(setup: &Path, tool: Tool, words: &[String]) -> Result<i32> {
    let setup = CompilerSetup::load(setup)?;
    let invocation = setup.invocation(tool, Args::parse(words), std::env::current_dir()?, environment());
    Ok(forward_output(&setup.run(&invocation, invocation.args.phase() != Phase::Query)?))
}

/// Prints the call's output, and returns its exit status.
fn forward_output(result: &ProcessResult) -> i32 {
    // The build may have closed either stream.
    std::io::stdout().write_all(result.stdout.as_bytes()).ok();
    std::io::stderr().write_all(result.stderr.as_bytes()).ok();
    exit_status(result.end)
}
