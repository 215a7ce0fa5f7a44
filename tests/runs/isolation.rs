//! A cell changes only its own directory, and no secret gets into a bundle.

use crate::fake_gpu::with_fake_driver;
use crate::projects::CMAKE;
use crate::support::*;

const COMMIT: &str = "git init -q; git add .; git -c user.name=test -c user.email=test@example.org commit -qm test";

/// Runs the check a second time without namespaces, which many CI runners forbid.
fn with_and_without_namespaces(make: impl Fn() -> Project, check: impl Fn(&Project)) {
    check(&make());
    let mut project = make();
    project.set("MATRIX_NO_NAMESPACES", "1");
    check(&project);
}

#[test]
fn cells_that_build_into_the_source_tree_each_run_their_own_program() {
    let lists = "set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR}/bin)\nadd_executable(app a.cu)\nadd_test(NAME t COMMAND app)";
    let yaml = "toolkits: 12.4\narchs: sm_90\nvariants: { bad: { flags: -DN=1 }, good: { flags: -DN=0 } }\ncases: { name: c, cmake: {} }";
    let lists = format!("{CMAKE}{lists}");
    let files =
        [("matrix.yaml", yaml), ("CMakeLists.txt", &lists), ("a.cu", "int main() { return N; }"), ("bin/app", "mine")];
    with_and_without_namespaces(
        || with_fake_driver(Project::new(&files)),
        |project| {
            project
                .matrix("run")
                .exits(1)
                .shows(&[("c/12.4/sm_90/bad", "failed run"), ("c/12.4/sm_90/good", "passed")]);
            assert_eq!(project.read("bin/app"), "mine");
        },
    );
}

fn built_by(build: &str) -> Project {
    let yaml = format!("toolkits: 12.4\narchs: sm_90\ncases: {{ path: p, commands: {{ build: '{build}' }} }}");
    Project::new(&[("matrix.yaml", &yaml), ("p/a.cu", HELLO)])
}

#[test]
fn a_build_can_read_the_git_repository() {
    if !has_program("git") {
        return;
    }
    let project = built_by("git rev-parse HEAD; nvcc -c a.cu");
    project.sh(COMMIT);
    project.matrix("run").exits(0).shows(&[("p", "built")]);
}

#[test]
fn a_build_cannot_change_its_toolkit() {
    let project = built_by("nvcc -c a.cu; touch $CUDA_HOME/include/planted.h $CUDA_HOME/planted || true");
    project.matrix("run").exits(0).shows(&[("p", "built")]);
    assert_eq!(project.sh(&format!("find {}/ -name 'planted*'", project.prefix("12.4"))), "");
}

#[test]
fn a_program_cannot_truncate_a_large_file_in_the_source_tree() {
    let source = "#include <cstdio>\nint main() { fopen(\"data.bin\", \"w\"); }";
    with_and_without_namespaces(
        || with_fake_driver(Project::new(&[("c/main.cu", source)])),
        |project| {
            project.sh("truncate -s 70M c/data.bin");
            project.matrix("run c --cuda 12.4 --arch sm_90").exits(0);
            assert_eq!(project.sh("stat -c %s c/data.bin"), (70 << 20).to_string());
        },
    );
}

#[test]
fn a_bundle_holds_no_ignored_file_unless_the_case_names_it() {
    if !has_program("git") {
        return;
    }
    let yaml = |run: &str| {
        format!(
            "toolkits: 12.4\narchs: sm_90\ncases: {{ name: p, commands: {{ build: nvcc a.cu, run: sh check.sh }}, run: {{ {run} }} }}"
        )
    };
    let project = Project::new(&[
        ("matrix.yaml", &yaml("")),
        (".gitignore", "*.pem\n*.dat\n"),
        ("a.cu", HOST_ONLY),
        ("check.sh", "cat large.dat"),
        ("large.dat", ""),
        ("deploy.pem", "SECRET-ONE"),
        ("../private/key", "SECRET-TWO"),
    ]);
    project.sh("ln -s ../private keys; git init -q; git add .");
    let run_bundle = || {
        project.matrix("build --bundle ../b").exits(0);
        let unpacked = zstd::decode_all(std::fs::File::open(project.outside("b")).unwrap()).unwrap();
        assert!(!String::from_utf8_lossy(&unpacked).contains("SECRET-"));
        let ran = crate::bundles::gpu_host(&project.outside("b")).matrix("run --bundle b");
        (ran.code, ran.stdout)
    };
    let (status, said) = run_bundle();
    assert!(status == 3 && said.contains("large.dat") && said.contains("files"), "{said}");
    project.write("matrix.yaml", &yaml("files: large.dat"));
    assert_eq!(run_bundle().0, 0);
}

