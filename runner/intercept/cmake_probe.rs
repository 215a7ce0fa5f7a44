//! Shares CMake's compiler checks between cells and runs. They take most of the time of configuring a project.

use super::CompilerSetup;
use crate::cache::{Invocation, ProcessResult};
use crate::cuda::nvcc::{Args, Kind};
use crate::files::{self, cell_layout};
use anyhow::Result;
use regex::Regex;
use std::path::Path;

/// The fixed folder in which a check runs, relative to the cell's directory.
const FIXED_FOLDER: &str = ".matrix/try-compile";
/// Replaces the random name of a check's target, and has the same length.
const FIXED_TARGET: &str = "cmTC_00000";
/// CMake compiles these files to identify nvcc and to find its include and library folders. The results do not depend
/// on the architecture.
const IDENTIFYING_SOURCES: [&str; 2] = ["CMakeCUDACompilerId.cu", "CMakeCUDACompilerABI.cu"];

fn is_in_folder(invocation: &Invocation, start: &str) -> bool {
    let has_name = invocation.working.file_name().is_some_and(|name| name.to_string_lossy().starts_with(start));
    has_name && invocation.working.iter().any(|name| name == "CMakeFiles")
}

pub fn is_cmake_probe(invocation: &Invocation) -> bool {
    is_in_folder(invocation, "CompilerId") || is_in_folder(invocation, "TryCompile-")
}

pub fn run(setup: &CompilerSetup, invocation: &Invocation) -> Result<ProcessResult> {
    let identifies = |source: &str| IDENTIFYING_SOURCES.iter().any(|name| source.ends_with(name));
    if setup.overrides.arch.is_some() && invocation.args.sources().any(identifies) && !invocation.args.is_rdc() {
        let args = invocation.args.clone().without(|arg| arg.kind == Kind::Architecture);
        let result = run_with_real_host_compiler(setup, &Invocation { args, ..invocation.clone() })?;
        // The cell's flags may not suit nvcc's default architecture.
        if result.succeeded() {
            return Ok(result);
        }
    }
    run_with_real_host_compiler(setup, invocation)
}

/// Formats a host compiler's path as `nvcc -v` prints it.
fn as_nvcc_prints(compiler: &str) -> Option<String> {
    compiler.rsplit_once('/').map(|(folder, name)| format!("\"{folder}\"/{name}"))
}

/// A call whose host compiler is the cell's script cannot be cached, so this runs it with the real compiler. CMake must
/// find the script in the output, so the script's path is put back there.
fn run_with_real_host_compiler(setup: &CompilerSetup, invocation: &Invocation) -> Result<ProcessResult> {
    let script = files::path_string(&setup.root.join(cell_layout::CUDA_BIN).join("c++"));
    let names_script = invocation.args.value(Kind::HostCompiler) == Some(&script);
    if !names_script {
        return run_with_fixed_names(setup, invocation);
    }
    let (Some(printed_compiler), Some(printed_script)) = (as_nvcc_prints(&setup.cxx), as_nvcc_prints(&script)) else {
        return run_with_fixed_names(setup, invocation);
    };
    let mut args = invocation.args.clone().without(|arg| arg.kind == Kind::HostCompiler);
    args.prepend(["-ccbin", &setup.cxx]);
    let result = run_with_fixed_names(setup, &Invocation { args, ..invocation.clone() })?;
    Ok(ProcessResult { stderr: result.stderr.replace(&printed_compiler, &printed_script), ..result })
}

/// Copies the files that `to` does not have. `rename` is applied to their names, and to the content of dependency
/// files.
fn copy_missing(from: &Path, to: &Path, rename: impl Fn(&str) -> String) -> Result<()> {
    for entry in walkdir::WalkDir::new(from).into_iter().flatten() {
        let target = to.join(rename(&files::path_string(entry.relative_path())));
        if entry.file_type().is_dir() {
            fs_err::create_dir_all(target)?;
        } else if target.exists() {
            continue;
        } else if entry.path().extension().is_some_and(|extension| extension == "d") {
            fs_err::write(target, rename(&files::read_lossy(entry.path())))?;
        } else {
            fs_err::copy(entry.path(), target)?;
        }
    }
    Ok(())
}

/// `try_compile` gives its folder and its target random names. This runs the call in a copy with fixed ones.
fn run_with_fixed_names(setup: &CompilerSetup, invocation: &Invocation) -> Result<ProcessResult> {
    let (words, working) = (invocation.args.words(), &invocation.working);
    let line = words.join(" ");
    let Some(target) = Regex::new("cmTC_[0-9a-f]{5}")?.find(&line).map(|found| found.as_str()) else {
        return setup.run(invocation, is_in_folder(invocation, "CompilerId"));
    };
    // A response file would hold the random names too, and `..` would lead elsewhere from the copy.
    let is_response_file = |word: &String| word.starts_with('@') || (word.ends_with(".rsp") && word.contains("object"));
    if setup.cache.is_none() || words.iter().any(is_response_file) || line.contains(" ../") || line.contains("-I..") {
        return setup.run(invocation, false);
    }
    let copy = setup.root.join(FIXED_FOLDER);
    let (random_folder, fixed_folder) = (files::path_string(working), files::path_string(&copy));
    let to_fixed = |text: &str| text.replace(&random_folder, &fixed_folder).replace(target, FIXED_TARGET);
    let to_random = |text: &str| text.replace(&fixed_folder, &random_folder).replace(FIXED_TARGET, target);

    let lock = fs_err::File::create(copy.with_extension("lock"))?.into_file();
    lock.lock()?;
    let run = || {
        copy_missing(working, &copy, to_fixed)?;
        let args = Args::parse(words.iter().map(|word| to_fixed(word)));
        let result = setup.run(&Invocation { args, working: copy.clone(), ..invocation.clone() }, true)?;
        copy_missing(&copy, working, to_random)?;
        Ok(ProcessResult { stdout: to_random(&result.stdout), stderr: to_random(&result.stderr), ..result })
    };
    let result = run();
    files::discard(&copy);
    result
}
