//! Compares cached builds with plain nvcc builds, and both with the results recorded in tests/corpus.
//!
//! Each case is built on one toolkit, or on all five if `MATRIX_TEST_ALL_TOOLKITS` is set.

use crate::support::*;
use cuda_matrix::binary;
use cuda_matrix::report::Results;
use itertools::Itertools;
use std::collections::BTreeMap;

const TOOLKITS: [&str; 5] = ["12.0", "12.4", "12.8", "13.0", "13.2"];

/// The `exclude` rules that restrict each case to the toolkit that it is paired with.
fn one_toolkit_each<'a>(cases: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let cases = cases.filter(|_| std::env::var_os("MATRIX_TEST_ALL_TOOLKITS").is_none());
    cases.map(|(case, toolkit)| format!("{{ case: {case:?}, cuda: '!={toolkit}' }}, ")).collect()
}

/// The instructions and relocations of an object file. For a linked program it is only the size of each function,
/// because the addresses in its code depend on the length of the names that nvcc generates.
fn host_code(program: &[u8]) -> Vec<u8> {
    use object::{Object, ObjectSection, ObjectSymbol};
    static GENERATED_NAME: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        regex::Regex::new(r"\d*(_GLOBAL__N_|_INTERNAL_|__cudaRegisterLinkedBinary|_GLOBAL__sub_I|__sti__).*").unwrap()
    });
    let Ok(file) = object::File::parse(program) else { return Vec::new() };
    if file.kind() == object::ObjectKind::Relocatable {
        let mut lines = Vec::new();
        for section in file.sections().filter(|section| section.kind() == object::SectionKind::Text) {
            lines.push(hex::encode(section.data().unwrap()));
            for (offset, relocation) in section.relocations() {
                let object::RelocationTarget::Symbol(index) = relocation.target() else { continue };
                let symbol = file.symbol_by_index(index).unwrap().name().unwrap();
                lines.push(format!("{offset} {} {}", GENERATED_NAME.replace(symbol, ""), relocation.addend()));
            }
        }
        return lines.join("\n").into_bytes();
    }
    let functions = file.symbols().filter(|symbol| symbol.kind() == object::SymbolKind::Text && symbol.is_definition());
    let lines =
        functions.map(|symbol| format!("{} {}", GENERATED_NAME.replace(symbol.name().unwrap(), ""), symbol.size()));
    lines.sorted().join("\n").into_bytes()
}

/// The host and device code of each program in a bundle, without the IDs that nvcc derives from paths and process IDs.
fn code_in_bundle(project: &Project, bundle: &str) -> BTreeMap<String, Vec<Vec<u8>>> {
    let mut archive =
        tar::Archive::new(zstd::Decoder::new(std::fs::File::open(project.root.join(bundle)).unwrap()).unwrap());
    let folder = project.outside(bundle);
    archive.unpack(&folder).unwrap();
    let manifest: serde_json::Value =
        serde_json::from_slice(&std::fs::read(folder.join("manifest.json")).unwrap()).unwrap();
    let generated_name = regex::Regex::new(r"(?m)_[0-9a-f]{8}_\d+_\w+|tmpxft_\w+|^\.b8 \d+.*\n").unwrap();
    let code_of = |digest: &str| {
        let bytes = std::fs::read(folder.join(digest)).unwrap();
        let piece = |content: &[u8]| match object::File::parse(content) {
            Ok(cubin) => {
                use object::{Object, ObjectSection};
                cubin
                    .sections()
                    .filter(|section| section.name().unwrap().starts_with(".text."))
                    .flat_map(|section| section.data().unwrap().to_vec())
                    .collect()
            }
            Err(_) => generated_name.replace_all(&String::from_utf8_lossy(content), "").as_bytes().to_vec(),
        };
        let fatbins = binary::fatbins(&bytes).unwrap_or_default();
        let images: Vec<_> =
            fatbins.iter().flat_map(|fatbin| &fatbin.images).map(|image| piece(&image.content().unwrap())).collect();
        if images.is_empty() { vec![piece(&bytes)] } else { [images, vec![host_code(&bytes)]].concat() }
    };
    let mut programs = BTreeMap::new();
    for cell in manifest["cells"].as_array().unwrap() {
        let outputs = cell["artifact"]["outputs"].as_object().into_iter().flatten();
        let outputs = outputs.filter(|(_, node)| node["file"].is_object());
        // Leave out the scripts and links that `matrix` adds to a project's cell.
        for (path, node) in
            outputs.filter(|(path, _)| !path.contains('/') || path.starts_with("source/") && path.ends_with(".o"))
        {
            programs
                .insert(format!("{} {path}", cell["meta"]["key"]), code_of(node["file"]["digest"].as_str().unwrap()));
        }
    }
    programs
}

