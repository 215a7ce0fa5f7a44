//! Runs the judge on records from a real GPU. tests/gpu/README.md says how the records are made.

use cuda_matrix::judge::{CellRecord, Judgement, judge};
use std::collections::HashSet;

/// The verdict that each case of tests/gpu must have on every toolkit.
fn expected_verdict(case: &str, arch: &str) -> &'static str {
    match case {
        "other-gpu" if arch == "sm_75" => "unsupported load, retargeted passed",
        "old-path" if arch == "sm_80" => "unsupported load, retargeted failed",
        "good" | "retry" | "left-running" | "reset" | "other-gpu" | "static-names" | "unchecked-rdc" | "no-kernel"
        | "steady" | "old-path" | "allowed-assert" => "passed",
        "wrong" | "wrong-rdc" | "kernel-wrong" => "failed verify",
        "jit" => "failed load",
        "idle" | "waived" => "skipped run",
        _ => "failed run",
    }
}

#[test]
fn every_recorded_cell_gets_the_right_verdict() {
    let mut seen = HashSet::new();
    for line in include_str!("gpu/records.jsonl").lines() {
        let stored: serde_json::Value = serde_json::from_str(line).unwrap();
        let id = stored["cell"].as_str().unwrap();
        let parts: Vec<_> = id.split('/').collect();
        let record: CellRecord = serde_json::from_value(stored["record"].clone()).unwrap();
        let Judgement { verdict, retargeted, .. } = judge(&record, None, |_| None);
        let mut actual =
            verdict.stage.map_or(verdict.outcome.to_string(), |stage| format!("{} {stage}", verdict.outcome));
        actual.extend(retargeted.map(|(result, _)| format!(", retargeted {result}")));
        let wanted = match parts[..] {
            ["moved", "13.0", ..] => "failed verify",
            ["moved", ..] => "passed",
            _ => expected_verdict(parts[0], parts[2]),
        };
        assert_eq!(actual, wanted, "{id}: {:?}", verdict.reason);
        seen.insert(wanted);
    }
    assert_eq!(seen.len(), 7);
}
