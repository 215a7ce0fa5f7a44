//! Records and their verdicts. Each row gives only what differs from a clean build and a clean run.

use super::*;
use serde_json::{Value, json};

fn merged(mut base: Value, changes: &Value) -> Value {
    changes.as_object().unwrap().iter().for_each(|(key, value)| base[key] = value.clone());
    base
}

fn call(changes: Value) -> Value {
    let clean = json!({
        "tool": "Nvcc", "stage": "compile", "sources": ["a.cu"], "compiles_cuda": true, "end": { "Exit": 0 },
        "allows_unsupported_compiler": false, "seconds": 1.0, "cached": false, "is_probe": false,
        "errors": [], "not_found": [], "modules": []
    });
    merged(clean, &changes)
}

fn test(changes: Value) -> Value {
    let clean = json!({ "end": "Passed", "seconds": 1.0, "has_kernels": true, "will_fail": false, "cuda": { "launches": 1, "used_cupti": true } });
    merged(clean, &changes)
}

fn exit(status: i32) -> Value {
    json!({ "Failed": { "Exit": status } })
}

fn failed_call(launches: u64, function: &str, code: u32) -> Value {
    let call = json!([{ "function": function, "code": code }]);
    let failed_launches = if function.contains("Launch") { call.clone() } else { json!([]) };
    json!({ "launches": launches, "used_cupti": true, "failed_calls": call, "failed_launches": failed_launches })
}

fn built(changes: Value) -> CellRecord {
    let clean = json!({ "compiled_cuda": true, "completed": "link", "modules": [[{ "target": "sm_90" }]] });
    serde_json::from_value(json!({ "cuda": "12.4", "build": merged(clean, &changes) })).unwrap()
}

fn ran(build: Value, rules: Value, attempts: Value) -> CellRecord {
    let gpu = json!({ "name": "H100", "capability": 90, "driver": "580", "cuda": "13.0" });
    let run = json!({ "gpu": gpu, "in_container": false, "uses_runtime": true, "rules": rules, "attempts": attempts, "notes": [] });
    CellRecord { run: Some(serde_json::from_value(run).unwrap()), ..built(build) }
}

fn ran_tests(tests: &[Value]) -> CellRecord {
    ran(json!({}), json!({}), json!([{ "tests": tests }]))
}

fn judged(record: &CellRecord) -> Judgement {
    judge(record, None, |_| None)
}

#[track_caller]
fn assert_verdicts(rows: &[(&str, CellRecord, &str)]) {
    for (name, record, wanted) in rows {
        let Verdict { outcome, stage, .. } = judged(record).verdict;
        assert_eq!(stage.map_or(outcome.to_string(), |stage| format!("{outcome} {stage}")), *wanted, "{name}");
    }
}

#[test]
fn builds() {
    let failure = |stage: &str, status: i32| json!({ "stage": stage, "end": { "Exit": status } });
    let bad = |stage: &str| call(json!({ "stage": stage, "end": { "Exit": 1 } }));
    let bad_probe = call(json!({ "is_probe": true, "end": { "Exit": 1 } }));
    assert_verdicts(&[
        ("clean", built(json!({})), "built"),
        ("no CUDA code", built(json!({ "compiled_cuda": false })), "skipped compile"),
        ("no test selected", built(json!({ "selects_no_test": true })), "skipped run"),
        (
            "make fails in the linker",
            built(json!({ "failure": failure("compile", 2), "calls": [bad("link")] })),
            "failed link",
        ),
        ("a loop hides nvcc's failure", built(json!({ "calls": [bad("compile")] })), "failed compile"),
        ("the failed call is repeated", built(json!({ "calls": [bad("compile"), call(json!({}))] })), "built"),
        ("a probe fails", built(json!({ "calls": [bad_probe] })), "built"),
        (
            "a probe fails, then the build",
            built(json!({ "calls": [bad_probe], "failure": failure("compile", 2) })),
            "failed compile",
        ),
        ("nvcc refuses", built(json!({ "refusal": "no", "failure": failure("configure", 1) })), "unsupported compile"),
        ("a library is missing", built(json!({ "missing": "cudnn", "failure": failure("compile", 1) })), "unavailable"),
        ("the build is killed", built(json!({ "failure": failure("compile", 137) })), "error"),
        ("a compiler is killed", built(json!({ "calls": [call(json!({ "end": null }))] })), "error"),
        ("another nvcc", built(json!({ "mismatch": { "stage": "compile", "description": "" } })), "failed compile"),
    ]);
}

