//! manifest.json, as it is stored. tests/formats has a sample of each format, which must always open.

use crate::artifact::ArtifactSpec;
use crate::cuda::Version;
use crate::record::BuildRecord;
use crate::report::Results;
use crate::session::CellMeta;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

/// The current format. Format 3 only lacks some fields, so the same types read it.
pub const FORMAT: u32 = 4;

/// The name of a file in the archive.
pub type Digest = String;

/// The index of a bundle. It refers to the archive's files by their digests.
#[derive(Default, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    /// The results of the build, without their cells.
    pub results: Results,
    /// The text of a matrix.yaml that has its own diagnoses, and the profile.
    pub diagnoses: Option<(String, Option<String>)>,
    pub cells: Vec<StoredCell>,
    /// The trees of sources and tools, which cells share.
    pub trees: Vec<StoredTree>,
    pub cupti: Option<Digest>,
    /// The libraries of each forward-compatibility package by its branch, or why there are none.
    #[serde(default)]
    pub drivers: BTreeMap<u32, Result<BTreeMap<String, Digest>, String>>,
}

#[derive(Serialize, Deserialize)]
pub struct StoredCell {
    pub meta: CellMeta,
    pub cuda: Option<Version>,
    pub build: BuildRecord,
    pub log: StoredLog,
    pub compiler_log: StoredLog,
    pub artifact: Option<StoredArtifact>,
    #[serde(default)]
    pub retargeted: Option<StoredBuild>,
}

/// A cell's retargeted build, for newer GPUs.
#[derive(Clone, Serialize, Deserialize)]
pub struct StoredBuild {
    pub build: BuildRecord,
    pub log: StoredLog,
    pub artifact: Option<StoredArtifact>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StoredLog {
    Text(String),
    File(Digest),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StoredArtifact {
    /// An index into the manifest's trees.
    pub sources: usize,
    pub outputs: StoredTree,
    /// The shared libraries, by the name that the dynamic loader looks for.
    pub libraries: BTreeMap<String, Digest>,
    pub spec: ArtifactSpec,
}

pub type StoredTree = BTreeMap<PathBuf, StoredNode>;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StoredNode {
    Folder,
    File { digest: Digest, executable: bool, modified: SystemTime },
    Link(PathBuf),
    Withheld,
    Removed,
}

impl Manifest {
    /// The digests of the files that the manifest refers to, in the order of its cells.
    pub fn digests(&self) -> Vec<&Digest> {
        let artifacts = || {
            self.cells
                .iter()
                .flat_map(|cell| cell.artifact.iter().chain(cell.retargeted.iter().flat_map(|second| &second.artifact)))
        };
        let nodes = artifacts().map(|artifact| &artifact.outputs).chain(&self.trees).flat_map(StoredTree::values);
        let files =
            nodes.filter_map(|node| if let StoredNode::File { digest, .. } = node { Some(digest) } else { None });
        let logs = self.cells.iter().flat_map(|cell| {
            [&cell.log, &cell.compiler_log].into_iter().chain(cell.retargeted.iter().map(|second| &second.log))
        });
        let logs = logs.filter_map(|log| if let StoredLog::File(digest) = log { Some(digest) } else { None });
        let libraries = artifacts().flat_map(|artifact| artifact.libraries.values());
        let drivers = self.drivers.values().flatten().flat_map(BTreeMap::values);
        files.chain(libraries).chain(drivers).chain(&self.cupti).chain(logs).collect()
    }
}
