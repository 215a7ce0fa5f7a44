//! Provisioning, building and running, overlapped: each cell is a task that moves on as soon as it can.

use super::build_output::{BuildOutput, CellRunner, DriverPackage};
use super::bundle::Packer;
use super::collector::EventSender;
use super::{CellMeta, FinishedCell, JobFactory, RerunCommand};
use crate::build::{Builder, CALLS_PER_JOB, Job, SPARE_PROJECTS, ToolkitRegistry};
use crate::config::ToolkitSpec;
use crate::cuda::load::Module;
use crate::cuda::{Capability, Link, Version, retarget};
use crate::gpu::{self, GpuHost};
use crate::memo::Memo;
use crate::plan::{self, Cell, SourceScan};
use crate::record::{BuildRecord, CellKey, ToolkitFacts};
use crate::toolkit::{self, Toolkit};
use crate::{files, progress, text};
use anyhow::Result;
use itertools::Itertools;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{OnceCell, Semaphore};
use tokio::task::JoinSet;

const TRIM_INTERVAL: Duration = Duration::from_secs(1);
/// The time between trims of the cache is at least this many times what the last one took.
const TRIM_COST_FACTOR: u32 = 50;

/// Where built cells go.
pub enum Destination {
    Nowhere,
    Gpu(Arc<GpuHost>),
    Bundle(Arc<Packer>),
}

/// Installs each toolkit, builds its cells and passes them to their destination.
pub struct Pipeline {
    pub factory: JobFactory,
    pub builder: Builder,
    pub sender: EventSender,
    pub destination: Destination,
    /// The compute capability that `native` resolves to.
    pub native: Option<Capability>,
    /// If set, only these cells are built.
    pub only: Option<HashSet<CellKey>>,
    pub rerun_command: RerunCommand,
    /// The forward-compatibility packages, by driver branch.
    pub drivers: Memo<DriverPackage>,
}

/// A toolkit that is installed and ready for its cells.
struct ReadyToolkit {
    toolkit: Arc<Toolkit>,
    requested_packages: Arc<BTreeSet<String>>,
    cupti: OnceCell<Option<PathBuf>>,
}

/// Limits how many cells have files on disk at once. Projects have a lower limit, because their cells may have many
/// files.
struct CellLimits {
    cells: Arc<Semaphore>,
    projects: Arc<Semaphore>,
    projects_per_toolkit: usize,
}

/// A guess at how long a cell takes, so that the longest start first.
fn estimated_cost(cell: &Cell, scan: &SourceScan) -> u32 {
    if cell.case.is_project() {
        3
    } else if cell.link == Some(Link::Static) && !cell.case.file.libs.is_empty() {
        2
    } else {
        u32::from(scan.uses_thrust_or_cub())
    }
}

impl Pipeline {
    pub async fn run(mut self, cells: Vec<Cell>) {
        self.builder.toolkits =
            ToolkitRegistry::expecting(cells.iter().map(|cell| &cell.toolkit.name).unique().cloned());
        let jobs = self.builder.jobs();
        // While some projects run on the GPU, the same number can be building.
        let projects = if matches!(self.destination, Destination::Gpu(_)) { 2 * jobs } else { jobs };
        let limits = Arc::new(CellLimits {
            cells: Semaphore::new(2 * jobs * CALLS_PER_JOB).into(),
            projects: Semaphore::new(projects + SPARE_PROJECTS).into(),
            projects_per_toolkit: projects,
        });
        let pipeline = Arc::new(self);
        let toolkits = plan::by_toolkit(cells).into_iter().enumerate();
        let tasks: JoinSet<()> = toolkits
            .map(|(position, (spec, cells))| pipeline.clone().run_toolkit(position, spec, cells, limits.clone()))
            .collect();
        tokio::select! {
            _ = tasks.join_all() => {}
            () = pipeline.keep_trimming() => {}
        }
        pipeline.trim().await;
        if let Some(summary) = pipeline.builder.cache_summary() {
            progress::say(&summary);
        }
    }

    async fn trim(self: &Arc<Self>) {
        let pipeline = self.clone();
        if let Err(error) = files::blocking(move || pipeline.builder.trim_cache()).await {
            progress::say(&format!("warning: the cache was not trimmed: {error:#}"));
        }
    }

    async fn keep_trimming(self: &Arc<Self>) {
        let mut pause = TRIM_INTERVAL;
        loop {
            tokio::time::sleep(pause).await;
            let began = std::time::Instant::now();
            self.trim().await;
            pause = TRIM_INTERVAL.max(began.elapsed() * TRIM_COST_FACTOR);
        }
    }

