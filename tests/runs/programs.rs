//! Building programs and kernels with conda-forge's nvcc.

use crate::support::*;

fn one_file_project() -> Project {
    Project::with_shared_cache(&[("my kernel.cu", "__global__ void k(int *p) { *p = VALUE; }")])
}

#[test]
fn one_file_needs_no_configuration() {
    let project = one_file_project();
    let ran = project.matrix("run 'my kernel.cu' --cuda 12.8,13.0 --arch sm_70,sm_90 -- -DVALUE=1").exits(0);
    let ran =
        ran.shows(&[("my kernel/12.8/sm_70", "built"), ("my kernel/13.0/sm_70", "unsupported compile arch-too-old")]);
    assert!(ran.cell("my kernel/13.0/sm_90").notes[0].contains("no `main`"));
    assert!(ran.results().toolkits[1].nvcc.as_ref().unwrap().starts_with("13.0."));
}

#[test]
fn a_run_with_only_unsupported_cells_exits_with_3() {
    let project = one_file_project();
    project.matrix("run 'my kernel.cu' --cuda 13.0 --arch sm_70").exits(3);
}

#[test]
fn require_gpu_fails_without_a_gpu() {
    let project = one_file_project();
    project
        .matrix("run 'my kernel.cu' --cuda 13.0 --arch sm_90 --require-gpu -- -DVALUE=1")
        .exits(3)
        .says("--require-gpu");
}

/// Of its four cells, only b/12.8/sm_90 fails.
fn project_with_one_failure() -> Project {
    let yaml = "toolkits: 12.8\narchs: [sm_80, sm_90]\ncases: [a.cu, b.cu]";
    let broken = format!("#if __CUDA_ARCH__ == 900\n#error no\n#endif\n{HELLO}");
    Project::with_shared_cache(&[("matrix.yaml", yaml), ("a.cu", HELLO), ("b.cu", &broken)])
}

#[test]
fn a_failure_comes_with_the_command_that_repeats_it() {
    let project = project_with_one_failure();
    let rerun = project.matrix("run --out first").exits(1).says("#error no").cell("b/12.8/sm_90").rerun;
    assert_eq!(project.matrix(rerun.strip_prefix("matrix ").unwrap()).exits(1).results().cells.len(), 1);
}

#[test]
fn the_build_script_in_a_cells_shell_repeats_its_failure() {
    project_with_one_failure().matrix("shell b/12.8/sm_90 -- sh -c '$BUILD/build.sh'").exits(1).says("#error no");
}

#[test]
fn rerun_failed_builds_only_the_cells_that_failed() {
    let project = project_with_one_failure();
    project.matrix("run").exits(1);
    project.write("b.cu", HELLO);
    let again = project.matrix("run --rerun-failed").exits(0).shows(&[("b/12.8/sm_90", "built")]);
    assert_eq!(again.results().cells.len(), 1);
}

#[test]
fn a_baseline_accepts_an_old_failure_but_not_a_new_one() {
    let project = project_with_one_failure();
    project.matrix("run --out first").exits(1);
    project.matrix("run --baseline first").exits(0);
    project.write("b.cu", HELLO);
    project.write("a.cu", "broken");
    project.matrix("run --baseline first").exits(1);
    project.matrix("diff first reports/latest").exits(1);
}

#[test]
fn nothing_of_the_callers_environment_reaches_a_build() {
    let mut project = Project::with_shared_cache(&[
        ("a.cu", "#include <extra.h>\n"),
        ("b.cu", "#ifdef LEAKED\n#error leaked\n#endif\n"),
        ("inc/extra.h", ""),
    ]);
    project.set("CPATH", project.root.join("inc"));
    project.set("NVCC_APPEND_FLAGS", "-DLEAKED");
    project.matrix("run a.cu b.cu --cuda 12.8 --arch sm_90").exits(1).shows(&[("a", "failed compile"), ("b", "built")]);
}

