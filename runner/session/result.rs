//! Turns a cell's records into its result: the judge's verdict, with its diagnosis, error and log excerpt.

use crate::cuda::{Arch, Stage, Version};
use crate::diagnose::{self, Catalogue, Diagnosis, Evidence};
use crate::judge::{self, CellRecord, Expectation, Verdict};
use crate::plan::Cell;
use crate::record::{CellKey, Log, LogWriter, Outcome};
use crate::report::{AttemptResult, CellResult, TargetResult, TestResult};
use serde::{Deserialize, Serialize};

/// In the log that users see, this line comes before the retargeted build and run.
const RETARGETED_HEADING: &str = "matrix: this GPU cannot load that code, so its code path is retargeted";
const EXCERPT_BYTES: usize = 4000;

/// A cell's sort key in the reports: the indices of its case, of its toolkit, and of the cell among that toolkit's
/// cells.
pub type Order = (usize, usize, usize);

/// What is known about a cell before it is built.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CellMeta {
    pub order: Order,
    pub key: CellKey,
    pub expectation: Option<Expectation>,
    /// For a case with `compare`, the tolerance within which the cell's output must agree with that of the other cells.
    pub compare: Option<f64>,
    /// The command that repeats the cell.
    pub rerun: String,
}

impl CellMeta {
    pub fn new(cell: &Cell, order: Order, cuda: Option<Version>, rerun: String) -> Self {
        let compare = cell.case.file.compare.map(|compare| compare.tolerance);
        Self { order, key: cell.key(), expectation: cell.expectation(cuda), compare, rerun }
    }
}

/// A cell that has been through every step.
pub struct FinishedCell {
    pub meta: CellMeta,
    pub record: CellRecord,
    /// The log of the cell's own build and run.
    pub log: LogWriter,
    /// The log of the retargeted build and run, if there was one.
    pub retargeted_log: Option<Log>,
    /// The output of a project's compiler calls alone, without the rest of its build's output.
    pub compiler_log: Log,
}

/// The two logs of a retargeted cell, which are diagnosed separately.
struct RunLogs {
    own: String,
    retargeted: String,
}

impl FinishedCell {
    /// Appends the retargeted log to the cell's, because users get one log for each cell. Returns the two parts.
    fn append_retargeted_log(&self) -> Option<RunLogs> {
        let retargeted = self.log.with_aliases(&self.retargeted_log.as_ref()?.text());
        let own = self.log.snapshot().text().into_owned();
        self.log.print(RETARGETED_HEADING);
        self.log.write(retargeted.as_bytes());
        Some(RunLogs { own, retargeted })
    }

    /// The text that explains a verdict best.
    fn evidence_for<'a>(&self, verdict: &Verdict, log: &'a str, compiler_log: &'a str) -> &'a str {
        let build = &self.record.build;
        let is_in_compiler = build.refusal.is_some() || build.failed_calls().next().is_some();
        let is_build_stage = matches!(verdict.stage, Some(Stage::Compile | Stage::DeviceLink | Stage::Link));
        if is_build_stage && is_in_compiler && !compiler_log.is_empty() { compiler_log } else { log }
    }

    fn evidence<'a>(&self, log: &'a str, stage: Option<Stage>, arch: Option<&'a Arch>) -> Evidence<'a> {
        let gpu = self.record.run.as_ref().map(|run| &run.gpu);
        let (cuda, link) = (self.record.cuda, self.meta.key.link);
        Evidence { log, stage, cuda, arch, link, gpu: gpu.map(|gpu| gpu.capability), driver: gpu.map(|gpu| gpu.cuda) }
    }

    fn ptx_note(&self, catalogue: &Catalogue, arch: Option<&Arch>) -> Option<String> {
        let objection = self.record.build.ptx_objection.as_ref()?;
        let found = catalogue.diagnose(&self.evidence(&objection.output, Some(Stage::Compile), arch));
        let cause = found
            .map(|found| format!("{} [{}]", found.cause, found.id))
            .or_else(|| diagnose::first_error(&objection.output));
        Some(format!(
            "ptxas refuses its PTX for {}, so the driver's compiler may too: {}",
            objection.target,
            cause.unwrap_or_default()
        ))
    }

