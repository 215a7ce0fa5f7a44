//! Joins the steps into a whole run, from cells to results.

mod build_output;
pub mod bundle;
mod collector;
mod job_factory;
mod pipeline;
mod result;
mod run;
pub mod slurm;

pub use job_factory::JobFactory;
use pipeline::{Destination, Pipeline};
pub use result::{CellMeta, FinishedCell};
pub use run::{GpuOptions, PlannedRun, RunOptions};

use crate::config::{ArchSpec, Config};
use crate::cuda::Capability;
use crate::files;
use crate::gpu::device;
use crate::plan::Cell;
use crate::report::{CaseFacts, Results};
use crate::toolkit::declared_facts;
use itertools::Itertools;
use tokio::signal::unix::{SignalKind, signal};

/// Gives the command that repeats a cell.
pub type RerunCommand = std::sync::Arc<dyn Fn(&Cell) -> String + Send + Sync>;

/// The results before any cell has run, which list only the cases and toolkits.
pub fn initial_results(config: &Config, cells: &[Cell]) -> Results {
    let cases = cells.iter().map(|cell| &cell.case).unique_by(|case| &case.name).map(|case| CaseFacts {
        name: case.name.clone(),
        description: case.file.description.clone(),
        folder: files::path_string(case.folder.strip_prefix(&config.root).unwrap_or(&case.folder)),
    });
    let toolkits = cells.iter().map(|cell| &cell.toolkit).unique_by(|spec| &spec.name).map(|spec| declared_facts(spec));
    Results { cases: cases.collect(), toolkits: toolkits.collect(), ..Results::default() }
}

/// The compute capability for `native` when cells are not run. The driver is queried only if a cell may need it.
pub async fn native_capability(cells: &[Cell]) -> Option<Capability> {
    let has_relative = cells.iter().any(|cell| matches!(cell.arch, ArchSpec::Relative(_)));
    if has_relative { device::find().await.0.capability() } else { None }
}

/// Does the work unless a signal comes first. Dropping the work ends every process that it started.
pub async fn unless_interrupted<T>(work: impl Future<Output = T>) -> anyhow::Result<Option<T>> {
    unless_signalled(&[SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()], work).await
}

pub async fn unless_signalled<T>(kinds: &[SignalKind], work: impl Future<Output = T>) -> anyhow::Result<Option<T>> {
    let mut signals: Vec<_> = kinds.iter().map(|kind| signal(*kind)).try_collect()?;
    let any = futures_util::future::select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv())));
    Ok(tokio::select! {
        biased;
        _ = any => None,
        done = work => Some(done),
    })
}