/// Checks that builds with and without the cache agree, and returns the results of the cached one.
fn build_with_and_without_cache(project: &Project, compare_code: bool) -> Results {
    let build = |name: &str, how: &str| {
        let bundle = if compare_code { format!("--for-gpu sm_50 --bundle {name}.bundle") } else { String::new() };
        project.matrix(&format!("build {bundle} --out {name} {how}")).results()
    };
    let (shared, plain) = (build("shared", ""), build("plain", "--no-cache"));
    assert_eq!((shared.cells.len(), shared.reasons_to_distrust()), (plain.cells.len(), plain.reasons_to_distrust()));
    assert!(shared.cells.iter().all(|cell| cell.outcome.to_string() != "error"));
    assert!(shared.toolkits.iter().all(|toolkit| toolkit.unavailable.is_none()));
    // A message names nvcc's temporary file, whose name differs between the two.
    let temporary = regex::Regex::new(r"\S*\.(ptx|cudafe1\.cpp)").unwrap();
    for (shared, plain) in shared.cells.iter().zip(&plain.cells) {
        let [left, right] = [shared, plain].map(|cell| {
            let error = cell.error.as_ref().map(|error| temporary.replace_all(error, "").into_owned());
            (cell.id(), cell.outcome, cell.stage, error, cell.diagnosis.clone().map(|found| found.id))
        });
        assert_eq!(left, right);
    }
    if compare_code {
        let (shared, plain) = (code_in_bundle(project, "shared.bundle"), code_in_bundle(project, "plain.bundle"));
        assert!(shared.len() > 10 && shared.len() == plain.len());
        let differing: Vec<_> = shared.keys().filter(|path| shared[*path] != plain[*path]).collect();
        assert!(differing.is_empty(), "the code differs: {differing:?}");
    }
    shared
}

#[test]
fn half_of_the_stock_cases_build_as_expected_and_the_same_with_and_without_the_cache() {
    check_stock_cases(2);
}

#[test]
#[ignore = "it takes minutes"]
fn all_stock_cases_build_as_expected_and_the_same_with_and_without_the_cache() {
    check_stock_cases(1);
}

/// Checks one of every `step` cases.
fn check_stock_cases(step: usize) {
    let project = Project::copy_of("cases");
    project.sh(&format!("cp -r '{}'/* .", repository("kernels").display()));
    // Leave out the cases that link large libraries, except those that are expected to fail.
    project.sh("rm -r cublas cublas-handle cufft* curand cusparse cusolver");
    project.sh(&format!("ls -d */ | awk '(NR - 1) % {step}' | xargs -r -d '\\n' rm -r"));
    let folders = project.sh("ls -d */ | tr -d /");
    // The mirror of conda-forge may lack a library for some toolkits, so those cases are built with every toolkit.
    let rotated = folders.lines().filter(|name| !name.starts_with("cublas") && !name.contains("nvrtc"));
    let others = one_toolkit_each(rotated.zip(TOOLKITS.into_iter().cycle()));
    let exclude = format!("exclude: [{others}{{ arch: compute_80, cuda: '<12.8' }}, {{ case: cublas-*, code: ptx }}]");
    project.write("matrix.yaml", &format!("toolkits: {TOOLKITS:?}\narchs: [sm_90, compute_80]\ncases: '*'\n{exclude}"));
    let results = build_with_and_without_cache(&project, true);
    assert_inspect_agrees_with_cuobjdump(&project.outside("shared.bundle"), 30 / step);
    assert_eq!(
        results.cells.iter().filter(|cell| !cell.expected).map(|cell| cell.id()).collect::<Vec<_>>(),
        Vec::<String>::new()
    );
}

#[test]
fn host_objects_have_the_same_instructions_with_and_without_the_cache() {
    let project = Project::copy_of("cases");
    let build = "nvcc -c -O3 vector-add/main.cu -o a.o; nvcc -c -Xcompiler -ffunction-sections managed-memory/main.cu -o b.o; nvcc -dc -O1 graphs/main.cu -o c.o";
    let case = format!("{{ name: objects, commands: {{ build: '{build}', run: 'true' }} }}");
    project.write("matrix.yaml", &format!("toolkits: [12.4, 13.0]\narchs: [sm_80, sm_90]\ncases: {case}"));
    build_with_and_without_cache(&project, true);
}

#[test]
fn a_third_of_the_reported_failures_stop_at_the_measured_stage_with_the_right_cause() {
    check_reported_failures(3);
}

#[test]
#[ignore = "it takes minutes"]
fn all_reported_failures_stop_at_the_measured_stage_with_the_right_cause() {
    check_reported_failures(1);
}

