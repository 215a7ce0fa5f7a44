//! `matrix inspect`, `matrix range`, and the reports on a build's device code.

use crate::support::*;
use cuda_matrix::binary::inspect::Contents;
use serde_json::Value;
use std::io::Write;

fn write_wheel(project: &Project, name: &str, files: &[&str]) {
    let mut wheel = zip::ZipWriter::new(std::fs::File::create(project.root.join(name)).unwrap());
    let options = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Deflated);
    for file in files {
        wheel.start_file(*file, options).unwrap();
        wheel.write_all(&std::fs::read(project.root.join(file)).unwrap()).unwrap();
    }
    wheel.finish().unwrap();
}

fn runs_on(report: &Value, arch: &str) -> String {
    let gpu = report["gpus"].as_array().unwrap().iter().find(|gpu| gpu["arch"] == arch).unwrap();
    format!("{} {}", gpu["runs"].as_str().unwrap(), gpu["oldest_driver"].as_str().unwrap_or("-"))
}

/// Builds a.o and app for sm_80 with PTX. both.so, both.a and both.whl also hold b.o, which is only for sm_90a.
fn project_with_binaries(version: &str) -> Project {
    let project = Project::with_shared_cache(&[("a.cu", HELLO), ("b.cu", "__global__ void other(int *p) { *p = 2; }")]);
    let build = "nvcc -Xcompiler -fPIC -Xfatbin -compress-all -gencode arch=compute_80,code=[sm_80,compute_80] -c a.cu; \
                 nvcc -Xcompiler -fPIC -gencode arch=compute_90a,code=sm_90a -c b.cu; nvcc a.o -o app; nvcc -shared a.o b.o -o both.so; ar rc both.a a.o b.o";
    project.matrix(&format!("shell a/{version}/sm_80 -- sh -ec '{build}'")).exits(0);
    write_wheel(&project, "both.whl", &["both.so", "a.cu"]);
    project
}

#[test]
fn a_file_of_any_kind_runs_on_a_gpu_only_if_all_its_modules_do() {
    // 12.4 compresses device code with LZ4, and 13.0 with zstd.
    for (version, native, jit) in
        [("12.4", "native 525.60.13", "jit 550.54.14"), ("13.0", "native 580.65.06", "jit 580.65.06")]
    {
        let project = project_with_binaries(version);
        let inspect = |file: &str| {
            serde_json::from_str::<Value>(&project.matrix(&format!("inspect {file} --json")).exits(0).stdout).unwrap()
        };
        for report in ["a.o", "app"].map(inspect) {
            assert_eq!(["sm_75", "sm_86", "sm_90"].map(|arch| runs_on(&report, arch)), ["no -", native, jit]);
            assert_eq!(report["cuda"], serde_json::json!([version]));
        }
        for report in ["both.so", "both.a", "both.whl"].map(inspect) {
            assert_eq!(["sm_86", "sm_90", "sm_100"].map(|arch| runs_on(&report, arch)), ["no -", jit, "no -"]);
        }
    }
}

#[test]
fn require_fails_for_a_gpu_that_only_some_modules_run_on() {
    let project = project_with_binaries("13.0");
    project.matrix("inspect app --require sm_80,sm_120").exits(0).says("libc.so.6");
    project.matrix("inspect both.so --require sm_80").exits(1).says("partly");
}

#[test]
fn a_file_that_is_not_a_binary_is_refused() {
    Project::with_shared_cache(&[("a.cu", HELLO)]).matrix("inspect a.cu").exits(2).says("a.cu");
}

#[test]
fn a_damaged_binary_never_causes_a_panic() {
    let project = project_with_binaries("13.0");
    let mut random = 0x5eed_u64;
    let mut below = |limit: usize| {
        random = next_random(random);
        (random >> 33) as usize % limit
    };
    let mut refused = 0;
    for (file, rounds) in [("a.o", 20_000), ("both.a", 5000), ("both.whl", 30)] {
        let whole = std::fs::read(project.root.join(file)).unwrap();
        let fatbin = memchr::memmem::find(&whole, &cuda_matrix::binary::fatbin::MAGIC).unwrap_or(0);
        for round in 0..rounds {
            let mut bytes = whole[..if round % 10 == 0 { below(whole.len()) + 1 } else { whole.len() }].to_vec();
            for _ in 0..=below(4) {
                let at = if round % 2 == 0 { below(bytes.len()) } else { (fatbin + below(160)) % bytes.len() };
                bytes[at] = [0, 0xff, below(256) as u8][below(3)];
            }
            refused += usize::from(Contents::of(&bytes).is_err());
        }
    }
    assert!(refused > 1000);
}

#[test]
fn ptx_that_no_gpu_can_load_gets_a_note() {
    let project = Project::copy_of("cases");
    let ran = project
        .matrix("run shared-memory-256k vector-add --cuda 12.8 --arch compute_80")
        .exits(0)
        .shows(&[("shared-memory-256k", "built")]);
    assert!(ran.cell("shared-memory-256k").notes[0].contains("static-shared-too-large"));
    let clean = ran.cell("vector-add");
    assert!(clean.notes.is_empty() && clean.predicted.unwrap().jit.contains(&cuda_matrix::cuda::Capability(120)));
}

#[test]
fn a_kernel_that_grows_shows_in_the_diff() {
    let source = "__global__ void k(int *p) { __shared__ int s[N]; volatile int own[N]; own[*p] = s[*p] = 1; __syncthreads(); *p = s[p[1]] + own[p[2]]; }";
    let project = Project::with_shared_cache(&[("a.cu", source)]);
    let used =
        project.matrix("run a.cu --cuda 12.8 --arch sm_80 --out old -- -DN=16").exits(0).cell("a").resources.remove(0);
    assert_eq!((used.kernel.as_str(), used.shared, used.stack), ("k(int*)", 64, 64));
    project.matrix("run a.cu --cuda 12.8 --arch sm_80 --out new -- -DN=32").exits(0);
    project.matrix("diff old new").exits(0).says("shared bytes 64 → 128");
}

#[test]
fn range_reports_only_the_versions_tried_and_prints_rules_that_match_a_run() {
    let project = Project::copy_of("tests/corpus/static-shared-too-large");
    let asked = "--cuda 12.0,12.4,12.8 --arch sm_80";
    let ran = project
        .matrix(&format!("range main.cu {asked}"))
        .exits(0)
        .says("Builds (not run) on CUDA 12.4. Fails on CUDA 12.0, 12.8.");
    project.write("case.yaml", ran.stdout.split_once("For case.yaml:").unwrap().1);
    project.matrix(&format!("run . {asked}")).exits(0);
}

#[test]
fn output_that_differs_from_the_other_cells_fails_verification() {
    let yaml = "toolkits: 12.4\narchs: sm_90\nvariants: { a: { flags: -DX=1.0 }, b: { flags: -DX=1.0001 }, fast: { flags: -DX=1.5 } }\n\
                cases: { path: a.cu, compare: { tolerance: 1e-3 } }";
    let project = Project::with_shared_cache(&[
        ("matrix.yaml", yaml),
        ("a.cu", "#include <cstdio>\nint main() { printf(\"x=%g\\n\", X); }"),
    ]);
    let ran = crate::fake_gpu::with_fake_driver(project)
        .matrix("run")
        .exits(1)
        .says("variant b to fast: 1 became 1.5")
        .says("2 passed");
    assert!(ran.stdout.contains("verify"));
}
