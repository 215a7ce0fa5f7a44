//! How a process ended.

use itertools::Itertools;
use libc::{SIGHUP, SIGINT, SIGKILL, SIGTERM, SIGXCPU, SIGXFSZ};
use regex::Regex;
use serde::{Deserialize, Serialize};
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ProcessEnd {
    Exit(i32),
    Signal(i32),
    TimedOut,
}

/// The signals that come from outside a program, including those for the limits on CPU time and file size.
const EXTERNAL_SIGNALS: [i32; 6] = [SIGHUP, SIGINT, SIGKILL, SIGTERM, SIGXCPU, SIGXFSZ];
/// A shell reports a child's death by a signal as this plus the signal's number.
const SIGNAL_STATUS_BASE: i32 = 128;

/// Whether a line is a report from nvcc, GCC, Clang, make or Ninja that one of those signals killed a child process.
pub fn reports_a_kill(line: &str) -> bool {
    static KILL_REPORT: LazyLock<Regex> = LazyLock::new(|| {
        let (numbers, statuses) = (
            EXTERNAL_SIGNALS.iter().join("|"),
            EXTERNAL_SIGNALS.iter().map(|signal| SIGNAL_STATUS_BASE + signal).join("|"),
        );
        let names = "Hangup|Interrupt|Killed|Terminated|CPU time limit exceeded|File size limit exceeded";
        let patterns = [
            format!(r"(died due to|terminated with) signal ({numbers})\b"),
            format!(r"\*\*\* \[.*\] Error ({statuses})$|^FAILED: \[code=({statuses})\]"),
            format!(
                r"(\*\*\* \[.*\] |unable to execute command: )({names})( \(core dumped\))?$|({names}) signal terminated"
            ),
            "^Killed$".into(),
        ];
        Regex::new(&patterns.join("|")).expect("the patterns are constant")
    });
    KILL_REPORT.is_match(line)
}

impl ProcessEnd {
    /// Whether a signal from outside the program ended it.
    pub fn is_kill(self) -> bool {
        matches!(self, Self::Signal(signal) if EXTERNAL_SIGNALS.contains(&signal))
    }

    /// Whether the exit status says that a child process was killed, in the way that nvcc and shells report it.
    pub fn is_child_killed(self) -> bool {
        self.code().is_some_and(|code| Self::Signal(code - SIGNAL_STATUS_BASE).is_kill())
    }

    pub fn code(self) -> Option<i32> {
        if let Self::Exit(code) = self { Some(code) } else { None }
    }
}

impl std::fmt::Display for ProcessEnd {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Exit(code) => write!(f, "exited with status {code}"),
            Self::Signal(number) => {
                write!(
                    f,
                    "was ended by {}",
                    nix::sys::signal::Signal::try_from(*number).map_or("a signal", |signal| signal.as_str())
                )
            }
            Self::TimedOut => f.write_str("ran past its time limit"),
        }
    }
}

impl From<std::process::ExitStatus> for ProcessEnd {
    fn from(status: std::process::ExitStatus) -> Self {
        use std::os::unix::process::ExitStatusExt;
        status.code().map_or_else(|| Self::Signal(status.signal().unwrap_or(0)), Self::Exit)
    }
}
