//! What happened in a cell's build.

use super::{Investigation, ProcessEnd, Resources, Step};
use crate::cuda::Stage;
use crate::cuda::forecast::Prediction;
use crate::cuda::load::Module;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// The facts about a cell's build, from which the judge chooses an outcome.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct BuildRecord {
    /// The commands that `matrix` ran.
    pub steps: Vec<Step>,
    /// Every compiler and linker call, whichever build system made it.
    pub calls: Vec<CompilerCall>,
    /// The command that stopped the build.
    pub failure: Option<FailedCommand>,
    /// The last stage that the build completed.
    pub completed: Option<Stage>,

    /// What went wrong with the runner or the machine.
    pub machine_fault: Option<String>,
    /// A toolkit, host compiler or dependency that the cell needs and does not have.
    pub missing: Option<String>,
    /// If nvcc rejects the cell's architecture or host compiler, the error that it gives for an empty source file.
    pub refusal: Option<String>,
    pub mismatch: Option<Mismatch>,
    /// What experiments found out about the first compiler call that failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub investigation: Option<Investigation>,

    /// Whether the cell's toolkit was seen to compile the case's CUDA code.
    pub compiled_cuda: bool,
    /// The version line of the host compiler that the project chose with `-ccbin`, if that is not the cell's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub own_host_compiler: Option<String>,
    /// The case's own device code that holds kernels.
    pub modules: Vec<Module>,
    /// The project's `.cu` files that its build left out, relative to the case's folder.
    pub uncompiled: Vec<PathBuf>,
    pub targets: Vec<Target>,
    /// The names of the tests that a run would start.
    pub tests: Vec<String>,
    /// The case selects tests, and its selection matches none.
    pub selects_no_test: bool,
    pub predicted: Option<Prediction>,
    pub resources: Vec<Resources>,
    pub ptx_objection: Option<PtxasFailure>,
    pub notes: Vec<String>,
}

/// The stage of a build command that failed, and how the command ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedCommand {
    pub stage: Stage,
    pub end: ProcessEnd,
}

/// The build succeeded, but not with the toolkit or architecture that the cell names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mismatch {
    pub stage: Stage,
    pub description: String,
}

/// ptxas rejected the PTX of a build that has no machine code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PtxasFailure {
    pub target: String,
    pub output: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Tool {
    Nvcc,
    Cxx,
    Cc,
}

/// One call of nvcc or a host compiler, to compile or to link.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CompilerCall {
    pub tool: Tool,
    /// The stage at which the call failed, or its last stage if it succeeded.
    pub stage: Stage,
    pub target: Option<String>,
    /// Sources inside the case's folder are relative to that folder.
    pub sources: Vec<PathBuf>,
    pub output: Option<PathBuf>,
    pub compiles_cuda: bool,
    pub allows_unsupported_compiler: bool,
    /// The value of `-ccbin`, if the build chose it.
    #[serde(skip_serializing_if = "Option::is_none", default)]
    pub ccbin: Option<String>,
    /// None if the call was killed before it could record its end.
    pub end: Option<ProcessEnd>,
    pub seconds: f64,
    pub cached: bool,
    /// Why the call missed the cache. None for a hit, or if the cache was not used.
    #[serde(skip_serializing_if = "Option::is_none", default)]
    pub miss: Option<CacheMiss>,
    /// The call only tests the compiler, as CMake's `try_compile` does, and builds no part of the project.
    pub is_probe: bool,
    pub errors: Vec<SourceMessage>,
    /// The headers and libraries that the call could not find.
    pub not_found: Vec<Missing>,
    /// The line in which a tool says that it was killed, or ran out of memory or disk.
    pub machine_fault: Option<String>,
    /// The modules in the call's output that contain kernels.
    pub modules: Vec<Module>,
    /// The file with the command and its full output. It is removed with the cell's directory.
    #[serde(skip)]
    pub log: Option<PathBuf>,
}

/// Why a compiler call was not found in the cache.
#[derive(Clone, Debug, Serialize, Deserialize, strum::Display)]
pub enum CacheMiss {
    #[strum(to_string = "the command or its source is new")]
    New,
    #[strum(to_string = "a file that it reads has changed")]
    InputChanged,
    #[strum(to_string = "{0}")]
    Uncacheable(String),
}

impl CompilerCall {
    pub fn succeeded(&self) -> bool {
        self.end == Some(ProcessEnd::Exit(0))
    }
}

/// A compiler's message, with the file and line that it refers to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SourceMessage {
    pub file: Option<String>,
    pub line: Option<u32>,
    pub message: String,
}

/// A dependency that a build could not find.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Missing {
    Header(String),
    Library(String),
    /// A package, by the name that CMake, Meson or pkg-config uses.
    Package(String),
    Program(String),
    PythonModule(String),
}

/// An executable or library of a project.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub name: String,
    pub is_built: bool,
}
