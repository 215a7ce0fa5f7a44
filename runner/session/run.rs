//! A run of planned or bundled cells, from finding the GPU to returning the results.

use super::build_output::CellRunner;
use super::bundle::{Packer, UnpackedBundle, UnpackedCell};
use super::collector::{EventSender, ResultCollector};
use super::{Destination, JobFactory, Pipeline, RerunCommand};
use crate::build::Builder;
use crate::config::Config;
use crate::cuda::Capability;
use crate::gpu::device::{self, Devices, DriverKeepAlive};
use crate::gpu::{GpuHost, cupti};
use crate::plan::Plan;
use crate::record::CellKey;
use crate::report::{Results, Shard};
use crate::toolkit::{Provisioner, Workspace};
use crate::{files, progress};
use anyhow::Result;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio::task::JoinSet;

/// Limits the tasks that wait for the GPU pool. The pool itself runs fewer at once.
const MAX_BUNDLE_TASKS: usize = 256;

/// A configuration and its cells, ready to be built.
pub struct PlannedRun {
    pub config: Arc<Config>,
    pub provisioner: Arc<Provisioner>,
    pub plan: Plan,
    /// The digest of the plan before it was sharded.
    pub digest: String,
    pub shard: Option<Shard>,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct GpuOptions {
    /// Build, and run nothing
    #[arg(long, conflicts_with = "require_gpu")]
    pub no_run: bool,
    /// Exit 3 unless at least one cell runs on a GPU
    #[arg(long)]
    pub require_gpu: bool,
    /// Run a failing cell up to N more times; one that then passes is marked flaky
    #[arg(long, value_name = "N", default_value_t)]
    pub retries: u32,
    /// Run each passing cell again under these compute-sanitizer tools
    #[arg(long, value_name = "LIST", value_enum, value_delimiter = ',')]
    pub sanitize: Vec<crate::gpu::sanitizer::Tool>,
}

impl GpuOptions {
    pub fn sanitize_args(&self) -> Vec<String> {
        self.sanitize.iter().map(|tool| format!("--sanitize={tool}")).collect()
    }
}

/// Finds the GPUs to run on. If there are none and that is a problem, it is added to the results.
async fn find_host(
    options: &GpuOptions,
    workspace: &Arc<Workspace>,
    jobs: usize,
    results: &mut Results,
) -> Result<Option<(Arc<GpuHost>, DriverKeepAlive)>> {
    if options.no_run {
        return Ok(None);
    }
    match device::find().await {
        (Devices::Found { gpus, uuids, library }, handle) => {
            progress::say(&format!("running on {}", gpus[0].label()));
            if let Some(other) = gpus.iter().find(|gpu| **gpu != gpus[0]) {
                results.notes.push(format!("the {} was not used; set CUDA_VISIBLE_DEVICES to choose it", other.name));
            }
            results.gpus = vec![gpus[0].clone()];
            let mut host = GpuHost::new(&gpus, &uuids, &library, workspace.clone(), jobs)?;
            (host.retries, host.sanitize) = (options.retries, options.sanitize.clone());
            return Ok(Some((Arc::new(host), handle)));
        }
        (Devices::None(why), _) if options.require_gpu => {
            results.problems.push(format!("--require-gpu was given, and {why}"))
        }
        (Devices::None(why), _) => progress::say(&format!("{why}, so cells are built and not run")),
        (Devices::Broken(why), _) => results.problems.push(format!("the GPU can't be used: {why}")),
    }
    Ok(None)
}

async fn finish(collector: ResultCollector, host: Option<&GpuHost>) -> Results {
    let mut results = files::blocking(move || collector.finish()).await;
    results.problems.extend(host.and_then(GpuHost::driver_failure).cloned());
    results
}

/// How to carry out a run, as opposed to which cells it has.
pub struct RunOptions<'a> {
    pub jobs: usize,
    pub use_cache: bool,
    pub out: &'a Path,
    pub gpu: &'a GpuOptions,
    /// What to store in the results, for `--rerun-failed`.
    pub stored: crate::report::StoredOptions,
    /// If set, only these planned cells are run.
    pub only: Option<HashSet<CellKey>>,
    /// Where to pack what is built.
    pub bundle: Option<&'a Path>,
    /// The GPUs that the bundle may run on.
    pub bundle_gpus: Vec<Capability>,
    /// Where to write each cell's records.
    pub records: Option<&'a Path>,
}