    /// The error says why the toolkit is unavailable.
    async fn provide(self: &Arc<Self>, spec: &Arc<ToolkitSpec>, cells: &[Cell]) -> Result<ReadyToolkit, String> {
        let host = if let Destination::Gpu(host) = &self.destination { Some(host) } else { None };
        let (pipeline, own_spec, cells, has_gpu) = (self.clone(), spec.clone(), cells.to_vec(), host.is_some());
        let mut needs = files::blocking(move || pipeline.factory.needs(&own_spec, &cells, has_gpu)).await;
        if host.is_some_and(|host| !host.sanitize.is_empty()) {
            needs.packages.insert(gpu::sanitizer::PACKAGE.to_owned());
        }
        let toolkit = match self.factory.provisioner.provide(spec, &needs).await {
            Ok(toolkit) => toolkit,
            Err(error) => {
                let why = text::describe(&error);
                progress::say(&format!("toolkit {} is unavailable: {why}", spec.name));
                self.sender.toolkit(ToolkitFacts { unavailable: Some(why.clone()), ..toolkit::declared_facts(spec) });
                return Err(why);
            }
        };
        if let Some(named) = spec.name.parse::<Version>().ok().filter(|named| *named != toolkit.version) {
            self.sender
                .note(format!("the toolkit named {named} is CUDA {}, and is treated as that version", toolkit.version));
        }
        self.sender.toolkit(toolkit.facts());
        Ok(ReadyToolkit {
            toolkit: Arc::new(toolkit),
            requested_packages: Arc::new(needs.packages),
            cupti: OnceCell::new(),
        })
    }

    async fn run_toolkit(
        self: Arc<Self>,
        position: usize,
        spec: Arc<ToolkitSpec>,
        cells: Vec<Cell>,
        limits: Arc<CellLimits>,
    ) {
        let ready = self.provide(&spec, &cells).await.map(Arc::new);
        let toolkit = ready.as_ref().ok().map(|ready| &ready.toolkit);
        self.builder.toolkits.set(&spec.name, toolkit.cloned());
        let cuda = toolkit.map(|toolkit| toolkit.version).or_else(|| spec.likely_version());
        let buildable = toolkit.and_then(|toolkit| toolkit.probe().ok()).map_or(&[][..], |probe| &probe.capabilities);
        let (config, planned) = (&self.factory.config, cells.len());
        let mut cells = plan::resolve_cells(config, cells, cuda, buildable, self.native);
        cells.retain(|cell| self.only.as_ref().is_none_or(|only| only.contains(&cell.key())));
        self.sender.recount(planned, cells.len());
        let case_order: HashMap<&str, usize> =
            config.cases.iter().enumerate().map(|(index, case)| (case.name.as_str(), index)).collect();
        let with_meta = |(index, cell): (usize, Cell)| {
            let order = (case_order[cell.case.name.as_str()], position, index);
            (CellMeta::new(&cell, order, cuda, (self.rerun_command)(&cell)), cell)
        };
        let cells = cells.into_iter().enumerate().map(with_meta).collect_vec();

        let ready = match ready {
            Ok(ready) => ready,
            Err(why) => {
                let built = BuildOutput::without_commands(BuildRecord { missing: Some(why), ..BuildRecord::default() });
                let metas = cells.into_iter().map(|(meta, _)| meta).collect();
                return self.sender.finished(self.without_artifact(metas, cuda, &built)).await;
            }
        };
        // Cells that differ only in their driver are neighbours, and share one build.
        let without_driver = |(meta, _): &(CellMeta, Cell)| CellKey { driver_choice: None, ..meta.key.clone() };
        let groups = cells.chunk_by(|a, b| without_driver(a) == without_driver(b));
        let builds = groups.map(|group| (group.iter().map(|(meta, _)| meta.clone()).collect_vec(), group[0].1.clone()));
        let longest_first =
            |(_, cell): &(_, Cell)| std::cmp::Reverse(estimated_cost(cell, &self.factory.scan(cell, cuda)));
        let own_projects = Arc::new(Semaphore::new(limits.projects_per_toolkit));
        let mut tasks = JoinSet::new();
        for (metas, cell) in builds.sorted_by_cached_key(longest_first) {
            let permits = if cell.case.is_project() {
                vec![own_projects.clone().acquire_owned().await, limits.projects.clone().acquire_owned().await]
            } else {
                vec![limits.cells.clone().acquire_owned().await]
            };
            let (pipeline, ready) = (self.clone(), ready.clone());
            tasks.spawn(async move {
                let finished = pipeline.run_cells(metas, &cell, &ready).await;
                pipeline.sender.finished(finished).await;
                drop(permits);
            });
        }
        tasks.join_all().await;
    }

    /// Finishes cells that have nothing to run.
    fn without_artifact(&self, metas: Vec<CellMeta>, cuda: Option<Version>, built: &BuildOutput) -> Vec<FinishedCell> {
        let cells =
            metas.into_iter().map(|meta| built.cell(meta, cuda, &self.factory.provisioner.workspace)).collect_vec();
        if let Destination::Bundle(packer) = &self.destination {
            cells.iter().for_each(|cell| packer.add_without_artifact(cell));
        }
        cells
    }

