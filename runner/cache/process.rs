//! Runs compiler processes, no more than `--jobs` at a time.

use super::observe::{self, Event};
use super::slots::JobSlots;
use crate::record::{CacheMiss, ProcessEnd};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

/// From this status on, a shell reports a command that could not start or that a signal killed.
pub const FIRST_ABNORMAL_STATUS: i32 = 126;
/// A shell reports a command that a signal killed as this status plus the signal's number.
pub const SIGNAL_STATUS_BASE: i32 = 128;
const SIGKILL_STATUS: i32 = SIGNAL_STATUS_BASE + libc::SIGKILL;

pub type Env = BTreeMap<String, String>;

/// How a process ended and what it printed, whether it ran or was replayed from the cache.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProcessResult {
    pub end: ProcessEnd,
    pub stdout: String,
    pub stderr: String,
    /// This excludes the time spent waiting for a slot or for another cell's step.
    pub seconds: f64,
    pub cached: bool,
    pub miss: Option<CacheMiss>,
}

impl ProcessResult {
    pub fn succeeded(&self) -> bool {
        self.end == ProcessEnd::Exit(0)
    }

    /// The kernel ends a process with SIGKILL when memory runs out.
    pub fn may_have_lacked_memory(&self) -> bool {
        let is_about_memory =
            |line: String| ["memory", "Memory", "Killed", "signal 9"].iter().any(|sign| line.contains(sign));
        match self.end {
            ProcessEnd::Exit(0) => false,
            ProcessEnd::Signal(libc::SIGKILL) | ProcessEnd::Exit(SIGKILL_STATUS) => true,
            _ => crate::diagnose::machine_fault(&self.text()).is_some_and(is_about_memory),
        }
    }

    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }
}

/// A process that is ready to run in a job slot.
pub struct Process<'a> {
    pub argv: &'a [String],
    pub working: &'a Path,
    pub env: &'a Env,
    pub temporary: &'a Path,
    pub slots: &'a JobSlots,
}

impl Process<'_> {
    /// Runs the process. If `on_event` is given, the process is observed and has no standard input.
    pub fn run(&self, on_event: Option<&mut dyn FnMut(Event)>) -> Result<ProcessResult> {
        self.run_with_slots(JobSlots::acquire, on_event)
    }

    /// Runs the process while no other job is running.
    pub fn run_alone(&self) -> Result<ProcessResult> {
        self.run_with_slots(JobSlots::acquire_all, None)
    }

    fn run_with_slots<T>(
        &self,
        acquire: fn(&JobSlots) -> Result<T>,
        on_event: Option<&mut dyn FnMut(Event)>,
    ) -> Result<ProcessResult> {
        let (mut stdout, mut stderr) = (tempfile::tempfile_in(self.temporary)?, tempfile::tempfile_in(self.temporary)?);
        let mut command = Command::new(&self.argv[0]);
        command
            .args(&self.argv[1..])
            .current_dir(self.working)
            .env_clear()
            .envs(self.env)
            .env("TMPDIR", self.temporary);
        command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let slot = acquire(self.slots)?;
        let started = Instant::now();
        let status = match on_event {
            Some(on_event) => observe::run(command.stdin(Stdio::null()), on_event),
            None => command.status(),
        };
        let seconds = started.elapsed().as_secs_f64();
        drop(slot);
        let end = status.with_context(|| format!("can't start {}", self.argv[0]))?.into();
        tracing::debug!("{seconds:.3} s {}", self.argv.join(" "));
        Ok(ProcessResult {
            end,
            stdout: read_from_start(&mut stdout)?,
            stderr: read_from_start(&mut stderr)?,
            seconds,
            cached: false,
            miss: None,
        })
    }
}

fn read_from_start(file: &mut File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
