//! Projects with a build of their own.

use crate::bundles::gpu_host;
use crate::support::*;

pub const CMAKE: &str = "cmake_minimum_required(VERSION 3.18)\nproject(p LANGUAGES CXX CUDA)\nenable_testing()\n";

#[test]
fn the_examples_match_what_init_writes_and_build_without_changing_their_files() {
    for example in
        ["cmake-library", "cmake-eigen", "makefile-cublas", "meson-library", "pytorch-extension", "thrust-header-only"]
    {
        let project = Project::copy_of(&format!("examples/{example}"));
        let committed = project.read("matrix.yaml").replace(example, "project");
        project.sh("rm matrix.yaml");
        project.matrix("init").exits(0);
        assert_eq!(project.read("matrix.yaml"), committed);
        let listing = || project.sh("find . -type f ! -name matrix.lock -printf '%p %C@\\n' | sort");
        let before = listing();
        // verdicts.rs builds the other examples with 12.4 too, so they are compiled only once.
        let cuda = if matches!(example, "pytorch-extension" | "thrust-header-only") { "13.0" } else { "12.4" };
        let results = project.matrix(&format!("run --cuda {cuda} --arch sm_90 --out ../out")).exits(0).results();
        assert!(
            results.cells.iter().all(|cell| cell.outcome.to_string() == "built" && cell.notes.is_empty()),
            "{:?}",
            results.cells
        );
        assert_eq!(listing(), before);
    }
}

#[test]
fn a_cmake_failure_is_reported_at_the_right_stage() {
    let program = "add_executable(a a.cu)\n";
    let separable = "add_executable(a a.cu)\nset_target_properties(a PROPERTIES CUDA_SEPARABLE_COMPILATION ON)\n";
    let cases = [
        ("configure", "no_such_command()", HELLO, "failed configure"),
        ("compile", program, "texture<float> t;", "failed compile texture-references-removed"),
        (
            "device-link",
            separable,
            "__device__ void gone();\n__global__ void k() { gone(); }\nint main() {}",
            "failed device-link",
        ),
        ("link", program, "void gone();\nint main() { gone(); }", "failed link"),
        ("own-arch", "set(CMAKE_CUDA_ARCHITECTURES 35 90)\nadd_executable(a a.cu)", HELLO, "built"),
    ];
    let project = Project::with_shared_cache(&[
        ("matrix.yaml", "toolkits: 12.8\narchs: sm_90\ncases: '*'"),
        ("old/case.yaml", "cmake: { source: ../link }\narchs: sm_35"),
    ]);
    for (name, lists, source, _) in cases {
        project.write(&format!("{name}/CMakeLists.txt"), &format!("{CMAKE}{lists}"));
        project.write(&format!("{name}/a.cu"), source);
        project.write(&format!("{name}/case.yaml"), "cmake: {}");
    }
    project
        .matrix("run")
        .exits(1)
        .shows(&cases.map(|(name, _, _, verdict)| (name, verdict)))
        .shows(&[("old", "unsupported compile")]);
}

#[test]
fn a_build_that_uses_another_toolkits_nvcc_or_library_fails() {
    let project = Project::with_shared_cache(&[("p/a.cu", HELLO)]);
    let other = project.prefix("12.4");
    let case = |name, build: &str| format!("- {{ name: {name}, path: p, commands: {{ build: '{build}' }} }}\n");
    let cases = [
        case("obeys", "nvcc a.cu && g++ -c -I$CUDA_HOME/include -xc++ -include cuda_runtime.h /dev/null -o h.o"),
        case("own-arch", "nvcc -arch=sm_35 a.cu"),
        case("own-nvcc", &format!("{other}/bin/nvcc -ccbin {other}/bin/x86_64-conda-linux-gnu-g++ $GENCODE a.cu")),
        case("own-library", &format!("nvcc -c a.cu && g++ a.o -L{other}/lib -Wl,-rpath,{other}/lib -lcudart")),
        case("script", "echo no >&2; exit 3"),
    ];
    project.write("matrix.yaml", &format!("toolkits: 12.8\narchs: sm_90\ncases:\n{}", cases.concat()));
    project.matrix("run").exits(1).shows(&[
        ("obeys", "built"),
        ("own-arch", "built"),
        ("own-nvcc", "failed compile project-uses-other-nvcc"),
        ("own-library", "failed link project-uses-other-library"),
        ("script", "failed compile"),
    ]);
}

