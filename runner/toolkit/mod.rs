//! Provisioning, and one way to run a command in a toolkit: container, conda or path.

mod cell_dir;
mod command;
pub mod conda;
pub mod container;
mod dependencies;
pub mod host;
mod local;
pub mod lock;
mod pip;
mod probe;
mod process_tracking;
mod provision;
mod ranges;
mod redist;
mod runtime;
pub mod sandbox;
mod unpacked;
mod wheels;
mod workspace;

pub use cell_dir::{CellDir, Confinement};
pub use command::{Command, Output};
pub use dependencies::{InstalledDependencies, callers_path};
pub use probe::Probe;
pub use provision::{Provisioner, ToolkitRequirements, c_compiler};
pub use runtime::{Libraries, is_driver_library, listed_by_ldd};
pub use workspace::Workspace;

use crate::config::{Source, ToolkitSpec};
use crate::cuda::Version;
use crate::files;
use crate::memo::Memo;
use crate::record::ToolkitFacts;
use anyhow::{Context, Result};
use container::Container;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Where a toolkit's commands run.
pub enum Executor {
    Host,
    Container(Box<Container>),
}

impl Executor {
    async fn run(&self, command: &Command) -> Result<Output> {
        match self {
            Self::Host => host::run(command).await,
            Self::Container(container) => container.run(command).await,
        }
    }
}

/// The C++ compiler that nvcc uses for host code.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct HostCompiler {
    /// For `-ccbin`; none leaves the choice to nvcc.
    pub path: Option<String>,
    pub description: String,
    /// Where its C++ library is, if not with the toolkit's or the system's.
    pub runtime_folder: Option<PathBuf>,
}

/// A CUDA toolkit that is installed and ready to run commands.
pub struct Toolkit {
    pub spec: Arc<ToolkitSpec>,
    pub version: Version,
    /// None for a toolkit that has NVRTC alone.
    probe: Option<Probe>,
    /// A digest that changes whenever anything that could affect a build changes.
    pub identity: String,
    pub compiler: HostCompiler,
    pub executor: Executor,
    pub workspace: Arc<Workspace>,
    /// The folders of its shared libraries, as its own commands see them.
    pub runtime_folders: Vec<PathBuf>,
    /// The packages, wheels, archives or image that it was made from.
    contents: Vec<String>,
    env: Vec<(String, String)>,
    resolved_libraries: Memo<Libraries>,
}

impl Toolkit {
    fn empty(spec: Arc<ToolkitSpec>, workspace: Arc<Workspace>) -> Self {
        Self {
            version: Version::new(0, 0),
            probe: None,
            identity: String::new(),
            compiler: HostCompiler { path: spec.ccbin.clone(), ..HostCompiler::default() },
            executor: Executor::Host,
            runtime_folders: Vec::new(),
            contents: Vec::new(),
            env: workspace.env(),
            resolved_libraries: Memo::default(),
            workspace,
            spec,
        }
    }

    pub fn probe(&self) -> Result<&Probe> {
        self.probe.as_ref().context("this toolkit has no nvcc")
    }

    pub fn container(&self) -> Option<&Container> {
        if let Executor::Container(container) = &self.executor { Some(container) } else { None }
    }

    pub fn is_container(&self) -> bool {
        self.container().is_some()
    }

    /// The folder that holds `bin/nvcc`, unless that is the system's own.
    pub fn install_folder(&self) -> Option<PathBuf> {
        let folder = Path::new(&self.probe.as_ref()?.nvcc).ancestors().nth(2)?;
        (!Path::new("/usr").starts_with(folder)).then(|| folder.to_owned())
    }

    /// The command line that starts `matrix` where this toolkit's commands run.
    pub async fn launcher(&self) -> Result<Vec<String>> {
        match &self.executor {
            Executor::Host => Ok(vec![files::this_program()?]),
            Executor::Container(_) => self.workspace.portable_launcher().await,
        }
    }

    /// A short path for `TMPDIR`, where this toolkit's commands run.
    pub fn temporary_folder(&self) -> PathBuf {
        self.variable("TMPDIR").unwrap_or("/tmp").into()
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        command::variable_in(&self.env, name)
    }

    fn put_first_on_path(&mut self, folder: &Path) {
        let path = format!("{}:{}", folder.display(), self.variable("PATH").unwrap_or_default());
        self.env.push(("PATH".into(), path));
    }

    /// Adds this toolkit's environment to a command. The command's own variables take precedence.
    pub fn in_environment(&self, mut command: Command) -> Command {
        command.env.splice(..0, self.env.clone());
        command
    }

    /// An error is the machine's fault, not the command's.
    pub async fn run(&self, command: Command) -> Result<Output> {
        self.executor.run(&self.in_environment(command)).await
    }

    /// Whether a path names the same file for the toolkit's commands and on this machine.
    pub fn is_shared_with_host(&self, path: &Path) -> bool {
        match &self.executor {
            Executor::Host => true,
            Executor::Container(container) => container.is_shared_with_host(path),
        }
    }

    pub fn has_package(&self, name: &str) -> bool {
        self.contents.iter().any(|file| conda::parse_package_path(file).is_some_and(|parts| parts.0 == name))
    }

    pub fn facts(&self) -> ToolkitFacts {
        ToolkitFacts {
            cuda: Some(self.version),
            nvcc: self.probe.as_ref().map(|probe| probe.build.clone()),
            host_compiler: self.probe.as_ref().map(|probe| probe.host_compiler.clone()),
            contents: self.contents.clone(),
            ..declared_facts(&self.spec)
        }
    }

    /// Where copies of a container's files are kept.
    fn export_folder(&self) -> Result<PathBuf> {
        Ok(files::toolkit_folder()?.join("exported").join(&self.identity))
    }
}

/// What is known about a toolkit from its specification, before it is installed.
pub fn declared_facts(spec: &ToolkitSpec) -> ToolkitFacts {
    let source = match spec.source {
        Source::Conda(_) => "conda",
        Source::Wheels(_) => "wheels",
        Source::Redist(_) => "redist",
        Source::Image(_) => "image",
        Source::Dockerfile { .. } => "dockerfile",
        Source::Path(_) => "path",
        Source::Module(_) => "module",
    };
    ToolkitFacts {
        name: spec.name.clone(),
        source: source.into(),
        cuda: spec.likely_version(),
        nvrtc_only: spec.nvrtc_only(),
        optional: spec.optional,
        ..ToolkitFacts::default()
    }
}
