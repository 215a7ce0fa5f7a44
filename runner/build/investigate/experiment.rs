//! Running the failing command again with a change, within a time budget.

use super::preprocessed::{Origin, Preprocessed};
use crate::build::{Builder, Job};
use crate::cuda::nvcc::{Args, Kind, Phase};
use crate::record::{Investigation, Remedy, RemedyOutcome, SourceMessage, Tool};
use crate::toolkit::{CellDir, Command, Output};
use crate::{diagnose, files, intercept};
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

/// The folder for the experiments' files, inside the cell's directory.
const FOLDER: &str = ".matrix/experiment";

/// The compiler or linker call that failed. Its paths are those that the cell's commands see.
pub struct FailedCall<'a> {
    pub tool: Tool,
    pub args: Args,
    /// The working folder.
    pub working: PathBuf,
    pub env: Vec<(String, String)>,
    pub output: String,
    /// None for a program or a kernel.
    pub dir: Option<&'a CellDir>,
}

/// The state of one investigation: the failed call, what has been found so far, and the time that is left.
pub struct Experiments<'a> {
    pub builder: &'a Builder,
    pub job: &'a Job,
    pub call: FailedCall<'a>,
    /// The call's first error.
    pub error: SourceMessage,
    /// All of the call's errors.
    original_errors: Vec<SourceMessage>,
    pub found: Investigation,
    time_left: Duration,
    has_reproduced: bool,
    preprocessed: Option<Arc<Preprocessed>>,
}

impl<'a> Experiments<'a> {
    pub fn new(
        builder: &'a Builder,
        job: &'a Job,
        call: FailedCall<'a>,
        original_errors: Vec<SourceMessage>,
        budget: Duration,
    ) -> Result<Self> {
        let error = original_errors.first().context("the call reported no error")?.clone();
        fs_err::create_dir_all(job.folder.join(FOLDER))?;
        let name = |source: &str| files::path_string(Path::new(Path::new(source).file_name().unwrap_or_default()));
        let found = Investigation { source: call.args.sources().next().map(name), ..Investigation::default() };
        Ok(Self {
            builder,
            job,
            call,
            error,
            original_errors,
            found,
            time_left: budget,
            has_reproduced: false,
            preprocessed: None,
        })
    }

    /// Returns None if nothing was tried or found.
    pub fn finish(self) -> Option<Investigation> {
        files::discard(&self.job.folder.join(FOLDER));
        let Investigation { source: _, trials, finding, deprecation } = &self.found;
        let is_empty = trials.is_empty() && finding.is_none() && deprecation.is_none();
        if is_empty { None } else { Some(self.found) }
    }

    /// The cell's directory.
    pub fn root(&self) -> &Path {
        self.call.dir.map_or(&self.job.folder, |dir| &dir.root)
    }

    pub fn origin_of(&self, file: &str) -> Origin {
        Origin::of(&self.call.working.join(file), self.job, self.root())
    }

    pub fn origin_of_error(&self) -> Option<Origin> {
        self.error.file.as_deref().map(|file| self.origin_of(file))
    }

    /// Takes a command's time from the budget. This includes its wait for a job slot, so the budget bounds the time
    /// that an investigation adds to a run.
    pub fn spend(&mut self, output: &Output) -> Result<()> {
        self.time_left = self.time_left.saturating_sub(Duration::from_secs_f64(output.seconds));
        ensure!(!self.time_left.is_zero(), "its time budget is used up");
        Ok(())
    }

    pub fn within_budget(&self, command: Command) -> Command {
        Command { timeout: self.time_left, ..command }
    }

    /// Runs a command where the failed call ran.
    pub async fn run(&mut self, argv: Vec<String>) -> Result<Output> {
        let command = self.within_budget(Command::new(argv, &self.call.working).with_env(self.call.env.clone()));
        let output = match self.call.dir {
            Some(dir) => dir.run(self.job.toolkit.in_environment(command)).await?,
            None => self.job.toolkit.run(command).await?,
        };
        self.spend(&output)?;
        Ok(output)
    }

    pub async fn read(&mut self, file: &str) -> Result<String> {
        Ok(self.run(vec!["cat".into(), "--".into(), file.into()]).await?.stdout)
    }

    /// Writes a file for an experiment, and returns its path.
    pub fn write(&self, name: &str, text: &str) -> Result<String> {
        fs_err::write(self.job.folder.join(FOLDER).join(name), text)?;
        Ok(files::path_string(&self.root().join(FOLDER).join(name)))
    }

