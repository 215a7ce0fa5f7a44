//! Toolkits in containers: one container for each toolkit and one for each project cell, started when first needed.

mod dockerfile;
mod engine;
mod image;
mod isolation;
mod shell;
mod terminal;

pub use dockerfile::Dockerfile;
pub use engine::Engine;
pub use image::{Image, Pull};

use super::command::{Command, Output};
use super::sandbox::{CELL_ROOT, STANDARD_CUDA_HOME};
use anyhow::{Context, Result};
use bollard::models::{DeviceRequest, ExecConfig};
use bollard::query_parameters::AttachContainerOptions;
use shell::Shell;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use tokio::sync::OnceCell;

/// Where the workspace's temporary folder is in a container.
pub const TEMPORARY: &str = "/matrix-tmp";

/// A container that starts on first use, and runs commands in shells that stay open.
pub struct Container {
    pub engine: Engine,
    pub image: Image,
    /// These folders and `cache` are mounted at their host paths, so that commands and logs are the same everywhere.
    read_only: Vec<PathBuf>,
    workspace: PathBuf,
    /// Holds the workspace and the step cache.
    cache: PathBuf,
    /// Folders of this machine, each with the different path that it has in the container.
    cell_mounts: Vec<(PathBuf, &'static str)>,
    has_network: bool,
    wants_gpu: bool,
    gpu_refusal: std::sync::OnceLock<String>,
    running: OnceCell<RunningContainer>,
    idle_shells: Mutex<Vec<Shell>>,
}

struct RunningContainer {
    id: String,
    has_gpu: bool,
    /// The container ends and removes itself when this closes, so even SIGKILL leaves nothing behind.
    _attachment: Mutex<bollard::container::AttachContainerResults>,
}

impl Container {
    pub fn new(
        engine: Engine,
        image: Image,
        mut read_only: Vec<PathBuf>,
        workspace: &Path,
        cache: PathBuf,
        wants_gpu: bool,
    ) -> Self {
        read_only.retain(|folder| !isolation::is_system(folder));
        read_only.sort();
        read_only.dedup_by(|inner, outer| inner.starts_with(outer));
        let (workspace, running, idle_shells) = (workspace.to_owned(), OnceCell::new(), Mutex::default());
        Self {
            engine,
            image,
            read_only,
            workspace,
            cache,
            cell_mounts: Vec::new(),
            has_network: false,
            wants_gpu,
            gpu_refusal: Default::default(),
            running,
            idle_shells,
        }
    }

    /// Another container of the same image, in which a cell's directory is at `CELL_ROOT`.
    pub fn for_cell(&self, cell: &Path, sources: &[PathBuf], replaces_cuda_home: bool, has_network: bool) -> Self {
        let read_only = [&self.read_only, sources].concat();
        let mut cell_mounts = vec![(cell.to_owned(), CELL_ROOT)];
        if replaces_cuda_home {
            cell_mounts.push((cell.join("cuda"), STANDARD_CUDA_HOME));
        }
        let (engine, image, cache) = (self.engine.clone(), self.image.clone(), self.cache.clone());
        Self { cell_mounts, has_network, ..Self::new(engine, image, read_only, &self.workspace, cache, self.wants_gpu) }
    }

    /// The folders that are not part of the image.
    pub fn mounts(&self) -> Vec<PathBuf> {
        let writable = [self.cache.clone(), "/tmp".into()];
        self.read_only
            .iter()
            .cloned()
            .chain(writable)
            .chain(self.cell_mounts.iter().map(|(_, path)| path.into()))
            .collect()
    }

    /// Whether a path names the same file in the container and on this machine.
    pub fn is_shared_with_host(&self, path: &Path) -> bool {
        self.read_only.iter().chain([&self.cache]).any(|folder| path.starts_with(folder))
    }

    async fn start(&self, gpu: Option<DeviceRequest>) -> Result<RunningContainer> {
        let (docker, has_gpu) = (&self.engine.docker, gpu.is_some());
        let body = self.create_request(gpu)?;
        let hint = "can't create a container (the engine must be on this machine, since it mounts the sources)";
        let id = docker.create_container(None, body).await.context(hint)?.id;
        let attach = AttachContainerOptions { stdin: true, stdout: true, stream: true, ..Default::default() };
        let started = async {
            let attachment = docker.attach_container(&id, Some(attach)).await?;
            docker.start_container(&id, None).await.map(|_| attachment)
        };
        match started.await {
            Ok(attachment) => Ok(RunningContainer { id, has_gpu, _attachment: Mutex::new(attachment) }),
            Err(error) => {
                self.engine.remove_container(&id).await;
                Err(error).context("can't start a container")
            }
        }
    }

    async fn running(&self) -> Result<&RunningContainer> {
        let start = async || {
            let requests = if self.wants_gpu { self.engine.gpu_requests() } else { Vec::new() };
            for request in requests {
                match self.start(Some(request)).await {
                    Ok(running) => return Ok(running),
                    Err(error) => drop(self.gpu_refusal.set(format!("{error:#}"))),
                }
            }
            self.start(None).await
        };
        self.running.get_or_try_init(start).await
    }

    /// Whether the engine accepted the request for GPUs.
    pub async fn was_given_gpu(&self) -> Result<bool> {
        Ok(self.wants_gpu && self.running().await?.has_gpu)
    }

    /// What the engine answered, if it refused the request for GPUs.
    pub fn gpu_refusal(&self) -> Option<&String> {
        self.gpu_refusal.get()
    }

    pub async fn run(&self, command: &Command) -> Result<Output> {
        let idle = self.idle_shells.lock().unwrap().pop();
        let mut shell = match idle {
            Some(shell) => shell,
            None => {
                let config = ExecConfig { cmd: Some(vec!["/bin/sh".into()]), ..Default::default() };
                Shell::attach(&self.engine.docker, &self.running().await?.id, config).await?
            }
        };
        let output = shell.run(command).await?;
        self.idle_shells.lock().unwrap().push(shell);
        Ok(output)
    }
}
