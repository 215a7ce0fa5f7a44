//! A project's dependencies, tools and environment variables, and its build and run options.

use crate::engines::Engine;
use crate::fake_gpu::with_fake_driver;
use crate::projects::CMAKE;
use crate::support::*;

#[test]
fn a_missing_dependency_is_unavailable_and_says_how_to_get_it() {
    let source = "#include <zlib.h>\nint main() { return !zlibVersion(); }";
    let cases = "- { path: a.cu, libs: z }\n- { name: make, commands: { build: nvcc -c a.cu && g++ a.o -L$CUDA_HOME/lib64 -lcudart -lz, run: ./a.out } }\n\
                 - { name: cmake, cmake: {} }";
    let lists = format!(
        "{CMAKE}find_package(ZLIB REQUIRED)\nadd_executable(a a.cu)\ntarget_link_libraries(a ZLIB::ZLIB)\nadd_test(NAME a COMMAND a)"
    );
    let yaml = format!("toolkits: 12.4\narchs: sm_90\ncases:\n{cases}\n");
    let project = with_fake_driver(Project::with_shared_cache(&[
        ("matrix.yaml", &yaml),
        ("a.cu", source),
        ("CMakeLists.txt", &lists),
    ]));
    project
        .matrix("run --case a,make")
        .exits(3)
        .shows(&[("a", "unavailable"), ("make", "unavailable")])
        .says("packages: [zlib]");
    project.write("matrix.yaml", &format!("{yaml}packages: zlib"));
    project.matrix("run").exits(0).says("3 passed");
    assert!(project.read("matrix.lock").contains("/zlib-"));
}

/// Its build calls `mybuild`, which fails if it sees `OTHER`. The build also prints `TOKEN` and a URL with a password.
fn project_with_its_own_tool() -> Project {
    let build = "mybuild; echo $TOKEN https://me:pass$((6 * 7))@proxy; test $FIXED$TOKEN$OTHER != one; nvcc -c a.cu";
    let yaml = format!(
        "toolkits: 12.4\narchs: sm_90\nenv: {{ FIXED: one }}\npass_env: TOKEN\n\
         cases: {{ name: a, commands: {{ build: '{build}', run: 'test -n \"$TOKEN\"' }} }}"
    );
    let mut project = with_fake_driver(Project::with_shared_cache(&[
        ("matrix.yaml", &yaml),
        ("a.cu", ""),
        ("../tools/mybuild", "#!/bin/sh\ntest -z \"$OTHER\""),
    ]));
    project.set("TOKEN", "secret-value");
    project.set("OTHER", "leak");
    project.sh("chmod +x ../tools/mybuild");
    project
}

#[test]
fn a_tool_that_is_not_on_the_path_makes_the_cell_unavailable() {
    project_with_its_own_tool().matrix("run").exits(3).shows(&[("a", "unavailable")]).says("mybuild");
}

#[test]
fn a_build_gets_the_callers_tools_and_only_the_variables_that_are_named() {
    let mut project = project_with_its_own_tool();
    project.put_on_path(&project.outside("tools"));
    project.matrix("run").exits(0).shows(&[("a", "passed")]);
}

#[test]
fn secrets_that_a_build_prints_stay_out_of_the_bundle_and_the_reports() {
    let mut project = project_with_its_own_tool();
    project.put_on_path(&project.outside("tools"));
    project.matrix("build --bundle ../b").exits(0);
    let unpacked = zstd::decode_all(std::fs::File::open(project.outside("b")).unwrap()).unwrap();
    assert!(!String::from_utf8_lossy(&unpacked).contains("secret-value"));
    assert_eq!(project.sh("grep -rl -e secret-value -e pass42 reports || true"), "");
}

