//! Converts manifests of formats 1 and 2 to the current format.

use super::manifest::{FORMAT, Manifest, StoredArtifact, StoredCell, StoredLog, StoredNode, StoredTree};
use crate::artifact::{Action, ArtifactSpec};
use crate::config::{Pattern, RunSpec, kernel::Launch};
use crate::cuda::forecast::Prediction;
use crate::cuda::load::Module;
use crate::cuda::{Stage, Version};
use crate::judge::Expectation;
use crate::record::{
    BuildRecord, CellKey, FailedCommand, Mismatch, Outcome, ProcessEnd, PtxasFailure, Resources, RunRules, Step,
};
use crate::report::Results;
use crate::session::CellMeta;
use anyhow::{Context, Result};
use indexmap::IndexMap;
use itertools::Itertools;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// In these formats, CTest's files have this in place of the path at which the bundle is unpacked.
const ROOT_PLACEHOLDER: &str = "@MATRIX_BUNDLE@";
const NO_KERNELS_NOTE: &str = "the build left no kernels";

#[derive(Deserialize)]
pub struct OldManifest {
    results: Results,
    diagnoses: Option<(String, Option<String>)>,
    cells: Vec<OldCell>,
    tree: BTreeMap<PathBuf, OldNode>,
}

#[derive(Deserialize)]
enum OldNode {
    Folder,
    File { digest: String, executable: bool, modified: SystemTime },
    Link(PathBuf),
}

#[derive(Deserialize)]
struct OldCell {
    heading: OldMeta,
    journal: OldRecord,
    runnable: Option<OldArtifact>,
}

#[derive(Deserialize)]
struct OldMeta {
    order: (usize, usize, usize),
    blank: OldKey,
    cuda: Option<Version>,
    expectation: Option<Expectation>,
    compare: Option<f64>,
}

