//! The fresh directory of one attempt, and the variables that its programs get.

use super::{Driver, GpuHost, RunJob, cupti, monitor};
use crate::artifact::{Artifact, ArtifactSpec, FileTree, ShortLink, TestCommand};
use crate::build::BUILD_VARIABLE;
use crate::cuda::Version;
use crate::judge::CellRecord;
use crate::plan::Library;
use crate::record::{CudaActivity, Step};
use crate::toolkit::{CellDir, Command, Confinement, Output, Toolkit, callers_path, host, is_driver_library};
use crate::{files, intercept};
use anyhow::Result;
use itertools::Itertools;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The folder for the monitor's reports, inside the cell's directory.
const REPORT_FOLDER: &str = ".matrix/reports";
/// A run without its toolkit must not use the machine's own compilers. Scripts with these names record the call and
/// fail.
const COMPILERS: [&str; 5] = ["nvcc", "g++", "c++", "gcc", "cc"];
/// These tools are replaced by such a script only if the machine lacks them.
const BUILD_TOOLS: [&str; 4] = ["make", "cmake", "ctest", "ninja"];
const MISSED_TOOL_FILE: &str = ".matrix/missed-tool";
/// The caller's variables that a run inherits: those that say how to reach the GPU, and those that let root use Open
/// MPI.
const PASSED_VARIABLES: [&str; 5] = [
    "OMPI_ALLOW_RUN_AS_ROOT",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM",
    "CUDA_DEVICE_ORDER",
    "CUDA_MPS_PIPE_DIRECTORY",
    "CUDA_MPS_LOG_DIRECTORY",
];
/// The largest JIT cache that the driver allows. The default size would not hold an old cuBLAS.
const JIT_CACHE_BYTES: u64 = 4 << 30;

/// What all commands of an attempt have in common.
pub(super) struct AttemptContext<'a> {
    pub host: &'a GpuHost,
    pub job: &'a RunJob,
    pub record: &'a CellRecord,
    pub driver: &'a Driver,
    pub in_container: bool,
    pub visible_devices: String,
}

impl AttemptContext<'_> {
    /// The toolkit, if the program runs in the file system that holds it.
    pub fn toolkit(&self) -> Option<&Arc<Toolkit>> {
        self.job.toolkit.as_ref().filter(|toolkit| self.in_container || !toolkit.is_container())
    }
}

/// The directory and the environment in which one attempt's commands run.
pub(super) struct RunEnv<'a> {
    pub context: &'a AttemptContext<'a>,
    pub dir: CellDir,
    /// The directory's path, as the programs see it.
    root: PathBuf,
    env: Vec<(String, String)>,
    /// The library path, after the driver's folder.
    library_path: Vec<String>,
    uses_cupti_itself: bool,
    _short_link: Option<ShortLink>,
}

fn uses_cupti_itself(artifact: &Artifact) -> bool {
    let is_linked = |path: &Path| {
        artifact.spec.executables.iter().any(|known| known == path) || path.to_string_lossy().contains(".so")
    };
    artifact.libraries.keys().any(|name| name.starts_with("libcupti"))
        || artifact.outputs.files().any(|(path, file)| is_linked(path) && cupti::is_used_by(&file.source))
}

