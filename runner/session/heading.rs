//! From a cell's journal to its result.

use crate::cuda::{Arch, Stage, Version};
use crate::diagnose::{self, Catalogue, Evidence};
use crate::plan::{Cell, Expectation};
use crate::record::{Journal, Outcome};
use crate::report::CellResult;
use serde::{Deserialize, Serialize};

const EXCERPT_BYTES: usize = 4000;

/// A cell's place in the reports: its case, its toolkit, and its place among that toolkit's cells.
pub type Order = (usize, usize, usize);

/// What is known of a cell before anything happens to it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Heading {
    pub order: Order,
    pub blank: CellResult,
    pub cuda: Option<Version>,
    pub expectation: Option<Expectation>,
    /// The tolerance within which its output must agree with that of its case's other cells.
    pub compare: Option<f64>,
}

impl Heading {
    pub fn new(cell: &Cell, order: Order, cuda: Option<Version>, rerun: String) -> Self {
        let blank = CellResult {
            case: cell.case.name.clone(),
            toolkit: cell.toolkit.name.clone(),
            arch: cell.arch.to_string(),
            link: cell.link,
            variant: cell.variant.clone(),
            compiler: cell.compiler.map(|compiler| compiler.to_string()),
            outcome: Outcome::Error,
            stage: None,
            expected: false,
            cached: false,
            flaky: false,
            diagnosis: None,
            notes: Vec::new(),
            error: None,
            gpu: None,
            ran_in: None,
            kernels: None,
            predicted: None,
            resources: Vec::new(),
            steps: Vec::new(),
            tests: Vec::new(),
            excerpt: String::new(),
            log: None,
            rerun,
            log_text: String::new(),
        };
        Self {
            order,
            blank,
            cuda,
            expectation: cell.expectation(cuda),
            compare: cell.case.file.compare.map(|compare| compare.tolerance),
        }
    }

    pub(super) fn conclude(&self, journal: Journal, catalogue: &Catalogue) -> CellResult {
        let Journal { steps, log, mut notes, tests, stop, gpu, .. } = journal;
        let unstopped = if gpu.is_some() { Outcome::Passed } else { Outcome::Built };
        let (outcome, stage, mut reason) =
            stop.map_or((unstopped, None, None), |stop| (stop.outcome, stop.stage, stop.reason));
        notes.extend(reason.take_if(|_| outcome == Outcome::Built));
        let arch = self.blank.arch.parse::<Arch>().ok();
        let evidence = Evidence {
            log: &log,
            stage,
            cuda: self.cuda,
            arch: arch.as_ref(),
            link: self.blank.link,
            gpu: gpu.as_ref().map(|gpu| gpu.capability),
            driver: gpu.as_ref().map(|gpu| gpu.cuda),
        };
        let diagnosis = stage.and_then(|_| catalogue.diagnose(&evidence));
        if let Some((target, said)) = journal.ptx_objection.as_ref().filter(|_| outcome != Outcome::Failed) {
            let found = catalogue.diagnose(&Evidence { log: said, stage: Some(Stage::Compile), ..evidence });
            let cause = found
                .map(|found| format!("{} [{}]", found.cause, found.id))
                .or_else(|| diagnose::first_error(said))
                .unwrap_or_default();
            notes.push(format!("ptxas refuses its PTX for {target}, so the driver's compiler may too: {cause}"));
        }
        let last_line = || log.trim_end().lines().last().filter(|line| !line.starts_with("$ ")).map(String::from);
        let silent =
            || steps.last().and_then(|step| step.exit).map(|status| format!("the command exited with status {status}"));
        let error =
            reason.or_else(|| stage.and_then(|_| diagnose::first_error(&log).or_else(last_line).or_else(silent)));

        let last_done = steps.iter().filter(|step| step.exit == Some(0)).map(|step| step.stage).max();
        let cleared = last_done.max(journal.is_linked.then_some(Stage::Link));
        let mismatch = mismatch(
            self.expectation.as_ref(),
            outcome,
            stage,
            cleared,
            diagnosis.as_ref().map(|found| found.id.as_str()),
        );
        let expected = mismatch.is_none() && outcome != Outcome::Error;
        let mismatch = mismatch.filter(|text| !text.is_empty());
        notes.extend(mismatch.clone());

        let mut build_steps = steps.iter().filter(|step| step.stage < Stage::Load).peekable();
        CellResult {
            outcome,
            stage,
            expected,
            cached: build_steps.peek().is_some() && build_steps.all(|step| step.cached),
            flaky: journal.flaky,
            diagnosis,
            notes,
            excerpt: if outcome == Outcome::Passed { String::new() } else { excerpt(&log, error.as_deref()) },
            error: error.or(mismatch),
            ran_in: gpu.as_ref().map(|_| if journal.in_container { "container" } else { "host" }.to_owned()),
            gpu: gpu.map(|gpu| gpu.label()),
            kernels: journal.kernels,
            predicted: journal.predicted,
            resources: journal.resources,
            steps,
            tests,
            log_text: log,
            ..self.blank.clone()
        }
    }
}

