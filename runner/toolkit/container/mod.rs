//! Toolkits in containers: one container for each, started when first needed.

mod engine;
mod image;
mod isolation;
mod recipe;
mod shell;
mod terminal;

pub use engine::Engine;
pub use image::{Image, Pull};
pub use recipe::Recipe;

use super::command::{Command, Output};
use anyhow::{Context, Result};
use bollard::models::{DeviceRequest, ExecConfig};
use bollard::query_parameters::AttachContainerOptions;
use shell::Shell;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use tokio::sync::OnceCell;

/// Where the workspace's temporary folder is in a container.
pub const TEMPORARY: &str = "/matrix-tmp";

pub struct Container {
    pub engine: Engine,
    pub image: Image,
    /// Both appear under the paths that they have here, so that commands and logs are the same everywhere.
    read_only: Vec<PathBuf>,
    workspace: PathBuf,
    wants_gpu: bool,
    running: OnceCell<Running>,
    idle: Mutex<Vec<Shell>>,
}

struct Running {
    id: String,
    has_gpu: bool,
    /// The container ends and removes itself when this closes, so even SIGKILL leaves nothing behind.
    _lifeline: Mutex<bollard::container::AttachContainerResults>,
}

impl Container {
    pub fn new(engine: Engine, image: Image, mut read_only: Vec<PathBuf>, workspace: &Path, wants_gpu: bool) -> Self {
        read_only.retain(|folder| !isolation::is_system(folder));
        read_only.sort();
        read_only.dedup_by(|inner, outer| inner.starts_with(outer));
        let (workspace, running, idle) = (workspace.to_owned(), OnceCell::new(), Mutex::default());
        Self { engine, image, read_only, workspace, wants_gpu, running, idle }
    }

    /// Whether a path in the container is the same file here.
    pub fn shares(&self, path: &Path) -> bool {
        self.read_only.iter().chain([&self.workspace]).any(|folder| path.starts_with(folder))
    }

    async fn start(&self, gpu: Option<DeviceRequest>) -> Result<Running> {
        let (docker, has_gpu) = (&self.engine.docker, gpu.is_some());
        let body = self.description(gpu)?;
        let hint = "can't create a container (the engine must be on this machine, since it mounts the sources)";
        let id = docker.create_container(None, body).await.context(hint)?.id;
        let attach = AttachContainerOptions { stdin: true, stdout: true, stream: true, ..Default::default() };
        let started = async {
            let lifeline = docker.attach_container(&id, Some(attach)).await?;
            docker.start_container(&id, None).await.map(|_| lifeline)
        };
        match started.await {
            Ok(lifeline) => Ok(Running { id, has_gpu, _lifeline: Mutex::new(lifeline) }),
            Err(error) => {
                self.engine.remove_container(&id).await;
                Err(error).context("can't start a container")
            }
        }
    }

    async fn running(&self) -> Result<&Running> {
        let start = async || {
            for request in self.engine.gpu_requests().into_iter().filter(|_| self.wants_gpu) {
                if let Ok(running) = self.start(Some(request)).await {
                    return Ok(running);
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

    pub async fn run(&self, command: &Command) -> Result<Output> {
        let idle = self.idle.lock().unwrap().pop();
        let mut shell = match idle {
            Some(shell) => shell,
            None => {
                let config = ExecConfig { cmd: Some(vec!["/bin/sh".into()]), ..Default::default() };
                Shell::attach(&self.engine.docker, &self.running().await?.id, config).await?.1
            }
        };
        let output = shell.run(command).await?;
        self.idle.lock().unwrap().push(shell);
        Ok(output)
    }
}
