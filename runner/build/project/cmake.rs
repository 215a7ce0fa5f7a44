//! Configures a CMake project for a cell, and reads its targets and tests.

use super::{BUILD_TREE, ProjectBuildSystem, ProjectTree};
use crate::artifact::{Action, ctest};
use crate::build::{Job, cuda_home};
use crate::cuda::nvcc::{Args, Kind};
use crate::cuda::{Link, Stage};
use crate::files::{self, cell_layout};
use crate::intercept::Overrides;
use crate::record::{BuildRecord, Target};
use crate::text::shell_line;
use crate::toolkit::conda::CMAKE_TOOLS;
use anyhow::Result;
use async_trait::async_trait;
use itertools::Itertools;
use regex::Regex;
use serde::Deserialize;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// These paths are relative to the cell's directory.
const SETUP_SCRIPT: &str = ".matrix/setup.cmake";
const FILE_API: &str = "build/.cmake/api/v1";

pub struct CMake<'a> {
    pub source: &'a Path,
    pub preset: Option<&'a str>,
    pub targets: &'a [String],
}

/// A target, as CMake's file API describes it.
#[derive(Deserialize)]
struct CodeModelTarget {
    name: String,
    #[serde(default)]
    artifacts: Vec<CodeModelArtifact>,
    #[serde(default)]
    imported: bool,
}

#[derive(Deserialize)]
struct CodeModelArtifact {
    path: PathBuf,
}

impl CodeModelArtifact {
    fn visible_path(&self, tree: &ProjectTree) -> PathBuf {
        tree.dir.root.join(BUILD_TREE).join(&self.path)
    }
}

fn code_model_targets(tree: &ProjectTree) -> Vec<CodeModelTarget> {
    let replies = files::matching(&tree.dir.path.join(FILE_API), "reply/target-*.json").unwrap_or_default();
    let described =
        replies.iter().filter_map(|file| serde_json::from_slice::<CodeModelTarget>(&std::fs::read(file).ok()?).ok());
    described.filter(|target| !target.imported).collect()
}

/// Translates nvcc's link flags for the host compiler. CMake links with that compiler, which does not understand nvcc's
/// options for passing flags on.
fn for_host_link(flags: &[String]) -> Vec<String> {
    let translate = |arg: crate::cuda::nvcc::Arg| {
        let values = arg.values().flat_map(str::split_whitespace);
        match arg.kind {
            Kind::CompilerOptions => values.map(String::from).collect(),
            Kind::LinkerOptions => values.map(|value| format!("-Wl,{value}")).collect(),
            _ => arg.words.clone(),
        }
    };
    Args::parse(flags).0.into_iter().flat_map(translate).collect()
}

impl CMake<'_> {
    fn configure(&self, tree: &ProjectTree) -> Result<Vec<String>> {
        let job = tree.job;
        let script = |name: &str| tree.visible_path(Path::new(cell_layout::CUDA_BIN).join(name));
        let unless_empty = |flags: String| Some(flags).filter(|flags| !flags.is_empty());
        let runtime = job.cell.link.map(|link| if link == Link::Shared { "Shared" } else { "Static" }.to_owned());
        let settings = [
            ("CMAKE_MAKE_PROGRAM", Some(files::path_string(&tree.tools[1]))),
            ("CMAKE_CUDA_COMPILER", Some(script("nvcc"))),
            ("CMAKE_CUDA_HOST_COMPILER", job.compiler.path.as_ref().map(|_| script("c++"))),
            ("CMAKE_CXX_COMPILER", Some(script("c++"))),
            ("CMAKE_C_COMPILER", Some(script("cc"))),
            ("CMAKE_CUDA_ARCHITECTURES", job.arch.as_ref().map(|arch| arch.cmake())),
            ("CMAKE_CUDA_RUNTIME_LIBRARY", runtime),
            ("CMAKE_CUDA_FLAGS", unless_empty(shell_line(&job.options.flags))),
            ("CMAKE_EXE_LINKER_FLAGS", unless_empty(shell_line(for_host_link(&job.options.link_flags)))),
            ("CMAKE_CUDA_SEPARABLE_COMPILATION", job.cell.case.file.rdc.then(|| "ON".into())),
            ("CMAKE_PROJECT_TOP_LEVEL_INCLUDES", Some(tree.visible_path(SETUP_SCRIPT))),
            ("CUDAToolkit_ROOT", Some(tree.visible_path(cell_layout::CUDA_HOME))),
            // These two are for the older FindCUDA.
            ("CUDA_TOOLKIT_ROOT_DIR", Some(tree.visible_path(cell_layout::CUDA_HOME))),
            ("CUDA_USE_STATIC_CUDA_RUNTIME", (job.cell.link == Some(Link::Shared)).then(|| "OFF".into())),
        ];
        let source = tree.source_argument(self.source)?;
        let start =
            ["cmake", "--no-warn-unused-cli", "-G", "Ninja", "-S", &source, "-B", &tree.visible_path(BUILD_TREE)];
        let preset = self.preset.map(|name| format!("--preset={name}"));
        let settings = settings.into_iter().filter_map(|(name, value)| Some(format!("-D{name}={}", value?)));
        Ok(start.map(String::from).into_iter().chain(preset).chain(settings).chain(tree.configure_options()).collect())
    }
}

