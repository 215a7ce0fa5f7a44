//! Builds projects that have their own build system. Each cell builds a private copy, and every compiler call is
//! intercepted.

mod audit;
mod cmake;
mod commands;
mod downloads;
mod evidence;
mod meson;
mod programs;
mod python;

pub use cmake::CMake;
pub use commands::Commands;
pub use meson::Meson;
pub use python::Python;

use super::job::display_command;
use super::{BUILD_VARIABLE, BuildEnv, BuildSystem, Builder, Job, cuda_home};
use crate::artifact::{Action, Artifact, ArtifactSpec, FileTree, SourceTree};
use crate::cuda::{Link, Stage};
use crate::files::cell_layout;
use crate::intercept::{self, CompilerSetup, Overrides};
use crate::record::{BuildRecord, FailedCommand, Mismatch, Step, Target};
use crate::toolkit::{CellDir, Command, Confinement, Libraries, Output};
use crate::{diagnose, files};
use anyhow::{Context, Result};
use async_trait::async_trait;
use itertools::Itertools;
use regex::{Captures, Regex};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The build folder, relative to the cell's directory.
const BUILD_TREE: &str = "build";

/// The parts of a project build that differ between build systems.
#[async_trait]
pub trait ProjectBuildSystem: Send + Sync {
    /// The build tools that the cell must be given.
    async fn tools(&self, job: &Job) -> Result<Vec<&'static str>>;

    /// What the cell sets in each nvcc command.
    fn overrides(&self, job: &Job) -> Overrides {
        cuda_home::overrides(job)
    }

    /// Extra environment variables for the build and its tests. `root` is the cell's directory.
    fn variables(&self, _job: &Job, _root: &Path) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    fn commands(&self, tree: &ProjectTree) -> Result<Vec<(Stage, Vec<String>)>>;

    /// The message with which a failed build's framework rejected the cell's toolkit, host compiler or architecture.
    fn refusal(&self, _output: &str) -> Option<String> {
        None
    }

    /// The toolkit that the project chose while it was configured, if that is not the cell's.
    fn other_toolkit(&self, _tree: &ProjectTree) -> Option<String> {
        None
    }

    /// By default, the outputs of the compiler calls that linked or failed.
    fn targets(&self, _tree: &ProjectTree, record: &BuildRecord) -> Vec<Target> {
        let linked = record.calls.iter().filter(|call| call.succeeded() && !call.is_probe && call.stage == Stage::Link);
        let target = |call: &crate::record::CompilerCall| {
            Some(Target { name: call.target.clone()?, is_built: call.succeeded() })
        };
        linked.chain(record.failed_calls()).filter_map(target).unique_by(|target| target.name.clone()).collect()
    }

    /// What to run, and in which folder of the cell.
    async fn action(&self, tree: &ProjectTree, record: &mut BuildRecord) -> Result<Option<(Action, PathBuf)>>;
}

/// A cell's directory, with the project's sources and the cell's toolkit in it.
pub struct ProjectTree<'a> {
    job: &'a Job,
    dir: CellDir,
    sources: Arc<SourceTree>,
    /// The case's folder, relative to the cell's directory.
    case_folder: PathBuf,
    tools: Vec<PathBuf>,
    env: Vec<(String, String)>,
    jobs: usize,
}