#[derive(Deserialize)]
struct OldKey {
    #[serde(flatten)]
    key: CellKey,
    #[serde(default)]
    rerun: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OldRecord {
    steps: Vec<Step>,
    log: String,
    notes: Vec<String>,
    tests: Vec<OldTest>,
    stop: Option<OldStop>,
    /// Not in format 1.
    is_linked: Option<bool>,
    predicted: Option<Prediction>,
    resources: Vec<Resources>,
    ptx_objection: Option<(String, String)>,
}

#[derive(Deserialize)]
struct OldTest {
    name: String,
}

#[derive(Deserialize)]
struct OldStop {
    outcome: Outcome,
    stage: Option<Stage>,
    reason: Option<String>,
}

#[derive(Deserialize)]
struct OldArtifact {
    folder: PathBuf,
    sources: PathBuf,
    action: OldAction,
    run: OldRun,
    modules: Vec<Module>,
    libraries: BTreeMap<String, PathBuf>,
    library_folders: Vec<PathBuf>,
    env: Vec<(String, String)>,
}

#[derive(Deserialize)]
enum OldAction {
    Program {
        file: String,
    },
    Kernel {
        file: String,
        launch: Launch,
    },
    /// Format 1 has no `calls`, and keeps its filters in the arguments.
    CTest {
        ctest: PathBuf,
        #[serde(default)]
        calls: Vec<OldCall>,
    },
    Script(String),
}

#[derive(Deserialize)]
struct OldCall {
    /// `-I`, then `0,0,0,` and the tests' numbers.
    selection: Vec<String>,
}

#[derive(Deserialize)]
struct OldRun {
    args: Vec<String>,
    env: IndexMap<String, String>,
    timeout: Duration,
    stdout: Option<Pattern>,
    exclusive: bool,
    allow_failed_launches: bool,
}

impl OldManifest {
    pub fn migrate(self) -> Result<Manifest> {
        let convert = |(path, node)| match node {
            OldNode::Folder => (path, StoredNode::Folder),
            OldNode::File { digest, executable, modified } => (path, StoredNode::File { digest, executable, modified }),
            OldNode::Link(destination) => (path, StoredNode::Link(destination)),
        };
        let tree: StoredTree = self.tree.into_iter().map(convert).collect();
        super::unpack::check_paths(&tree)?;
        let cells = self.cells.into_iter().map(|cell| cell.migrate(&tree)).try_collect()?;
        Ok(Manifest {
            format: FORMAT,
            results: self.results,
            diagnoses: self.diagnoses,
            cells,
            trees: vec![StoredTree::new()],
            cupti: None,
            drivers: Default::default(),
        })
    }
}

impl OldCell {
    fn migrate(self, tree: &StoredTree) -> Result<StoredCell> {
        let OldMeta { order, blank, cuda, expectation, compare } = self.heading;
        let mut old = self.journal;
        let log = StoredLog::Text(std::mem::take(&mut old.log));
        let modules = self.runnable.as_ref().map(|artifact| artifact.modules.clone()).unwrap_or_default();
        Ok(StoredCell {
            meta: CellMeta { order, key: blank.key, expectation, compare, rerun: blank.rerun },
            cuda,
            build: BuildRecord { modules, ..old.migrate() },
            log,
            compiler_log: StoredLog::Text(String::new()),
            artifact: self.runnable.map(|artifact| artifact.migrate(tree)).transpose()?,
            retargeted: None,
        })
    }
}

impl OldRecord {
    fn migrate(self) -> BuildRecord {
        let is_project_build =
            |step: &Step| ["cmake --build ", "/bin/sh "].iter().any(|start| step.command.starts_with(start));
        let is_linked = self
            .is_linked
            .unwrap_or_else(|| self.steps.last().is_some_and(|step| step.exit == Some(0) && is_project_build(step)));
        let last_done = self.steps.iter().filter(|step| step.exit == Some(0)).map(|step| step.stage).max();
        let last_status = self.steps.last().and_then(|step| step.exit).unwrap_or(1);
        let mut record = BuildRecord {
            completed: last_done.max(is_linked.then_some(Stage::Link)),
            // These formats did not record compiler calls. If a project may have compiled no CUDA code, it has a note
            // that says so.
            compiled_cuda: true,
            steps: self.steps,
            tests: self.tests.into_iter().map(|test| test.name).collect(),
            predicted: self.predicted,
            resources: self.resources,
            ptx_objection: self.ptx_objection.map(|(target, output)| PtxasFailure { target, output }),
            notes: self.notes,
            ..BuildRecord::default()
        };
        for note in record.notes.iter_mut().filter(|note| note.starts_with(NO_KERNELS_NOTE)) {
            *note = format!("{NO_KERNELS_NOTE}, and its bundle is too old to show whether it compiled any CUDA code");
        }
        let Some(OldStop { outcome, stage, reason }) = self.stop else { return record };
        let stage = stage.unwrap_or(Stage::Compile);
        match (outcome, reason) {
            (Outcome::Failed, Some(description)) => record.mismatch = Some(Mismatch { stage, description }),
            (Outcome::Failed, None) => {
                record.failure = Some(FailedCommand { stage, end: ProcessEnd::Exit(last_status) })
            }
            (Outcome::Unsupported, reason) => record.refusal = reason.or(Some(String::new())),
            (Outcome::Unavailable, reason) => record.missing = Some(reason.unwrap_or_default()),
            (_, reason) => record.machine_fault = Some(reason.unwrap_or_default()),
        }
        record
    }
}

impl OldArtifact {
    fn migrate(self, tree: &StoredTree) -> Result<StoredArtifact> {
        let OldRun { mut args, env, timeout, stdout, exclusive, allow_failed_launches } = self.run;
        let (folder, all_sources) = (&self.folder, self.sources.parent().unwrap_or(&self.sources));
        let (action, working_folder) = match self.action {
            OldAction::Program { file } => (Action::Program { file: folder.join(file) }, &self.sources),
            OldAction::Kernel { file, launch } => (Action::Kernel { file: folder.join(file), launch }, folder),
            OldAction::Script(script) => (Action::Script(script), folder),
            OldAction::CTest { ctest, calls } => {
                let numbers = calls.iter().filter_map(|call| call.selection.get(1)?.strip_prefix("0,0,0,")).join(",");
                if !numbers.is_empty() {
                    args.extend(["-I", &format!("0,0,0,{numbers}"), "-FA", ".*"].map(String::from));
                }
                (Action::CTest { ctest, is_partial: false }, folder)
            }
        };
        let tools = matches!(action, Action::CTest { .. }).then_some(Path::new("cmake"));
        let under = |top: &Path| {
            tree.range(top.to_owned()..)
                .take_while(|(path, _)| path.starts_with(top))
                .map(|(path, node)| (path.clone(), node.clone()))
                .collect_vec()
        };
        let library = |(name, path): (String, PathBuf)| match tree.get(&path) {
            Some(StoredNode::File { digest, .. }) => Some((name, digest.clone())),
            _ => None,
        };
        Ok(StoredArtifact {
            sources: 0,
            outputs: [folder.as_path(), all_sources].into_iter().chain(tools).flat_map(under).collect(),
            libraries: self
                .libraries
                .into_iter()
                .map(library)
                .collect::<Option<_>>()
                .context("a library is missing")?,
            spec: ArtifactSpec {
                root: matches!(action, Action::CTest { .. } | Action::Script(_)).then(|| ROOT_PLACEHOLDER.into()),
                working_folder: working_folder.clone(),
                executables: if let Action::Program { file } = &action { vec![file.clone()] } else { Vec::new() },
                action,
                run: RunSpec {
                    args,
                    env,
                    timeout,
                    stdout,
                    exclusive,
                    rules: RunRules { allow_failed_launches, ..RunRules::default() },
                    pass_env: Vec::new(),
                },
                dependencies: Default::default(),
                dependency_programs: Vec::new(),
                library_folders: self.library_folders,
                env: self.env,
            },
        })
    }
}