#[async_trait]
impl ProjectBuildSystem for CMake<'_> {
    async fn tools(&self, _: &Job) -> Result<Vec<&'static str>> {
        Ok(CMAKE_TOOLS.into())
    }

    /// CMake is given the cell's link flags and link mode as its own settings.
    fn overrides(&self, job: &Job) -> Overrides {
        Overrides { link: None, link_flags: Vec::new(), ..cuda_home::overrides(job) }
    }

    fn commands(&self, tree: &ProjectTree) -> Result<Vec<(Stage, Vec<String>)>> {
        files::write_atomically(&tree.dir.path.join(FILE_API).join("query/codemodel-v2"), "")?;
        files::write_atomically(&tree.dir.path.join(SETUP_SCRIPT), include_str!("setup.cmake"))?;
        let build = ["cmake", "--build", &tree.visible_path(BUILD_TREE), "--parallel", &tree.jobs.to_string()];
        let targets = self.targets.iter().flat_map(|name| ["--target", name]);
        let build = build.into_iter().chain(targets).chain(["--", "-k", "0"]);
        Ok(vec![(Stage::Configure, self.configure(tree)?), (Stage::Compile, build.map(String::from).collect())])
    }

    fn other_toolkit(&self, tree: &ProjectTree) -> Option<String> {
        let (job, build_tree) = (tree.job, tree.dir.path.join(BUILD_TREE));
        let compilers = files::matching(&build_tree, "CMakeFiles/*/CMakeCUDACompiler.cmake").ok()?;
        let text: String =
            compilers.iter().chain([&build_tree.join("CMakeCache.txt")]).map(|file| files::read_lossy(file)).collect();
        let setting =
            Regex::new(r#"(?m)^(?:set\(CMAKE_CUDA_COMPILER "|(?:CUDAToolkit|CUDA)_NVCC_EXECUTABLE:\w+=)(/[^"\n]+)"#)
                .ok()?;
        let own = Path::new(&job.toolkit.probe().ok()?.nvcc).canonicalize().ok();
        // Paths in a container's image are not checked. An image has one toolkit under several names, and the built
        // code is checked later anyway.
        let is_other = |path: &&Path| {
            let is_in_cell = path.starts_with(&tree.dir.root) || tree.dir.has_standard_cuda_home(path);
            !is_in_cell && job.toolkit.is_shared_with_host(path) && path.canonicalize().ok() != own
        };
        let mut chosen = setting.captures_iter(&text).filter_map(|found| Some(Path::new(found.get(1)?.as_str())));
        chosen.find(is_other).map(files::path_string)
    }

    fn targets(&self, tree: &ProjectTree, record: &BuildRecord) -> Vec<Target> {
        let exists = |artifact: &CodeModelArtifact| tree.dir.on_host(&artifact.visible_path(tree)).exists();
        let targets = code_model_targets(tree).into_iter().filter(|target| !target.artifacts.is_empty());
        let targets = targets.map(|target| Target { is_built: target.artifacts.iter().all(exists), name: target.name });
        // If the build succeeded, a target that was not built is not part of `all`.
        targets
            .filter(|target| target.is_built || record.failure.is_some())
            .sorted_by(|a, b| a.name.cmp(&b.name))
            .collect()
    }

    async fn action(&self, tree: &ProjectTree, record: &mut BuildRecord) -> Result<Option<(Action, PathBuf)>> {
        let (ctest, args) = (tree.tools[0].with_file_name("ctest"), &tree.job.cell.case.run.args);
        let list = Path::new(cell_layout::TMP).join("tests.json");
        let output =
            tree.run(&ctest::list_command(&ctest, args, &tree.dir.root.join(&list)), Path::new(BUILD_TREE)).await?;
        let list = tree.dir.path.join(list);
        let tests = files::blocking(move || ctest::read_list(&list, &output)).await;
        let is_partial = record.failure.is_some() || !self.targets.is_empty();
        // The tests of a target that was not built may be impossible to list.
        let tests = if is_partial { tests.unwrap_or_default() } else { tests? };
        let targets = if is_partial { code_model_targets(tree) } else { Vec::new() };
        let artifacts =
            targets.into_iter().flat_map(|target| target.artifacts).map(|artifact| artifact.visible_path(tree));
        let unbuilt: HashSet<PathBuf> = artifacts.filter(|path| !tree.dir.on_host(path).exists()).collect();
        // Tests that use a program that was not built are disabled. ctest notices a missing program only if it is the
        // command's first word.
        let (unrunnable, tests): (Vec<_>, Vec<_>) =
            tests.into_iter().partition(|test| test.command.iter().any(|word| unbuilt.contains(Path::new(word))));
        let disabled = unrunnable.iter().map(|test| (test.name.as_str(), "TRUE".to_owned())).collect_vec();
        if !disabled.is_empty() {
            ctest::set_property(&tree.dir.path.join(BUILD_TREE), "DISABLED", disabled.into_iter())?;
        }
        record.tests =
            tests.into_iter().filter(|test| !is_partial || !test.command.is_empty()).map(|test| test.name).collect();
        let can_run = !record.tests.is_empty();
        if record.tests.is_empty() && record.failure.is_none() {
            record.selects_no_test = !args.is_empty();
            if args.is_empty() {
                record.notes.push(
                    "it has no CTest tests, so nothing was run; `run: { programs: [NAME] }` runs a program".into(),
                );
            }
        }
        Ok(can_run.then(|| (Action::CTest { ctest, is_partial }, BUILD_TREE.into())))
    }
}