async fn run_unpacked(
    cells: Vec<UnpackedCell>,
    host: Option<Arc<GpuHost>>,
    cupti: Option<PathBuf>,
    workspace: Arc<Workspace>,
    sender: EventSender,
) {
    let (mut tasks, mut not_runnable) = (JoinSet::new(), Vec::new());
    for UnpackedCell { mut cell, built, retargeted, driver } in cells {
        let (Some(host), Some(_)) = (host.clone(), &built.artifact) else {
            not_runnable.push(cell);
            continue;
        };
        if tasks.len() >= MAX_BUNDLE_TASKS {
            tasks.join_next().await.transpose().unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        }
        let host_has_driver = cell.meta.driver_branch().is_some_and(|branch| host.has_driver(branch));
        let driver = if host_has_driver { None } else { driver };
        let (sender, cupti, workspace) = (sender.clone(), cupti.clone(), workspace.clone());
        tasks.spawn(async move {
            let runner = CellRunner { host: &host, workspace: &workspace, toolkit: None, cupti };
            runner.run(&mut cell, &built, driver, async { retargeted }).await;
            sender.finished(vec![cell]).await
        });
    }
    sender.finished(not_runnable).await;
    tasks.join_all().await;
}

impl RunOptions<'_> {
    pub async fn run_bundle(self, bundle: UnpackedBundle, workspace: &Arc<Workspace>) -> Result<Results> {
        let UnpackedBundle { mut results, catalogue, cells, cupti: bundled_cupti } = bundle;
        results.options = Some(self.stored);
        let (host, _driver) = find_host(self.gpu, workspace, self.jobs, &mut results).await?.unzip();
        let cupti = host.as_ref().and_then(|host| cupti::installed(host.gpu.cuda)).or(bundled_cupti);
        let (mut collector, sender) = ResultCollector::new(results, Arc::new(catalogue), cells.len(), self.records)?;
        collector.collect_from(run_unpacked(cells, host.clone(), cupti, workspace.clone(), sender), self.out).await?;
        Ok(finish(collector, host.as_deref()).await)
    }

    pub async fn run(self, planned: PlannedRun, rerun_command: RerunCommand) -> Result<Results> {
        let PlannedRun { config, provisioner, plan, digest, shard } = planned;
        let mut results = super::initial_results(&config, &plan.cells);
        (results.configuration, results.notes, results.shards) = (digest, plan.notes, shard.into_iter().collect());
        results.options = Some(self.stored);
        let (host, _driver) = find_host(self.gpu, &provisioner.workspace, self.jobs, &mut results).await?.unzip();
        let native = match &host {
            Some(host) => Some(host.gpu.capability),
            None => super::native_capability(&plan.cells).await,
        };
        let packer =
            self.bundle.map(|_| Packer::new(&provisioner.workspace, self.bundle_gpus).map(Arc::new)).transpose()?;
        let destination = packer.clone().map(Destination::Bundle).or(host.clone().map(Destination::Gpu));
        let (mut collector, sender) =
            ResultCollector::new(results, config.catalogue.clone(), plan.cells.len(), self.records)?;
        let pipeline = Pipeline {
            factory: JobFactory::new(config.clone(), provisioner.clone()),
            builder: Builder::new(provisioner.clone(), self.jobs, self.use_cache, destination.is_some())?,
            sender,
            destination: destination.unwrap_or(Destination::Nowhere),
            native,
            only: self.only,
            rerun_command,
            drivers: Default::default(),
        };
        let is_complete = collector.collect_from(pipeline.run(plan.cells), self.out).await?;
        provisioner.remove_containers().await;
        if is_complete && let Some((packer, path)) = packer.zip(self.bundle) {
            let diagnoses = config.diagnoses_text.clone().map(|text| (text, config.profile.clone()));
            let (target, results) = (path.to_owned(), collector.results.clone());
            match files::blocking(move || packer.write(&target, results, diagnoses)).await {
                Ok(size) => progress::say(&format!("wrote {} ({})", path.display(), indicatif::DecimalBytes(size))),
                Err(error) => collector.results.problems.push(format!("the bundle was not written: {error:#}")),
            }
        }
        Ok(finish(collector, host.as_deref()).await)
    }
}
