//! Starting the compilers, no more than `--jobs` at a time.

use super::observe::{self, Event};
use crate::record::{CacheMiss, End};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub type Env = BTreeMap<String, String>;

/// The run's job slots, shared by all of its processes. A slot is a locked file, so a killed process frees its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Slots {
    pub folder: PathBuf,
    pub count: usize,
}

impl Slots {
    /// Waits for the lock of this name. Dropping the file releases it.
    pub fn lock(&self, name: &str) -> Result<File> {
        let file = fs_err::File::create(self.folder.join(name))?.into_file();
        file.lock()?;
        Ok(file)
    }

    /// Waits for a free slot. Dropping the file releases it.
    pub fn acquire(&self) -> Result<File> {
        let _queue = self.lock("queue")?;
        let open = |slot| Ok(fs_err::File::create(self.folder.join(format!("slot-{slot}")))?.into_file());
        let mut slots: Vec<File> = (0..self.count).map(open).collect::<Result<_>>()?;
        loop {
            if let Some(free) = slots.iter().position(|slot| slot.try_lock().is_ok()) {
                return Ok(slots.swap_remove(free));
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finished {
    pub end: End,
    pub stdout: String,
    pub stderr: String,
    /// Without the time spent waiting for a slot or for another cell's step.
    pub seconds: f64,
    pub cached: bool,
    pub miss: Option<CacheMiss>,
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.end == End::Exit(0)
    }

    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }
}

pub struct Process<'a> {
    pub argv: &'a [String],
    pub working: &'a Path,
    pub env: &'a Env,
    pub temporary: &'a Path,
    pub slots: &'a Slots,
}

impl Process<'_> {
    /// With `on_event`, the process is observed and has no standard input.
    pub fn run(&self, on_event: Option<&mut dyn FnMut(Event)>) -> Result<Finished> {
        let (mut stdout, mut stderr) = (tempfile::tempfile_in(self.temporary)?, tempfile::tempfile_in(self.temporary)?);
        let mut command = Command::new(&self.argv[0]);
        command
            .args(&self.argv[1..])
            .current_dir(self.working)
            .env_clear()
            .envs(self.env)
            .env("TMPDIR", self.temporary);
        command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let slot = self.slots.acquire()?;
        let started = Instant::now();
        let status = match on_event {
            Some(on_event) => observe::run(command.stdin(Stdio::null()), on_event),
            None => command.status(),
        };
        let seconds = started.elapsed().as_secs_f64();
        drop(slot);
        let end = status.with_context(|| format!("can't start {}", self.argv[0]))?.into();
        tracing::debug!("{seconds:.3} s {}", self.argv.join(" "));
        Ok(Finished {
            end,
            stdout: text_of(&mut stdout)?,
            stderr: text_of(&mut stderr)?,
            seconds,
            cached: false,
            miss: None,
        })
    }
}

fn text_of(file: &mut File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
