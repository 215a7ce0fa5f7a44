//! Kills at random moments, a full disk, and what a run leaves behind.

use crate::support::*;
use std::time::{Duration, Instant};

fn project() -> Project {
    let yaml = "toolkits: 12.4\narchs: [sm_80, sm_90]\ncases: [a.cu, broken.cu]";
    crate::fake_gpu::with_fake_driver(Project::new(&[("matrix.yaml", yaml), ("a.cu", HELLO), ("broken.cu", "broken")]))
}

const VERDICTS: [(&str, &str); 4] = [
    ("a/12.4/sm_80", "unsupported load"),
    ("a/12.4/sm_90", "skipped run"),
    ("broken/12.4/sm_80", "failed compile"),
    ("broken/12.4/sm_90", "failed compile"),
];

/// `MATRIX_KILLS` sets the number of kills. The runs share a cache, so each round edits the source to force a build.
#[test]
fn no_kill_leaves_a_wrong_verdict_or_spoils_the_next_run() {
    let project = project();
    project.matrix("run").exits(1);
    let started = Instant::now();
    project.matrix("run -- -O1").exits(1).shows(&VERDICTS);
    let whole_run = started.elapsed().as_millis() as u64;
    let mut random = 0x5eed_u64;
    for round in 0..std::env::var("MATRIX_KILLS").map_or(4, |count| count.parse().unwrap()) {
        random = next_random(random);
        project.write("a.cu", &format!("{HELLO}int round_{round};"));
        let mut child = project.spawn("run");
        std::thread::sleep(Duration::from_millis((random >> 33) % whole_run));
        signal(&child, ["INT", "TERM", "KILL"][round % 3]);
        child.wait().unwrap();
        if project.root.join("reports/latest/results.json").exists() {
            let left = project.matrix("report reports/latest --out left").exits(0);
            let finished = left.results().cells.iter().map(|cell| cell.id()).collect::<Vec<_>>();
            left.shows(
                &VERDICTS.into_iter().filter(|(id, _)| finished.iter().any(|done| done == id)).collect::<Vec<_>>(),
            );
        }
        project.matrix("run").exits(1).shows(&VERDICTS);
        let mark = format!("MATRIX_WORKSPACE={}", project.outside("cache").display());
        assert_eq!(project.sh(&format!("ls ../cache/*/work; grep -ls -a '{mark}' /proc/[0-9]*/environ || true")), "");
    }
}

#[test]
fn a_full_disk_is_an_error_and_the_next_run_recovers() {
    if !has("user namespaces and tmpfs", "unshare --map-root-user --mount mount -t tmpfs none /mnt") {
        return;
    }
    let project = project();
    project.matrix("run --no-cache").exits(1);
    let matrix = env!("CARGO_BIN_EXE_matrix");
    for size in ["100k", "1500k", "4m"] {
        let script = format!(
            "mount -t tmpfs -o size={size} none ../cache; {matrix} run --out full >/dev/null 2>&1 || echo $?; \
             mount --options-mode ignore -o remount,size=1g ../cache; {matrix} run >/dev/null 2>&1 || echo $?"
        );
        assert_eq!(project.sh(&format!("unshare --map-root-user --mount sh -ec '{script}'")), "3\n1", "{size}");
        let when_full = project.matrix("report full --out full").results().cells;
        assert!(when_full.iter().all(|cell| cell.case != "a" || cell.outcome.to_string() != "failed"));
        project.matrix("report").shows(&VERDICTS);
    }
}

#[test]
fn a_folder_that_a_build_made_inaccessible_is_still_removed() {
    let build = "mkdir -p $HOME/sealed/inner; touch $HOME/sealed/inner/file; chmod 0 $HOME/sealed/inner $HOME/sealed";
    let project = Project::new(&[(
        "matrix.yaml",
        &format!("toolkits: 12.4\narchs: sm_90\ncases: {{ commands: {{ build: '{build}' }} }}"),
    )]);
    project.matrix("run").shows(&[("project", "skipped")]);
    assert_eq!(project.sh("ls ../cache/*/work"), "");
}

#[test]
fn a_child_that_hangs_in_the_driver_ends_with_the_run() {
    let project = project();
    project.sh("touch ../driver/hang");
    let is_loaded =
        || succeeds(&format!("grep -ls {} /proc/[0-9]*/maps | grep .", project.outside("driver").display()));
    let mut child = project.spawn("run");
    eventually("the driver is loaded", is_loaded);
    child.kill().and_then(|()| child.wait()).unwrap();
    eventually("the child has ended", || !is_loaded());
}

