//! `matrix run` and `matrix build`.

use super::selection::{Chosen, Selection};
use super::{Status, publish, rerun, untrusted};
use crate::build::Builder;
use crate::gpu::Host;
use crate::gpu::device::{self, Devices, Keeper};
use crate::progress;
use crate::report::{self, Results};
use crate::session::bundle::{self, Packer};
use crate::session::{self, Destination, Ledger, Outfitter, Pipeline};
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

#[derive(Clone, Debug, Default, clap::Args)]
pub struct GpuOptions {
    /// Build, and run nothing
    #[arg(long, conflicts_with = "require_gpu")]
    pub no_run: bool,
    /// Exit 3 if there is no GPU
    #[arg(long)]
    pub require_gpu: bool,
    /// Run a failing cell up to N more times; one that then passes is marked flaky
    #[arg(long, value_name = "N", default_value_t)]
    pub retries: u32,
    /// Run each cell that passes under these tools of compute-sanitizer too
    #[arg(long, value_name = "LIST", value_enum, value_delimiter = ',')]
    pub sanitize: Vec<crate::gpu::sanitizer::Tool>,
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

impl GpuOptions {
    pub fn sanitize_args(&self) -> Vec<String> {
        self.sanitize.iter().map(|tool| format!("--sanitize={tool}")).collect()
    }
}

impl Work {
    /// A run that the machine stops at its start leaves no older reports to pass for its own. Bad input removes nothing.
    pub fn begun<T>(&self, start: Result<T>) -> Result<T> {
        if start.as_ref().is_err_and(|error| matches!(super::status_of(error), Status::Untrusted)) {
            report::prepare(&self.out).ok();
        }
        start
    }
    pub fn jobs(&self) -> usize {
        let memory = sysinfo::System::new().map_or(u64::MAX, |mut system| {
            system.refresh_memory();
            system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory).min(system.available_memory())
        });
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        self.jobs.map_or(cores.min((memory / BYTES_FOR_EACH_JOB) as usize).max(1), usize::from)
    }
}

/// The GPUs to run on, if any. What their absence means for the run goes into the results.
async fn find_host(
    options: &GpuOptions,
    workspace: &Arc<Workspace>,
    jobs: usize,
    results: &mut Results,
) -> Result<Option<(Host, Keeper)>> {
    if options.no_run {
        return Ok(None);
    }
    match device::find().await {
        (Devices::Found { gpus, uuids, library }, keeper) => {
            progress::say(&format!("running on {}", gpus[0].label()));
            if let Some(other) = gpus.iter().find(|gpu| **gpu != gpus[0]) {
                results.notes.push(format!("the {} was not used; CUDA_VISIBLE_DEVICES chooses it", other.name));
            }
            results.gpus = vec![gpus[0].clone()];
            let mut host = Host::new(&gpus, &uuids, &library, workspace.clone(), jobs)?;
            (host.retries, host.sanitize) = (options.retries, options.sanitize.clone());
            return Ok(Some((host, keeper)));
        }
        (Devices::None(why), _) if options.require_gpu => {
            results.problems.push(format!("--require-gpu was given, and {why}"))
        }
        (Devices::None(why), _) => progress::say(&format!("{why}, so cells are built and not run")),
        (Devices::Broken(why), _) => results.problems.push(format!("the GPU can't be used: {why}")),
    }
    Ok(None)
}

fn close(ledger: Ledger, host: Option<&Host>) -> Results {
    let mut results = ledger.close();
    results.problems.extend(host.and_then(Host::breakdown).cloned());

    results
}

/// One pass over planned cells.
pub struct Pass<'a> {
    pub selection: &'a Selection,
    pub work: &'a Work,
    pub gpu: &'a GpuOptions,
    pub only: Option<&'a HashSet<String>>,
    pub bundle: Option<&'a Path>,
}

