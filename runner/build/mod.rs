//! nvcc, CMake and custom commands; the step cache.
//!
//! A cell's build is a small graph: its compilations side by side, then the device link, then the link. Steps that
//! cells have in common are one node, and `slots` bounds how many run at once.

pub mod cache;
mod device_code;
mod faults;
mod job;
mod kernel;
mod nvcc;
pub mod nvrtc;
mod program;
mod project;
mod runnable;

pub use job::Job;
pub use project::tree;
pub use runnable::{Action, CTestCall, Runnable};

use crate::config::Kind;
use crate::cuda::Stage;
use crate::memo::Memo;
use crate::record::{Journal, Stop};
use crate::toolkit::Provisioner;
use anyhow::Result;
use cache::Cache;
use job::went_its_own_way;
use nvcc::Done;
use std::path::PathBuf;
use std::sync::Arc;
use tokio::sync::Semaphore;

/// Stands for a cell's scratch folder in commands and logs. `matrix shell` sets it.
pub const BUILD_VARIABLE: &str = "$BUILD";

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
