//! The status, symbol and wording of a cell's result. Every report takes them from here.

use super::CellResult;
use crate::cuda::Stage;
use crate::record::{Outcome, RetargetOutcome};
use itertools::Itertools;
use std::collections::BTreeMap;
use std::fmt;

/// An outcome combined with whether it was expected, ordered from the least to the most in need of attention.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Status {
    Passed,
    Built,
    Skipped,
    Unavailable,
    Unsupported,
    /// Unsupported, and its code path passed on this GPU.
    Retargeted,
    ExpectedFailure,
    Flaky,
    UnexpectedSuccess,
    UnexpectedFailure,
    Error,
}

impl Status {
    pub fn needs_attention(self) -> bool {
        self >= Self::UnexpectedSuccess
    }

    /// The words that follow a count of cells, as in `3 failed as expected`.
    pub fn words(self) -> &'static str {
        match self {
            Self::ExpectedFailure => "failed as expected",
            Self::UnexpectedSuccess => "succeeded unexpectedly",
            Self::UnexpectedFailure => "failed unexpectedly",
            Self::Built => "built, not run",
            Self::Retargeted => "passed only when retargeted",
            Self::Error => "in error",
            _ => self.into(),
        }
    }
}

/// What a table shows for one result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Mark {
    pub status: Status,
    pub outcome: Outcome,
    /// Set only if the cell [stopped](Self::stopped) or was skipped.
    pub stage: Option<Stage>,
    /// The cell passed or was built, and has notes.
    pub has_notes: bool,
    pub retargeted: Option<RetargetOutcome>,
}

impl Mark {
    pub fn new(outcome: Outcome, stage: Option<Stage>, expected: bool, flaky: bool) -> Self {
        let status = match (outcome, expected) {
            (Outcome::Error, _) => Status::Error,
            (Outcome::Unavailable, _) => Status::Unavailable,
            (Outcome::Passed | Outcome::Built | Outcome::Skipped, false) => Status::UnexpectedSuccess,
            (Outcome::Failed | Outcome::Unsupported, false) => Status::UnexpectedFailure,
            (Outcome::Passed, true) if flaky => Status::Flaky,
            (Outcome::Passed, true) => Status::Passed,
            (Outcome::Built, true) => Status::Built,
            (Outcome::Skipped, true) => Status::Skipped,
            (Outcome::Failed, true) => Status::ExpectedFailure,
            (Outcome::Unsupported, true) => Status::Unsupported,
        };
        let mark = Self { status, outcome, stage, has_notes: false, retargeted: None };
        if mark.stopped() || outcome == Outcome::Skipped { mark } else { Self { stage: None, ..mark } }
    }

    /// Whether the cell failed or is unsupported.
    pub fn stopped(self) -> bool {
        matches!(self.outcome, Outcome::Failed | Outcome::Unsupported)
    }

    /// Whether the cell is known to have completed this stage.
    pub fn got_past(self, stage: Option<Stage>) -> bool {
        match (self.outcome, stage) {
            (Outcome::Passed, _) => true,
            (Outcome::Built, Some(stage)) => stage < Stage::Load,
            (Outcome::Skipped, Some(stage)) => stage < Stage::Load && self.stage >= Some(Stage::Load),
            (_, Some(stage)) => self.stage > Some(stage),
            (_, None) => false,
        }
    }

    /// A shape for each outcome, so that colour is never needed, with `!` for the unexpected and `*` for notes.
    pub fn symbol(self) -> String {
        let shape = match self.outcome {
            _ if self.retargeted == Some(RetargetOutcome::Passed) => '↪',
            _ if self.retargeted == Some(RetargetOutcome::Failed) => '⊗',
            Outcome::Passed if self.status == Status::Flaky => '≈',
            Outcome::Passed => '✓',
            Outcome::Failed => '✗',
            Outcome::Built => '○',
            Outcome::Skipped => '∅',
            Outcome::Unsupported => '–',
            Outcome::Unavailable => '?',
            Outcome::Error => 'E',
        };
        match self.status {
            Status::UnexpectedFailure | Status::UnexpectedSuccess => format!("{shape}!"),
            _ if self.has_notes => format!("{shape}*"),
            _ => shape.to_string(),
        }
    }

    /// The one word to put beside the symbol.
    pub fn word(self) -> String {
        match (self.stage, self.status) {
            _ if self.retargeted.is_some() => "retargeted".to_owned(),
            (Some(stage), _) if self.stopped() => stage.to_string(),
            (_, Status::Flaky) => "flaky".to_owned(),
            _ => self.outcome.to_string(),
        }
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let at = self.stage.map(|stage| format!(" at {stage}")).unwrap_or_default();
        match self.status {
            Status::Retargeted => f.write_str("not loadable here; its code path passed when retargeted"),
            _ if self.retargeted == Some(RetargetOutcome::Failed) => {
                write!(f, "{} when retargeted", self.status.words())
            }
            _ if self.has_notes => write!(f, "{}, with notes", self.status.words()),
            Status::Flaky => f.write_str("flaky (passed on a later try)"),
            Status::Built => f.write_str(self.status.words()),
            Status::ExpectedFailure => write!(f, "failed{at} as expected"),
            Status::UnexpectedFailure | Status::UnexpectedSuccess => write!(f, "{}{at} unexpectedly", self.outcome),
            _ => write!(f, "{}{at}", self.outcome),
        }
    }
}

impl CellResult {
    pub(super) fn mark(&self) -> Mark {
        let mark = self.mark_without_notes();
        Mark { has_notes: matches!(mark.status, Status::Passed | Status::Built) && !self.notes.is_empty(), ..mark }
    }

    pub(super) fn mark_without_notes(&self) -> Mark {
        let mark = Mark::new(self.outcome, self.stage, self.expected, self.flaky);
        let status = match self.retargeted {
            Some(RetargetOutcome::Passed) if self.expected && self.flaky => Status::Flaky,
            Some(RetargetOutcome::Passed) if self.expected => Status::Retargeted,
            Some(RetargetOutcome::Failed) if self.expected => Status::ExpectedFailure,
            Some(RetargetOutcome::Failed) => Status::UnexpectedFailure,
            _ => return mark,
        };
        Mark { status, retargeted: self.retargeted, ..mark }
    }
}

/// The symbol of each status, by the status's name, for results that are not a whole cell.
pub fn symbols_by_status() -> BTreeMap<&'static str, String> {
    use Outcome::{Built, Error, Failed, Passed, Skipped, Unavailable, Unsupported};
    let expected = [Passed, Failed, Built, Skipped, Unsupported, Unavailable, Error]
        .map(|outcome| Mark::new(outcome, None, true, false));
    let unexpected_failure = Mark::new(Failed, None, false, false);
    let flaky = Mark::new(Passed, None, true, true);
    expected.into_iter().chain([unexpected_failure, flaky]).map(|mark| (mark.status.into(), mark.symbol())).collect()
}

/// How many cells have each status that occurs, the best first.
pub fn tally(cells: &[CellResult]) -> Vec<(Status, usize)> {
    cells.iter().map(|cell| cell.mark().status).counts().into_iter().sorted().collect()
}

/// `12 cells: 9 passed; 3 unsupported`.
pub fn tally_line(cells: &[CellResult]) -> String {
    let total = crate::text::counted(cells.len(), "cell");
    let parts = tally(cells).into_iter().map(|(status, count)| format!("{count} {}", status.words())).join("; ");
    if cells.is_empty() { total } else { format!("{total}: {parts}") }
}