#[test]
fn ctest_and_scripts_run_from_a_bundle() {
    // `matrix` supplies make for a build, but not for a `run` command.
    if !has_program("make") {
        return;
    }
    let tests = "add_library(l SHARED l.cpp)\nadd_executable(a a.cu)\ntarget_link_libraries(a l)\nadd_test(NAME good COMMAND a)\n\
                 add_test(NAME data COMMAND cat ${CMAKE_SOURCE_DIR}/in.txt)\nadd_test(NAME bad COMMAND a 1)\n\
                 add_test(NAME meant COMMAND a 1)\nset_tests_properties(meant PROPERTIES WILL_FAIL TRUE)\n\
                 add_test(NAME off COMMAND a)\nset_tests_properties(off PROPERTIES SKIP_RETURN_CODE 0)";
    let project = Project::with_shared_cache(&[
        (
            "matrix.yaml",
            "toolkits: 12.4\narchs: sm_90\ncases: [{ path: c, cmake: {} }, { path: m, commands: { build: make, run: make check } }]",
        ),
        ("c/CMakeLists.txt", &format!("{CMAKE}{tests}")),
        ("c/a.cu", "int one();\nint main(int count, char **) { return count - one(); }"),
        ("c/l.cpp", "int one() { return 1; }"),
        ("c/in.txt", ""),
        ("m/Makefile", "a: a.cu\n\tnvcc a.cu -o a\ncheck: a\n\t./a\n"),
        ("m/a.cu", HOST_ONLY),
    ]);
    project.matrix("build --bundle b").exits(0);
    let host = gpu_host(&project.root.join("b"));
    drop(project);
    let ran = host.matrix("run --bundle b").exits(1).shows(&[("c", "failed run"), ("m", "passed")]);
    let tests: Vec<_> = ran.cell("c").tests.iter().map(|test| format!("{} {}", test.name, test.outcome)).collect();
    assert_eq!(tests, ["good passed", "data passed", "bad failed", "meant passed", "off skipped"]);
    assert!(host.read("reports/latest/junit.xml").contains("meant"));
}

/// Its build reads files above the case's folder, and writes to p/build, which links to a folder outside the project.
fn makefile_project() -> Project {
    let makefile = "include ../rules.mk\nall: k.ptx build/a.o\nk.ptx: k.cu\n\tnvcc -ptx k.cu\nbuild/a.o: a.cu\n\tnvcc -c a.cu -o $@\n";
    let project = Project::with_shared_cache(&[
        ("matrix.yaml", "toolkits: 12.8\narchs: sm_90\ncases: { path: p, commands: { build: make } }"),
        ("p/Makefile", makefile),
        ("p/a.cu", &format!("#include \"../common/c.h\"\n{HELLO}")),
        ("p/k.cu", HELLO),
        ("common/c.h", ""),
        ("rules.mk", ""),
        ("../scratch/mine", ""),
    ]);
    project.sh("ln -s ../../scratch p/build");
    project
}

#[test]
fn a_build_can_read_outside_its_folder_but_does_not_write_there() {
    let project = makefile_project();
    project.matrix("run").exits(0);
    assert_eq!(project.sh("ls ../scratch"), "mine");
}

#[test]
fn an_old_build_output_in_the_source_tree_does_not_hide_a_failure() {
    let project = makefile_project();
    project.write("p/k.cu", "broken");
    project.sh("touch -d tomorrow p/k.ptx");
    project.matrix("run").exits(1).shows(&[("p", "failed compile")]);
}

#[test]
fn init_sets_up_findcuda_projects_and_old_style_makefiles() {
    let makefile = "CUDA_PATH ?= /usr/local/cuda\nGENCODE_FLAGS := -gencode arch=compute_50,code=sm_50\n\
                    a: a.cu\n\t$(CUDA_PATH)/bin/nvcc -ccbin g++ $(GENCODE_FLAGS) -c a.cu\n\tg++ a.o -L$(CUDA_PATH)/lib64 -lcudart -o a\n";
    let project = Project::with_shared_cache(&[
        (
            "legacy/CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.10)\nproject(p CXX)\nfind_package(CUDA REQUIRED)\ncuda_add_executable(a a.cu)",
        ),
        ("legacy/a.cu", HELLO),
        ("src/sample/Makefile", makefile),
        ("src/sample/a.cu", HELLO),
        ("docs/Makefile", "html:\n"),
    ]);
    project.matrix("init").exits(0);
    let ran =
        project.matrix("run --cuda 13.0 --arch sm_90").exits(0).shows(&[("legacy", "built"), ("src-sample", "built")]);
    assert!(ran.results().cells.iter().all(|cell| cell.predicted.is_some()) && ran.results().cells.len() == 2);
}

