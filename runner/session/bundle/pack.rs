//! Writing a bundle.

use super::manifest::{
    Digest, FORMAT, Manifest, StoredArtifact, StoredBuild, StoredCell, StoredLog, StoredNode, StoredTree,
};
use super::select::{FileSelection, WithheldFiles};
use super::{MANIFEST, WINDOW_LOG};
use crate::artifact::{Action, Artifact, FileNode, FileTree, Node, SourceTree};
use crate::build::Job;
use crate::config::Case;
use crate::cuda::Capability;
use crate::memo::Memo;
use crate::plan::SourceScan;
use crate::record::Log;
use crate::report::Results;
use crate::session::FinishedCell;
use crate::session::build_output::{BuildOutput, DriverPackage};
use crate::toolkit::{Command, Libraries, Provisioner, Workspace, conda, host, listed_by_ldd};
use crate::{binary, files, gpu};
use anyhow::{Context, Result};
use itertools::Itertools;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

const COMPRESSION_LEVEL: i32 = 9;
/// Where the bundled CMake is placed, relative to a cell's directory.
const CMAKE_FOLDER: &str = ".matrix/cmake";
/// The folders of a cell that are specific to the build machine, and are not packed.
const MACHINE_FOLDERS: [&str; 3] = ["cuda", "home", ".matrix"];

/// Collects built cells and their files, and writes them as a bundle.
pub struct Packer {
    /// The GPUs that cells are retargeted for.
    pub gpus: Vec<Capability>,
    /// Holds each distinct file under its digest, so that a cell's directory can be removed as soon as the cell is
    /// packed.
    staging: PathBuf,
    manifest: Mutex<Manifest>,
    /// The digests of the files that outlast a cell: sources, libraries and tools.
    persistent: Mutex<HashMap<PathBuf, Digest>>,
    /// For each case, the index of its sources in the manifest's trees.
    trees: Mutex<HashMap<String, usize>>,
    cmake: Memo<Arc<PortableCMake>>,
    cupti: Memo<()>,
}

/// A build whose files are in the bundle. Cells that differ only in their driver share one.
#[derive(Clone)]
pub struct PackedBuild {
    artifact: StoredArtifact,
    retargeted: Option<StoredBuild>,
}

/// conda-forge's CMake. Its paths are relative to its prefix.
struct PortableCMake {
    prefix: PathBuf,
    /// ctest and the libraries that it loads.
    ctest: Vec<PathBuf>,
    /// The folder that CMake calls its root.
    root: PathBuf,
}

impl PortableCMake {
    async fn provide(provisioner: &Provisioner) -> Result<Arc<Self>> {
        let prefix = provisioner.conda.provide(&conda::Request::tools(&conda::CMAKE_TOOLS)).await?.path;
        let listing =
            host::run(&Command::new(["ldd", "bin/ctest"], &prefix).with_env(provisioner.workspace.env())).await?;
        let libraries = listed_by_ldd(&listing.stdout).into_iter().filter(|(_, path)| path.starts_with(&prefix));
        let root = files::matching(&prefix, "share/cmake-*")?
            .pop()
            .context("CMake has no modules")?
            .strip_prefix(&prefix)?
            .to_owned();
        // ctest refuses to start without this one of its modules.
        let own = [root.join("Modules/CMake.cmake"), "bin/ctest".into()];
        let ctest = libraries.map(|(name, _)| Path::new("lib").join(name)).chain(own).collect();
        Ok(Arc::new(Self { prefix, ctest, root }))
    }
}

fn is_needed_by_ctest(path: &Path) -> bool {
    let is_intermediate =
        path.extension().is_some_and(|extension| ["a", "ninja"].iter().any(|known| extension == *known));
    !path.starts_with("build") || !(is_intermediate || path.iter().any(|name| name == "CMakeFiles" || name == ".cmake"))
}

impl Packer {
    pub fn new(workspace: &Workspace, gpus: Vec<Capability>) -> Result<Self> {
        let (manifest, persistent, trees, cmake, cupti) = Default::default();
        Ok(Self { gpus, staging: workspace.folder()?, manifest, persistent, trees, cmake, cupti })
    }

    fn stage_bytes(&self, bytes: &[u8]) -> Result<Digest> {
        let digest = files::digest_of_bytes(bytes);
        if !self.staging.join(&digest).exists() {
            files::write_atomically(&self.staging.join(&digest), bytes)?;
        }
        Ok(digest)
    }

