//! Derives a cell's outcome from its records. These functions are pure, and no other code chooses an outcome.

mod build;
pub mod compare;
mod expect;
mod run;
mod test;

#[cfg(test)]
mod tests;

pub use build::verdict as build_verdict;
pub use expect::Expectation;
pub use run::{RetryDecision, rerun_for};

use crate::cuda::{Stage, Version, retarget};
use crate::record::{AttemptReason, BuildRecord, Outcome, RetargetOutcome, RunRecord};
use serde::{Deserialize, Serialize};

/// All that is known about one cell.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CellRecord {
    /// The toolkit's version, if the toolkit is available.
    pub cuda: Option<Version>,
    pub build: BuildRecord,
    pub run: Option<RunRecord>,
    /// Why the driver that the cell asks for cannot be used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missing_driver: Option<String>,
    /// The second build and run, of the same code path for a GPU that cannot load the cell's own code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retargeted: Option<Box<CellRecord>>,
}

impl CellRecord {
    /// The record of the code that ran last: the retargeted record if there is one, and otherwise this one.
    pub fn effective(&self) -> &Self {
        self.retargeted.as_deref().unwrap_or(self)
    }

    /// The run of the [effective](Self::effective) record.
    pub fn effective_run_mut(&mut self) -> Option<&mut RunRecord> {
        match &mut self.retargeted {
            Some(retargeted) => retargeted.run.as_mut(),
            None => self.run.as_mut(),
        }
    }

    /// Whether the GPU or the driver could not load the cell's code, and a retargeted build might load.
    pub fn needs_retargeting(&self) -> bool {
        let Some(RunRecord { gpu, .. }) = &self.run else { return false };
        let cannot_load =
            |module| retarget::could_help(module, gpu.capability) && module.refusal(gpu.capability, gpu.cuda).is_some();
        let outcome = judge(self, None, |_| None).verdict.outcome;
        matches!(outcome, Outcome::Unsupported | Outcome::Skipped) && self.build.modules.iter().any(cannot_load)
    }
}

/// Returns the retargeted result and a note about it. There is no result if the retargeted code could not be built or
/// loaded, because that does not show that the code path is wrong.
fn judge_retargeted(record: &CellRecord, verdict: Verdict) -> (Option<(RetargetOutcome, Verdict)>, String) {
    let why =
        verdict.reason.clone().or_else(|| Some(record.build.failed_calls().next()?.errors.first()?.message.clone()));
    let why = why.unwrap_or_else(|| verdict.outcome.to_string());
    match verdict.outcome {
        Outcome::Passed => {
            let note = "its code path passed on this GPU after retargeting; the cell's own machine code has not run";
            (Some((RetargetOutcome::Passed, verdict)), note.into())
        }
        Outcome::Failed if verdict.stage > Some(Stage::Load) => (
            Some((RetargetOutcome::Failed, verdict)),
            format!(
                "its code path failed on this GPU after retargeting: {why}; if it dispatches on the GPU's capability, set `run: {{retarget: false}}`"
            ),
        ),
        _ => (None, format!("its code path could not be retargeted for this GPU: {why}")),
    }
}

/// The outcome of a cell, target, test or attempt, with its stage and reason.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub outcome: Outcome,
    /// Where a failed, unsupported or skipped cell stopped.
    pub stage: Option<Stage>,
    /// None if the first error in the log is the best explanation.
    pub reason: Option<String>,
}

impl Verdict {
    fn plain(outcome: Outcome) -> Self {
        Self { outcome, stage: None, reason: None }
    }

    fn because(outcome: Outcome, reason: impl Into<String>) -> Self {
        Self { outcome, stage: None, reason: Some(reason.into()) }
    }

    fn at(outcome: Outcome, stage: Stage, reason: impl Into<String>) -> Self {
        Self { stage: Some(stage), ..Self::because(outcome, reason) }
    }
}

/// Everything that the judge concludes about one cell.
#[derive(Clone, Debug)]
pub struct Judgement {
    pub verdict: Verdict,
    /// False if the verdict contradicts the case's `expect`, and for an `error`.
    pub expected: bool,
    /// How the verdict contradicts an `expect` rule.
    pub expectation_mismatch: Option<String>,
    /// The cell failed, and then passed on another attempt.
    pub flaky: bool,
    pub retargeted: Option<(RetargetOutcome, Verdict)>,
    pub targets: Vec<(String, Verdict)>,
    /// Each test's name, verdict and duration in seconds.
    pub tests: Vec<(String, Verdict, f64)>,
    pub attempts: Vec<(AttemptReason, Verdict)>,
    /// Caveats that a reader needs to interpret the outcome.
    pub notes: Vec<String>,
}