#[test]
fn tests_run_once_each_in_ctests_order_and_under_its_filters() {
    let tests = "add_test(NAME clean COMMAND rm -r work)\nadd_test(NAME check.1+ COMMAND cat work/made)\nadd_test(NAME slow COMMAND false)\n\
                 add_test(NAME make COMMAND touch work/made)\nadd_test(NAME setup COMMAND mkdir work)\n\
                 set_tests_properties(check.1+ make PROPERTIES FIXTURES_REQUIRED f LABELS gpu)\nset_tests_properties(check.1+ PROPERTIES DEPENDS make)\n\
                 set_tests_properties(setup PROPERTIES FIXTURES_SETUP f)\nset_tests_properties(clean PROPERTIES FIXTURES_CLEANUP f)";
    let cases = "[{ name: label, cmake: {}, run: { args: -L gpu -V } }, { name: name, cmake: {}, run: { args: [-R, make] } }, { name: all, cmake: {} }]";
    let project = crate::fake_gpu::with_fake_driver(Project::with_shared_cache(&[
        ("matrix.yaml", &format!("toolkits: 12.4\narchs: sm_90\ncases: {cases}")),
        ("CMakeLists.txt", &format!("{CMAKE}add_library(l OBJECT a.cu)\n{tests}")),
        ("a.cu", ""),
    ]));
    let ran = project.matrix("run").exits(1);
    let tests =
        |case| ran.cell(case).tests.iter().map(|test| format!("{} {}", test.name, test.outcome)).collect::<Vec<_>>();
    assert_eq!(tests("label"), ["setup passed", "make passed", "check.1+ passed", "clean passed"]);
    assert_eq!(tests("name"), ["setup passed", "make passed", "clean passed"]);
    assert_eq!(tests("all"), [tests("label"), vec!["slow failed".into()]].concat());
}

#[test]
fn a_cells_flags_are_merged_with_the_projects_own() {
    let cmake = "{ path: c, cmake: {}, link_flags: [-Xcompiler, -pthread, '-Xlinker=-rpath,/opt'] }";
    // nvcc 12 only warns of a repeated option, which older ones refuse.
    let build = "nvcc -O1 -std c++14 -Xptxas -O0 --ptx a.cu 2>&1 | tee log; test -s a.ptx; ! grep redefinition log";
    let make =
        format!("{{ path: m, flags: [-O3, -std=c++17], link_flags: [none.a], commands: {{ build: '{build}' }} }}");
    Project::with_shared_cache(&[
        ("matrix.yaml", &format!("toolkits: 12.4\narchs: sm_90\ncases: [{cmake}, {make}]")),
        ("c/CMakeLists.txt", &format!("{CMAKE}add_executable(a a.cu)")),
        ("c/a.cu", HELLO),
        ("m/a.cu", HELLO),
    ])
    .matrix("run")
    .exits(0)
    .shows(&[("c", "built"), ("m", "built")]);
}

#[test]
fn a_ctest_fixtures_server_stays_up_and_each_test_gets_its_own_outcome() {
    let tests = "add_test(NAME start COMMAND sh -c \"sleep 600 >/dev/null 2>&1 & echo $! > pid\")\nset_tests_properties(start PROPERTIES FIXTURES_SETUP f)\n\
                 add_test(NAME a.client.with.a.long.name... COMMAND sh -c \"grep -q sleep /proc/$(cat pid)/cmdline\")\nadd_test(NAME bad COMMAND false)\n\
                 set_tests_properties(a.client.with.a.long.name... bad PROPERTIES FIXTURES_REQUIRED f)\n\
                 add_test(NAME late COMMAND cat early)\nadd_test(NAME early COMMAND touch early)\nset_tests_properties(late PROPERTIES DEPENDS early)";
    let project = crate::fake_gpu::with_fake_driver(Project::with_shared_cache(&[
        ("matrix.yaml", "toolkits: 12.4\narchs: sm_90\ncases: { name: c, cmake: {} }"),
        ("CMakeLists.txt", &format!("{CMAKE}add_library(l OBJECT a.cu)\n{tests}")),
        ("a.cu", ""),
    ]));
    let tests = project.matrix("run --jobs 1").exits(1).cell("c").tests;
    let outcomes: Vec<_> = tests.iter().map(|test| format!("{:.8} {}", test.name, test.outcome)).collect();
    assert_eq!(outcomes, ["start passed", "a.client passed", "bad failed", "early passed", "late passed"]);
}

