//! Retargeting and the `drivers` axis, with a fake driver. tests/gpu does this on real hardware.

use crate::fake_gpu::with_fake_driver;
use crate::support::*;
use cuda_matrix::record::RetargetOutcome;

/// The fake driver accepts any launch, so this program checks for sm_90 machine code itself. It fails if it was
/// compiled for sm_75 and `ON_TURING` is true.
const WRONG_ON_TURING: &str = r#"#include <csignal>
#include <cstdio>
#include <cuda.h>
__global__ void k() {}
int main() {
    static char file[4 << 20];
    long size = fread(file, 1, sizeof file, fopen("/proc/self/exe", "rb"));
    bool can_load = false;
    for (char *at = file; at < file + size; at++) can_load |= !memcmp(at, "\177ELF", 4) && (at[48] == 90 || at[49] == 90);
    if (!can_load) return 0;
    printf("%d\n", __CUDA_ARCH_LIST__ < 900);
    return cuLaunchKernel(0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0) || (__CUDA_ARCH_LIST__ == 750 && ON_TURING);
}"#;

fn project(case: &str) -> Project {
    project_with("1", case)
}

fn project_with(on_turing: &str, case: &str) -> Project {
    with_fake_driver(Project::with_shared_cache(&[
        ("matrix.yaml", "toolkits: 12.4\narchs: [sm_75, sm_80, sm_90]\ncases: c"),
        ("c/main.cu", &WRONG_ON_TURING.replace("ON_TURING", on_turing)),
        ("c/case.yaml", &format!("libs: cuda\n{case}")),
    ]))
}

#[test]
fn an_older_code_path_runs_directly_and_from_a_bundle_and_is_never_a_pass() {
    let project = project("");
    project.matrix("build --bundle ../b").exits(0);
    for line in ["run", "run --bundle ../b"] {
        let ran = project.matrix(line).exits(1);
        let ran =
            ran.shows(&[("c/12.4/sm_75", "unsupported"), ("c/12.4/sm_80", "unsupported"), ("c/12.4/sm_90", "passed")]);
        let retargeted = ["sm_75", "sm_80", "sm_90"].map(|arch| ran.cell(&format!("c/12.4/{arch}")).retargeted);
        assert_eq!(retargeted, [Some(RetargetOutcome::Failed), Some(RetargetOutcome::Passed), None]);
        let junit = std::fs::read_to_string(ran.out.join("junit.xml")).unwrap();
        assert_eq!((junit.matches("<failure").count(), junit.matches("<skipped").count()), (1, 1));
    }
}

#[test]
fn a_retargeted_failure_can_be_expected() {
    project("expect: { when: { arch: sm_75 }, fails: run }").matrix("run").exits(0);
}

#[test]
fn a_case_can_turn_retargeting_off() {
    assert_eq!(project("run: { retarget: false }").matrix("run").exits(0).cell("c/12.4/sm_75").retargeted, None);
}

#[test]
fn a_driver_that_the_machine_refuses_is_unavailable_and_the_others_run() {
    let project = project("");
    let ran = project.matrix("run --arch sm_90 --driver host,595").exits(0);
    let ran = ran.shows(&[("c/12.4/sm_90/driver-host", "passed"), ("c/12.4/sm_90/driver-595", "unavailable")]);
    assert!(ran.cell("c/12.4/sm_90/driver-595").error.unwrap().contains("forward-compatibility"));
}

#[test]
fn a_retargeted_run_that_is_killed_is_an_error() {
    project_with("raise(SIGKILL)", "").matrix("run --arch sm_75").exits(3).shows(&[("c", "error")]);
}

#[test]
fn output_is_compared_with_the_native_cell_even_if_more_retargeted_cells_agree() {
    let project = project_with("0", "compare: { tolerance: 0 }");
    let ran = project.matrix("run").exits(1).shows(&[("c/12.4/sm_90", "passed")]);
    assert_eq!(ran.cell("c/12.4/sm_80").retargeted, Some(RetargetOutcome::Failed));
}

#[test]
fn a_retargeted_failure_is_not_cleared_by_a_rerun_that_does_not_repeat_it() {
    let project = project("");
    project.matrix("run --arch sm_75").exits(1);
    project.write("c/case.yaml", "libs: cuda\nrun: { retarget: false }");
    project.matrix("run --rerun-failed").exits(1);
}

#[test]
fn a_patch_whose_retargeted_code_fails_is_withheld() {
    let project = project_with("(cudaThreadSynchronize(), 1)", "");
    let ran = project.matrix("fix --cuda 13.0 --arch sm_75").exits(1).says("withheld");
    assert_eq!(ran.stdout, "");
}

#[test]
fn a_retargeted_run_that_passes_when_retried_is_flaky() {
    let project = project("");
    let marker = project.outside("tried").display().to_string();
    let fails_once = format!("(!fopen(\"{marker}\", \"r\") && fopen(\"{marker}\", \"w\"))");
    project.write("c/main.cu", &WRONG_ON_TURING.replace("ON_TURING", &fails_once));
    let cell = project.matrix("run --arch sm_75,sm_90 --jobs 1 --retries 1").cell("c/12.4/sm_75");
    assert_eq!((cell.retargeted, cell.flaky), (Some(RetargetOutcome::Passed), true));
}
