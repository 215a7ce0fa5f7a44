//! Configures a Meson project for a cell, and reads its targets and tests.

use super::{BUILD_TREE, ProjectBuildSystem, ProjectTree};
use crate::artifact::{Action, TestCommand};
use crate::build::Job;
use crate::cuda::Stage;
use crate::record::{BuildRecord, Target};
use crate::toolkit::conda::MESON_TOOLS;
use anyhow::{Context, Result};
use async_trait::async_trait;
use indexmap::IndexMap;
use serde::Deserialize;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A test exits with this status to tell Meson that it was skipped.
const SKIP_STATUS: i32 = 77;

pub struct Meson<'a> {
    pub source: &'a Path,
}

#[derive(Deserialize)]
struct MesonTarget {
    name: String,
    filename: Vec<PathBuf>,
    build_by_default: bool,
}

#[derive(Deserialize)]
struct MesonTest {
    name: String,
    wrapper: Vec<String>,
    command: Vec<String>,
    env: IndexMap<String, String>,
    workdir: Option<PathBuf>,
    /// The limit in seconds, or 0 for no limit.
    timeout: f64,
    will_fail: bool,
    prints_tap: bool,
}

fn listed_targets(tree: &ProjectTree) -> Option<Vec<MesonTarget>> {
    serde_json::from_slice(&std::fs::read(tree.dir.path.join(BUILD_TREE).join("meson-info/intro-targets.json")).ok()?)
        .ok()
}

#[async_trait]
impl ProjectBuildSystem for Meson<'_> {
    async fn tools(&self, _: &Job) -> Result<Vec<&'static str>> {
        Ok(MESON_TOOLS.into())
    }

    fn commands(&self, tree: &ProjectTree) -> Result<Vec<(Stage, Vec<String>)>> {
        let (build_tree, source, jobs) =
            (tree.visible_path(BUILD_TREE), tree.source_argument(self.source)?, tree.jobs.to_string());
        let setup =
            ["meson", "setup", &build_tree, &source].map(String::from).into_iter().chain(tree.configure_options());
        let build = ["ninja", "-C", &build_tree, "-j", &jobs, "-k", "0", "all", "meson-test-prereq"];
        Ok(vec![(Stage::Configure, setup.collect()), (Stage::Compile, build.map(String::from).into())])
    }

    fn targets(&self, tree: &ProjectTree, _: &BuildRecord) -> Vec<Target> {
        let describe = |target: MesonTarget| {
            let is_built = target.filename.iter().all(|file| tree.dir.on_host(file).exists());
            (is_built || target.build_by_default).then_some(Target { name: target.name, is_built })
        };
        listed_targets(tree).unwrap_or_default().into_iter().filter_map(describe).collect()
    }

    async fn action(&self, tree: &ProjectTree, record: &mut BuildRecord) -> Result<Option<(Action, PathBuf)>> {
        let argv = ["meson", "runpython", "-c", include_str!("meson_tests.py")].map(String::from);
        let output = tree.run(&argv, Path::new(BUILD_TREE)).await?;
        let mut listed: Vec<MesonTest> = serde_json::from_str(&output.stdout)
            .with_context(|| format!("can't read Meson's tests: {}", output.stderr.trim()))?;
        if listed.is_empty() && record.failure.is_none() {
            record.notes.push("it has no tests, so nothing was run".into());
        }
        let is_built = |program: &String| {
            !Path::new(program).starts_with(&tree.dir.root) || tree.dir.on_host(Path::new(program)).exists()
        };
        listed.retain(|test| test.command.first().is_some_and(is_built));
        if listed.is_empty() {
            return Ok(None);
        }
        let describe = |test: MesonTest| TestCommand {
            will_fail: test.will_fail,
            name: Some(test.name),
            argv: [test.wrapper, test.command].concat(),
            timeout: Duration::try_from_secs_f64(test.timeout).ok().filter(|limit| !limit.is_zero()),
            // The run has its own library path, which holds the project's libraries.
            env: test.env.into_iter().filter(|(name, _)| name != "LD_LIBRARY_PATH").collect(),
            working_folder: test.workdir,
            skip_status: Some(SKIP_STATUS),
            prints_tap: test.prints_tap,
        };
        Ok(Some((Action::Tests(listed.into_iter().map(describe).collect()), BUILD_TREE.into())))
    }
}
