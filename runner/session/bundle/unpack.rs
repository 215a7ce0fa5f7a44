//! Opening a bundle. All of it is checked before any of it runs.

use super::manifest::{FORMAT, Manifest, StoredArtifact, StoredCell, StoredLog, StoredNode, StoredTree};
use super::migrate::OldManifest;
use super::{MANIFEST, WINDOW_LOG};
use crate::artifact::{Action, Artifact, FileNode, FileTree, Node};
use crate::diagnose::Catalogue;
use crate::files;
use crate::record::{BuildRecord, Log};
use crate::report::Results;
use crate::session::FinishedCell;
use crate::session::build_output::{BuildOutput, DriverPackage};
use crate::toolkit::{Libraries, Workspace};
use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

const MAX_MANIFEST_BYTES: u64 = 2 << 30;
const DAMAGED: &str = "it is damaged, truncated or not a bundle";

/// A bundle that has been checked and extracted.
pub struct UnpackedBundle {
    pub results: Results,
    pub catalogue: Catalogue,
    pub cells: Vec<UnpackedCell>,
    pub cupti: Option<PathBuf>,
}

/// A cell from a bundle, which has been built and not yet run.
pub struct UnpackedCell {
    pub cell: FinishedCell,
    pub built: BuildOutput,
    pub retargeted: Option<BuildOutput>,
    pub driver: Option<DriverPackage>,
}

fn check_inside(path: &Path) -> Result<()> {
    ensure!(
        path.components().all(|part| matches!(part, Component::Normal(_))),
        "the path {} points outside the bundle",
        path.display()
    );
    Ok(())
}

/// Checks that extracting the tree would write nothing outside its folder.
pub(super) fn check_paths(tree: &StoredTree) -> Result<()> {
    for path in tree.keys() {
        check_inside(path)?;
        let is_link = |above: &Path| matches!(tree.get(above), Some(StoredNode::Link(_) | StoredNode::Withheld));
        ensure!(!path.ancestors().skip(1).any(is_link), "the path {} leads through a link", path.display());
    }
    Ok(())
}

/// Removes an earlier bundle, and refuses any other file.
pub fn remove(path: &Path) -> Result<()> {
    files::ensure_regular(path)?;
    let mut start = [0; MANIFEST.len()];
    let is_ours =
        zstd::Decoder::new(fs_err::File::open(path)?)?.read_exact(&mut start).is_ok() && start == MANIFEST.as_bytes();
    ensure!(
        is_ours || fs_err::metadata(path)?.len() == 0,
        "{} already exists and is not a bundle\nhint: choose another name",
        path.display()
    );
    Ok(fs_err::remove_file(path)?)
}

pub fn unpack(path: &Path, workspace: &Workspace) -> Result<UnpackedBundle> {
    let file = fs_err::File::open(path)?;
    open(file, workspace).with_context(|| format!("can't use the bundle {}", path.display()))
}

fn read_manifest(text: &[u8]) -> Result<Manifest> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format: u32,
    }
    match serde_json::from_slice::<Versioned>(text).context(DAMAGED)?.format {
        3..=FORMAT => serde_json::from_slice(text).context(DAMAGED),
        1 | 2 => serde_json::from_slice::<OldManifest>(text).context(DAMAGED)?.migrate(),
        newer => {
            bail!("it has format {newer}, and this matrix reads up to {FORMAT}\nhint: upgrade matrix on this machine")
        }
    }
}

fn open(file: fs_err::File, workspace: &Workspace) -> Result<UnpackedBundle> {
    let store = workspace.folder()?;
    let mut decoder = zstd::Decoder::new(file)?;
    decoder.window_log_max(WINDOW_LOG)?;
    let mut archive = tar::Archive::new(decoder);
    let mut entries = archive.entries()?;
    let first = entries.next().context(DAMAGED)?.context(DAMAGED)?;
    ensure!(first.path()? == Path::new(MANIFEST), DAMAGED);
    let mut text = Vec::new();
    first.take(MAX_MANIFEST_BYTES).read_to_end(&mut text).context(DAMAGED)?;
    let manifest = read_manifest(&text)?;

    let stored =
        |digest: &str| digest.chars().all(|c| c.is_ascii_hexdigit()).then(|| store.join(digest)).context(DAMAGED);
    for entry in entries {
        let mut entry = entry.context(DAMAGED)?;
        let digest = files::path_string(&entry.path()?);
        std::io::copy(&mut entry, &mut fs_err::File::create(stored(&digest)?)?).context(DAMAGED)?;
        ensure!(files::digest_of_file(&stored(&digest)?)? == digest, DAMAGED);
    }
    // The checksum, which covers the manifest too, is at the very end.
    std::io::copy(&mut archive.into_inner(), &mut std::io::sink()).context(DAMAGED)?;

    for digest in manifest.digests() {
        ensure!(stored(digest)?.is_file(), DAMAGED);
    }

    let extracted = ExtractedFiles { store, workspace, stored_trees: &manifest.trees };
    let trees: Vec<Arc<FileTree>> =
        manifest.trees.iter().map(|tree| extracted.tree(tree).map(Arc::new)).try_collect()?;
    let mut drivers = BTreeMap::new();
    for (branch, package) in manifest.drivers {
        ensure!(
            package.as_ref().ok().is_none_or(|libraries| libraries.contains_key(crate::gpu::compat::DRIVER)),
            DAMAGED
        );
        drivers.insert(
            branch,
            match package {
                Ok(libraries) => Ok(extracted.libraries(libraries)?),
                Err(why) => Err(why),
            },
        );
    }
    let cells = manifest.cells.into_iter().map(|cell| extracted.cell(cell, &trees, &drivers)).try_collect()?;
    let (text, profile) = manifest.diagnoses.unwrap_or_default();
    let catalogue = crate::config::catalogue_of(&text, profile.as_deref())?;
    // The monitor recognizes CUPTI by its file name, so this copy is given the usual name.
    let cupti = manifest
        .cupti
        .map(|digest| workspace.library_folder(&[(CUPTI.to_owned(), extracted.store.join(digest))].into()));
    Ok(UnpackedBundle {
        results: manifest.results,
        catalogue,
        cells,
        cupti: cupti.transpose()?.map(|folder| folder.join(CUPTI)),
    })
}

