//! The results of a run as they come in.

use super::heading::{Heading, Order};
use crate::diagnose::Catalogue;
use crate::progress::Task;
use crate::record::{Journal, Outcome, ToolkitFacts, to_the_millisecond};
use crate::report::{self, CellResult, Results};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// Collects a run's results, so that those of finished cells outlive an interruption.
pub struct Ledger {
    catalogue: Arc<Catalogue>,
    progress: Task,
    results: Mutex<Results>,
    cells: Mutex<Vec<(Order, CellResult)>>,
    /// Cells that have passed so far, and wait for the others of their case.
    to_compare: Mutex<Vec<(Heading, Journal)>>,
    started: Instant,
}

impl Ledger {
    pub fn new(results: Results, catalogue: Arc<Catalogue>, planned: usize) -> Self {
        let started = humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string();
        let results = Results { format: report::FORMAT, runner: env!("CARGO_PKG_VERSION").into(), started, ..results };
        Self {
            catalogue,
            progress: Task::counting(planned),
            results: Mutex::new(results),
            cells: Mutex::default(),
            to_compare: Mutex::default(),
            started: Instant::now(),
        }
    }

    pub fn recount(&self, planned: usize, actual: usize) {
        self.progress.recount(planned, actual);
    }

    pub fn change(&self, change: impl FnOnce(&mut Results)) {
        change(&mut self.results.lock().unwrap());
    }

    pub fn set_toolkit(&self, facts: ToolkitFacts) {
        self.change(|results| {
            results
                .toolkits
                .iter_mut()
                .filter(|known| known.name == facts.name)
                .for_each(|known| *known = facts.clone())
        });
    }

    pub fn enter(&self, heading: &Heading, journal: Journal) {
        if heading.compare.is_some() && journal.stop.is_none() && journal.gpu.is_some() {
            return self.to_compare.lock().unwrap().push((heading.clone(), journal));
        }
        self.enter_for_good(heading, journal);
    }

    fn enter_for_good(&self, heading: &Heading, journal: Journal) {
        let cell = heading.conclude(journal, &self.catalogue);
        // The toolkit's own message has said it for all of its cells.
        if cell.outcome == Outcome::Unavailable && cell.steps.is_empty() {
            self.progress.recount(1, 0);
        } else {
            self.progress.advance(&report::progress_line(&cell), !cell.expected);
        }
        self.cells.lock().unwrap().push((heading.order, cell));
    }

    /// All but the cells.
    pub fn outline(&self) -> Results {
        self.results.lock().unwrap().clone()
    }

    pub fn close(self) -> Results {
        let mut waiting = std::mem::take(&mut *self.to_compare.lock().unwrap());
        waiting.sort_by_key(|(heading, _)| heading.order);
        for case in waiting.chunk_by_mut(|a, b| a.0.blank.case == b.0.blank.case) {
            super::compare::hold_against_each_other(case, case[0].0.compare.unwrap_or_default());
        }
        waiting.into_iter().for_each(|(heading, journal)| self.enter_for_good(&heading, journal));
        self.with(std::mem::take(&mut *self.cells.lock().unwrap()))
    }

    fn with(&self, mut cells: Vec<(Order, CellResult)>) -> Results {
        cells.sort_unstable_by_key(|(order, _)| *order);
        let seconds = to_the_millisecond(self.started.elapsed().as_secs_f64());
        Results { cells: cells.into_iter().map(|(_, cell)| cell).collect(), seconds, ..self.outline() }
    }

    /// Does the work unless a signal comes first. Meanwhile `out` holds the reports that an interruption would leave,
    /// since SIGKILL gives no time to write them.
    pub async fn keep_during(&self, work: impl Future<Output = ()>, out: &Path) -> anyhow::Result<bool> {
        let checkpoints = async {
            let (mut written, mut cost) = (0, Duration::ZERO);
            loop {
                // Writing takes at most a hundredth of the run.
                tokio::time::sleep((cost * 100).max(Duration::from_secs(1))).await;
                let (began, count) = (Instant::now(), self.cells.lock().unwrap().len());
                if count > written {
                    let mut results = self.with(self.cells.lock().unwrap().clone());
                    results.mark_interrupted();
                    // The last write says what is wrong.
                    report::write(&mut results, out).ok();
                    (written, cost) = (count, began.elapsed());
                }
            }
        };
        let finished = super::unless_interrupted(async {
            tokio::select! { () = work => {}, () = checkpoints => {} }
        });
        let is_whole = finished.await?.is_some();
        if !is_whole {
            self.change(Results::mark_interrupted);
        }
        Ok(is_whole)
    }
}