    /// Builds the cell. The job is None if the build could not start. For a retargeted build, `retarget` lists the
    /// GPUs.
    async fn build(
        &self,
        cell: &Cell,
        ready: &ReadyToolkit,
        retarget: Option<Vec<Capability>>,
    ) -> (BuildOutput, Option<Job>) {
        let mut record = BuildRecord::default();
        match self.factory.job(cell, &ready.toolkit, &ready.requested_packages).await {
            Ok(Ok(job)) => {
                let job = Job { retarget, ..job };
                let (record, artifact) = self.builder.build(&job).await;
                let (log, compiler_log) = (job.log.snapshot(), job.compiler_log.snapshot());
                return (BuildOutput { record, log, compiler_log, artifact: artifact.map(Arc::new) }, Some(job));
            }
            Ok(Err(why)) => record.missing = Some(why),
            Err(error) => record.machine_fault = Some(text::describe(&error)),
        }
        (BuildOutput::without_commands(record), None)
    }

    /// Builds the cell's code path again, for the GPUs in `gpus` that the first build has no machine code for. The
    /// steps before ptxas come from the cache.
    async fn retarget(
        &self,
        cell: &Cell,
        ready: &ReadyToolkit,
        first: &BuildOutput,
        gpus: &[Capability],
    ) -> Option<(BuildOutput, Option<Job>)> {
        let could_help =
            |gpu: &&Capability| first.record.modules.iter().any(|module| retarget::could_help(module, **gpu));
        if cell.case.file.run.retarget == Some(false) || !gpus.iter().any(|gpu| could_help(&gpu)) {
            return None;
        }
        let buildable = ready.toolkit.probe().map_or(&[][..], |probe| &probe.capabilities);
        let gpus = gpus.iter().filter(|gpu| buildable.contains(gpu)).copied().collect_vec();
        // The first build has this PTX already, and the toolkit can add no machine code.
        let has_ptx = |module: &Module| module.0.iter().any(|code| code.ptx.is_some());
        if !gpus.iter().any(|gpu| could_help(&gpu)) && first.record.modules.iter().all(has_ptx) {
            return None;
        }
        Some(self.build(cell, ready, Some(gpus)).await)
    }

    async fn driver_package(&self, meta: &CellMeta) -> Option<DriverPackage> {
        let branch = meta.driver_branch()?;
        if matches!(&self.destination, Destination::Gpu(host) if host.has_driver(branch)) {
            return None;
        }
        let provide = async {
            let libraries = gpu::compat::provide(&self.factory.provisioner, branch).await;
            Ok(libraries.map_err(|error| format!("driver {branch} could not be installed: {}", text::describe(&error))))
        };
        self.drivers.get(&branch.to_string(), provide).await.ok()
    }

    async fn run_cells(&self, metas: Vec<CellMeta>, cell: &Cell, ready: &ReadyToolkit) -> Vec<FinishedCell> {
        let (cuda, provisioner) = (Some(ready.toolkit.version), &self.factory.provisioner);
        let (built, job) = self.build(cell, ready, None).await;
        let second = OnceCell::new();
        let retargeted = async |gpus: Vec<Capability>| {
            let done = second.get_or_init(async || self.retarget(cell, ready, &built, &gpus).await).await;
            done.as_ref().map(|(built, _): &(BuildOutput, Option<Job>)| built.clone())
        };
        let mut cells = Vec::new();
        let has_artifact = built.artifact.is_some();
        match (&self.destination, &job) {
            (Destination::Gpu(host), Some(job)) if has_artifact => {
                let find = async || {
                    let installed =
                        if job.toolkit.is_container() { None } else { gpu::cupti::installed(host.gpu.cuda) };
                    if installed.is_none() && host.supports_cupti() {
                        return gpu::cupti::provide(provisioner, &job.toolkit, Some(host.gpu.cuda)).await;
                    }
                    installed
                };
                let cupti = ready.cupti.get_or_init(find).await.clone();
                let runner =
                    CellRunner { host, workspace: &provisioner.workspace, toolkit: Some(job.toolkit.clone()), cupti };
                for meta in metas {
                    let driver = self.driver_package(&meta).await;
                    let mut finished = built.cell(meta, cuda, &provisioner.workspace);
                    runner.run(&mut finished, &built, driver, retargeted(vec![host.gpu.capability])).await;
                    cells.push(finished);
                }
            }
            (Destination::Bundle(packer), Some(job)) if has_artifact => {
                let second = retargeted(packer.gpus.clone()).await;
                let packed = packer.add_build(&built, second, job, provisioner).await;
                for meta in metas {
                    let driver = self.driver_package(&meta).await;
                    let mut finished = built.cell(meta, cuda, &provisioner.workspace);
                    let added = match &packed {
                        Ok(build) => packer
                            .add_cell(&finished, build.clone(), driver)
                            .await
                            .map_err(|error| text::describe(&error)),
                        Err(error) => Err(text::describe(error)),
                    };
                    if let Err(why) = added {
                        finished.record.build.machine_fault = Some(why);
                        packer.add_without_artifact(&finished);
                    }
                    cells.push(finished);
                }
            }
            _ => cells = self.without_artifact(metas, cuda, &built),
        }
        let jobs = job.into_iter().chain(second.into_inner().flatten().and_then(|(_, job)| job)).collect_vec();
        files::blocking(move || jobs.iter().for_each(Job::discard_files)).await;
        cells
    }
}
