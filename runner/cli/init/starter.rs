//! A first matrix.yaml for the project in a folder.

use crate::build;
use crate::config::build_file::{self, BuildFile, BuildTool, regex_matches};
use crate::config::{DEFAULT_ARCHS, DEFAULT_TOOLKITS};
use crate::files::{self, read_lossy};
use crate::plan::SourceScan;
use crate::record::Missing;
use anyhow::{Result, bail};
use itertools::Itertools;
use regex::Regex;
use std::path::{Path, PathBuf};

/// The text as a YAML scalar, quoted if necessary. A JSON string is valid YAML.
fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '-')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-./=+".contains(c));
    if is_plain && text != "null" { text.to_owned() } else { serde_json::Value::from(text).to_string() }
}

fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    format!("[{}]", items.into_iter().map(|item| scalar(item.as_ref())).join(", "))
}

/// PyPI's builds of PyTorch, each with the toolkits that it suits.
const TORCH_BUILDS: [(&str, &str); 3] = [("<12.6", "2.6"), (">=12.6, <13", "2.10"), (">=13", "2.11")];
const MAX_DEPTH: usize = 4;

/// A generated matrix.yaml.
pub struct Starter {
    pub text: String,
    /// The build files that no case uses.
    pub unused: Vec<String>,
}

pub fn matrix_yaml(root: &Path) -> Result<Starter> {
    // The topmost folders that have a build of their own.
    let (mut projects, mut unused) = (Vec::<BuildFile>::new(), Vec::new());
    let walk = ignore::WalkBuilder::new(root).max_depth(Some(MAX_DEPTH)).sort_by_file_path(Path::cmp).build().flatten();
    for folder in walk.map(ignore::DirEntry::into_path).filter(|path| path.is_dir()) {
        if projects.iter().any(|project| project.path.parent().is_some_and(|above| folder.starts_with(above))) {
            continue;
        }
        let mut found = BuildFile::all_in(&folder);
        // A top-level build file may leave CUDA to the files that it includes. In a subfolder, one that does not
        // mention CUDA may only build the documentation.
        let includes_others =
            |file: &BuildFile| matches!(file.tool, BuildTool::CMake | BuildTool::Meson | BuildTool::Make);
        let is_usable = |file: &BuildFile| {
            file.tool != BuildTool::Other && (file.mentions_cuda() || (folder == root && includes_others(file)))
        };
        if found.first().is_some_and(is_usable) {
            let chosen = found.remove(0);
            found.retain(|file| file.tool != chosen.tool);
            projects.push(chosen);
        }
        found.retain(|file| folder == root || file.mentions_cuda());
        unused.extend(found.iter().map(|file| files::path_string(file.path.strip_prefix(root).unwrap_or(&file.path))));
    }
    let cases = if projects.is_empty() {
        cases_from_sources(root)?
    } else {
        projects.iter().map(|file| project_case(root, file)).collect()
    };
    // Without a GPU, PyTorch cannot choose an architecture, so Python projects do not get `project`.
    let has_own_archs = projects.iter().any(|file| file.tool != BuildTool::Python);
    let archs = has_own_archs.then_some("project").into_iter().chain(DEFAULT_ARCHS).join(", ");
    let quick_archs = if has_own_archs { "project, sm_90" } else { "sm_90" };
    let meaning = if has_own_archs { "project is the build's own choice" } else { "also native, oldest, newest" };
    let ([oldest, .., newest], toolkits) = (DEFAULT_TOOLKITS, DEFAULT_TOOLKITS.join(", "));
    let text = format!(
        "# `matrix run` builds each case for each toolkit and architecture, and runs it if there is a GPU.\n\
         toolkits: [{toolkits}]  # downloaded when needed; add `latest` for the newest release, or a range such as \">=12.4\"\n\
         archs: [{archs}]  # sm_ is machine code and compute_ is PTX; {meaning}\n\
         # link: [shared, static]\n\
         # compilers: [gcc-11, clang-18]\n\
         profiles:  # chosen with --profile; the pipelines of `matrix init --ci` use these two\n  \
           quick: {{ toolkits: [{oldest}, {newest}], archs: [{quick_archs}] }}\n  \
           nightly: {{ toolkits: [{toolkits}, latest] }}\n\
         cases:\n{cases}"
    );
    Ok(Starter { text, unused })
}

