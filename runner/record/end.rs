//! How a process ended.

use itertools::Itertools;
use regex::Regex;
use serde::{Deserialize, Serialize};
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum End {
    Exit(i32),
    Signal(i32),
    TimedOut,
}

/// The signals that come from outside a program: HUP, INT, KILL, TERM, and the limits on CPU time and file size.
const EXTERNAL_SIGNALS: [i32; 6] = [1, 2, 9, 15, 24, 25];

/// Whether a line is a report from nvcc, GCC, Clang, make or Ninja that one of those signals killed a child process.
pub fn reports_a_kill(line: &str) -> bool {
    static KILL_REPORT: LazyLock<Regex> = LazyLock::new(|| {
        let (numbers, statuses) =
            (EXTERNAL_SIGNALS.iter().join("|"), EXTERNAL_SIGNALS.iter().map(|signal| 128 + signal).join("|"));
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

impl End {
    /// Whether a signal from outside the program ended it.
    pub fn is_kill(self) -> bool {
        matches!(self, Self::Signal(signal) if EXTERNAL_SIGNALS.contains(&signal))
    }

    /// Whether the exit status says that a child process was killed. nvcc and shells then exit with 128 plus the
    /// signal.
    pub fn is_child_killed(self) -> bool {
        self.code().is_some_and(|code| Self::Signal(code - 128).is_kill())
    }

    pub fn code(self) -> Option<i32> {
        if let Self::Exit(code) = self { Some(code) } else { None }
    }
}

impl std::fmt::Display for End {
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

impl From<std::process::ExitStatus> for End {
    fn from(status: std::process::ExitStatus) -> Self {
        use std::os::unix::process::ExitStatusExt;
        status.code().map_or_else(|| Self::Signal(status.signal().unwrap_or(0)), Self::Exit)
    }
}
