//! A first matrix.yaml for the project in a folder.

use crate::config::{DEFAULT_ARCHS, DEFAULT_TOOLKITS};
use crate::files::{self, read_lossy};
use crate::plan::SourceScan;
use anyhow::{Result, bail};
use itertools::Itertools;
use regex::Regex;
use std::path::{Path, PathBuf};

/// A value as YAML must be given it. JSON's quoting is YAML's too.
fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '-')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-./=+".contains(c));
    if is_plain && text != "null" { text.to_owned() } else { serde_json::Value::from(text).to_string() }
}

fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    format!("[{}]", items.into_iter().map(|item| scalar(item.as_ref())).join(", "))
}

fn has(pattern: &str, text: &str) -> bool {
    Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(text))
}

pub fn matrix_yaml(root: &Path) -> Result<String> {
    // The topmost folders that have a build of their own.
    let walk = ignore::WalkBuilder::new(root).max_depth(Some(3)).sort_by_file_path(Path::cmp).build().flatten();
    let mut projects =
        walk.filter_map(|entry| Some((project_case(root, entry.path())?, entry.into_path()))).collect_vec();
    projects.dedup_by(|inner, outer| inner.1.starts_with(&outer.1));
    let cases =
        if projects.is_empty() { loose_cases(root)? } else { projects.into_iter().map(|(case, _)| case).collect() };
    Ok(format!(
        "# `matrix run` builds each case for each toolkit and architecture, and runs it if there is a GPU.\n\
         toolkits: [{}]  # fetched from conda-forge; also \">=12.4\" or latest\n\
         archs: [{}]  # sm_ is machine code and compute_ is PTX; also native, oldest, newest\n\
         # link: [shared, static]\n\
         # compilers: [gcc-11, clang-18]\n\
         cases:\n{cases}",
        DEFAULT_TOOLKITS.join(", "),
        DEFAULT_ARCHS.join(", "),
    ))
}

fn project_case(root: &Path, folder: &Path) -> Option<String> {
    let inside = files::text(folder.strip_prefix(root).ok()?);
    let heading = match inside.as_str() {
        "" => scalar(&root.file_name().map_or("project".into(), |name| name.to_string_lossy())),
        _ => format!("{}\n    path: {}", scalar(&inside.replace('/', "-")), scalar(&inside)),
    };
    let makefile =
        ["GNUmakefile", "makefile", "Makefile"].iter().map(|file| folder.join(file)).find(|path| path.is_file());
    let is_cmake = folder.join("CMakeLists.txt").is_file();
    // Below the top, a build may be that of the documentation.
    let is_about_cuda = |file: &Path| inside.is_empty() || has(r"(?i)cuda|nvcc|\.cu\b", &read_lossy(file));
    if is_cmake && is_about_cuda(&folder.join("CMakeLists.txt")) {
        return Some(cmake_case(folder, &heading));
    }
    makefile.filter(|file| is_about_cuda(file)).map(|file| make_case(&file, &heading))
}

fn cmake_case(root: &Path, name: &str) -> String {
    let text = read_lossy(&root.join("CMakeLists.txt"));
    let switch = Regex::new(r"(?i)\boption\s*\(\s*(\w*(?:TESTS?|TESTING|CUDA))\s").unwrap();
    let switches = switch
        .captures_iter(&text)
        .map(|found| found[1].to_owned())
        .filter(|name| !has(r"(?i)(^|_)(DISABLE|SKIP|NO|WITHOUT)_", name));
    let options = list(switches.map(|name| format!("-D{name}=ON")));
    format!("  - name: {name}\n    cmake: {{ source: ., options: {options} }}  # its CTest tests are run\n")
}

