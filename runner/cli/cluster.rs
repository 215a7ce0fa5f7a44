//! `matrix run --slurm`.

use super::run::RunArgs;
use super::selection::Chosen;
use crate::plan;
use crate::record::{Journal, Outcome, Stop};
use crate::report::{self, Results, Shard};
use crate::session::{self, Heading, INTERRUPTED, Ledger, Outfitter, slurm::Jobs};
use anyhow::Result;

pub async fn run(args: &RunArgs, Chosen { config, provisioner, plan, digest }: Chosen) -> Result<Results> {
    let toolkits = plan::by_toolkit(plan.cells.clone());
    let count = config.slurm.shards.map_or(toolkits.len(), usize::from);
    // Pinned here, so that the jobs agree and none of them writes matrix.lock. What fails here fails there too, and is reported then.
    let outfitter = Outfitter::new(&config, &provisioner);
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

    let lost = |index: usize| {
        let cells = plan::shard(plan.cells.clone(), index, count);
        let outline = Results {
            configuration: digest.clone(),
            shards: vec![Shard { index, count }],
            ..session::outline(&config, &cells)
        };
        let ledger = Ledger::new(outline, config.catalogue.clone(), cells.len());
        let logs = ["build", "run"]
            .map(|name| std::fs::read_to_string(folder.path().join(format!("{name}-{index}.log"))).unwrap_or_default());
        let mut journal = Journal {
            stop: Some(Stop::because(Outcome::Error, format!("the Slurm job of shard {index} was lost"))),
            ..Journal::default()
        };
        journal.print(&logs.concat());
        for (position, (spec, cells)) in plan::by_toolkit(cells).into_iter().enumerate() {
            for (order, cell) in plan::settle(&config, cells, spec.likely_version(), &[], None).iter().enumerate() {
                ledger.enter(
                    &Heading::new(cell, (0, position, order), None, args.selection.rerun_command(cell, &[])),
                    journal.clone(),
                );
            }
        }
        ledger.close()
    };
    let is_whole = |results: &Results| !results.problems.iter().any(|problem| problem == INTERRUPTED);
    let part = |index| {
        (
            format!("shard {index}"),
            report::load(&jobs.results_of(index)).ok().filter(is_whole).unwrap_or_else(|| lost(index)),
        )
    };
    let mut results = report::merge((1..=count).map(part).collect())?;
    results.problems.extend(finished.is_none().then(|| INTERRUPTED.to_owned()));
    Ok(results)
}
