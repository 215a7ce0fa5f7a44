//! Comparing the cells before and after a patch.

use crate::cuda::Stage;
use crate::record::{CellKey, Outcome};
use crate::report::{CellResult, Results};
use itertools::Itertools;
use std::collections::{HashMap, HashSet};

fn built_targets(cell: &CellResult) -> HashSet<&str> {
    cell.targets.iter().filter(|target| target.outcome == Outcome::Built).map(|target| &*target.name).collect()
}

fn failed_tests(cell: &CellResult) -> HashSet<&str> {
    cell.tests.iter().filter(|test| test.outcome == Outcome::Failed).map(|test| &*test.name).collect()
}

/// Whether a cell compiled and linked, and did not fail on a GPU. A cell that this GPU cannot load still counts.
fn works(cell: &CellResult) -> bool {
    let has_linked = cell.stage.is_none_or(|stage| stage >= Stage::Load);
    cell.expected
        && has_linked
        && matches!(cell.outcome, Outcome::Passed | Outcome::Built | Outcome::Skipped | Outcome::Unsupported)
}

fn is_worse(before: &CellResult, after: &CellResult) -> bool {
    if !before.needs_repair() {
        let is_same = (before.outcome, before.stage, before.retargeted)
            == (after.outcome, after.stage, after.retargeted)
            && (after.expected || !before.expected);
        let has_passed = after.outcome == Outcome::Passed && after.expected;
        return !is_same && !has_passed;
    }
    let fails_on_gpu = after.failed_on_gpu() && !after.expected;
    fails_on_gpu
        || after.outcome == Outcome::Error
        || !built_targets(before).is_subset(&built_targets(after))
        || !failed_tests(after).is_subset(&failed_tests(before))
}

/// The cells after a patch, grouped by how they differ from before it.
#[derive(Default)]
pub struct Comparison<'a> {
    /// These failed to build, and now work.
    pub repaired: Vec<&'a CellResult>,
    /// More of their targets build.
    pub improved: Vec<&'a CellResult>,
    pub worse: Vec<&'a CellResult>,
    pub unchanged: Vec<&'a CellResult>,
}

impl<'a> Comparison<'a> {
    pub fn new(before: &'a Results, after: &'a Results) -> Self {
        let now: HashMap<&CellKey, &CellResult> = after.cells.iter().map(|cell| (&cell.key, cell)).collect();
        let mut comparison = Self::default();
        for old in &before.cells {
            match now.get(&old.key) {
                None => comparison.worse.push(old),
                Some(new) if is_worse(old, new) => comparison.worse.push(new),
                Some(new) if old.needs_repair() && works(new) => comparison.repaired.push(new),
                Some(new) if built_targets(new).len() > built_targets(old).len() => comparison.improved.push(new),
                Some(new) => comparison.unchanged.push(new),
            }
        }
        comparison
    }

    /// Whether a cell of the case got better, and none got worse.
    pub fn helps(&self, case: &str) -> bool {
        let has_case = |cells: &[&CellResult]| cells.iter().map(|cell| &*cell.case).contains(case);
        (has_case(&self.repaired) || has_case(&self.improved)) && !has_case(&self.worse)
    }
}