/// How a cell went against its `expect`; empty for a plain failure. `cleared` is the last stage that it got through.
fn mismatch(
    rule: Option<&Expectation>,
    outcome: Outcome,
    stage: Option<Stage>,
    cleared: Option<Stage>,
    id: Option<&str>,
) -> Option<String> {
    let Some(rule) = rule else { return (outcome == Outcome::Failed).then(String::new) };
    let wanted = rule.stage;
    let got_past = match outcome {
        Outcome::Passed => true,
        Outcome::Built => cleared >= Some(wanted) && wanted < Stage::Load,
        Outcome::Failed | Outcome::Unsupported => stage > Some(wanted),
        Outcome::Unavailable | Outcome::Error => false,
    };
    match &rule.because {
        _ if got_past => Some(format!("it was expected to fail at {wanted}, and got past that")),
        _ if outcome != Outcome::Failed => None,
        _ if stage != Some(wanted) => Some(format!("it was expected to fail at {wanted}, and failed earlier")),
        Some(because) if id != Some(because) => {
            Some(format!("it was expected to fail because of {because}, and failed for another reason"))
        }
        _ => None,
    }
}

/// The part of a log around its first error.
fn excerpt(log: &str, error: Option<&str>) -> String {
    if log.lines().all(|line| line.starts_with("$ ") || line.is_empty()) {
        return String::new();
    }
    let at = error.and_then(|error| log.find(error)).unwrap_or(log.len());
    let start =
        log.floor_char_boundary(at.saturating_sub(EXCERPT_BYTES / 4).min(log.len().saturating_sub(EXCERPT_BYTES)));
    log[start..log.floor_char_boundary(start + EXCERPT_BYTES)].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use {Outcome::*, Stage::*};

    #[test]
    fn expect_is_strict_about_what_was_reached_and_silent_about_the_rest() {
        let is_expected = |wanted, outcome, stage, cleared, id| {
            mismatch(
                Some(&Expectation { stage: wanted, because: Some("right".into()) }),
                outcome,
                stage,
                cleared,
                Some(id),
            )
            .is_none()
        };
        assert!(is_expected(Link, Failed, Some(Link), None, "right"));
        assert!(!is_expected(Link, Failed, Some(Link), None, "other"));
        assert!(!is_expected(Link, Failed, Some(Compile), None, "right"));
        assert!(!is_expected(Link, Built, None, Some(Link), ""));
        assert!(!is_expected(Link, Unsupported, Some(Load), Some(Link), ""));
        assert!(!is_expected(Verify, Passed, None, Some(Run), ""));
        assert!(is_expected(Load, Built, None, Some(Link), ""));
        assert!(is_expected(Link, Unsupported, Some(Compile), None, ""));
        assert!(is_expected(Link, Unavailable, None, None, ""));
    }
}