#[test]
fn a_host_compiler_that_nvcc_refuses_is_unsupported_and_the_others_build() {
    let project = Project::with_shared_cache(&[("a.cu", HELLO)]);
    let ran = project.matrix("run a.cu --cuda 12.4 --arch sm_90 --compiler gcc-11,gcc-14,clang-17").exits(0).shows(&[
        ("a/12.4/sm_90/gcc-11", "built"),
        ("a/12.4/sm_90/clang-17", "built"),
        ("a/12.4/sm_90/gcc-14", "unsupported compile host-compiler-too-new"),
    ]);
    assert!(ran.cell("a/12.4/sm_90/gcc-14").diagnosis.unwrap().fix.contains("13"));
}

#[test]
fn a_local_install_reports_its_own_version() {
    let project = Project::with_shared_cache(&[("a.cu", HELLO)]);
    let prefix = project.prefix("12.8");
    let toolkits = format!(
        "\"11.0\": {{ path: {prefix}, ccbin: {prefix}/bin/x86_64-conda-linux-gnu-g++ }}, gone: {{ path: nowhere, optional: true }}"
    );
    project.write(
        "matrix.yaml",
        &format!(
            "toolkits: {{ {toolkits} }}\narchs: [oldest, newest]\ncases: a.cu\nexclude: {{ cuda: 12.8, arch: sm_50 }}"
        ),
    );
    let ran = project
        .matrix("run")
        .exits(0)
        .shows(&[("a/11.0/sm_120", "built"), ("a/gone", "unavailable")])
        .says("is CUDA 12.8");
    assert_eq!(ran.results().cells.iter().filter(|cell| cell.toolkit == "11.0").count(), 1);
}

#[test]
fn only_the_shared_link_mode_links_shared_cuda_libraries() {
    let project = Project::copy_of("cases");
    project.write("matrix.yaml", "toolkits: 12.8\narchs: sm_90\ncases: cublas");
    for (link, is_shared) in [("shared", true), ("static", false)] {
        let ran = project
            .matrix(&format!("shell cublas/12.8/sm_90/{link} -- sh -c '$BUILD/build.sh && ldd $BUILD/program'"))
            .exits(0);
        assert_eq!([ran.stdout.contains("libcublas.so.12"), ran.stdout.contains("libcudart.so.12")], [is_shared; 2]);
    }
}

#[test]
fn kernels_compile_with_an_old_nvrtc_and_its_column_is_labelled() {
    let project = Project::copy_of("kernels");
    project.write("matrix.yaml", "toolkits: { old: { nvrtc: 9.2 }, 12.8: {} }\ncases: [saxpy, nvrtc-math]");
    project.matrix("run").exits(0).says("NVRTC").shows(&[
        ("saxpy/old/compute_70", "built"),
        ("saxpy/old/compute_80", "unsupported compile arch-too-new"),
        ("saxpy/12.8/sm_90", "built"),
        ("nvrtc-math/12.8/sm_90", "built"),
    ]);
}

#[test]
fn merged_shards_are_complete_only_if_all_come_from_the_same_configuration() {
    let project = Project::with_shared_cache(&[
        ("matrix.yaml", "toolkits: 12.8\narchs: sm_90\ncases: [a.cu, b.cu]"),
        ("a.cu", HELLO),
        ("b.cu", HELLO),
    ]);
    for index in 1..=3 {
        project.matrix(&format!("run --shard {index}/3 --out part{index}")).exits(0);
    }
    assert_eq!(project.matrix("merge part1 part2 part3").exits(0).results().cells.len(), 2);
    project.matrix("merge part1 part2").exits(3).says("3/3");
    project.matrix("run --shard 3/3 --out other -- -DOTHER").exits(0);
    project.matrix("merge part1 part2 other").exits(3).says("configuration");
}