    /// Stages a file that outlasts a cell, once for each path. A library is stored without its debug information.
    fn stage_persistent(&self, path: &Path, is_library: bool) -> Result<Digest> {
        if let Some(digest) = self.persistent.lock().unwrap().get(path) {
            return Ok(digest.clone());
        }
        let bytes = binary::map(path)?;
        let stripped = if is_library { binary::without_debug_info(&bytes) } else { None };
        let digest = self.stage_bytes(stripped.as_deref().unwrap_or(&bytes))?;
        self.persistent.lock().unwrap().insert(path.to_owned(), digest.clone());
        Ok(digest)
    }

    fn stored_file(file: &FileNode, digest: Digest) -> StoredNode {
        StoredNode::File { digest, executable: file.executable, modified: file.modified }
    }

    fn stored_log(&self, log: &Log) -> StoredLog {
        match log {
            Log::File(path) if let Ok(digest) = binary::map(path).and_then(|bytes| self.stage_bytes(&bytes)) => {
                StoredLog::File(digest)
            }
            _ => StoredLog::Text(log.text().into_owned()),
        }
    }

    /// If `strip_debug_info` is set, the libraries are stored without their debug information.
    fn stored_libraries(&self, libraries: &Libraries, strip_debug_info: bool) -> Result<BTreeMap<String, Digest>> {
        let store = |(name, path): (&String, &PathBuf)| {
            Ok((name.clone(), self.stage_persistent(&fs_err::canonicalize(path)?, strip_debug_info)?))
        };
        libraries.iter().map(store).collect()
    }

    fn stored_cell(&self, cell: &FinishedCell) -> StoredCell {
        let (log, compiler_log) = (self.stored_log(&cell.log.snapshot()), self.stored_log(&cell.compiler_log));
        StoredCell {
            meta: cell.meta.clone(),
            cuda: cell.record.cuda,
            build: cell.record.build.clone(),
            log,
            compiler_log,
            artifact: None,
            retargeted: None,
        }
    }

    pub fn add_without_artifact(&self, cell: &FinishedCell) {
        let stored = self.stored_cell(cell);
        self.manifest.lock().unwrap().cells.push(stored);
    }

    /// Packs the files that the case's cells were given, once for all of them.
    fn add_sources(&self, case: &Case, scan: &SourceScan, files: &FileTree, top: &Path) -> Result<usize> {
        let mut known = self.trees.lock().unwrap();
        let key = files::digest(&(&case.name, files.0.len()));
        if let Some(index) = known.get(&key) {
            return Ok(*index);
        }
        let original = |place: &Path| SourceTree::original_of(top, place).unwrap_or_default();
        let candidates = files.0.keys().map(|place| original(place)).collect();
        let selection = FileSelection::new(case, scan, top, candidates);
        let mut tree = StoredTree::new();
        let is_in_git = |place: &Path| place.parent().is_some_and(|parent| parent.iter().any(|name| name == ".git"));
        for (place, node) in files.0.iter().filter(|(place, _)| place.to_str().is_some() && !is_in_git(place)) {
            let stored = match node {
                // Files outside the project are left out completely, including their names.
                Node::Shared { .. } if !original(place).starts_with(top) => continue,
                Node::Folder if !place.ends_with(".git") => StoredNode::Folder,
                Node::Link(destination) => StoredNode::Link(destination.clone()),
                Node::File(file) if selection.includes(&original(place), &file.source, top) => {
                    Self::stored_file(file, self.stage_persistent(&file.source, false)?)
                }
                _ => StoredNode::Withheld,
            };
            tree.insert(place.clone(), stored);
        }
        let mut manifest = self.manifest.lock().unwrap();
        manifest.trees.push(tree);
        Ok(*known.entry(key).or_insert(manifest.trees.len() - 1))
    }

