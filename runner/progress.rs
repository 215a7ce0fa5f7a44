//! Progress on standard error: live on a terminal, plain lines elsewhere.

use crate::text::{for_display, one_line};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use std::{io::Write, sync::LazyLock, time::Duration};

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Prints a permanent line above the progress bars.
pub fn say(line: &str) {
    // A closed standard error is no reason to stop a run.
    BARS.suspend(|| writeln!(std::io::stderr(), "{}", for_display(line))).ok();
}

/// Sends the `tracing` messages of this crate to a writer, one to a line.
pub fn trace_to(writer: impl Write + Send + 'static) {
    use tracing_subscriber::{filter::Targets, prelude::*};
    let lines = tracing_subscriber::fmt::layer().without_time().with_level(false).with_target(false);
    let own = Targets::new().with_target(env!("CARGO_CRATE_NAME"), tracing::Level::DEBUG);
    tracing_subscriber::registry().with(lines.with_writer(std::sync::Mutex::new(writer))).with(own).init();
}

/// Standard error, written above the progress bars.
pub struct StderrWriter;

impl Write for StderrWriter {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        say(String::from_utf8_lossy(bytes).trim_end());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// A spinner or progress bar for work in progress. It is removed from the screen when dropped.
pub struct Task(ProgressBar);

impl Task {
    fn styled(template: &str) -> Self {
        let style = ProgressStyle::with_template(template).expect("the templates are constant");
        let bar = BARS.add(ProgressBar::new(0).with_style(style.progress_chars("=> ")));
        if !BARS.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(150));
        }
        Self(bar)
    }

    pub fn start(what: &str) -> Self {
        say(what);
        let task = Self::styled("{spinner} {prefix} {wide_msg}");
        task.0.set_prefix(one_line(what));
        task
    }

    pub fn counting(total: usize) -> Self {
        let task = Self::styled("[{bar:30}] {pos}/{len} cells, {elapsed} {wide_msg}");
        task.0.set_length(total as u64);
        task
    }

    pub fn detail(&self, text: &str) {
        self.0.set_message(one_line(text.lines().last().unwrap_or_default()));
    }

    /// Counts one finished cell. On a terminal, its line is printed permanently only if it is `notable`.
    pub fn advance(&self, line: &str, notable: bool) {
        self.0.inc(1);
        if notable || BARS.is_hidden() { say(line) } else { self.detail(line) }
    }

    /// Corrects the total when `planned` cells turn out to be `actual` cells.
    pub fn recount(&self, planned: usize, actual: usize) {
        self.0.inc_length(actual as u64);
        self.0.dec_length(planned as u64);
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
