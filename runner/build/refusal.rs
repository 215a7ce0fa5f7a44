//! Asks nvcc whether it accepts a cell's architecture and host compiler.
//!
//! nvcc is run on an empty file, so that nothing in a case or in its output can be mistaken for a refusal.

use super::{Builder, Job, dependencies};
use crate::cuda::Stage;
use crate::cuda::nvcc::{Args, Kind};
use crate::record::{BuildRecord, Step};
use crate::text::shell_line;
use crate::toolkit::Command;
use crate::{diagnose, files};
use anyhow::Result;
use serde::{Deserialize, Serialize};

const EMPTY_FILE: &str = "empty.cu";

/// An nvcc command that was refused, with its output.
#[derive(Clone, Serialize, Deserialize)]
pub struct Refusal {
    command: String,
    exit: Option<i32>,
    output: String,
}

impl Builder {
    async fn check_for_refusal(&self, job: &Job, args: Vec<String>) -> Result<Option<Refusal>> {
        let argv = [vec![job.toolkit.probe()?.nvcc.clone()], job.ccbin(), args].concat();
        let key = files::digest(&("refusal", &job.toolkit.identity, &job.compiler, &argv));
        let find = async {
            let cache = self.cache(job).await?;
            if let Some(known) = cache.as_ref().and_then(|cache| cache.load_value(&key)) {
                return Ok(known);
            }
            let folder = job.toolkit.workspace.folder()?;
            fs_err::write(folder.join(EMPTY_FILE), "")?;
            let output = job.toolkit.run(Command::new(&argv, &folder)).await?;
            let messages: String =
                output.stderr.split_inclusive('\n').filter(|line| !line.starts_with("#$ ")).collect();
            let is_refusal = !output.succeeded() && diagnose::is_refusal(&messages);
            let refusal =
                is_refusal.then(|| Refusal { command: shell_line(&argv), exit: output.end.code(), output: messages });
            if (is_refusal || output.succeeded())
                && let Some(cache) = cache
            {
                cache.save_value(&key, &refusal)?;
            }
            Ok(refusal)
        };
        self.refusals.get(&key, find).await
    }

    /// Returns whether nvcc refused.
    async fn record_refusal(&self, job: &Job, args: Vec<String>, record: &mut BuildRecord) -> Result<bool> {
        let Some(Refusal { command, exit, output }) = self.check_for_refusal(job, args).await? else {
            return Ok(false);
        };
        record.refusal = Some(diagnose::first_error(&output).unwrap_or_else(|| output.clone()));
        // A program's own command has shown the refusal already.
        if job.cell.case.is_project() {
            let text = format!("$ {command}\n{output}");
            job.log.print(&text);
            job.compiler_log.print(&text);
            record.steps.push(Step::new(Stage::Compile, command, exit, 0.0));
        }
        Ok(true)
    }

    pub(super) async fn refuses_architecture(&self, job: &Job, record: &mut BuildRecord) -> Result<bool> {
        let Some(arch) = &job.arch else { return Ok(false) };
        let args = [arch.gencode(), ["--dryrun", "-c", EMPTY_FILE].map(String::from).into()].concat();
        self.record_refusal(job, args, record).await
    }

    pub(super) async fn refuses_host_compiler(&self, job: &Job, record: &mut BuildRecord) -> Result<bool> {
        let is_allowed = Args::parse(&job.options.flags).has(Kind::AllowUnsupportedCompiler)
            || record.calls.iter().any(|call| call.allows_unsupported_compiler);
        if is_allowed {
            return Ok(false);
        }
        self.record_refusal(job, ["-E", EMPTY_FILE, "-o", "empty.ii"].map(String::from).into(), record).await
    }

    /// Records any evidence that a failed build is not the case's fault. `output` is the output of a project's command.
    pub(super) async fn explain_failure(&self, job: &Job, record: &mut BuildRecord, output: &str) -> Result<()> {
        if files::is_disk_full(&job.folder) {
            record.machine_fault = Some("the disk is full".into());
        } else if let Some(fault) = diagnose::machine_fault(output) {
            record.machine_fault = Some(job.log.without_secrets(&fault));
        } else if !self.refuses_architecture(job, record).await? && !self.refuses_host_compiler(job, record).await? {
            record.missing =
                dependencies::explain_missing(job, record, output).map(|why| job.log.without_secrets(&why));
        }
        Ok(())
    }
}
