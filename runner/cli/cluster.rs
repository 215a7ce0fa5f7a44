//! `matrix run --slurm`.

use super::common::CommonArgs;
use super::selection::Selection;
use crate::plan::{self, Cell};
use crate::report::{self, Results, Shard};
use crate::session::{self, GpuOptions, JobFactory, PlannedRun, slurm::SlurmJobs};
use anyhow::Result;

pub async fn run(planned: PlannedRun, common: &CommonArgs, gpu: &GpuOptions, selection: &Selection) -> Result<Results> {
    let PlannedRun { config, provisioner, plan, .. } = &planned;
    let toolkits = plan::by_toolkit(plan.cells.clone());
    let count = config.slurm.shards.map_or(toolkits.len(), usize::from);
    // Toolkits are pinned here, so that all jobs use the same pins and none of them writes matrix.lock. Errors are
    // ignored, because the jobs will meet the same errors and report them.
    let factory = JobFactory::new(config.clone(), provisioner.clone());
    for (spec, cells) in &toolkits {
        if matches!(spec.source, crate::config::Source::Conda(_)) {
            provisioner.pin(spec, &factory.needs(spec, cells, false)).await.ok();
        }
    }
    let folder = tempfile::Builder::new().prefix("slurm-").tempdir_in(fs_err::canonicalize(&common.out)?)?;
    let jobs_option = common.jobs.map(|jobs| format!("--jobs={jobs}"));
    let mut build_args = Vec::from_iter(jobs_option.clone());
    if common.no_cache {
        build_args.push("--no-cache".into());
    }
    build_args.extend(selection.to_args());
    let mut run_args = Vec::from_iter(jobs_option);
    if gpu.require_gpu {
        run_args.push("--require-gpu".into());
    }
    if gpu.no_run {
        run_args.push("--no-run".into());
    }
    run_args.push(format!("--retries={}", gpu.retries));
    run_args.extend(gpu.sanitize_args());
    let jobs = SlurmJobs::submit(&config.slurm, count, &build_args, &run_args, folder.path())?;
    let finished = session::unless_interrupted(jobs.wait()).await?.transpose()?;

    let rerun_command = |cell: &Cell| selection.rerun_command(cell, &[]);
    let part = |index| (format!("shard {index}"), jobs.results_of(Shard { index, count }, &planned, &rerun_command));
    let mut results = report::merge((1..=count).map(part).collect())?;
    // The jobs' folder is removed next.
    results.cells.iter_mut().for_each(report::CellResult::detach_log);
    results.options = Some(selection.to_stored(gpu));
    if finished.is_none() {
        results.mark_interrupted();
    }
    Ok(results)
}
