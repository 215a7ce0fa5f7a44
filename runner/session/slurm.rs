//! A run on a Slurm cluster: an array of build jobs, and an array of GPU jobs that each wait for their build.

use super::{CellMeta, FinishedCell, PlannedRun};
use crate::config::Slurm;
use crate::files;
use crate::judge::CellRecord;
use crate::plan::{self, Cell};
use crate::progress;
use crate::record::{BuildRecord, Log, LogWriter};
use crate::report::{self, Results, Shard};
use crate::text::{quote, shell_line};
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::time::Duration;

const FIRST_POLL_INTERVAL: Duration = Duration::from_millis(500);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(30);
/// How many times in a row squeue may fail before the run gives up.
const MAX_POLL_FAILURES: u32 = 20;

/// Submitted jobs. Dropping this cancels those that have not ended.
pub struct SlurmJobs {
    ids: Vec<String>,
    /// `--clusters=NAME`, if the jobs went to another cluster. On the local cluster, their ids would refer to other
    /// jobs.
    cluster: Option<String>,
    folder: PathBuf,
}

/// Runs a Slurm command without the variables that start with a prefix in `unset`, such as those that would give a
/// build job a GPU. `SQUEUE_` and `SCANCEL_` variables are always removed, because they could hide our jobs.
fn run_slurm_command(program: &str, args: &[String], unset: &[&str]) -> Result<String> {
    let mut command = std::process::Command::new(program);
    let is_unset = |name: &str| ["SQUEUE_", "SCANCEL_"].iter().chain(unset).any(|start| name.starts_with(start));
    for (name, _) in std::env::vars_os().filter(|(name, _)| is_unset(&name.to_string_lossy())) {
        command.env_remove(name);
    }
    let started = command.args(args).stdin(std::process::Stdio::null()).output();
    let output =
        started.with_context(|| format!("can't start {program}\nhint: --slurm needs a node that can submit jobs"))?;
    ensure!(output.status.success(), "{program} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

impl SlurmJobs {
    /// `folder` and this program must be on a file system that the nodes share.
    pub fn submit(
        settings: &Slurm,
        shards: usize,
        build_args: &[String],
        run_args: &[String],
        folder: &Path,
    ) -> Result<Self> {
        let mut jobs = Self { ids: Vec::new(), cluster: None, folder: folder.to_owned() };
        let (this, here) = (quote(&files::this_program()?), quote(&files::path_string(folder)));
        let bundle = format!("--bundle {here}/$SLURM_ARRAY_TASK_ID.bundle");
        // A build job succeeds if it leaves a bundle, even if cells failed, so that its GPU job still runs.
        let build = format!(
            "{this} build {bundle} --out {here}/built-$SLURM_ARRAY_TASK_ID --shard $SLURM_ARRAY_TASK_ID/{shards} {}\ntest -f {here}/$SLURM_ARRAY_TASK_ID.bundle",
            shell_line(build_args)
        );
        let run = format!("exec {this} run {bundle} --out {here}/ran-$SLURM_ARRAY_TASK_ID {}", shell_line(run_args));
        let option = |name: &str, value: &Option<String>| value.as_ref().map(|value| format!("--{name}={value}"));
        let stages = [
            ("build", build, vec![option("partition", &settings.build_partition)], &["SBATCH_GRES", "SBATCH_GPUS"][..]),
            ("run", run, vec![option("partition", &settings.partition), option("gres", &settings.gres)], &[]),
        ];
        for (name, script, options, unset) in stages {
            let path = folder.join(format!("{name}.sh"));
            files::write_script(&path, &format!("#!/bin/sh\n{script}\n"))?;
            let log = format!("--output={}/{name}-%a.log", files::path_string(folder).replace('%', "%%"));
            // The jobs need variables such as MATRIX_TOOLKIT_DIR, whatever the site exports by default.
            let common = [
                "--parsable".to_owned(),
                "--export=ALL".into(),
                format!("--job-name=matrix-{name}"),
                format!("--array=1-{shards}"),
                log,
            ];
            let after = jobs
                .ids
                .first()
                .into_iter()
                .flat_map(|id| [format!("--dependency=aftercorr:{id}"), "--kill-on-invalid-dep=yes".into()]);
            let args = common
                .into_iter()
                .chain(after)
                .chain(options.into_iter().chain([option("account", &settings.account)]).flatten());
            let args = args.chain(settings.options.0.iter().cloned()).chain(jobs.cluster.clone());
            let answer =
                run_slurm_command("sbatch", &args.chain([files::path_string(&path)]).collect::<Vec<_>>(), unset)?;
            // A site's own banner may come first.
            let mut parts = answer.lines().last().unwrap_or_default().split(';');
            jobs.ids.extend(parts.next().map(String::from));
            jobs.cluster = parts.next().map(|name| format!("--clusters={name}"));
        }
        progress::say(&format!("submitted Slurm jobs {}", jobs.ids.join(" and ")));
        Ok(jobs)
    }

    fn run_on_cluster(&self, program: &str, args: &[String]) -> Result<String> {
        run_slurm_command(program, &self.cluster.iter().chain(args).cloned().collect::<Vec<_>>(), &[])
    }

    pub async fn wait(&self) -> Result<()> {
        // A job whose build was lost may wait for ever. Another cluster's name is printed as a heading.
        let can_be_ignored = |line: &str| line.contains("DependencyNeverSatisfied") || line.starts_with("CLUSTER:");
        let (mut pause, mut failures, mut last_progress) = (FIRST_POLL_INTERVAL, 0, String::new());
        loop {
            let args = ["--noheader", "--array", "--format=%j %T %r", &format!("--jobs={}", self.ids.join(","))]
                .map(String::from);
            match self.run_on_cluster("squeue", &args) {
                Ok(queue) if queue.lines().all(can_be_ignored) => return Ok(()),
                Ok(queue) => {
                    let line = format!(
                        "{} jobs running, {} waiting",
                        queue.matches("RUNNING").count(),
                        queue.matches("PENDING").count()
                    );
                    if line != last_progress {
                        progress::say(&line);
                    }
                    (last_progress, failures) = (line, 0);
                }
                Err(error) if error.to_string().contains("Invalid job id") => return Ok(()),
                // The controller may be restarting.
                Err(_) if failures < MAX_POLL_FAILURES => failures += 1,
                Err(error) => return Err(error),
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 5 / 4).min(MAX_POLL_INTERVAL);
        }
    }

    /// The results that the shard's GPU job wrote. If the job did not finish, each cell is an `error`.
    pub fn results_of(&self, shard: Shard, planned: &PlannedRun, rerun_command: &dyn Fn(&Cell) -> String) -> Results {
        let Shard { index, count } = shard;
        if let Ok(results) = report::load(&self.folder.join(format!("ran-{index}")))
            && !results.was_interrupted()
        {
            return results;
        }
        let (config, cells) = (&planned.config, plan::shard(planned.plan.cells.clone(), index, count));
        let mut results = Results {
            configuration: planned.digest.clone(),
            shards: vec![shard],
            ..super::initial_results(config, &cells)
        };
        let build = BuildRecord {
            machine_fault: Some(format!("the Slurm job of shard {index} was lost")),
            ..BuildRecord::default()
        };
        let log = LogWriter::new(planned.provisioner.workspace.new_path());
        for name in ["build", "run"] {
            log.print(&files::read_lossy(&self.folder.join(format!("{name}-{index}.log"))));
        }
        for (spec, cells) in plan::by_toolkit(cells) {
            for cell in plan::resolve_cells(config, cells, spec.likely_version(), &[], None) {
                let meta = CellMeta::new(&cell, Default::default(), None, rerun_command(&cell));
                let record = CellRecord { build: build.clone(), ..CellRecord::default() };
                let lost =
                    FinishedCell { meta, record, log: log.clone(), retargeted_log: None, compiler_log: Log::default() };
                results.cells.push(lost.into_result(&config.catalogue));
            }
        }
        results
    }
}

impl Drop for SlurmJobs {
    fn drop(&mut self) {
        if !self.ids.is_empty() {
            self.run_on_cluster("scancel", &[vec!["--quiet".to_owned()], self.ids.clone()].concat()).ok();
        }
    }
}
