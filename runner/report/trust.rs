//! Whether a run can be trusted: nothing broke, and it tested what it was asked to test.

use super::{CellResult, Results};
use crate::cuda::Stage;
use crate::record::{Outcome, RetargetOutcome, ToolkitFacts};
use crate::text::{brief, counted};
use indexmap::IndexMap;

/// A reason not to trust the run that is not tied to one cell.
pub(super) struct TrustProblem {
    /// What it is about, such as `toolkit 12.4`.
    pub subject: String,
    pub reason: String,
}

impl TrustProblem {
    fn new(subject: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { subject: subject.into(), reason: reason.into() }
    }
}

impl CellResult {
    fn is_tested(&self) -> bool {
        matches!(self.outcome, Outcome::Passed | Outcome::Failed | Outcome::Built) || self.failed_on_gpu()
    }

    /// Whether the cell failed to build. A failure that the case's `expect` names needs no repair.
    pub fn needs_repair(&self) -> bool {
        self.outcome == Outcome::Failed && !self.expected && self.stage.is_some_and(|stage| stage < Stage::Load)
    }

    /// Whether the cell's code, or its retargeted code, failed after it was started.
    pub fn failed_on_gpu(&self) -> bool {
        (self.outcome == Outcome::Failed && self.stage >= Some(Stage::Load))
            || self.retargeted == Some(RetargetOutcome::Failed)
    }

    /// Whether the cell passed, or failed after it was started.
    pub fn ran_on_gpu(&self) -> bool {
        self.outcome == Outcome::Passed || self.failed_on_gpu()
    }
}

impl Results {
    /// Whether a build failed for a known cause, which `matrix fix` may be able to repair.
    pub fn may_have_patch(&self) -> bool {
        self.cells.iter().any(|cell| cell.needs_repair() && cell.diagnosis.is_some())
    }

    /// Why the run can't be trusted; empty if it can.
    pub fn reasons_to_distrust(&self) -> Vec<String> {
        let mut reasons: Vec<_> = self.trust_problems().into_iter().map(|problem| problem.reason).collect();
        let errors = self.cells.iter().filter(|cell| cell.outcome == Outcome::Error).count();
        if errors > 0 {
            reasons.push(format!("the runner or the machine broke in {}", counted(errors, "cell")));
        }
        reasons
    }

    /// Whether the runner, the machine or a toolkit failed. A gap in coverage does not count.
    pub fn has_infrastructure_failure(&self) -> bool {
        !self.infrastructure_failures().is_empty() || self.cells.iter().any(|cell| cell.outcome == Outcome::Error)
    }

    pub(super) fn trust_problems(&self) -> Vec<TrustProblem> {
        self.infrastructure_failures().into_iter().chain(self.coverage_gaps()).collect()
    }

    pub fn missing_toolkit(&self, cell: &CellResult) -> Option<&ToolkitFacts> {
        self.toolkits.iter().find(|toolkit| toolkit.name == cell.toolkit && toolkit.unavailable.is_some())
    }

    pub fn lacks_required_toolkit(&self, cell: &CellResult) -> bool {
        self.missing_toolkit(cell).is_some_and(|toolkit| !toolkit.optional)
    }

    fn infrastructure_failures(&self) -> Vec<TrustProblem> {
        let mut trust_problems: Vec<_> =
            self.problems.iter().map(|problem| TrustProblem::new("run", problem)).collect();
        for toolkit in self.toolkits.iter().filter(|toolkit| !toolkit.optional) {
            if let Some(reason) = &toolkit.unavailable {
                let subject = format!("toolkit {}", toolkit.name);
                trust_problems
                    .push(TrustProblem::new(&subject, format!("{subject} is missing and not optional: {reason}")));
            }
        }
        trust_problems
    }

    fn coverage_gaps(&self) -> Vec<TrustProblem> {
        // A shard can be empty if there are more shards than groups of cells.
        if self.cells.is_empty() && self.is_partial() {
            return Vec::new();
        }
        if !self.cells.iter().any(CellResult::is_tested) {
            return vec![TrustProblem::new("coverage", "nothing was tested: no cell passed, failed or built")];
        }
        let describe = |(case, cells): (&str, Vec<&CellResult>)| {
            let why = cells.iter().find_map(|cell| cell.reason()).map_or_else(|| cells[0].mark().to_string(), brief);
            TrustProblem::new(format!("case {case}"), format!("no cell of {case} passed, failed or built: {why}"))
        };
        // An infrastructure failure is reported separately, and already explains the cases that it left untested.
        let is_broken = |cell: &&CellResult| cell.outcome == Outcome::Error || self.lacks_required_toolkit(cell);
        let unexplained = self.untested_cases().into_iter().filter(|(_, cells)| !cells.iter().any(is_broken));
        let mut gaps: Vec<_> = unexplained.map(describe).collect();
        let requires_gpu = self.options.as_ref().is_some_and(|options| options.require_gpu);
        if requires_gpu && !self.gpus.is_empty() && !self.cells.iter().any(CellResult::ran_on_gpu) {
            gaps.push(TrustProblem::new("coverage", "--require-gpu was given, and no cell ran on the GPU"));
        }
        gaps
    }

    /// The cases that no cell tested, each with its cells. This is empty for a partial or interrupted run, where it
    /// cannot be known.
    pub fn untested_cases(&self) -> IndexMap<&str, Vec<&CellResult>> {
        let mut cases = IndexMap::<&str, Vec<&CellResult>>::new();
        if self.is_partial() || self.was_interrupted() {
            return cases;
        }
        for cell in &self.cells {
            cases.entry(&cell.case).or_default().push(cell);
        }
        let lacks_optional_toolkit =
            |cell: &CellResult| self.missing_toolkit(cell).is_some_and(|toolkit| toolkit.optional);
        cases.retain(|_, cells| {
            // The user accepts that an optional toolkit may be missing, even if no other toolkit supports the case.
            let needs_optional_toolkit = cells.iter().any(|cell| lacks_optional_toolkit(cell))
                && cells.iter().all(|cell| lacks_optional_toolkit(cell) || cell.outcome == Outcome::Unsupported);
            !needs_optional_toolkit && !cells.iter().any(|cell| cell.is_tested())
        });
        cases
    }
}
