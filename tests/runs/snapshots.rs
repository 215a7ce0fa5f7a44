//! Whole outputs of commands, compared with the files in tests/snapshots. `UPDATE_SNAPSHOTS=1` writes those files.

use crate::projects::CMAKE;
use crate::support::*;
use regex::Regex;

/// Builds with CUDA 12.8 and fails with 13.0.
const OLD_CODE: &str =
    "__global__ void k() {}\nint main() {\n    k<<<1, 1>>>();\n    return cudaThreadSynchronize();\n}\n";
const OLD_AND_NEW: &str = "toolkits: [12.8, 13.0]\narchs: [sm_80, sm_90]\ncases: [old.cu, fine.cu]";

/// What differs between machines and runs, and what stands for it.
const MASKS: [(&str, &str); 3] = [
    (r"\d{4}-\d\d-\d\d \d\d:\d\d UTC", "[DATE]"),
    (r"\(\d+\.\d s", "([TIME]"),
    // Cells finish in any order, and the other lines depend on what is installed.
    (
        r"(?m)^(\S+ +\S+/\S+ .*\(\[TIME\].*|(installing|resolving|waiting|cache:) .*|.*cells are built and not run)\n",
        "",
    ),
];

/// Runs the commands in turn, and compares their statuses and outputs with the snapshot.
#[track_caller]
fn assert_snapshot(name: &str, project: &Project, commands: &[&str]) {
    let mut actual = String::new();
    for command in commands {
        let Ran { code, stdout, stderr, .. } = project.matrix(command);
        actual += &format!("$ matrix {command}\n--- status: {code}\n--- stdout\n{stdout}--- stderr\n{stderr}\n");
    }
    actual = actual.replace(&project.root.display().to_string(), "[PROJECT]");
    for (pattern, mask) in MASKS {
        actual = Regex::new(pattern).unwrap().replace_all(&actual, mask).into_owned();
    }
    let file = repository(&format!("tests/snapshots/{name}.txt"));
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        std::fs::write(&file, &actual).unwrap();
    }
    let expected = std::fs::read_to_string(&file).unwrap_or_default();
    let difference = similar::TextDiff::from_lines(&expected, &actual).unified_diff().to_string();
    assert!(expected == actual, "{name} differs. If that is right, run with UPDATE_SNAPSHOTS=1.\n{difference}");
}

fn old_project() -> Project {
    Project::new(&[("matrix.yaml", OLD_AND_NEW), ("old.cu", OLD_CODE), ("fine.cu", HELLO)])
}

#[test]
fn a_run_with_a_failure() {
    assert_snapshot("run", &old_project(), &["list", "run", "report --out again"]);
}

#[test]
fn a_fix_and_the_difference_that_it_makes() {
    let commands =
        ["run --arch sm_90 --out before", "fix --apply --arch sm_90", "run --arch sm_90", "diff before reports/latest"];
    assert_snapshot("fix", &old_project(), &commands);
}

#[test]
fn setting_up_a_cmake_project() {
    let lists = format!("{CMAKE}add_executable(a a.cu)\nadd_test(NAME a COMMAND a)");
    let project = Project::new(&[("CMakeLists.txt", &lists), ("a.cu", HELLO)]);
    assert_snapshot("init", &project, &["init", "run --cuda 12.8 --arch sm_90", "init"]);
}

#[test]
fn mistakes_on_the_command_line_and_in_the_configuration() {
    let project = old_project();
    project.write("typo.yaml", "cases: old.cu\narch: [sm_90]\n");
    let commands =
        ["run --config typo.yaml", "run --case none", "run --arch sm90x", "run absent.cu", "report", "explain nothing"];
    assert_snapshot("mistakes", &project, &commands);
}

#[test]
fn explaining_a_log() {
    let project = Project::new(&[]);
    project.sh(&format!("cp '{}' build.log", repository("tests/corpus/texture-reference/12.8.log").display()));
    assert_snapshot("explain", &project, &["explain build.log"]);
}
