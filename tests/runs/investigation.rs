//! Diagnoses that need more than the log, tested with real toolkits.

use crate::projects::CMAKE;
use crate::support::*;

#[track_caller]
fn assert_diagnosis(ran: &Ran, cell: &str, id: &str, text: &str, verified: bool) {
    let found = ran.cell(cell).diagnosis.unwrap_or_else(|| panic!("{cell} has no diagnosis:\n{}", ran.stderr));
    assert!(found.id == id && format!("{} {}", found.cause, found.fix).contains(text), "{cell}: {found:?}");
    assert_eq!(found.verified, verified, "{cell}: {found:?}");
}

#[test]
fn a_collision_names_the_macro_namespace_or_vendored_library_that_causes_it() {
    let project = Project::with_shared_cache(&[
        ("matrix.yaml", "toolkits: 12.4\narchs: sm_90\ncases: ['*.cu', { path: copy, flags: -I3rd }]"),
        ("macro.cu", "#define mantissa 3\n#include <cuda_fp16.h>"),
        ("reverse.cu", "#include <cerrno>\nenum State { EBUSY };"),
        ("space.cu", "namespace a { namespace cuda {} }\nusing namespace a;\n#include <cooperative_groups/reduce.h>"),
        ("copy/main.cu", "#include <cub/version.cuh>"),
        ("copy/3rd/cub/version.cuh", "int old = ;"),
    ]);
    let ran = project.matrix("build").exits(1);
    assert_diagnosis(&ran, "macro", "macro-collision", "macro mantissa (macro.cu:1)", false);
    assert_diagnosis(&ran, "reverse", "macro-collision", "defines a macro EBUSY", false);
    assert_diagnosis(&ran, "space", "namespace-collision", "namespace cuda (space.cu:1)", false);
    assert_diagnosis(&ran, "copy", "cccl-versions-mixed", "its own copy of CUB, in 3rd", true);
}

#[test]
fn experiments_find_the_flag_and_check_the_catalogues_advice() {
    let cases =
        "['*.cu', { name: flag, path: flag/a.cu, flags: -O2 -DBAD }, { path: flag/b.cu, flags: -D__CUDA_FP16_H__ }]";
    let project = Project::with_shared_cache(&[
        ("matrix.yaml", &format!("toolkits: 12.4\narchs: sm_90\ncases: {cases}")),
        ("flag/a.cu", "#ifdef BAD\nint a = ;\n#endif"),
        ("lambda.cu", "void f() { auto g = [] __device__ () {}; }"),
        ("standard.cu", "template <class T> requires true void f(T) {}"),
        ("early.cu", "#if CUDA_VERSION < 9000\nint a = ;\n#endif"),
        ("mistake.cu", "int a = ;"),
        // The catalogue would say to include <cuda_fp16.h>.
        ("flag/b.cu", "#include <cuda_fp16.h>\n__half2 a;"),
    ]);
    let ran = project.matrix("build").exits(1);
    assert_diagnosis(&ran, "flag", "flag-breaks-build", "a.cu compiles without -DBAD", true);
    assert_diagnosis(&ran, "lambda", "needs-extended-lambda", "Verified", true);
    assert_eq!(ran.cell("standard").diagnosis.unwrap().remedy.unwrap().add, ["-std=c++20"]);
    assert_diagnosis(&ran, "early", "version-tested-too-early", "CUDA_VERSION", true);
    assert_eq!(ran.cell("mistake").diagnosis, None);
    assert_diagnosis(&ran, "b", "flag-breaks-build", "-D__CUDA_FP16_H__", true);
}

#[test]
fn an_experiment_time_of_zero_turns_experiments_off() {
    let mut project = Project::with_shared_cache(&[
        ("matrix.yaml", "toolkits: 12.4\narchs: sm_90\ncases: { name: flag, path: flag/a.cu, flags: -O2 -DBAD }"),
        ("flag/a.cu", "#ifdef BAD\nint a = ;\n#endif"),
    ]);
    project.set("MATRIX_EXPERIMENT_TIME", "0");
    assert_eq!(project.matrix("build").exits(1).shows(&[("flag", "failed compile")]).cell("flag").diagnosis, None);
}

#[test]
fn a_name_that_no_table_has_is_looked_up_in_the_other_toolkits() {
    let project = Project::with_shared_cache(&[
        ("matrix.yaml", "toolkits: [12.4, 13.0]\narchs: sm_90\ncases: [sum.cu, { name: p, path: p, cmake: {} }]"),
        ("sum.cu", "#include <cub/thread/thread_operators.cuh>\ncub::Sum sum;"),
        ("p/CMakeLists.txt", &format!("{CMAKE}add_library(a a.cu)")),
        ("p/a.cu", "#include <cuda_runtime.h>\nint a = sizeof(cudaDeviceProp().reserved1);"),
    ]);
    let ran = project.matrix("build").exits(1);
    assert_diagnosis(&ran, "sum/13.0", "name-removed", "removed cub::Sum", false);
    assert_diagnosis(&ran, "p/13.0", "name-removed", "CUDA 12.4 declares it in <cuda_runtime.h>", false);
}

#[test]
fn the_deprecation_of_a_member_with_the_same_name_is_not_quoted() {
    let project = Project::with_shared_cache(&[("a.cu", "#include <cub/util_type.cuh>\ncub::Max largest;")]);
    let ran = project.matrix("build a.cu --cuda 13.0,13.2 --arch sm_90").exits(1);
    assert_eq!(ran.cell("a/13.2").diagnosis.unwrap().cause, "CUDA 13.0 (CCCL 3) removed cub::Max.");
}

#[test]
fn a_standard_name_is_never_attributed_to_a_header_of_the_toolkit() {
    let project = Project::with_shared_cache(&[("a.cu", "std::uintptr_t a;"), ("b.cu", "uint_fast32_t b;")]);
    let ran = project.matrix("build a.cu b.cu --cuda 12.8 --arch sm_90").exits(1);
    for case in ["a", "b"] {
        assert_diagnosis(&ran, case, "header-not-included", "#include <cstdint>", true);
    }
}
