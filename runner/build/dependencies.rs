//! Distinguishes a missing dependency from a mistake in the case.

use super::Job;
use crate::config::Source;
use crate::cuda::Stage;
use crate::diagnose;
use crate::files;
use crate::plan::{CULIBOS_PACKAGE, Library};
use crate::record::{BuildRecord, CompilerCall, Missing};
use itertools::Itertools;
use std::path::Path;

const MAX_SEARCHED_BYTES: u64 = 1 << 20;

/// Explains why the toolkit lacks a CUDA library that the build did not find. Returns None if that is the case's
/// mistake.
fn missing_cuda_library(job: &Job, name: &str) -> Option<String> {
    let library = Library::with_exact_name(name)?;
    let is_static = name.contains("_static");
    let toolkit = &job.toolkit;
    if let Source::Conda(_) = toolkit.spec.source {
        let needed = library.packages.iter().chain(library.static_packages.iter().filter(|_| is_static));
        let count = if is_static { 1 + library.packages.len() } else { 1 };
        let package = needed.take(count).find(|package| !toolkit.has_package(package))?;
        if job.requested_packages.contains(*package) {
            return Some(format!("conda-forge has no {package} for CUDA {}", toolkit.version));
        }
        let stem = library.stems[0];
        return Some(format!(
            "{package} was not installed, because the case does not appear to use it; add `libs: [{stem}]`"
        ));
    }
    let is_library_file = |file: &String| {
        library.stems.iter().any(|stem| file.starts_with(&format!("lib{stem}")))
            && (!is_static || file.contains("_static"))
    };
    // Small libraries are added and removed between releases. A missing one is an incompatibility that the matrix
    // should show.
    let is_separate = !library.static_packages.is_empty() || ["cudnn", "nccl"].contains(&library.stems[0]);
    let is_absent = is_separate && !toolkit.probe().ok()?.libraries.iter().any(is_library_file);
    if !is_absent {
        return None;
    }
    let kind = if is_static { "static " } else { "" };
    Some(format!("this toolkit has no {kind}{} library", library.stems[0]))
}

/// The static CUDA libraries need libculibos.a without naming it, so its absence shows as undefined symbols.
fn lacks_culibos(job: &Job, call: &CompilerCall) -> bool {
    let needs_culibos = call.not_found.contains(&Missing::Library("culibos".into()))
        || call.errors.iter().any(|error| error.message.contains("undefined reference to `culibos"));
    let is_conda = matches!(job.toolkit.spec.source, Source::Conda(_));
    needs_culibos
        && is_conda
        && job.requested_packages.contains(CULIBOS_PACKAGE)
        && !job.toolkit.has_package(CULIBOS_PACKAGE)
}

/// The conda-forge package that provides the missing item, if it is known.
pub fn package_providing(missing: &Missing) -> Option<&'static str> {
    let rows = include_str!("packages.tsv").lines().filter(|line| !line.starts_with('#'));
    let mut rows = rows.filter_map(|line| line.split('\t').collect_tuple());
    let provides_it = |(_, headers, libraries, packages, programs): &(&str, &str, &str, &str, &str)| match missing {
        Missing::Header(name) => headers.split_whitespace().any(|start| name.starts_with(start)),
        Missing::Library(name) => libraries.split_whitespace().contains(name.as_str()),
        Missing::Package(name) => packages.split_whitespace().contains(name.to_lowercase().as_str()),
        Missing::Program(name) => programs.split_whitespace().contains(name.as_str()),
        Missing::PythonModule(_) => false,
    };
    rows.find(provides_it).map(|(package, ..)| package)
}

/// Whether the header or library is in the system's folders, which conda-forge's compiler does not search.
fn is_hidden_by_sysroot(job: &Job, missing: &Missing) -> bool {
    let file = match missing {
        Missing::Header(name) => format!("/usr/include/{name}"),
        Missing::Library(name) => format!("/usr/lib/x86_64-linux-gnu/lib{name}.so"),
        _ => return false,
    };
    has_sysroot(job) && !job.toolkit.is_container() && Path::new(&file).exists()
}

fn has_sysroot(job: &Job) -> bool {
    job.compiler.path.as_ref().is_some_and(|path| path.contains("-conda-linux-gnu-"))
}

/// The first file and line in the case's folder that contain the text, such as `Makefile:3`.
fn find_in_case(job: &Job, text: &str) -> Option<String> {
    let folder = &job.cell.case.folder;
    let is_small =
        |entry: &ignore::DirEntry| entry.metadata().is_ok_and(|file| file.is_file() && file.len() < MAX_SEARCHED_BYTES);
    ignore::Walk::new(folder).flatten().filter(is_small).find_map(|entry| {
        let line = files::read_lossy(entry.path()).lines().position(|line| line.contains(text))?;
        Some(format!("{}:{}", entry.path().strip_prefix(folder).ok()?.display(), line + 1))
    })
}

/// The project's git submodules that are not checked out.
fn empty_submodules(job: &Job) -> Vec<String> {
    let top = files::git_root(&job.cell.case.folder).unwrap_or(&job.cell.case.folder);
    let gitmodules = files::read_lossy(&top.join(".gitmodules"));
    let paths = gitmodules.lines().filter_map(|line| line.trim().strip_prefix("path")?.trim().strip_prefix('='));
    let is_empty = |path: &&str| top.join(path).read_dir().into_iter().flatten().next().is_none();
    paths.map(str::trim).filter(is_empty).map(String::from).collect()
}

