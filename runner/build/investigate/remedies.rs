//! Trying likely changes to the failing command until one makes it build.

use super::experiment::Experiments;
use crate::cuda::nvcc::{Arg, Args, Kind};
use crate::record::{Finding, Remedy, RemedyOutcome, Tool};
use crate::{binary, diagnose, files};
use anyhow::Result;
use itertools::Itertools;
use regex::Regex;
use std::path::Path;

/// Patterns for the names of version macros, each with the header that defines them.
const VERSION_MACROS: [(&str, &str); 5] = [
    (r"CCCL_\w*VERSION", "cuda/std/version"),
    (r"CUB_\w*VERSION", "cub/version.cuh"),
    (r"THRUST_\w*VERSION", "thrust/version.h"),
    ("CUDA_VERSION", "cuda.h"),
    ("CUDART_VERSION", "cuda_runtime_api.h"),
];
const STANDARDS: [&str; 3] = ["-std=c++17", "-std=c++20", "-std=c++14"];
const LIKELY_FLAGS: [&str; 3] = ["--expt-relaxed-constexpr", "--extended-lambda", "-rdc=true"];
const LIKELY_LIBRARIES: [&str; 7] = ["pthread", "dl", "rt", "m", "stdc++fs", "gomp", "atomic"];
/// The headers that other headers most often stop including.
const LIKELY_HEADERS: [&str; 9] =
    ["cstdint", "cstdio", "cmath", "limits", "utility", "algorithm", "iostream", "cuda_fp16.h", "cuda_bf16.h"];

/// Finds an `#if` that tests a version macro before the header that defines it has been included.
pub async fn version_tested_early(experiments: &mut Experiments<'_>) -> Result<Option<Finding>> {
    let mut text = String::new();
    let files = experiments.call.args.sources().map(String::from).chain(experiments.error.file.clone());
    for file in files.unique().collect_vec() {
        text += &experiments.read(&file).await?;
    }
    for (pattern, header) in VERSION_MACROS {
        let test = Regex::new(&format!(r"(?m)^\s*#\s*(?:el)?if.*?\b({pattern})\b"))?;
        let Some(name) = test.captures(&text).map(|found| found[1].to_owned()) else { continue };
        let remedy = Remedy::adding(["-include", header]);
        if experiments.try_remedy(remedy.clone()).await? == RemedyOutcome::Builds {
            return Ok(Some(Finding::VersionTestedEarly { name, header: header.into(), remedy }));
        }
    }
    Ok(None)
}

/// Tries the command with this folder taken off the include path.
pub async fn try_without_folder(experiments: &mut Experiments<'_>, folder: &str) -> Result<()> {
    let names_it = |arg: &&Arg| Path::new(&experiments.job.log.with_aliases(&arg.value)) == Path::new(folder);
    let words =
        experiments.call.args.all(Kind::IncludePath).filter(names_it).flat_map(|arg| arg.words.clone()).collect_vec();
    if !words.is_empty() {
        experiments.try_remedy(Remedy::removing(words)).await?;
    }
    Ok(())
}

/// The toolkit's shared libraries that export this symbol, as `-l` names them.
fn libraries_exporting(experiments: &Experiments, symbol: &str) -> Vec<String> {
    let toolkit = &experiments.job.toolkit;
    let folders = toolkit
        .probe()
        .into_iter()
        .flat_map(|probe| &probe.library_folders)
        .filter(|folder| toolkit.is_shared_with_host(folder));
    let libraries = folders
        .flat_map(|folder| ["lib[cn]*.so", "stubs/lib*.so"].map(|pattern| files::matching(folder, pattern)))
        .flatten()
        .flatten();
    let exports = |library: &std::path::PathBuf| {
        binary::map(library).is_ok_and(|bytes| binary::exported_names(&bytes).iter().any(|name| name == symbol))
    };
    libraries
        .filter(exports)
        .filter_map(|library| Some(library.file_stem()?.to_str()?.strip_prefix("lib")?.to_owned()))
        .collect()
}