impl Pass<'_> {
    pub async fn over(&self, Chosen { config, provisioner, plan, digest }: Chosen) -> Result<Results> {
        let mut results = session::outline(&config, &plan.cells);
        (results.configuration, results.notes, results.shards) =
            (digest, plan.notes, self.selection.shard.into_iter().collect());
        let jobs = self.work.jobs();
        let found = find_host(self.gpu, &provisioner.workspace, jobs, &mut results).await?;
        let host = found.as_ref().map(|(host, _)| host);
        let native = match host {
            Some(host) => Some(host.gpu.capability),
            None if plan.cells.iter().any(|cell| cell.arch.fixed().is_none()) => device::find().await.0.capability(),
            None => None,
        };
        let packer = self.bundle.map(|_| Packer::default());
        let destination = packer.as_ref().map(Destination::Bundle).or(host.map(Destination::Gpu));
        let builder = Builder::new(provisioner.clone(), jobs, !self.work.no_cache, destination.is_some())?;
        let ledger = Ledger::new(results, config.catalogue.clone(), plan.cells.len());
        let pipeline = Pipeline {
            outfitter: Outfitter::new(&config, &provisioner),
            builder: &builder,
            ledger: &ledger,
            destination: destination.unwrap_or(Destination::Nowhere),
            native,
            only: self.only,
            rerun_command: &|cell| self.selection.rerun_command(cell, &self.gpu.sanitize_args()),
        };
        let is_whole = ledger.keep_during(pipeline.run(plan.cells), &self.work.out).await?;
        provisioner.remove_containers().await;
        if let Some((packer, path)) = packer.zip(self.bundle).filter(|_| is_whole) {
            let diagnoses = config.diagnoses_text.clone().map(|text| (text, self.selection.origin.profile.clone()));
            match packer.write(path, ledger.outline(), diagnoses).and_then(|()| Ok(fs_err::metadata(path)?.len())) {
                Ok(size) => progress::say(&format!("wrote {} ({})", path.display(), indicatif::DecimalBytes(size))),
                Err(error) => {
                    ledger.change(|results| results.problems.push(format!("the bundle was not written: {error:#}")))
                }
            }
        }
        Ok(close(ledger, host))
    }
}

pub async fn build(args: BuildArgs) -> Result<Status> {
    let chosen = args.work.begun(args.selection.choose().await)?;
    report::prepare(&args.work.out)?;
    // An old bundle must not pass for this run's.
    args.bundle.iter().filter(|path| path.exists()).try_for_each(|path| bundle::remove(path))?;
    let gpu = GpuOptions { no_run: true, ..GpuOptions::default() };
    let pass =
        Pass { selection: &args.selection, work: &args.work, gpu: &gpu, only: None, bundle: args.bundle.as_deref() };
    publish(pass.over(chosen).await.map_err(untrusted)?, &args.work.out, None)
}

pub async fn run(mut args: RunArgs) -> Result<Status> {
    let baseline = args.baseline.as_deref().map(report::load).transpose()?;
    let only = args
        .rerun_failed
        .then(|| rerun::narrow_to_failures(&mut args.selection, &args.work.out, args.bundle.is_some()))
        .transpose()?;
    if only.as_ref().is_some_and(HashSet::is_empty) {
        progress::say("no cell was unexpected last time, so there is nothing to rerun");
        return Ok(Status::AsExpected);
    }
    let results = if let Some(bundle) = &args.bundle {
        run_bundle(bundle, &args, only.as_ref()).await?
    } else {
        // A finding names its source line only with this.
        let needs_lines = !args.gpu.sanitize.is_empty() && !args.selection.flags.iter().any(|flag| flag == "-lineinfo");
        args.selection.flags.extend(needs_lines.then(|| "-lineinfo".to_owned()));
        let mut chosen = args.work.begun(args.selection.choose().await)?;
        if let Some(only) = &only {
            rerun::keep_only(&mut chosen.plan.cells, only, &args.selection)?;
        }
        report::prepare(&args.work.out)?;
        let pass =
            Pass { selection: &args.selection, work: &args.work, gpu: &args.gpu, only: only.as_ref(), bundle: None };
        if args.slurm { super::cluster::run(&args, chosen).await } else { pass.over(chosen).await }
            .map_err(untrusted)?
    };
    publish(results, &args.work.out, baseline.as_ref())
}

async fn run_bundle(path: &Path, args: &RunArgs, only: Option<&HashSet<String>>) -> Result<Results> {
    let workspace = Arc::new(args.work.begun(Workspace::open().await.map_err(untrusted))?);
    let bundle::Unpacked { mut results, catalogue, mut cells } = args.work.begun(bundle::unpack(path, &workspace))?;
    let packed = cells.len();
    cells.retain(|cell| {
        args.selection.admits(&cell.heading.blank, &results.cases)
            && only.is_none_or(|only| only.contains(&cell.heading.blank.id()))
    });
    ensure!(!cells.is_empty() || packed == 0, "no cell of {} matches the filters", path.display());
    results.toolkits.retain(|toolkit| cells.iter().any(|cell| cell.heading.blank.toolkit == toolkit.name));
    report::prepare(&args.work.out)?;
    let found = find_host(&args.gpu, &workspace, args.work.jobs(), &mut results).await.map_err(untrusted)?;
    let host = found.as_ref().map(|(host, _)| host);
    let ledger = Ledger::new(results, Arc::new(catalogue), cells.len());
    ledger.keep_during(session::run_packed(cells, host, &ledger), &args.work.out).await?;
    Ok(close(ledger, host))
}
