//! From what was seen of one run to its verdict.

use super::watch::Sighting;
use crate::build::{Action, Runnable};
use crate::cuda::Stage;
use crate::cuda::load::{Refusal, runtime_starts};
use crate::record::{Gpu, Outcome, Stop};
use crate::toolkit::{Output, tells_of_a_kill};
use itertools::Itertools;

/// In the spellings of the runtime's names and texts, of the driver's names, and of the driver's log.
const REFUSALS: [&str; 12] = [
    "cudaErrorNoKernelImageForDevice",
    "no kernel image is available",
    "CUDA_ERROR_NO_BINARY_FOR_GPU",
    "No device code available",
    "cudaErrorUnsupportedPtxVersion",
    "compiled with an unsupported toolchain",
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
    "cudaErrorInsufficientDriver",
    "driver version is insufficient",
    "cudaErrorCallRequiresNewerDriver",
    "not supported in the installed CUDA driver",
    "CUBLAS_STATUS_ARCH_MISMATCH",
];
const LOAD_FAILURES: [&str; 12] = [
    "cudaErrorInvalidPtx",
    "PTX JIT compilation failed",
    "CUDA_ERROR_INVALID_PTX",
    "cudaErrorInvalidKernelImage",
    "device kernel image is invalid",
    "CUDA_ERROR_INVALID_IMAGE",
    "cudaErrorInvalidSource",
    "CUDA_ERROR_INVALID_SOURCE",
    "cudaErrorSharedObjectInitFailed",
    "CUDA_ERROR_SHARED_OBJECT_INIT_FAILED",
    "cudaErrorSharedObjectSymbolNotFound",
    "CUDA_ERROR_SHARED_OBJECT_SYMBOL_NOT_FOUND",
];
/// After one of these the context is lost, so no program has handled it and gone on.
const FAULTS: [&str; 10] = [
    "CUDA_ERROR_ILLEGAL_ADDRESS",
    "CUDA_ERROR_LAUNCH_TIMEOUT",
    "CUDA_ERROR_ASSERT",
    "CUDA_ERROR_HARDWARE_STACK_ERROR",
    "CUDA_ERROR_ILLEGAL_INSTRUCTION",
    "CUDA_ERROR_MISALIGNED_ADDRESS",
    "CUDA_ERROR_INVALID_ADDRESS_SPACE",
    "CUDA_ERROR_INVALID_PC",
    "CUDA_ERROR_LAUNCH_FAILED",
    "CUDA_ERROR_TENSOR_MEMORY_LEAK",
];
const MACHINE_FAULTS: [&str; 11] = [
    "CUDA_ERROR_OUT_OF_MEMORY) from cuDevicePrimaryCtxRetain",
    "cudaErrorDevicesUnavailable",
    "busy or unavailable",
    "CUDA_ERROR_DEVICE_UNAVAILABLE",
    "cudaErrorECCUncorrectable",
    "uncorrectable ECC error",
    "CUDA_ERROR_ECC_UNCORRECTABLE",
    "cudaErrorSystemDriverMismatch",
    "cudaErrorSystemNotReady",
    "No space left on device",
    "libcuda.so.1: cannot open",
];

/// An error that the program never fetched, as a driver with a log would have put it. The two APIs number these alike.
pub fn as_logged(unchecked: u64) -> Option<String> {
    let name = match unchecked {
        200 => "INVALID_IMAGE",
        209 => "NO_BINARY_FOR_GPU",
        218 => "INVALID_PTX",
        222 => "UNSUPPORTED_PTX_VERSION",
        700 => "ILLEGAL_ADDRESS",
        702 => "LAUNCH_TIMEOUT",
        710 => "ASSERT",
        714..=719 => "LAUNCH_FAILED",
        _ => return None,
    };
    Some(format!("The program ended with error {unchecked} (CUDA_ERROR_{name}) unchecked\n"))
}

