//! The diagnosis of real logs: tests/corpus holds failing programs with what nvcc said about them.

use cuda_matrix::{
    cuda::{Arch, Capability, Stage, Version},
    diagnose::{Catalogue, Diagnosis, Entry, Evidence, first_error, source_location},
};
use serde::Deserialize;
use std::{collections::BTreeMap, fs, path::Path};

#[derive(Deserialize)]
struct Truth {
    arch: Arch,
    /// None for an ordinary programming mistake, which has no diagnosis.
    diagnosis: Option<String>,
    without_version: Option<String>,
    keywords: Vec<String>,
    results: BTreeMap<Version, Outcome>,
}

#[derive(Deserialize)]
struct Outcome {
    stage: String,
    first_error: Option<String>,
    other_diagnosis: Option<String>,
}

struct Failure {
    name: String,
    log: String,
    cuda: Version,
    arch: Arch,
    stage: Stage,
    first_error: String,
    without_version: Option<String>,
    diagnosis: Option<String>,
    keywords: Vec<String>,
}

impl Failure {
    fn is_explained_by(&self, found: Option<&Diagnosis>, knows_version: bool) -> bool {
        let Some(found) = found else { return self.diagnosis.is_none() };
        let text = format!("{} {}", found.cause, found.fix).to_lowercase();
        let wanted = self.without_version.as_ref().filter(|_| !knows_version).or(self.diagnosis.as_ref());
        wanted == Some(&found.id) && self.keywords.iter().any(|keyword| text.contains(keyword))
    }
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn corpus() -> Vec<Failure> {
    let mut failures = Vec::new();
    for folder in fs::read_dir(root().join("tests/corpus")).unwrap().map(|entry| entry.unwrap().path()) {
        let Ok(json) = fs::read_to_string(folder.join("truth.json")) else { continue };
        let truth: Truth = serde_json::from_str(&json).unwrap();
        for (cuda, outcome) in truth.results.into_iter().filter(|(_, outcome)| outcome.stage != "ok") {
            let (diagnosis, keywords) = match &outcome.other_diagnosis {
                Some(id) => (Some(id.clone()), vec![String::new()]),
                None => (truth.diagnosis.clone(), truth.keywords.clone()),
            };
            failures.push(Failure {
                name: format!("{} on {cuda}", folder.file_name().unwrap().display()),
                log: fs::read_to_string(folder.join(format!("{cuda}.log"))).unwrap(),
                cuda,
                arch: truth.arch.clone(),
                stage: outcome.stage.parse().unwrap(),
                first_error: outcome.first_error.unwrap(),
                diagnosis,
                without_version: truth.without_version.clone(),
                keywords,
            });
        }
    }
    assert!(failures.len() > 100);
    failures
}

fn assert_corpus_is_explained(knows_version: bool, diagnose: impl Fn(&Failure) -> Option<Diagnosis>) {
    let miss = |failure: &Failure| {
        let found = diagnose(failure);
        (!failure.is_explained_by(found.as_ref(), knows_version)).then(|| format!("{}: {found:?}", failure.name))
    };
    let mut misses: Vec<_> = corpus().iter().filter_map(miss).collect();
    misses.sort();
    assert!(misses.is_empty(), "{}", misses.join("\n"));
}

fn stock_catalogue() -> Catalogue {
    Catalogue::new(Vec::new())
}

fn explained_ids(log: &str) -> Vec<String> {
    stock_catalogue().explain(log).into_iter().map(|found| found.id).collect()
}

#[test]
fn the_corpus_is_diagnosed_with_its_context() {
    assert_corpus_is_explained(true, |Failure { log, cuda, arch, stage, .. }| {
        stock_catalogue().diagnose(&Evidence {
            log,
            cuda: Some(*cuda),
            arch: Some(arch),
            stage: Some(*stage),
            ..Evidence::default()
        })
    });
}

#[test]
fn the_corpus_is_explained_from_only_its_logs() {
    assert_corpus_is_explained(false, |failure| stock_catalogue().explain(&failure.log).into_iter().next());
}

#[test]
fn colours_line_ends_and_prefixes_do_not_change_a_diagnosis() {
    let prefixes =
        ["2025-03-01T10:00:00.1234567Z ", "#12 34.56 ", "  1>", "[build] ", "      ", "web-1  | ", "\x1b[31m"];
    for failure in corpus() {
        let plain = stock_catalogue().explain(&failure.log);
        for prefix in prefixes {
            let coloured = failure.log.replace("error", "\x1b[01;31m\x1b[Kerror\x1b[m\x1b[K");
            let log: String = coloured.lines().map(|line| format!("{prefix}{line}\r\n")).collect();
            assert_eq!(stock_catalogue().explain(&log), plain, "{} after {prefix:?}", failure.name);
        }
    }
}

#[test]
fn first_errors_agree_with_the_corpus() {
    for failure in corpus() {
        assert_eq!(first_error(&failure.log), Some(failure.first_error), "{}", failure.name);
    }
}

#[test]
fn temporary_file_names_are_masked_in_the_first_error() {
    let log = "$ nvcc -Werror error.cu\nptxas /tmp/tmpxft_00001a2b_00000000-6_a.ptx, line 3; error   : Bad\n";
    assert_eq!(first_error(log).unwrap(), "ptxas tmpxft_0000-6_a.ptx, line 3; error   : Bad");
    let log = "/tmp/ccA1b2C3.o:(.text+0x1): undefined reference to `f'";
    assert_eq!(first_error(log).unwrap(), "ccXXXXXX.o:(.text+0x1): undefined reference to `f'");
}

#[test]
fn a_command_line_is_never_the_first_error() {
    assert_eq!(first_error("$ ./app\nstarting\nlaunch: cudaErrorInvalidPtx\n").unwrap(), "launch: cudaErrorInvalidPtx");
    assert_eq!(first_error("$ ./fatal --error\n0 errors\n"), None);
}

#[test]
fn the_source_location_is_read_from_an_error() {
    let at = |file: &str, line| Some((file.to_owned(), line));
    assert_eq!(source_location("my dir/main.cu(12): error: x"), at("my dir/main.cu", 12));
    assert_eq!(source_location("/src/a.h:7:3: fatal error: x"), at("/src/a.h", 7));
    assert_eq!(source_location(r"C:\src\a.cu(4,2): error : x"), at(r"C:\src\a.cu", 4));
    assert_eq!(source_location("ptxas tmpxft_0000-6_a.ptx, line 3; error   : x"), None);
    assert_eq!(source_location("nvcc fatal   : x"), None);
}

#[test]
fn clean_logs_and_plain_mistakes_have_no_diagnosis() {
    for log in [
        "",
        "-- The CUDA compiler identification is NVIDIA 12.8.93\n[100%] Built target app\n100% tests passed",
        "nvcc warning : Support for offline compilation for architectures prior to '<compute/sm/lto>_75' will be removed",
        "ptxas info    : Used 32 registers, 49152 bytes smem\nnvlink warning : SM Arch ('sm_52') not found in 'a.o'",
        "a.cu(3): warning #177-D: variable \"e\" was never referenced\n  auto e = cudaErrorIllegalAddress;\n       ^",
        "a.cpp:3:8: warning: unused variable\n    3 |   auto e = cudaErrorInvalidPtx;\n      |        ^",
        "[       OK ] Errors.cudaErrorNoDevice (0 ms)",
        "-- Could NOT find CUDA (missing: CUDA_CUDART_LIBRARY)\n-- Configuring done",
        "a.cu(3): error: identifier \"surface\" is undefined",
        "a.cu(3): error: identifier \"texture\" is undefined",
        "a.cu(3): error: identifier \"cudaCheck\" is undefined",
        "a.cu(3): error: class \"Settings\" has no member \"clockRate\"",
        "a.cu(3): error: namespace \"thrust\" has no member \"srot\"",
        "a.cu:(.text+0x1): undefined reference to `cublasHelper(int)'",
        "a.cu:(.text+0x1): undefined reference to `cudaThreadSynchronizeAll'",
        "a.cu:(.text+0x1): undefined reference to `cudnnHelper(int)'",
        "a.cu:(.text+0x1): undefined reference to `cuInit(Settings&)'",
        "a.cu:1:10: fatal error: config.h: No such file or directory",
        "a.cu(3): error: expected a \";\"\na.cu(4): error: identifier \"half\" is undefined",
    ] {
        assert_eq!(stock_catalogue().explain(log), [], "{log}");
        assert_eq!(stock_catalogue().diagnose(&Evidence { log, ..Evidence::default() }), None, "{log}");
    }
}

#[test]
fn a_long_log_gives_each_cause_once() {
    let unit = "a.cu(1): error: texture is not a template\n1 error detected in the compilation of \"a.cu\".\n";
    let link = "b.o: undefined reference to `cufftPlan1d'\nb.o: undefined reference to `cuInit'\n";
    let log = format!("{}{link}", unit.repeat(1000));
    assert_eq!(explained_ids(&log), ["texture-references-removed", "library-not-linked"]);
    assert!(stock_catalogue().explain(&log)[1].fix.contains("-lcufft -lcuda"));
}

#[test]
fn a_compiler_error_is_found_inside_a_cmake_error() {
    let log = "CMake Error at CMakeDetermineCompilerId.cmake:751 (message):\n  \
        /usr/local/cuda/include/crt/host_config.h:132:2: error:\n  \
        #error -- unsupported GNU version! gcc versions later\n  than 12 are not supported!\n";
    assert!(stock_catalogue().explain(log)[0].fix.contains("g++-12"));
}

#[test]
fn each_form_of_log_gives_its_causes() {
    let wrapped = "CMake Error at Id.cmake:8 (message):\n  C:\\CUDA\\include\\crt/host_config.h(170): fatal error C1189: #error: -- \
                   unsupported\n  Microsoft Visual Studio version!\n\nCall Stack:";
    for (log, ids) in [
        (wrapped, &["host-compiler-too-new"][..]),
        ("ImportError: a.so: undefined symbol: _ZN2at4_ops5zeros4callEv", &["pytorch-abi-mismatch"]),
        ("/cuda/include/mma.h:9:2: error: #error Needs a thing.", &["error-directive"]),
        (
            "a: libcufft.so.11: cannot open shared object file\nb: no kernel image is available\nc: version `GLIBC_2.38' not found",
            &["shared-library-missing", "system-library-too-old"],
        ),
        (
            "a.cu(1): error: texture is not a template\na.cu(2): error: identifier \"__shfl\" is undefined",
            &["texture-references-removed", "warp-intrinsic-needs-sync"],
        ),
    ] {
        assert_eq!(explained_ids(log), ids, "{log}");
    }
}

#[test]
fn a_symbol_that_libcudart_lacks_means_that_the_runtime_is_too_old() {
    let old_runtime = "a: symbol lookup error: a: undefined symbol: cudaGraphAddNode, version libcudart.so.12";
    assert!(stock_catalogue().explain(old_runtime)[0].cause.contains("is older than"));
}

#[test]
fn a_flag_that_the_command_already_has_is_not_suggested() {
    let error = "a.cu(1): error: calling a constexpr __host__ function from a __global__ function is not allowed";
    assert_eq!(explained_ids(&format!("$ nvcc a.cu\n{error}")), ["needs-relaxed-constexpr"]);
    assert!(explained_ids(&format!("$ nvcc --expt-relaxed-constexpr a.cu\n{error}")).is_empty());
}

#[test]
fn an_error_in_a_gcc_header_suggests_an_older_gcc() {
    let log = "/usr/lib/gcc/x86_64-linux-gnu/12/include/amxtileintrin.h(4): error: identifier \"__builtin_ia32_a\" is undefined";
    let found = stock_catalogue().diagnose(&Evidence { log, cuda: "12.4".parse().ok(), ..Evidence::default() });
    assert!(found.unwrap().fix.contains("GCC 11 at most"));
}

fn diagnose_on_sm_90(stage: Stage, log: &str) -> Option<Diagnosis> {
    stock_catalogue().diagnose(&Evidence { log, stage: Some(stage), gpu: Some(Capability(90)), ..Evidence::default() })
}

#[test]
fn at_run_time_the_cause_is_reported_and_not_its_symptom() {
    let found = diagnose_on_sm_90(
        Stage::Load,
        "CUBLAS_STATUS_NOT_INITIALIZED\n[CUDA][E] No device code available for GPU ISA 90",
    );
    assert!(found.unwrap().fix.contains("code=sm_90"));
    let jit = "CUDA_ERROR_INVALID_PTX\n\
        ptxas error   : Entry function 'k' uses too much shared data (0x40000 bytes, 0x38c00 max)";
    assert_eq!(diagnose_on_sm_90(Stage::Load, jit).unwrap().id, "static-shared-too-large");
    assert_eq!(explained_ids(jit), ["static-shared-too-large"]);
}

#[test]
fn a_driver_error_that_the_program_handled_does_not_explain_wrong_output() {
    let handled = "[CUDA][E] Returning 2 (CUDA_ERROR_OUT_OF_MEMORY) from cuMemAlloc_v2\nwrong sum";
    assert_eq!(diagnose_on_sm_90(Stage::Verify, handled), None);
}

#[test]
fn nvrtcs_invalid_architecture_error_is_diagnosed_by_toolkit_version() {
    for (cuda, arch, id) in [("10.2", "compute_90", "arch-too-new"), ("13.0", "compute_70", "arch-too-old")] {
        let (log, arch) = ("nvrtc: error: invalid value for --gpu-architecture (-arch)", arch.parse().unwrap());
        let evidence = Evidence { log, cuda: cuda.parse().ok(), arch: Some(&arch), ..Evidence::default() };
        assert_eq!(stock_catalogue().diagnose(&evidence).unwrap().id, id);
    }
}

fn catalogue_with_own_cause() -> Catalogue {
    let yaml = "{ id: old-api, match: '(?<what>\\w+) is not a template', stage: compile, cuda: 12.8, \
        cause: 'Uses {{ what }}.', fix: Update the submodule. }";
    Catalogue::new(vec![serde_saphyr::from_str(yaml).unwrap()])
}

#[test]
fn a_projects_own_cause_takes_priority_where_it_applies() {
    let catalogue = catalogue_with_own_cause();
    let log = "a.cu(1): error: texture is not a template";
    let on =
        |cuda: &str| catalogue.diagnose(&Evidence { log, cuda: cuda.parse().ok(), ..Evidence::default() }).unwrap();
    assert_eq!(on("12.8").cause, "Uses texture.");
    assert_eq!(on("13.0").id, "texture-references-removed");
}

#[test]
fn a_projects_own_cause_can_be_looked_up_by_its_id() {
    let catalogue = catalogue_with_own_cause();
    assert!(catalogue.describe("old-api").unwrap().contains("Update the submodule."));
    assert_eq!(catalogue.describe("no-such-id"), None);
}

#[test]
fn invalid_entries_are_refused_when_parsed() {
    for (keys, message) in [
        ("match: '(', cause: a, fix: b", "unclosed group"),
        ("match: '.*', cause: a, fix: b", "every failure"),
        ("match: x, cause: '{{ a', fix: b", "syntax error"),
        ("match: x, cause: '{{ cdua }}', fix: b", "cdua"),
        ("match: x, cause: a, fix: b, stage: compiling", "compiling"),
        ("match: x, cause: a, fix: b, remedy: c", "remedy"),
    ] {
        let error = serde_saphyr::from_str::<Entry>(&format!("{{ id: x, {keys} }}")).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn the_schema_of_an_entry_lists_its_required_keys() {
    let schema = schemars::schema_for!(Entry);
    assert_eq!(schema.get("required").unwrap(), &serde_json::json!(["id", "match", "cause", "fix"]));
}

#[test]
fn the_page_of_causes_is_up_to_date() {
    let (path, page) = (root().join("docs/causes.md"), stock_catalogue().markdown());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, &page).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == page, "run `UPDATE_DOCS=1 cargo test --test diagnose`");
}
