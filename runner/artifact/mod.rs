//! What a build hands to a run. Direct runs, bundles and Slurm jobs all run this, through one code path.

pub mod ctest;
mod relocate;
mod sources;
mod tree;

pub use relocate::Alias;
pub use sources::SourceTree;
pub use tree::{FileNode, FileTree, Node};

use crate::config::{RunSpec, kernel::Launch};
use crate::toolkit::Libraries;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::sync::Arc;

/// All that a run needs. Each attempt gets a fresh directory with these files, and relative paths are inside that.
#[derive(Clone, Debug)]
pub struct Artifact {
    pub sources: Arc<FileTree>,
    /// What the build added, changed or removed.
    pub outputs: FileTree,
    /// The shared libraries that its programs load, other than its own and the machine's.
    pub libraries: Libraries,
    /// The folder that its sources come from. A run may not change it.
    pub top: PathBuf,
    pub spec: ArtifactSpec,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ArtifactSpec {
    /// The path that the directory had in the build, if its files may name that path.
    pub root: Option<PathBuf>,
    pub working_folder: PathBuf,
    pub action: Action,
    pub run: RunSpec,
    /// The programs that the build linked.
    pub executables: Vec<PathBuf>,
    /// The folders of the shared libraries that the project itself built.
    pub library_folders: Vec<PathBuf>,
    /// The variables that its build had.
    pub env: Vec<(String, String)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Program {
        file: PathBuf,
    },
    Kernel {
        file: PathBuf,
        launch: Launch,
    },
    /// The working folder is a CMake build tree.
    CTest {
        ctest: PathBuf,
        /// Some targets failed to build, so their tests cannot start.
        is_partial: bool,
    },
    Script(String),
}
