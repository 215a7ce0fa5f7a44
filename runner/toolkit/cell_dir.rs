//! A cell's own directory, and running commands that can change nothing else.

use super::container::Container;
use super::sandbox::{self, CELL_ROOT, HOST_ROOT, Sandbox};
use super::{Command, Output, Toolkit, Workspace, host};
use crate::files;
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// What a cell's commands may see and change.
#[derive(Clone, Default)]
pub struct Confinement {
    /// The user's folders that the cell was made from.
    pub sources: Vec<PathBuf>,
    /// The commands run in this toolkit's container, if it has one.
    pub toolkit: Option<Arc<Toolkit>>,
    /// The directory has a `cuda` folder that should also appear at /usr/local/cuda.
    pub has_cuda_home: bool,
    /// A container gets this machine's network. Other commands always have it.
    pub needs_network: bool,
}

enum Isolation {
    Host(Sandbox),
    Container(Box<Container>),
}

/// A cell's directory, with the sandbox or container that confines commands to it.
pub struct CellDir {
    /// Where the directory is on this machine.
    pub path: PathBuf,
    /// Where the cell's commands see it.
    pub root: PathBuf,
    isolation: Isolation,
}

impl CellDir {
    pub async fn open(workspace: &Workspace, path: PathBuf, confinement: &Confinement) -> Result<Self> {
        let toolkit = confinement.toolkit.as_deref();
        let is_standard = |toolkit: &Toolkit| {
            toolkit.install_folder().is_some_and(|own| own.starts_with(sandbox::STANDARD_CUDA_HOME))
        };
        let replaces_cuda_home = confinement.has_cuda_home && toolkit.is_some_and(|toolkit| !is_standard(toolkit));
        if let Some(shared) = toolkit.and_then(Toolkit::container) {
            let container = shared.for_cell(&path, &confinement.sources, replaces_cuda_home, confinement.needs_network);
            return Ok(Self { path, root: CELL_ROOT.into(), isolation: Isolation::Container(Box::new(container)) });
        }
        let mut read_only = confinement.sources.clone();
        read_only.push(files::toolkit_folder()?);
        read_only.extend(toolkit.and_then(Toolkit::install_folder));
        // A shared folder such as /tmp holds much besides the project, so it and its ancestors stay writable.
        read_only.retain(|folder| {
            !["/tmp", "/var/tmp", "/dev/shm", "/usr/local"].iter().any(|shared| Path::new(shared).starts_with(folder))
        });
        let has_namespace = workspace.has_namespaces().await;
        let sandbox = Sandbox {
            read_only,
            writable: vec![files::cache_folder()?],
            cell: has_namespace.then(|| path.clone()),
            replaces_cuda_home,
            working: PathBuf::new(),
        };
        let root = if has_namespace { CELL_ROOT.into() } else { path.clone() };
        Ok(Self { path, root, isolation: Isolation::Host(sandbox) })
    }

    /// Where the commands see a read-only view of this machine's files. None if there is no such view.
    pub fn read_only_root(&self) -> Option<&Path> {
        match &self.isolation {
            Isolation::Host(sandbox) => sandbox.cell.is_some().then_some(Path::new(HOST_ROOT)),
            Isolation::Container(_) => Some(Path::new("/")),
        }
    }

    /// Whether a path is in /usr/local/cuda while the cell's own `CUDA_HOME` is linked there.
    pub fn has_standard_cuda_home(&self, path: &Path) -> bool {
        let is_replaced =
            matches!(&self.isolation, Isolation::Host(sandbox) if sandbox.cell.is_some() && sandbox.replaces_cuda_home);
        is_replaced && path.starts_with(sandbox::STANDARD_CUDA_HOME)
    }

    /// Converts a path that the cell's commands see to the path that this process sees.
    pub fn on_host(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.root).map_or(path.to_owned(), |inside| self.path.join(inside))
    }

    /// The cell's own home and temporary folders, as variables.
    pub fn private_folders(&self) -> Result<Vec<(String, String)>> {
        let variable = |(name, folder): (&str, &str)| {
            fs_err::create_dir_all(self.path.join(folder))?;
            Ok((name.to_owned(), files::path_string(&self.root.join(folder))))
        };
        [("HOME", "home"), ("TMPDIR", "tmp")].into_iter().map(variable).collect()
    }

    pub fn container(&self) -> Option<&Container> {
        if let Isolation::Container(container) = &self.isolation { Some(container) } else { None }
    }

    /// Wraps a command so that it starts in the sandbox. For a container, the command is returned unchanged.
    pub fn confined(&self, command: Command) -> Result<Command> {
        let Isolation::Host(sandbox) = &self.isolation else { return Ok(command) };
        let sandbox = serde_json::to_string(&Sandbox { working: command.folder.clone(), ..sandbox.clone() })?;
        let argv = [vec![files::this_program()?, sandbox::COMMAND.into(), sandbox], command.argv].concat();
        Ok(Command { argv, folder: "/".into(), ..command })
    }

    /// An error is the machine's fault, not the command's.
    pub async fn run(&self, command: Command) -> Result<Output> {
        if let Some(container) = self.container() {
            return container.run(&command).await;
        }
        let output = host::run(&self.confined(command)?).await?;
        let has_not_started = output.end.code() == Some(crate::settings::INTERNAL_ERROR_STATUS);
        anyhow::ensure!(
            !(has_not_started && output.stderr.starts_with("matrix: can't set up")),
            "{}",
            output.stderr.trim()
        );
        Ok(output)
    }
}
