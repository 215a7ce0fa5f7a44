//! Caching a project's whole configure and build commands. They are reused only if they would give the same result.

use crate::cache_edits::number_from_env;
use crate::fake_gpu::with_fake_driver;
use crate::projects::CMAKE;
use crate::support::*;

const YAML: &str = "toolkits: 12.4\narchs: sm_90\ncases: { name: c, cmake: {} }";
const DEFAULT_EDITS: u64 = 6;

/// How many of the run's commands came from the cache.
fn cached_commands(ran: &Ran) -> usize {
    ran.stderr.matches("from the cache: cmake").count()
}

#[test]
fn another_checkout_is_neither_configured_nor_built_again_but_its_tests_run() {
    let lists = format!("{CMAKE}add_executable(a a.cu)\nadd_test(NAME a COMMAND sh -c \"./a && test -z $FAIL\")");
    let yaml = YAML.replace("cmake: {}", "cmake: {}, run: { env: { FAIL: '' } }");
    let mut project =
        with_fake_driver(Project::new(&[("matrix.yaml", &yaml), ("CMakeLists.txt", &lists), ("a.cu", HOST_ONLY)]));
    assert_eq!(cached_commands(&project.matrix("-v run").exits(0)), 0);
    project.sh("mkdir ../elsewhere; cp -r . ../elsewhere/project");
    project.root = project.outside("elsewhere/project");
    let again = project.matrix("-v run").exits(0).shows(&[("c", "passed")]).says("2 of 2 compiler calls were hits");
    assert_eq!(cached_commands(&again), 2, "{}", again.stderr);
    assert!(again.cell("c").cached);
    project.write("matrix.yaml", &yaml.replace("''", "yes"));
    assert_eq!(cached_commands(&project.matrix("-v run").exits(1).shows(&[("c", "failed run")])), 2);

    // Ninja must be able to continue from a build tree that the cache has restored.
    project.write("a.cu", "broken");
    project.matrix("run").exits(1).shows(&[("c", "failed compile")]).says("1 missed because");
}

#[test]
fn a_search_path_in_a_string_does_not_tie_the_cache_to_the_folders_above() {
    let source = format!("const char *search[] = {{ \"../\", \"../absent/data/\" }};\n{HELLO}");
    let lists = format!("{CMAKE}add_library(a a.cu)");
    let mut project = Project::new(&[("matrix.yaml", YAML), ("CMakeLists.txt", &lists), ("a.cu", &source)]);
    project.matrix("run").exits(0);
    project.sh("mkdir ../elsewhere; cp -r . ../elsewhere/project");
    project.root = project.outside("elsewhere/project");
    assert_eq!(cached_commands(&project.matrix("-v run").exits(0)), 2);
}

#[test]
fn a_command_that_uses_the_time_or_changes_another_file_runs_each_time() {
    let project = Project::new(&[("matrix.yaml", YAML), ("a.cu", HELLO)]);
    let log = project.outside("log").display().to_string();
    let snippets = [
        "string(TIMESTAMP now)".to_owned(),
        "file(SIZE ${CMAKE_SOURCE_DIR}/a.cu size)".to_owned(),
        "execute_process(COMMAND date)".to_owned(),
        // This call is outside the project, so a scan of the project's scripts can't find it.
        format!("include({})", project.outside("Module.cmake").display()),
        format!("file(APPEND {log} x)"),
        format!("execute_process(COMMAND sh -c \"mkdir -p {log}.d && mktemp -p {log}.d\")"),
    ];
    project.write("../Module.cmake", "execute_process(COMMAND date)");
    for snippet in snippets {
        project.write("CMakeLists.txt", &format!("{CMAKE}{snippet}\nadd_library(a a.cu)"));
        project.matrix("run").exits(0);
        let again = project.matrix("-v run").exits(0);
        assert!(!again.stderr.contains("from the cache: cmake --no-warn"), "{snippet}");
    }
    assert_eq!(project.read("../log"), "xx");
}

