//! A Meson project: configuring it for a cell, and reading back its targets and tests.

use super::{BUILD_TREE, ProjectKind, ProjectTree};
use crate::artifact::{Action, TestCommand};
use crate::build::Job;
use crate::cuda::Stage;
use crate::record::{BuildRecord, Target};
use crate::toolkit::conda::MESON_TOOLS;
use anyhow::{Context, Result};
use async_trait::async_trait;
use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::path::{Path, PathBuf};

/// By this status a test tells Meson that it skipped itself.
const SKIP_STATUS: i32 = 77;
/// Meson's introspection does not say which tests should fail, so that is read from its own list.
const LIST_FAILING: &str = "import pickle
for test in pickle.load(open('meson-private/meson_test_setup.dat', 'rb')):
    if getattr(test, 'should_fail', False) or getattr(test, 'expected_fail', False):
        print(test.name)";

pub struct Meson<'a> {
    pub source: &'a Path,
}

#[derive(Deserialize)]
struct ListedTarget {
    name: String,
    filename: Vec<PathBuf>,
    build_by_default: bool,
}

#[derive(Deserialize)]
struct ListedTest {
    name: String,
    cmd: Vec<String>,
    env: IndexMap<String, String>,
    workdir: Option<PathBuf>,
    protocol: String,
}

fn introspect<T: DeserializeOwned>(tree: &ProjectTree, subject: &str) -> Result<Vec<T>> {
    let file = tree.dir.path.join(BUILD_TREE).join(format!("meson-info/intro-{subject}.json"));
    serde_json::from_slice(&fs_err::read(file)?).with_context(|| format!("can't read Meson's list of {subject}"))
}

#[async_trait]
impl ProjectKind for Meson<'_> {
    async fn tools(&self, _: &Job) -> Result<Vec<&'static str>> {
        Ok(MESON_TOOLS.into())
    }

    fn commands(&self, tree: &ProjectTree) -> Result<Vec<(Stage, Vec<String>)>> {
        let (build_tree, source, jobs) =
            (tree.seen(BUILD_TREE), tree.source_argument(self.source)?, tree.jobs.to_string());
        let setup =
            ["meson", "setup", &build_tree, &source].map(String::from).into_iter().chain(tree.configure_options());
        let build = ["ninja", "-C", &build_tree, "-j", &jobs, "-k", "0", "all", "meson-test-prereq"];
        Ok(vec![(Stage::Configure, setup.collect()), (Stage::Compile, build.map(String::from).into())])
    }

    fn targets(&self, tree: &ProjectTree, _: &BuildRecord) -> Vec<Target> {
        let describe = |target: ListedTarget| {
            let is_built = target.filename.iter().all(|file| tree.dir.on_host(file).exists());
            (is_built || target.build_by_default).then_some(Target { name: target.name, is_built })
        };
        introspect(tree, "targets").unwrap_or_default().into_iter().filter_map(describe).collect()
    }

    async fn action(&self, tree: &ProjectTree, record: &mut BuildRecord) -> Result<Option<(Action, PathBuf)>> {
        let mut listed: Vec<ListedTest> = introspect(tree, "tests")?;
        if listed.is_empty() && record.failure.is_none() {
            record.notes.push("it has no tests, so nothing was run".into());
        }
        let is_built = |program: &String| {
            !Path::new(program).starts_with(&tree.dir.root) || tree.dir.on_host(Path::new(program)).exists()
        };
        listed.retain(|test| test.cmd.first().is_some_and(is_built));
        if listed.is_empty() {
            return Ok(None);
        }
        let argv = ["meson", "runpython", "-c", LIST_FAILING].map(String::from);
        let failing = tree.run(&argv, Path::new(BUILD_TREE)).await?;
        anyhow::ensure!(failing.succeeded(), "can't read Meson's tests: {}", failing.stderr.trim());
        let describe = |test: ListedTest| TestCommand {
            will_fail: failing.stdout.lines().any(|name| name == test.name),
            name: Some(test.name),
            argv: test.cmd,
            // The run has its own library path, which holds the project's libraries.
            env: test.env.into_iter().filter(|(name, _)| name != "LD_LIBRARY_PATH").collect(),
            working_folder: test.workdir,
            skip_status: Some(SKIP_STATUS),
            prints_tap: test.protocol == "tap",
        };
        Ok(Some((Action::Tests(listed.into_iter().map(describe).collect()), BUILD_TREE.into())))
    }
}