/// Checks one of every `step` failures that come from a public report.
fn check_reported_failures(step: usize) {
    let project = Project::copy_of("tests/corpus");
    let mut truths = BTreeMap::new();
    for folder in
        std::fs::read_dir(&project.root).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir())
    {
        let truth: serde_json::Value =
            serde_json::from_slice(&std::fs::read(folder.join("truth.json")).unwrap()).unwrap();
        let case = serde_json::json!({ "sources": truth["sources"], "archs": truth["arch"], "flags": truth["flags"], "libs": truth["libs"], "rdc": truth["rdc"] });
        std::fs::write(folder.join("case.yaml"), case.to_string()).unwrap();
        truths.extend(
            truth["report"].is_string().then(|| (folder.file_name().unwrap().to_str().unwrap().to_owned(), truth)),
        );
    }
    let truths: BTreeMap<_, _> = truths.into_iter().step_by(step).collect();
    let failing = truths.iter().enumerate().filter_map(|(index, (case, truth))| {
        let mut rotated = TOOLKITS.into_iter().cycle().skip(index).take(TOOLKITS.len());
        Some((case.as_str(), rotated.find(|toolkit| truth["results"][toolkit]["stage"] != "ok")?))
    });
    let (cases, others) = (truths.keys().collect_vec(), one_toolkit_each(failing));
    project.write("matrix.yaml", &format!("toolkits: {TOOLKITS:?}\ncases: {cases:?}\nexclude: [{others}]"));
    // The corpus holds plain nvcc's results, so the quicker test does not build without the cache.
    let results =
        if step == 1 { build_with_and_without_cache(&project, false) } else { project.matrix("build").results() };
    assert!(results.cells.len() >= truths.len());
    for cell in results.cells {
        let (truth, id) = (&truths[&cell.case], cell.id());
        // The corpus was measured with GCC 14 on 12.8. `matrix` chooses GCC 13 there, which avoids this failure.
        if id.starts_with("new-gcc-with-cpp11/12.8/") {
            assert_eq!(cell.stage, None);
            continue;
        }
        let measured = &truth["results"][&cell.toolkit];
        assert_eq!(
            cell.stage.map_or("ok".into(), |stage| stage.to_string()),
            measured["stage"].as_str().unwrap(),
            "{id}"
        );
        if cell.stage.is_some() && measured["other_diagnosis"].is_null() {
            let said =
                cell.diagnosis.map(|found| format!("{} {}", found.cause, found.fix).to_lowercase()).unwrap_or_default();
            assert!(
                truth["keywords"].as_array().unwrap().iter().any(|word| said.contains(word.as_str().unwrap())),
                "{id}: {said}"
            );
        }
    }
}

/// Checks that `inspect` and cuobjdump find the same targets in each program that `code_in_bundle` has unpacked.
fn assert_inspect_agrees_with_cuobjdump(programs: &std::path::Path, more_than: usize) {
    // The cuobjdump of 13.2 refuses the machine code of 12.0.
    let yaml = "toolkits: { tools: { conda: [cuda-version=13.0, cuda-nvcc, cuda-cuobjdump] } }\ncases: a.cu";
    let tools = Project::new(&[("matrix.yaml", yaml), ("a.cu", HELLO)]);
    let cuobjdump = tools.matrix("shell a -- sh -c 'readlink -f $(command -v cuobjdump)'").exits(0).stdout;
    let listed = regex::Regex::new(r"(?m)\.sm_(\w+)\.(cubin|ptx)$").unwrap();
    let mut compared = 0;
    for path in std::fs::read_dir(programs).unwrap().map(|entry| entry.unwrap().path()) {
        let Ok(contents) = binary::inspect::Contents::of(&std::fs::read(&path).unwrap()) else { continue };
        let each = contents.modules.iter().flat_map(|(module, count)| module.0.repeat(*count));
        let ours = each.map(|code| code.target.to_string()).sorted().collect_vec();
        // If a program has only relocatable PTX, cuobjdump lists it only with `-all`.
        let list = |more: &str| {
            tools.sh(&format!("{} -lelf -lptx {more} '{}' 2>&1 || true", cuobjdump.trim(), path.display()))
        };
        let theirs = Some(list("")).filter(|text| listed.is_match(text)).unwrap_or_else(|| list("-all"));
        // cuobjdump can't list code for architectures that its own release has dropped.
        if theirs.contains("has been removed") {
            continue;
        }
        let name =
            |found: regex::Captures| format!("{}_{}", if &found[2] == "ptx" { "compute" } else { "sm" }, &found[1]);
        assert_eq!(ours, listed.captures_iter(&theirs).map(name).sorted().collect_vec(), "{}", path.display());
        compared += usize::from(!ours.is_empty());
    }
    assert!(compared > more_than);
}
