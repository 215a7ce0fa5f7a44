//! The one task that collects a run's events into its results.

use super::result::{FinishedCell, Order};
use crate::diagnose::Catalogue;
use crate::files;
use crate::judge::{self, compare};
use crate::progress::Task;
use crate::record::{Gpu, Outcome, ToolkitFacts, round_to_milliseconds};
use crate::report::{self, CellResult, Results};
use anyhow::Result;
use itertools::Itertools;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tokio::sync::mpsc;

const MIN_CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);
/// The time between checkpoints is at least this many times what the last one took.
const CHECKPOINT_COST_FACTOR: u32 = 100;

enum Event {
    Toolkit(ToolkitFacts),
    Note(String),
    /// A GPU with a driver that a cell ran on.
    Gpu(Gpu),
    /// The number of a toolkit's cells turned out to differ from the number that was planned.
    Recount {
        planned: usize,
        actual: usize,
    },
    Result(Order, Box<CellResult>),
    /// A cell that has passed so far, and must agree with the others of its case.
    ToCompare(Box<FinishedCell>),
}

/// The handle through which the tasks of a run send events to the collector.
#[derive(Clone)]
pub struct EventSender {
    events: mpsc::UnboundedSender<Event>,
    finalizer: Arc<Finalizer>,
}

/// Turns a finished cell into its result, and writes its records if `--records` was given.
struct Finalizer {
    catalogue: Arc<Catalogue>,
    /// The file of `--records`.
    records: Option<Mutex<fs_err::File>>,
}

impl Finalizer {
    fn finalize(&self, cell: FinishedCell) -> (Order, CellResult) {
        if let Some(file) = &self.records {
            let line = serde_json::json!({ "cell": cell.meta.key.id(), "expect": cell.meta.expectation, "record": cell.record });
            if let Err(error) = file.lock().unwrap().write_all(format!("{line}\n").as_bytes()) {
                crate::progress::say(&format!("warning: {error}"));
            }
        }
        (cell.meta.order, cell.into_result(&self.catalogue))
    }
}

impl EventSender {
    /// Errors are ignored, because the collector is gone after an interruption.
    fn send(&self, event: Event) {
        self.events.send(event).ok();
    }

    pub fn toolkit(&self, facts: ToolkitFacts) {
        self.send(Event::Toolkit(facts));
    }

    pub fn note(&self, note: String) {
        self.send(Event::Note(note));
    }

    pub fn recount(&self, planned: usize, actual: usize) {
        self.send(Event::Recount { planned, actual });
    }

    pub async fn finished(&self, cells: Vec<FinishedCell>) {
        let sender = self.clone();
        let finalize = move |cell: FinishedCell| {
            if let Some(run) = &cell.record.run
                && cell.meta.key.driver_choice.is_some()
                && !run.in_container
            {
                sender.send(Event::Gpu(run.gpu.clone()));
            }
            let has_passed =
                || judge::judge(cell.record.effective(), None, |_| None).verdict.outcome == Outcome::Passed;
            if cell.meta.compare.is_some() && has_passed() {
                return sender.send(Event::ToCompare(Box::new(cell)));
            }
            let (order, result) = sender.finalizer.finalize(cell);
            sender.send(Event::Result(order, Box::new(result)));
        };
        files::blocking(move || cells.into_iter().for_each(finalize)).await
    }
}

/// Gathers the results of a run, shows its progress, and writes partial reports while it goes on.
pub struct ResultCollector {
    /// The results so far, without their cells.
    pub results: Results,
    events: mpsc::UnboundedReceiver<Event>,
    finalizer: Arc<Finalizer>,
    progress: Task,
    cells: Vec<(Order, CellResult)>,
    to_compare: Vec<FinishedCell>,
    started: Instant,
}

