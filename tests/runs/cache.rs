//! The build cache. After a change to any input, a run must give the new result and not the cached one.

use crate::support::*;

const YAML: &str = "toolkits: 12.8\narchs: sm_90\ncases: c";
const TWO_ARCHS: &str = "archs: [sm_80, sm_90]";

fn project(source: &str, case: &str, more: &[(&str, &str)]) -> Project {
    let project =
        Project::new(&[("matrix.yaml", YAML), ("c/main.cu", &format!("{source}\n{HELLO}")), ("c/case.yaml", case)]);
    more.iter().for_each(|(path, text)| project.write(path, text));
    project
}

/// Builds twice, and checks that the second build comes from the cache.
fn warm_cache(project: &Project) {
    project.matrix("run").exits(0);
    assert!(project.matrix("run").exits(0).results().cells.iter().all(|cell| cell.cached));
}

#[test]
fn editing_a_header_causes_a_rebuild_even_if_its_size_and_time_are_unchanged() {
    let project = project("#include \"a.h\"\nstatic_assert(N == 1, \"\");", "", &[("c/a.h", "#define N 1\n")]);
    warm_cache(&project);
    project.sh("touch -r c/a.h stamp; printf '#define N 2\\n' > c/a.h; touch -r stamp c/a.h");
    project.matrix("run").exits(1).shows(&[("c", "failed compile")]);
    let again = project.matrix("run").exits(1).cell("c");
    assert!(again.cached && again.log_content.text().contains("static assertion failed"));
}

#[test]
fn editing_a_header_rebuilds_only_the_architectures_that_include_it() {
    let project = project("#if __CUDA_ARCH__ == 900\n#include \"a.h\"\n#endif", TWO_ARCHS, &[("c/a.h", "")]);
    warm_cache(&project);
    project.write("c/a.h", "broken");
    assert!(
        project
            .matrix("run")
            .exits(1)
            .shows(&[("c/12.8/sm_80", "built"), ("c/12.8/sm_90", "failed compile")])
            .cell("c/12.8/sm_80")
            .cached
    );
}

#[test]
fn a_new_header_that_shadows_an_old_one_causes_a_rebuild() {
    let project = project(
        "#include <deep/a.h>\n#include \"b.h\"",
        "flags: [-Ifirst, -I, ../second]",
        &[("second/deep/a.h", ""), ("second/b.h", "")],
    );
    warm_cache(&project);
    for shadow in ["c/first/deep/a.h", "c/b.h", "second/cstdio", "c/cuda_runtime.h"] {
        project.write(shadow, "#error shadowed");
        project.matrix("run").exits(1).says("shadowed");
        project.sh(&format!("rm {shadow}"));
    }
}

#[test]
fn a_shadowing_header_in_a_new_directory_causes_a_rebuild() {
    for option in ["-I", "-isystem"] {
        let project = project("#include <deep/er/a.h>\n#include <deep/er/b.h>", "", &[]);
        let [first, second] = ["first", "second"].map(|name| project.outside(name).display().to_string());
        project.write("c/case.yaml", &format!("flags: [{option}, {first}, {option}, {second}]"));
        project.sh(&format!(
            "mkdir -p {first} {second}/deep/er ../other/er; touch {second}/deep/er/a.h {second}/deep/er/b.h"
        ));
        warm_cache(&project);
        project.write("../first/deep/er/b.h", "#error shadowed");
        project.matrix("run").exits(1).says("shadowed");

        project.sh("rm -r ../first/deep; ln -s ../later ../first/deep");
        warm_cache(&project);
        project.write("../later/er/b.h", "#error behind a link");
        project.matrix("run").exits(1).says("behind a link");
    }
}

#[test]
fn creating_a_header_that_was_missing_causes_a_rebuild() {
    let project = project("#include \"a.h\"\n#if __has_include(\"b.h\")\n#error found\n#endif", "", &[]);
    project.matrix("run").exits(1);
    project.write("c/a.h", "");
    warm_cache(&project);
    project.write("c/b.h", "");
    project.matrix("run").exits(1).says("#error found");
}

#[test]
fn a_new_flag_causes_a_rebuild_with_each_cells_own_architecture_list() {
    let project = project("#ifdef STRICT\nstatic_assert(__CUDA_ARCH_LIST__ == 800, \"\");\n#endif", TWO_ARCHS, &[]);
    warm_cache(&project);
    project.matrix("run -- -DSTRICT").exits(1).shows(&[("c/12.8/sm_80", "built"), ("c/12.8/sm_90", "failed compile")]);
}

