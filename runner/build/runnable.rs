//! What a build hands to the GPU's host.

use crate::config::{RunSpec, kernel::Launch};
use crate::cuda::{Version, load::Module};
use crate::toolkit::Libraries;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Runnable {
    /// Holds what was built.
    pub folder: PathBuf,
    /// The case's folder, with the files that the program may read.
    pub sources: PathBuf,
    /// The program reads from above its folder, so it can't be given a private one.
    pub runs_in_place: bool,
    pub action: Action,
    pub run: RunSpec,
    pub cuda: Version,
    /// Its own device code.
    pub modules: Vec<Module>,
    pub libraries: Libraries,
    /// Folders of shared libraries that the project itself built.
    pub library_folders: Vec<PathBuf>,
    /// The variables that its build had.
    pub env: Vec<(String, String)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    Program {
        file: String,
    },
    Kernel {
        file: String,
        launch: Launch,
    },
    /// `folder` is a CMake build tree.
    CTest {
        ctest: PathBuf,
        calls: Vec<CTestCall>,
    },
    /// `folder` is the project's private copy.
    Script(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CTestCall {
    pub tests: Vec<String>,
    /// The arguments that have ctest run these.
    pub selection: Vec<String>,
    /// One of them is meant to fail, so what the driver says is no news.
    pub will_fail: bool,
}