impl<'a> RunEnv<'a> {
    pub async fn open(context: &'a AttemptContext<'a>) -> Result<Self> {
        let (artifact, workspace) = (&context.job.artifact, &context.host.workspace);
        context.job.log.hide_variables(&artifact.spec.run.pass_env);
        let built_at = artifact.spec.root.as_ref();
        let free_path = built_at.filter(|root| root.starts_with(workspace.root()) && !root.exists());
        let path = free_path.cloned().unwrap_or_else(|| workspace.new_path());
        fs_err::create_dir_all(path.join(REPORT_FOLDER))?;
        let toolkit = context.toolkit().cloned();
        let has_cuda_home = built_at.is_some() && toolkit.is_some();
        let dir = CellDir::open(
            workspace,
            path,
            &Confinement { sources: vec![artifact.top.clone()], toolkit, has_cuda_home, needs_network: false },
        )
        .await?;

        let moved_from = built_at.filter(|root| **root != dir.root).cloned();
        let (shared, folder, read_only_root) =
            (artifact.clone(), dir.path.clone(), dir.read_only_root().map(Path::to_owned));
        let lay_out = move || -> Result<_> {
            shared.sources.lay_out(&folder, &shared.outputs, read_only_root.as_deref())?;
            shared.outputs.lay_out(&folder, &FileTree::default(), read_only_root.as_deref())?;
            fs_err::create_dir_all(folder.join(&shared.spec.working_folder))?;
            let Some(old) = moved_from else { return Ok((None, uses_cupti_itself(&shared))) };
            let link = ShortLink::new(&folder)?;
            link.replace(&old)?;
            Ok((Some((link.padded_for(&old)?, files::path_string(&old), link)), uses_cupti_itself(&shared)))
        };
        let (moved, uses_cupti_itself) = files::blocking(lay_out).await?;
        let relocate = |value: &String| moved.as_ref().map_or(value.clone(), |(new, old, _)| value.replace(old, new));
        let from_build = artifact.spec.env.iter().map(|(name, value)| (name.clone(), relocate(value))).collect();
        let root = moved.as_ref().map_or(dir.root.clone(), |(new, ..)| new.into());

        let mut env = Self {
            context,
            dir,
            root,
            env: Vec::new(),
            library_path: Vec::new(),
            uses_cupti_itself,
            _short_link: moved.map(|(.., link)| link),
        };
        env.library_path = env.library_path()?;
        env.env = env.variables(from_build)?;
        context.job.log.show_as(&env.root, BUILD_VARIABLE);
        Ok(env)
    }

    pub async fn close(self) {
        let path = self.dir.path.clone();
        drop(self);
        files::blocking(move || files::discard(&path)).await
    }

