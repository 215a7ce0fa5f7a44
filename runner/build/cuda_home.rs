//! Creates a cell's `CUDA_HOME`: one folder with the toolkit's standard layout, whose compilers go through `matrix`.

use super::Job;
use crate::config::Source;
use crate::files::{self, cell_layout};
use crate::intercept::{self, CompilerSetup, Overrides, custom_command};
use crate::text::{quote, shell_line};
use crate::toolkit::{Command, callers_path, host};
use anyhow::Result;
use fs_err::os::unix::fs::symlink;
use itertools::Itertools;
use std::path::{Path, PathBuf};

const TARGET_FOLDER: &str = "targets/x86_64-linux";
/// conda-forge puts a prefix on the names of these.
const BINUTILS: [&str; 10] = ["ar", "as", "ld", "nm", "objcopy", "objdump", "ranlib", "strip", "gcc-ar", "gcc-ranlib"];
const CUDA_TOOLS: [&str; 9] =
    ["ptxas", "nvlink", "fatbinary", "bin2c", "cudafe++", "cuobjdump", "nvdisasm", "nvprune", "compute-sanitizer"];

/// Everything that a cell sets in the nvcc commands of a hand-written build.
pub fn overrides(job: &Job) -> Overrides {
    Overrides {
        arch: job.arch.clone(),
        keeps_own_arch: !job.cell.case.is_project(),
        retarget: job.retarget.clone(),
        link: job.cell.link,
        flags: job.options.flags.clone(),
        link_flags: job.link_flags(),
        host_compiler: job.compiler.path.clone(),
        replaces_host_compiler: job.cell.compiler.is_some(),
    }
}

/// Makes a folder of links, so that a file that a build adds to the folder is not written into the toolkit.
fn link_contents(job: &Job, source: &Path, folder: &Path) -> Result<()> {
    let is_system = ["/usr/include", "/usr/lib"].iter().any(|system| source.starts_with(system));
    if is_system || !job.toolkit.is_shared_with_host(source) {
        return Ok(symlink(source, folder)?);
    }
    fs_err::create_dir(folder)?;
    fs_err::read_dir(source)?
        .try_for_each(|entry| entry.and_then(|entry| symlink(entry.path(), folder.join(entry.file_name()))))?;
    Ok(())
}

/// Returns an `LD_LIBRARY_PATH` on which programs find the toolkit's stub driver, or None if the toolkit has no stub.
/// If `unless_installed` is set, it also returns None on a machine that has a driver.
pub async fn path_with_driver_stub(job: &Job, unless_installed: bool) -> Result<Option<String>> {
    let Some(folder) = job.toolkit.probe()?.library_folders.first() else { return Ok(None) };
    let stub = folder.join("stubs/libcuda.so");
    let mut script = format!("test -e {}", quote(&files::path_string(&stub)));
    if unless_installed {
        script += " && ! /sbin/ldconfig -p | grep -q libcuda.so.1";
    }
    if !job.toolkit.run(Command::script(&script, Path::new("/"))).await?.succeeded() {
        return Ok(None);
    }
    let links = job.toolkit.workspace.stable_library_folder(&[("libcuda.so.1".to_owned(), stub)].into())?;
    Ok(Some(
        job.toolkit
            .variable("LD_LIBRARY_PATH")
            .map(String::from)
            .into_iter()
            .chain([files::path_string(&links)])
            .join(":"),
    ))
}

/// The cell's `PATH`. In order, it has the cell's scripts, the case's dependencies, the toolkit's folders, the caller's
/// folders and the system's folders.
fn search_path(job: &Job, home: &Path) -> String {
    let own =
        [home].into_iter().chain(job.dependencies.prefixes().map(PathBuf::as_path)).map(|prefix| prefix.join("bin"));
    let path = job.toolkit.variable("PATH").unwrap_or_default();
    let (toolkit_path, system_path) = path.split_at(path.rfind(host::SYSTEM_PATH).unwrap_or(path.len()));
    let caller_path = if job.toolkit.is_container() { Vec::new() } else { callers_path() };
    let folders =
        own.chain(std::env::split_paths(toolkit_path)).chain(caller_path).chain(std::env::split_paths(system_path));
    folders.map(|folder| files::path_string(&folder)).filter(|folder| !folder.is_empty()).unique().join(":")
}

