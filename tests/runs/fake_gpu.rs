//! How runs are judged, tested with a fake driver. tests/gpu covers the faults that need real hardware.

use crate::support::*;

pub fn with_fake_driver(mut project: Project) -> Project {
    let (folder, source) = (project.outside("driver"), repository("tests/runs/fake_driver.c"));
    project.sh(&format!(
        "mkdir {0}; cc -shared -fPIC -DSTATE='\"{0}\"' '{1}' -o {0}/libcuda.so.1; ln -s libcuda.so.1 {0}/libcuda.so",
        folder.display(),
        source.display()
    ));
    project.set("LD_LIBRARY_PATH", folder);
    project.set("CUDA_VISIBLE_DEVICES", "3,5");
    project
}

/// Each case is a name, a shell script to run as its program, and extra keys for `run:`. In a script, `OUTSIDE` is
/// replaced with the folder above the project.
pub fn project_of_scripts(cases: &[(&str, &str, &str)]) -> Project {
    let project = with_fake_driver(Project::with_shared_cache(&[("empty/a.cu", "")]));
    let case = |(name, script, run): &(&str, &str, &str)| {
        let script = serde_json::Value::from(script.replace("OUTSIDE", &project.outside("").display().to_string()));
        format!(
            "- {{ name: {name}, path: empty, commands: {{ build: nvcc -ptx a.cu, run: {script} }}, run: {{ {run} }} }}\n"
        )
    };
    project.write(
        "matrix.yaml",
        &format!("toolkits: 12.4\narchs: sm_90\ncases:\n{}", cases.iter().map(case).collect::<String>()),
    );
    project
}

#[test]
fn each_way_that_a_program_can_end_gets_the_right_outcome_and_stage() {
    let mut project = project_of_scripts(&[
        (
            "right",
            "echo ok; test -z \"$TOKEN\"; test $MINE = 1; case $CUDA_VISIBLE_DEVICES in 3|5) ;; *) exit 1;; esac",
            "stdout: ^ok$, env: { MINE: 1 }",
        ),
        ("wrong", "echo not ok", "stdout: ^ok$"),
        ("count", "echo '[worker 1] Terminated'; exit 130", ""),
        ("crash", "kill -SEGV $$", ""),
        ("hang", "sleep 600", "timeout: 1s"),
        ("fork", "sleep 600 & echo $! > OUTSIDE/pid", ""),
        ("flood", "yes | head -c 50000000; echo ok", "stdout: ^ok$"),
        ("killed", "kill -KILL $$", ""),
        ("killed-child", "sh -c 'kill -KILL $$'; true", ""),
        (
            "fault",
            "echo '[1][2][CUDA][E] Returning 700 (CUDA_ERROR_ILLEGAL_ADDRESS) from cuCtxSynchronize' > $CUDA_LOG_FILE",
            "",
        ),
        (
            "noise",
            "echo '[1][2][CUDA][E] Returning 2 (CUDA_ERROR_OUT_OF_MEMORY) from cuMemAlloc_v2' > $CUDA_LOG_FILE",
            "",
        ),
        (
            "jit",
            "printf '[E] JIT compilation failed, to get more\\n[E] No device code available for GPU ISA 90\\n[E] Returning 218 (CUDA_ERROR_INVALID_PTX)\\n' > $CUDA_LOG_FILE; exit 1",
            "",
        ),
    ]);
    project.set("TOKEN", "secret");
    let ran = project.matrix("run").exits(3).shows(&[
        ("right", "passed"),
        ("wrong", "failed verify"),
        ("count", "failed run"),
        ("crash", "failed run"),
        ("hang", "failed run"),
        ("fork", "passed"),
        ("flood", "passed"),
        ("killed", "error"),
        ("killed-child", "error"),
        ("fault", "failed run illegal-address"),
        ("noise", "passed"),
        ("jit", "failed load invalid-ptx"),
    ]);
    assert!(ran.cell("noise").notes.iter().any(|note| note.contains("cuMemAlloc_v2 returned")));
    assert_eq!(ran.cell("right").ran_in.as_deref(), Some("host"));
    assert!(has_ended(&project.read("../pid")));
}

#[test]
fn without_a_driver_log_code_that_cannot_load_never_passes() {
    let project = with_fake_driver(Project::with_shared_cache(&[("a.cu", HELLO), ("host.cu", HOST_ONLY)]));
    project.matrix("run a.cu host.cu --cuda 12.8,13.0 --arch sm_80,native,compute_80").exits(3).shows(&[
        ("a/12.8/sm_90", "skipped run"),
        ("a/12.8/sm_80", "unsupported load no-kernel-image"),
        ("a/12.8/compute_80", "unsupported load ptx-too-new"),
        ("a/13.0/sm_90", "unsupported load driver-too-old"),
        ("host/12.8/sm_80", "passed"),
    ]);
}

