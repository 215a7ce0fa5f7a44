//! Builds a cell: a program, a kernel, or a project that has its own build system.

mod cache_summary;
mod cuda_home;
mod dependencies;
mod device_code;
mod investigate;
mod job;
mod kernel;
mod nvcc;
pub mod nvrtc;
mod program;
mod project;
mod refusal;

pub use dependencies::package_providing;
pub use investigate::ToolkitRegistry;
pub use job::{Job, display_command};

use crate::artifact::{Artifact, SourceTree};
use crate::cache::{self, Cache, JobSlots};
use crate::config::Kind;
use crate::cuda::Stage;
use crate::files;
use crate::memo::Memo;
use crate::record::{BuildRecord, Investigation};
use crate::toolkit::{CellDir, Provisioner};
use anyhow::Result;
use async_trait::async_trait;
use std::path::PathBuf;
use std::sync::Arc;
use tokio::sync::Semaphore;

/// Stands for a cell's directory in commands and logs. `matrix shell` sets it.
pub const BUILD_VARIABLE: &str = "$BUILD";
/// More compiler calls are started than there are job slots, so that no core idles while some wait for a shared step.
pub const CALLS_PER_JOB: usize = 6;
/// The cells of one toolkit all wait for the same checks of the compiler, so one more project may be built meanwhile if
/// it has another toolkit.
pub const SPARE_PROJECTS: usize = 1;

/// One kind of build.
#[async_trait]
trait BuildSystem: Send + Sync {
    /// Sets up the cell's directory, and lists the commands that build it.
    async fn prepare(&self, builder: &Builder, job: &Job) -> Result<BuildEnv>;

    /// Builds the cell and fills in its record. Returns the artifact to run, if there is one.
    async fn build(&self, builder: &Builder, job: &Job, record: &mut BuildRecord) -> Result<Option<Artifact>>;
}

fn system_for(kind: &Kind) -> Box<dyn BuildSystem + '_> {
    match kind {
        Kind::Program { sources } => Box::new(program::Program { sources }),
        Kind::Kernel { source, launch } => Box::new(kernel::Kernel { source, launch }),
        Kind::CMake { source, preset, targets } => {
            Box::new(project::Project(project::CMake { source, preset: preset.as_deref(), targets }))
        }
        Kind::Meson { source } => Box::new(project::Project(project::Meson { source })),
        Kind::Python { source, pytest_args, .. } => {
            Box::new(project::Project(project::Python { source, pytest_args: pytest_args.as_deref() }))
        }
        Kind::Commands { build, run } => Box::new(project::Project(project::Commands { build, run: run.as_deref() })),
    }
}

/// Where and how a cell's commands run.
pub struct BuildEnv {
    /// None for a program or a kernel, which nvcc compiles from the case's own folder.
    pub dir: Option<CellDir>,
    pub working: PathBuf,
    pub env: Vec<(String, String)>,
    pub commands: Vec<(Stage, Vec<String>)>,
}

/// Builds the cells of a run, and holds the state that their builds share.
pub struct Builder {
    provisioner: Arc<Provisioner>,
    /// The run's toolkits, which a failure is compared across.
    pub toolkits: ToolkitRegistry,
    investigations: Memo<Option<Investigation>>,
    jobs: usize,
    uses_cache: bool,
    /// Whether the built programs will be run or bundled.
    will_run: bool,
    slots: JobSlots,
    /// Limits the number of compiler calls that `matrix` itself has started.
    call_permits: Semaphore,
    /// Limits the number of projects that are being built, because each has a copy of its sources.
    project_permits: Semaphore,
    transient_folder: PathBuf,
    scratch_folder: PathBuf,
    /// Holds what projects download while they are built.
    downloads: PathBuf,
    trace_pipe: Option<PathBuf>,
    caches: Memo<Arc<Cache>>,
    refusals: Memo<Option<refusal::Refusal>>,
    sources: Memo<Arc<SourceTree>>,
    cache_summary: std::sync::Mutex<cache_summary::CacheSummary>,
}

impl Builder {
    pub fn new(provisioner: Arc<Provisioner>, jobs: usize, uses_cache: bool, will_run: bool) -> Result<Self> {
        let workspace = &provisioner.workspace;
        let is_verbose = tracing::enabled!(tracing::Level::DEBUG);
        Ok(Self {
            slots: JobSlots { folder: workspace.folder()?, count: jobs },
            call_permits: Semaphore::new(jobs * CALLS_PER_JOB),
            project_permits: Semaphore::new(jobs + SPARE_PROJECTS),
            transient_folder: workspace.folder()?,
            scratch_folder: workspace.folder()?,
            downloads: workspace.folder()?,
            trace_pipe: if is_verbose { Some(relay_messages(workspace.new_path())?) } else { None },
            toolkits: ToolkitRegistry::default(),
            investigations: Memo::default(),
            caches: Memo::default(),
            refusals: Memo::default(),
            sources: Memo::default(),
            cache_summary: Default::default(),
            provisioner,
            jobs,
            uses_cache,
            will_run,
        })
    }

    pub fn jobs(&self) -> usize {
        self.jobs
    }

    pub async fn build(&self, job: &Job) -> (BuildRecord, Option<Artifact>) {
        let mut record = BuildRecord::default();
        let built = system_for(&job.cell.case.kind).build(self, job, &mut record).await;
        self.cache_summary.lock().unwrap().add(job, &record);
        match built {
            Ok(artifact) => (record, artifact),
            Err(error) => (BuildRecord { machine_fault: Some(crate::text::describe(&error)), ..record }, None),
        }
    }

    /// Sets up a cell so that the user can build it by hand.
    pub async fn prepare(&self, job: &Job) -> Result<BuildEnv> {
        system_for(&job.cell.case.kind).prepare(self, job).await
    }

    /// Returns None if no compiler call used the cache.
    pub fn cache_summary(&self) -> Option<String> {
        self.cache_summary.lock().unwrap().line()
    }

    pub fn trim_cache(&self) -> Result<()> {
        if self.uses_cache { cache::trim(&self.transient_folder, self.jobs) } else { Ok(()) }
    }

    /// Waits for a job slot, for work that does not go through the compiler scripts.
    async fn acquire_slot(&self) -> Result<std::fs::File> {
        let slots = self.slots.clone();
        files::blocking(move || slots.acquire()).await
    }

    /// The files that the case's cells get a copy of. They are listed once for all of its cells.
    async fn sources(&self, job: &Job, can_link: bool) -> Result<Arc<SourceTree>> {
        let (case, root, scan) = (job.cell.case.clone(), job.config_root.clone(), job.scan.clone());
        let key = files::digest(&(&case.name, &scan.folders, can_link));
        let list =
            async { files::blocking(move || SourceTree::scan(&case, &root, &scan, can_link)).await.map(Arc::new) };
        self.sources.get(&key, list).await
    }
}

/// Makes a named pipe whose lines become this process's `tracing` messages. The compiler scripts write to it.
fn relay_messages(pipe: PathBuf) -> Result<PathBuf> {
    use std::io::BufRead;
    nix::unistd::mkfifo(&pipe, nix::sys::stat::Mode::S_IRWXU)?;
    let reader = std::io::BufReader::new(fs_err::OpenOptions::new().read(true).write(true).open(&pipe)?);
    std::thread::spawn(move || reader.lines().map_while(Result::ok).for_each(|line| tracing::debug!("{line}")));
    Ok(pipe)
}