#[test]
fn init_turns_a_makefiles_cuda_on_and_runs_a_program_called_test() {
    let makefile = "all:\nifeq ($(USE_CUDA), yes)\ntest: a.cu\n\tnvcc a.cu -o $@\nendif\n";
    let project = crate::fake_gpu::with_fake_driver(Project::with_shared_cache(&[
        ("Makefile", makefile),
        ("a.cu", "int main() { return 1; }"),
    ]));
    project.matrix("init").exits(0);
    project.matrix("run --cuda 12.4 --arch sm_90").exits(1).shows(&[("project", "failed run")]);
}

#[test]
fn init_lists_the_packages_that_the_configured_build_requires() {
    let top = "project(p CUDA)\noption(ENABLE_TESTS \"\" OFF)\nif(ENABLE_TESTS)\n  add_subdirectory(test)\nelse()\n\
               find_package(PNG REQUIRED)\nendif()\nif(WIN32)\nfind_package(Boost REQUIRED)\nendif()\nfind_package(ZLIB)";
    let project = Project::with_shared_cache(&[
        ("CMakeLists.txt", top),
        ("test/CMakeLists.txt", "find_package(Eigen3 REQUIRED)"),
    ]);
    project.matrix("init").exits(0);
    let written = project.read("matrix.yaml");
    assert!(written.contains("options: [-DENABLE_TESTS=ON]") && written.contains("packages: [eigen]"), "{written}");
}

#[test]
fn a_toolkit_library_that_is_found_through_cuda_home_is_bundled() {
    let link = "nvcc a.cu -cudart shared -Xlinker --disable-new-dtags,-rpath,/usr/local/cuda/lib64:$CUDA_HOME/lib64";
    let yaml =
        format!("toolkits: 12.4\narchs: sm_90\ncases: {{ name: a, commands: {{ build: '{link}', run: ./a.out }} }}");
    let project = Project::with_shared_cache(&[("matrix.yaml", &yaml), ("a.cu", HELLO)]);
    project.matrix("build --bundle ../b").exits(0).shows(&[("a", "built")]);
    let unpacked = zstd::decode_all(std::fs::File::open(project.outside("b")).unwrap()).unwrap();
    assert!(String::from_utf8_lossy(&unpacked).contains("\"libcudart.so.12\":"));
}

#[test]
fn the_project_architecture_is_unavailable_if_the_build_sets_none() {
    let yaml = "toolkits: 12.4\narchs: [project, sm_90]\ncases: { name: a, commands: { build: 'nvcc -arch=sm_$CCAP -c a.cu' } }";
    let project = Project::with_shared_cache(&[("matrix.yaml", yaml), ("a.cu", HELLO)]);
    project.matrix("run").shows(&[("a/12.4/project", "unavailable"), ("a/12.4/sm_90", "built")]);
}

#[test]
fn a_dropped_architecture_is_diagnosed_even_if_cmake_reports_a_missing_package() {
    let lists = format!("{CMAKE}set(CMAKE_CUDA_ARCHITECTURES 60)\nfind_package(OpenMP REQUIRED)\nadd_library(a a.cu)");
    let yaml = "toolkits: 13.0\narchs: project\ncases: { name: c, cmake: {} }";
    let project = Project::with_shared_cache(&[("matrix.yaml", yaml), ("CMakeLists.txt", &lists), ("a.cu", HELLO)]);
    project.matrix("run").exits(1).shows(&[("c", "failed configure arch-too-old")]);
}

#[test]
fn the_table_names_the_host_compiler_that_the_build_chose() {
    let yaml = "toolkits: 12.8\narchs: [sm_35, sm_90]\ncases:
      - { name: own, commands: { build: nvcc -ccbin ./tools -ptx a.cu } }
      - { name: default, commands: { build: nvcc -ccbin g++ -ptx a.cu } }";
    let project = Project::with_shared_cache(&[("matrix.yaml", yaml), ("a.cu", HELLO)]);
    let real = format!("{}/bin/x86_64-conda-linux-gnu-g++", project.prefix("12.8"));
    project.write(
        "tools/gcc",
        &format!("#!/bin/sh\ntest \"$1\" != --version || exec echo 'gcc (Own) 7.1.0'\nexec {real} \"$@\""),
    );
    project.sh("chmod +x tools/gcc");
    let ran =
        project.matrix("run --case own").says("12.8, GCC 7").says("its build chose the host compiler gcc (Own) 7.1.0");
    assert_eq!(ran.cell("own/12.8/sm_90").own_host_compiler.as_deref(), Some("gcc (Own) 7.1.0"));
    let ran = project.matrix("run --case default").says("12.8, GCC 13");
    assert_eq!(ran.cell("default/12.8/sm_90").own_host_compiler, None);
    assert!(!project.matrix("run").stdout.contains("12.8, GCC"));
}