#[test]
fn cmake_builds_the_named_targets_with_the_cells_variables_and_runs_the_named_programs() {
    let lists = "if(NOT GPU STREQUAL sm_90 OR NOT MORE)\nmessage(FATAL_ERROR ${GPU})\nendif()\nset(CMAKE_CUDA_ARCHITECTURES native)\n\
                 add_executable(test_a a.cu)\nadd_executable(broken broken.cu)\n\
                 add_test(NAME a COMMAND test_a)\nadd_test(NAME broken COMMAND env $<TARGET_FILE:broken>)";
    let case = "{ name: c, cmake: { targets: test_a, options: -DGPU=$MATRIX_ARCH }, overrides: { options: -DMORE=1 }, run: { programs: test_* } }";
    let project = with_fake_driver(Project::with_shared_cache(&[
        ("matrix.yaml", &format!("toolkits: 12.4\narchs: sm_90\ncases: {case}")),
        ("CMakeLists.txt", &format!("{CMAKE}{lists}")),
        ("a.cu", HOST_ONLY),
        ("broken.cu", "broken"),
    ]));
    assert_eq!(project.matrix("run").exits(0).shows(&[("c", "passed")]).cell("c").tests[0].name, "test_a");
    project.write("matrix.yaml", &project.read("matrix.yaml").replace("programs: test_*", ""));
    project.matrix("run").exits(0).shows(&[("c", "passed")]).says("1 of 2 tests skipped");
}

#[test]
fn a_meson_project_is_detected_and_its_tests_get_the_outcomes_that_meson_gives() {
    let meson = "project('p', 'cuda')\na = executable('a', 'a.cu', cuda_args: '-DFROM_MESON')\ntest('good', a)\n\
                 test('meant', a, args: '1', should_fail: true)\ntest('waived', a, args: '77')\ntest('bad', a, args: '1')\n\
                 test('meant', a, args: '1', suite: 'other')\ntest('slow', find_program('sleep'), args: '60', timeout: 1)\n\
                 test('manual', a, args: '1', suite: 'manual')\nadd_test_setup('ci', exclude_suites: 'manual', is_default: true)";
    let source =
        "#include <cstdlib>\nint main(int count, char **argv) { return count > FROM_MESON ? atoi(argv[1]) : 0; }";
    let project = with_fake_driver(Project::with_shared_cache(&[("m/meson.build", meson), ("m/a.cu", source)]));
    let tests = project.matrix("run m --cuda 12.4 --arch sm_90").exits(1).cell("m").tests;
    let outcomes: Vec<_> = tests.iter().map(|test| format!("{} {}", test.name, test.outcome)).collect();
    assert_eq!(
        outcomes,
        ["good passed", "meant passed", "waived skipped", "bad failed", "meant failed", "slow failed"]
    );
}

#[test]
fn an_invalid_dependency_is_reported_with_its_line() {
    for (line, message) in [
        ("pip: [torch=2.11]", "not a requirement"),
        ("pip: [--index-url=x]", "not a requirement"),
        ("packages: [nvidia::cudnn]", "not a package"),
        ("env: { PATH: /opt }", "matrix sets PATH"),
    ] {
        let project = Project::with_shared_cache(&[("matrix.yaml", &format!("cases: a.cu\n{line}")), ("a.cu", "")]);
        project.matrix("list").exits(2).says("matrix.yaml:2").says(message);
    }
}

