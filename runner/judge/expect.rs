//! Checks a verdict against the case's `expect`.

use super::Verdict;
use crate::cuda::Stage;
use crate::record::Outcome;
use serde::{Deserialize, Serialize};

/// The failure that a case's `expect` gives for a cell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expectation {
    pub stage: Stage,
    pub because: Option<String>,
}

impl Expectation {
    /// Describes how a verdict contradicts this rule, if it does. `completed` is the last stage that the build
    /// completed.
    pub(super) fn expectation_mismatch(
        &self,
        verdict: &Verdict,
        completed: Option<Stage>,
        cause: Option<&str>,
    ) -> Option<String> {
        let wanted = self.stage;
        let got_past = match verdict.outcome {
            Outcome::Passed => true,
            Outcome::Built => completed >= Some(wanted) && wanted < Stage::Load,
            Outcome::Failed | Outcome::Unsupported => verdict.stage > Some(wanted),
            Outcome::Skipped => verdict.stage > Some(Stage::Link) && wanted < Stage::Load,
            Outcome::Unavailable | Outcome::Error => false,
        };
        if got_past {
            return Some(format!("it was expected to fail at {wanted}, but that stage succeeded"));
        }
        if verdict.outcome != Outcome::Failed {
            return None;
        }
        if verdict.stage != Some(wanted) {
            return Some(format!("it was expected to fail at {wanted}, but failed earlier"));
        }
        let because = self.because.as_deref().filter(|because| cause != Some(because))?;
        Some(format!("it was expected to fail because of {because}, but failed for another reason"))
    }
}