fn make_case(makefile: &Path, name: &str) -> String {
    let text = read_lossy(makefile);
    // A variable on make's command line outranks the Makefile's own.
    let settings = ["NVCC", "CUDA_HOME", "CUDA_PATH", "GENCODE", "GENCODE_FLAGS"]
        .into_iter()
        .filter(|variable| has(&format!(r"(?m)(^|eval)\s*{variable}\s*[:+]?="), &text));
    let make: String = std::iter::once("make".to_owned())
        .chain(settings.map(|variable| format!(" {variable}=\"${}\"", variable.trim_end_matches("_FLAGS"))))
        .collect();
    let target =
        ["check", "test", "tests", "run"].into_iter().find(|target| has(&format!(r"(?m)^{target}\s*:"), &text));
    let run = target.map_or("# run: ./my-test  # without this, cells are built and not run".into(), |target| {
        format!("run: {make} {target}")
    });
    format!(
        "  - name: {name}\n    commands:  # run in a private copy, where `nvcc` builds for the cell's architecture\n      build: {make}\n      {run}\n"
    )
}

fn loose_cases(root: &Path) -> Result<String> {
    let files =
        ignore::WalkBuilder::new(root).sort_by_file_path(Path::cmp).build().flatten().map(ignore::DirEntry::into_path);
    let sources =
        files.filter(|path| path.extension().is_some_and(|ending| ending == "cu" || ending == "cpp")).collect_vec();
    if !sources.iter().any(|path| path.extension().is_some_and(|ending| ending == "cu")) {
        bail!(
            "there is no CMakeLists.txt, Makefile or .cu file here\nhint: `matrix init --stock` writes the stock cases"
        );
    }
    let is_included =
        |path: &PathBuf, texts: &str| texts.contains(&format!("{}\"", path.file_name().unwrap_or_default().display()));
    let includes = sources
        .iter()
        .map(|path| read_lossy(path).lines().filter(|line| line.contains("#include")).join("\n"))
        .join("\n");
    let units = sources.iter().filter(|path| !is_included(path, &includes));
    let (programs, parts): (Vec<&PathBuf>, Vec<_>) = units.partition(|path| has(r"\bmain\s*\(", &read_lossy(path)));
    // Files without `main` belong to the programs, or else are only compiled.
    let (heads, parts) = if programs.is_empty() { (parts, Vec::new()) } else { (programs, parts) };
    let relative = |path: &Path| files::text(path.strip_prefix(root).unwrap_or(path));
    let flags = ["include", "inc", "src"]
        .into_iter()
        .filter(|folder| root.join(folder).is_dir())
        .map(|folder| format!("-I{folder}"))
        .collect_vec();
    let mut cases = String::new();
    for head in &heads {
        let is_unique = heads.iter().filter(|other| other.file_stem() == head.file_stem()).count() == 1;
        let name = if is_unique {
            files::text(head.file_stem().unwrap_or_default().as_ref())
        } else {
            relative(&head.with_extension("")).replace('/', "-")
        };
        let is_its = |part: &&&PathBuf| {
            part.parent() == head.parent() || !heads.iter().any(|other| other.parent() == part.parent())
        };
        let own = std::iter::once(head).chain(parts.iter().filter(is_its)).map(|path| path.to_path_buf()).collect_vec();
        let libs = SourceScan::of_files(root, own.clone(), &flags).library_names();
        let mut flags = flags.clone();
        let text: String = own.iter().map(|path| read_lossy(path)).collect();
        flags.extend(has(r"\]\s*(__host__\s+)?__device__", &text).then(|| "--extended-lambda".into()));
        if own.len() == 1 && flags.is_empty() && libs.is_empty() && is_unique {
            cases += &format!("  - {}\n", scalar(&relative(head)));
            continue;
        }
        cases +=
            &format!("  - name: {}\n    sources: {}\n", scalar(&name), list(own.iter().map(|path| relative(path))));
        let more = [
            (!flags.is_empty()).then(|| format!("flags: {}", list(&flags))),
            (!libs.is_empty()).then(|| format!("libs: {}", list(&libs))),
            (own.len() > 1).then(|| "rdc: true  # in case device code calls across these files".into()),
        ];
        cases.extend(more.into_iter().flatten().map(|line| format!("    {line}\n")));
    }
    Ok(cases)
}
