//! `matrix build`.

use super::ExitStatus;
use super::common::{CommonArgs, run_planned};
use super::results::publish;
use super::selection::Selection;
use crate::cuda::Target;
use crate::report;
use crate::session::{GpuOptions, RunOptions, bundle};
use anyhow::Result;
use std::path::PathBuf;

#[derive(Debug, clap::Args)]
pub struct BuildArgs {
    /// Pack what was built into this file, for `matrix run --bundle`
    #[arg(long, value_name = "FILE")]
    bundle: Option<PathBuf>,
    /// The architectures of the GPUs that will run the bundle. Older cells are retargeted for these
    #[arg(
        long,
        value_name = "LIST",
        value_delimiter = ',',
        requires = "bundle",
        default_value = "sm_80,sm_90,sm_100,sm_120"
    )]
    for_gpu: Vec<Target>,
    #[command(flatten)]
    common: CommonArgs,
    #[command(flatten)]
    selection: Selection,
}

pub async fn build(args: BuildArgs) -> Result<ExitStatus> {
    let planned = args.common.clear_reports_on_machine_error(args.selection.plan().await)?;
    // An old bundle must not be mistaken for this run's.
    args.bundle.iter().filter(|path| path.exists()).try_for_each(|path| bundle::remove(path))?;
    report::prepare(&args.common.out)?;
    let _logs = planned.provisioner.workspace.clone();
    let gpu = GpuOptions { no_run: true, ..GpuOptions::default() };
    let bundle_gpus = args.for_gpu.iter().map(|target| target.capability).collect();
    let options =
        RunOptions { bundle: args.bundle.as_deref(), bundle_gpus, ..args.common.options(&gpu, &args.selection) };
    publish(run_planned(options, planned, &args.selection).await?, &args.common.out, None)
}
