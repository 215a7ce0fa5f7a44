//! The CI pipelines that `matrix init --ci` writes. These tests need no toolkit, network or Docker.

use crate::support::*;
use serde_json::Value;

#[test]
fn the_gitlab_pipeline_publishes_the_junit_report() {
    let project = Project::offline("cases: a.cu");
    project.matrix("init --ci gitlab").exits(0);
    let pipeline: Value = serde_saphyr::from_str(&project.read(".gitlab-ci.yml")).unwrap();
    assert_eq!(pipeline["cuda-run"]["artifacts"]["reports"]["junit"], "cuda-report/junit.xml");
}

#[test]
fn the_github_job_matrix_has_a_shard_for_each_toolkit() {
    let listed = Project::offline("cases: a.cu").matrix("list --format github").exits(0).stdout;
    let jobs: Value = serde_json::from_str(&listed).unwrap();
    assert_eq!(jobs["include"][2]["shard"], "3/3");
}

#[test]
fn the_generated_workflows_and_this_repositorys_own_pass_actionlint() {
    let project = Project::offline("cases: a.cu");
    project.matrix("init --ci github").exits(0);
    if has("actionlint", "actionlint -version") {
        project
            .sh(&format!("actionlint .github/workflows/*.yml '{}'/*.yml", repository(".github/workflows").display()));
    }
}

#[test]
fn the_pull_request_job_installs_matrix_from_the_given_git_url() {
    let project = Project::offline("cases: a.cu");
    project.matrix("init --ci github").exits(0);
    project.matrix("init --ci github --git-url https://example.org/matrix.git").exits(0);
    let job: Value = serde_saphyr::from_str(&project.read(".github/workflows/cuda-matrix-pr.yml")).unwrap();
    assert_eq!(job["env"]["MATRIX_SOURCE"], "https://example.org/matrix.git");
}

#[test]
fn an_edited_pipeline_is_not_replaced() {
    let project = Project::offline("cases: a.cu");
    project.matrix("init --ci gitlab").exits(0);
    project.sh("echo '# mine' >> .gitlab-ci.yml");
    project.matrix("init --ci gitlab --git-url https://example.org/matrix.git").exits(2).says("already exists");
    assert!(project.read(".gitlab-ci.yml").ends_with("# mine\n"));
}
