//! The verdict on a build.

use super::Verdict;
use crate::cuda::Stage;
use crate::record::{BuildRecord, CompilerCall, Outcome, ProcessEnd};
use crate::text::{counted, some_of};
use std::path::PathBuf;

pub fn compiled_own_cuda(call: &CompilerCall) -> bool {
    call.compiles_cuda && call.succeeded() && !call.is_probe
}

/// The calls that failed, except for probes and for calls that were later repeated successfully.
pub fn failed_among(calls: &[CompilerCall]) -> impl Iterator<Item = &CompilerCall> {
    let real = || calls.iter().filter(|call| !call.is_probe);
    real().enumerate().filter(|(_, call)| !call.succeeded()).filter_map(move |(index, failed)| {
        let is_repeat = |later: &CompilerCall| (&later.sources, &later.output) == (&failed.sources, &failed.output);
        let has_recovered = real().skip(index + 1).any(|later| later.succeeded() && is_repeat(later));
        (!has_recovered).then_some(failed)
    })
}

impl BuildRecord {
    pub fn failed_calls(&self) -> impl Iterator<Item = &CompilerCall> {
        failed_among(&self.calls)
    }
}

/// Names the project's `.cu` files that neither its build nor these later calls compiled.
pub fn uncompiled_note(build: &BuildRecord, later_calls: &[CompilerCall]) -> Option<String> {
    let is_left_out = |source: &&PathBuf| !later_calls.iter().any(|call| call.sources.contains(source));
    let names: Vec<_> =
        build.uncompiled.iter().filter(is_left_out).map(|source| source.display().to_string()).collect();
    (!names.is_empty()).then(|| format!("{} not compiled: {}", counted(names.len(), ".cu file"), some_of(&names, 5)))
}

fn was_killed(end: ProcessEnd) -> bool {
    end == ProcessEnd::TimedOut || end.is_kill() || end.is_child_killed()
}

/// How the machine made a call fail, if it did. Probes count too, because a failed probe changes what the project
/// builds.
pub fn machine_fault(call: &CompilerCall) -> Option<String> {
    match call.end {
        Some(ProcessEnd::Exit(0)) => None,
        Some(end) if was_killed(end) => Some(format!("a compiler {end}")),
        Some(_) => call.machine_fault.clone(),
        None => Some("a compiler was killed".into()),
    }
}

/// None if the build succeeded.
pub fn verdict(build: &BuildRecord) -> Option<Verdict> {
    if let Some(failure) = build.failure.filter(|failure| was_killed(failure.end)) {
        return Some(Verdict::because(Outcome::Error, format!("the {} command {}", failure.stage, failure.end)));
    }
    if let Some(fault) = build.machine_fault.clone().or_else(|| build.calls.iter().find_map(machine_fault)) {
        return Some(Verdict::because(Outcome::Error, fault));
    }
    if let Some(refusal) = &build.refusal {
        let reason = Some(refusal.clone()).filter(|text| !text.is_empty());
        return Some(Verdict { outcome: Outcome::Unsupported, stage: Some(Stage::Compile), reason });
    }
    if let Some(missing) = &build.missing {
        return Some(Verdict::because(Outcome::Unavailable, missing));
    }
    let failed_at = |stage| Some(Verdict { stage: Some(stage), ..Verdict::plain(Outcome::Failed) });
    if let Some(failure) = build.failure {
        if failure.stage == Stage::Configure {
            return failed_at(Stage::Configure);
        }
        return failed_at(build.failed_calls().map(|call| call.stage).min().unwrap_or(failure.stage));
    }
    // A loop, a pipe or `make -i` can hide a compiler's failure from the build's exit status.
    if let Some(stage) = build.failed_calls().map(|call| call.stage).min() {
        return failed_at(stage);
    }
    let mismatch = build.mismatch.as_ref()?;
    Some(Verdict::at(Outcome::Failed, mismatch.stage, &mismatch.description))
}

pub fn targets(build: &BuildRecord) -> Vec<(String, Verdict)> {
    let failed: Vec<&CompilerCall> = build.failed_calls().collect();
    let verdict = |name: &String, is_built: bool| {
        let own = failed.iter().filter(|call| call.target.as_ref() == Some(name)).min_by_key(|call| call.stage);
        match own {
            Some(call) => Verdict {
                outcome: Outcome::Failed,
                stage: Some(call.stage),
                reason: call.errors.first().map(|error| error.message.clone()),
            },
            None if is_built => Verdict::plain(Outcome::Built),
            None => Verdict::because(Outcome::Skipped, "a target that it depends on was not built"),
        }
    };
    build.targets.iter().map(|target| (target.name.clone(), verdict(&target.name, target.is_built))).collect()
}