impl ResultCollector {
    pub fn new(
        results: Results,
        catalogue: Arc<Catalogue>,
        planned: usize,
        records: Option<&Path>,
    ) -> Result<(Self, EventSender)> {
        let started = humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string();
        let results = Results { format: report::FORMAT, runner: env!("CARGO_PKG_VERSION").into(), started, ..results };
        let records = records
            .map(|path| fs_err::OpenOptions::new().write(true).create_new(true).open(path).map(Mutex::new))
            .transpose()?;
        let (finalizer, (channel, events)) = (Arc::new(Finalizer { catalogue, records }), mpsc::unbounded_channel());
        let sender = EventSender { events: channel, finalizer: finalizer.clone() };
        let (progress, cells, to_compare) = (Task::counting(planned), Vec::new(), Vec::new());
        Ok((Self { results, events, finalizer, progress, cells, to_compare, started: Instant::now() }, sender))
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Toolkit(facts) => {
                if let Some(known) = self.results.toolkits.iter_mut().find(|known| known.name == facts.name) {
                    *known = facts;
                }
            }
            Event::Gpu(gpu) if !self.results.gpus.contains(&gpu) => self.results.gpus.push(gpu),
            Event::Gpu(_) => {}
            Event::Note(note) => self.results.notes.push(note),
            Event::Recount { planned, actual } => self.progress.recount(planned, actual),
            Event::Result(order, cell) => self.add(order, *cell),
            Event::ToCompare(cell) => self.to_compare.push(*cell),
        }
    }

    fn add(&mut self, order: Order, cell: CellResult) {
        // An unavailable toolkit has already been reported once, so its cells print no progress lines.
        if self.results.missing_toolkit(&cell).is_some() {
            self.progress.recount(1, 0);
        } else {
            self.progress.advance(&report::progress_line(&cell), !cell.expected);
        }
        self.cells.push((order, cell));
    }

    fn results_with(&self, mut cells: Vec<(Order, CellResult)>) -> Results {
        cells.sort_unstable_by_key(|(order, _)| *order);
        let seconds = round_to_milliseconds(self.started.elapsed().as_secs_f64());
        Results { cells: cells.into_iter().map(|(_, cell)| cell).collect(), seconds, ..self.results.clone() }
    }

    /// Collects events until every sender has been dropped. Meanwhile it writes partial reports to `out`, marked as
    /// interrupted, because SIGKILL would leave no time to write them.
    async fn collect(&mut self, out: &Path, checkpoint: &mut Option<tokio::task::JoinHandle<Duration>>) {
        let (mut written, mut due) = (0, tokio::time::Instant::now() + MIN_CHECKPOINT_INTERVAL);
        loop {
            tokio::select! {
                event = self.events.recv() => match event {
                    Some(event) => self.handle(event),
                    None => return,
                },
                cost = async { checkpoint.as_mut().expect("the branch is disabled without one").await }, if checkpoint.is_some() => {
                    *checkpoint = None;
                    due = tokio::time::Instant::now() + (cost.unwrap_or_default() * CHECKPOINT_COST_FACTOR).max(MIN_CHECKPOINT_INTERVAL);
                }
                () = tokio::time::sleep_until(due), if checkpoint.is_none() && self.cells.len() > written => {
                    written = self.cells.len();
                    let (results, out) = (self.results_with(self.cells.clone()), out.to_owned());
                    *checkpoint = Some(tokio::task::spawn_blocking(move || write_checkpoint(results, out)));
                }
            }
        }
    }

    /// Spawns the work and collects its events, unless a signal comes first. Returns whether the work was completed.
    pub async fn collect_from(&mut self, work: impl Future<Output = ()> + Send + 'static, out: &Path) -> Result<bool> {
        let (work, mut checkpoint) = (tokio::spawn(work), None);
        let is_complete = super::unless_interrupted(self.collect(out, &mut checkpoint)).await?.is_some();
        if !is_complete {
            // Dropping a task ends the processes that it started.
            work.abort();
            self.results.mark_interrupted();
        }
        if let Err(error) = work.await
            && error.is_panic()
        {
            std::panic::resume_unwind(error.into_panic());
        }
        if let Some(checkpoint) = checkpoint {
            checkpoint.await?;
        }
        Ok(is_complete)
    }

    pub fn finish(mut self) -> Results {
        while let Ok(event) = self.events.try_recv() {
            self.handle(event);
        }
        let mut waiting = std::mem::take(&mut self.to_compare);
        waiting.sort_by_key(|cell| cell.meta.order);
        waiting.chunk_by_mut(|a, b| a.meta.key.case == b.meta.key.case).for_each(record_differences);
        for cell in waiting {
            let (order, result) = self.finalizer.finalize(cell);
            self.add(order, result);
        }
        let cells = std::mem::take(&mut self.cells);
        self.results_with(cells)
    }
}

fn write_checkpoint(mut results: Results, out: PathBuf) -> Duration {
    let started_at = Instant::now();
    results.mark_interrupted();
    // If the error persists, the final write reports it.
    report::write(&mut results, &out).ok();
    started_at.elapsed()
}

/// Compares the outputs of one case's cells that have passed so far, and records the differences.
fn record_differences(cells: &mut [FinishedCell]) {
    fn output(cell: &FinishedCell) -> &str {
        let last_attempt = cell.record.effective().run.as_ref().and_then(|run| run.attempts.last());
        last_attempt.map_or("", |attempt| &attempt.stdout)
    }
    let outputs = cells.iter().map(|cell| (&cell.meta.key, output(cell))).collect_vec();
    // Retargeted cells must not outvote those whose own code ran.
    let has_native = cells.iter().any(|cell| cell.record.retargeted.is_none());
    let voters = cells.iter().filter(|cell| !has_native || cell.record.retargeted.is_none()).map(output).collect_vec();
    let differences = compare::differences(&outputs, &voters, cells[0].meta.compare.unwrap_or_default());
    let is_alone = cells.len() == 1;
    let runs = cells.iter_mut().filter_map(|cell| cell.record.effective_run_mut());
    for (run, difference) in runs.zip(differences) {
        run.difference = difference;
        if is_alone {
            run.notes.push("no other cell of its case passed, so `compare` checked nothing".into());
        }
    }
}
