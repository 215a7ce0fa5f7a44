//! results.json, from which every other report is drawn.

use crate::cuda::forecast::Prediction;
use crate::cuda::{Link, Stage};
use crate::diagnose::Diagnosis;
use crate::record::{Gpu, Outcome, Resources, Step, Test, ToolkitFacts};
use crate::text::counted;
use serde::{Deserialize, Serialize};

pub const FORMAT: u32 = 1;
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
    /// How many kernels and graphs the driver launched for it, where that could be counted.
    pub kernels: Option<u64>,
    /// Where its device code should load, by NVIDIA's rules. Not a measurement.
    pub predicted: Option<Prediction>,
    #[serde(default)]
    pub resources: Vec<Resources>,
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

impl Results {
    pub fn mark_interrupted(&mut self) {
        if !self.was_interrupted() {
            self.problems.push(INTERRUPTED.into());
        }
    }

    pub fn was_interrupted(&self) -> bool {
        self.problems.iter().any(|problem| problem == INTERRUPTED)
    }
    /// Why the run can't be trusted; empty if it can.
    pub fn distrust(&self) -> Vec<String> {
        let mut reasons: Vec<_> = self.faults().into_iter().map(|(_, reason)| reason).collect();
        let errors = self.cells.iter().filter(|cell| cell.outcome == Outcome::Error).count();
        if errors > 0 {
            reasons.push(format!("the runner or the machine broke in {}", counted(errors, "cell")));
        }
        reasons
    }

    /// Whether a cell went against its case's `expect`. An `error` cell is a matter for [`Self::distrust`] instead.
    pub fn has_unexpected(&self) -> bool {
        self.cells.iter().any(|cell| !cell.expected && cell.outcome != Outcome::Error)
    }

    /// The reasons for distrust that belong to no cell, each after the name of what it is about.
    pub(super) fn faults(&self) -> Vec<(String, String)> {
        let mut faults: Vec<_> = self.problems.iter().map(|problem| ("run".to_owned(), problem.clone())).collect();
        for toolkit in self.toolkits.iter().filter(|toolkit| !toolkit.optional) {
            if let Some(reason) = &toolkit.unavailable {
                let subject = format!("toolkit {}", toolkit.name);
                faults.push((subject.clone(), format!("{subject} is missing and not optional: {reason}")));
            }
        }
        let tested = |cell: &CellResult| matches!(cell.outcome, Outcome::Passed | Outcome::Failed | Outcome::Built);
        if !self.cells.iter().any(tested) {
            faults.push(("coverage".to_owned(), "nothing was tested: no cell passed, failed or built".to_owned()));
        }
        faults
    }
}

/// The parts of a cell's id, to compare and sort by without joining them.
pub(super) type CellKey<'a> = (&'a str, &'a str, &'a str, Option<Link>, Option<&'a str>, Option<&'a str>);

impl CellResult {
    pub(super) fn key(&self) -> CellKey<'_> {
        (&self.case, &self.toolkit, &self.arch, self.link, self.variant.as_deref(), self.compiler.as_deref())
    }

    /// Its value on each axis but the case and the toolkit, by the key that a selector uses.
    pub fn axes(&self) -> impl Iterator<Item = (&'static str, Option<String>)> {
        let link = self.link.map(|link| link.to_string());
        [
            ("arch", Some(self.arch.clone())),
            ("link", link),
            ("variant", self.variant.clone()),
            ("compiler", self.compiler.clone()),
        ]
        .into_iter()
    }

    pub fn seconds(&self) -> f64 {
        self.steps.iter().fold(0.0, |sum, step| sum + step.seconds)
    }

    /// The best short account of why it did not pass: the diagnosis, or else the first error.
    pub fn reason(&self) -> Option<&str> {
        self.diagnosis.as_ref().map(|diagnosis| diagnosis.cause.as_str()).or(self.error.as_deref())
    }

    pub fn id(&self) -> String {
        let link = self.link.map(|link| link.to_string());
        crate::record::cell_id(&self.case, &self.toolkit, &self.arch, [&link, &self.variant, &self.compiler])
    }
}
