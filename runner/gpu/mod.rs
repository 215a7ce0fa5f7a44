//! Running artifacts on this machine's GPUs, and recording what they do.

mod attempt;
pub mod compat;
mod ctest;
pub mod cupti;
pub mod device;
mod environment;
mod in_container;
pub mod launch;
mod loading;
mod monitor;
mod pool;
mod pytest;
pub mod sanitizer;

use crate::artifact::{Action, Artifact};
use crate::judge::{self, CellRecord, RetryDecision};
use crate::memo::Memo;
use crate::record::{Attempt, AttemptReason, Gpu, LogWriter, RunRecord};
use crate::toolkit::{Libraries, Toolkit, Workspace};
use crate::{binary, files};
use anyhow::Result;
use device::Devices;
use environment::RunEnv;
use monitor::Monitor;
use pool::GpuPool;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

/// This machine's GPUs, shared between cells.
pub struct GpuHost {
    pub gpu: Gpu,
    pool: GpuPool,
    pub retries: u32,
    /// The compute-sanitizer tools under which a cell that passes is run again.
    pub sanitize: Vec<sanitizer::Tool>,
    workspace: Arc<Workspace>,
    driver: Driver,
    driver_exports: Vec<String>,
    /// The forward-compatibility drivers, by branch. An error says why the GPU cannot use that branch.
    newer_drivers: Memo<Result<Driver, String>>,
    /// For each container toolkit, the driver that it sees, if it sees one.
    container_drivers: Memo<Option<Driver>>,
    driver_failure: OnceLock<String>,
}

/// A driver that cells can run on: the machine's, a container's or a forward-compatibility package.
#[derive(Clone)]
struct Driver {
    gpu: Gpu,
    monitor: Monitor,
    /// A folder on this machine that has the driver's libraries without the monitor.
    plain_folder: PathBuf,
}

/// A cell that is ready to run.
#[derive(Clone)]
pub struct RunJob {
    pub artifact: Arc<Artifact>,
    /// Absent for a bundle's cell.
    pub toolkit: Option<Arc<Toolkit>>,
    pub cupti: Option<PathBuf>,
    /// A forward-compatibility package with its branch, in place of the machine's driver.
    pub driver: Option<(u32, Libraries)>,
    /// The case compares its cells' output.
    pub keeps_stdout: bool,
    pub log: LogWriter,
}

impl GpuHost {
    pub fn new(
        gpus: &[Gpu],
        uuids: &[Option<String>],
        library: &Path,
        workspace: Arc<Workspace>,
        jobs: usize,
    ) -> Result<Self> {
        let libraries = device::driver_libraries(library);
        let driver_exports = binary::exported_names(&binary::map(library)?);
        let monitor = Monitor::install(workspace.folder()?, library, &driver_exports, &libraries)?;
        Ok(Self {
            gpu: gpus[0].clone(),
            pool: GpuPool::new(gpus, uuids, jobs),
            retries: 0,
            sanitize: Vec::new(),
            driver: Driver { gpu: gpus[0].clone(), monitor, plain_folder: workspace.library_folder(&libraries)? },
            driver_exports,
            newer_drivers: Memo::default(),
            workspace,
            container_drivers: Memo::default(),
            driver_failure: OnceLock::new(),
        })
    }

    /// What went wrong with the driver during the run.
    pub fn driver_failure(&self) -> Option<&String> {
        self.driver_failure.get()
    }

    /// Whether the machine's own driver is of this branch.
    pub fn has_driver(&self, branch: u32) -> bool {
        self.gpu.driver.starts_with(&format!("{branch}."))
    }

    /// Whether the driver exports the function through which CUPTI reaches it.
    pub fn supports_cupti(&self) -> bool {
        self.driver_exports.iter().any(|name| name == "cuGetExportTable")
    }

    /// The driver in the toolkit's container, if the cell is to run there.
    async fn container_driver(&self, job: &RunJob) -> Result<Option<Driver>> {
        let is_kernel = matches!(job.artifact.spec.action, Action::Kernel { .. });
        if is_kernel {
            return Ok(None);
        }
        let Some(toolkit) = &job.toolkit else { return Ok(None) };
        let find = async {
            let Some(found) = in_container::driver(toolkit).await? else { return Ok(None) };
            let monitor =
                Monitor::install(self.workspace.folder()?, &found.library, &self.driver_exports, &Default::default())?;
            Ok(Some(Driver { gpu: Gpu { cuda: found.cuda, ..self.gpu.clone() }, monitor, ..self.driver.clone() }))
        };
        self.container_drivers.get(&toolkit.spec.name, find).await
    }

