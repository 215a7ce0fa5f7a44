//! Toolkits in containers: one container for each, started when first needed.

mod engine;
mod recipe;
mod shell;

pub use engine::{Engine, Image, Pull};

use super::command::{Command, Output};
use crate::files;
use anyhow::{Context, Result, bail};
use bollard::models::{ContainerCreateBody, DeviceRequest, ExecConfig, HostConfig, Mount, MountType};
use bollard::query_parameters::{
    AttachContainerOptions, ListContainersOptions, RemoveContainerOptions, ResizeExecOptions,
};
use futures_util::StreamExt;
use nix::sys::termios;
use shell::Shell;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use tokio::io::AsyncWriteExt;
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

/// Whether mounting this folder would hide the image's own system.
fn is_system(folder: &Path) -> bool {
    let whole = ["/", "/usr", "/usr/local", "/opt", "/var"].iter().any(|system| folder == Path::new(system));
    let inside = [
        "/bin",
        "/lib",
        "/lib64",
        "/etc",
        "/dev",
        "/proc",
        "/sys",
        "/usr/bin",
        "/usr/lib",
        "/usr/lib64",
        "/usr/include",
        "/usr/local/bin",
        "/usr/local/lib",
        "/usr/local/include",
    ];
    whole
        || inside.iter().any(|system| folder.starts_with(system))
        || folder.to_string_lossy().starts_with("/usr/local/cuda")
}

impl Container {
    pub fn new(engine: Engine, image: Image, mut read_only: Vec<PathBuf>, workspace: &Path, wants_gpu: bool) -> Self {
        read_only.retain(|folder| !is_system(folder));
        read_only.sort();
        read_only.dedup_by(|inner, outer| inner.starts_with(outer));
        let (workspace, running, idle) = (workspace.to_owned(), OnceCell::new(), Mutex::default());
        Self { engine, image, read_only, workspace, wants_gpu, running, idle }
    }

    /// Whether a path in the container is the same file here.
    pub fn shares(&self, path: &Path) -> bool {
        self.read_only.iter().chain([&self.workspace]).any(|folder| path.starts_with(folder))
    }

    async fn start(&self, gpu: bool) -> Result<Running> {
        let docker = &self.engine.docker;
        let mount = |folder: &PathBuf, read_only| Mount {
            source: Some(files::text(folder)),
            target: Some(files::text(folder)),
            typ: Some(MountType::BIND),
            read_only: Some(read_only),
            ..Default::default()
        };
        let temporary = Mount { target: Some(TEMPORARY.into()), ..mount(&self.workspace.join("tmp"), false) };
        let request = match self.engine.is_podman {
            true => DeviceRequest {
                driver: Some("cdi".into()),
                device_ids: Some(vec!["nvidia.com/gpu=all".into()]),
                ..Default::default()
            },
            false => {
                DeviceRequest { count: Some(-1), capabilities: Some(vec![vec!["gpu".into()]]), ..Default::default() }
            }
        };
        let user = format!("{}:{}", nix::unistd::getuid(), nix::unistd::getgid());
        let body = ContainerCreateBody {
            image: Some(self.image.id.clone()),
            // In place of the image's entry point, which may print a banner.
            entrypoint: Some(["/bin/sh", "-c", "cat >/dev/null; exit"].map(String::from).into()),
            cmd: Some(Vec::new()),
            user: Some(if self.engine.is_rootless { "0:0".into() } else { user }),
            env: Some(
                [
                    "NVIDIA_DISABLE_REQUIRE=1",
                    if gpu { "NVIDIA_VISIBLE_DEVICES=all" } else { "NVIDIA_VISIBLE_DEVICES=void" },
                ]
                .map(String::from)
                .into(),
            ),
            labels: Some([(engine::LABEL.to_owned(), files::text(&self.workspace))].into()),
            attach_stdin: Some(true),
            open_stdin: Some(true),
            stdin_once: Some(true),
            host_config: Some(HostConfig {
                mounts: Some(
                    self.read_only
                        .iter()
                        .map(|folder| mount(folder, true))
                        .chain([mount(&self.workspace, false), temporary])
                        .collect(),
                ),
                network_mode: Some("none".into()),
                cap_drop: Some(vec!["ALL".into()]),
                // Root reads other users' sources here, and should do so there.
                cap_add: nix::unistd::getuid().is_root().then(|| vec!["DAC_OVERRIDE".into()]),
                security_opt: Some(["no-new-privileges", "label=disable"].map(String::from).into()),
                auto_remove: Some(true),
                device_requests: gpu.then(|| vec![request]),
                ..Default::default()
            }),
            ..Default::default()
        };
        let hint = "can't create a container (the engine must be on this machine, since it mounts the sources)";
        let id = docker.create_container(None, body).await.context(hint)?.id;
        let attach = AttachContainerOptions { stdin: true, stdout: true, stream: true, ..Default::default() };
        let started = async {
            let lifeline = docker.attach_container(&id, Some(attach)).await?;
            docker.start_container(&id, None).await.map(|_| lifeline)
        };
        match started.await {
            Ok(lifeline) => Ok(Running { id, has_gpu: gpu, _lifeline: Mutex::new(lifeline) }),
            Err(error) => {
                self.engine.remove_container(&id).await;
                Err(error).context("can't start a container")
            }
        }
    }