impl ProjectTree<'_> {
    /// Converts a path that is relative to the cell's directory to the absolute path that the cell's commands see.
    fn visible_path(&self, relative: impl AsRef<Path>) -> String {
        files::path_string(&self.dir.root.join(relative))
    }

    /// The project's source folder, as an argument of a command that runs in the case's folder.
    fn source_argument(&self, source: &Path) -> Result<String> {
        Ok(match source.strip_prefix(&self.job.cell.case.folder) {
            Ok(relative) => files::path_string(&Path::new(".").join(relative)),
            Err(_) => self
                .visible_path(self.sources.path_in_cell(source).context("`source` is too far from the case's folder")?),
        })
    }

    /// The case's `options`, with the cell's variables expanded. Any other `$` stays, as in `$ORIGIN`.
    fn configure_options(&self) -> Vec<String> {
        let variable = Regex::new(r"\$\{(\w+)\}|\$(\w+)").expect("the pattern is constant");
        let value = |found: &Captures| {
            let name = found.get(1).or(found.get(2)).map(|name| name.as_str());
            self.env
                .iter()
                .rfind(|(known, _)| Some(known.as_str()) == name)
                .map_or(found[0].to_owned(), |(_, value)| value.clone())
        };
        self.job.options.configure.iter().map(|option| variable.replace_all(option, value).into_owned()).collect()
    }

    fn command(&self, argv: &[String], folder: &Path) -> Command {
        self.job.toolkit.in_environment(Command::new(argv, &self.dir.root.join(folder)).with_env(self.env.clone()))
    }

    async fn run(&self, argv: &[String], folder: &Path) -> Result<Output> {
        self.dir.run(self.command(argv, folder)).await
    }

    /// Makes the logs show the project's files relative to the case's folder.
    fn shorten_paths(&self) {
        let folders = self.case_folder.ancestors().take_while(|folder| folder.parent().is_some());
        for log in [&self.job.log, &self.job.compiler_log] {
            for (levels, folder) in folders.clone().enumerate() {
                log.show_as(&self.dir.root.join(folder).join(""), &"../".repeat(levels));
            }
            log.show_as(&self.dir.root, BUILD_VARIABLE);
        }
    }
}

/// Implements `BuildSystem` for any kind of project.
pub struct Project<K>(pub K);

