//! `cargo install` from the packaged crate, which has fewer files than a checkout.

use crate::support::*;
use std::path::Path;

#[test]
fn the_package_has_every_file_that_is_compiled_or_embedded() {
    let project = Project::new(&[]);
    let in_repository = |command: &str| project.sh(&format!("cd '{}'; {command}", repository("").display()));
    let packaged = in_repository(&format!("'{}' package --list --allow-dirty --offline", env!("CARGO")));
    let needed =
        in_repository("find runner monitor preload cases kernels docker build.rs matrix.yaml Cargo.lock -type f");
    let missing: Vec<_> = needed.lines().filter(|file| !packaged.lines().any(|line| line == *file)).collect();
    assert_eq!(missing, Vec::<&str>::new());
}

#[test]
#[ignore = "it compiles matrix again"]
fn an_installed_matrix_runs_the_stock_cases_without_its_source() {
    if !has_program("git") {
        return;
    }
    let mut builder = Project::new(&[]);
    // The dependencies that were built for the tests serve here too.
    builder.set("CARGO_BUILD_BUILD_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap());
    builder.set("CARGO_TARGET_DIR", builder.outside("target"));
    builder.set("CARGO", env!("CARGO"));
    builder.set("SOURCE", repository(""));
    builder.sh(
        r#"git init -q; git --work-tree="$SOURCE" add -A; git -c user.name=test -c user.email=test@example.org commit -qm test
        git checkout -q .; "$CARGO" package --locked --no-verify; tar -xf ../target/package/*.crate -C ..
        "$CARGO" install --debug --locked --root ../installed --path ../cuda-matrix-*; rm -rf ../cuda-matrix-* ../project"#,
    );
    let mut user = Project::new(&[]);
    user.put_on_path(&builder.outside("installed").join("bin"));
    user.sh("matrix init --stock; matrix run --cuda 12.8 --arch sm_90");
    user.sh(&format!(
        "for folder in cases kernels docker matrix.yaml; do diff -r $folder '{}'/$folder; done",
        repository("").display()
    ));
    user.matrix("report").shows(&[("vector-add", "built"), ("saxpy", "built"), ("texref", "failed compile")]);
}