    /// `sources` is the index of the artifact's sources in the manifest's trees.
    fn add_outputs(&self, artifact: &Artifact, sources: usize) -> Result<StoredTree> {
        let withheld = WithheldFiles::new(&artifact.sources, &self.manifest.lock().unwrap().trees[sources]);
        let is_ctest = matches!(artifact.spec.action, Action::CTest { .. });
        let is_packed = |path: &Path| {
            let is_machine_specific =
                MACHINE_FOLDERS.iter().any(|folder| path.starts_with(folder)) || path.iter().any(|name| name == ".git");
            !is_machine_specific && path.to_str().is_some() && (!is_ctest || is_needed_by_ctest(path))
        };
        let mut tree = StoredTree::new();
        for (path, node) in artifact.outputs.0.iter().filter(|(path, _)| is_packed(path)) {
            let stored = match node {
                Node::Folder => StoredNode::Folder,
                Node::Link(destination) => StoredNode::Link(destination.clone()),
                Node::File(file) if withheld.found_in(path, &file.source) => StoredNode::Withheld,
                Node::File(file) => Self::stored_file(file, self.stage_bytes(&binary::map(&file.source)?)?),
                _ => StoredNode::Removed,
            };
            tree.insert(path.clone(), stored);
        }
        Ok(tree)
    }

    /// Adds ctest. If the tests call CMake itself, they are pointed to a copy of that too.
    fn add_cmake(&self, cmake: &PortableCMake, artifact: &Artifact, outputs: &mut StoredTree) -> Result<()> {
        let cache = artifact.outputs.files().find(|(path, _)| *path == Path::new("build/CMakeCache.txt"));
        let cache = cache.map(|(_, file)| files::read_lossy(&file.source)).unwrap_or_default();
        let setting = |name: &str| cache.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(":INTERNAL="));
        let folder = artifact.spec.root.as_deref().unwrap_or(Path::new("")).join(CMAKE_FOLDER);
        let moves = [
            ("CMAKE_COMMAND", Path::new("bin/cmake")),
            ("CMAKE_CTEST_COMMAND", Path::new("bin/ctest")),
            ("CMAKE_ROOT", &cmake.root),
        ];
        let moves = moves
            .iter()
            .filter_map(|(name, part)| Some((setting(name)?, files::path_string(&folder.join(part)))))
            .collect_vec();