#[test]
fn fetch_content_downloads_once_for_all_cells_and_each_gets_its_own_copy() {
    if !(Engine::Docker.is_available() && has_program("git") && has_program("python3")) {
        return;
    }
    let port = free_port();
    let lists = format!(
        "{CMAKE}include(FetchContent)\n\
         FetchContent_Declare(cloned GIT_REPOSITORY http://127.0.0.1:{port}/repo/.git GIT_TAG v1)\n\
         FetchContent_Declare(packed URL http://127.0.0.1:{port}/packed.tar.gz PATCH_COMMAND sh -c \"echo 'int once = 1 + 1' >>b.h\")\n\
         FetchContent_MakeAvailable(cloned packed)\nfile(APPEND ${{cloned_SOURCE_DIR}}/a.h \"int also_once;\")\n\
         add_library(a OBJECT a.cu)\ntarget_include_directories(a PRIVATE ${{cloned_SOURCE_DIR}} ${{packed_SOURCE_DIR}})"
    );
    let files = [("CMakeLists.txt", lists.as_str()), ("a.cu", "#include <a.h>\n#include <b.h>\n;")];
    let project = crate::containers::container_project(&files, "archs: [sm_75, sm_80]\ncases: { name: c, cmake: {} }");
    project.write("matrix.yaml", &project.read("matrix.yaml").replace("{ deb:", "{ '12.4': {}, deb:"));
    project
        .matrix("run --pull never --cuda 12.4 --arch sm_80")
        .exits(3)
        .shows(&[("c", "unavailable")])
        .says("download");
    project.sh(
        "mkdir -p ../www/repo; cd ../www; touch b.h repo/a.h; tar -czf packed.tar.gz b.h; cd repo; git init -q; git add .
        git -c user.name=test -c user.email=test@example.org commit -qm test; git tag v1; git update-server-info",
    );
    let mut server = std::process::Command::new("python3");
    server.args(["-m", "http.server", "--bind", "127.0.0.1", &port.to_string()]).current_dir(project.outside("www"));
    let log = std::fs::File::create(project.outside("requests")).unwrap();
    let _server = Server(server.stdout(std::process::Stdio::null()).stderr(log).spawn().unwrap());
    eventually("the server listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    project.matrix("run --pull never").exits(0).says("4 built");
    let requests = project.read("../requests");
    assert_eq!(
        (requests.matches("packed.tar.gz").count(), requests.matches("info/refs").count()),
        (1, 1),
        "{requests}"
    );
}

#[test]
fn a_missing_submodule_setting_or_package_is_unavailable_and_not_a_failure() {
    let plain = "cmake_minimum_required(VERSION 3.18)\nproject(cuda NONE)\n";
    let project = Project::with_shared_cache(&[
        ("matrix.yaml", "toolkits: 12.4\narchs: sm_90\ncases: '*/'"),
        ("submodule/CMakeLists.txt", &format!("{plain}add_subdirectory(third/lib)")),
        ("submodule/.gitmodules", "[submodule \"lib\"]\n\tpath = third/lib\n"),
        ("option/CMakeLists.txt", &format!("{plain}message(FATAL_ERROR \"MODEL must be set\")")),
        ("version/CMakeLists.txt", &format!("{plain}message(FATAL_ERROR \"CUDA 12 is not supported\")")),
        ("variant/CMakeLists.txt", &format!("{plain}find_package(Dep REQUIRED PATHS .)")),
        ("variant/DepConfig.cmake", "set(Dep_FOUND FALSE)"),
        (
            "optional/CMakeLists.txt",
            &format!("{plain}find_package(Dep)\nmessage(FATAL_ERROR \"Please set CUDA_HOME to CUDA 11\")"),
        ),
        ("ccbin/Makefile", "a.o:\n\tnvcc -ccbin /usr/bin/gcc-4.8 -c a.cu\n"),
        ("ccbin/a.cu", HELLO),
    ]);
    let verdicts = [
        ("submodule", "unavailable"),
        ("option", "unavailable"),
        ("variant", "unavailable"),
        ("version", "failed configure"),
        ("optional", "failed configure"),
        ("ccbin", "built"),
    ];
    project.matrix("run").shows(&verdicts).says("git submodule update").says("MODEL must be set");
}

#[test]
fn init_finds_the_headers_and_flags_of_loose_files() {
    let source = format!("#include \"util/timer.h\"\n#include <omp.h>\nint cores = omp_get_num_procs();\n{HELLO}");
    let project = Project::with_shared_cache(&[("gpu/a.cu", &source), ("util/timer.h", "")]);
    project.matrix("init").exits(0);
    project.matrix("run --cuda 12.4 --arch sm_90").exits(0).shows(&[("a", "built")]);
}

#[test]
fn a_library_of_the_toolkit_links_though_a_newer_gcc_built_it() {
    let source = "#include <nccl.h>\nint main() { int version; return ncclGetVersion(&version); }";
    let yaml = "toolkits: 12.8\narchs: sm_90\ncases: { path: a.cu, libs: nccl }";
    let project = Project::with_shared_cache(&[("matrix.yaml", yaml), ("a.cu", source)]);
    project.matrix("run --no-run").exits(0).shows(&[("a", "built")]);
}

#[test]
fn a_project_that_builds_for_the_native_architecture_is_unavailable_without_a_gpu() {
    let case = "{ name: a, commands: { build: nvcc -arch=native -c a.cu } }";
    let yaml = format!("toolkits: 12.4\narchs: [project, sm_90]\ncases: {case}");
    let project = Project::with_shared_cache(&[("matrix.yaml", &yaml), ("a.cu", HELLO)]);
    let verdicts = [("a/12.4/project", "unavailable"), ("a/12.4/sm_90", "built")];
    project.matrix("run").exits(0).says("`native`, which needs a GPU").shows(&verdicts);
}
