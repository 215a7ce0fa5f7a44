//! Configuring a CMake project for a cell, and reading back what it made of that.

use super::home::c_compiler;
use crate::build::Job;
use crate::cuda::Link;
use crate::files;
use crate::toolkit::shell_line;
use anyhow::Result;
use regex::Regex;
use std::path::{Path, PathBuf};

pub fn tree(job: &Job) -> PathBuf {
    job.folder.join("build")
}

/// CMake links with the host compiler, which knows nothing of nvcc's ways to pass options on.
fn for_host_link(flags: &[String]) -> Vec<String> {
    let translate = |words: &[String]| {
        let joined = words.join("=");
        let (option, value) = joined.split_once('=').unwrap_or_default();
        let values = value.split([',', ' ']).filter(|value| !value.is_empty());
        match option {
            "-Xcompiler" | "--compiler-options" => values.map(String::from).collect(),
            "-Xlinker" | "--linker-options" => values.map(|value| format!("-Wl,{value}")).collect(),
            _ => words.to_vec(),
        }
    };
    crate::plan::flags::options(flags).flat_map(translate).collect()
}

pub fn configure(
    job: &Job,
    source: &Path,
    options: &[String],
    ninja: &Path,
    launcher: Option<&Path>,
) -> Result<Vec<String>> {
    let nvcc = &job.toolkit.probe()?.nvcc;
    let root = Path::new(nvcc).ancestors().nth(2).map(files::text);
    let cxx = job.compiler.path.as_deref();
    let linker_flags = shell_line(for_host_link(&job.options.link_flags));
    let settings = [
        ("CMAKE_MAKE_PROGRAM", Some(files::text(ninja))),
        ("CMAKE_CUDA_COMPILER", Some(nvcc.clone())),
        ("CMAKE_CUDA_HOST_COMPILER", cxx.map(String::from)),
        ("CMAKE_CXX_COMPILER", cxx.map(String::from)),
        ("CMAKE_C_COMPILER", cxx.map(c_compiler)),
        ("CMAKE_CUDA_ARCHITECTURES", Some(job.arch.cmake())),
        (
            "CMAKE_CUDA_RUNTIME_LIBRARY",
            job.cell.link.map(|link| if link == Link::Shared { "Shared" } else { "Static" }.into()),
        ),
        ("CMAKE_CUDA_FLAGS", Some(shell_line(&job.options.flags)).filter(|flags| !flags.is_empty())),
        ("CMAKE_EXE_LINKER_FLAGS", Some(linker_flags).filter(|flags| !flags.is_empty())),
        ("CMAKE_CUDA_SEPARABLE_COMPILATION", job.cell.case.file.rdc.then(|| "ON".into())),
        ("CMAKE_CUDA_COMPILER_LAUNCHER", launcher.map(files::text)),
        ("CUDAToolkit_ROOT", root),
        // The older FindCUDA knows no architectures, so it is given the wrapper that adds them.
        ("CUDA_TOOLKIT_ROOT_DIR", Some(files::text(&super::home::folder(job)))),
        ("CUDA_USE_STATIC_CUDA_RUNTIME", (job.cell.link == Some(Link::Shared)).then(|| "OFF".into())),
    ];
    let source =
        source.strip_prefix(&job.cell.case.folder).map_or(source.to_owned(), |inside| Path::new(".").join(inside));
    let start =
        ["cmake", "--no-warn-unused-cli", "-G", "Ninja", "-S", &files::text(&source), "-B", &files::text(&tree(job))]
            .map(String::from);
    let settings = settings.into_iter().filter_map(|(name, value)| Some(format!("-D{name}={}", value?)));
    Ok(start.into_iter().chain(settings).chain(options.iter().cloned()).collect())
}

/// Says so if the project settled on another toolkit than the cell's.
pub fn other_toolkit(job: &Job) -> Option<String> {
    let compilers = files::matching(&tree(job), "CMakeFiles/*/CMakeCUDACompiler.cmake").ok()?;
    let text: String =
        compilers.iter().chain([&tree(job).join("CMakeCache.txt")]).map(|file| files::read_lossy(file)).collect();
    let setting =
        Regex::new(r#"(?m)^(?:set\(CMAKE_CUDA_COMPILER "|(?:CUDAToolkit|CUDA)_NVCC_EXECUTABLE:\w+=)(/[^"\n]+)"#)
            .ok()?;
    let real = |path: &str| {
        Path::new(path)
            .canonicalize()
            .ok()
            .filter(|_| job.toolkit.shares(Path::new(path)))
            .unwrap_or_else(|| path.into())
    };
    let own = real(&job.toolkit.probe().ok()?.nvcc);
    // An image has one toolkit under several names, and what was built is checked as well.
    let is_other = |path: &String| {
        job.toolkit.shares(Path::new(path)) && real(path) != own && !Path::new(path).starts_with(&job.folder)
    };
    setting.captures_iter(&text).map(|found| found[1].to_owned()).find(is_other)
}