fn project_case(root: &Path, file: &BuildFile) -> String {
    let folder = file.path.parent().unwrap_or(root);
    let inside = files::path_string(folder.strip_prefix(root).unwrap_or(folder));
    let heading = match inside.as_str() {
        "" => scalar(&root.file_name().map_or("project".into(), |name| name.to_string_lossy())),
        _ => format!("{}\n    path: {}", scalar(&inside.replace('/', "-")), scalar(&inside)),
    };
    let lines = match file.tool {
        BuildTool::CMake => cmake_lines(folder),
        BuildTool::Meson => vec!["meson: { source: ., options: [] }  # its tests are run".into()],
        BuildTool::Python => python_lines(folder),
        _ => {
            let (build, run) = file.commands();
            vec![
                "commands:  # run in a private copy, where `nvcc` builds for the cell's architecture".into(),
                format!("  build: {build}"),
                run.map_or(
                    "  # run: ./my-test  # passes if it exits with 0; without this, cells are built and not run".into(),
                    |run| format!("  run: {run}"),
                ),
            ]
        }
    };
    format!("  - name: {heading}\n{}", lines.iter().map(|line| format!("    {line}\n")).join(""))
}

fn cmake_lines(folder: &Path) -> Vec<String> {
    let switches = cmake_switches(&read_lossy(&folder.join("CMakeLists.txt")));
    let options = list(switches.iter().map(|name| format!("-D{name}=ON")));
    let mut lines = vec![format!("cmake: {{ source: ., options: {options} }}  # its CTest tests are run")];
    let packages = required_packages(folder, &switches, MAX_DEPTH);
    if !packages.is_empty() {
        lines.push(format!("packages: {}  # from conda-forge", list(packages)));
    }
    lines
}

/// The options that turn a project's tests and CUDA code on.
fn cmake_switches(text: &str) -> Vec<String> {
    let switch = Regex::new(r"(?i)\boption\s*\(\s*(\w*(?:TESTS?|TESTING|CUDA))\s").unwrap();
    let names = switch.captures_iter(text).map(|found| found[1].to_owned());
    names.filter(|name| !regex_matches(r"(?i)(^|_)(DISABLE|SKIP|NO|WITHOUT)_", name)).unique().collect()
}

/// The known packages that a CMake project requires when these options are on. It follows `add_subdirectory` up to
/// `depth` levels.
fn required_packages(folder: &Path, switches: &[String], depth: usize) -> Vec<&'static str> {
    let command = Regex::new(r"(?m)^\s*(\w+)\s*\(([^)]*)").unwrap();
    // For each enclosing `if`, whether it is known to hold.
    let mut conditions = Vec::new();
    let mut packages = Vec::new();
    for found in command.captures_iter(&read_lossy(&folder.join("CMakeLists.txt"))) {
        let words = found[2].split_whitespace().collect_vec();
        let is_reached = !conditions.contains(&false);
        match (found[1].to_lowercase().as_str(), &words[..]) {
            ("if", _) => conditions.push(switches.contains(&words.join(" "))),
            ("else" | "elseif", _) => {
                conditions.pop();
                conditions.push(false);
            }
            ("endif", _) => {
                conditions.pop();
            }
            ("find_package", [name, rest @ ..]) if is_reached && rest.contains(&"REQUIRED") => {
                packages.extend(build::package_providing(&Missing::Package(name.to_string())));
            }
            ("add_subdirectory", [inner, ..]) if is_reached && depth > 0 => {
                packages.extend(required_packages(&folder.join(inner), switches, depth - 1));
            }
            _ => {}
        }
    }
    packages.into_iter().unique().collect()
}

fn python_lines(folder: &Path) -> Vec<String> {
    let test = if build_file::has_python_tests(folder) { ", test: pytest" } else { "" };
    let mut lines = vec![format!("python: {{ source: .{test} }}")];
    if ["setup.py", "pyproject.toml"].iter().any(|name| regex_matches(r"\btorch\b", &read_lossy(&folder.join(name)))) {
        lines.push("overrides:  # a build of PyTorch that suits each toolkit".into());
        lines.extend(
            TORCH_BUILDS
                .map(|(cuda, torch)| format!("  - {{ when: {{ cuda: \"{cuda}\" }}, pip: [\"torch=={torch}.*\"] }}")),
        );
    }
    lines
}

