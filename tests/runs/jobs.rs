//! `--jobs` bounds the work of all cells together.

use crate::projects::CMAKE;
use crate::support::*;

#[test]
fn custom_commands_count_towards_the_job_limit_and_may_call_the_compiler() {
    let project = Project::new(&[
        ("matrix.yaml", "toolkits: 12.4\narchs: [sm_80, sm_90]\ncases: { name: c, cmake: {} }"),
        ("a.cu", HELLO),
    ]);
    let running = project.outside("running").display().to_string();
    project.sh(&format!("mkdir {running}"));
    project.write(
        "work.sh",
        &format!("file=$(mktemp -p {running}); sleep 1; ls {running} | wc -l >>{running}.log; rm $file"),
    );
    let rules = "foreach(i 1 2)
        add_custom_target(work${i} ALL COMMAND cd ${CMAKE_SOURCE_DIR} && NAME=value sh work.sh)
        add_custom_target(compile${i} ALL COMMAND ${CMAKE_CUDA_COMPILER} -c ${CMAKE_SOURCE_DIR}/a.cu -o ${i}.o)
        endforeach()";
    project.write("CMakeLists.txt", &format!("{CMAKE}{rules}"));
    project.matrix("build --jobs 2").exits(0).shows(&[("c/12.4/sm_80", "built"), ("c/12.4/sm_90", "built")]);
    let counts: Vec<u32> = project.read("../running.log").lines().map(|count| count.parse().unwrap()).collect();
    assert!(counts.len() == 4 && counts.iter().all(|count| *count <= 2), "{counts:?}");
}

#[test]
fn a_killed_compiler_is_retried_with_no_other_jobs_running() {
    let project = Project::new(&[("a.cu", HELLO)]);
    let (prefix, marker) = (project.prefix("12.4"), project.outside("killed").display().to_string());
    let real = format!("{prefix}/bin/x86_64-conda-linux-gnu-g++");
    let script = format!(
        "#!/bin/sh\ncase \"$*\" in *a.cu*) mkdir {marker} 2>/dev/null && kill -9 $$;; esac\nexec {real} \"$@\""
    );
    project.write("g++", &script);
    project.sh("chmod +x g++");
    project.write(
        "matrix.yaml",
        &format!("toolkits: {{ t: {{ path: {prefix}, ccbin: ./g++ }} }}\narchs: sm_90\ncases: a.cu"),
    );
    project.matrix("-v build --jobs 2").exits(0).says("running again alone").shows(&[("a", "built")]);
}

#[test]
fn a_cpp_file_is_compiled_once_unless_it_uses_the_architecture_list() {
    let yaml =
        "toolkits: 12.4\narchs: [sm_80, sm_90]\ncases: { name: c, commands: { build: nvcc -c a.cu && nvcc -c b.cpp } }";
    let project = Project::new(&[("matrix.yaml", yaml), ("a.cu", HELLO), ("b.cpp", "int b;")]);
    let ran = project.matrix("-v build").exits(0);
    assert_eq!(
        ran.stderr.lines().filter(|line| !line.contains("--dryrun") && line.contains(" b.cpp")).count(),
        1,
        "{}",
        ran.stderr
    );
    project.write("b.cpp", "static_assert(__CUDA_ARCH_LIST__ == 900, \"\");");
    project.matrix("build").exits(1).shows(&[("c/12.4/sm_80", "failed compile"), ("c/12.4/sm_90", "built")]);
}
