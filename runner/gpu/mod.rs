//! The device, running programs, launching kernels.

mod attempt;
mod ctest;
pub mod device;
mod environment;
mod in_container;
mod jit;
pub mod launch;
pub mod sanitizer;
mod seats;
mod verdict;
mod watch;
mod working_folder;

use crate::build::{Action, Runnable};
use crate::cuda::{Stage, Version};

use crate::memo::Memo;
use crate::record::{Gpu, Journal, Outcome, Stop};
use crate::toolkit::{Toolkit, Workspace};
use anyhow::Result;
use attempt::Attempt;
use device::Devices;
use seats::Seats;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

/// This machine's GPUs, shared between cells.
pub struct Host {
    pub gpu: Gpu,
    seats: Seats,
    pub retries: u32,
    /// The checks that a cell which passes is run under again.
    pub sanitize: Vec<sanitizer::Tool>,
    workspace: Arc<Workspace>,
    driver_folder: PathBuf,
    watcher: watch::Watcher,
    /// For each container toolkit, the driver that it sees, if it sees one.
    inside: Memo<Option<Version>>,
    broken: OnceLock<String>,
}

impl Host {
    pub fn new(
        gpus: &[Gpu],
        uuids: &[Option<String>],
        library: &Path,
        workspace: Arc<Workspace>,
        jobs: usize,
    ) -> Result<Self> {
        Ok(Self {
            gpu: gpus[0].clone(),
            seats: Seats::new(gpus, uuids, jobs),
            retries: 0,
            sanitize: Vec::new(),
            driver_folder: workspace.library_folder(&device::driver_libraries(library))?,
            watcher: watch::Watcher::install(&workspace.folder()?)?,
            workspace,
            inside: Memo::default(),
            broken: OnceLock::new(),
        })
    }

    /// What went wrong with the driver during the run.
    pub fn breakdown(&self) -> Option<&String> {
        self.broken.get()
    }

    /// Runs a cell and adds what happened to its journal.
    pub async fn run(&self, runnable: &Runnable, toolkit: Option<&Toolkit>, journal: &mut Journal) -> Result<()> {
        let inside = match toolkit.filter(|_| !matches!(runnable.action, Action::Kernel { .. })) {
            Some(toolkit) => self.inside.get(&toolkit.spec.name, in_container::driver_version(toolkit)).await?,
            None => None,
        };
        let gpu = Gpu { cuda: inside.unwrap_or(self.gpu.cuda), ..self.gpu.clone() };
        if gpu != self.gpu {
            journal.notes.push(format!(
                "inside the container the driver supports CUDA {}, and outside {}",
                gpu.cuda, self.gpu.cuda
            ));
        }
        let attempt = async |alone: bool| -> Result<Journal> {
            let seat = self.seats.take(alone).await?;
            if let Some(why) = self.broken.get() {
                anyhow::bail!("{why}");
            }
            let (scratch, in_container) = (self.workspace.folder()?, inside.is_some());
            let visible_devices = seat.visible_devices(runnable.run.exclusive, in_container);
            let mut ran = Attempt {
                host: self,
                runnable,
                toolkit,
                in_container,
                gpu: &gpu,
                visible_devices,
                scratch,

                journal: Journal::default(),
            }
            .run()
            .await;

            // A failure counts against the case only if the driver still works.
            if alone
                && may_be_chance(&ran)
                && let (Devices::Broken(why) | Devices::None(why), _) = device::find().await
            {
                ran.stop = Some(Stop::because(
                    Outcome::Error,
                    self.broken.get_or_init(|| format!("the GPU was lost during the run: {why}")),
                ));
            }
            Ok(ran)
        };

        let alone = runnable.run.exclusive || self.seats.count == 1;
        let mut ran = attempt(alone).await?;
        if !alone && may_be_chance(&ran) {
            let in_company = std::mem::replace(&mut ran, attempt(true).await?);
            if let (Some(first), None) = (in_company.stop, &ran.stop) {
                let why = first.reason.unwrap_or_default();
                ran.notes.push(format!("it failed beside other cells ({why}) and passed alone; `run: {{exclusive: true}}` always runs it alone"));
                ran.flaky = self.retries > 0;
            }
        }
        for _ in 0..self.retries {
            if !may_be_chance(&ran) {
                break;
            }
            let failed = std::mem::replace(&mut ran, attempt(true).await?);
            ran.log.insert_str(0, &failed.log);
            ran.flaky = ran.stop.is_none();
            ran.notes.extend(
                failed
                    .stop
                    .and_then(|stop| stop.reason)
                    .filter(|_| ran.flaky)
                    .map(|why| format!("flaky: an earlier try failed ({why})")),
            );
        }
        ran.gpu = Some(gpu);
        ran.in_container = inside.is_some();
        journal.continue_with(ran);
        Ok(())
    }
}

/// Whether another try could end differently. What the driver refuses to load, it refuses every time.
fn may_be_chance(ran: &Journal) -> bool {
    ran.stop.as_ref().is_some_and(|stop| {
        stop.outcome == Outcome::Error || (stop.outcome == Outcome::Failed && stop.stage != Some(Stage::Load))
    })
}
