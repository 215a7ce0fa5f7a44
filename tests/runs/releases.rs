//! Toolkits from NVIDIA's wheels and archives.

use crate::server::{Behaviour, PackageServer};
use crate::support::*;

const CALLS_THE_DRIVER: &str = "#include <cuda.h>\n__global__ void k() {}\nint main() { return cuInit(0); }";

#[test]
fn a_toolkit_from_wheels_builds_and_predicts_the_gpus_that_can_run_its_code() {
    let project = Project::new(&[
        (
            "matrix.yaml",
            "toolkits: { new: { wheels: 13.5 } }\narchs: [sm_107, compute_75]\nlink: [shared, static]\ncases: c",
        ),
        ("c/main.cu", CALLS_THE_DRIVER),
        ("c/case.yaml", "{ libs: cuda, rdc: true, overrides: { when: { code: machine }, flags: -dlto } }"),
    ]);
    let ran = project
        .matrix("build")
        .exits(0)
        .shows(&[("c/new/sm_107/shared", "built"), ("c/new/compute_75/static", "built")]);
    assert_eq!(ran.results().toolkits[0].cuda, "13.5".parse().ok());
    assert!(ran.cell("c/new/sm_107").predicted.unwrap().native.contains(&cuda_matrix::cuda::Capability(107)));
}

#[test]
fn wheels_that_do_not_match_their_pins_are_not_installed() {
    let project = Project::new(&[
        ("matrix.yaml", "toolkits: { new: { wheels: 13.5 } }\narchs: sm_90\ncases: a.cu"),
        ("a.cu", HELLO),
    ]);
    project.sh("sed -i -E '/nvidia-cuda-crt==13.5/s/sha256:..../sha256:0000/g' matrix.lock");
    for _ in 0..2 {
        project.matrix("build").exits(3).shows(&[("a", "unavailable")]).says("Hash mismatch");
    }
}

#[test]
fn a_pinned_range_gains_new_releases_only_on_request() {
    let project = Project::new(&[("matrix.yaml", "toolkits: '>=13.1'\narchs: sm_90\ncases: a.cu"), ("a.cu", HELLO)]);
    project.write("matrix.lock", "format: 1\nranges: { '>=13.1': ['13.1'] }\npip: { kept: [kept==1] }");
    assert!(!project.matrix("list").exits(0).stdout.contains("13.2"));
    project.matrix("lock --new-releases").exits(0);
    project.matrix("list").exits(0).says("a/13.2").says("a/13.5");
    assert!(project.read("matrix.lock").contains("kept==1"));
}

/// A project whose toolkit is an archive on a local server. Its nvcc is a script that calls a real one, because
/// compressing a real one takes minutes.
fn project_with_local_archive() -> (Project, PackageServer) {
    let file = "cuda_nvcc-linux-x86_64-12.4.131-archive.tar.xz";
    let mut project = Project::new(&[("a.cu", HELLO)]);
    let prefix = project.prefix("12.4");
    let toolkit = format!("{{ redist: 12.4, ccbin: {prefix}/bin/x86_64-conda-linux-gnu-g++ }}");
    project.write("matrix.yaml", &format!("toolkits: {{ t: {toolkit} }}\narchs: sm_90\ncases: a.cu"));
    project.write("../top/bin/nvcc", &format!("#!/bin/sh\nexec {prefix}/bin/nvcc \"$@\"\n"));
    let pack = |lines: u32| {
        project.sh(&format!(
            "cd ..; chmod +x top/bin/nvcc; mkdir -p top/lib; seq {lines} > top/lib/payload; tar cJf {file} top"
        ));
        std::fs::read(project.outside(file)).unwrap()
    };
    let (corrupt, package) = (pack(5), pack(100_000));
    let hash = project.sh(&format!("sha256sum ../{file} | cut -c1-64"));
    let listing = serde_json::json!({
        "release_date": "2024-04-03",
        "cuda_nvcc": { "version": "12.4.131", "linux-x86_64": { "relative_path": format!("cuda_nvcc/{file}"), "sha256": hash } },
    });
    let server = PackageServer::start(vec![("redistrib_12.4.1.json", listing.to_string())], file, package, corrupt);
    project.set("MATRIX_REDIST_MIRROR", format!("http://{}/redist", server.address));
    project.set("MATRIX_TOOLKIT_DIR", project.outside("toolkits"));
    (project, server)
}

#[test]
fn an_archive_is_installed_only_if_its_download_is_complete_and_intact() {
    if !has_program("xz") {
        return;
    }
    let (mut project, server) = project_with_local_archive();
    for behaviour in [Behaviour::Truncated, Behaviour::Corrupt] {
        *server.behaviour.lock().unwrap() = behaviour;
        project.matrix("build").exits(3).shows(&[("a", "unavailable")]);
    }
    *server.behaviour.lock().unwrap() = Behaviour::Stalled;
    let before = *server.downloads.lock().unwrap();
    let mut child = project.spawn("build");
    eventually("the download has begun", || *server.downloads.lock().unwrap() > before);
    child.kill().and_then(|()| child.wait()).unwrap();

    *server.behaviour.lock().unwrap() = Behaviour::Normal;
    project.matrix("build").exits(0).shows(&[("a", "built")]);
    assert_eq!(project.sh("cat ../toolkits/*/unpacked/*/lib/payload | wc -l"), "100000");
    assert!(!project.read("matrix.lock").contains("127.0.0.1"));
    project.set("MATRIX_REDIST_MIRROR", "http://127.0.0.1:1");
    project.matrix("build").exits(0);
}