pub struct Observation<'a> {
    pub runnable: &'a Runnable,
    pub gpu: &'a Gpu,
    pub output: &'a Output,
    /// What the driver wrote to CUDA_LOG_FILE. Drivers before 570 write nothing.
    pub driver_log: &'a str,
    pub sighting: &'a Sighting,
    /// The stage at which the program itself says that it stopped.
    pub reported_stage: Option<Stage>,
    /// It is a test that is meant to fail.
    pub will_fail: bool,
}

fn line_with<'a>(text: &'a str, signs: &[&str]) -> Option<&'a str> {
    text.lines().find(|line| signs.iter().any(|sign| line.contains(sign))).map(without_prefix)
}

/// A line of the driver's log starts with the time and the thread, which differ from run to run.
fn without_prefix(line: &str) -> &str {
    line.rsplit_once("][E] ").or_else(|| line.rsplit_once("][W] ")).map_or(line, |(_, message)| message).trim()
}

impl Observation<'_> {
    /// Why the program's own device code can't load here: for all of it, and for any of it.
    fn predicted_refusal(&self) -> (Option<Refusal>, Option<Refusal>) {
        let uses_runtime = !matches!(self.runnable.action, Action::Kernel { .. });
        if uses_runtime && !runtime_starts(self.runnable.cuda, self.gpu.cuda) && !self.runnable.modules.is_empty() {
            return (Some(Refusal::DriverTooOld), Some(Refusal::DriverTooOld));
        }
        let refusals =
            self.runnable.modules.iter().map(|module| module.refusal(self.gpu.capability, self.gpu.cuda)).collect_vec();
        let any = refusals.iter().copied().flatten().next();
        (any.filter(|_| refusals.iter().all(Option::is_some)), any)
    }

    /// What went wrong by the program's own account: its exit status, then its output.
    fn own_failure(&self) -> Option<Stop> {
        let output = self.output;
        if !output.succeeded() {
            let last_words = crate::diagnose::first_error(&output.text())
                .or_else(|| output.text().trim().lines().last().map(String::from));
            let reason = match last_words {
                Some(words) if output.end.code().is_some() => words,
                _ => format!("the program {}", output.end),
            };
            return Some(Stop::at(Outcome::Failed, self.reported_stage.unwrap_or(Stage::Run)).saying(reason));
        }
        let pattern =
            self.runnable.run.stdout.as_ref().filter(|_| !matches!(self.runnable.action, Action::CTest { .. }))?;
        if pattern.compile().is_ok_and(|regex| regex.is_match(&output.stdout)) {
            return None;
        }
        Some(match output.truncated {
            true => Stop::because(
                Outcome::Error,
                "the program printed more than 16 MiB, so its output could not be checked",
            ),
            false => {
                Stop::at(Outcome::Failed, Stage::Verify).saying(format!("the output does not match `{}`", pattern.0))
            }
        })
    }

    /// Nothing for a pass.
    pub fn stop(&self) -> Option<Stop> {
        let own_failure = self.own_failure();
        // What a program that succeeded printed about errors is its own business.
        let printed = if own_failure.is_some() { self.output.text() } else { String::new() };
        let anywhere = |signs: &[&str]| line_with(&printed, signs).or_else(|| line_with(self.driver_log, signs));
        let at_load = |outcome, reason: &str| Some(Stop::at(outcome, Stage::Load).saying(reason));

        let launched_nothing = !self.runnable.modules.is_empty() && self.sighting.launched.unwrap_or(0) == 0;
        if let Some(line) = anywhere(&MACHINE_FAULTS).filter(|_| own_failure.is_some() || launched_nothing) {
            return Some(Stop::because(Outcome::Error, line));
        }
        // Through a shell, make or CTest, a kill arrives as an exit status or as words.
        let is_project = matches!(self.runnable.action, Action::Script(_) | Action::CTest { .. });
        if is_project && (matches!(self.output.end.code(), Some(137 | 143)) || printed.lines().any(tells_of_a_kill)) {
            return Some(Stop::because(Outcome::Error, "the program was killed from outside, perhaps for its memory"));
        }
        if self.output.end.is_kill() {
            return Some(Stop::because(Outcome::Error, format!("the program {} from outside", self.output.end)));
        }
        if let Some(line) = printed.lines().find(|line| line.contains("version `GLIBC_") && line.contains("not found"))
        {
            return Some(Stop::because(
                Outcome::Unavailable,
                format!("this machine's C library is older than the toolkit's: {line}"),
            ));
        }
        if let Some(line) = line_with(
            &printed,
            &["error while loading shared libraries", "symbol lookup error", "' not found (required by"],
        ) {
            return at_load(Outcome::Failed, line);
        }

        let (none_loads, some_cannot) = self.predicted_refusal();
        let refusal = anywhere(&REFUSALS);
        // A launch that the driver accepted outranks any rule.
        if let Some(why) = none_loads
            .filter(|_| own_failure.is_some() || refusal.is_some() || self.sighting.launched.unwrap_or(0) == 0)
        {
            return at_load(
                Outcome::Unsupported,
                refusal.unwrap_or(&format!(
                    "{}: none of its device code can load on this GPU and driver",
                    why.error_name()
                )),
            );
        }
        // If its own code loads and ran, a refusal is the driver or a library trying its options.
        let has_launched = self.sighting.launched.map_or(self.runnable.run.stdout.is_some(), |count| count > 0);
        let all_launched = has_launched && self.sighting.refused.is_none() && self.sighting.unchecked == 0;
        let is_noise = own_failure.is_none()
            && some_cannot.is_none()
            && (all_launched || self.runnable.modules.is_empty() && self.runnable.run.stdout.is_some());
        // After a failed compilation the driver also says that it has no code, so this comes first.
        if let Some(line) = anywhere(&LOAD_FAILURES).filter(|_| !is_noise && !self.will_fail) {
            return at_load(Outcome::Failed, line);
        }
        // A program that ran its kernels and then failed did not fail for want of them.
        let is_logged_only = line_with(&printed, &REFUSALS).is_none() && some_cannot.is_none() && all_launched;
        if let Some(line) = refusal.filter(|_| !is_noise && !is_logged_only) {
            return at_load(Outcome::Unsupported, line);
        }
        if self.will_fail {
            return own_failure;
        }
        let at_run = |reason: String| Some(Stop::at(Outcome::Failed, Stage::Run).saying(reason));
        if let Some(line) = line_with(self.driver_log, &FAULTS) {
            return own_failure
                .filter(|stop| stop.stage == Some(Stage::Run))
                .or_else(|| at_run(format!("a kernel faulted: {line}")));
        }
        if launched_nothing
            && own_failure.is_none()
            && self.sighting.unchecked != 0
            && !matches!(self.sighting.unchecked, 1 | 9 | 98)
        {
            let reason =
                format!("no kernel ran, and the program left CUDA error {} unchecked", self.sighting.unchecked);
            // These say that the device could not be had.
            let is_machines = matches!(self.sighting.unchecked, 3 | 46 | 100 | 214 | 802 | 803 | 999);
            return if is_machines { Some(Stop::because(Outcome::Error, reason)) } else { at_run(reason) };
        }
        // Before 13.0 the runtime refuses an invalid configuration itself, and the driver never hears of it.
        let by_runtime = matches!(self.sighting.unchecked, 9 | 98).then_some((1, self.sighting.unchecked));
        match self.sighting.refused.or(by_runtime) {
            Some((count, error)) if self.output.succeeded() && !self.runnable.run.allow_failed_launches => {
                let name = if matches!(error, 1 | 9) {
                    "invalid configuration argument".to_owned()
                } else {
                    format!("CUDA error {error}")
                };
                at_run(format!("the launch of {count} kernel(s) failed and the program went on: {name}"))
            }
            _ => own_failure,
        }
    }

    /// For a pass: what the driver logged.
    pub fn noise(&self) -> Option<String> {
        let lines =
            self.driver_log.lines().filter(|line| line.contains("[E]")).map(without_prefix).unique().collect_vec();
        let shown = lines.iter().take(3).join("; ");
        (!lines.is_empty()).then(|| {
            format!("the driver logged errors that were handled and did no harm, as the result was right: {shown}")
        })
    }
}
