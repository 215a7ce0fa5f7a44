//! A cell's log. It is written as the commands run, and a long one goes to disk.

use std::borrow::Cow;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

/// Most logs are a few lines long, and creating a file for each would take longer than a cached build does.
const MAX_BYTES_IN_MEMORY: usize = 32 << 10;

/// Shorter values are not hidden, because one such as `1` or `true` would match all over a log.
const MIN_SECRET_BYTES: usize = 8;

/// A finished log.
#[derive(Clone, Debug, PartialEq)]
pub enum Log {
    Text(String),
    File(PathBuf),
}

impl Default for Log {
    fn default() -> Self {
        Self::Text(String::new())
    }
}

impl Log {
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Text(text) if text.is_empty())
    }

    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) => text.into(),
            Self::File(path) => crate::files::read_lossy(path).into(),
        }
    }
}

/// Appends to a log, hiding secrets and shortening paths. Clones write to the same log.
#[derive(Clone, Debug)]
pub struct LogWriter(Arc<Mutex<LogState>>);

#[derive(Debug)]
struct LogState {
    path: PathBuf,
    buffer: Vec<u8>,
    is_on_disk: bool,
    /// Paths that differ from run to run, each with the text that is shown in its place.
    aliases: Vec<(String, String)>,
    /// The values of the caller's variables, each with the text that is shown in its place.
    secrets: Vec<(String, String)>,
}

impl LogState {
    fn flush(&mut self) {
        let file = std::fs::OpenOptions::new().create(true).append(true).open(&self.path);
        // If the disk is full, the text stays in memory. The build reports the full disk itself.
        if file.and_then(|mut file| file.write_all(&self.buffer)).is_ok() {
            self.buffer.clear();
            self.is_on_disk = true;
        }
    }
}

impl LogWriter {
    /// `path` is created only if the log grows long.
    pub fn new(path: PathBuf) -> Self {
        Self(Arc::new(Mutex::new(LogState {
            path,
            buffer: Vec::new(),
            is_on_disk: false,
            aliases: Vec::new(),
            secrets: Vec::new(),
        })))
    }

    pub fn show_as(&self, path: &Path, alias: &str) {
        self.0.lock().unwrap().aliases.push((crate::files::path_string(path), alias.to_owned()));
    }

    /// Makes the log show `$NAME` in place of the caller's value of each of these variables.
    pub fn hide_variables(&self, names: &[String]) {
        let given = names.iter().filter_map(|name| Some((std::env::var(name).ok()?, format!("${name}"))));
        self.0.lock().unwrap().secrets.extend(given.filter(|(value, _)| value.len() >= MIN_SECRET_BYTES));
    }

    pub fn without_secrets(&self, text: &str) -> String {
        let state = self.0.lock().unwrap();
        crate::text::redact(
            &state.secrets.iter().fold(text.to_owned(), |text, (value, name)| text.replace(value, name)),
        )
    }

    /// The text as the log would show it.
    pub fn with_aliases(&self, text: &str) -> String {
        let text = self.without_secrets(text);
        let state = self.0.lock().unwrap();
        state.aliases.iter().fold(text, |text, (path, alias)| text.replace(path, alias))
    }

    pub fn write(&self, bytes: &[u8]) {
        let text = self.with_aliases(&String::from_utf8_lossy(bytes));
        let mut state = self.0.lock().unwrap();
        state.buffer.extend_from_slice(text.as_bytes());
        if state.buffer.len() > MAX_BYTES_IN_MEMORY {
            state.flush();
        }
    }

    /// Adds the text as whole lines.
    pub fn print(&self, text: &str) {
        if !text.is_empty() {
            let line_end = if text.ends_with('\n') { "" } else { "\n" };
            self.write(format!("{text}{line_end}").as_bytes());
        }
    }

    /// The log so far.
    pub fn snapshot(&self) -> Log {
        let mut state = self.0.lock().unwrap();
        if !state.is_on_disk {
            return Log::Text(String::from_utf8_lossy(&state.buffer).into_owned());
        }
        state.flush();
        Log::File(state.path.clone())
    }
}