    async fn running(&self) -> Result<&Running> {
        let start = async || {
            if self.wants_gpu
                && let Ok(running) = self.start(true).await
            {
                return Ok(running);
            }
            self.start(false).await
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

    /// Runs a command on this terminal, and gives its exit status.
    pub async fn interact(&self, command: &Command) -> Result<i32> {
        let docker = &self.engine.docker;
        let tty = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
        let config = ExecConfig {
            cmd: Some(command.argv.clone()),
            env: Some(command.env.iter().map(|(name, value)| format!("{name}={value}")).collect()),
            working_dir: Some(files::text(&command.folder)),
            tty: Some(tty),
            ..Default::default()
        };
        let (exec, Shell { mut input, mut output }) = Shell::attach(docker, &self.running().await?.id, config).await?;
        let _cooked = tty.then(RawTerminal::enter).transpose()?;
        if tty {
            let (rows, columns) = console::Term::stdout().size();
            docker.resize_exec(&exec, ResizeExecOptions { h: rows.into(), w: columns.into() }).await.ok();
        }
        tokio::spawn(async move {
            tokio::io::copy(&mut tokio::io::stdin(), &mut input).await.ok();
            input.shutdown().await.ok();
        });
        while let Some(chunk) = output.next().await {
            use std::io::Write;
            match chunk? {
                bollard::container::LogOutput::StdErr { message } => std::io::stderr().write_all(&message)?,
                other => std::io::stdout().write_all(&other.into_bytes()).and_then(|()| std::io::stdout().flush())?,
            }
        }
        match docker.inspect_exec(&exec).await?.exit_code {
            Some(code) => Ok(code as i32),
            None => bail!("the container stopped"),
        }
    }
}

struct RawTerminal(termios::Termios);

impl RawTerminal {
    fn enter() -> Result<Self> {
        let before = termios::tcgetattr(std::io::stdin())?;
        let mut raw = before.clone();
        termios::cfmakeraw(&mut raw);
        termios::tcsetattr(std::io::stdin(), termios::SetArg::TCSANOW, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        termios::tcsetattr(std::io::stdin(), termios::SetArg::TCSANOW, &self.0).ok();
    }
}

impl Engine {
    async fn remove_container(&self, id: &str) {
        let options = RemoveContainerOptions { force: true, v: true, ..Default::default() };
        // It may be removing itself already.
        self.docker.remove_container(id, Some(options)).await.ok();
    }

    /// Removes this run's containers, and those of earlier runs that were killed before theirs had started.
    pub async fn remove_containers(&self, workspace: &Path) {
        let filters = Some([("label".to_owned(), vec![engine::LABEL.to_owned()])].into());
        let all =
            self.docker.list_containers(Some(ListContainersOptions { all: true, filters, ..Default::default() })).await;
        let is_over = |owner: &Path| owner == workspace || (owner.parent() == workspace.parent() && !owner.exists());
        let ours = all.into_iter().flatten().filter_map(|container| {
            container.id.filter(|_| {
                container.labels.unwrap_or_default().get(engine::LABEL).is_some_and(|owner| is_over(Path::new(owner)))
            })
        });
        futures_util::future::join_all(ours.map(async |id| self.remove_container(&id).await)).await;
    }
}