#[test]
fn programs() {
    let one = |changes: Value| ran_tests(&[test(changes)]);
    let under = |rules: Value, changes: Value| ran(json!({}), rules, json!([{ "tests": [test(changes)] }]));
    let of = |build: Value, changes: Value| ran(build, json!({}), json!([{ "tests": [test(changes)] }]));
    let idle = json!({ "cuda": {} });
    let assertion = json!({ "cuda": failed_call(1, "cudaDeviceSynchronize", 710) });
    assert_verdicts(&[
        ("clean", one(json!({})), "passed"),
        ("no launch", one(idle.clone()), "skipped run"),
        ("no kernel", of(json!({ "modules": [] }), json!({ "cuda": {}, "has_kernels": false })), "passed"),
        ("kernels in a library, no launch", one(json!({ "cuda": {}, "has_kernels": false })), "skipped run"),
        ("no CUDA code", of(json!({ "compiled_cuda": false }), json!({})), "skipped compile"),
        ("no CUDA code, and it fails", of(json!({ "compiled_cuda": false }), json!({ "end": exit(1) })), "failed run"),
        ("exit 77", one(json!({ "end": exit(77) })), "failed run"),
        ("exit 77 means skip", under(json!({ "skip_status": [77] }), json!({ "end": exit(77) })), "skipped run"),
        (
            "its output names an error",
            one(json!({ "end": exit(1), "first_error": "cudaErrorNoKernelImageForDevice" })),
            "failed run",
        ),
        ("wrong output", one(json!({ "end": { "WrongOutput": "" } })), "failed verify"),
        ("rejected launch", one(json!({ "cuda": failed_call(1, "cudaLaunchKernel", 9) })), "failed run"),
        ("rejected launch, from 13.0", one(json!({ "cuda": failed_call(0, "cudaLaunchKernel", 1) })), "failed run"),
        ("unchecked assertion", one(assertion.clone()), "failed run"),
        ("allowed assertion", under(json!({ "allow_errors": [710] }), assertion), "passed"),
        ("failed allocation", one(json!({ "cuda": failed_call(1, "cudaMalloc", 2) })), "passed"),
        ("code for another GPU", of(json!({ "modules": [[{ "target": "sm_80" }]] }), idle), "unsupported load"),
        (
            "the driver refuses",
            one(json!({ "end": exit(1), "cuda": failed_call(0, "cudaLaunchKernel", 209) })),
            "unsupported load",
        ),
        ("bad PTX", one(json!({ "cuda": failed_call(0, "cudaLaunchKernel", 218) })), "failed load"),
        ("the GPU is taken", one(json!({ "end": exit(1), "cuda": failed_call(0, "cudaMalloc", 46) })), "error"),
        ("killed", one(json!({ "end": { "Failed": { "Signal": 9 } } })), "error"),
    ]);
}

#[test]
fn a_projects_worst_test_decides() {
    let named = |changes: Value| test(merged(json!({ "name": "t" }), &changes));
    let (good, bad, skipped) =
        (named(json!({})), named(json!({ "end": exit(1) })), named(json!({ "end": "Skipped", "cuda": {} })));
    let host_only = named(json!({ "has_kernels": false, "cuda": {} }));
    assert_verdicts(&[
        ("one fails", ran_tests(&[good.clone(), bad, skipped.clone()]), "failed run"),
        ("one skips", ran_tests(&[good.clone(), skipped.clone()]), "passed"),
        ("only a host test passes", ran_tests(&[host_only, skipped.clone()]), "skipped run"),
        ("none", ran_tests(&[]), "skipped run"),
    ]);
    assert_eq!(judged(&ran_tests(&[good, skipped])).notes, ["1 of 2 tests skipped: t"]);
}

#[test]
fn only_contention_for_the_gpu_earns_another_attempt() {
    let out_of_memory = test(json!({ "end": exit(1), "cuda": failed_call(0, "cudaMalloc", 2) }));
    let wrong = test(json!({ "end": exit(1) }));
    for (tests, shared_gpu, wanted) in [
        (json!([out_of_memory]), true, RetryDecision::Contention),
        (json!([out_of_memory]), false, RetryDecision::Retryable),
        (json!([wrong]), true, RetryDecision::Retryable),
        (json!([out_of_memory, wrong]), true, RetryDecision::Retryable),
    ] {
        let record = ran(json!({}), json!({}), json!([{ "tests": tests, "shared_gpu": shared_gpu }]));
        assert_eq!(rerun_for(&record, record.run.as_ref().unwrap()), wanted, "{tests}");
    }
    for (first, reason, is_flaky) in [(out_of_memory, "contention", false), (wrong, "retry", true)] {
        let attempts = json!([{ "tests": [first] }, { "tests": [test(json!({}))], "reason": reason }]);
        let judgement = judged(&ran(json!({}), json!({}), attempts));
        assert_eq!((judgement.verdict.outcome, judgement.flaky, judgement.notes.len()), (Outcome::Passed, is_flaky, 1));
    }
}

#[test]
fn an_expectation_is_met_only_at_its_stage_and_for_its_cause() {
    let crash = ran_tests(&[test(json!({ "end": exit(1) }))]);
    for (record, stage, because, is_expected) in [
        (&crash, Stage::Run, None, true),
        (&crash, Stage::Run, Some("cause"), true),
        (&crash, Stage::Run, Some("other"), false),
        (&crash, Stage::Compile, None, false),
        (&crash, Stage::Verify, None, false),
        (&built(json!({})), Stage::Run, None, true),
        (&built(json!({})), Stage::Link, None, false),
    ] {
        let expectation = Expectation { stage, because: because.map(String::from) };
        assert_eq!(
            judge(record, Some(&expectation), |_| Some("cause".into())).expected,
            is_expected,
            "{expectation:?}"
        );
    }
}