fn one_file_project() -> Project {
    Project::new(&[("matrix.yaml", "toolkits: 12.4\narchs: sm_90\ncases: keep.cu"), ("keep.cu", HELLO)])
}

#[test]
fn no_option_replaces_a_file_that_matrix_did_not_write() {
    let project = one_file_project();
    project.matrix("run").exits(0);
    for option in [
        "report --csv",
        "report --badge",
        "report --update",
        "report --out",
        "build --bundle",
        "run --out",
        "run --records",
    ] {
        assert_ne!(project.matrix(&format!("{option} keep.cu")).code, 0, "{option}");
        assert_eq!(project.read("keep.cu"), HELLO, "{option}");
    }
}

#[test]
fn a_csv_file_or_badge_that_matrix_wrote_is_replaced() {
    let project = one_file_project();
    project.matrix("run").exits(0);
    for _ in 0..2 {
        project.matrix("report --csv cells.csv --badge badge.svg").exits(0);
    }
}

#[test]
fn a_lock_file_with_a_merge_conflict_is_not_replaced() {
    let project = one_file_project();
    let conflicted = format!("<<<<<<< HEAD\n{}", project.read("matrix.lock"));
    project.write("matrix.lock", &conflicted);
    project.matrix("lock").exits(2).says("matrix.lock");
    assert_eq!(project.read("matrix.lock"), conflicted);
}

#[test]
fn git_in_a_build_does_not_change_the_repository_of_a_worktree() {
    if !has_program("git") {
        return;
    }
    let yaml = "toolkits: 12.4\narchs: sm_90\ncases: { name: a, commands: { build: git tag built; git describe --tags; nvcc -ptx a.cu } }";
    let mut project = Project::new(&[("matrix.yaml", yaml), ("a.cu", "")]);
    project.sh(&format!("{COMMIT}; git worktree add -q ../linked"));
    project.root = project.outside("linked");
    project.matrix("run").exits(0).shows(&[("a", "built")]);
    assert_eq!(project.sh("git tag"), "");
}

#[test]
fn a_secret_that_the_build_touches_or_copies_stays_out_of_the_bundle() {
    if !has_program("git") {
        return;
    }
    let build = "touch key.pem; cp key.pem $BUILD/copy; echo more >>.env; nvcc -ptx a.cu";
    let yaml =
        format!("toolkits: 12.4\narchs: sm_90\ncases: {{ name: a, commands: {{ build: '{build}', run: 'true' }} }}");
    let project = Project::new(&[("matrix.yaml", &yaml), ("a.cu", "")]);
    project.sh(&format!("{COMMIT}; echo first-secret >key.pem; echo second-secret >.env"));
    project.matrix("build --bundle ../b").exits(0);
    let unpacked = zstd::decode_all(std::fs::File::open(project.outside("b")).unwrap()).unwrap();
    assert!(
        !["first-secret", "second-secret"].iter().any(|secret| String::from_utf8_lossy(&unpacked).contains(secret))
    );
}

#[test]
fn a_named_pipe_is_not_replaced() {
    let project = one_file_project();
    project.sh("mkfifo pipe");
    project.matrix("run").exits(0);
    project.matrix("report --csv pipe").says("not a regular file");
    project.matrix("build --bundle pipe").says("not a regular file");
    project.sh("test -p pipe");
}

#[test]
fn a_lock_file_that_is_a_symbolic_link_is_updated_through_the_link() {
    let project = one_file_project();
    project.sh("echo 'format: 1' >../shared.lock; ln -sf ../shared.lock matrix.lock");
    project.matrix("run").exits(0);
    project.sh("test -L matrix.lock; grep -q cuda-nvcc ../shared.lock");
}
