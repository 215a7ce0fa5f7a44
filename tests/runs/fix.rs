//! `matrix fix`, with real toolkits.

use crate::fake_gpu::with_fake_driver;
use crate::support::*;
use std::path::PathBuf;

const AXES: &str = "toolkits: [12.4, 13.0]\narchs: sm_90\n";
const OLD: &str = "int main() { if (0) cudaThreadSynchronize(); }\n";

/// It has a byte order mark, a Latin-1 comment, CRLF line ends and no final newline.
const UNUSUAL_SOURCE: &[u8] = b"\xef\xbb\xbf// caf\xe9 cudaThreadExit\r\n#include <cuda.h>\r\nint main() {\r\n  CUcontext c;\r\n  cuCtxCreate(&c, 0, 0);\r\n  cudaThreadExit();\r\n}";

fn project_with_unusual_source() -> (Project, PathBuf) {
    let project =
        Project::with_shared_cache(&[("matrix.yaml", &format!("{AXES}cases: 'my dir'")), ("my dir/a.cu", "")]);
    let file = project.root.join("my dir/a.cu");
    std::fs::write(&file, UNUSUAL_SOURCE).unwrap();
    project.sh("chmod 750 'my dir/a.cu'");
    (project, file)
}

#[test]
fn without_apply_nothing_is_written_and_the_printed_patch_makes_the_same_edits() {
    let (project, file) = project_with_unusual_source();
    project.sh("cp -a . ../other");
    let output = project.command("fix").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(std::fs::read(&file).unwrap(), UNUSUAL_SOURCE);
    assert!(!project.root.join("reports").exists());
    if has_program("git") {
        std::fs::write(project.outside("patch"), output.stdout).unwrap();
        project.matrix("fix --apply").exits(0);
        project.sh("cd ../other; git apply ../patch; diff -r . ../project");
    }
}

#[test]
fn apply_fixes_the_code_and_keeps_the_files_mode_and_other_bytes() {
    let (project, file) = project_with_unusual_source();
    project.matrix("fix --apply").exits(0).says("verified: 2 cells on 12.4, 13.0: now built");
    assert_eq!(project.read("my dir/case.yaml"), "libs: [cuda]\n");
    let fixed = std::fs::read(&file).unwrap();
    assert!(fixed.starts_with(&UNUSUAL_SOURCE[..44]) && fixed.ends_with(b"  cudaDeviceReset();\r\n}"));
    assert_eq!(project.sh("stat -c %a 'my dir/a.cu'; grep -avc '\r$' 'my dir/a.cu'"), "750\n1");
    project.matrix("fix").exits(0).says("nothing to fix");
}

#[test]
fn code_that_needs_a_manual_or_unverifiable_fix_is_reported_and_not_edited() {
    let project = Project::with_shared_cache(&[
        ("matrix.yaml", "toolkits: 13.0\narchs: sm_90\ncases: ['*.cu', wanted]"),
        ("lanes.cu", "__global__ void k(int *p) { if (threadIdx.x < 5) p[0] = __shfl(p[1], 0); }"),
        ("texture.cu", &format!("texture<float, 1> t;\n{OLD}")),
        ("vendored.cu", "#include \"third_party/old.cuh\""),
        ("third_party/old.cuh", OLD),
        ("wanted/a.cu", OLD),
        ("wanted/case.yaml", "expect: { fails: compile }"),
    ]);
    let ran = project
        .matrix("fix --apply")
        .exits(1)
        .says("not edited: lanes.cu:1: __shfl")
        .says("withheld: the edits for texture");
    assert!(!ran.stderr.contains("not repaired: texture"), "{}", ran.stderr);
    assert_eq!(ran.says("Fix that by hand").says("not repaired: vendored/13.0").stdout, "");
}

