//! The output of a build, ready to run. Direct runs, bundles and Slurm jobs all run an `Artifact` through one code
//! path.

pub mod ctest;
mod relocate;
mod sources;
mod tree;

pub use relocate::ShortLink;
pub use sources::{SourceTree, copy_of};
pub use tree::{FileNode, FileTree, Node};

use crate::config::{RunSpec, kernel::Launch};
use crate::toolkit::{InstalledDependencies, Libraries};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::sync::Arc;

/// Everything that a run needs. Each attempt gets a fresh directory with these files, and relative paths start there.
#[derive(Clone, Debug)]
pub struct Artifact {
    pub sources: Arc<FileTree>,
    /// What the build added, changed or removed.
    pub outputs: FileTree,
    /// The shared libraries that its programs load, other than its own and the machine's.
    pub libraries: Libraries,
    /// The user's folder that the sources were copied from. A run may not change it.
    pub top: PathBuf,
    pub spec: ArtifactSpec,
}

/// How to run an artifact. A bundle stores this beside the files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ArtifactSpec {
    /// The path of the cell's directory during the build. None if the artifact's files cannot contain that path.
    pub root: Option<PathBuf>,
    pub working_folder: PathBuf,
    pub action: Action,
    pub run: RunSpec,
    /// The programs that the build linked.
    pub executables: Vec<PathBuf>,
    /// The folders of the shared libraries that the project itself built.
    pub library_folders: Vec<PathBuf>,
    /// The environment variables of the build.
    pub env: Vec<(String, String)>,
    /// Where the case's `packages` and `pip` were installed on the machine that built it.
    #[serde(default)]
    pub dependencies: InstalledDependencies,
    /// The names of the programs in `dependencies`.
    #[serde(default)]
    pub dependency_programs: Vec<String>,
}

/// What a run of an artifact starts.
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
    /// Tests that each run as a process of their own.
    Tests(Vec<TestCommand>),
    /// Runs pytest with these arguments.
    Pytest(Vec<String>),
}

/// The command of one test. Its paths are those that the build saw.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TestCommand {
    /// None for a cell's only program.
    pub name: Option<String>,
    pub argv: Vec<String>,
    pub env: Vec<(String, String)>,
    /// None means the artifact's working folder.
    pub working_folder: Option<PathBuf>,
    /// The project's own limit. `run.timeout` applies too.
    #[serde(default)]
    pub timeout: Option<std::time::Duration>,
    pub will_fail: bool,
    pub skip_status: Option<i32>,
    /// The test prints its results in the Test Anything Protocol.
    pub prints_tap: bool,
}
