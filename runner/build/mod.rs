//! nvcc, CMake and custom commands; the step cache.
//!
//! A cell's build is a small graph: its compilations side by side, then the device link, then the link. Steps that
//! cells have in common are one node, and `slots` bounds how many run at once.

pub mod cache;
mod device_code;
mod faults;
mod kernel;
mod nvcc;
pub mod nvrtc;
mod program;
mod project;
mod runnable;

pub use project::tree;
pub use runnable::{Action, CTest, Runnable};

use crate::config::{Kind, Options};
use crate::cuda::{Arch, Stage};
use crate::files;
use crate::memo::Memo;
use crate::plan::{Cell, Library, Survey};
use crate::record::{Journal, Outcome, Step, Stop};
use crate::toolkit::{End, HostCompiler, Libraries, Provisioner, Toolkit, shell_line};
use anyhow::Result;
use cache::Cache;
use itertools::Itertools;
use nvcc::Done;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use tokio::sync::Semaphore;

/// Stands for a cell's scratch folder in commands and logs. `matrix shell` sets it.
pub const BUILD_VARIABLE: &str = "$BUILD";

/// A cell with all that it needs to be built.
pub struct Job {
    pub cell: Cell,
    pub arch: Arch,
    pub options: Options,
    pub toolkit: Arc<Toolkit>,
    pub compiler: HostCompiler,
    /// The conda packages that were asked for, whether or not the channel had them.
    pub asked_packages: Arc<BTreeSet<String>>,
    pub survey: Arc<Survey>,
    /// Empty, and this cell's alone.
    pub folder: PathBuf,
}

pub struct Builder {
    provisioner: Arc<Provisioner>,
    cache: Option<Cache>,
    slots: Semaphore,
    jobs: usize,
    /// Whether anything will be done with the programs.
    will_run: bool,
    compiled: Memo<(Done, PathBuf)>,
    objects: PathBuf,
}

fn trace(line: impl FnOnce() -> String) {
    if std::env::var_os("MATRIX_TRACE").is_some() {
        crate::progress::say(&line());
    }
}

/// Fails a cell whose build succeeded, but is not what its label says.
fn went_its_own_way(journal: &mut Journal, stage: Stage, fault: String) {
    journal.print(&format!("matrix: error: {fault}"));
    journal.stop = Some(Stop::at(Outcome::Failed, stage).saying(fault));
}

impl Job {
    /// A command as it is recorded.
    pub fn shown(&self, argv: &[String]) -> String {
        let folder = files::text(&self.folder);
        let word = |arg: &String| match arg.split_once(&folder) {
            Some((before, after)) => {
                let quoted = |part: &str| if part.is_empty() { String::new() } else { shell_line([part]) };
                format!("{}{BUILD_VARIABLE}{}", quoted(before), quoted(after))
            }
            None => shell_line([arg]),
        };
        argv.iter().map(word).join(" ")
    }

    /// Writes a step down, and says whether the build goes on.
    fn record(&self, journal: &mut Journal, stage: Stage, argv: &[String], done: Done) -> bool {
        let log = done.log.replace(&files::text(&self.folder), BUILD_VARIABLE);
        journal.record(
            Step { cached: done.cached, ..Step::new(stage, self.shown(argv), done.end.code(), done.seconds) },
            &log,
        );
        if done.end != End::Exit(0) {
            journal.stop = Some(faults::judge(self, stage, done.end, &log));
        }
        journal.stop.is_none()
    }

    fn runnable(&self, action: Action) -> Runnable {
        Runnable {
            folder: self.folder.clone(),
            sources: self.cell.case.folder.clone(),
            runs_in_place: self.survey.reads_above,
            action,
            run: self.cell.case.run.clone(),
            cuda: self.toolkit.version,
            modules: Vec::new(),
            libraries: Libraries::new(),
            library_folders: Vec::new(),
            env: Vec::new(),
        }
    }