#[test]
fn a_transient_compiler_failure_is_an_error_and_is_not_cached() {
    let mut project = Project::with_shared_cache(&[("a.cu", HELLO)]);
    let prefix = project.prefix("12.8");
    let compiler = format!(
        "#!/bin/sh\ncase \"$*\" in *a.cu*) . {};; esac\nexec {prefix}/bin/x86_64-conda-linux-gnu-g++ \"$@\"\n",
        project.outside("fault").display()
    );
    project.write("g++", &compiler);
    project.sh("chmod +x g++");
    project.write(
        "matrix.yaml",
        &format!("toolkits: {{ here: {{ path: {prefix}, ccbin: ./g++ }} }}\narchs: sm_90\ncases: a.cu"),
    );
    for fault in ["kill -KILL $$", "echo 'cc1plus: fatal error: No space left on device' >&2; exit 1", "sleep 600"] {
        project.set("MATRIX_BUILD_TIMEOUT", if fault.starts_with("sleep") { "3s" } else { "1h" });
        project.write("../fault", fault);
        project.matrix("run").exits(3).shows(&[("a", "error")]);
    }
    project.set("MATRIX_BUILD_TIMEOUT", "1h");
    project.write("../fault", "");
    project.matrix("run").exits(0).shows(&[("a", "built")]);
}

#[test]
fn a_signal_keeps_finished_cells_and_leaves_no_process() {
    let yaml = "toolkits: 12.8\narchs: sm_90\ncases: [{ name: quick, commands: { build: nvcc -c a.cu } }, { name: slow, commands: { build: 'echo $$ > PID; exec sleep 600' } }]";
    for name in ["INT", "TERM", "KILL"] {
        let project = Project::with_shared_cache(&[("a.cu", HELLO)]);
        project.write("matrix.yaml", &yaml.replace("PID", &project.outside("pid").display().to_string()));
        let mut child = project.spawn("run --jobs 2");
        eventually("one cell is done and one is under way", || {
            project.outside("pid").exists() && project.root.join("reports/latest/results.json").exists()
        });
        signal(&child, name);
        assert_eq!(child.wait().unwrap().code(), (name != "KILL").then_some(3));
        project.matrix("report").exits(0).says("interrupted").shows(&[("quick", "built")]);
        if name == "KILL" {
            project.matrix("run --case quick").exits(0);
        }
        eventually("the build has ended", || has_ended(&project.read("../pid")));
    }
}

#[test]
fn a_rerun_keeps_the_flags_and_axes_of_the_run_before() {
    let source = format!("#ifdef BAD\n#include \"nccl_utils.h\"\n#endif\n{HELLO}");
    let yaml = "toolkits: 12.8\narchs: sm_90\ncases: [a.cu, { name: b, path: a.cu, link: static }]";
    let project = Project::with_shared_cache(&[("matrix.yaml", yaml), ("a.cu", &source)]);
    for (how, cells) in [
        ("", ["a/12.8/sm_90", "b/12.8/sm_90/static"]),
        ("--link shared --arch sm_80", ["a/12.8/sm_80/shared", "b/12.8/sm_80/shared"]),
    ] {
        project.matrix(&format!("run {how} -- -DBAD")).exits(1);
        let again = project
            .matrix("run --rerun-failed --pull never")
            .exits(1)
            .shows(&cells.map(|cell| (cell, "failed compile")));
        assert_eq!(again.results().cells.len(), 2);
    }
}

#[test]
fn the_long_spelling_of_an_nvcc_flag_works() {
    let yaml = "toolkits: 12.8\narchs: sm_90\ncases: { name: a, path: a.cpp, flags: [--x=cu] }";
    Project::with_shared_cache(&[("matrix.yaml", yaml), ("a.cpp", HELLO)])
        .matrix("run")
        .exits(0)
        .shows(&[("a", "built")]);
}

#[test]
fn a_variants_optimisation_level_replaces_that_of_the_case() {
    let yaml = "toolkits: 12.8\narchs: sm_90\nvariants: { fast: { flags: -O3 } }\ncases: { path: a.cu, flags: [-O1] }";
    let project = Project::with_shared_cache(&[("matrix.yaml", yaml), ("a.cu", HELLO)]);
    let cell = project.matrix("run").exits(0).shows(&[("a", "built")]).cell("a");
    assert!(cell.steps.iter().all(|step| step.command.contains("-O3") && !step.command.contains("-O1")));
}
