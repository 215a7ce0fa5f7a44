//! Code that was not tested must not pass, and a rerun or a baseline must not hide a failure.

use crate::fake_gpu::{project_of_scripts, with_fake_driver};
use crate::projects::CMAKE;
use crate::support::*;
use cuda_matrix::report::CellResult;

fn project_with_cases(cases: &str, files: &[(&str, &str)]) -> Project {
    let project = Project::with_shared_cache(files);
    project.write("matrix.yaml", &format!("toolkits: 12.4\narchs: sm_90\ncases: {cases}"));
    project
}

#[test]
fn a_build_that_compiles_no_cuda_is_skipped_and_the_run_exits_with_3() {
    let optional = "cmake_minimum_required(VERSION 3.18)\nproject(p CXX)\ninclude(CheckLanguage)\ncheck_language(CUDA)\n\
                    add_executable(a a.cpp)\nenable_testing()\nadd_test(NAME a COMMAND a)";
    let project = with_fake_driver(project_with_cases(
        "[good.cu, { path: c, cmake: {} }, { path: m, commands: { build: 'nvcc --version; g++ a.cpp', run: ./a.out } }]",
        &[
            ("good.cu", HOST_ONLY),
            ("c/CMakeLists.txt", optional),
            ("c/a.cpp", HOST_ONLY),
            ("c/gpu.cu", HELLO),
            ("m/a.cpp", HOST_ONLY),
        ],
    ));
    let ran = project
        .matrix("run")
        .exits(3)
        .shows(&[("c", "skipped compile"), ("m", "skipped compile")])
        .says("no cell of m ");
    assert_eq!(ran.cell("c").tests[0].outcome.to_string(), "skipped");
    project.matrix("run --rerun-failed").exits(3);
    project.matrix("run --case m --arch sm_120").exits(3).shows(&[("m", "unsupported compile")]);
}

fn built_by(build: &str) -> Project {
    project_with_cases(
        &format!("{{ path: p, commands: {{ build: '{build}' }} }}"),
        &[("p/a.cu", HELLO), ("p/bad.cu", "broken")],
    )
}

#[test]
fn a_compiler_error_that_the_build_ignores_still_fails_the_cell() {
    let project = built_by("for f in bad.cu a.cu; do nvcc -c $f || true; done");
    project.matrix("run").exits(1).shows(&[("p", "failed compile")]);
}

#[test]
fn the_message_of_a_failed_architecture_probe_does_not_make_a_failure_unsupported() {
    let project = built_by("echo nvcc fatal : Unsupported gpu architecture; nvcc -c bad.cu");
    project.matrix("run").exits(1).shows(&[("p", "failed compile")]);
}

#[test]
fn a_programs_output_never_changes_the_kind_of_its_failure() {
    let project =
        project_of_scripts(&[("a", "echo cudaErrorNoKernelImageForDevice cudaErrorInsufficientDriver; exit 1", "")]);
    assert_eq!(project.matrix("run").exits(1).shows(&[("a", "failed run")]).cell("a").attempts.len(), 1);
}

#[test]
fn a_skip_is_not_a_pass() {
    let project = project_of_scripts(&[("waived", "exit 77", "skip_status: [2, 77]"), ("good", "true", "")]);
    project.matrix("run").exits(3).shows(&[("waived", "skipped run")]);
    assert!(project.read("reports/latest/junit.xml").contains("<skipped type=\"skipped\""));
}

#[test]
fn require_gpu_needs_a_cell_that_ran() {
    let project =
        with_fake_driver(project_with_cases("{ name: a, commands: { build: nvcc -c a.cu } }", &[("a.cu", HELLO)]));
    project.matrix("run").exits(0).shows(&[("a", "built")]);
    project.matrix("run --require-gpu").exits(3).says("no cell ran on the GPU");
}

#[test]
fn a_failure_is_not_retried_by_default() {
    let once = "test -e OUTSIDE/seen || { touch OUTSIDE/seen; sleep 1; exit 1; }";
    project_of_scripts(&[("once", once, ""), ("other", "sleep 1", "")])
        .matrix("run --jobs 2")
        .exits(1)
        .shows(&[("once", "failed run")]);
}

