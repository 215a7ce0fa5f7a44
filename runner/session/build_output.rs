//! The output of a build, and how it is run for each cell that shares the build.

use super::{CellMeta, FinishedCell};
use crate::artifact::Artifact;
use crate::config::DriverChoice;
use crate::cuda::Version;
use crate::gpu::{GpuHost, RunJob};
use crate::judge::CellRecord;
use crate::record::{BuildRecord, Log, LogWriter};
use crate::text;
use crate::toolkit::{Libraries, Toolkit, Workspace};
use std::path::PathBuf;
use std::sync::Arc;

/// The record, logs and artifact of one build.
#[derive(Clone)]
pub struct BuildOutput {
    pub record: BuildRecord,
    pub log: Log,
    /// The output of a project's own compiler calls.
    pub compiler_log: Log,
    pub artifact: Option<Arc<Artifact>>,
}

/// The libraries of a forward-compatibility package, or why there are none.
pub type DriverPackage = Result<Libraries, String>;

/// Runs the output of builds on the GPU.
pub struct CellRunner<'a> {
    pub host: &'a GpuHost,
    pub workspace: &'a Workspace,
    /// Absent for a bundle's cell.
    pub toolkit: Option<Arc<Toolkit>>,
    pub cupti: Option<PathBuf>,
}

impl CellMeta {
    /// The branch of the forward-compatibility package that the cell runs on, if any.
    pub fn driver_branch(&self) -> Option<u32> {
        match self.key.driver_choice.as_ref()?.parse().ok()? {
            DriverChoice::Branch(branch) => Some(branch),
            DriverChoice::Host => None,
        }
    }
}

impl BuildOutput {
    pub fn without_commands(record: BuildRecord) -> Self {
        Self { record, log: Log::default(), compiler_log: Log::default(), artifact: None }
    }

    /// A cell that has this build's record and its own copy of the build's log.
    pub fn cell(&self, meta: CellMeta, cuda: Option<Version>, workspace: &Workspace) -> FinishedCell {
        let log = LogWriter::new(workspace.new_path());
        log.print(&self.log.text());
        let record = CellRecord { cuda, build: self.record.clone(), ..CellRecord::default() };
        FinishedCell { meta, record, log, retargeted_log: None, compiler_log: self.compiler_log.clone() }
    }
}

impl CellRunner<'_> {
    /// Runs the cell. `retargeted` gives the retargeted build, and is awaited only if the GPU cannot load the first
    /// build.
    pub async fn run(
        &self,
        cell: &mut FinishedCell,
        built: &BuildOutput,
        driver: Option<DriverPackage>,
        retargeted: impl Future<Output = Option<BuildOutput>>,
    ) {
        let Some(artifact) = built.artifact.clone() else { return };
        let driver = match driver.transpose() {
            Ok(libraries) => cell.meta.driver_branch().zip(libraries),
            Err(why) => {
                cell.record.missing_driver = Some(why);
                return;
            }
        };
        let (toolkit, cupti, keeps_stdout) = (self.toolkit.clone(), self.cupti.clone(), cell.meta.compare.is_some());
        let job = RunJob { artifact, toolkit, cupti, driver, keeps_stdout, log: cell.log.clone() };
        self.record_run(&job, &mut cell.record).await;
        if !cell.record.needs_retargeting() {
            return;
        }
        let Some(second) = retargeted.await else { return };
        let log = LogWriter::new(self.workspace.new_path());
        log.print(&second.log.text());
        let mut record = CellRecord { cuda: cell.record.cuda, build: second.record, ..CellRecord::default() };
        if let Some(artifact) = second.artifact {
            self.record_run(&RunJob { artifact, log: log.clone(), ..job }, &mut record).await;
        }
        cell.record.retargeted = Some(Box::new(record));
        cell.retargeted_log = Some(log.snapshot());
    }

    async fn record_run(&self, job: &RunJob, record: &mut CellRecord) {
        if let Err(error) = self.host.run(job, record).await {
            record.build.machine_fault = Some(text::describe(&error));
        }
    }
}
