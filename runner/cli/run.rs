//! `matrix run` and `matrix build`.

use super::selection::Selection;
use super::{Status, publish, rerun, untrusted};
use crate::progress;
use crate::report::{self, Results};
use crate::session::{Chosen, GpuOptions, Pass, bundle};
use crate::toolkit::Workspace;
use anyhow::{Result, ensure};
use clap::Parser;
use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// What one compiler may take on heavy templates.
const BYTES_FOR_EACH_JOB: u64 = 1 << 30;

#[derive(Clone, Debug, clap::Args)]
pub struct Work {
    /// How many commands run at once [default: the cores, or fewer where memory is short]
    #[arg(long, short, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// Build with plain nvcc, and neither read nor fill the cache
    #[arg(long)]
    pub no_cache: bool,
    /// The folder for the reports
    #[arg(long, value_name = "DIR", default_value = super::DEFAULT_OUT)]
    pub out: PathBuf,
}

#[derive(Clone, Debug, Parser)]
pub struct RunArgs {
    #[command(flatten)]
    pub work: Work,
    #[command(flatten)]
    pub gpu: GpuOptions,
    /// Run the cells of a bundle, with no toolkit
    #[arg(long, value_name = "FILE", conflicts_with_all = ["files", "flags", "config", "profile", "shard", "slurm"])]
    pub bundle: Option<PathBuf>,
    /// Only the cells that were unexpected in the results under --out
    #[arg(long, conflicts_with = "slurm")]
    pub rerun_failed: bool,
    /// Exit 1 only for what got worse since these results
    #[arg(long, value_name = "OLD")]
    pub baseline: Option<PathBuf>,
    /// Build and run as Slurm jobs, and join their results
    #[arg(long, conflicts_with = "shard")]
    pub slurm: bool,
    #[command(flatten)]
    pub selection: Selection,
}

#[derive(Debug, clap::Args)]
pub struct BuildArgs {
    /// Pack what was built into this file, for `matrix run --bundle`
    #[arg(long, value_name = "FILE")]
    bundle: Option<PathBuf>,
    #[command(flatten)]
    work: Work,
    #[command(flatten)]
    selection: Selection,
}

impl Work {
    /// A run that the machine stops at its start leaves no older reports to pass for its own. Bad input removes nothing.
    pub fn begun<T>(&self, start: Result<T>) -> Result<T> {
        if start.as_ref().is_err_and(|error| matches!(super::status_of(error), Status::Untrusted)) {
            report::prepare(&self.out).ok();
        }
        start
    }

    pub fn pass<'a>(&'a self, gpu: &'a GpuOptions) -> Pass<'a> {
        Pass { jobs: self.jobs(), use_cache: !self.no_cache, out: &self.out, gpu, only: None, bundle: None }
    }

    fn jobs(&self) -> usize {
        let memory = sysinfo::System::new().map_or(u64::MAX, |mut system| {
            system.refresh_memory();
            system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory).min(system.available_memory())
        });
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        self.jobs.map_or(cores.min((memory / BYTES_FOR_EACH_JOB) as usize).max(1), usize::from)
    }
}

pub async fn perform(pass: Pass<'_>, chosen: Chosen, selection: &Selection) -> Result<Results> {
    pass.over(chosen, &|cell| selection.rerun_command(cell, &pass.gpu.sanitize_args())).await.map_err(untrusted)
}

pub async fn build(args: BuildArgs) -> Result<Status> {
    let chosen = args.work.begun(args.selection.choose().await)?;
    report::prepare(&args.work.out)?;
    // An old bundle must not pass for this run's.
    args.bundle.iter().filter(|path| path.exists()).try_for_each(|path| bundle::remove(path))?;
    let gpu = GpuOptions { no_run: true, ..GpuOptions::default() };
    let pass = Pass { bundle: args.bundle.as_deref(), ..args.work.pass(&gpu) };
    publish(perform(pass, chosen, &args.selection).await?, &args.work.out, None)
}

pub async fn run(mut args: RunArgs) -> Result<Status> {
    let baseline = args.baseline.as_deref().map(report::load).transpose()?;
    let earlier = args
        .rerun_failed
        .then(|| rerun::narrow_to_failures(&mut args.selection, &args.work.out, args.bundle.is_some()))
        .transpose()?;
    let only = earlier.as_ref().map(|earlier| &earlier.failures);
    if only.is_some_and(HashSet::is_empty) {
        progress::say("no cell was unexpected last time, so there is nothing to rerun");
        return Ok(Status::AsExpected);
    }
    let mut results = if let Some(bundle) = &args.bundle {
        run_bundle(bundle, &args, only).await?
    } else {
        // A finding names its source line only with this.
        let needs_lines = !args.gpu.sanitize.is_empty() && !args.selection.flags.iter().any(|flag| flag == "-lineinfo");
        args.selection.flags.extend(needs_lines.then(|| "-lineinfo".to_owned()));
        let mut chosen = args.work.begun(args.selection.choose().await)?;
        if let Some(only) = only {
            rerun::keep_only(&mut chosen.plan.cells, only, &args.selection)?;
        }
        report::prepare(&args.work.out)?;
        match args.slurm {
            true => super::cluster::run(&args, chosen).await.map_err(untrusted)?,
            false => perform(Pass { only, ..args.work.pass(&args.gpu) }, chosen, &args.selection).await?,
        }
    };
    if earlier.is_some_and(|earlier| earlier.was_interrupted) {
        results.mark_interrupted();
    }
    publish(results, &args.work.out, baseline.as_ref())
}

async fn run_bundle(path: &Path, args: &RunArgs, only: Option<&HashSet<String>>) -> Result<Results> {
    let workspace = Arc::new(args.work.begun(Workspace::open().await.map_err(untrusted))?);
    let mut unpacked = args.work.begun(bundle::unpack(path, &workspace))?;
    let bundle::Unpacked { results, cells, .. } = &mut unpacked;
    let packed = cells.len();
    cells.retain(|cell| {
        args.selection.admits(&cell.heading.blank, &results.cases)
            && only.is_none_or(|only| only.contains(&cell.heading.blank.id()))
    });
    ensure!(!cells.is_empty() || packed == 0, "no cell of {} matches the filters", path.display());
    results.toolkits.retain(|toolkit| cells.iter().any(|cell| cell.heading.blank.toolkit == toolkit.name));
    report::prepare(&args.work.out)?;
    args.work.pass(&args.gpu).over_bundle(unpacked, &workspace).await.map_err(untrusted)
}
