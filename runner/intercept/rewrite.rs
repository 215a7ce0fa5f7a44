//! Applies a cell's settings to one nvcc command of a project's build.

use super::CompilerSetup;
use crate::cache::Env;
use crate::cuda::nvcc::{Arg, Args, Kind, Phase};
use crate::files::cell_layout;
use std::path::Path;

/// Replaces an options file with its content if the file has an option that the cell may override.
fn inline_options_files(args: Args, working: &Path) -> Args {
    let inline = |arg: Arg| {
        if arg.kind != Kind::OptionsFile {
            return vec![arg];
        }
        let read = |name: &str| shlex::split(&fs_err::read_to_string(working.join(name)).ok()?);
        let words: Option<Vec<Vec<String>>> = arg.values().map(read).collect();
        let inner = Args::parse(words.unwrap_or_default().concat());
        let may_be_overridden =
            |arg: &Arg| !matches!(arg.kind, Kind::IncludePath | Kind::Library | Kind::LibraryPath | Kind::Other);
        if inner.0.iter().any(may_be_overridden) { inner.0 } else { vec![arg] }
    };
    Args(args.0.into_iter().flat_map(inline).collect())
}

/// Whether a `-ccbin` value leads to the cell's own scripts.
fn is_cell_script(setup: &CompilerSetup, ccbin: &str, env: &Env, working: &Path) -> bool {
    let found = which::which_in(ccbin, env.get("PATH"), working).unwrap_or_else(|_| ccbin.into());
    let scripts = setup.root.join(cell_layout::CUDA_BIN);
    found.starts_with(&scripts) || found.canonicalize().is_ok_and(|real| real.starts_with(&scripts))
}

pub fn apply(setup: &CompilerSetup, words: &[String], env: &mut Env, working: &Path) -> Args {
    let mut args = Args::parse(words);
    if !args.has(Kind::Input) && !args.has(Kind::OptionsFile) {
        return args;
    }
    let mut take = |name: &str| env.remove(name).and_then(|flags| shlex::split(&flags)).unwrap_or_default();
    args.prepend(take("NVCC_PREPEND_FLAGS"));
    args.append(take("NVCC_APPEND_FLAGS"));
    let mut args = inline_options_files(args, working);

    let overrides = &setup.overrides;
    let flags = Args::parse(&overrides.flags);
    args = args.without(|arg| matches!(arg.kind, Kind::Optimize | Kind::Standard) && flags.has(arg.kind));
    // CMake has also been given the cell's flags, but a project may replace them with its own.
    let missing_flags: Vec<Arg> =
        flags.0.into_iter().filter(|flag| !args.0.iter().any(|arg| arg.words == flag.words)).collect();
    args.0.extend(missing_flags);
    if matches!(args.phase(), Phase::Link | Phase::DeviceLink) {
        args.append(&overrides.link_flags);
        if !args.has(Kind::Runtime)
            && let Some(link) = overrides.link
        {
            args.prepend(["-cudart", link.into()]);
        }
    }

    // A host compiler that is not installed here is ignored, because that failure would say nothing about the toolkit.
    let is_installed =
        |ccbin: &&str| working.join(ccbin).is_dir() || which::which_in(ccbin, env.get("PATH"), working).is_ok();
    let named = args.value(Kind::HostCompiler).filter(is_installed);
    let names_script = named.is_some_and(|ccbin| is_cell_script(setup, ccbin, env, working));
    // CMake links with the host compiler that `nvcc -v` shows. That must be the cell's script, so that those links are
    // intercepted.
    let is_verbose = args.0.iter().any(|arg| arg.name() == "-v");
    if named.is_none() || (names_script && !is_verbose) || (overrides.replaces_host_compiler && !names_script) {
        args = args.without(|arg| arg.kind == Kind::HostCompiler);
        if let Some(ccbin) = &overrides.host_compiler {
            args.prepend(["-ccbin", ccbin]);
        }
    }
    let keeps_arch = overrides.keeps_own_arch && args.has(Kind::Architecture);
    if !keeps_arch && let Some(arch) = &overrides.arch {
        args = args.for_arch(arch);
    }
    match &overrides.retarget {
        Some(gpus) => args.retargeted(gpus),
        None => args,
    }
}

/// Makes conda-forge's compiler link with the C and C++ libraries of its own environment.
pub fn prefer_conda_c_library(setup: &CompilerSetup, args: &mut Args) {
    let Some(prefix) = setup.cxx.strip_suffix("/bin/x86_64-conda-linux-gnu-g++") else { return };
    if args.value(Kind::HostCompiler).is_some_and(|named| named != setup.cxx) {
        return;
    }
    // Packages such as NCCL need the environment's libstdc++, which is newer than the copy in GCC's own folder.
    let links_library = args.has(Kind::Library) || args.all(Kind::Input).any(|input| input.value.contains(".so"));
    if args.phase() == Phase::Link && links_library {
        args.append([format!("-L{prefix}/lib")]);
    }
    // A project's `-L/usr/lib64` would mix the system's libraries into the link.
    let has_system_libc = |folder: &str| Path::new(folder).join("libc.so").exists() && !folder.starts_with(prefix);
    let first = args.0.iter().position(|arg| arg.kind == Kind::LibraryPath && arg.values().any(has_system_libc));
    if let Some(first) = first {
        let conda_folders = ["x86_64-conda-linux-gnu/sysroot/usr/lib64", "x86_64-conda-linux-gnu/sysroot/lib64", "lib"];
        args.0.splice(first..first, Args::parse(conda_folders.map(|folder| format!("-L{prefix}/{folder}"))).0);
    }
}