const CUPTI: &str = "libcupti.so";

/// The archive's files, checked and on disk.
struct ExtractedFiles<'a> {
    store: PathBuf,
    workspace: &'a Workspace,
    stored_trees: &'a [StoredTree],
}

impl ExtractedFiles<'_> {
    fn tree(&self, stored: &StoredTree) -> Result<FileTree> {
        check_paths(stored)?;
        let node = |node: &StoredNode| match node {
            StoredNode::Folder => Node::Folder,
            &StoredNode::File { ref digest, executable, modified } => {
                Node::File(FileNode { source: self.store.join(digest), executable, modified })
            }
            StoredNode::Link(destination) => Node::Link(destination.clone()),
            StoredNode::Withheld => Node::Withheld,
            StoredNode::Removed => Node::Removed,
        };
        Ok(FileTree(stored.iter().map(|(path, stored)| (path.clone(), node(stored))).collect()))
    }

    fn log(&self, stored: StoredLog) -> Log {
        match stored {
            StoredLog::Text(text) => Log::Text(text),
            StoredLog::File(digest) => Log::File(self.store.join(digest)),
        }
    }

    fn libraries(&self, stored: BTreeMap<String, String>) -> Result<Libraries> {
        ensure!(stored.keys().all(|name| !name.contains('/')), "a library's name points outside the bundle");
        Ok(stored.into_iter().map(|(name, digest)| (name, self.store.join(digest))).collect())
    }

    fn artifact(&self, stored: StoredArtifact, trees: &[Arc<FileTree>]) -> Result<Artifact> {
        let StoredArtifact { sources, outputs, libraries, spec } = stored;
        ensure!(
            spec.dependency_programs.iter().all(|name| !name.contains('/')),
            "a program's name points outside the bundle"
        );
        let file = match &spec.action {
            Action::Program { file } | Action::Kernel { file, .. } | Action::CTest { ctest: file, .. } => Some(file),
            Action::Script(_) | Action::Tests(_) | Action::Pytest(_) => None,
        };
        file.into_iter().chain([&spec.working_folder]).try_for_each(|path| check_inside(path))?;
        let stored_sources = self.stored_trees.get(sources).context(DAMAGED)?;
        for path in outputs.keys().chain([&spec.working_folder]) {
            let is_link = |above: &Path| {
                matches!(
                    outputs.get(above).or(stored_sources.get(above)),
                    Some(StoredNode::Link(_) | StoredNode::Withheld)
                )
            };
            ensure!(!path.ancestors().skip(1).any(is_link), "the path {} leads through a link", path.display());
        }
        Ok(Artifact {
            sources: trees[sources].clone(),
            outputs: self.tree(&outputs)?,
            libraries: self.libraries(libraries)?,
            top: self.store.clone(),
            spec,
        })
    }

    fn cell(
        &self,
        stored: StoredCell,
        trees: &[Arc<FileTree>],
        drivers: &BTreeMap<u32, DriverPackage>,
    ) -> Result<UnpackedCell> {
        let built = |record: BuildRecord, log: StoredLog, artifact: Option<StoredArtifact>| -> Result<BuildOutput> {
            let artifact = artifact.map(|artifact| self.artifact(artifact, trees).map(Arc::new)).transpose()?;
            Ok(BuildOutput { record, log: self.log(log), compiler_log: Log::default(), artifact })
        };
        let retargeted =
            stored.retargeted.map(|second| built(second.build, second.log, second.artifact)).transpose()?;
        let built = BuildOutput {
            compiler_log: self.log(stored.compiler_log),
            ..built(stored.build, stored.log, stored.artifact)?
        };
        let driver = stored
            .meta
            .driver_branch()
            .map(|branch| drivers.get(&branch).cloned().unwrap_or(Err("its bundle lacks the driver".into())));
        Ok(UnpackedCell { cell: built.cell(stored.meta, stored.cuda, self.workspace), built, retargeted, driver })
    }
}