#[test]
fn a_note_on_a_pass_is_in_every_report() {
    let project = project_of_scripts(&[("a", "true", "")]);
    let note = "it has no kernels and launched none";
    project.matrix("run").exits(0).says("✓*").says(note);
    project.matrix("report --csv reports/latest/cells.csv").exits(0);
    for report in ["results.json", "table.md", "junit.xml", "index.html", "cells.csv"] {
        assert!(project.read(&format!("reports/latest/{report}")).contains(note), "{report}");
    }
}

#[test]
fn an_error_in_the_middle_of_a_long_log_is_found_and_the_log_is_not_truncated() {
    let build = "seq 200000; nvcc -c a.cu || failed=1; seq 200000; exit $failed";
    let project = project_with_cases(
        &format!("{{ name: a, commands: {{ build: '{build}' }} }}"),
        &[("a.cu", "texture<float> t;")],
    );
    let cell = project.matrix("run").exits(1).shows(&[("a", "failed compile texture-references-removed")]).cell("a");
    assert_eq!(cell.log_content.text().lines().filter(|line| *line == "100000").count(), 2);
    assert_eq!((cell.diagnostics[0].file.as_deref(), cell.diagnostics[0].line), (Some("a.cu"), Some(1)));
}

#[test]
fn a_rerun_clears_a_failure_only_if_the_cell_runs_again_and_passes() {
    let source = "#include <cstdio>\nint main() { printf(\"%d\\n\", N); }";
    let variants = "variants: { x: { flags: -DN=1 }, y: { flags: -DN=1+0 }, z: { flags: -DN=2 } }";
    let project = with_fake_driver(project_with_cases(
        &format!("[{{ path: a.cu, compare: {{ tolerance: 0 }} }}, b.cu]\n{variants}"),
        &[("a.cu", source), ("b.cu", "int main() { return 1; }")],
    ));
    let verdicts = [("a/12.4/sm_90/z", "failed verify"), ("b", "failed run")];
    for line in ["run", "run --rerun-failed", "run --rerun-failed --no-run"] {
        project.matrix(line).exits(1).shows(&verdicts);
    }
    project.write("b.cu", HOST_ONLY);
    project.matrix("run --rerun-failed --case b").exits(1).shows(&[verdicts[0], ("b", "passed")]).says("not run again");
    project.write("a.cu", HOST_ONLY);
    project.matrix("run").exits(0);
    project.matrix("run --rerun-failed").exits(0).says("nothing to rerun");
}

#[test]
fn a_test_that_fails_in_the_baseline_does_not_hide_a_newly_failing_test() {
    let lists = "add_executable(a a.cu)\nadd_test(NAME known COMMAND false)\nadd_test(NAME other COMMAND a)";
    let project = with_fake_driver(project_with_cases(
        "{ name: c, cmake: {} }",
        &[("CMakeLists.txt", &format!("{CMAKE}{lists}")), ("a.cu", HOST_ONLY)],
    ));
    project.matrix("run --out old").exits(1);
    project.matrix("run --baseline old").exits(0);
    project.write("a.cu", "int main() { return 1; }");
    project.matrix("run --baseline old").exits(1).says("c/12.4/sm_90: test other");
}

#[test]
fn a_program_built_with_address_sanitizer_runs() {
    let project = with_fake_driver(project_with_cases(
        "{ path: a.cu, flags: -Xcompiler=-fsanitize=address, run: { env: { ASAN_OPTIONS: detect_leaks=0 } } }",
        &[("a.cu", HOST_ONLY)],
    ));
    project.matrix("run").exits(0).shows(&[("a", "passed")]);
}

/// A bundle holds no Python environment, so the PyTorch example is not among them.
#[test]
fn the_examples_get_the_same_verdicts_directly_and_from_a_bundle() {
    for example in ["cmake-library", "cmake-eigen", "makefile-cublas", "meson-library"] {
        // Its `run` command is `make check`.
        if example == "makefile-cublas" && !has_program("make") {
            continue;
        }
        let project = with_fake_driver(Project::copy_of(&format!("examples/{example}")));
        let verdicts = |ran: Ran| {
            let cells = ran.results().cells.into_iter();
            let tests =
                |cell: &CellResult| cell.tests.iter().map(|test| (test.name.clone(), test.outcome)).collect::<Vec<_>>();
            (
                ran.code,
                cells
                    .map(|cell| (cell.id(), cell.outcome, cell.stage, tests(&cell), cell.gpu.unwrap()))
                    .collect::<Vec<_>>(),
            )
        };
        let direct = verdicts(project.matrix("run --cuda 12.4 --arch sm_90"));
        project.matrix("build --cuda 12.4 --arch sm_90 --bundle ../b").exits(0);
        let host = crate::bundles::gpu_host(&project.outside("b"));
        drop(project);
        assert_eq!(verdicts(host.matrix("run --bundle b")), direct, "{example}");
    }
}