#[test]
fn a_refused_launch_fails_the_cell_unless_it_is_tried_again() {
    let source = "#include <cuda.h>\nvoid launch(unsigned threads) { cuLaunchKernel((CUfunction)8, 1, 1, 1, threads, 1, 1, 0, 0, 0, 0); }\n\
                  int main(int count, char **) { launch(2048); if (count > 1) launch(32); }";
    let yaml = "toolkits: 12.4\narchs: sm_90\ncases: [{ name: once, path: a.cu, libs: cuda }, { name: twice, path: a.cu, libs: cuda, run: { args: again } }]";
    let project = with_fake_driver(Project::with_shared_cache(&[("a.cu", source), ("matrix.yaml", yaml)]));
    let ran = project
        .matrix("run")
        .exits(1)
        .shows(&[("once", "failed run invalid-launch-configuration"), ("twice", "passed")]);
    assert_eq!(ran.cell("twice").kernels, Some(1));
}

#[test]
fn a_pass_on_a_retry_is_flaky() {
    let project =
        project_of_scripts(&[("moody", "test -e OUTSIDE/seen || { touch OUTSIDE/seen; exit 1; }", "exclusive: true")]);
    project.matrix("run").exits(1);
    project.sh("rm ../seen");
    assert!(project.matrix("run --retries 1").exits(0).shows(&[("moody", "passed")]).cell("moody").flaky);
}

#[test]
fn a_driver_that_breaks_during_a_run_is_an_error_not_a_failure() {
    let project = project_of_scripts(&[("a", "touch OUTSIDE/driver/broken; exit 1", "")]);
    project.matrix("run").exits(3).shows(&[("a", "error")]).says("lost");
}

#[test]
fn with_a_broken_driver_cells_are_only_built_and_the_run_exits_with_3() {
    let project = project_of_scripts(&[("a", "exit 1", "")]);
    project.sh("touch ../driver/broken");
    project.matrix("run").exits(3).shows(&[("a", "built")]).says("can't be used");
}

#[test]
fn a_driver_that_hangs_times_out() {
    let mut project = project_of_scripts(&[("a", "exit 1", "")]);
    project.sh("touch ../driver/hang");
    project.set("MATRIX_DRIVER_TIMEOUT", "1s");
    project.matrix("run").exits(3).says("does not answer");
}

#[test]
fn faults_on_a_real_gpu_get_the_expected_verdicts() {
    if !succeeds("nvidia-smi --query-gpu=compute_cap --format=csv | grep -x 9.0") {
        return skip("a GPU of compute capability 9.0");
    }
    let mut project = Project::copy_of("tests/gpu");
    project.set("CUDA_VISIBLE_DEVICES", "0");
    project
        .matrix("run --require-gpu")
        .exits(0)
        .shows(&[("good", "passed"), ("other-gpu/12.4/sm_75", "unsupported load")]);
    project.matrix("run --profile skipped").exits(3).says("8 skipped");
    project.matrix("run --profile sanitize --sanitize memcheck,racecheck").exits(0).says("faults.cu:");
}

#[test]
fn a_program_writes_to_a_copy_of_its_folder() {
    let source = "#include <cstdio>\nint main() { return fgetc(fopen(\"out/result\", \"r\")) != 'o' || fputs(\"new\", fopen(\"out/result\", \"w\")) < 0; }";
    let project = with_fake_driver(Project::with_shared_cache(&[("c/main.cu", source), ("c/out/result", "old")]));
    project.matrix("run c --cuda 12.4 --arch sm_80,sm_90").exits(0).says("2 passed");
    assert_eq!(project.read("c/out/result"), "old");
}

#[test]
fn a_toolkits_stub_does_not_hide_the_driver() {
    let mut project = project_of_scripts(&[("a", "true", "")]);
    project.sh("rm ../driver/libcuda.so; mkdir ../stubs; echo 'int cuInit() { return 34; }' | cc -shared -xc - -o ../stubs/libcuda.so");
    project.set(
        "LD_LIBRARY_PATH",
        format!("{}:{}", project.outside("driver").display(), project.outside("stubs").display()),
    );
    project.matrix("run --require-gpu").exits(0).shows(&[("a", "passed")]);
}

#[test]
fn a_gpu_that_another_process_holds_is_an_error_not_a_failure() {
    let project = with_fake_driver(Project::copy_of("kernels/saxpy"));
    project
        .matrix("run . --cuda 12.4 --arch sm_90")
        .exits(3)
        .shows(&[("project", "error")])
        .says("CUDA_ERROR_DEVICE_UNAVAILABLE");
}

#[test]
fn exit_status_137_is_a_failure_and_not_a_kill() {
    let project = with_fake_driver(Project::with_shared_cache(&[("a.cu", "int main() { return 137; }")]));
    project.matrix("run a.cu --cuda 12.4 --arch sm_90").exits(1).shows(&[("a", "failed run")]);
}