        let mut parts = cmake.ctest.clone();
        let is_read_by_ctest =
            |path: &Path| path.ends_with("CTestTestfile.cmake") || path.to_string_lossy().ends_with("_include.cmake");
        for (path, file) in artifact.outputs.files().filter(|(path, _)| is_read_by_ctest(path)) {
            let text = files::read_lossy(&file.source);
            // Each test's backtrace names CMake's modules, and nothing opens those.
            let is_used = |old: &str| {
                text.lines()
                    .any(|line| line.split("_BACKTRACE_TRIPLES").next().is_some_and(|start| start.contains(old)))
            };
            if !moves.iter().any(|(old, _)| is_used(old)) {
                continue;
            }
            let moved = moves.iter().fold(text.clone(), |text, (old, new)| text.replace(old, new));
            outputs.insert(path.to_owned(), Self::stored_file(file, self.stage_bytes(moved.as_bytes())?));
            if parts.len() == cmake.ctest.len() {
                let modules = files::matching(&cmake.prefix.join(&cmake.root), "Modules/**/*.cmake")?;
                parts.extend(modules.iter().filter_map(|path| Some(path.strip_prefix(&cmake.prefix).ok()?.to_owned())));
                parts.push("bin/cmake".into());
            }
        }
        for part in parts {
            let file = FileNode::of(&cmake.prefix.join(&part))?;
            outputs.insert(
                Path::new(CMAKE_FOLDER).join(part),
                Self::stored_file(&file, self.stage_persistent(&file.source, true)?),
            );
        }
        Ok(())
    }

    fn add_artifact(
        &self,
        artifact: &Artifact,
        case: &Case,
        scan: &SourceScan,
        cmake: Option<&PortableCMake>,
    ) -> Result<StoredArtifact> {
        let sources = self.add_sources(case, scan, &artifact.sources, &artifact.top)?;
        let mut outputs = self.add_outputs(artifact, sources)?;
        let mut spec = artifact.spec.clone();
        if let (Action::CTest { ctest, .. }, Some(cmake)) = (&mut spec.action, cmake) {
            self.add_cmake(cmake, artifact, &mut outputs)?;
            *ctest = Path::new(CMAKE_FOLDER).join("bin/ctest");
        }
        let root = spec.root.as_deref().map(files::path_string);
        spec.env.retain(|(name, value)| {
            !value.contains('/') || (name != "PATH" && root.as_ref().is_some_and(|root| value.starts_with(root)))
        });
        Ok(StoredArtifact { sources, outputs, libraries: self.stored_libraries(&artifact.libraries, true)?, spec })
    }

    /// Packs the files of a build, and those of its retargeted build.
    pub async fn add_build(
        self: &Arc<Self>,
        built: &BuildOutput,
        retargeted: Option<BuildOutput>,
        job: &Job,
        provisioner: &Provisioner,
    ) -> Result<PackedBuild> {
        let artifact = built.artifact.clone().context("it has nothing to run")?;
        let mut cmake = None;
        if matches!(artifact.spec.action, Action::CTest { .. }) {
            cmake = Some(self.cmake.get("", PortableCMake::provide(provisioner)).await?);
        }
        let add_cupti = async {
            let path = gpu::cupti::provide(provisioner, &job.toolkit, None).await;
            self.manifest.lock().unwrap().cupti = path.map(|path| self.stage_persistent(&path, true)).transpose()?;
            Ok(())
        };
        if !matches!(artifact.spec.action, Action::Kernel { .. }) {
            self.cupti.get("", add_cupti).await?;
        }
        let (packer, case, scan) = (self.clone(), job.cell.case.clone(), job.scan.clone());
        files::blocking(move || {
            let pack = |artifact: &Arc<Artifact>| packer.add_artifact(artifact, &case, &scan, cmake.as_deref());
            let store = |build: BuildOutput| -> Result<StoredBuild> {
                let artifact = build.artifact.as_ref().map(pack).transpose()?;
                Ok(StoredBuild { build: build.record, log: packer.stored_log(&build.log), artifact })
            };
            Ok(PackedBuild { artifact: pack(&artifact)?, retargeted: retargeted.map(store).transpose()? })
        })
        .await
    }

    /// Adds a cell that runs a packed build, with the driver package that it needs.
    pub async fn add_cell(
        self: &Arc<Self>,
        cell: &FinishedCell,
        build: PackedBuild,
        driver: Option<DriverPackage>,
    ) -> Result<()> {
        let stored =
            StoredCell { artifact: Some(build.artifact), retargeted: build.retargeted, ..self.stored_cell(cell) };
        let (packer, driver) = (self.clone(), cell.meta.driver_branch().zip(driver));
        files::blocking(move || {
            if let Some((branch, package)) = driver {
                let package = match package {
                    Ok(libraries) => Ok(packer.stored_libraries(&libraries, false)?),
                    Err(why) => Err(why),
                };
                packer.manifest.lock().unwrap().drivers.insert(branch, package);
            }
            packer.manifest.lock().unwrap().cells.push(stored);
            Ok(())
        })
        .await
    }

    /// Returns the bundle's size.
    pub fn write(&self, path: &Path, results: Results, diagnoses: Option<(String, Option<String>)>) -> Result<u64> {
        let mut manifest =
            Manifest { format: FORMAT, results, diagnoses, ..std::mem::take(&mut *self.manifest.lock().unwrap()) };
        // This puts a toolkit's programs side by side, where they compress best.
        manifest.cells.sort_by_key(|cell| (cell.meta.order.1, cell.meta.order));
        files::StagedFile::new(path, |sink| self.archive(&manifest, sink))?.publish()?;
        Ok(fs_err::metadata(path)?.len())
    }

    fn archive(&self, manifest: &Manifest, sink: impl std::io::Write) -> Result<()> {
        let mut encoder = zstd::Encoder::new(sink, COMPRESSION_LEVEL)?;
        encoder.long_distance_matching(true)?;
        encoder.window_log(WINDOW_LOG)?;
        encoder.include_checksum(true)?;
        let mut archive = tar::Builder::new(encoder);
        let mut append = |name: &str, bytes: &[u8]| {
            let mut header = tar::Header::new_gnu();
            header.set_size(bytes.len() as u64);
            header.set_mode(0o644);
            archive.append_data(&mut header, name, bytes)
        };
        append(MANIFEST, &serde_json::to_vec(manifest)?)?;
        for digest in manifest.digests().into_iter().unique() {
            append(digest, &binary::map(&self.staging.join(digest))?)?;
        }
        archive.into_inner()?.finish()?;
        Ok(())
    }
}
