//! `--rerun-failed`. The last run is planned again from its stored options, and only its failures are repeated.
//!
//! A failure is removed from the results only if it is run again. One that is filtered out, or no longer planned, is
//! carried over.

use super::selection::Selection;
use crate::cuda::Stage;
use crate::plan::Cell;
use crate::record::{CellKey, Outcome};
use crate::report::{self, CellResult, Results, StoredOptions};
use crate::session::GpuOptions;
use crate::text::counted;
use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use std::collections::{HashMap, HashSet};
use std::path::Path;

/// The results of the last run, and the failures in them that `--rerun-failed` repeats.
pub struct LastRun {
    last: Results,
    /// The cells that were unexpected, lacked a required toolkit, or belong to a case that no cell tested.
    failures: Vec<CellResult>,
}

impl LastRun {
    pub fn load(out: &Path) -> Result<Self> {
        let last = report::load(out).context("--rerun-failed needs the results of an earlier run")?;
        let untested = last.untested_cases();
        let has_failed = |cell: &&CellResult| {
            !cell.expected || last.lacks_required_toolkit(cell) || untested.contains_key(cell.case.as_str())
        };
        let mut failures = last.cells.iter().filter(has_failed).cloned().collect_vec();
        let distrust = last.reasons_to_distrust();
        ensure!(
            !failures.is_empty() || distrust.is_empty(),
            "the last run must be repeated in full: {}",
            distrust.join("; ")
        );
        // The new run removes the old logs.
        failures.iter_mut().for_each(CellResult::detach_log);
        Ok(Self { last, failures })
    }

    pub fn is_empty(&self) -> bool {
        self.failures.is_empty()
    }

    /// Adds the last run's sanitizer checks. Without them, a cell could pass only because the check that it failed was
    /// not run.
    pub fn restore_checks(&self, gpu: &mut GpuOptions) {
        if let Some(options) = &self.last.options {
            gpu.sanitize = gpu.sanitize.iter().chain(&options.sanitize).copied().unique().collect();
        }
    }

    /// The last run's selection. Any files, flags or configuration on the current command line replace the stored ones.
    pub fn restore_selection(&self, now: &Selection) -> Result<Selection> {
        let Some(stored) = &self.last.options else { return Ok(now.clone()) };
        let mut selection = Selection::from_stored(stored).context("the options in the last results are damaged")?;
        if !now.files.is_empty() {
            selection.files = now.files.clone();
        }
        if !now.flags.is_empty() {
            selection.flags = now.flags.clone();
        }
        let (sources, given) = (&mut selection.sources, now.sources.clone());
        sources.config = given.config.or(sources.config.take());
        sources.profile = given.profile.or(sources.profile.take());
        (sources.source, sources.pull) = (sources.source.max(given.source), sources.pull.max(given.pull));
        Ok(selection)
    }

    /// The cells to run: the failures that match the filters. If such a failure's case is in `compared`, all of that
    /// case's cells are run.
    pub fn keys(&self, filters: &Selection, compared: &HashSet<&str>) -> HashSet<CellKey> {
        let chosen = self.failures.iter().filter(|cell| filters.matches(cell, &self.last.cases)).collect_vec();
        let whole_cases: HashSet<&str> =
            chosen.iter().map(|cell| cell.case.as_str()).filter(|case| compared.contains(case)).collect();
        let peers = self.last.cells.iter().filter(|cell| whole_cases.contains(cell.case.as_str()));
        chosen.into_iter().chain(peers).map(|cell| cell.key.clone()).collect()
    }

    /// Removes the planned cells that are not to be run, and returns the keys of the others.
    pub fn retain_failed(&self, cells: &mut Vec<Cell>, filters: &Selection) -> Result<HashSet<CellKey>> {
        let compared = cells.iter().filter(|cell| cell.case.file.compare.is_some()).map(|cell| cell.case.name.as_str());
        let keys = self.keys(filters, &compared.collect());
        // An architecture such as `native` is resolved only after its toolkit is installed, so such cells are matched
        // by case and toolkit.
        let places: HashSet<_> = keys.iter().map(|key| (&key.case, &key.toolkit)).collect();
        cells.retain(|cell| match cell.arch.fixed() {
            Some(_) => keys.contains(&cell.key()),
            None => places.contains(&(&cell.case.name, &cell.toolkit.name)),
        });
        ensure!(!cells.is_empty(), "none of the last run's unexpected cells is in the current selection");
        Ok(keys)
    }

    /// Adds the old failures that were not run again to the new results.
    pub fn carry_over_failures(self, results: &mut Results) {
        let Self { last, failures } = self;
        // A cell that failed on the GPU is cleared only by a run in which its code ran again.
        let on_gpu = failures.iter().filter(|cell| cell.stage >= Some(Stage::Load) || cell.gpu.is_some());
        let on_gpu: HashMap<&CellKey, &CellResult> = on_gpu.map(|cell| (&cell.key, cell)).collect();
        let did_not_run = |old: &CellResult, new: &CellResult| match new.outcome {
            Outcome::Built => new.gpu.is_none(),
            Outcome::Unavailable => old.failed_on_gpu(),
            Outcome::Unsupported | Outcome::Skipped => old.retargeted.is_some() && new.retargeted.is_none(),
            _ => false,
        };
        results.cells.retain(|new| !on_gpu.get(&new.key).is_some_and(|old| did_not_run(old, new)));
        let repeated: HashSet<&CellKey> = results.cells.iter().map(|cell| &cell.key).collect();
        let carried_over = failures.into_iter().filter(|cell| !repeated.contains(&cell.key)).collect_vec();
        if !carried_over.is_empty() {
            results
                .notes
                .push(format!("{} kept from the last run, and not run again", counted(carried_over.len(), "result")));
        }
        for cell in &carried_over {
            if !results.toolkits.iter().any(|toolkit| toolkit.name == cell.toolkit) {
                results.toolkits.extend(last.toolkits.iter().find(|toolkit| toolkit.name == cell.toolkit).cloned());
            }
            if !results.cases.iter().any(|case| case.name == cell.case) {
                results.cases.extend(last.cases.iter().find(|case| case.name == cell.case).cloned());
            }
        }
        results.cells.extend(carried_over);
        // The last run's problems, such as an interruption, still apply to cells that were not run again.
        results.problems = results.problems.iter().chain(&last.problems).unique().cloned().collect();
        if let Some((now, StoredOptions { require_gpu: true, .. })) =
            results.options.as_mut().zip(last.options.as_ref())
        {
            now.require_gpu |= !last.cells.iter().any(CellResult::ran_on_gpu);
        }
    }
}
