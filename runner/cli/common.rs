//! The options that `run`, `build` and `range` share, and the function that starts their planned run.

use super::selection::Selection;
use super::{ExitStatus, machine_error};
use crate::report::{self, Results};
use crate::session::{GpuOptions, PlannedRun, RunOptions};
use anyhow::Result;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Clone, Debug, clap::Args)]
pub struct CommonArgs {
    /// How many compilers and other build commands run at once [default: the number of cores, or fewer if memory is short]
    #[arg(long, short, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// Build with plain nvcc, and neither read nor fill the cache
    #[arg(long)]
    pub no_cache: bool,
    /// The folder for the reports
    #[arg(long, value_name = "DIR", default_value = super::DEFAULT_OUT)]
    pub out: PathBuf,
    /// Write each cell's build and run records to this new file, as JSON lines
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    pub records: Option<PathBuf>,
}

impl CommonArgs {
    /// If the machine kept the run from starting, removes the old reports so that they cannot be mistaken for this
    /// run's. An error in the input removes nothing.
    pub fn clear_reports_on_machine_error<T>(&self, start: Result<T>) -> Result<T> {
        if start.as_ref().is_err_and(|error| matches!(super::exit_status_of(error), ExitStatus::Untrusted)) {
            report::prepare(&self.out).ok();
        }
        start
    }

    pub fn options<'a>(&'a self, gpu: &'a GpuOptions, selection: &Selection) -> RunOptions<'a> {
        let (stored, records) = (selection.to_stored(gpu), self.records.as_deref());
        RunOptions {
            jobs: self.jobs(),
            use_cache: !self.no_cache,
            out: &self.out,
            gpu,
            stored,
            only: None,
            bundle: None,
            bundle_gpus: Vec::new(),
            records,
        }
    }

    fn jobs(&self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        self.jobs.map_or(cores.min(crate::cache::jobs_that_fit_in_memory()).max(1), usize::from)
    }
}

pub async fn run_planned(options: RunOptions<'_>, planned: PlannedRun, selection: &Selection) -> Result<Results> {
    let (selection, sanitize) = (selection.clone(), options.gpu.sanitize_args());
    options.run(planned, Arc::new(move |cell| selection.rerun_command(cell, &sanitize))).await.map_err(machine_error)
}
