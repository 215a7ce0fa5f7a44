//! Runs whose toolkits can't be found or downloaded. These tests need no toolkit, network or Docker.

use crate::support::*;

#[test]
fn a_missing_toolkit_is_reported_and_the_run_exits_with_3() {
    let project = Project::offline("toolkits: { 12.8: {}, gone: { path: nowhere } }\narchs: sm_90\ncases: a.cu");
    let ran = project
        .matrix("run")
        .exits(3)
        .shows(&[("a/12.8", "unavailable"), ("a/gone", "unavailable")])
        .says("there is no nvcc");
    assert!(ran.cell("a/12.8").error.unwrap().contains("127.0.0.1"));
    assert!(project.read("reports/latest/junit.xml").contains("<error"));
}

#[track_caller]
fn assert_password_is_not_printed_or_stored(project: &Project) {
    let ran = project.matrix("run").exits(3);
    assert!(!(ran.stdout + &ran.stderr).contains("hunter2"));
    project.sh("! grep -r hunter2 ..");
}

#[test]
fn the_credentials_of_a_mirror_are_not_printed_or_stored() {
    let mut project = Project::offline("toolkits: [12.8, 12.6]\narchs: sm_90\ncases: a.cu");
    for mirror in [
        "http://me:hunter2@127.0.0.1:1/conda-forge",
        "http://127.0.0.1:1/t/hunter2/conda-forge",
        "http://localhost:1/hunter2@127.0.0.1:1",
    ] {
        project.set("MATRIX_CONDA_MIRROR", mirror);
        assert_password_is_not_printed_or_stored(&project);
    }
}

#[test]
fn the_credentials_of_a_proxy_are_not_printed_or_stored() {
    let mut project = Project::offline("toolkits: [12.8, 12.6]\narchs: sm_90\ncases: a.cu");
    project.set("MATRIX_CONDA_MIRROR", "http://localhost:1/conda-forge");
    project.set("http_proxy", "http://me:hunter2@127.0.0.1:1");
    assert_password_is_not_printed_or_stored(&project);
}
