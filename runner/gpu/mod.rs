//! The device, running programs, launching kernels.

mod attempt;
pub mod device;
pub mod launch;
pub mod sanitizer;
mod verdict;
mod watch;
mod working_folder;

use crate::build::{Action, Runnable};
use crate::cuda::{Stage, Version};
use crate::files;
use crate::memo::Memo;
use crate::record::{Gpu, Journal, Outcome, Stop};
use crate::toolkit::{Command, Place, Toolkit, Workspace};
use anyhow::Result;
use attempt::Attempt;
use device::Devices;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use tokio::sync::Semaphore;

/// Beyond this, programs only queue for the driver.
const MOST_AT_ONCE_ON_A_GPU: usize = 8;

/// This machine's GPUs, shared between cells.
pub struct Host {
    pub gpu: Gpu,
    /// Each GPU of that model as CUDA_VISIBLE_DEVICES names it, with the number of cells on it.
    devices: Mutex<Vec<(String, usize)>>,
    seats: Semaphore,
    seat_count: u32,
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
    /// Uses every GPU of the first one's model, so that a verdict does not depend on which was free.
    pub fn new(gpus: &[Gpu], library: &Path, workspace: Arc<Workspace>, jobs: usize) -> Result<Self> {
        let visible = std::env::var("CUDA_VISIBLE_DEVICES").ok();
        let name = |index: usize| {
            visible
                .as_deref()
                .and_then(|list| list.split(',').nth(index))
                .map_or(index.to_string(), |name| name.trim().into())
        };
        let devices: Vec<_> =
            gpus.iter().enumerate().filter(|(_, gpu)| **gpu == gpus[0]).map(|(index, _)| (name(index), 0)).collect();
        let seats = jobs.min(MOST_AT_ONCE_ON_A_GPU * devices.len());
        Ok(Self {
            gpu: gpus[0].clone(),
            devices: Mutex::new(devices),
            seats: Semaphore::new(seats),
            seat_count: seats as u32,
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
            Some(toolkit) => self.inside.get(&toolkit.spec.name, driver_inside(toolkit)).await?,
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
            let _seats = self.seats.acquire_many(if alone { self.seat_count } else { 1 }).await?;
            if let Some(why) = self.broken.get() {
                anyhow::bail!("{why}");
            }
            let device = self.take_device();
            let visible_devices = if runnable.run.exclusive {
                std::env::var("CUDA_VISIBLE_DEVICES").ok()
            } else {
                Some(device.1.clone())
            };
            let (scratch, in_container) = (self.workspace.folder()?, inside.is_some());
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
            self.devices.lock().unwrap()[device.0].1 -= 1;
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

        let alone = runnable.run.exclusive || self.seat_count == 1;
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

    fn take_device(&self) -> (usize, String) {
        let mut devices = self.devices.lock().unwrap();
        let (index, (name, users)) =
            devices.iter_mut().enumerate().min_by_key(|(_, (_, users))| *users).expect("there is a GPU");
        *users += 1;
        (index, name.clone())
    }
}

/// Whether another try could end differently. What the driver refuses to load, it refuses every time.
fn may_be_chance(ran: &Journal) -> bool {
    ran.stop.as_ref().is_some_and(|stop| {
        stop.outcome == Outcome::Error || (stop.outcome == Outcome::Failed && stop.stage != Some(Stage::Load))
    })
}

/// An engine may accept the request for a GPU and drop it, and an image may bring a newer driver library.
async fn driver_inside(toolkit: &Toolkit) -> Result<Option<Version>> {
    const SOURCE: &str = r#"#include <dlfcn.h>
#include <stdio.h>
int main() {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    int version = 0, count = 0;
    if (!driver || ((int (*)(unsigned))dlsym(driver, "cuInit"))(0)) return 1;
    ((int (*)(int *))dlsym(driver, "cuDeviceGetCount"))(&count);
    ((int (*)(int *))dlsym(driver, "cuDriverGetVersion"))(&version);
    printf("%d", version);
    return count == 0;
}
"#;
    let Place::Container(container) = &toolkit.place else { return Ok(None) };
    if !container.was_given_gpu().await? {
        return Ok(None);
    }
    let folder = toolkit.workspace.folder()?;
    files::write_whole(&folder.join("driver.cpp"), SOURCE)?;
    let script = Command::script(r#""$CXX" driver.cpp -ldl -o driver && ./driver"#, &folder);
    let output = toolkit.run(script.with_env([("CXX", toolkit.compiler.path.as_deref().unwrap_or("g++"))])).await?;
    Ok(output.stdout.parse().ok().filter(|_| output.succeeded()).map(Version::from_api))
}