impl<K: ProjectBuildSystem> Project<K> {
    async fn create_tree<'a>(&self, builder: &Builder, job: &'a Job) -> Result<ProjectTree<'a>> {
        let names = self.0.tools(job).await?;
        let tools = builder.provisioner.tools(&job.toolkit, &names).await.context("can't get the build tools")?;
        let workspace = &job.toolkit.workspace;
        let sources = builder.sources(job, job.toolkit.is_container() || workspace.has_namespaces().await).await?;
        let confinement = Confinement {
            sources: vec![sources.top.clone()],
            toolkit: Some(job.toolkit.clone()),
            has_cuda_home: true,
            needs_network: job.scan.downloads,
        };
        let dir = CellDir::open(workspace, job.folder.clone(), &confinement).await?;
        let (tree, folder, read_only_root) =
            (sources.files.clone(), dir.path.clone(), dir.read_only_root().map(Path::to_owned));
        files::blocking(move || tree.lay_out(&folder, &FileTree::default(), read_only_root.as_deref())).await?;

        let case_folder = sources.path_in_cell(&job.cell.case.folder).context("the case is outside its source tree")?;
        let mut setup = CompilerSetup {
            overrides: self.0.overrides(job),
            root: dir.root.clone(),
            case_folder: dir.root.join(&case_folder),
            original: Some(sources.top.clone()),
            ..builder.compiler_setup(job)?
        };
        if let Some(cache) = &mut setup.cache
            && let Some(container) = dir.container()
        {
            cache.mounts = Some(container.mounts());
        }
        let mut env = dir.private_folders()?;
        let settings = [
            // CMake 4 would refuse projects that older ones build.
            ("CMAKE_POLICY_VERSION_MINIMUM", "3.5"),
            // One broken target must not hide the rest.
            ("MAKEFLAGS", "k"),
            // A call that ccache answers would not be intercepted.
            ("CCACHE_DISABLE", "1"),
        ];
        env.extend(settings.map(|(name, value)| (name.to_owned(), value.to_owned())));
        env.extend(self.0.variables(job, &dir.root).into_iter().map(|(name, value)| (name.to_owned(), value)));
        env.extend(cuda_home::create(job, &dir.path, &setup, &tools).await?);
        if job.scan.downloads {
            env.extend(downloads::variables(job, &builder.downloads));
            let git = match which::which("git") {
                Ok(git) if !job.toolkit.is_container() => git,
                _ => builder.provisioner.tools(&job.toolkit, &["git"]).await.context("can't get git")?.remove(0),
            };
            downloads::write_git_script(
                job,
                &dir.path.join(cell_layout::CUDA_BIN).join("git"),
                &git,
                &builder.downloads,
            )
            .await?;
        }
        Ok(ProjectTree { job, dir, sources, case_folder, tools, env, jobs: builder.jobs })
    }

    /// The arguments to put before a command. They run it through the cache if that is allowed, and always send both of
    /// its streams to one pipe. With two pipes, one stream's lines could appear in the middle of the other's messages.
    async fn command_prefix(&self, builder: &Builder, tree: &ProjectTree<'_>, stage: Stage) -> Result<Vec<String>> {
        let job = tree.job;
        // A build tree contains its own path, and may contain the value of any variable.
        let has_fixed_path = tree.dir.read_only_root().is_some();
        let may_hold_secrets = !job.options.dependencies.pass_env.is_empty();
        if builder.uses_cache
            && job.scan.cacheable_stages.contains(&stage)
            && has_fixed_path
            && !may_hold_secrets
            && !job.scan.downloads
        {
            let command = vec![
                intercept::command::COMMAND.to_owned(),
                tree.visible_path(intercept::SETUP_FILE),
                stage.to_string(),
            ];
            return Ok([job.toolkit.launcher().await?, command].concat());
        }
        Ok(["/bin/sh", "-c", "exec \"$@\" 2>&1", "sh"].map(String::from).into())
    }

    async fn run_commands(&self, builder: &Builder, tree: &ProjectTree<'_>, record: &mut BuildRecord) -> Result<()> {
        let job = tree.job;
        for (stage, argv) in self.0.commands(tree)? {
            let line = job.log.without_secrets(&display_command(&argv, &tree.dir.root));
            job.log.print(&format!("$ {line}"));
            let argv = [self.command_prefix(builder, tree, stage).await?, argv].concat();
            let mut command = tree.command(&argv, &tree.case_folder).logged_to(&job.log);
            // CMake asks the GPU for its architecture. The cell already has an architecture, and a command that opens a
            // GPU is not cached, so CMake gets the stub driver.
            let hides_gpu =
                stage == Stage::Configure && job.scan.cacheable_stages.contains(&stage) && job.arch.is_some();
            if hides_gpu && !job.variables().iter().any(|(name, _)| name == "LD_LIBRARY_PATH") {
                let path = cuda_home::path_with_driver_stub(job, false).await?;
                command = command.with_env(path.map(|path| ("LD_LIBRARY_PATH", path)));
            }
            let output = tree.dir.run(command).await?;
            let calls = evidence::collect_calls(tree, stage == Stage::Configure, &output.stdout).await?;
            let own_calls = || calls.iter().filter(|call| !call.is_probe);
            let cached = own_calls().next().is_some() && own_calls().all(|call| call.cached);
            record.calls.extend(calls);
            if stage != Stage::Configure && diagnose::lacks_native_gpu(&output.stdout) {
                record.steps.push(Step::new(stage, line, output.end.code(), output.seconds));
                record.missing = Some("the project builds for the architecture `native`, which needs a GPU".into());
                return Ok(());
            }
            if output.succeeded() {
                record.steps.push(Step { cached, ..Step::new(stage, line, Some(0), output.seconds) });
            } else {
                let text = output.text();
                if stage == Stage::Configure {
                    evidence::log_failed_probe(tree, record, &text);
                }
                // If a link was not intercepted, only the output shows that it failed.
                let stage =
                    if stage == Stage::Configure { stage } else { diagnose::failed_stage(&text).unwrap_or(stage) };
                record.steps.push(Step::new(stage, line, output.end.code(), output.seconds));
                record.failure = Some(FailedCommand { stage, end: output.end });
                let has_failed_call = record.failed_calls().next().is_some();
                record.refusal = if has_failed_call { None } else { self.0.refusal(&text) };
                return builder.explain_failure(job, record, &text).await;
            }
            if stage == Stage::Configure
                && let Some(other) = self.0.other_toolkit(tree)
            {
                record.mismatch =
                    Some(Mismatch { stage, description: format!("the project used another nvcc: it chose {other}") });
                return Ok(());
            }
        }
        record.completed = Some(Stage::Link);
        Ok(())
    }
}

#[async_trait]
impl<K: ProjectBuildSystem> BuildSystem for Project<K> {
    async fn prepare(&self, builder: &Builder, job: &Job) -> Result<BuildEnv> {
        let tree = self.create_tree(builder, job).await?;
        let (commands, working) = (self.0.commands(&tree)?, tree.dir.root.join(&tree.case_folder));
        Ok(BuildEnv { dir: Some(tree.dir), working, env: tree.env, commands })
    }