    /// Sets up a forward-compatibility package. The inner error says why this GPU or its kernel driver rejects it.
    async fn newer_driver(&self, branch: u32, libraries: &Libraries) -> Result<Result<Driver, String>> {
        let open = async {
            // The driver's version is read from its file's name, which a bundle's copy does not have.
            let folder = self.workspace.folder()?;
            let versioned = libraries.keys().find(|name| name.starts_with(&format!("libcuda.so.{branch}.")));
            let library = folder.join(versioned.map_or(compat::DRIVER, String::as_str));
            files::link_or_copy(&libraries[compat::DRIVER], &library)?;
            let mut libraries = libraries.clone();
            libraries.extend(["libcuda.so", compat::DRIVER].map(|name| (name.to_owned(), library.clone())));
            let plain_folder = self.workspace.library_folder(&libraries)?;
            let gpu = match device::find_with(Some(&plain_folder)).await.0 {
                Devices::Found { mut gpus, library: loaded, .. } if loaded == library => gpus.swap_remove(0),
                Devices::Found { .. } => return Ok(Err(format!("the libraries of driver {branch} do not load here"))),
                Devices::None(why) | Devices::Broken(why) => {
                    return Ok(Err(format!(
                        "driver {branch} does not work on {}: {why}; a forward-compatibility package needs a data-centre GPU \
                         and an older kernel driver",
                        self.gpu.label()
                    )));
                }
            };
            let exports = binary::exported_names(&binary::map(&library)?);
            let monitor = Monitor::install(self.workspace.folder()?, &library, &exports, &libraries)?;
            Ok(Ok(Driver { gpu, monitor, plain_folder }))
        };
        self.newer_drivers.get(&branch.to_string(), open).await
    }

    /// Runs a cell, and adds the `RunRecord` to `record`.
    pub async fn run(&self, job: &RunJob, record: &mut CellRecord) -> Result<()> {
        let (in_container, driver) = match &job.driver {
            Some((branch, libraries)) => match self.newer_driver(*branch, libraries).await? {
                Ok(driver) => (false, driver),
                Err(why) => {
                    record.missing_driver = Some(why);
                    return Ok(());
                }
            },
            None => self.container_driver(job).await?.map_or((false, self.driver.clone()), |inside| (true, inside)),
        };
        let driver = &driver;
        let spec = &job.artifact.spec;
        let mut notes = Vec::new();
        if in_container && driver.gpu != self.gpu {
            notes.push(format!(
                "inside the container the driver supports CUDA {}, and outside {}",
                driver.gpu.cuda, self.gpu.cuda
            ));
        }
        let mut run = RunRecord {
            gpu: driver.gpu.clone(),
            in_container,
            uses_runtime: !matches!(spec.action, Action::Kernel { .. }),
            rules: spec.run.rules.clone(),
            attempts: Vec::new(),
            difference: None,
            notes,
        };
        let (mut reason, mut retries_left) = (AttemptReason::First, self.retries);
        loop {
            let lease = self.pool.acquire(spec.run.exclusive || reason != AttemptReason::First).await?;
            let visible_devices = lease.visible_devices(spec.run.exclusive, in_container);
            let context =
                environment::AttemptContext { host: self, job, record, driver, in_container, visible_devices };
            let mut attempt = Attempt { reason, ..Attempt::default() };
            if let Err(error) = self.attempt(&context, &mut attempt).await {
                attempt.machine_fault = Some(crate::text::describe(&error));
            }
            attempt.shared_gpu = lease.was_shared();

            run.attempts.push(attempt);
            let rerun = judge::rerun_for(record, &run);
            let attempt = run.attempts.last_mut().expect("one was just added");
            if rerun == RetryDecision::Passed && !self.sanitize.is_empty() {
                attempt::sanitize(&context, attempt).await?;
            }
            // A failure counts against the case only if the driver still works.
            if matches!(rerun, RetryDecision::Contention | RetryDecision::Retryable)
                && let Some(why) = self.check_driver().await
            {
                attempt.machine_fault = Some(why.clone());
                break;
            }
            reason = match rerun {
                RetryDecision::Contention => AttemptReason::Contention,
                RetryDecision::Retryable if retries_left > 0 => AttemptReason::Retry,
                _ => break,
            };
            if reason == AttemptReason::Retry {
                retries_left -= 1;
            }
            job.log.print(&format!("matrix: attempt {}, in a fresh directory", run.attempts.len() + 1));
        }
        record.run = Some(run);
        Ok(())
    }

    async fn attempt(&self, context: &environment::AttemptContext<'_>, attempt: &mut Attempt) -> Result<()> {
        if let Some(why) = self.driver_failure.get() {
            anyhow::bail!("{why}");
        }
        if context.job.artifact.spec.dependencies.python.as_ref().is_some_and(|folder| !folder.exists()) {
            attempt.missing =
                Some("a bundle holds no Python environment, so this case must be built where it runs".into());
            return Ok(());
        }
        let env = RunEnv::open(context).await?;
        let ran = attempt::run(&env, attempt).await;
        env.close().await;
        ran
    }

    /// Queries the driver again. If it no longer works, returns the reason.
    async fn check_driver(&self) -> Option<&String> {
        if self.driver_failure.get().is_none()
            && let (Devices::Broken(why) | Devices::None(why), _) = device::find().await
        {
            self.driver_failure.get_or_init(|| format!("the GPU was lost during the run: {why}"));
        }
        self.driver_failure.get()
    }
}

/// The driver's compiled PTX is kept between runs, since an old library takes minutes to compile.
pub fn jit_cache_folder() -> Result<PathBuf> {
    Ok(files::cache_folder()?.join("jit"))
}
