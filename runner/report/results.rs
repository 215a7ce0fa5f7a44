//! results.json, from which every other report is drawn.

use crate::cuda::{Link, Stage};
use crate::diagnose::Diagnosis;
use crate::record::{Gpu, Outcome, Step, Test, ToolkitFacts};
use serde::{Deserialize, Serialize};

pub const FORMAT: u32 = 1;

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
    /// Which parts of the plan these are; empty for a whole run.
    pub shards: Vec<Shard>,
    /// Why the run as a whole can't be trusted: it was interrupted, the driver is broken, and the like.
    pub problems: Vec<String>,
    /// What holds for the whole run, such as the cells that `pairwise` left out.
    pub notes: Vec<String>,
    pub gpus: Vec<Gpu>,
    pub toolkits: Vec<ToolkitFacts>,
    pub cases: Vec<CaseFacts>,
    pub cells: Vec<CellResult>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Shard {
    /// From 1.
    pub index: usize,
    pub count: usize,
}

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
    pub case: String,
    pub toolkit: String,
    pub arch: String,
    pub link: Option<Link>,
    pub variant: Option<String>,
    pub compiler: Option<String>,
    pub outcome: Outcome,
    /// Where a `failed` or `unsupported` cell stopped.
    pub stage: Option<Stage>,
    /// False only for a failure or success that goes against the case's `expect`, and for an `error`.
    pub expected: bool,
    /// Its whole build came from the cache.
    #[serde(default)]
    pub cached: bool,
    /// It passed only on a later try.
    #[serde(default)]
    pub flaky: bool,
    pub diagnosis: Option<Diagnosis>,
    #[serde(default)]
    pub notes: Vec<String>,
    /// The first error, or why the cell is `unavailable` or `error`.
    pub error: Option<String>,
    /// The label of the GPU that ran it.
    pub gpu: Option<String>,
    /// `host` or `container`.
    pub ran_in: Option<String>,
    #[serde(default)]
    pub steps: Vec<Step>,
    #[serde(default)]
    pub tests: Vec<Test>,
    /// The few KB of the log that matter; empty where the commands printed nothing of note.
    #[serde(default)]
    pub excerpt: String,
    /// The whole log, relative to results.json.
    pub log: Option<String>,
    /// The one command that repeats this cell.
    #[serde(default)]
    pub rerun: String,
    /// The whole log while it is in memory, on its way to or from `log`.
    #[serde(skip)]
    pub log_text: String,
}

impl CellResult {
    pub fn id(&self) -> String {
        let link = self.link.map(|link| link.to_string());
        crate::record::cell_id(&self.case, &self.toolkit, &self.arch, [&link, &self.variant, &self.compiler])
    }
}
