//! The verdict on a run: its tests, its attempts, and whether it should be run again.

use super::test::TestJudge;
use super::{CellRecord, Verdict, build};
use crate::cuda::load::{Module, Refusal};
use crate::cuda::{ErrorClass, ErrorCode, Stage, Version};
use crate::record::{Attempt, AttemptReason, Outcome, ProcessEnd, RunRecord, SanitizerProblem, TestEnd, TestRun};
use crate::text::{counted, some_of};
use itertools::Itertools;

/// From this version on, every launch reaches the driver, so its failure is seen without CUPTI.
const DRIVER_SEES_ALL_LAUNCHES: Version = Version::new(13, 0);
/// The outcome of a cell is the first of these that one of its tests has.
const PRECEDENCE: [Outcome; 6] =
    [Outcome::Error, Outcome::Failed, Outcome::Unavailable, Outcome::Unsupported, Outcome::Passed, Outcome::Skipped];

/// The verdicts on a run as a whole, on the tests of its last attempt, and on each attempt.
pub struct JudgedRun {
    pub verdict: Verdict,
    pub flaky: bool,
    pub tests: Vec<(String, Verdict, f64)>,
    pub attempts: Vec<(AttemptReason, Verdict)>,
    pub notes: Vec<String>,
}

/// Judges one attempt of a run.
struct AttemptJudge<'a> {
    attempt: &'a Attempt,
    test_judge: TestJudge<'a>,
    has_kernels: bool,
    tests: Vec<Verdict>,
}

impl<'a> AttemptJudge<'a> {
    fn new(record: &'a CellRecord, run: &'a RunRecord, attempt: &'a Attempt) -> Self {
        let compiled_during_run = attempt.calls.iter().filter(|call| !call.is_probe).flat_map(|call| &call.modules);
        let modules: Vec<&Module> = record.build.modules.iter().chain(compiled_during_run).collect();
        let refusals: Option<Vec<Refusal>> =
            modules.iter().map(|module| module.refusal(run.gpu.capability, run.gpu.cuda)).collect();
        let runtime = if run.uses_runtime { record.cuda } else { None };
        let test_judge = TestJudge { run, runtime, refusal: refusals.and_then(|all| all.first().copied()) };
        let tests = attempt.tests.iter().map(|test| test_judge.verdict(test)).collect();
        Self { attempt, test_judge, has_kernels: !modules.is_empty(), tests }
    }

    fn launches(&self) -> u64 {
        self.attempt.tests.iter().map(|test| test.cuda.launches).sum()
    }

    fn verdict(&self) -> Verdict {
        let attempt = self.attempt;
        if let Some(fault) =
            attempt.machine_fault.clone().or_else(|| attempt.calls.iter().find_map(build::machine_fault))
        {
            return Verdict::because(Outcome::Error, fault);
        }
        // A command such as `make check` may build its tests, and go on after one that does not compile.
        if let Some(call) = build::failed_among(&attempt.calls).min_by_key(|call| call.stage) {
            let reason = call.errors.first().map(|error| error.message.clone());
            return Verdict { outcome: Outcome::Failed, stage: Some(call.stage), reason };
        }
        if self.tests.is_empty()
            && let Some(missing) = &attempt.missing
        {
            return Verdict::because(Outcome::Unavailable, missing);
        }
        let rank = |verdict: &&Verdict| PRECEDENCE.iter().position(|outcome| *outcome == verdict.outcome);
        let Some(worst) = self.tests.iter().min_by_key(rank) else {
            return Verdict::at(Outcome::Skipped, Stage::Run, "no test was run");
        };
        if worst.outcome != Outcome::Passed
            && let Some(missing) = &attempt.missing
        {
            return Verdict::because(Outcome::Unavailable, missing);
        }
        if !matches!(worst.outcome, Outcome::Passed | Outcome::Skipped) {
            let position = self.tests.iter().position(|verdict| verdict == worst).unwrap_or_default();
            return match (&attempt.tests[position].name, &worst.reason) {
                (Some(name), Some(reason)) => Verdict { reason: Some(format!("{name}: {reason}")), ..worst.clone() },
                _ => worst.clone(),
            };
        }
        // This is checked for the whole attempt, because a project may keep its kernels in a library and none in its
        // tests.
        match self.test_judge.refusal {
            Some(refusal) if self.launches() == 0 => {
                let reason =
                    format!("{}: none of its device code can load on this GPU and driver", refusal.error_name());
                return Verdict::at(Outcome::Unsupported, Stage::Load, reason);
            }
            Some(Refusal::NoImage) => {
                let reason = "its own kernels cannot load on this GPU, so only those of its libraries ran";
                return Verdict::at(Outcome::Skipped, Stage::Run, reason);
            }
            _ => {}
        }
        if worst.outcome == Outcome::Skipped {
            return worst.clone();
        }
        if self.has_kernels && self.launches() == 0 {
            return Verdict::at(Outcome::Skipped, Stage::Run, "it has kernels and launched none");
        }
        match &attempt.sanitizer {
            None => Verdict::plain(Outcome::Passed),
            Some(SanitizerProblem::Finding(finding)) => Verdict::at(Outcome::Failed, Stage::Run, finding),
            Some(SanitizerProblem::Broken(why)) => Verdict::because(Outcome::Error, why),
            Some(SanitizerProblem::NotInstalled) => {
                Verdict::because(Outcome::Unavailable, "neither the toolkit nor this machine has compute-sanitizer")
            }
        }
    }

