//! A command and its output, for both the host and containers.

use crate::record::{LogWriter, ProcessEnd};
use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// This many bytes of a stream's start, and as many of its end, stay in memory.
const KEPT_BYTES: usize = 8 << 20;
/// A program that prints without end must not fill the disk. Past this, only the end of a stream is logged.
const MAX_LOGGED_BYTES: usize = 256 << 20;
/// The last bytes are not logged until `finish`, which may remove a container's end marker from them.
const HELD_BYTES: usize = 64;
const MAX_LINE_BYTES: usize = 1 << 20;

/// A command to run on the host or in a container.
#[derive(Clone, Debug)]
pub struct Command {
    pub argv: Vec<String>,
    pub folder: PathBuf,
    /// The whole environment: nothing is inherited. If a name appears twice, the later value counts.
    pub env: Vec<(String, String)>,
    pub timeout: Duration,
    /// Receives both output streams as they arrive.
    pub log: Option<LogWriter>,
}

impl Command {
    pub fn new(argv: impl IntoIterator<Item = impl Into<String>>, folder: &Path) -> Self {
        Self {
            argv: argv.into_iter().map(Into::into).collect(),
            folder: folder.to_owned(),
            env: Vec::new(),
            timeout: crate::settings::limits().build_time,
            log: None,
        }
    }

    pub fn script(script: &str, folder: &Path) -> Self {
        Self::new(["/bin/sh", "-c", script], folder)
    }

    pub fn logged_to(self, log: &LogWriter) -> Self {
        Self { log: Some(log.clone()), ..self }
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        variable_in(&self.env, name)
    }

    pub fn with_env(mut self, more: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Self {
        self.env.extend(more.into_iter().map(|(name, value)| (name.into(), value.into())));
        self
    }
}

pub(super) fn variable_in<'a>(env: &'a [(String, String)], name: &str) -> Option<&'a str> {
    env.iter().rev().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
}

/// How a command ended, and what it printed.
#[derive(Clone, Debug)]
pub struct Output {
    pub end: ProcessEnd,
    pub stdout: String,
    pub stderr: String,
    /// Part of the standard output was dropped.
    pub truncated: bool,
    pub seconds: f64,
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.end == ProcessEnd::Exit(0)
    }

    pub fn text(&self) -> String {
        let separator = if self.stdout.is_empty() || self.stdout.ends_with('\n') { "" } else { "\n" };
        format!("{}{separator}{}", self.stdout, self.stderr)
    }
}

/// One output stream: all of it goes to the log, and its start and end stay in memory.
#[derive(Default)]
pub(super) struct StreamCapture {
    start: Vec<u8>,
    end: VecDeque<u8>,
    pub dropped: usize,
    log: Option<LogWriter>,
    /// Whole lines go to the log, so that the two streams do not mix within a line.
    unlogged: Vec<u8>,
    logged: usize,
}

impl StreamCapture {
    pub fn new(command: &Command) -> Self {
        Self { log: command.log.clone(), ..Self::default() }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let (early, late) = bytes.split_at(bytes.len().min(KEPT_BYTES - self.start.len()));
        self.start.extend_from_slice(early);
        self.end.extend(late);
        let excess = self.end.len().saturating_sub(KEPT_BYTES);
        self.end.drain(..excess);
        self.dropped += excess;

        let Some(log) = &self.log else { return };
        if self.logged > MAX_LOGGED_BYTES {
            return;
        }
        self.unlogged.extend_from_slice(bytes);
        let ready = self.unlogged.len().saturating_sub(HELD_BYTES);
        let length = match memchr::memrchr(b'\n', &self.unlogged[..ready]) {
            Some(line_end) => line_end + 1,
            None if ready > MAX_LINE_BYTES => ready,
            None => return,
        };
        log.write(&self.unlogged[..length]);
        self.unlogged.drain(..length);
        self.logged += length;
    }

    /// The last `count` bytes.
    pub fn tail(&self, count: usize) -> Vec<u8> {
        let mut tail: Vec<u8> = self.start.iter().chain(&self.end).rev().take(count).copied().collect();
        tail.reverse();
        tail
    }

    /// The text, without its last `trailer` bytes.
    pub fn finish(mut self, trailer: usize) -> String {
        if let Some(log) = &self.log {
            let missing = self.start.len() + self.dropped + self.end.len() - self.logged;
            if missing > self.unlogged.len() {
                self.unlogged = self.tail(missing.min(MAX_LINE_BYTES));
                log.print(&format!("[{} bytes left out]", missing - self.unlogged.len()));
            }
            log.print(&String::from_utf8_lossy(&self.unlogged[..self.unlogged.len() - trailer]));
        }
        if self.dropped > 0 {
            self.start.extend(format!("\n[{} bytes left out]\n", self.dropped).bytes());
        }
        self.start.extend(self.end);
        String::from_utf8_lossy(&self.start[..self.start.len() - trailer]).into_owned()
    }
}
