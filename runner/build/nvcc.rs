//! The nvcc commands that `matrix` itself issues, for programs and kernels.

use super::investigate::FailedCall;
use super::job::display_command;
use super::{BuildEnv, Builder, Job, cuda_home};
use crate::artifact::{Action, Artifact, ArtifactSpec, FileNode, FileTree, Node};
use crate::cache::{self, Cache, CacheSetup};
use crate::cuda::Stage;
use crate::cuda::nvcc::{Args, Kind};
use crate::files;
use crate::intercept::{self, CompilerSetup, Overrides};
use crate::record::{BuildRecord, CompilerCall, FailedCommand, ProcessEnd, Step, Tool};
use crate::toolkit::{Command, Executor, Libraries, c_compiler};
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// One nvcc command of a program or kernel case.
pub struct NvccCommand {
    pub stage: Stage,
    pub args: Args,
}

impl NvccCommand {
    /// `output` is the name of the file that the command writes in the cell's directory.
    pub fn new(job: &Job, stage: Stage, args: Args, output: &str) -> Self {
        let mut args = job.for_arch(args);
        args.prepend(job.ccbin());
        if args.has(Kind::KeepFiles) {
            args.append(["--keep-dir", &files::path_string(&job.folder)]);
        }
        args.append(["-o", &files::path_string(&job.folder.join(output))]);
        Self { stage, args }
    }

    pub fn output(&self) -> PathBuf {
        self.args.value(Kind::Output).unwrap_or_default().into()
    }

    fn argv(&self, job: &Job) -> Result<Vec<String>> {
        Ok([vec![job.toolkit.probe()?.nvcc.clone()], self.args.words()].concat())
    }
}

/// The result of one command, with its output. If a process ran, its call's record is still on disk.
enum NvccResult {
    FromCache(Box<CompilerCall>, String),
    Process(ProcessEnd, String),
}

impl Builder {
    fn cache_setup(&self, job: &Job, mounts: Option<Vec<PathBuf>>) -> Result<CacheSetup> {
        Ok(CacheSetup {
            folder: cache::folder()?,
            transient_folder: self.transient_folder.clone(),
            scratch_folder: self.scratch_folder.clone(),
            installed: files::toolkit_folder()?,
            toolkit: job.toolkit.identity.clone(),
            mounts,
        })
    }

    /// The setup for commands that run in the toolkit's own environment and in the case's own folder.
    pub(super) fn compiler_setup(&self, job: &Job) -> Result<CompilerSetup> {
        let mounts =
            if let Executor::Container(container) = &job.toolkit.executor { Some(container.mounts()) } else { None };
        let cxx = job.compiler.path.clone().filter(|path| !Path::new(path).is_dir()).unwrap_or_else(|| "g++".into());
        Ok(CompilerSetup {
            nvcc: job.toolkit.probe()?.nvcc.clone(),
            cc: c_compiler(&cxx),
            cxx,
            overrides: Overrides::default(),
            launcher: Vec::new(),
            root: job.folder.clone(),
            case_folder: job.cell.case.folder.clone(),
            original: None,
            temporary: job.toolkit.temporary_folder(),
            slots: self.slots.clone(),
            cache: if self.uses_cache { Some(self.cache_setup(job, mounts)?) } else { None },
            trace: self.trace_pipe.clone(),
        })
    }

    pub(super) async fn cache(&self, job: &Job) -> Result<Option<Arc<Cache>>> {
        let Some(setup) = self.compiler_setup(job)?.cache else { return Ok(None) };
        self.caches.get(&job.toolkit.spec.name, async { Ok(Arc::new(Cache::open(setup))) }).await.map(Some)
    }

    async fn run_one(&self, job: &Job, setup: &Arc<CompilerSetup>, command: &NvccCommand) -> Result<NvccResult> {
        let process = job
            .toolkit
            .in_environment(Command::new(command.args.words(), &job.cell.case.folder).with_env(job.variables()));
        // A hit needs no process, and no container.
        if let Some(cache) = self.cache(job).await? {
            let (setup, args, working, env) =
                (setup.clone(), command.args.clone(), process.folder.clone(), process.env.clone());
            let look_up = move || {
                let invocation = setup.invocation(Tool::Nvcc, args, working, env.into_iter().collect());
                let result = cache.lookup(&invocation)?;
                Some(NvccResult::FromCache(
                    Box::new(intercept::completed_record(&setup, &invocation, &result)),
                    result.text(),
                ))
            };
            if let Some(hit) = files::blocking(look_up).await {
                return Ok(hit);
            }
        }
        let setup_file = job.folder.join(intercept::SETUP_FILE);
        files::write_atomically(&setup_file, serde_json::to_vec(&**setup)?)?;
        let start = [intercept::COMMAND.to_owned(), files::path_string(&setup_file), Tool::Nvcc.to_string()];
        let argv = job.toolkit.launcher().await?.into_iter().chain(start).chain(command.args.words());
        let _permit = self.call_permits.acquire().await?;
        let output = job.toolkit.run(Command::new(argv, &job.cell.case.folder).with_env(job.variables())).await?;
        Ok(NvccResult::Process(output.end, output.text()))
    }

