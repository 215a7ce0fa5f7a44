//! Installing toolkits from conda-forge. Most tests use a channel that they serve on loopback.

use crate::server::{Behaviour, PackageServer};
use crate::support::*;

/// A project whose only toolkit is a tiny package on a local server. The package has no NVRTC, so a run only installs
/// it. None if the test must be skipped.
fn project_with_local_channel() -> Option<(Project, PackageServer)> {
    if !has_program("bzip2") {
        return None;
    }
    let kernel = "kernel: { name: k, args: [{ type: i32, expect: [1] }] }";
    let mut project = Project::new(&[
        ("matrix.yaml", "toolkits: nvrtc-10.0\narchs: compute_70\ncases: k"),
        ("k/k.cu", ""),
        ("k/case.yaml", kernel),
    ]);
    let file = "cudatoolkit-10.0.1-0.tar.bz2";
    project.write(
        "../p/info/index.json",
        r#"{"name":"cudatoolkit","version":"10.0.1","build":"0","build_number":0,"subdir":"linux-64"}"#,
    );
    project.write(
        "../p/info/paths.json",
        r#"{"paths_version":1,"paths":[{"_path":"lib/payload","path_type":"hardlink"}]}"#,
    );
    project.sh(&format!("cd ../p; mkdir lib; seq 100000 > lib/payload; tar cjf ../{file} info lib"));
    let hash = project.sh(&format!("sha256sum ../{file} | cut -c1-64"));
    let record = serde_json::json!({ "name": "cudatoolkit", "version": "10.0.1", "build": "0", "build_number": 0, "subdir": "linux-64", "depends": [], "sha256": hash });
    let index = serde_json::json!({ "packages": { file: record } }).to_string();
    let package = std::fs::read(project.outside(file)).unwrap();
    // A valid archive with other contents, so that only the hash check can reject it.
    project.sh(&format!("cd ../p; seq 5 > lib/payload; tar cjf ../{file} info lib"));
    let corrupt = std::fs::read(project.outside(file)).unwrap();

    let indexes = vec![("linux-64/repodata.json", index), ("noarch/repodata.json", "{}".into())];
    let channel = PackageServer::start(indexes, file, package, corrupt);
    project.set("MATRIX_CONDA_MIRROR", format!("http://{}/t/TOKEN/PRIVATE/conda-forge", channel.address));
    project.set("MATRIX_TOOLKIT_DIR", project.outside("toolkits"));
    Some((project, channel))
}

fn is_installed(project: &Project) -> bool {
    project.matrix("run").results().toolkits[0].unavailable.is_none()
}

#[test]
fn a_bad_download_never_looks_installed() {
    let Some((project, channel)) = project_with_local_channel() else { return };
    for behaviour in [Behaviour::Truncated, Behaviour::Corrupt, Behaviour::RateLimited] {
        *channel.behaviour.lock().unwrap() = behaviour;
        assert!(!is_installed(&project));
    }
    *channel.behaviour.lock().unwrap() = Behaviour::Stalled;
    let before = *channel.downloads.lock().unwrap();
    let mut child = project.spawn("run");
    eventually("the download has begun", || *channel.downloads.lock().unwrap() > before);
    child.kill().and_then(|()| child.wait()).unwrap();

    *channel.behaviour.lock().unwrap() = Behaviour::Normal;
    assert!(is_installed(&project));
    assert_eq!(project.sh("cat ../toolkits/*/conda/*/lib/payload | wc -l"), "100000");
}

#[test]
fn the_lock_file_names_the_package_but_not_the_mirror() {
    let Some((project, _channel)) = project_with_local_channel() else { return };
    assert!(is_installed(&project));
    let lock = project.read("matrix.lock");
    assert!(lock.contains("linux-64/cudatoolkit-10.0.1-0.tar.bz2") && !lock.contains("127.0.0.1"));
}

#[test]
fn a_second_run_needs_no_network() {
    let Some((mut project, _channel)) = project_with_local_channel() else { return };
    assert!(is_installed(&project));
    project.set("MATRIX_CONDA_MIRROR", "http://127.0.0.1:1");
    assert!(is_installed(&project));
}

#[test]
fn lock_fails_without_a_network_and_keeps_the_lock_file() {
    let Some((mut project, _channel)) = project_with_local_channel() else { return };
    assert!(is_installed(&project));
    let lock = project.read("matrix.lock");
    project.matrix("lock").exits(0);
    project.set("MATRIX_CONDA_MIRROR", "http://127.0.0.1:1");
    project.matrix("lock").exits(3);
    assert_eq!(project.read("matrix.lock"), lock);
}

#[test]
fn no_part_of_a_mirrors_path_is_stored_or_printed() {
    let Some((project, channel)) = project_with_local_channel() else { return };
    for behaviour in [Behaviour::Truncated, Behaviour::Corrupt, Behaviour::Normal] {
        *channel.behaviour.lock().unwrap() = behaviour;
        let ran = project.matrix("run");
        project.write("printed", &(ran.stdout + &ran.stderr));
        assert_eq!(project.sh("grep -rlE 'TOKEN|PRIVATE' .. || true"), "");
    }
}

#[test]
fn a_range_resolves_once_and_is_pinned() {
    let mut project =
        Project::new(&[("matrix.yaml", "toolkits: ['>=12.8, <13.1']\narchs: sm_90\ncases: a.cu"), ("a.cu", HELLO)]);
    let listed = project.matrix("list").exits(0).says("a/12.8/").says("a/13.0/").stdout;
    project.block_downloads();
    assert_eq!(project.matrix("list").exits(0).stdout, listed);
}

#[test]
fn only_the_libraries_in_use_are_installed() {
    let project = Project::new(&[("a.cu", HELLO), ("b.cu", "#include <nvrtc.h>")]);
    let has_nvrtc = |file| {
        project.matrix(&format!("run {file} --cuda 12.8 --arch sm_90")).exits(0).results().toolkits[0]
            .contents
            .concat()
            .contains("nvrtc")
    };
    assert!(has_nvrtc("b.cu") && !has_nvrtc("a.cu"));
    // The source scan can't see this include, and the environment that was installed for b.cu must not be reused.
    project.write("hidden.cu", "#define HEADER <nvrtc.h>\n#include HEADER");
    project
        .matrix("run hidden.cu --cuda 12.8 --arch sm_90")
        .exits(3)
        .shows(&[("hidden", "unavailable")])
        .says("libs: [nvrtc]");
}

#[test]
fn requests_to_a_busy_channel_are_retried() {
    let Some((project, channel)) = project_with_local_channel() else { return };
    *channel.behaviour.lock().unwrap() = Behaviour::Busy;
    assert!(is_installed(&project));
}

#[test]
fn missing_ca_certificates_are_reported() {
    let Some((mut project, _channel)) = project_with_local_channel() else { return };
    project.sh("mkdir ../none; touch ../none.pem");
    project.set("SSL_CERT_DIR", project.outside("none"));
    project.set("SSL_CERT_FILE", project.outside("none.pem"));
    project.matrix("run").exits(3).says("ca-certificates");
}

#[test]
fn a_static_library_of_cuda_13_links_unless_the_channel_lacks_a_package() {
    let project = Project::copy_of("cases");
    let cell = project.matrix("run curand --no-run --cuda 13.1 --arch sm_90 --link static").cell("curand");
    let lacks_package = cell.error.as_ref().is_some_and(|error| error.starts_with("conda-forge has no"));
    assert_eq!(cell.outcome.to_string(), if lacks_package { "unavailable" } else { "built" }, "{:?}", cell.error);
}