    /// This reads the whole log, so it belongs on a blocking thread.
    pub fn into_result(self, catalogue: &Catalogue) -> CellResult {
        let arch = self.meta.key.arch.parse::<Arch>().ok();
        let compiler_log = self.compiler_log.text();
        let run_logs = self.append_retargeted_log();
        let (mut diagnosis, mut log_text): (Option<Diagnosis>, String) = Default::default();
        let judgement = judge::judge(&self.record, self.meta.expectation.as_ref(), |verdict| {
            log_text = self.log.snapshot().text().into_owned();
            let has_stopped = matches!(verdict.outcome, Outcome::Failed | Outcome::Unsupported);
            let reason = verdict.reason.as_deref().unwrap_or_default();
            let error_line = format!("matrix: error: {reason}\n");
            let added_line = if has_stopped && !log_text.contains(reason) { &error_line } else { "" };
            self.log.print(added_line);
            log_text += added_line;
            // A retargeted cell's own code did not load, so a failure can only be that of the retargeted run.
            let run_log = run_logs.map(|RunLogs { own, retargeted }| {
                if verdict.outcome == Outcome::Failed { retargeted + added_line } else { own + &error_line }
            });
            let text = self.evidence_for(verdict, run_log.as_ref().unwrap_or(&log_text), &compiler_log);
            let evidence = self.evidence(text, verdict.stage, arch.as_ref());
            let from_log = if has_stopped { catalogue.diagnose(&evidence) } else { None };
            diagnosis = match self.record.build.investigation.as_ref().zip(self.record.cuda) {
                Some((investigation, cuda)) if has_stopped => diagnose::refine(from_log.clone(), investigation, cuda),
                _ => from_log.clone(),
            };
            // `because` may name either cause, so that an experiment cannot make a known failure unexpected.
            let wanted = self.meta.expectation.as_ref().and_then(|rule| rule.because.as_ref());
            from_log.filter(|found| Some(&found.id) == wanted).or(diagnosis.clone()).map(|found| found.id)
        });

        let Verdict { outcome, stage, reason } = judgement.verdict.clone();
        let explaining_log = self.evidence_for(&judgement.verdict, &log_text, &compiler_log);
        let CellRecord { build, run, .. } = &self.record;
        let last_line =
            || explaining_log.trim_end().lines().last().filter(|line| !line.starts_with("$ ")).map(String::from);
        let status = || build.failure.map(|failure| format!("the command {}", failure.end));
        let retargeted_failure = judgement.retargeted.as_ref().and_then(|(_, verdict)| verdict.reason.clone());
        let error = retargeted_failure
            .or(reason)
            .or_else(|| stage.and_then(|_| diagnose::first_error(explaining_log).or_else(last_line).or_else(status)));
        // A build that succeeded has warnings at most.
        let warnings =
            if compiler_log.is_empty() || stage == Some(Stage::Configure) { &log_text } else { &*compiler_log };
        let has_build_errors = outcome == Outcome::Failed && stage.is_some_and(|stage| stage < Stage::Load);
        let source = if has_build_errors { explaining_log } else { warnings };
        let mut diagnostics = Vec::new();
        if has_build_errors || source.contains("deprecated") {
            let failed_stage = if has_build_errors { stage } else { None };
            diagnostics = catalogue.diagnostics(&self.evidence(source, failed_stage, arch.as_ref()));
        }

        if has_build_errors
            && build.investigation.is_some()
            && let Some(first) = diagnostics.first_mut()
        {
            first.diagnosis = diagnosis.clone();
        }

        let mut notes = judgement.notes;
        if outcome != Outcome::Failed {
            notes.extend(self.ptx_note(catalogue, arch.as_ref()));
        }
        notes.extend(judgement.expectation_mismatch.clone());
        let attempts = run.iter().flat_map(|run| &run.attempts);
        let launches = attempts.clone().last().map(|attempt| attempt.tests.iter().map(|test| test.cuda.launches).sum());
        let compile_steps = || build.steps.iter().filter(|step| step.stage != Stage::Configure);
        CellResult {
            outcome,
            stage,
            retargeted: judgement.retargeted.map(|(result, _)| result),
            expected: judgement.expected,
            cached: compile_steps().next().is_some() && compile_steps().all(|step| step.cached),
            flaky: judgement.flaky,
            diagnosis,
            diagnostics,
            notes,
            excerpt: if outcome == Outcome::Passed { String::new() } else { excerpt(&log_text, error.as_deref()) },
            error: error.or(judgement.expectation_mismatch),
            own_host_compiler: build.own_host_compiler.clone(),
            gpu: run.as_ref().map(|run| run.gpu.label()),
            driver: run.as_ref().map(|run| run.gpu.driver.clone()),
            ran_in: run.as_ref().map(|run| if run.in_container { "container" } else { "host" }.to_owned()),
            kernels: launches,
            predicted: build.predicted.clone(),
            resources: build.resources.clone(),
            steps: build.steps.iter().chain(attempts.flat_map(|attempt| &attempt.steps)).cloned().collect(),
            targets: judgement.targets.into_iter().map(|(name, verdict)| target_result(name, verdict)).collect(),
            tests: judgement
                .tests
                .into_iter()
                .map(|(name, verdict, seconds)| test_result(name, verdict, seconds))
                .collect(),
            attempts: judgement
                .attempts
                .into_iter()
                .map(|(reason, verdict)| AttemptResult { reason, outcome: verdict.outcome, error: verdict.reason })
                .collect(),
            log: None,
            log_content: self.log.snapshot(),
            rerun: self.meta.rerun,
            key: self.meta.key,
        }
    }
}

fn target_result(name: String, Verdict { outcome, stage, reason }: Verdict) -> TargetResult {
    TargetResult { name, outcome, stage, error: reason }
}

fn test_result(name: String, Verdict { outcome, stage, reason }: Verdict, seconds: f64) -> TestResult {
    TestResult { name, outcome, stage, seconds, error: reason }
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
