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
    let switch = |name: &str, is_set: bool| is_set.then(|| name.to_owned());
    let jobs_option = common.jobs.map(|jobs| format!("--jobs={jobs}"));
    let build_args: Vec<_> = [jobs_option.clone(), switch("--no-cache", common.no_cache)]
        .into_iter()
        .flatten()
        .chain(selection.to_args())
        .collect();
    let run_args = [
        jobs_option,
        switch("--require-gpu", gpu.require_gpu),
        switch("--no-run", gpu.no_run),
        Some(format!("--retries={}", gpu.retries)),
    ];
    let jobs = SlurmJobs::submit(
        &config.slurm,
        count,
        &build_args,
        &run_args.into_iter().flatten().chain(gpu.sanitize_args()).collect::<Vec<_>>(),
        folder.path(),
    )?;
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