#[test]
fn a_custom_target_prevents_caching_only_if_the_build_runs_it() {
    let project = Project::new(&[("matrix.yaml", YAML), ("a.cu", HELLO)]);
    let marker = project.outside("marker").display().to_string();
    let script = format!("test ! {marker} -nt {marker}.old");
    project.sh(&format!("touch -d 2001-01-01 {marker}; touch -d 2002-01-01 {marker}.old"));
    for (dependency, commands_from_cache) in [("", 2), ("add_dependencies(a script)", 1)] {
        let targets = format!("add_library(a a.cu)\nadd_custom_target(script sh -c \"{script}\" VERBATIM)");
        project.write("CMakeLists.txt", &format!("{CMAKE}{targets}\n{dependency}"));
        project.matrix("run").exits(0);
        assert_eq!(cached_commands(&project.matrix("-v run").exits(0)), commands_from_cache, "{dependency}");
    }
    project.sh(&format!("touch {marker}"));
    project.matrix("run").exits(1).shows(&[("c", "failed")]);
}

#[test]
fn a_project_that_is_configured_each_time_is_built_again_only_if_its_configuration_changes() {
    let project = Project::new(&[("matrix.yaml", YAML), ("a.cu", "static_assert(VALUE == 1, \"\");")]);
    let lists = "execute_process(COMMAND sh -c \"cat VALUE\" OUTPUT_VARIABLE value)\n\
                 add_library(a a.cu)\ntarget_compile_definitions(a PRIVATE VALUE=${value})";
    let value = project.outside("value").display().to_string();
    project.write("CMakeLists.txt", &format!("{CMAKE}{}", lists.replacen("VALUE", &value, 1)));
    project.write("../value", "1");
    project.matrix("run").exits(0);
    assert_eq!(cached_commands(&project.matrix("-v run").exits(0).says("from the cache: cmake --build")), 1);
    project.write("../value", "2");
    project.matrix("run").exits(1).shows(&[("c", "failed compile")]);
}

#[test]
fn cmake_tests_the_compiler_once_for_all_architectures() {
    let lists =
        format!("{CMAKE}include(CheckIncludeFileCXX)\ncheck_include_file_cxx(absent.h HAS)\nadd_library(a a.cu)");
    let project = Project::new(&[("matrix.yaml", YAML), ("CMakeLists.txt", &lists), ("a.cu", HELLO)]);
    let ran = project.matrix("-v run --arch sm_80,sm_86,sm_90").exits(0);
    let count = |tool: &str, source: &str| {
        let is_run = |line: &&str| line.contains(" s ") && line.contains(tool) && line.contains(source);
        ran.stderr.lines().filter(is_run).count()
    };
    let counts =
        [count("/nvcc ", "CompilerId.cu"), count("cicc ", "CompilerABI"), count("g++ ", "CheckIncludeFile.cxx")];
    assert_eq!(counts, [1, 1, 1], "{}", ran.stderr);
}

