//! The toolkit as hand-written builds expect to find it: one folder with `bin`, `include` and `lib64`.

use crate::build::Job;
use crate::files;
use crate::plan::flags;
use crate::toolkit::{quote, shell_line};
use anyhow::Result;
use fs_err::os::unix::fs::symlink;
use itertools::Itertools;
use std::path::Path;

/// The C compiler that goes with a C++ compiler.
pub fn c_compiler(cxx: &str) -> String {
    let (folder, name) = cxx.split_at(cxx.rfind('/').map_or(0, |slash| slash + 1));
    format!("{folder}{}", name.replace("clang++", "clang").replace("g++", "gcc"))
}

pub fn folder(job: &Job) -> std::path::PathBuf {
    job.folder.join("cuda")
}

/// Lays it out, and gives the variables that go with it. Its `nvcc` adds whatever of the cell a command leaves open.
pub fn lay_out(job: &Job, launcher: Option<&Path>, tools: &[std::path::PathBuf]) -> Result<Vec<(String, String)>> {
    let probe = job.toolkit.probe()?;
    let home = folder(job);
    let bin = home.join("bin");
    fs_err::create_dir_all(&bin)?;
    symlink(&probe.include_folder, home.join("include"))?;
    for (name, folder) in ["lib", "lib64"].iter().cartesian_product(probe.library_folders.first()) {
        symlink(folder, home.join(name))?;
    }
    let compilers = job.compiler.path.iter().filter(|path| path.contains("++")).flat_map(|cxx| {
        let archiver =
            cxx.strip_suffix("-g++").filter(|_| cxx.contains("conda")).map(|prefix| ("ar", format!("{prefix}-ar")));
        [("g++", cxx.clone()), ("c++", cxx.clone()), ("gcc", c_compiler(cxx)), ("cc", c_compiler(cxx))]
            .into_iter()
            .chain(archiver)
    });
    let tools = tools.iter().filter_map(|tool| Some((tool.file_name()?.to_str()?, files::text(tool))));
    for (name, program) in compilers.chain(tools) {
        files::write_script(&bin.join(name), &format!("#!/bin/sh\nexec {} \"$@\"\n", quote(&program)))?;
    }

    let nvcc = job.nvcc()?;
    let drop_own = |single: &flags::Single| {
        format!("{}) next=drop; continue ;; {}*) continue ;;", single.apart.join("|"), single.attached.join("*|"))
    };
    let script = format!(
        r#"#!/bin/sh
arch= cudart= ccbin= links=1 next=
for arg; do
  shift
  case $next in
    keep) next=; set -- "$@" "$arg"; continue ;;
    drop) next=; continue ;;
  esac
  case $arg in
    {passing_on}) next=keep ;;
    {replaced}
    -arch*|--gpu-architecture*|-gencode*|--generate-code*) arch=1 ;;
    -cudart*|--cudart*) cudart=1 ;;
    -ccbin*|--compiler-bindir*) ccbin=1 ;;
    -c|--compile|-dc|--device-c|-dw|--device-w|-E|--preprocess|-M|-MM|--generate-dependencies|--generate-nonsystem-dependencies) links= ;;
    -ptx|--ptx|-cubin|--cubin|-fatbin|--fatbin|-optix-ir|--optix-ir|-cuda|--cuda|-lib|--lib) links= ;;
  esac
  set -- "$@" "$arg"
done
[ -n "$arch" ] || set -- {gencode} "$@"
[ -z "$links" ] || [ -n "$cudart" ] || set -- {cudart} "$@"
[ -z "$links" ] || set -- "$@" {link_flags}
[ -n "$ccbin" ] || set -- {ccbin} "$@"
exec {launcher} {nvcc} "$@" {flags}
"#,
        passing_on = flags::PASSING_ON.join("|"),
        replaced = flags::set_by(&job.options.flags).map(drop_own).join(" "),
        gencode = shell_line(job.arch.gencode()),
        cudart = shell_line(job.cudart_flags()),
        link_flags = shell_line([job.options.link_flags.clone(), job.link_names()].concat()),
        ccbin = shell_line(&nvcc[1..]),
        launcher = shell_line(launcher.map(files::text)),
        nvcc = quote(&nvcc[0]),
        flags = shell_line(&job.options.flags),
    );
    files::write_script(&bin.join("nvcc"), &script)?;

    let (home, wrapper) = (files::text(&home), files::text(&bin.join("nvcc")));
    let compilers = job
        .compiler
        .path
        .iter()
        .flat_map(|cxx| [("CXX", cxx.clone()), ("CUDAHOSTCXX", cxx.clone()), ("CC", c_compiler(cxx))]);
    let variables = [
        ("PATH", format!("{home}/bin:{}", job.toolkit.variable("PATH").unwrap_or_default())),
        ("NVCC", wrapper),
        ("CUDACXX", nvcc[0].clone()),
        ("CUDA_HOME", home.clone()),
        ("CUDA_PATH", home),
        ("CUDA_VERSION", job.toolkit.version.to_string()),
        ("CUDAARCHS", job.arch.cmake()),
        ("GENCODE", job.arch.gencode().join(" ")),
        ("TORCH_CUDA_ARCH_LIST", job.arch.torch()),
        ("MATRIX_ARCH", job.arch.to_string()),
        ("MATRIX_LINK", job.cell.link.map(|link| link.to_string()).unwrap_or_default()),
        ("MATRIX_VARIANT", job.cell.variant.clone().unwrap_or_default()),
        ("BUILD", files::text(&job.folder)),
    ];
    Ok(variables.into_iter().chain(compilers).map(|(name, value)| (name.to_owned(), value)).collect())
}