    /// Stops the cell if one of them is another toolkit's.
    async fn libraries_of(&self, programs: &[PathBuf], journal: &mut Journal) -> Result<Libraries> {
        // Libraries that the case links with -L are found there, as if the program had been given that path.
        let flags = self.options.flags.iter().chain(&self.options.link_flags);
        let searched = std::iter::once("").chain(flags.map(String::as_str)).tuple_windows();
        let searched =
            searched.filter_map(|(before, flag)| if before == "-L" { Some(flag) } else { flag.strip_prefix("-L") });
        let own = searched
            .filter(|folder| !folder.is_empty() && !folder.ends_with("stubs"))
            .map(|folder| self.cell.case.folder.join(folder));
        let folders = self.compiler.runtime_folder.iter().cloned().chain(own).collect_vec();
        let libraries = self.toolkit.libraries_of(programs, &folders, &self.folder).await?;
        let homes = self
            .toolkit
            .runtime_folders
            .iter()
            .chain([&self.cell.case.folder])
            .filter_map(|folder| folder.canonicalize().ok())
            .collect_vec();
        let is_at_home = |path: &PathBuf| {
            path.canonicalize()
                .is_ok_and(|real| homes.iter().any(|home| real.starts_with(home) || path.starts_with(home)))
        };
        let is_local = matches!(self.toolkit.place, crate::toolkit::Place::Host);
        if let Some((_, path)) =
            libraries.iter().find(|(name, path)| is_local && Library::is_in_toolkits(name) && !is_at_home(path))
        {
            went_its_own_way(
                journal,
                Stage::Link,
                format!("the project used another toolkit's library: {}", path.display()),
            );
        }
        Ok(libraries)
    }
}

impl Builder {
    pub fn new(provisioner: Arc<Provisioner>, jobs: usize, use_cache: bool, will_run: bool) -> Result<Self> {
        let cache = use_cache.then(|| Cache::open(&provisioner.workspace)).transpose()?;
        let objects = provisioner.workspace.folder()?;
        Ok(Self { provisioner, cache, slots: Semaphore::new(jobs), jobs, will_run, compiled: Memo::default(), objects })
    }

    pub fn jobs(&self) -> usize {
        self.jobs
    }

    /// Without a runnable and without a stop in the journal, there was nothing to run.
    pub async fn build(&self, job: &Job) -> (Journal, Option<Runnable>) {
        let mut journal = Journal::default();
        let built = match &job.cell.case.kind {
            Kind::Program { sources } => self.build_program(job, sources, &mut journal).await,
            Kind::Kernel { source, launch } => self.build_kernel(job, source, launch, &mut journal).await,
            Kind::CMake { .. } | Kind::Commands { .. } => self.build_project(job, &mut journal).await,
        };
        let runnable = built.unwrap_or_else(|error| {
            journal.stop = Some(Stop::broken(&error));
            None
        });
        let runnable = runnable.filter(|_| journal.stop.is_none());
        (journal, runnable)
    }

    /// Sets a cell up for building by hand: its working folder, its variables and its commands.
    pub async fn prepare(&self, job: &Job) -> Result<Bench> {
        let mut bench = self.prepare_project(job, false).await?;
        let steps = match &job.cell.case.kind {
            Kind::Program { sources } => {
                let steps = self.program_steps(job, sources)?;
                steps.compiles.into_iter().chain(steps.device_link).chain([steps.link]).collect()
            }
            Kind::Kernel { source, .. } if !job.cell.uses_nvrtc() => vec![self.kernel_step(job, source)?],
            _ => Vec::new(),
        };
        bench.commands.extend(steps.iter().map(|step| (Stage::Compile, step.argv())));
        Ok(bench)
    }

    pub fn trim_cache(&self) {
        self.cache.iter().for_each(Cache::trim);
    }
}

/// Where and how a cell's commands run.
pub struct Bench {
    pub folder: PathBuf,
    pub env: Vec<(String, String)>,
    pub commands: Vec<(Stage, Vec<String>)>,
}