const LISTS: &str = r#"
file(GLOB parts parts/*)
list(LENGTH parts PARTS)
file(READ sized SIZE HEX)
file(READ linked/value LINKED)
if(EXISTS ${CMAKE_SOURCE_DIR}/switch)
  set(SWITCH 1)
endif()
find_file(FOUND found.txt PATHS OUTSIDE NO_DEFAULT_PATH)
set(CMAKE_REQUIRED_INCLUDES OUTSIDE)
include(CheckIncludeFileCXX)
check_include_file_cxx(probed.h PROBED)
file(RENAME ${CMAKE_SOURCE_DIR}/moved ${CMAKE_BINARY_DIR}/moved.h)
find_program(SCRIPT script PATHS ${CMAKE_SOURCE_DIR} NO_DEFAULT_PATH)
file(READ OUTSIDE/sized OTHER_SIZE HEX)
string(STRIP "${PARTS} ${SIZE} ${LINKED} ${SWITCH} ${FOUND} ${PROBED} ${SCRIPT} ${OTHER_SIZE}" SEEN)
file(WRITE ${CMAKE_BINARY_DIR}/seen.txt "${SEEN}\n")
file(CREATE_LINK ${CMAKE_SOURCE_DIR}/include ${CMAKE_BINARY_DIR}/alias SYMBOLIC)
add_custom_command(OUTPUT made.h COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_SOURCE_DIR}/undeclared made.h)
add_executable(a a.cu made.h)
target_include_directories(a PRIVATE ${CMAKE_BINARY_DIR} ${CMAKE_BINARY_DIR}/alias OUTSIDE)
add_test(NAME a COMMAND sh -c "cat seen.txt; ./a; false")
"#;
const SOURCE: &str = r#"
#include <cstdio>
int values[] = {
#include "made.h"
#include "moved.h"
#include "aliased.h"
#include "outside.h"
};
int main() { printf("values %d %d %d %d\n", values[0], values[1], values[2], values[3]); }
"#;
/// `N` stands for a digit.
const EDITS: [&str; 16] = [
    "touch parts/N",
    "rm -f parts/*",
    "head -c N /dev/zero > sized",
    "printf N > v1/value",
    "ln -sfn v$((N % 2 + 1)) linked",
    "test -e switch && rm switch || touch switch",
    "test -e ../outside/found.txt && rm ../outside/found.txt || touch ../outside/found.txt",
    "test -e ../outside/probed.h && rm ../outside/probed.h || touch ../outside/probed.h",
    "echo N, > ../outside/outside.h",
    "echo N, > moved",
    "touch -r undeclared ../stamp; echo N, > undeclared; touch -r ../stamp undeclared",
    "echo N, > include/aliased.h",
    "test -x script && chmod -x script || chmod +x script",
    "head -c N /dev/zero > ../outside/sized",
    "touch -d 200N-01-01 a.cu CMakeLists.txt",
    "echo N > README",
];

#[test]
fn random_edits_of_a_cmake_project_give_the_same_output_with_and_without_the_cache() {
    let toolkit = std::env::var("MATRIX_TEST_TOOLKIT").unwrap_or("12.4".into());
    let project = with_fake_driver(Project::new(&[("matrix.yaml", &YAML.replace("12.4", &toolkit)), ("a.cu", SOURCE)]));
    let outside = project.outside("outside").display().to_string();
    project.write("CMakeLists.txt", &format!("{CMAKE}{}", LISTS.replace("OUTSIDE", &outside)));
    for file in ["sized", "v1/value", "v2/value", "moved", "undeclared", "include/aliased.h", "../outside/outside.h"] {
        project.write(file, "9,");
    }
    project.sh("mkdir parts; ln -s v1 linked; touch script ../outside/sized");
    let observe = |how: &str| {
        let ran = project.matrix(&format!("-v run {how}")).shows(&[("c", "failed run")]);
        let log = ran.cell("c").log_content.text().into_owned();
        let lines: Vec<&str> = log.lines().collect();
        let values = lines.iter().position(|line| line.starts_with("1: values ")).expect(&log);
        (lines[values - 1..=values].join("\n"), cached_commands(&ran))
    };
    observe("");
    let (mut random, mut hits, mut history) = (number_from_env("MATRIX_TEST_SEED", 1), 0, Vec::new());
    let edits = number_from_env("MATRIX_TEST_EDITS", DEFAULT_EDITS);
    for _ in 0..edits {
        random = next_random(random);
        let edit = EDITS[(random >> 33) as usize % EDITS.len()].replace('N', &((random >> 20) % 4).to_string());
        project.sh(&edit);
        history.push(edit);
        let ((cached, from_cache), (plain, _)) = (observe(""), observe("--no-cache"));
        assert_eq!(cached, plain, "after:\n{}", history.join("\n"));
        hits += from_cache;
    }
    println!("{edits} edits: {hits} commands came from the cache");
    assert!(hits > 0);
}

#[test]
fn a_build_script_with_background_jobs_works() {
    let script =
        "for i in $(seq 300); do if [ -f $0 ]; then touch made-$i & fi; done; wait; test $(ls made-* | wc -l) = 300";
    let lists = format!("{CMAKE}add_library(a a.cu)\nadd_custom_target(files ALL sh ${{CMAKE_SOURCE_DIR}}/script)");
    let project =
        Project::new(&[("matrix.yaml", YAML), ("CMakeLists.txt", &lists), ("a.cu", HELLO), ("script", script)]);
    project.matrix("run").exits(0).shows(&[("c", "built")]);
}

#[test]
fn a_hidden_script_that_reads_the_clock_is_run_each_time() {
    let lists = format!("{CMAKE}include(.cmake/stamp.cmake)\nadd_library(a a.cu)");
    let files = [
        ("matrix.yaml", YAML),
        ("a.cu", HELLO),
        ("CMakeLists.txt", &lists),
        (".cmake/stamp.cmake", "string(TIMESTAMP now)"),
    ];
    let project = Project::new(&files);
    project.matrix("run").exits(0);
    assert!(!project.matrix("-v run").exits(0).stderr.contains("from the cache: cmake --no-warn"));
}

#[test]
fn a_script_outside_the_project_that_reads_a_size_is_run_each_time() {
    let project = Project::new(&[("matrix.yaml", YAML), ("a.cu", HELLO), ("data", "1")]);
    let check = "file(SIZE ${CMAKE_SOURCE_DIR}/data size)\nif(size GREATER 1)\nmessage(FATAL_ERROR large)\nendif()";
    project.write("../Size.cmake", check);
    let script = project.outside("Size.cmake").display().to_string();
    project.write("CMakeLists.txt", &format!("{CMAKE}include({script})\nadd_library(a a.cu)"));
    project.matrix("run").exits(0);
    project.write("data", "12");
    project.matrix("run").exits(1).shows(&[("c", "failed configure")]);
}

#[test]
fn a_file_that_cmake_did_not_copy_because_of_its_time_is_copied_once_it_changes() {
    let copies = "file(COPY default/config.h DESTINATION .)\nfile(COPY site/config.h DESTINATION .)";
    let lists = format!("{CMAKE}{copies}\ninclude_directories(${{CMAKE_BINARY_DIR}})\nadd_library(a a.cu)");
    let source = format!("#include <config.h>\n{HELLO}");
    let headers = [("default/config.h", ""), ("site/config.h", "")];
    let project = Project::new(&[[("matrix.yaml", YAML), ("CMakeLists.txt", &lists)], headers].concat());
    project.write("a.cu", &source);
    project.sh("touch -d 2020-01-01 */config.h");
    project.matrix("run").exits(0);
    project.write("site/config.h", "#error broken");
    project.matrix("run").exits(1).shows(&[("c", "failed compile")]);
}