#[test]
fn a_patch_whose_program_fails_on_the_gpu_is_withheld() {
    let project = with_fake_driver(Project::with_shared_cache(&[
        ("matrix.yaml", "toolkits: 12.4\narchs: sm_90\ncases: '*.cu'"),
        ("good.cu", "int main() { cudaPointerAttributes a{}; return a.isManaged; }"),
        ("bad.cu", "int main() { cudaPointerAttributes a{}; return !a.isManaged; }"),
    ]));
    let ran =
        project.matrix("fix").exits(1).says("1 cell on 12.4: now built and passed").says("withheld: the edits for bad");
    assert!(ran.stdout.contains("b/good.cu") && !ran.stdout.contains("bad.cu"));
}

#[test]
fn build_files_get_their_flags_and_keep_old_architectures_for_old_toolkits() {
    let source = "#include <cuda.h>\n#include <cuda/std/utility>\n__global__ void k() {}\nint main() { auto f = [] __device__ () {}; return cuInit(0); }";
    let lists = "cmake_minimum_required(VERSION 3.24)\nset(CMAKE_CUDA_ARCHITECTURES 60 80)\nproject(p CUDA)\nset(CMAKE_CUDA_STANDARD 14)\nadd_executable(a a.cu)\n";
    let makefile = "NVCCFLAGS = -std=c++14 -arch=sm_60 # old\na: a.cu\n\tnvcc $(NVCCFLAGS) $< -o $@\n";
    let project = Project::with_shared_cache(&[
        ("matrix.yaml", "toolkits: [12.4, 13.0]\narchs: project\ncases: [c, m]"),
        ("c/CMakeLists.txt", lists),
        ("c/a.cu", source),
        ("m/Makefile", makefile),
        ("m/a.cu", source),
    ]);
    project.matrix("fix --apply").exits(0);
    let ran = project.matrix("build").exits(0);
    let loads_on = |cell: &str| ran.cell(cell).predicted.unwrap().native.contains(&cuda_matrix::cuda::Capability(60));
    for case in ["c", "m"] {
        assert!(loads_on(&format!("{case}/12.4")) && !loads_on(&format!("{case}/13.0")));
    }
    assert!(project.read("c/CMakeLists.txt").contains("target_link_libraries(a PRIVATE CUDA::cuda_driver)"));
    assert!(project.read("m/Makefile").contains(" # old"));
}

/// tests/fix/legacy.cu uses what each rule replaces.
#[test]
fn every_rule_gives_code_that_old_and_new_toolkits_build() {
    let project = Project::copy_of("tests/fix");
    project.matrix("fix --apply").exits(0).says("2 cells on 12.4, 13.0");
    project.matrix("build").exits(0).shows(&[("legacy/12.4", "built"), ("legacy/13.0", "built")]);
}

#[test]
fn a_number_is_an_architecture_only_if_the_build_uses_it_as_one() {
    let makefile =
        "SM = 70\nSEARCH = 50\nNUM_SMS = 60\na: a.cu\n\tnvcc -arch=sm_$(SM) -DA=$(SEARCH) -DB=$(NUM_SMS) a.cu\n";
    let lists = "cmake_minimum_required(VERSION 3.24)\nset(SEARCH 50)\nset(CMAKE_CUDA_ARCHITECTURES 70)\nproject(p CUDA)\n\
                 add_executable(a a.cu)\ntarget_compile_definitions(a PRIVATE A=${SEARCH} B=60)\n";
    let source = format!("static_assert(A == 50 && B == 60);\n{HELLO}");
    let project = Project::with_shared_cache(&[
        ("matrix.yaml", "toolkits: 13.0\narchs: project\ncases: [c, m]"),
        ("c/CMakeLists.txt", lists),
        ("c/a.cu", &source),
        ("m/Makefile", makefile),
        ("m/a.cu", &source),
    ]);
    project.matrix("fix").exits(0).says("2 cells on 13.0: now built");
}

#[test]
fn a_warp_intrinsic_that_only_ptxas_refuses_is_repaired() {
    let project = Project::with_shared_cache(&[("a.cu", "__global__ void k(int *p) {\n  p[0] = __ballot(p[1]);\n}\n")]);
    project.matrix("fix a.cu --cuda 12.4 --arch sm_80").exits(0).says("__ballot_sync(0xffffffff");
}