    async fn build(&self, builder: &Builder, job: &Job, record: &mut BuildRecord) -> Result<Option<Artifact>> {
        if builder.refuses_architecture(job, record).await? {
            return Ok(None);
        }
        let _permit = builder.project_permits.acquire().await?;
        let tree = self.create_tree(builder, job).await?;
        tree.shorten_paths();
        self.run_commands(builder, &tree, record).await?;
        evidence::record_own_host_compiler(&tree, record).await?;
        if let Some(call) = evidence::failed_call(&tree, record) {
            builder.investigate(job, call, record).await;
        }
        let has_stopped_early = record.failure.is_some_and(|failure| failure.stage == Stage::Configure);
        if has_stopped_early || record.mismatch.is_some() || record.refusal.is_some() || record.machine_fault.is_some()
        {
            return Ok(None);
        }

        let changes = |folder: PathBuf| {
            let sources = tree.sources.files.clone();
            files::blocking(move || sources.changes_in(&folder))
        };
        let audit = evidence::record_compiled_code(&tree, changes(tree.dir.path.clone()).await?, record).await;
        record.targets = self.0.targets(&tree, record);
        record.predicted = job.predict(&record.modules);
        // A project may build without CUDA if its check of the compiler fails.
        if !record.compiled_cuda && record.failure.is_none() && builder.refuses_host_compiler(job, record).await? {
            return Ok(None);
        }
        let linked = audit.linked.iter().map(|path| tree.dir.root.join(path)).collect_vec();
        let libraries = job.libraries_of(&linked, Some(&tree.dir), record).await?;
        if !audit.linked.is_empty() && record.failure.is_none() {
            record.notes.extend(link_mode_note(job, &libraries));
        }
        if record.mismatch.is_some() || record.missing.is_some() {
            return Ok(None);
        }
        let action = if job.cell.case.file.run.programs.is_empty() {
            self.0.action(&tree, record).await?
        } else {
            programs::action(&tree, &audit.linked, record)?
        };
        let Some((action, working_folder)) = action else { return Ok(None) };
        if let Action::Tests(tests) = &action {
            record.tests = tests.iter().filter_map(|test| test.name.clone()).collect();
        }
        if !builder.will_run {
            return Ok(None);
        }

        // The files are moved, so that a run without a namespace can use the path at which they were built.
        let built_files = job.built_files_folder();
        fs_err::rename(&job.folder, &built_files)?;
        let mut outputs = changes(built_files).await?;
        outputs.0.retain(|path, _| !path.starts_with(intercept::CALLS_FOLDER) && !path.starts_with(cell_layout::TMP));
        let (shared, executables): (Vec<_>, Vec<_>) = audit
            .linked
            .into_iter()
            .partition(|path| path.file_name().is_some_and(|name| name.to_string_lossy().contains(".so")));
        let spec = ArtifactSpec {
            root: Some(tree.dir.root.clone()),
            working_folder,
            action,
            run: job.run_spec(),
            executables,
            library_folders: shared.iter().filter_map(|path| path.parent()).unique().map(Path::to_owned).collect(),
            // The stub driver is only for the build.
            env: tree
                .env
                .iter()
                .filter(|(name, _)| name != "LD_LIBRARY_PATH" && name != "MAKEFLAGS")
                .filter(|(name, _)| {
                    name != downloads::FOLDER_VARIABLE && !downloads::NETWORK_VARIABLES.contains(&name.as_str())
                })
                .filter(|(name, _)| !job.options.dependencies.pass_env.contains(name))
                .cloned()
                .collect(),
            dependencies: job.dependencies.clone(),
            dependency_programs: job.dependency_programs(),
        };
        Ok(Some(Artifact {
            sources: tree.sources.files.clone(),
            outputs,
            libraries,
            top: tree.sources.top.clone(),
            spec,
        }))
    }
}

/// Returns a note if the project does not link the CUDA runtime in the cell's link mode.
fn link_mode_note(job: &Job, libraries: &Libraries) -> Option<String> {
    let has_shared_runtime = libraries.keys().any(|name| name.starts_with("libcudart.so"));
    let actual = if has_shared_runtime { Link::Shared } else { Link::Static };
    let wanted = job.cell.link.filter(|wanted| *wanted != actual)?;
    Some(format!(
        "the project links the {actual} CUDA runtime regardless of the link mode, so `{wanted}` was not tested"
    ))
}