#[test]
fn cmake_finds_a_folder_that_was_created_after_it_looked_for_it() {
    let project = Project::new(&[("matrix.yaml", YAML), ("a.cu", HELLO)]);
    let elsewhere = tempfile::tempdir().unwrap();
    let outside = elsewhere.path().display();
    let checks = format!(
        "function(check seen created)
          if(IS_DIRECTORY ${{seen}} OR IS_DIRECTORY ${{seen}})
            message(FATAL_ERROR \"${{seen}} exists\")
          endif()
          file(MAKE_DIRECTORY ${{created}})
          if(NOT IS_DIRECTORY ${{seen}})
            message(FATAL_ERROR \"${{seen}} is missing\")
          endif()
        endfunction()
        check({outside}/link/made ${{CMAKE_BINARY_DIR}}/made)
        check({outside}/made {outside}/made)
        check(${{CUDAToolkit_ROOT}}/made ${{CUDAToolkit_ROOT}}/made)
        if(NOT IS_DIRECTORY {outside}/late)
          file(TOUCH {outside}/waiting)
        endif()
        while(NOT IS_DIRECTORY {outside}/late)
        endwhile()"
    );
    project.write("CMakeLists.txt", &format!("{CMAKE}{checks}\nadd_library(a a.cu)"));
    let build_tree = project.matrix("shell c -- sh -c 'echo $BUILD/build'").exits(0).stdout;
    if !build_tree.starts_with("/usr/local/matrix/") {
        return skip("mount namespaces");
    }
    project.sh(&format!("ln -s {} {outside}/link", build_tree.trim()));
    let mut run = project.spawn("run");
    eventually("CMake waits", || elsewhere.path().join("waiting").exists() || run.try_wait().unwrap().is_some());
    std::thread::sleep(std::time::Duration::from_millis(200));
    project.sh(&format!("mkdir {outside}/late"));
    run.wait().unwrap();
    project.matrix("report").shows(&[("c", "built")]);
}