/// Makes ../g++, which calls the real compiler with one more flag. It is a program because a script would count as a
/// wrapper, which is never cached.
fn install_host_compiler(project: &Project, prefix: &str, flag: &str) {
    let source = format!(
        r#"#include <unistd.h>
        int main(int count, char **given) {{
            char *words[1000] = {{"{prefix}/bin/x86_64-conda-linux-gnu-g++", "{flag}"}};
            for (int i = 1; i < count; i++) words[i + 1] = given[i];
            return execv(words[0], words);
        }}"#
    );
    project.write("../compiler.c", &source);
    project.sh("cc ../compiler.c -o ../g++");
}

/// A project that uses ../cuda and ../g++, and the prefix that they lead to. It fails with `-DOTHER` or CUDA 13.
fn project_with_local_toolkit() -> (Project, String) {
    let project = project("#if defined(OTHER) || __CUDACC_VER_MAJOR__ == 13\n#error replaced\n#endif", "", &[]);
    let prefix = project.prefix("12.8");
    project.write("matrix.yaml", "toolkits: { here: { path: ../cuda, ccbin: ../g++ } }\narchs: sm_90\ncases: c");
    install_host_compiler(&project, &prefix, "-DFIRST");
    project.sh(&format!("ln -s {prefix} ../cuda"));
    (project, prefix)
}

#[test]
fn replacing_the_host_compiler_at_the_same_path_causes_a_rebuild() {
    let (project, prefix) = project_with_local_toolkit();
    warm_cache(&project);
    install_host_compiler(&project, &prefix, "-DOTHER");
    project.matrix("run").exits(1).says("replaced");
    install_host_compiler(&project, &prefix, "-DFIRST");
    warm_cache(&project);
}

#[test]
fn replacing_the_toolkit_at_the_same_path_causes_a_rebuild() {
    let (project, _) = project_with_local_toolkit();
    let newer = project.prefix("13.0");
    warm_cache(&project);
    project.sh(&format!("ln -sfn {newer} ../cuda"));
    project.matrix("run").exits(1).says("replaced");
}

#[test]
fn changing_a_library_causes_a_relink() {
    let project = project("extern \"C\" int answer();\nint value = answer();", "libs: mine\nlink_flags: -Llib", &[]);
    let library = |name| {
        project.sh(&format!("mkdir -p c/lib; echo 'int {name}() {{ return 1; }}' | cc -xc -c - -o mine.o; rm -f c/lib/*; ar rc c/lib/libmine.a mine.o"))
    };
    library("answer");
    warm_cache(&project);
    library("absent");
    project.matrix("run").exits(1).shows(&[("c", "failed link")]);
}

const CHECKS_ITS_FILE_NAME: &str = "static_assert(sizeof(__FILE__) == sizeof(\"main.cu\"), \"\");";

#[test]
fn another_checkout_uses_the_cache_unless_the_path_is_in_the_program() {
    let mut project = project(CHECKS_ITS_FILE_NAME, "", &[]);
    warm_cache(&project);
    project.matrix("run -- -lineinfo").exits(0);
    project.sh("cp -r . ../elsewhere");
    project.root = project.outside("elsewhere");
    assert!(project.matrix("run").exits(0).cell("c").cached);
    assert!(!project.matrix("run -- -lineinfo").exits(0).cell("c").cached);
}

#[test]
fn renaming_a_source_file_causes_a_rebuild() {
    let project = project(CHECKS_ITS_FILE_NAME, "", &[]);
    warm_cache(&project);
    project.sh("mv c/main.cu c/longer.cu");
    project.matrix("run").exits(1).shows(&[("c", "failed compile")]);
}

#[test]
fn each_distinct_step_runs_once() {
    let mut project = project("", "link: [shared, static]\narchs: [sm_80, compute_80, sm_90, [sm_80, sm_90]]", &[]);
    project.set("MATRIX_TRACE", "1");
    let trace = project.matrix("run").exits(0).stderr;
    let count = |step: &str| trace.lines().filter(|line| line.contains(step)).count();
    assert_eq!(
        (count("main.o: "), count(" -S ") <= 2, count("cudafe++") <= 2, count("/cicc ") <= 4),
        (0, true, true, true),
        "{trace}"
    );
}

#[test]
fn a_damaged_cache_is_rebuilt() {
    let project = project("", "", &[]);
    warm_cache(&project);
    for kind in ["files", "records"] {
        project.sh(&format!("find ../cache/*/steps/{kind} -type f -exec truncate -s -3 {{}} +"));
        assert!(!project.matrix("run").exits(0).cell("c").cached);
        assert!(project.matrix("run").exits(0).cell("c").cached);
    }
}