/// A remedy that removes each optional flag. Include folders and libraries stay, since without them a build only fails
/// earlier.
fn flags_to_drop(args: &Args) -> Vec<Remedy> {
    let kinds = [
        Kind::Other,
        Kind::Optimize,
        Kind::DebugInfo,
        Kind::CompilerOptions,
        Kind::LinkerOptions,
        Kind::LinkTimeOptimization,
        Kind::Rdc,
    ];
    // Without `-forward-unknown-to-host-compiler`, nvcc would reject the host compiler's flags that CMake gives it.
    let is_optional = |arg: &&Arg| kinds.contains(&arg.kind) && !arg.name().contains("forward-unknown");
    let (macros, others): (Vec<_>, Vec<_>) =
        args.0.iter().filter(is_optional).partition(|arg| arg.name().starts_with("-D"));
    others.into_iter().chain(macros).map(|arg| Remedy::removing(arg.words.clone())).collect()
}

/// A remedy for the host compiler of each other toolkit in the run, and for the machine's own. No compiler is
/// downloaded for an experiment.
async fn other_host_compilers(experiments: &Experiments<'_>) -> Vec<Remedy> {
    let job = experiments.job;
    if job.toolkit.is_container() || experiments.call.tool != Tool::Nvcc {
        return Vec::new();
    }
    let others = experiments.builder.toolkits.all().await.into_iter().filter(|other| !other.is_container());
    let compilers =
        others.map(|other| other.compiler.clone()).filter(|other| other.description != job.compiler.description);
    let paths = compilers.unique_by(|other| other.description.clone()).filter_map(|other| other.path);
    let system = job.compiler.path.is_some().then(|| "g++".to_owned());
    paths.chain(system).map(|path| Remedy::adding(["-ccbin".into(), path])).collect()
}

/// The first remedy with which the command succeeds.
pub async fn search(experiments: &mut Experiments<'_>) -> Result<Option<Remedy>> {
    let args = experiments.call.args.clone();
    let mut candidates = Vec::new();
    if args.sources().next().is_none() {
        if let Some(symbol) = diagnose::missing_symbol(&experiments.error.message) {
            let libraries =
                libraries_exporting(experiments, symbol).into_iter().chain(LIKELY_LIBRARIES.map(String::from));
            candidates.extend(libraries.map(|name| Remedy::adding([format!("-l{name}")])));
        }
        candidates.extend(flags_to_drop(&args));
    } else {
        let is_warning =
            ["-D:", "[-Werror", "treated as error"].iter().any(|sign| experiments.error.message.contains(sign));
        let is_werror = |remedy: &Remedy| is_warning && remedy.remove.concat().contains("Werror");
        let (first, flags): (Vec<_>, Vec<_>) = flags_to_drop(&args).into_iter().partition(is_werror);
        candidates.extend(first);
        candidates.extend(STANDARDS.map(|flag| Remedy::adding([flag])));
        candidates.extend(flags);
        if args.cuda_sources().next().is_some() {
            candidates.extend(LIKELY_FLAGS.map(|flag| Remedy::adding([flag])));
        }
        candidates.extend(other_host_compilers(experiments).await);
        let lacks_declaration = diagnose::missing_name(&experiments.call.output).is_some()
            || experiments.error.message.contains("incomplete type");
        if lacks_declaration {
            candidates.extend(LIKELY_HEADERS.map(|header| Remedy::adding(["-include", header])));
        }
    }
    let is_given = |remedy: &Remedy| !remedy.add.is_empty() && args.0.iter().any(|arg| arg.words == remedy.add);
    for remedy in candidates.into_iter().filter(|remedy| !is_given(remedy)) {
        if experiments.try_remedy(remedy.clone()).await? == RemedyOutcome::Builds {
            return Ok(Some(remedy));
        }
    }
    Ok(None)
}
