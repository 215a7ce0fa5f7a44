//! Invalid options, and the commands that build nothing. These tests need no toolkit, network or Docker.

use crate::support::*;

#[test]
fn a_misspelt_profile_gets_a_suggestion() {
    let project = Project::offline("cases: a.cu\nprofiles: { nightly: {} }");
    project.matrix("run --profile nighty").exits(2).says("did you mean `nightly`");
}

#[test]
fn a_filter_that_matches_no_case_is_refused() {
    Project::offline("cases: a.cu").matrix("run --case z").exits(2).says("no case matches");
}

#[test]
fn an_empty_cuda_option_is_refused() {
    Project::offline("toolkits: 12.8\narchs: sm_80\ncases: a.cu").matrix("list --cuda ''").exits(2);
}

#[test]
fn an_invalid_limit_in_an_environment_variable_is_refused() {
    for variable in ["MATRIX_BUILD_TIMEOUT", "MATRIX_DRIVER_TIMEOUT", "MATRIX_CACHE_SIZE"] {
        let mut project = Project::offline("cases: a.cu");
        project.set(variable, "plenty");
        project.matrix("run").exits(2).says(&format!("{variable}: `plenty` is not"));
    }
}

#[test]
fn init_suggests_the_stock_cases_if_it_finds_no_sources() {
    Project::new(&[]).matrix("init").exits(2).says("--stock");
}

#[test]
fn init_writes_stock_cases_that_can_be_listed() {
    let mut project = Project::new(&[]);
    project.block_downloads();
    project.matrix("init --stock").exits(0);
    project
        .matrix("list --profile nightly")
        .exits(0)
        .says("debug path größe/11.2/sm_80")
        .says("saxpy/nvrtc-9.2/compute_70");
}

#[test]
fn init_does_not_overwrite_a_matrix_file() {
    let project = Project::offline("mine");
    project.matrix("init --stock").exits(2);
    project.matrix("init").exits(2);
    assert_eq!(project.read("matrix.yaml"), "mine");
}

#[test]
fn the_committed_schemas_are_up_to_date() {
    let project = Project::offline("");
    for name in ["matrix", "case"] {
        let committed = std::fs::read_to_string(repository(&format!("docs/{name}.schema.json"))).unwrap();
        assert!(
            project.matrix(&format!("schema {name}")).stdout == committed,
            "run: matrix schema {name} > docs/{name}.schema.json"
        );
    }
}

#[test]
fn completions_include_the_options() {
    Project::offline("").matrix("completions bash").exits(0).says("--rerun-failed");
}

#[test]
fn the_man_page_includes_the_commands_and_their_options() {
    Project::offline("").matrix("manual").exits(0).says("MATRIX RUN").says(r"\-\-require\-gpu");
}

fn project_with_its_own_cause() -> Project {
    Project::offline(
        "cases: a.cu\ndiagnoses: [{ id: mine, match: 'widget (?<n>\\d+) broke', cause: 'Widget {{ n }}.', fix: Mend it. }]",
    )
}

#[test]
fn explain_uses_the_projects_own_causes() {
    let project = project_with_its_own_cause();
    project.write("own.log", "widget 7 broke\r\n");
    project.matrix("explain own.log --json").exits(0).says("Widget 7.");
}

#[test]
fn explain_finds_nothing_in_a_clean_log() {
    let project = project_with_its_own_cause();
    project.write("clean.log", "[100%] Built target app\n");
    assert_eq!(project.matrix("explain clean.log --json").exits(0).stdout.trim(), "[]");
}

#[test]
fn explain_looks_up_a_cause_by_its_id() {
    let project = project_with_its_own_cause();
    project.matrix("explain library-not-linked").exits(0).says("-l");
    project.matrix("explain no-such-thing").exits(2);
}

/// With a real engine, `matrix clean` would remove the user's images.
fn project_without_an_engine() -> Project {
    let mut project = Project::offline("cases: a.cu");
    project.set("DOCKER_HOST", "unix:///nowhere");
    project
}

#[test]
fn doctor_reports_a_missing_container_engine_with_a_fix() {
    project_without_an_engine().matrix("doctor").exits(0).says("no Docker engine").says("fix:");
}

#[test]
fn clean_removes_only_its_own_files() {
    let mut project = project_without_an_engine();
    project.set("MATRIX_TOOLKIT_DIR", project.root.clone());
    project.write("conda/mine.txt", "mine");
    project.write("matrix-v1/conda/old/file", "ours");
    project.matrix("clean").exits(0);
    assert!(project.root.join("conda/mine.txt").exists() && !project.root.join("matrix-v1/conda").exists());
}
