//! `matrix run --slurm`.

use super::run::RunArgs;
use crate::plan::{self, Cell};
use crate::report::{self, Results, Shard};
use crate::session::{self, Chosen, Outfitter, slurm::Jobs};
use anyhow::Result;

pub async fn run(args: &RunArgs, chosen: Chosen) -> Result<Results> {
    let Chosen { config, provisioner, plan, .. } = &chosen;
    let toolkits = plan::by_toolkit(plan.cells.clone());
    let count = config.slurm.shards.map_or(toolkits.len(), usize::from);
    // Pinned here, so that the jobs agree and none of them writes matrix.lock. What fails here fails there too, and is reported then.
    let outfitter = Outfitter::new(config, provisioner);
    for (spec, cells) in &toolkits {
        if matches!(spec.source, crate::config::Source::Conda(_)) {
            provisioner.pin(spec, &outfitter.needs(spec, cells, false)).await.ok();
        }
    }
    let folder = tempfile::Builder::new().prefix("slurm-").tempdir_in(fs_err::canonicalize(&args.work.out)?)?;
    let switch = |name: &str, is_set: bool| is_set.then(|| name.to_owned());
    let jobs_option = args.work.jobs.map(|jobs| format!("--jobs={jobs}"));
    let build_args: Vec<_> = [jobs_option.clone(), switch("--no-cache", args.work.no_cache)]
        .into_iter()
        .flatten()
        .chain(args.selection.to_args())
        .collect();
    let run_args = [
        jobs_option,
        switch("--require-gpu", args.gpu.require_gpu),
        switch("--no-run", args.gpu.no_run),
        Some(format!("--retries={}", args.gpu.retries)),
    ];
    let jobs = Jobs::submit(
        &config.slurm,
        count,
        &build_args,
        &run_args.into_iter().flatten().chain(args.gpu.sanitize_args()).collect::<Vec<_>>(),
        folder.path(),
    )?;
    let finished = session::unless_interrupted(jobs.follow()).await?.transpose()?;

    let rerun_command = |cell: &Cell| args.selection.rerun_command(cell, &[]);
    let part = |index| (format!("shard {index}"), jobs.results_of(Shard { index, count }, &chosen, &rerun_command));
    let mut results = report::merge((1..=count).map(part).collect())?;
    if finished.is_none() {
        results.mark_interrupted();
    }
    Ok(results)
}