/// For each quoted `#include` that is not beside these sources, the folder to search, if exactly one file in the
/// project matches.
fn include_folders<'a>(
    sources: &'a [PathBuf],
    text: &'a str,
    all_files: &'a [PathBuf],
) -> impl Iterator<Item = PathBuf> + 'a {
    let names =
        text.lines().filter(|line| line.trim_start().starts_with("#include")).filter_map(|line| line.split('"').nth(1));
    let elsewhere = names.filter(|name| !sources.iter().any(|source| source.with_file_name(name).exists()));
    elsewhere.filter_map(|name| {
        let header = all_files.iter().filter(|path| path.ends_with(name)).exactly_one().ok()?;
        header.ancestors().nth(Path::new(name).components().count()).map(Path::to_owned)
    })
}

fn cases_from_sources(root: &Path) -> Result<String> {
    let walk = ignore::WalkBuilder::new(root).sort_by_file_path(Path::cmp).build().flatten();
    let all_files = walk.map(ignore::DirEntry::into_path).collect_vec();
    let sources = all_files
        .iter()
        .filter(|path| path.extension().is_some_and(|ending| ending == "cu" || ending == "cpp"))
        .cloned()
        .collect_vec();
    if !sources.iter().any(|path| path.extension().is_some_and(|ending| ending == "cu")) {
        bail!(
            "there is no CMakeLists.txt, Makefile or other build file, and no .cu file here\nhint: `matrix init --stock` writes the stock cases"
        );
    }
    let is_included =
        |path: &PathBuf, texts: &str| texts.contains(&format!("{}\"", path.file_name().unwrap_or_default().display()));
    let includes = sources
        .iter()
        .map(|path| read_lossy(path).lines().filter(|line| line.contains("#include")).join("\n"))
        .join("\n");
    let units = sources.iter().filter(|path| !is_included(path, &includes));
    let (programs, other_files): (Vec<&PathBuf>, Vec<_>) =
        units.partition(|path| regex_matches(r"\bmain\s*\(", &read_lossy(path)));
    // Files without `main` belong to the programs, or else are only compiled.
    let (main_files, other_files) =
        if programs.is_empty() { (other_files, Vec::new()) } else { (programs, other_files) };
    let relative = |path: &Path| match path.strip_prefix(root) {
        Ok(inside) if inside.as_os_str().is_empty() => ".".to_owned(),
        inside => files::path_string(inside.unwrap_or(path)),
    };
    let flags = ["include", "inc", "src"]
        .into_iter()
        .filter(|folder| root.join(folder).is_dir())
        .map(|folder| format!("-I{folder}"))
        .collect_vec();
    let mut cases = String::new();
    for main_file in &main_files {
        let is_unique = main_files.iter().filter(|other| other.file_stem() == main_file.file_stem()).count() == 1;
        let name = if is_unique {
            files::path_string(main_file.file_stem().unwrap_or_default().as_ref())
        } else {
            relative(&main_file.with_extension("")).replace('/', "-")
        };
        let belongs_to_case = |file: &&&PathBuf| {
            file.parent() == main_file.parent() || !main_files.iter().any(|other| other.parent() == file.parent())
        };
        let own = std::iter::once(main_file)
            .chain(other_files.iter().filter(belongs_to_case))
            .map(|path| path.to_path_buf())
            .collect_vec();
        let text: String = own.iter().map(|path| read_lossy(path)).collect();
        let found = include_folders(&own, &text, &all_files).map(|folder| format!("-I{}", relative(&folder)));
        let mut flags = flags.iter().cloned().chain(found).unique().collect_vec();
        let libs = SourceScan::of_files(root, own.clone(), &flags).library_names();
        if regex_matches(r"\]\s*(__host__\s+)?__device__", &text) {
            flags.push("--extended-lambda".into());
        }
        if regex_matches(r#"#\s*include\s*[<"]omp\.h"#, &text) {
            flags.push("-Xcompiler=-fopenmp".into());
        }
        if own.len() == 1 && flags.is_empty() && libs.is_empty() && is_unique {
            cases += &format!("  - {}\n", scalar(&relative(main_file)));
            continue;
        }
        cases +=
            &format!("  - name: {}\n    sources: {}\n", scalar(&name), list(own.iter().map(|path| relative(path))));
        if !flags.is_empty() {
            cases += &format!("    flags: {}\n", list(&flags));
        }
        if !libs.is_empty() {
            cases += &format!("    libs: {}\n", list(&libs));
        }
        if own.len() > 1 {
            cases += "    rdc: true  # in case device code calls across these files\n";
        }
    }
    Ok(cases)
}
