//! A command, and what came of it, wherever it ran.

use itertools::Itertools;
use regex::Regex;
use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

/// Of a longer stream, this much of the start and this much of the end are kept.
const KEPT_BYTES: usize = 8 << 20;

#[derive(Clone, Debug)]
pub struct Command {
    pub argv: Vec<String>,
    pub folder: PathBuf,
    /// The whole environment: nothing is inherited. Of two values for one name, the later counts.
    pub env: Vec<(String, String)>,
    pub timeout: Duration,
}

impl Command {
    pub fn new(argv: impl IntoIterator<Item = impl Into<String>>, folder: &Path) -> Self {
        Self {
            argv: argv.into_iter().map(Into::into).collect(),
            folder: folder.to_owned(),
            env: Vec::new(),
            timeout: crate::settings::limits().build_time,
        }
    }

    pub fn script(script: &str, folder: &Path) -> Self {
        Self::new(["/bin/sh", "-c", script], folder)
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

/// A word as a shell must be given it.
pub fn quote(word: &str) -> String {
    // shlex also quotes `=` and `,`, which would make every nvcc line hard to read.
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "_-+=,./:@%".contains(c)) {
        return word.to_owned();
    }
    shlex::Quoter::new().allow_nul(true).quote(word).unwrap_or_default().into_owned()
}

pub fn shell_line(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    words.into_iter().map(|word| quote(word.as_ref())).join(" ")
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Exit(i32),
    Signal(i32),
    TimedOut,
}

/// Those that no program brings on itself: HUP, INT, KILL, TERM, and the limits on CPU time and file size.
const OUTSIDE_SIGNALS: [i32; 6] = [1, 2, 9, 15, 24, 25];

/// Whether a line is what nvcc, GCC, Clang, make, Ninja or CTest says of a child that one of those ended.
pub fn tells_of_a_kill(line: &str) -> bool {
    static SIGN: LazyLock<Regex> = LazyLock::new(|| {
        let (numbers, statuses) =
            (OUTSIDE_SIGNALS.iter().join("|"), OUTSIDE_SIGNALS.iter().map(|signal| 128 + signal).join("|"));
        let names = "Hangup|Interrupt|Killed|Terminated|CPU time limit exceeded|File size limit exceeded";
        let signs = [
            format!(r"(died due to|terminated with) signal ({numbers})\b"),
            format!(r"\*\*\* \[.*\] Error ({statuses})$|^FAILED: \[code=({statuses})\]"),
            format!(
                r"(\*\*\* \[.*\] |unable to execute command: )({names})( \(core dumped\))?$|({names}) signal terminated"
            ),
            "Subprocess (killed|terminated)".into(),
        ];
        Regex::new(&signs.join("|")).expect("the patterns are constant")
    });
    SIGN.is_match(line)
}

impl End {
    pub fn is_kill(self) -> bool {
        matches!(self, Self::Signal(signal) if OUTSIDE_SIGNALS.contains(&signal))
    }

    /// nvcc and shells pass on a child's death by signal as 128 plus the signal.
    pub fn passes_on_a_kill(self) -> bool {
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

#[derive(Clone, Debug)]
pub struct Output {
    pub end: End,
    pub stdout: String,
    pub stderr: String,
    /// Part of the standard output was dropped.
    pub truncated: bool,
    pub seconds: f64,
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.end == End::Exit(0)
    }

    pub fn text(&self) -> String {
        let separator = if self.stdout.is_empty() || self.stdout.ends_with('\n') { "" } else { "\n" };
        format!("{}{separator}{}", self.stdout, self.stderr)
    }
}

/// The start and the end of a stream of any length.
#[derive(Default)]
pub(super) struct Capture {
    start: Vec<u8>,
    end: VecDeque<u8>,
    pub dropped: usize,
}

impl Capture {
    pub fn push(&mut self, bytes: &[u8]) {
        let (early, late) = bytes.split_at(bytes.len().min(KEPT_BYTES - self.start.len()));
        self.start.extend_from_slice(early);
        self.end.extend(late);
        let excess = self.end.len().saturating_sub(KEPT_BYTES);
        self.end.drain(..excess);
        self.dropped += excess;
    }

    /// The last `count` bytes.
    pub fn tail(&self, count: usize) -> Vec<u8> {
        let mut tail: Vec<u8> = self.start.iter().chain(&self.end).rev().take(count).copied().collect();
        tail.reverse();
        tail
    }

    pub fn into_text(mut self) -> String {
        if self.dropped > 0 {
            self.start.extend(format!("\n[{} bytes left out]\n", self.dropped).bytes());
        }
        self.start.extend(self.end);
        String::from_utf8_lossy(&self.start).into_owned()
    }
}