#[test]
fn a_full_cache_is_trimmed_to_its_limit() {
    let mut project = project("", "", &[]);
    warm_cache(&project);
    project.set("MATRIX_CACHE_SIZE", "1MB");
    project.matrix("run -- -O2").exits(0);
    let size: u64 = project.sh("find ../cache -type f -exec cat {} + | wc -c").parse().unwrap();
    assert!(size <= 1_000_000, "{size}");
}

#[test]
fn concurrent_runs_can_share_a_cache() {
    let project = project("", "", &[]);
    let runs = ["one", "two"].map(|out| project.spawn(&format!("run --out {out}")));
    assert!(runs.into_iter().all(|mut run| run.wait().unwrap().success()));
    assert!(project.matrix("run").exits(0).cell("c").cached);
}

#[test]
fn the_cache_can_be_archived_and_restored_elsewhere() {
    let mut project = project("", "", &[]);
    project.matrix("run").exits(0);
    project.sh("mkdir ../restored; tar -C ../cache -c . | tar -C ../restored -x");
    project.set("MATRIX_CACHE_DIR", project.outside("restored"));
    assert!(project.matrix("run").exits(0).cell("c").cached);
}

#[test]
fn a_projects_own_build_uses_the_cache_too() {
    let mut project = project(
        "#include \"a.h\"",
        "commands: { build: [nvcc -c main.cu -o main.o, nvcc main.o -o app] }",
        &[("c/a.h", "")],
    );
    project.set("MATRIX_TRACE", "1");
    project.matrix("run").exits(0).says("cicc");
    assert!(!project.matrix("run").exits(0).stderr.contains("cicc"));
    project.write("c/a.h", "broken");
    project.matrix("run").exits(1).shows(&[("c", "failed compile")]);
}

#[test]
fn cases_with_the_same_file_name_all_stay_cached() {
    let project = Project::new(&[("matrix.yaml", "toolkits: 12.8\narchs: sm_90\ncases: c*")]);
    (0..6).for_each(|index| project.write(&format!("c{index}/main.cu"), &format!("int value = {index};")));
    warm_cache(&project);
}

#[test]
fn a_compiler_wrapper_gets_the_builds_environment_variables() {
    let case = "{ name: a, commands: { build: 'nvcc -ccbin $PWD/wrapper -ptx a.cu' } }";
    let project = Project::new(&[
        ("matrix.yaml", &format!("toolkits: 12.4\narchs: sm_90\ncases: {case}")),
        ("a.cu", ""),
        ("wrapper", "#!/bin/sh\ntest -d \"$HOME\" && exec \"$CXX\" \"$@\""),
    ]);
    project.sh("chmod +x wrapper");
    project.matrix("run").exits(0).shows(&[("a", "built")]);
}

#[test]
fn a_dependency_file_has_a_rule_for_a_header_outside_the_project() {
    let build = "nvcc -I$OUTSIDE -MD -MP -MF a.d -c a.cu; grep \"^$OUTSIDE/b.h:\" a.d";
    let project = Project::new(&[("a.cu", "#if __has_include(<b.h>)\n#include <b.h>\n#endif"), ("../include/b.h", "")]);
    let env = format!("env: {{ OUTSIDE: {} }}", project.outside("include").display());
    project.write(
        "matrix.yaml",
        &format!("toolkits: 12.4\narchs: sm_90\n{env}\ncases: {{ name: a, commands: {{ build: '{build}' }} }}"),
    );
    project.matrix("run").exits(0).shows(&[("a", "built")]);
}

#[test]
fn a_program_that_is_linked_from_fat_lto_objects_has_its_device_code() {
    let build = "nvcc -Xcompiler=-flto,-ffat-lto-objects,-O2 -c a.cu && nvcc -Xcompiler=-flto,-O2 a.o -o app && grep -q nv.info._Z1k app";
    let yaml = format!("toolkits: 12.8\narchs: sm_90\ncases: {{ name: a, commands: {{ build: '{build}' }} }}");
    // nvcc's own stub for the device link has a symbol of the same name, so the link leaves that stub out.
    let project = Project::new(&[("matrix.yaml", &yaml.replace("a.o -o", "-nodlink a.o -o")), ("a.cu", HELLO)]);
    project.matrix("run").exits(0).shows(&[("a", "built")]);
}
