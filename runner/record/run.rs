//! What happened when a cell ran on the GPU's host.

use super::{CompilerCall, Gpu, ProcessEnd, Step};
use crate::cuda::{ErrorCode, Stage};
use serde::{Deserialize, Serialize};

/// The facts about every attempt to run a cell.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunRecord {
    /// The GPU, with the driver version that the program saw.
    pub gpu: Gpu,
    pub in_container: bool,
    /// False for a kernel case, which uses the driver alone.
    pub uses_runtime: bool,
    pub rules: RunRules,
    /// Never empty. The last one decides the outcome.
    pub attempts: Vec<Attempt>,
    /// For a case with `compare`, how this cell's output differs from that of the case's other cells.
    pub difference: Option<String>,
    pub notes: Vec<String>,
}

/// The case's settings that affect how a run is judged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunRules {
    pub skip_status: Vec<i32>,
    pub allow_errors: Vec<ErrorCode>,
    pub allow_failed_launches: bool,
}

/// Why an attempt was started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AttemptReason {
    #[default]
    First,
    /// The previous attempt competed with other cells for the GPU.
    Contention,
    /// `--retries` asked for it.
    Retry,
}

/// One run of all of a cell's tests, in a fresh directory.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempt {
    pub reason: AttemptReason,
    /// Another cell used the same GPU meanwhile.
    pub shared_gpu: bool,
    pub steps: Vec<Step>,
    pub tests: Vec<TestRun>,
    /// The compiler calls of a `run` command, such as `make check`.
    pub calls: Vec<CompilerCall>,
    pub sanitizer: Option<SanitizerProblem>,
    /// What went wrong with the runner, the machine or the GPU.
    pub machine_fault: Option<String>,
    /// A build tool or a file that the run asked for, and that its bundle does not hold.
    pub missing: Option<String>,
    /// The standard output, kept for `compare`.
    pub stdout: String,
}

/// One execution of one test or program.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestRun {
    /// None for a cell's only program.
    pub name: Option<String>,
    pub end: TestEnd,
    pub seconds: f64,
    /// The test's own executable contains kernels.
    pub has_kernels: bool,
    /// The project declares that the test is meant to fail.
    pub will_fail: bool,
    pub cuda: CudaActivity,
    /// The line of output that best describes a failure. It is only displayed, and does not affect the outcome.
    pub first_error: Option<String>,
    pub load_problem: Option<LoadProblem>,
}

/// How a test ended, according to its exit status, its output or its test framework.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TestEnd {
    Passed,
    /// The process did not exit with status 0.
    Failed(ProcessEnd),
    /// The launcher of a kernel case stopped at this stage.
    StoppedAt(Stage),
    /// It exited with status 0, and its output is wrong.
    WrongOutput(String),
    /// The test framework reports that it skipped itself.
    Skipped,
    /// The test framework did not start it, for this reason.
    NotRun(String),
    /// The test framework could not start it, for this reason.
    NotStarted(String),
}

/// The launches and failed CUDA calls that the monitor saw in one test.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CudaActivity {
    /// The kernels and graphs that were launched without an error.
    pub launches: u64,
    /// The failed launches of kernels that were not launched again.
    pub failed_launches: Vec<FailedCall>,
    /// Each distinct pair of function and error.
    pub failed_calls: Vec<FailedCall>,
    /// CUPTI reported the calls. Without CUPTI, only the calls that reach the driver are seen.
    pub used_cupti: bool,
    /// A CUDA library that the test loaded from outside the cell's toolkit.
    pub foreign_library: Option<String>,
}

/// A call to the CUDA runtime or driver that returned an error.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FailedCall {
    pub function: String,
    pub code: ErrorCode,
}

impl FailedCall {
    pub fn creates_context(&self) -> bool {
        ["cuDevicePrimaryCtxRetain", "cuCtxCreate"].iter().any(|name| self.function.starts_with(name))
    }
}

impl std::fmt::Display for FailedCall {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} returned {}", self.function, self.code)
    }
}

/// Why a program does not load, according to the dynamic loader or the driver's PTX compiler.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum LoadProblem {
    /// This machine's C library lacks a symbol version.
    OldCLibrary(String),
    Unresolved(String),
    InvalidPtx(String),
}

/// Why a run under compute-sanitizer was not clean.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SanitizerProblem {
    NotInstalled,
    Finding(String),
    /// compute-sanitizer itself did not work.
    Broken(String),
}
