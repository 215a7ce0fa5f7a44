//! The contents of results.json, from which every other report is generated.

use super::{Diff, StoredOptions};
use crate::cuda::Stage;
use crate::cuda::forecast::Prediction;
use crate::diagnose::{Diagnosis, Diagnostic};
use crate::record::{AttemptReason, CellKey, Gpu, Log, Outcome, Resources, RetargetOutcome, Step, ToolkitFacts};
use serde::{Deserialize, Serialize};

/// The current format. Older formats only lack some fields and values, so the same types read them.
pub const FORMAT: u32 = 3;
const INTERRUPTED: &str = "the run was interrupted, so cells are missing";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Results {
    pub format: u32,
    /// The version of `matrix`.
    pub runner: String,
    /// RFC 3339, in UTC.
    pub started: String,
    pub seconds: f64,
    /// A digest of the planned cells before sharding, the same on every machine.
    pub configuration: String,
    /// The shards that these results cover. Empty if the run was not sharded.
    pub shards: Vec<Shard>,
    /// The options that chose and ran the cells.
    pub options: Option<StoredOptions>,
    /// Why the run as a whole can't be trusted: it was interrupted, the driver is broken, and the like.
    pub problems: Vec<String>,
    /// Notes about the whole run, such as how many cells `pairwise` left out.
    pub notes: Vec<String>,
    /// What changed since the results that `--baseline` named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since_baseline: Option<Diff>,
    /// The output of `matrix fix`, which `matrix report --patch` adds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<String>,
    pub gpus: Vec<Gpu>,
    pub toolkits: Vec<ToolkitFacts>,
    pub cases: Vec<CaseFacts>,
    pub cells: Vec<CellResult>,
}

/// Part `index` of a plan that is split into `count` parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Shard {
    /// Counted from 1.
    pub index: usize,
    pub count: usize,
}

/// What the reports need to know about a case.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CaseFacts {
    pub name: String,
    pub description: Option<String>,
    /// Relative to matrix.yaml. File names in compiler messages are relative to this.
    pub folder: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CellResult {
    #[serde(flatten)]
    pub key: CellKey,
    pub outcome: Outcome,
    /// Where a `failed`, `unsupported` or `skipped` cell stopped.
    pub stage: Option<Stage>,
    /// The result of its architecture's code path, where this GPU cannot load the cell's own code.
    #[serde(default)]
    pub retargeted: Option<RetargetOutcome>,
    /// False only for a failure or success that contradicts the case's `expect`, and for an `error`.
    pub expected: bool,
    /// Its whole build came from the cache.
    #[serde(default)]
    pub cached: bool,
    /// It passed only on a later try.
    #[serde(default)]
    pub flaky: bool,
    pub diagnosis: Option<Diagnosis>,
    /// Every distinct error and deprecation of its build.
    #[serde(default)]
    pub diagnostics: Vec<Diagnostic>,
    /// Caveats that a reader needs to interpret the outcome.
    #[serde(default)]
    pub notes: Vec<String>,
    /// The first error, or why the cell is `skipped`, `unavailable` or `error`.
    pub error: Option<String>,
    /// The version line of the host compiler that the project's build chose in place of the toolkit's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own_host_compiler: Option<String>,
    /// The label of the GPU that ran it.
    pub gpu: Option<String>,
    /// The version of the driver that ran it.
    pub driver: Option<String>,
    /// `host` or `container`.
    pub ran_in: Option<String>,
    /// How many kernels and graphs the driver launched for it, where that could be counted.
    pub kernels: Option<u64>,
    /// Where its device code should load, by NVIDIA's rules. Not a measurement.
    pub predicted: Option<Prediction>,
    #[serde(default)]
    pub resources: Vec<Resources>,
    #[serde(default)]
    pub steps: Vec<Step>,
    #[serde(default)]
    pub targets: Vec<TargetResult>,
    #[serde(default)]
    pub tests: Vec<TestResult>,
    /// Each time that it was run, in order.
    #[serde(default)]
    pub attempts: Vec<AttemptResult>,
    /// The few KB of the log around the error. Empty if the commands printed nothing of interest.
    #[serde(default)]
    pub excerpt: String,
    /// The path of the whole log, relative to results.json.
    pub log: Option<String>,
    /// The one command that repeats this cell.
    #[serde(default)]
    pub rerun: String,
    /// The log's content, which is written to or read from the file that `log` names.
    #[serde(skip)]
    pub log_content: Log,
}

/// An executable or library of a project.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TargetResult {
    pub name: String,
    pub outcome: Outcome,
    pub stage: Option<Stage>,
    pub error: Option<String>,
}

/// One test of a project.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TestResult {
    pub name: String,
    pub outcome: Outcome,
    pub stage: Option<Stage>,
    pub seconds: f64,
    pub error: Option<String>,
}

/// One attempt to run a cell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AttemptResult {
    pub reason: AttemptReason,
    pub outcome: Outcome,
    pub error: Option<String>,
}

impl Results {
    pub fn mark_interrupted(&mut self) {
        if !self.was_interrupted() {
            self.problems.push(INTERRUPTED.into());
        }
    }

    pub fn was_interrupted(&self) -> bool {
        self.problems.iter().any(|problem| problem == INTERRUPTED)
    }

    /// Whether a cell contradicts its case's `expect`. [`Self::reasons_to_distrust`] covers the `error` cells instead.
    pub fn has_unexpected(&self) -> bool {
        self.cells.iter().any(|cell| !cell.expected && cell.outcome != Outcome::Error)
    }

    /// Whether other shards hold the rest of the plan.
    pub fn is_partial(&self) -> bool {
        self.shards.iter().any(|shard| shard.count != self.shards.len())
    }
}

impl std::ops::Deref for CellResult {
    type Target = CellKey;

    fn deref(&self) -> &CellKey {
        &self.key
    }
}

impl CellResult {
    /// Reads the log into memory, so that its file may be removed.
    pub fn detach_log(&mut self) {
        self.log_content = Log::Text(self.log_content.text().into_owned());
    }

    pub fn seconds(&self) -> f64 {
        self.steps.iter().fold(0.0, |sum, step| sum + step.seconds)
    }

    /// The best short explanation of why the cell did not pass: the diagnosis, or else the first error.
    pub fn reason(&self) -> Option<&str> {
        self.diagnosis.as_ref().map(|diagnosis| diagnosis.cause.as_str()).or(self.error.as_deref())
    }
}
