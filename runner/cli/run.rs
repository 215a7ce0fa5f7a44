//! `matrix run`.

use super::common::{CommonArgs, run_planned};
use super::rerun::LastRun;
use super::results::publish;
use super::selection::Selection;
use super::{ExitStatus, cluster, machine_error};
use crate::progress;
use crate::report::{self, Results};
use crate::session::{GpuOptions, RunOptions, bundle};
use crate::toolkit::Workspace;
use anyhow::{Result, ensure};
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Debug, clap::Args)]
pub struct RunArgs {
    #[command(flatten)]
    common: CommonArgs,
    #[command(flatten)]
    gpu: GpuOptions,
    /// Run the cells of a bundle, with no toolkit
    #[arg(long, value_name = "FILE", conflicts_with_all = ["files", "flags", "config", "profile", "shard", "slurm"])]
    bundle: Option<PathBuf>,
    /// Run only the cells that were unexpected in the results under --out
    #[arg(long, conflicts_with = "slurm")]
    rerun_failed: bool,
    /// Exit 1 only for regressions since these results
    #[arg(long, value_name = "OLD")]
    baseline: Option<PathBuf>,
    /// Build and run as Slurm jobs, and join their results
    #[arg(long, conflicts_with = "shard")]
    slurm: bool,
    #[command(flatten)]
    selection: Selection,
}

pub async fn run(mut args: RunArgs) -> Result<ExitStatus> {
    let baseline = args.baseline.as_deref().map(report::load).transpose()?;
    let rerun = args.rerun_failed.then(|| LastRun::load(&args.common.out)).transpose()?;
    if let Some(rerun) = &rerun {
        if rerun.is_empty() {
            progress::say("no cell was unexpected last time, so there is nothing to rerun");
            return Ok(ExitStatus::AsExpected);
        }
        rerun.restore_checks(&mut args.gpu);
    }
    // Long logs are files in the workspace, so it lives until the reports are written.
    let (mut results, _workspace) = match &args.bundle {
        Some(bundle) => run_bundle(bundle, &args, rerun.as_ref()).await?,
        None => build_and_run(&args, rerun.as_ref()).await?,
    };
    if let Some(rerun) = rerun {
        rerun.carry_over_failures(&mut results);
    }
    publish(results, &args.common.out, baseline.as_ref())
}

async fn build_and_run(args: &RunArgs, rerun: Option<&LastRun>) -> Result<(Results, Arc<Workspace>)> {
    let mut selection = match rerun {
        Some(rerun) => rerun.restore_selection(&args.selection)?,
        None => args.selection.clone(),
    };
    // compute-sanitizer needs `-lineinfo` to name the source line of a finding.
    if !args.gpu.sanitize.is_empty() && !selection.flags.iter().any(|flag| flag == "-lineinfo") {
        selection.flags.push("-lineinfo".into());
    }
    let mut planned = args.common.clear_reports_on_machine_error(selection.plan().await)?;
    let only = rerun.map(|rerun| rerun.retain_failed(&mut planned.plan.cells, &args.selection)).transpose()?;
    report::prepare(&args.common.out)?;
    let workspace = planned.provisioner.workspace.clone();
    let results = if args.slurm {
        cluster::run(planned, &args.common, &args.gpu, &selection).await.map_err(machine_error)?
    } else {
        run_planned(RunOptions { only, ..args.common.options(&args.gpu, &selection) }, planned, &selection).await?
    };
    Ok((results, workspace))
}

async fn run_bundle(path: &Path, args: &RunArgs, rerun: Option<&LastRun>) -> Result<(Results, Arc<Workspace>)> {
    let workspace =
        Arc::new(args.common.clear_reports_on_machine_error(Workspace::open().await.map_err(machine_error))?);
    let mut unpacked = args.common.clear_reports_on_machine_error(bundle::unpack(path, &workspace))?;
    let bundle::UnpackedBundle { results, cells, .. } = &mut unpacked;
    let packed = cells.len();
    let only = rerun.map(|rerun| {
        let compared = cells.iter().map(|packed| &packed.cell.meta).filter(|meta| meta.compare.is_some());
        rerun.keys(&args.selection, &compared.map(|meta| meta.key.case.as_str()).collect())
    });
    cells.retain(|packed| match &only {
        Some(only) => only.contains(&packed.cell.meta.key),
        None => args.selection.matches(&packed.cell.meta.key, &results.cases),
    });
    ensure!(!cells.is_empty() || packed == 0, "no cell of {} matches the filters", path.display());
    results.toolkits.retain(|toolkit| cells.iter().any(|packed| packed.cell.meta.key.toolkit == toolkit.name));
    report::prepare(&args.common.out)?;
    let results = args
        .common
        .options(&args.gpu, &args.selection)
        .run_bundle(unpacked, &workspace)
        .await
        .map_err(machine_error)?;
    Ok((results, workspace))
}