/// Creates the `CUDA_HOME` folder in `cell`, and returns the environment variables for a build that uses it.
pub async fn create(job: &Job, cell: &Path, setup: &CompilerSetup, tools: &[PathBuf]) -> Result<Vec<(String, String)>> {
    let probe = job.toolkit.probe()?;
    let (home, visible_home) = (cell.join(cell_layout::CUDA_HOME), setup.root.join(cell_layout::CUDA_HOME));
    let (bin, target) = (cell.join(cell_layout::CUDA_BIN), home.join(TARGET_FOLDER));
    fs_err::create_dir_all(&bin)?;
    fs_err::create_dir_all(&target)?;
    link_contents(job, &probe.include_folder, &target.join("include"))?;
    symlink(Path::new(TARGET_FOLDER).join("include"), home.join("include"))?;
    if let Some(libraries) = probe.library_folders.first() {
        link_contents(job, libraries, &target.join("lib"))?;
        ["lib", "lib64"].iter().try_for_each(|name| symlink(Path::new(TARGET_FOLDER).join("lib"), home.join(name)))?;
    }
    if let Some(install) = job.toolkit.install_folder() {
        let parts = ["nvvm", "extras", "version.json"]
            .map(PathBuf::from)
            .into_iter()
            .chain(CUDA_TOOLS.map(|tool| Path::new("bin").join(tool)));
        for part in parts.filter(|part| install.join(part).exists()) {
            symlink(install.join(&part), home.join(&part))?;
        }
    }

    let setup = &CompilerSetup { launcher: job.toolkit.launcher().await?, ..setup.clone() };
    files::write_atomically(&cell.join(intercept::SETUP_FILE), serde_json::to_vec(setup)?)?;
    fs_err::create_dir_all(cell.join(intercept::CALLS_FOLDER))?;
    let setup_file = files::path_string(&setup.root.join(intercept::SETUP_FILE));
    let start = [setup.launcher.clone(), vec![intercept::COMMAND.into(), setup_file]];
    let script =
        |name: &str, words: &str| files::write_script(&bin.join(name), &format!("#!/bin/sh\nexec {words} \"$@\"\n"));
    for (name, tool) in intercept::SCRIPTS {
        script(name, &format!("{} {tool}", shell_line(start.concat())))?;
    }
    if let Some(prefix) = setup.cxx.strip_suffix("g++").filter(|prefix| prefix.ends_with("-conda-linux-gnu-")) {
        BINUTILS.iter().try_for_each(|name| script(name, &quote(&format!("{prefix}{name}"))))?;
    }
    files::write_atomically(&cell.join(custom_command::LAUNCHER), custom_command::launcher_script(setup))?;
    for tool in tools {
        script(&tool.file_name().unwrap_or_default().to_string_lossy(), &quote(&files::path_string(tool)))?;
    }

    let in_bin = |name: &str| files::path_string(&setup.root.join(cell_layout::CUDA_BIN).join(name));
    let mut variables = vec![
        ("PATH", search_path(job, &visible_home)),
        ("NVCC", in_bin("nvcc")),
        ("CUDACXX", in_bin("nvcc")),
        ("CXX", in_bin("c++")),
        ("CC", in_bin("cc")),
        ("OMPI_CXX", in_bin("c++")),
        ("OMPI_CC", in_bin("cc")),
        ("MPICH_CXX", in_bin("c++")),
        ("MPICH_CC", in_bin("cc")),
        ("CUDA_HOME", files::path_string(&visible_home)),
        ("CUDA_PATH", files::path_string(&visible_home)),
        ("CUDA_VERSION", job.toolkit.version.to_string()),
        ("MATRIX_ARCH", job.cell.arch.to_string()),
        ("MATRIX_LINK", job.cell.link.map(|link| link.to_string()).unwrap_or_default()),
        ("MATRIX_VARIANT", job.cell.variant.clone().unwrap_or_default()),
        ("BUILD", files::path_string(&setup.root)),
    ];
    if job.compiler.path.is_some() {
        variables.push(("CUDAHOSTCXX", in_bin("c++")));
    }
    if let Some(arch) = &job.arch {
        variables.extend([
            ("CUDAARCHS", arch.cmake()),
            ("GENCODE", arch.gencode().join(" ")),
            ("TORCH_CUDA_ARCH_LIST", arch.torch()),
        ]);
    }
    if matches!(job.toolkit.spec.source, Source::Conda(_))
        && let Some(prefix) = job.toolkit.install_folder()
    {
        // NCCL and cuDNN are here. `CMAKE_PREFIX_PATH` would lead CMake to the real nvcc too.
        variables.extend(
            [("CMAKE_INCLUDE_PATH", "include"), ("CMAKE_LIBRARY_PATH", "lib")]
                .map(|(name, folder)| (name, files::path_string(&prefix.join(folder)))),
        );
    }
    // Cargo and rustup would look in the cell's empty home folder.
    for (name, folder) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
        let own = std::env::var_os(name).map(PathBuf::from).or_else(|| Some(dirs::home_dir()?.join(folder)));
        if let Some(own) = own
            && own.is_dir()
            && !job.toolkit.is_container()
        {
            variables.push((name, files::path_string(&own)));
        }
    }
    // A build may start its own programs, as `gtest_discover_tests` does, and those may link the driver.
    variables.extend(path_with_driver_stub(job, true).await?.map(|path| ("LD_LIBRARY_PATH", path)));
    Ok(variables.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(job.variables()).collect())
}
