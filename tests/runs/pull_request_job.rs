//! The generated pull-request job, run with a real toolkit.

use crate::support::*;

/// Runs the job's own script, in the folders that its checkout steps would make.
#[test]
fn the_pull_request_job_fails_only_for_a_regression() {
    let project = Project::new(&[("a.cu", HELLO), ("old.cu", "int a = ;")]);
    project.write("matrix.yaml", "{ cases: '*.cu', profiles: { quick: { toolkits: 12.4, archs: sm_90 } } }");
    project.matrix("init --ci github --git-url https://example.org/matrix.git").exits(0);
    let job: serde_json::Value = serde_saphyr::from_str(&project.read(".github/workflows/cuda-matrix-pr.yml")).unwrap();
    let steps = job["jobs"]["build"]["steps"].as_array().unwrap();
    let step = steps.iter().find(|step| step["name"] == "Build both branches").unwrap();
    project.write("../job.sh", step["run"].as_str().unwrap());
    let matrix = env!("CARGO_BIN_EXE_matrix");
    project.sh(&format!(
        "cd ..; mkdir -p base head installed/bin; cp -r project base; cp -r project head; ln -s {matrix} installed/bin"
    ));
    let script = format!(
        "cd ..; SELECTION={} MATRIX_EXPERIMENT_TIME=0 bash -e job.sh >/dev/null; echo $?",
        job["env"]["SELECTION"]
    );
    let status = || project.sh(&format!("set +e; {script}"));
    assert_eq!(status(), "0");
    project.write("../head/project/a.cu", "__global__ void k() { int a = ; }");
    assert_eq!(status(), "1");
    assert_eq!(
        project.matrix("diff --markdown ../old ../new").exits(1).stdout.trim().lines().take(3).collect::<Vec<_>>(),
        [
            "**CUDA matrix: something got worse.** 2 cells: 2 failed unexpectedly.",
            "",
            "- Regressions: a/12.4/sm_90: built, not run → failed at compile unexpectedly: a.cu(1): error: expected an expression",
        ]
    );
}