    pub fn spec(&self) -> &'a ArtifactSpec {
        &self.context.job.artifact.spec
    }

    /// A path in the directory, as the programs see it.
    pub fn path_for_programs(&self, inside: impl AsRef<Path>) -> String {
        files::path_string(&self.root.join(inside))
    }

    /// The test, with the directory's current path in place of the path that it was built at.
    pub fn relocate(&self, test: &TestCommand) -> TestCommand {
        let Some(built_at) = &self.spec().root else { return test.clone() };
        let relocate = |text: &String| text.replace(&files::path_string(built_at), &files::path_string(&self.root));
        TestCommand {
            argv: test.argv.iter().map(relocate).collect(),
            env: test.env.iter().map(|(name, value)| (name.clone(), relocate(value))).collect(),
            working_folder: test.working_folder.as_ref().map(|folder| relocate(&files::path_string(folder)).into()),
            ..test.clone()
        }
    }

    /// Whether this is a program of the cell's own that holds kernels.
    pub async fn has_kernels(&self, program: &Path) -> bool {
        let file = self.on_host(program);
        file.starts_with(&self.dir.path) && files::blocking(move || !crate::binary::own_modules(&file).is_empty()).await
    }

    /// A path that the programs name, as this process sees it.
    pub fn on_host(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.root).map_or_else(|_| self.dir.on_host(path), |inside| self.dir.path.join(inside))
    }

    fn library_path(&self) -> Result<Vec<String>> {
        let AttemptContext { host, job, in_container, .. } = self.context;
        let mut folders = Vec::new();
        if !job.artifact.libraries.is_empty() {
            folders.push(files::path_string(&host.workspace.library_folder(&job.artifact.libraries)?));
        }
        folders.extend(self.spec().library_folders.iter().map(|folder| self.path_for_programs(folder)));
        if let Some(toolkit) = self.context.toolkit() {
            // Only the first folder is used. A conda prefix's lib folder also has other libraries, which a script's
            // tools must not load.
            let own = toolkit.runtime_folders.first().filter(|folder| !folder.starts_with("/usr/lib"));
            folders.extend(own.map(|folder| files::path_string(folder)));
            if *in_container {
                folders.extend(toolkit.variable("LD_LIBRARY_PATH").map(String::from));
            }
        }
        folders.extend(self.spec().run.env.get("LD_LIBRARY_PATH").cloned());
        Ok(folders)
    }

    fn variables(&self, mut from_build: Vec<(String, String)>) -> Result<Vec<(String, String)>> {
        let context = self.context;
        let mut env = context.host.workspace.env();
        if context.in_container
            && let Some(toolkit) = context.toolkit()
        {
            env = toolkit.in_environment(Command::new(["true"], &self.root)).env;
        }
        if context.toolkit().is_none() && self.spec().root.is_some() {
            let root = files::path_string(&self.root);
            from_build.retain(|(_, value)| !value.contains('/') || value.starts_with(&root));
            from_build.push(("PATH".into(), self.replace_build_tools()?));
        }
        env.extend(from_build);
        env.extend(self.dir.private_folders()?);
        let passed = PASSED_VARIABLES.into_iter().chain(self.spec().run.pass_env.iter().map(String::as_str));
        let passed = passed.filter_map(|name| Some((name, std::env::var(name).ok()?)));
        let own = [
            ("CUDA_VISIBLE_DEVICES", context.visible_devices.clone()),
            ("CUDA_CACHE_PATH", files::path_string(&super::jit_cache_folder()?)),
            ("CUDA_CACHE_MAXSIZE", JIT_CACHE_BYTES.to_string()),
        ];
        env.extend(passed.chain(own).map(|(name, value)| (name.to_owned(), value)));
        // The case's own variables come last, so that they take precedence.
        env.extend(self.spec().run.env.clone());
        Ok(env)
    }

    /// Writes the scripts that record a call of a build tool, and returns the `PATH` that has them.
    fn replace_build_tools(&self) -> Result<String> {
        let (first, last) = ("cuda/bin", ".matrix/fallback");
        files::discard(&self.dir.path.join(first));
        let marker = crate::text::quote(&self.path_for_programs(MISSED_TOOL_FILE));
        let tools = BUILD_TOOLS.into_iter().chain(self.spec().dependency_programs.iter().map(String::as_str));
        for (folder, name) in COMPILERS.map(|name| (first, name)).into_iter().chain(tools.map(|name| (last, name))) {
            let script =
                format!("#!/bin/sh\necho \"${{0##*/}}\" >{marker}\necho \"${{0##*/}}: not found\" >&2\nexit 127\n");
            files::write_script(&self.dir.path.join(folder).join(name), &script)?;
        }
        let found = self.spec().dependencies.prefixes().map(|prefix| prefix.join("bin")).chain(callers_path());
        let found = found.map(|folder| files::path_string(&folder));
        Ok([self.path_for_programs(first)]
            .into_iter()
            .chain(found)
            .chain([host::SYSTEM_PATH.into(), self.path_for_programs(last)])
            .join(":"))
    }

    /// A message about a build tool or a file that the run needed and did not have.
    pub fn missing_input(&self) -> Option<String> {
        let Artifact { sources, outputs, .. } = &*self.context.job.artifact;
        let wanted = [sources, outputs]
            .into_iter()
            .flat_map(|files| files.withheld_but_opened(&self.dir.path))
            .unique()
            .collect_vec();
        if !wanted.is_empty() {
            let names =
                wanted.iter().map(|path| path.iter().skip(2).collect::<PathBuf>().display().to_string()).collect_vec();
            const MAX_NAMES_SHOWN: usize = 5;
            let names = crate::text::some_of(&names, MAX_NAMES_SHOWN);
            return Some(format!(
                "the run asked for {names}, which its bundle leaves out; name what it needs in `run.files`"
            ));
        }
        let tool = std::fs::read_to_string(self.dir.path.join(MISSED_TOOL_FILE)).ok()?;
        Some(format!(
            "its `run` needs {}, which is not available to runs on the GPU host; build everything in `build`",
            tool.trim()
        ))
    }

    /// The variables that send a test's CUDA calls to the report with this number.
    pub fn report_variables(&self, number: usize) -> [(&'static str, String); 2] {
        let file = |extension: &str| self.path_for_programs(format!("{REPORT_FOLDER}/{number}.{extension}"));
        [(monitor::REPORT_VARIABLE, file("calls")), (monitor::DRIVER_LOG_VARIABLE, file("log"))]
    }

    /// A command without the monitor.
    pub fn plain_command(&self, argv: &[String]) -> Command {
        let driver = (!self.context.in_container).then_some(&self.context.driver.plain_folder);
        self.command(argv, driver)
    }

    pub fn monitored_command(&self, argv: &[String]) -> Command {
        let monitor = &self.context.driver.monitor;
        let command = self.command(argv, Some(&monitor.folder)).with_env(self.report_variables(0));
        let is_visible =
            |path: &&PathBuf| self.context.toolkit().is_none_or(|toolkit| toolkit.is_shared_with_host(path));
        let cupti = self.context.job.cupti.as_ref().filter(is_visible);
        // The case may have a tool of its own for the driver to load.
        let is_injection_taken = self.uses_cupti_itself || command.variable("CUDA_INJECTION64_PATH").is_some();
        match cupti {
            Some(cupti) if !is_injection_taken => command.with_env(monitor.injection(cupti)),
            _ => command,
        }
    }

    fn command(&self, argv: &[String], driver: Option<&PathBuf>) -> Command {
        let search = driver
            .map(|folder| files::path_string(folder))
            .into_iter()
            .chain(self.library_path.iter().cloned())
            .join(":");
        let command = Command::new(argv, &self.root.join(&self.spec().working_folder)).with_env(self.env.clone());
        Command { timeout: self.spec().run.timeout, ..command.with_env([("LD_LIBRARY_PATH", search)]) }
    }

    /// Runs a command with its output in the log.
    pub async fn run_step(&self, command: Command, steps: &mut Vec<Step>) -> Result<Output> {
        let log = &self.context.job.log;
        let line = crate::build::display_command(&command.argv, &self.root).replace(&files::this_program()?, "matrix");
        log.print(&format!("$ {line}"));
        let output = self.dir.run(command.logged_to(log)).await?;
        steps.push(Step::new(crate::cuda::Stage::Run, line, output.end.code(), output.seconds));
        Ok(output)
    }

    /// Prepares for the compiler calls that a `run` command may make.
    pub fn create_calls_folder(&self) -> Result<()> {
        Ok(fs_err::create_dir_all(self.dir.path.join(intercept::CALLS_FOLDER))?)
    }

    fn is_from_other_toolkit(&self, library: &Path) -> bool {
        let name = library.file_name().unwrap_or_default().to_string_lossy();
        let is_cuda =
            name.strip_prefix("lib").is_some_and(|name| name.starts_with("cudart") || Library::of(name).is_some());
        let is_own = self.context.job.artifact.libraries.contains_key(&*name)
            || !library.is_absolute()
            || self.spec().dependencies.prefixes().any(|prefix| library.starts_with(prefix))
            || library.iter().any(|folder| folder == "site-packages" || folder == "dist-packages")
            || library.starts_with(&self.root)
            || library.starts_with(&self.dir.root)
            || self.context.toolkit().is_some_and(|toolkit| toolkit.owns_library(library));
        is_cuda && !is_own && !is_driver_library(&name) && !name.starts_with("libcupti")
    }

    /// Reads the report with this number, and copies the driver's log to the cell's log.
    pub fn read_activity(&self, number: usize) -> CudaActivity {
        let [report, driver_log] = self.report_variables(number).map(|(_, path)| self.on_host(Path::new(&path)));
        let runtime = self.context.record.cuda.unwrap_or(Version::new(13, 0));
        let monitor::Report { activity, libraries, driver_log } = monitor::read(&report, &driver_log, runtime);
        if !driver_log.is_empty() {
            self.context.job.log.print(&format!("The driver's log:\n{driver_log}"));
        }
        let foreign_library = libraries
            .iter()
            .find(|library| self.is_from_other_toolkit(library))
            .map(|library| files::path_string(library));
        CudaActivity { foreign_library, ..activity }
    }
}