fn submodule_advice(path: &str) -> String {
    format!("the submodule {path} is not checked out; run `git submodule update --init --recursive`")
}

fn explain(job: &Job, missing: &Missing) -> Option<String> {
    let (Missing::Header(name)
    | Missing::Library(name)
    | Missing::Package(name)
    | Missing::Program(name)
    | Missing::PythonModule(name)) = missing;
    if matches!(missing, Missing::Header(_) | Missing::Library(_)) && Library::with_exact_name(name).is_some() {
        return missing_cuda_library(job, name);
    }
    let listed = &job.options.dependencies.packages;
    let package = package_providing(missing);
    if let Some(package) = package.filter(|package| !listed.iter().any(|spec| spec.starts_with(package))) {
        return Some(format!(
            "{name} was not found; add `packages: [{}]`",
            listed.iter().map(String::as_str).chain([package]).join(", ")
        ));
    }
    if is_hidden_by_sysroot(job, missing) {
        return Some(format!(
            "conda-forge's compiler does not see the system's {name}; add its package to `packages`, or give the toolkit `ccbin: g++`"
        ));
    }
    let is_part_of_toolkit =
        ["cuda", "cccl", "thrust", "cub", "openmp"].iter().any(|part| name.to_lowercase().contains(part));
    match missing {
        // A missing part of the toolkit may be exactly the incompatibility that the matrix should show.
        Missing::Header(_) | Missing::Package(_) if is_part_of_toolkit => None,
        Missing::Header(_) => {
            let commands = job.compiler_log.snapshot();
            let is_named = |path: &&String| commands.text().contains(path.rsplit('/').next().unwrap_or(path));
            empty_submodules(job).iter().find(is_named).map(|path| submodule_advice(path))
        }
        Missing::Library(_) => None,
        Missing::Package(_) if listed.is_empty() => {
            Some(format!("{name} was not found; add its conda-forge package to `packages`"))
        }
        Missing::Package(_) => Some(format!(
            "`packages` has no {name} that suits the build; add its package or another version, or use the system's with `ccbin: g++`"
        )),
        Missing::Program(_) if let Some(install) = name.strip_suffix("/bin/nvcc") => {
            let location = find_in_case(job, install).unwrap_or("the build".into());
            Some(format!(
                "{location} hard-codes {install}, which is not the cell's toolkit; use `nvcc` or $(CUDA_HOME) there"
            ))
        }
        Missing::Program(_) => {
            Some(format!("the program {name} was not found; put it on your PATH, or add its package to `packages`"))
        }
        Missing::PythonModule(_) => {
            Some(format!("the Python module {name} was not found; add its package to `pip`, as in `pip: [{name}]`"))
        }
    }
}

fn stopped_before_compiling(job: &Job, output: &str) -> Option<String> {
    if let Some(line) = diagnose::failed_download(output) {
        return Some(format!("the build could not download a dependency: {}", crate::text::brief(line)));
    }
    if let Some(path) = empty_submodules(job).iter().find(|path| output.contains(*path)) {
        return Some(submodule_advice(path));
    }
    let request = diagnose::unset_option(output)?;
    Some(format!(
        "the build needs a setting, in the case's `options` or `commands`: {}",
        crate::text::brief(request.trim())
    ))
}

/// Describes what the cell lacks, if that explains every failure of its build.
pub fn explain_missing(job: &Job, record: &BuildRecord, output: &str) -> Option<String> {
    if let Some(line) = output.lines().find(|line| line.contains("Read-only file system")) {
        let line = crate::text::brief(line);
        return Some(format!(
            "the build writes outside its private copy, so it must name its own files by relative paths: {line}"
        ));
    }
    if record.failed_calls().next().is_none()
        && let Some(reason) = stopped_before_compiling(job, output)
    {
        return Some(reason);
    }
    let all_failures = |predicate: &dyn Fn(&CompilerCall) -> bool| {
        record.failed_calls().next().is_some() && record.failed_calls().all(predicate)
    };
    if all_failures(&|call| lacks_culibos(job, call)) {
        return Some(format!("conda-forge has no {CULIBOS_PACKAGE} for CUDA {}", job.toolkit.version));
    }
    let has_empty_architecture = |text: &str| ["'compute_'", "'sm_'"].iter().any(|name| text.contains(name));
    let lacks_architecture =
        |call: &CompilerCall| call.errors.iter().any(|error| has_empty_architecture(&error.message));
    if job.arch.is_none() && has_empty_architecture(output) && record.failed_calls().all(lacks_architecture) {
        return Some(
            "the build has no architecture of its own; set its variable for that in the case's `options` or `commands`"
                .into(),
        );
    }
    let needs_newer_glibc = |call: &CompilerCall| call.errors.iter().any(|error| error.message.contains("@GLIBC_"));
    if has_sysroot(job) && all_failures(&needs_newer_glibc) {
        return Some("it links a library that needs a newer glibc than conda-forge's compiler has; give the toolkit `ccbin: g++`".into());
    }
    let is_configuring = record.failure.is_some_and(|failure| failure.stage == Stage::Configure);
    let mut failures = record.failed_calls().map(|call| call.not_found.clone()).collect_vec();
    if failures.is_empty() || is_configuring {
        failures = vec![diagnose::not_found(output)];
    }
    let reason_for = |not_found: &Vec<Missing>| not_found.iter().find_map(|missing| explain(job, missing));
    let reasons: Vec<String> = failures.iter().map(reason_for).collect::<Option<_>>()?;
    Some(reasons.into_iter().unique().join("; "))
}