    fn failed_tests(&self) -> impl Iterator<Item = &'a TestRun> {
        let has_failed = |verdict: &Verdict| matches!(verdict.outcome, Outcome::Failed | Outcome::Error);
        self.attempt.tests.iter().zip(&self.tests).filter(move |(_, verdict)| has_failed(verdict)).map(|(test, _)| test)
    }

    /// Whether other cells on the same GPU can explain every failure of this attempt.
    fn failed_from_contention(&self) -> bool {
        let competed = |test: &TestRun| gpu_was_unavailable(test) || timed_out_on_the_gpu(test);
        self.attempt.shared_gpu && self.failed_tests().next().is_some() && self.failed_tests().all(competed)
    }

    /// The caveats of an attempt that passed.
    fn notes(&self) -> Vec<String> {
        let tests = &self.attempt.tests;
        let mut notes = Vec::new();
        if self.launches() == 0 {
            notes.push("it has no kernels and launched none".to_owned());
        }
        let skipped = tests.iter().zip(&self.tests).filter(|(_, verdict)| verdict.outcome == Outcome::Skipped);
        let skipped = skipped.filter_map(|(test, _)| test.name.as_deref()).collect_vec();
        if !skipped.is_empty() {
            let all = counted(tests.len(), "test");
            notes.push(format!("{} of {all} skipped: {}", skipped.len(), some_of(&skipped, 5)));
        }
        let failed = tests.iter().filter(|test| !test.will_fail).flat_map(|test| self.test_judge.failed_calls(test));
        // Libraries call `cuCtxGetDevice` to learn whether the thread has a context yet.
        let failed = failed.filter(|call| !call.function.starts_with("cuCtxGetDevice"));
        let failed = failed.filter(|call| call.code.class() != ErrorClass::Status).unique_by(|call| call.code);
        let failed = failed.map(ToString::to_string).collect_vec();
        if !failed.is_empty() {
            notes.push(format!("its checks held, but CUDA calls failed: {}", some_of(&failed, 3)));
        }
        let rejects_launches_itself = self.test_judge.runtime.is_some_and(|runtime| runtime < DRIVER_SEES_ALL_LAUNCHES);
        if rejects_launches_itself && tests.iter().any(|test| test.cuda.launches > 0 && !test.cuda.used_cupti) {
            notes
                .push("CUPTI was not available, so a launch that the runtime rejected may have gone unseen".to_owned());
        }
        notes
    }
}

fn gpu_was_unavailable(test: &TestRun) -> bool {
    let codes = [ErrorCode::OUT_OF_MEMORY, ErrorCode::DEVICE_UNAVAILABLE];
    test.cuda.failed_calls.iter().any(|call| codes.contains(&call.code))
}

fn timed_out_on_the_gpu(test: &TestRun) -> bool {
    test.end == TestEnd::Failed(ProcessEnd::TimedOut) && test.cuda.launches > 0
}

pub fn judge(record: &CellRecord, run: &RunRecord) -> JudgedRun {
    let judges = run.attempts.iter().map(|attempt| AttemptJudge::new(record, run, attempt)).collect_vec();
    let attempts = judges.iter().map(|judge| (judge.attempt.reason, judge.verdict())).collect_vec();
    let (last, (_, last_verdict)) = judges.last().zip(attempts.last()).expect("a run has an attempt");
    let verdict = match &run.difference {
        Some(difference) => Verdict::at(Outcome::Failed, Stage::Verify, difference),
        None => last_verdict.clone(),
    };

    let (mut notes, mut flaky) = (run.notes.clone(), false);
    for ((judge, (_, earlier)), (next_reason, _)) in judges.iter().zip(&attempts).zip(&attempts[1..]) {
        let why = earlier.reason.as_deref().unwrap_or_default();
        if *next_reason == AttemptReason::Contention {
            notes.push(format!(
                "it failed while it shared the GPU ({why}), and was run again with exclusive access; \
                 `run: {{exclusive: true}}` avoids that"
            ));
            // Contention does not fully explain a timeout, which may also be an intermittent hang.
            flaky |= !judge.failed_tests().all(gpu_was_unavailable);
        } else {
            notes.push(format!("an earlier attempt failed: {why}"));
            flaky = true;
        }
    }
    if verdict.outcome == Outcome::Passed {
        notes.extend(last.notes());
    }
    let named = last.attempt.tests.iter().zip(&last.tests);
    let tests = named.filter_map(|(test, verdict)| Some((test.name.clone()?, verdict.clone(), test.seconds))).collect();
    JudgedRun { verdict, flaky, tests, attempts, notes: notes.into_iter().unique().collect() }
}

/// What the runner may do after an attempt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RetryDecision {
    /// The attempt passed, so the checks for passing cells can run next.
    Passed,
    /// Another attempt would end the same way.
    NotRetryable,
    /// The cell competed for the GPU, and must be run again with exclusive access.
    Contention,
    /// The attempt failed in a way that `--retries` applies to.
    Retryable,
}

/// Judges the run's last attempt.
pub fn rerun_for(record: &CellRecord, run: &RunRecord) -> RetryDecision {
    let attempt = run.attempts.last().expect("a run has an attempt");
    let judge = AttemptJudge::new(record, run, attempt);
    let verdict = judge.verdict();
    match verdict.outcome {
        Outcome::Passed => RetryDecision::Passed,
        // A failure to compile or load is deterministic.
        Outcome::Failed if verdict.stage <= Some(Stage::Load) => RetryDecision::NotRetryable,
        Outcome::Failed | Outcome::Error if judge.failed_from_contention() => RetryDecision::Contention,
        Outcome::Failed | Outcome::Error => RetryDecision::Retryable,
        _ => RetryDecision::NotRetryable,
    }
}