#[test]
fn concurrent_runs_can_write_to_one_report_folder() {
    let project = project();
    let runs = [(); 3].map(|()| project.spawn("run"));
    assert_eq!(runs.map(|mut run| run.wait().unwrap().code()), [Some(1); 3]);
    project.matrix("report").exits(0).shows(&VERDICTS);
}

#[test]
fn a_tool_that_is_killed_under_make_is_an_error_not_a_failure() {
    let project =
        Project::new(&[("a.cu", HELLO), ("Makefile", "all:\n\t$(RECIPE)\n"), ("cicc", "#!/bin/sh\nkill -$SIGNAL $$")]);
    project.sh("chmod +x cicc");
    let case = |name: &str, build: String| {
        format!("- {{ name: {name}, commands: {{ build: \"{build}\" }}, expect: {{ fails: compile }} }}\n")
    };
    let cases = ["TERM", "HUP", "KILL", "XCPU"].into_iter().flat_map(|signal| {
        [
            case(&format!("tool-{signal}"), format!("SIGNAL={signal} make RECIPE=./cicc")),
            case(&format!("shell-{signal}"), format!("SIGNAL={signal} make RECIPE='./cicc && true'")),
        ]
    });
    project.write("matrix.yaml", &format!("toolkits: 12.4\narchs: sm_90\ncases:\n{}", cases.collect::<String>()));
    project.matrix("run").exits(3).says("8 cells: 8 in error");
}

#[test]
fn a_process_that_leaves_its_group_and_clears_its_environment_is_still_stopped() {
    for is_killed in [false, true] {
        let project = Project::new(&[]);
        let pid = project.outside("pid").display().to_string();
        let build = format!(
            "setsid env -i sh -c 'echo $$ > {pid}; exec sleep 600' & sleep {}",
            if is_killed { 600 } else { 1 }
        );
        let cases = format!(
            "[{{ name: stray, commands: {{ build: \"{build}\" }} }}, {{ name: next, commands: {{ build: 'true' }} }}]"
        );
        project.write("matrix.yaml", &format!("toolkits: 12.4\narchs: sm_90\ncases: {cases}"));
        let mut child = project.spawn("run --case stray");
        eventually("it has started", || std::fs::read_to_string(&pid).is_ok_and(|pid| pid.ends_with('\n')));
        if is_killed {
            child.kill().and_then(|()| child.wait()).unwrap();
            project.matrix("run --case next").shows(&[("next", "skipped")]);
        }
        child.wait().unwrap();
        eventually("it has ended", || has_ended(&project.read("../pid")));
    }
}

#[test]
fn terminating_matrix_shell_stops_its_command() {
    let project = project();
    let mut child = project.spawn("shell a/12.4 -- sh -c 'echo $$ > pid; exec sleep 600'");
    eventually("the command has started", || project.sh("cat pid || true").parse::<u32>().is_ok());
    signal(&child, "TERM");
    assert_eq!(child.wait().unwrap().code(), Some(3));
    eventually("it has ended", || has_ended(&project.read("pid")));
}

#[test]
fn a_usage_error_keeps_the_last_report() {
    let project = project();
    project.matrix("run --case broken").exits(1);
    project.matrix("run --case nothing").exits(2);
    assert!(project.root.join("reports/latest/junit.xml").exists());
}

#[test]
fn a_machine_error_at_the_start_of_a_run_removes_the_last_report() {
    let mut project = project();
    project.matrix("run --case broken").exits(1);
    project.set("MATRIX_CACHE_DIR", project.outside("a$b"));
    project.matrix("run").exits(3).says("set MATRIX_CACHE_DIR");
    assert_eq!(project.sh("find reports -type f"), "");
}

#[test]
fn rerun_failed_still_reports_the_cells_that_an_interrupted_run_missed() {
    let cases = "[a.cu, { name: slow, commands: { build: sleep 600 } }]";
    let project =
        Project::new(&[("a.cu", "broken"), ("matrix.yaml", &format!("toolkits: 12.4\narchs: sm_90\ncases: {cases}"))]);
    let mut child = project.spawn("run --jobs 2");
    eventually("a cell is done", || project.root.join("reports/latest/results.json").exists());
    child.kill().and_then(|()| child.wait()).unwrap();
    project.write("a.cu", HELLO);
    project.matrix("run --rerun-failed").exits(3).shows(&[("a", "built")]).says("cells are missing");
}