fn no_diagnosis(_: &Verdict) -> Option<String> {
    None
}

/// `diagnose` names the cause of a verdict, for an `expect` rule with `because`. It cannot change the outcome.
pub fn judge(
    record: &CellRecord,
    expectation: Option<&Expectation>,
    diagnose: impl FnOnce(&Verdict) -> Option<String>,
) -> Judgement {
    let CellRecord { build, run, .. } = record;
    let judged_run = run.as_ref().map(|run| run::judge(record, run));
    let last_attempt = run.as_ref().and_then(|run| run.attempts.last());
    let compiled_cuda =
        build.compiled_cuda || last_attempt.is_some_and(|attempt| attempt.calls.iter().any(build::compiled_own_cuda));

    let retargeted_cell = record
        .retargeted
        .as_deref()
        .map(|retargeted_cell| (retargeted_cell, judge(retargeted_cell, None, no_diagnosis)));
    let retargeted_error =
        retargeted_cell.as_ref().map(|(_, judged)| &judged.verdict).filter(|verdict| verdict.outcome == Outcome::Error);

    let verdict = match (build::verdict(build).or(retargeted_error.cloned()), &judged_run) {
        (Some(stopped), _) => stopped,
        (None, _) if let Some(why) = &record.missing_driver => Verdict::because(Outcome::Unavailable, why),
        (None, Some(judged_run))
            if compiled_cuda || !matches!(judged_run.verdict.outcome, Outcome::Passed | Outcome::Skipped) =>
        {
            judged_run.verdict.clone()
        }
        (None, _) if !compiled_cuda => {
            Verdict::at(Outcome::Skipped, Stage::Compile, "the build compiled none of the case's CUDA code")
        }
        (None, _) if build.selects_no_test => {
            Verdict::at(Outcome::Skipped, Stage::Run, "`run.args` or `run.programs` selects no test")
        }
        (None, _) => Verdict::plain(Outcome::Built),
    };

    let (retargeted, retargeting_note) =
        retargeted_cell.as_ref().map(|(record, judged)| judge_retargeted(record, judged.verdict.clone())).unzip();
    let retargeted = retargeted.flatten();
    // `expect` describes failures of the code path, so it also applies to a failure of the retargeted run.
    let failure =
        retargeted.as_ref().filter(|(result, _)| *result == RetargetOutcome::Failed).map(|(_, failure)| failure);
    let checked_verdict = failure.unwrap_or(&verdict);
    let cause = diagnose(checked_verdict);
    let expectation_mismatch =
        expectation.and_then(|rule| rule.expectation_mismatch(checked_verdict, build.completed, cause.as_deref()));
    let is_unlisted_failure = expectation.is_none() && checked_verdict.outcome == Outcome::Failed;
    let mut judgement = Judgement {
        expected: expectation_mismatch.is_none() && !is_unlisted_failure && verdict.outcome != Outcome::Error,
        expectation_mismatch,
        flaky: false,
        retargeted,
        targets: build::targets(build),
        tests: build.tests.iter().map(|name| (name.clone(), Verdict::plain(Outcome::Built), 0.0)).collect(),
        attempts: Vec::new(),
        notes: build.notes.clone(),
        verdict,
    };
    judgement.notes.extend(build::uncompiled_note(build, last_attempt.map_or(&[], |attempt| &attempt.calls)));
    if let Some(judged_run) = judged_run {
        judgement.flaky = judged_run.flaky && judgement.verdict.outcome == Outcome::Passed;
        judgement.attempts = judged_run.attempts;
        judgement.tests = judged_run.tests;
        judgement.notes.extend(judged_run.notes);
    }
    judgement.notes.extend(retargeting_note);
    if judgement.retargeted.is_some()
        && let Some((_, retargeted_cell)) = retargeted_cell
    {
        judgement.flaky = retargeted_cell.flaky;
        // A test that passed only when retargeted stays `unsupported`.
        for failed in retargeted_cell.tests.into_iter().filter(|(_, verdict, _)| verdict.outcome == Outcome::Failed) {
            judgement.tests.retain(|(name, ..)| *name != failed.0);
            judgement.tests.push(failed);
        }
    }
    if !compiled_cuda {
        // These tests say nothing about the cell's toolkit, so none of them may count as a success.
        for (_, verdict, _) in &mut judgement.tests {
            if matches!(verdict.outcome, Outcome::Passed | Outcome::Built) {
                *verdict = Verdict::because(Outcome::Skipped, "it was built without CUDA code");
            }
        }
    }
    judgement
}
