//! Bundles: built cells on their way to a GPU host that has no toolkit.
//!
//! A bundle is a tar file in one zstd frame. It holds `manifest.json`, then each distinct file once, named by its digest.

mod migrate;
mod pack;
mod unpack;

pub use pack::Packer;
pub use unpack::{Unpacked, remove, unpack};

use super::Heading;
use crate::build::Runnable;
use crate::record::Journal;
use crate::report::Results;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;

const FORMAT: u32 = 2;
const MANIFEST: &str = "manifest.json";
/// Programs of one toolkit are mostly the same runtime, which a window this wide finds again.
const WINDOW_LOG: u32 = 27;

#[derive(Default, Serialize, Deserialize)]
struct Manifest {
    format: u32,
    /// Without cells.
    results: Results,
    /// The text of a matrix.yaml that has its own diagnoses, and the profile.
    diagnoses: Option<(String, Option<String>)>,
    cells: Vec<Packed>,
    /// Every path in a runnable is relative to the top of this.
    tree: BTreeMap<PathBuf, Node>,
}

#[derive(Serialize, Deserialize)]
pub struct Packed {
    pub heading: Heading,
    pub journal: Journal,
    pub runnable: Option<Runnable>,
}

#[derive(Clone, Serialize, Deserialize)]
enum Node {
    Folder,
    /// With its time, which make goes by. In a `relocatable` one, `TOP` stands for where the tree is.
    File {
        digest: String,
        executable: bool,
        modified: std::time::SystemTime,
        relocatable: bool,
    },
    Link(PathBuf),
}

const TOP: &str = "@MATRIX_BUNDLE@";