    /// Runs the commands in parallel, and records them in order. Returns whether all of them succeeded.
    pub(super) async fn run_nvcc(&self, job: &Job, commands: &[NvccCommand], record: &mut BuildRecord) -> Result<bool> {
        let setup = Arc::new(self.compiler_setup(job)?);
        let runs =
            futures_util::future::try_join_all(commands.iter().map(|command| self.run_one(job, &setup, command)))
                .await?;
        let has_processes = runs.iter().any(|run| matches!(run, NvccResult::Process(..)));
        let recorded = if has_processes { intercept::take_calls(&job.folder)? } else { Vec::new() };
        let mut failed = None;
        for (command, run) in commands.iter().zip(runs) {
            let (call, end, output) = match run {
                NvccResult::FromCache(call, output) => {
                    (Some(*call.clone()), call.end.context("a cached call has no exit status")?, output)
                }
                NvccResult::Process(end, output) => {
                    (recorded.iter().find(|call| call.output == Some(command.output())).cloned(), end, output)
                }
            };
            let line = display_command(&command.argv(job)?, &job.folder);
            job.log.print(&format!("$ {line}\n{output}"));
            let (seconds, cached) = call.as_ref().map_or((0.0, false), |call| (call.seconds, call.cached));
            record.steps.push(Step { cached, ..Step::new(command.stage, line, end.code(), seconds) });
            let is_internal_error = end == ProcessEnd::Exit(crate::settings::INTERNAL_ERROR_STATUS);
            anyhow::ensure!(!is_internal_error, "{}", output.trim());
            // The call gets the command's stage. A link without device code may fail in nvlink, but it is still the
            // cell's link command.
            record.calls.extend(call.map(|call| CompilerCall { stage: command.stage, is_probe: false, ..call }));
            if end != ProcessEnd::Exit(0) {
                record.failure.get_or_insert(FailedCommand { stage: command.stage, end });
                failed.get_or_insert((command.args.clone(), output));
            }
        }
        if let Some((args, output)) = failed {
            self.explain_failure(job, record, "").await?;
            files::write_atomically(&job.folder.join(intercept::SETUP_FILE), serde_json::to_vec(&*setup)?)?;
            let (working, env) = (job.cell.case.folder.clone(), job.variables());
            self.investigate(job, FailedCall { tool: Tool::Nvcc, args, working, env, output, dir: None }, record).await;
            return Ok(false);
        }
        record.completed = commands.iter().map(|command| command.stage).max();
        Ok(true)
    }

    /// The environment and commands that `matrix shell` provides for a program or a kernel.
    pub(super) async fn shell_env(&self, job: &Job, commands: &[NvccCommand]) -> Result<BuildEnv> {
        let mut env = Vec::new();
        if job.toolkit.probe().is_ok() {
            let setup = CompilerSetup { overrides: cuda_home::overrides(job), ..self.compiler_setup(job)? };
            env = cuda_home::create(job, &job.folder, &setup, &[]).await?;
        }
        let commands = commands.iter().map(|command| Ok((command.stage, command.argv(job)?))).collect::<Result<_>>()?;
        Ok(BuildEnv { dir: None, working: job.cell.case.folder.clone(), env, commands })
    }

    /// The artifact of a case whose build makes one file.
    pub(super) async fn single_file_artifact(
        &self,
        job: &Job,
        file: &str,
        action: Action,
        libraries: Libraries,
    ) -> Result<Artifact> {
        let sources = self.sources(job, true).await?;
        let is_program = matches!(action, Action::Program { .. });
        let working_folder = if is_program { sources.path_in_cell(&job.cell.case.folder) } else { None };
        Ok(Artifact {
            sources: if is_program { sources.files.clone() } else { Arc::default() },
            outputs: FileTree([(file.into(), Node::File(FileNode::of(&job.folder.join(file))?))].into()),
            libraries,
            top: sources.top.clone(),
            spec: ArtifactSpec {
                root: None,
                working_folder: working_folder.unwrap_or_default(),
                action,
                run: job.run_spec(),
                executables: if is_program { vec![file.into()] } else { Vec::new() },
                library_folders: Vec::new(),
                env: Vec::new(),
                dependencies: job.dependencies.clone(),
                dependency_programs: job.dependency_programs(),
            },
        })
    }
}