    /// Runs the call's compiler through the cache. Its output file is thrown away.
    pub async fn compile(&mut self, args: Args) -> Result<Output> {
        let writes = [Kind::Output, Kind::Dependencies, Kind::DependencyFile, Kind::DependencyTarget, Kind::KeepFiles];
        let mut args = args.without(|arg| writes.contains(&arg.kind));
        if args.phase() != Phase::Query {
            args.append(["-o", &files::path_string(&self.root().join(FOLDER).join("output.o"))]);
        }
        let setup = files::path_string(&self.root().join(intercept::SETUP_FILE));
        let start = [intercept::EXPERIMENT_COMMAND.to_owned(), setup, self.call.tool.to_string()];
        self.run(self.job.toolkit.launcher().await?.into_iter().chain(start).chain(args.words()).collect()).await
    }

    /// Whether the output has the call's first error.
    pub fn has_same_error(&self, output: &Output) -> bool {
        let line_and_text = |error: &SourceMessage| {
            (
                error.line,
                error.message.rsplit_once("error").map(|(_, text)| text.to_owned()).unwrap_or(error.message.clone()),
            )
        };
        diagnose::errors(&output.text()).iter().any(|error| line_and_text(error) == line_and_text(&self.error))
    }

    pub async fn try_remedy(&mut self, remedy: Remedy) -> Result<RemedyOutcome> {
        if let Some(effect) = self.found.effect_of(&remedy) {
            return Ok(effect);
        }
        // A project's call may have depended on a variable or a file that is gone now, so first check that it still
        // fails.
        if self.call.dir.is_some() && !self.has_reproduced {
            let unchanged = self.compile(self.call.args.clone()).await?;
            ensure!(self.has_same_error(&unchanged), "the command does not fail in the same way again");
            self.has_reproduced = true;
        }
        let (mut added, removed) = (Args::parse(&remedy.add), Args::parse(&remedy.remove));
        // A call of the host compiler takes the values of `-Xcompiler` directly.
        if self.call.tool != Tool::Nvcc {
            let direct = |arg: crate::cuda::nvcc::Arg| {
                if arg.kind == Kind::CompilerOptions { vec![arg.value] } else { arg.words }
            };
            added = Args::parse(added.0.into_iter().flat_map(direct));
        }
        let is_replaced = |kind| matches!(kind, Kind::Standard | Kind::HostCompiler | Kind::Rdc) && added.has(kind);
        let mut args = self
            .call
            .args
            .clone()
            .without(|arg| is_replaced(arg.kind) || removed.0.iter().any(|other| other.words == arg.words));
        args.0.extend(added.0);
        let output = self.compile(args).await?;

        let errors = diagnose::errors(&output.text());
        // An error that stops the compiler earlier would hide the one in question.
        let is_later = |error: &SourceMessage| {
            self.original_errors.contains(error)
                || (error.file.is_some() && error.file == self.error.file && error.line > self.error.line)
        };
        let effect = if output.succeeded() {
            RemedyOutcome::Builds
        } else if self.has_same_error(&output) {
            RemedyOutcome::SameError
        } else if errors.first().is_some_and(is_later) {
            RemedyOutcome::OtherErrors
        } else {
            RemedyOutcome::Unknown
        };
        tracing::debug!("{} {remedy}: {effect:?}", self.job.cell.id());
        self.found.trials.push((remedy, effect));
        Ok(effect)
    }

    /// The macros and includes of the failing file, up to its first error.
    pub async fn preprocessed(&mut self) -> Result<Arc<Preprocessed>> {
        if self.preprocessed.is_none() {
            let mut args = self.call.args.clone().without(|arg| matches!(arg.kind, Kind::Phase(_)));
            if self.call.tool == Tool::Nvcc
                && let Some(arch) = &self.job.arch
            {
                args.append(["-E"]);
                args = args.for_arch(arch);
            } else {
                let first = args.all(Kind::Architecture).next().cloned();
                args = args.without(|arg| arg.kind == Kind::Architecture);
                args.0.extend(first);
                args.append(["-E"]);
            }
            args.append([if self.call.tool == Tool::Nvcc { "-Xcompiler=-dD" } else { "-dD" }]);
            let text = self.compile(args).await?.stdout;
            let error = self.error.file.as_deref().zip(self.error.line);
            self.preprocessed = Some(Arc::new(Preprocessed::read(&text, error, &|file| self.origin_of(file))));
        }
        self.preprocessed.clone().context("it was just set")
    }
}
