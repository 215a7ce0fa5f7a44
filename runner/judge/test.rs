//! The verdict on one run of one test.

use super::Verdict;
use crate::cuda::load::{Refusal, runtime_starts};
use crate::cuda::{ErrorClass, ErrorCode, Stage, Version};
use crate::record::{FailedCall, LoadProblem, Outcome, ProcessEnd, RunRecord, TestEnd, TestRun};

/// Judges the tests of one attempt. It holds what a verdict depends on besides the test's own record.
pub struct TestJudge<'a> {
    pub run: &'a RunRecord,
    /// The version of the runtime that the test links. None for a kernel case, which uses the driver alone.
    pub runtime: Option<Version>,
    /// Why none of the cell's device code can load on this GPU and driver.
    pub refusal: Option<Refusal>,
}

/// CUDA 13.0 reports an invalid launch configuration as an invalid value. This gives the same code for every toolkit.
fn launch_error(code: ErrorCode) -> ErrorCode {
    if code == ErrorCode::INVALID_VALUE { ErrorCode::INVALID_CONFIGURATION } else { code }
}

impl TestJudge<'_> {
    /// The failed calls that the case does not allow.
    pub fn failed_calls<'t>(&self, test: &'t TestRun) -> impl Iterator<Item = &'t FailedCall> {
        let allowed = &self.run.rules.allow_errors;
        test.cuda.failed_calls.iter().filter(|call| !allowed.contains(&call.code))
    }

    fn failed_launches<'t>(&self, test: &'t TestRun) -> impl Iterator<Item = &'t FailedCall> {
        let allowed = &self.run.rules.allow_errors;
        let is_allowed = |code| allowed.iter().any(|allowed| launch_error(*allowed) == launch_error(code));
        let launches = test.cuda.failed_launches.iter();
        launches.filter(move |call| call.code.class() != ErrorClass::Status && !is_allowed(call.code))
    }

    fn first_call_of_class<'t>(&self, test: &'t TestRun, class: ErrorClass) -> Option<&'t FailedCall> {
        self.failed_calls(test).find(|call| call.code.class() == class)
    }

    fn skipped_itself(&self, test: &TestRun) -> Option<String> {
        match &test.end {
            TestEnd::Skipped => Some("it skipped itself".into()),
            TestEnd::Failed(ProcessEnd::Exit(status)) if self.run.rules.skip_status.contains(status) => {
                Some(format!("it skipped itself, with exit status {status}"))
            }
            _ => None,
        }
    }

    /// The failure that the test itself reported, through its exit status or its output.
    fn reported_failure(&self, test: &TestRun) -> Option<Verdict> {
        let failed = |stage, reason: &str| Some(Verdict::at(Outcome::Failed, stage, reason));
        let first_error = test.first_error.as_deref();
        match &test.end {
            _ if self.skipped_itself(test).is_some() => None,
            TestEnd::Passed | TestEnd::Skipped | TestEnd::NotRun(_) => None,
            TestEnd::Failed(end @ ProcessEnd::Exit(_)) => {
                failed(Stage::Run, first_error.unwrap_or(&format!("the program {end}")))
            }
            TestEnd::Failed(end) => failed(Stage::Run, &format!("the program {end}")),
            TestEnd::StoppedAt(stage) => failed(*stage, first_error.unwrap_or("the kernel did not run")),
            TestEnd::WrongOutput(reason) => failed(Stage::Verify, reason),
            TestEnd::NotStarted(reason) => failed(Stage::Run, reason),
        }
    }

    /// The verdict if the machine kept the test from running, so that nothing is known about the test.
    fn machine_problem(&self, test: &TestRun, has_failed: bool) -> Option<Verdict> {
        if let TestEnd::Failed(end) = test.end
            && end.is_kill()
        {
            return Some(Verdict::because(
                Outcome::Error,
                format!("the program {end}, which another process or the system sent"),
            ));
        }
        let is_machine_error = |call: &&FailedCall| {
            // A test may hide the GPU from itself on purpose. In a container, a missing GPU is always the machine's
            // fault.
            let may_be_deliberate = call.code == ErrorCode::NO_DEVICE && !has_failed && !self.run.in_container;
            (call.code.class() == ErrorClass::Machine && !may_be_deliberate)
                || (call.code == ErrorCode::OUT_OF_MEMORY && call.creates_context())
        };
        if test.cuda.launches == 0
            && (has_failed || test.has_kernels)
            && let Some(call) = self.failed_calls(test).find(is_machine_error)
        {
            return Some(Verdict::because(Outcome::Error, format!("the GPU could not be used: {call}")));
        }
        if let Some(path) = &test.cuda.foreign_library {
            let reason = format!("the program opened {path}, which is not its toolkit's; name the library in `libs`");
            return Some(Verdict::because(Outcome::Unavailable, reason));
        }
        if let Some(LoadProblem::OldCLibrary(line)) = &test.load_problem {
            let reason = format!("this machine's C library is older than the toolkit's: {line}");
            return Some(Verdict::because(Outcome::Unavailable, reason));
        }
        None
    }

    /// The verdict if the test's code did not load.
    fn load_failure(&self, test: &TestRun, has_failed: bool) -> Option<Verdict> {
        let at_load = |outcome, reason: String| Some(Verdict::at(outcome, Stage::Load, reason));
        let predicted = |refusal: Refusal| {
            let reason = format!("{}: none of its device code can load on this GPU and driver", refusal.error_name());
            at_load(Outcome::Unsupported, reason)
        };
        if let Some(LoadProblem::Unresolved(line)) = &test.load_problem {
            return at_load(Outcome::Failed, line.clone());
        }
        let launched_nothing = test.cuda.launches == 0;
        // A runtime that is too new for the driver fails before it calls the driver, so no error is recorded.
        let is_driver_too_old = self.runtime.is_some_and(|runtime| !runtime_starts(runtime, self.run.gpu.cuda));
        if is_driver_too_old && launched_nothing && (test.has_kernels || (has_failed && test.name.is_none())) {
            return predicted(Refusal::DriverTooOld);
        }
        if test.has_kernels
            && launched_nothing
            && let Some(refusal) = self.refusal
        {
            return predicted(refusal);
        }
        // A program may try several images and use the one that loads.
        let was_blocked =
            self.failed_launches(test).next().is_some() || (launched_nothing && (has_failed || test.has_kernels));
        if !was_blocked {
            return None;
        }
        if let Some(LoadProblem::InvalidPtx(line)) = &test.load_problem {
            return at_load(Outcome::Failed, line.clone());
        }
        // After a failed JIT compilation the driver also reports that there is no image, so bad code is checked first.
        if !test.will_fail
            && let Some(call) = self.first_call_of_class(test, ErrorClass::BadCode)
        {
            return at_load(Outcome::Failed, format!("its device code did not load: {call}"));
        }
        let refused_launch = self.failed_launches(test).find(|call| call.code.class() == ErrorClass::Refusal);
        let refused =
            if launched_nothing { self.first_call_of_class(test, ErrorClass::Refusal) } else { refused_launch };
        at_load(Outcome::Unsupported, refused?.to_string())
    }

    /// A fault or a rejected launch that the test did not report.
    fn unreported_failure(&self, test: &TestRun) -> Option<Verdict> {
        let failed = |reason: String| Some(Verdict::at(Outcome::Failed, Stage::Run, reason));
        if let Some(call) = self.first_call_of_class(test, ErrorClass::Fault) {
            return failed(format!("a kernel faulted: {call}"));
        }
        if self.run.rules.allow_failed_launches {
            return None;
        }
        let rejected = self.failed_launches(test).next()?;
        failed(format!("a kernel launch failed with {}, and the program continued", launch_error(rejected.code)))
    }

    pub fn verdict(&self, test: &TestRun) -> Verdict {
        if let TestEnd::NotRun(reason) = &test.end {
            return Verdict::at(Outcome::Skipped, Stage::Run, reason);
        }
        let reported_failure = self.reported_failure(test);
        let has_failed = reported_failure.is_some();
        if let Some(verdict) = self.machine_problem(test, has_failed).or_else(|| self.load_failure(test, has_failed)) {
            return verdict;
        }
        if test.will_fail {
            return reported_failure.unwrap_or(Verdict::plain(Outcome::Passed));
        }
        // A fault explains a wrong output better than the output does.
        let reported_crash = reported_failure.clone().filter(|failure| failure.stage == Some(Stage::Run));
        if let Some(verdict) = reported_crash.or_else(|| self.unreported_failure(test)).or(reported_failure) {
            return verdict;
        }
        if let Some(reason) = self.skipped_itself(test) {
            return Verdict::at(Outcome::Skipped, Stage::Run, reason);
        }
        let was_rejected_on_purpose = !test.cuda.failed_launches.is_empty();
        if test.has_kernels && test.cuda.launches == 0 {
            let reason = if was_rejected_on_purpose {
                "no launch of its kernels succeeded"
            } else {
                "it has kernels and launched none"
            };
            return Verdict::at(Outcome::Skipped, Stage::Run, reason);
        }
        Verdict::plain(Outcome::Passed)
    }
}