/// Each row is a name, a `build`, a `run` and the verdict. `bad.cu` fails only for the cell's architecture.
#[test]
fn common_patterns_in_hand_written_builds_get_the_right_verdict() {
    let bad = format!("#if __CUDA_ARCH__ == 900\n#error broken\n#endif\n{HELLO}");
    let project = with_fake_driver(Project::with_shared_cache(&[]));
    let nvcc = format!("{0}/bin/nvcc -ccbin {0}/bin/x86_64-conda-linux-gnu-g++", project.prefix("12.4"));
    let other_nvcc = format!("nvcc -c a.cu; {nvcc} -arch=sm_70 bad.cu");
    let absolute = format!("nvcc -c a.cu -o {}/absolute/a.o", project.root.display());
    let builds = [
        ("silenced", "nvcc -c a.cu; nvcc -c bad.cu >/dev/null 2>&1 || true", "", "failed compile"),
        ("host", "nvcc -c a.cu; g++ -c -xc++ bad.cu || true", "", "failed compile"),
        ("link", "nvcc -c a.cu; nvcc a.o -Xlinker --require-defined=gone || true", "", "failed link"),
        ("in-run", "nvcc -c a.cu", "nvcc bad.cu || true", "failed compile"),
        ("check", "nvcc -c a.cu; nvcc -c checks/new.cu >config.log 2>&1 || true", "", "built"),
        ("silenced-host", "nvcc -c a.cu; g++ -c -xc++ bad.cu 2>/dev/null || true", "", "failed compile"),
        ("generated", "nvcc -c a.cu; cp bad.cu made.cu; nvcc -c made.cu || true; rm made.cu", "", "failed compile"),
        ("temporary", "nvcc -c a.cu; cp bad.cu made.cu; nvcc -c made.cu 2>log || true; rm made.cu", "", "built"),
        ("system-folder", "nvcc a.cu -L/usr/lib/x86_64-linux-gnu -L/usr/lib64", "", "built"),
        ("other-nvcc", &other_nvcc, "", "failed compile project-ignores-architecture"),
        ("absolute", &absolute, "", "unavailable"),
        ("stale", "nvcc -c a.cu; test -e libbad.a || nvcc -c bad.cu", "", "failed compile"),
        ("vendored", "nvcc -c a.cu; test -e blob.o", "", "built"),
    ];
    let mut yaml = "toolkits: 12.4\narchs: sm_90\ncases:\n".to_owned();
    for (name, build, run, _) in builds {
        for (file, text) in [("a.cu", HELLO), ("bad.cu", &bad), ("checks/new.cu", "broken")] {
            project.write(&format!("{name}/{file}"), text);
        }
        yaml += &format!("- {{ path: {name}, commands: {{ build: '{build}', run: [{run}] }} }}\n");
    }
    project.write("matrix.yaml", &yaml);
    project.write("../third-party.cu", HELLO);
    project.sh(&format!("{nvcc} -lib stale/bad.cu -o stale/libbad.a; {nvcc} -c ../third-party.cu -o vendored/blob.o"));
    project.matrix("run").exits(1).shows(&builds.map(|(name, .., verdict)| (name, verdict)));
    assert!(!project.root.join("absolute/a.o").exists());
}

#[test]
fn a_variants_flags_reach_a_project_that_sets_its_own() {
    let lists = format!("{CMAKE}set(CMAKE_CUDA_FLAGS -O3)\nadd_library(CheckCUDADevice a.cu)");
    let project = project_with_cases(
        "{ name: c, cmake: {} }",
        &[("CMakeLists.txt", &lists), ("a.cu", "#ifdef HALF\n#error reached\n#endif")],
    );
    project.matrix("run").exits(0).shows(&[("c", "built")]);
    project.matrix("run -- -DHALF").exits(1).says("reached");
}
