//! Bundles, which carry builds to a GPU host, and the older formats of stored files.

use crate::fake_gpu::with_fake_driver;
use crate::support::*;
use cuda_matrix::toolkit::lock::Pins;

/// A machine that has a driver and the bundle, named `b`, but no toolkit or network.
pub fn gpu_host(bundle: &std::path::Path) -> Project {
    let mut host = with_fake_driver(Project::with_shared_cache(&[]));
    std::fs::copy(bundle, host.root.join("b")).unwrap();
    host.block_downloads();
    host
}

#[test]
fn a_bundle_carries_programs_libraries_data_and_failures() {
    let reader = "#include <cstdio>\nint main() { return cudaGetErrorName(cudaSuccess) && fopen(\"data/in.txt\", \"r\") && !fopen(\".env\", \"r\") ? 0 : 1; }";
    let project = Project::with_shared_cache(&[
        (
            "matrix.yaml",
            "toolkits: 12.4\narchs: [sm_80, sm_90]\nlink: [shared, static]\ncases: [reader, a.cu, broken.cu]",
        ),
        ("reader/main.cu", reader),
        ("reader/data/in.txt", ""),
        ("reader/.env", "TOKEN=secret"),
        ("a.cu", HELLO),
        ("broken.cu", "texture<float> t;"),
    ]);
    project.matrix("build --bundle b").exits(1);
    assert!(std::fs::metadata(project.root.join("b")).unwrap().len() < 8_000_000);
    let host = gpu_host(&project.root.join("b"));
    drop(project);
    host.matrix("run --bundle b --require-gpu").exits(1).shows(&[
        ("reader/12.4/sm_90/shared", "passed"),
        ("a/12.4/sm_90/static", "skipped run"),
        ("a/12.4/sm_80/static", "unsupported load"),
        ("broken", "failed compile texture-references-removed"),
    ]);
    assert_eq!(host.matrix("run --bundle b --case reader --link static").exits(0).results().cells.len(), 2);
}

#[test]
fn a_damaged_bundle_is_refused_and_the_last_report_is_kept() {
    let project = Project::with_shared_cache(&[
        ("matrix.yaml", "toolkits: 12.4\narchs: sm_90\ncases: a.cu"),
        ("a.cu", HOST_ONLY),
    ]);
    project.matrix("build --bundle b").exits(0);
    let host = gpu_host(&project.root.join("b"));
    host.matrix("run --bundle b").exits(0);
    let whole = std::fs::read(host.root.join("b")).unwrap();
    let flipped = |at: usize| [&whole[..at], &[!whole[at]], &whole[at + 1..]].concat();
    for damaged in [
        whole[..whole.len() / 2].to_vec(),
        flipped(200),
        flipped(whole.len() / 2),
        flipped(whole.len() - 2),
        b"text".to_vec(),
    ] {
        std::fs::write(host.root.join("bad"), damaged).unwrap();
        host.matrix("run --bundle bad").exits(2).says("bad");
    }
    assert!(host.root.join("reports/latest/results.json").exists());
}

#[test]
fn a_bundle_writes_nothing_outside_its_folder() {
    let host = Project::with_shared_cache(&[]);
    let target = host.outside("escaped").display().to_string();
    let link = serde_json::json!({ "link": { "Link": host.outside("") }, "link/escaped": "Folder" });
    for (format, tree, why) in [
        (1, serde_json::json!({ &target: "Folder" }), "points outside the bundle"),
        (1, link, "through a link"),
        (99, serde_json::json!({}), "format 99"),
    ] {
        let manifest = serde_json::json!({ "format": format, "results": {}, "cells": [], "tree": tree }).to_string();
        let mut archive = tar::Builder::new(Vec::new());
        let mut header = tar::Header::new_gnu();
        header.set_size(manifest.len() as u64);
        archive.append_data(&mut header, "manifest.json", manifest.as_bytes()).unwrap();
        std::fs::write(host.root.join("b"), zstd::encode_all(&archive.into_inner().unwrap()[..], 1).unwrap()).unwrap();
        host.matrix("run --bundle b").exits(2).says(why);
        assert!(!host.outside("escaped").exists());
    }
}

#[test]
fn a_file_that_is_not_a_bundle_is_not_replaced() {
    let project = Project::with_shared_cache(&[("a.cu", HELLO)]);
    project.matrix("build a.cu --cuda 12.8 --bundle a.cu").exits(2).says("not a bundle");
    assert_eq!(project.read("a.cu"), HELLO);
}

#[test]
fn bundles_of_every_format_still_run() {
    for format in 1..=4 {
        let host = gpu_host(&repository(&format!("tests/formats/{format}/sample.bundle")));
        // No cell of `sample` was built.
        host.matrix("run --bundle b")
            .exits(3)
            .shows(&[("sample/nvrtc-11.8/sm_100", "unsupported"), ("script", "passed")]);
    }
}

#[test]
fn results_of_every_format_still_open() {
    for format in 1..=3 {
        let results = repository(&format!("tests/formats/{format}/results.json"));
        Project::with_shared_cache(&[])
            .matrix(&format!("report '{}' --out redrawn", results.display()))
            .exits(0)
            .shows(&[("script", "built")]);
    }
}

#[test]
fn lock_files_of_every_format_still_open() {
    let read = |format: u32| Pins::read(&repository(&format!("tests/formats/{format}/sample.lock"))).unwrap();
    assert_eq!(read(1).conda.len(), 2);
    assert!(read(2).archives["12.4"].contains_key("cuda_nvcc"));
}

#[test]
fn outside_a_repository_a_bundle_includes_hidden_data_files_but_not_credentials() {
    let source =
        "#include <cstdio>\nint main(int count, char **) { return !fopen(count > 1 ? \".env\" : \".golden\", \"r\"); }";
    let project = crate::fake_gpu::with_fake_driver(Project::with_shared_cache(&[
        ("matrix.yaml", "toolkits: 12.4\narchs: sm_90\ncases: c"),
        ("c/main.cu", source),
        ("c/.golden", "1"),
        ("c/.env", "TOKEN=secret-value"),
    ]));
    project.matrix("build --bundle ../b").exits(0);
    project.matrix("run --bundle ../b").exits(0).shows(&[("c", "passed")]);
    let unpacked = zstd::decode_all(std::fs::File::open(project.outside("b")).unwrap()).unwrap();
    assert!(!String::from_utf8_lossy(&unpacked).contains("secret-value"));
}
