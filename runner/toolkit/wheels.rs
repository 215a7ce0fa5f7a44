//! Toolkits from NVIDIA's wheels on PyPI, where each release is available from its first day.

use super::pip::{PLATFORM, Uv};
use super::{Command, Provisioner, Toolkit, ToolkitRequirements, host, unpacked};
use crate::config::FIRST_IN_WHEELS;
use crate::cuda::Version;
use crate::files;
use crate::plan::Library;
use anyhow::{Context, Result, ensure};
use fs_err::os::unix::fs::symlink;
use itertools::Itertools;
use regex::Regex;
use std::path::{Path, PathBuf};

/// Each of its extras is one component of a release.
const METAPACKAGE: &str = "cuda-toolkit";
const COMPILER_EXTRAS: [&str; 6] = ["nvcc", "crt", "nvvm", "cudart", "cccl", "culibos"];
/// What every function of the driver's stub returns.
const CUDA_ERROR_STUB_LIBRARY: u32 = 34;

/// The requirement for a release's compiler. It is also the key of the compiler's pins in matrix.lock.
fn compiler_requirement(version: Version) -> String {
    format!("{METAPACKAGE}[{}]=={version}.*", COMPILER_EXTRAS.join(","))
}

async fn compile(uv: &Uv, requirement: &str, options: &[&str]) -> Result<Vec<String>> {
    let start =
        ["pip", "compile", "--no-header", "--no-annotate", PLATFORM, "--python", &uv.python, "requirements.txt"];
    let pinned = uv.run(&[&start, options].concat(), &[requirement.to_owned()]).await?;
    Ok(pinned.replace("\\\n", "").lines().map(|line| line.split_whitespace().join(" ")).collect())
}

impl Provisioner {
    /// The releases that have wheels and are newer than this one, oldest first.
    pub(super) async fn wheel_versions_after(&self, known: Version) -> Result<Vec<Version>> {
        let (uv, mut versions) = (Uv::provide(self).await?, Vec::new());
        let mut requirement = METAPACKAGE.to_owned();
        loop {
            let pinned = compile(&uv, &requirement, &[]).await?;
            let newest =
                pinned.first().and_then(|line| line.split_once("==")?.1.split('.').take(2).join(".").parse().ok());
            let Some(newest) = newest.filter(|newest| *newest > known && *newest >= FIRST_IN_WHEELS) else {
                return Ok(versions);
            };
            versions.insert(0, newest);
            requirement = format!("{METAPACKAGE}<{newest}");
        }
    }

    pub(super) fn has_pinned_wheels(&self, version: Version) -> bool {
        self.lock.in_project(|pins| pins.pip.get(&compiler_requirement(version)).map(drop)).is_some()
    }

    /// Returns each wheel as `name==version` with its hashes. The compiler is pinned first, and the libraries are then
    /// taken from exactly the same release.
    pub(super) async fn pin_wheels(&self, version: Version, needs: &ToolkitRequirements) -> Result<Vec<String>> {
        let (mut all, release) = self.pin_requirement(&compiler_requirement(version)).await?;
        for (extra, _) in Library::components(&needs.packages) {
            let (pinned, _) = self.pin_requirement(&format!("{METAPACKAGE}[{extra}]{release}")).await?;
            all.extend(pinned);
        }
        Ok(all.into_iter().sorted().dedup().collect())
    }

    /// Returns the wheels for one requirement, and the release that they belong to, such as `==13.0.1`.
    async fn pin_requirement(&self, requirement: &str) -> Result<(Vec<String>, String)> {
        let pinned = match self.lock.find(|pins| pins.pip.get(requirement).cloned()) {
            Some(pinned) => pinned,
            None => compile(&Uv::provide(self).await?, requirement, &["--generate-hashes"]).await?,
        };
        self.lock.pin(|pins| drop(pins.pip.insert(requirement.to_owned(), pinned.clone()))).await?;
        let release = pinned.iter().find_map(|line| line.strip_prefix(METAPACKAGE)?.split(' ').next());
        let release = release.context("matrix.lock: a toolkit's pinned wheels do not include cuda-toolkit")?.to_owned();
        Ok((pinned, release))
    }

    pub(super) async fn use_wheels(
        &self,
        toolkit: &mut Toolkit,
        version: Version,
        needs: &ToolkitRequirements,
    ) -> Result<String> {
        let pinned = self.pin_wheels(version, needs).await?;
        let fill = async |folder: &Path| {
            let (uv, site) = (Uv::provide(self).await?, folder.join("site"));
            let options = [
                "--no-deps",
                "--require-hashes",
                "--link-mode=hardlink",
                PLATFORM,
                "--requirement",
                "requirements.txt",
            ];
            let target = files::path_string(&site);
            uv.run(&[&["pip", "install", "--python", &uv.python, "--target", &target], &options[..]].concat(), &pinned)
                .await?;
            for part in files::matching(&site, &format!("nvidia/cu{}/*", version.major))? {
                fs_err::rename(&part, folder.join(part.file_name().unwrap_or_default()))?;
            }
            files::discard(&site);
            add_linker_names(&folder.join("lib"))?;
            // nvlink looks for libnvvm here.
            symlink("../lib", folder.join("nvvm/lib64"))?;
            Ok(symlink("lib", folder.join("lib64"))?)
        };
        let root = unpacked::install(&format!("CUDA {version} ({} wheels)", pinned.len()), &pinned, fill).await?;
        toolkit.contents = pinned.iter().filter_map(|line| line.split(' ').next()).map(String::from).collect();
        let nvcc = self.use_unpacked(toolkit, &root).await?;
        self.add_driver_stub(toolkit, &root).await?;
        Ok(nvcc)
    }

    /// The wheels have no driver stub for `-lcuda` to find. This compiles one with the functions that the headers
    /// declare.
    async fn add_driver_stub(&self, toolkit: &Toolkit, root: &Path) -> Result<()> {
        let stub = root.join("lib/stubs/libcuda.so");
        if stub.exists() {
            return Ok(());
        }
        let headers =
            files::matching(root, "include/cuda*.h")?.iter().map(|header| files::read_lossy(header)).join("\n");
        let function = Regex::new(r"CUDAAPI (cu[A-Z]\w+)|(?m)^\s*#define\s+cu[A-Z]\w+\s+(?:\w+\()?(cu[A-Z]\w+)")?;
        let names = function.captures_iter(&headers).filter_map(|found| found.get(1).or(found.get(2)));
        let names = names
            .map(|name| name.as_str())
            .unique()
            .cartesian_product(["", "_ptds", "_ptsz"])
            .map(|(name, suffix)| format!("{name}{suffix}"));
        let folder = self.workspace.folder()?;
        fs_err::write(
            folder.join("stub.c"),
            names.unique().map(|name| format!("int {name}(void) {{ return {CUDA_ERROR_STUB_LIBRARY}; }}")).join("\n"),
        )?;
        let compiler = toolkit.compiler.path.as_deref().unwrap_or("g++");
        let argv =
            [compiler, "-xc", "-shared", "-fPIC", "-nostdlib", "-Wl,-soname,libcuda.so.1", "stub.c", "-o", "stub.so"];
        let output = host::run(&Command::new(argv, &folder).with_env(self.workspace.env())).await?;
        ensure!(output.succeeded(), "can't build a stub of the driver: {}", output.stderr.trim());
        files::write_atomically(&stub, fs_err::read(folder.join("stub.so"))?)
    }
}

/// Adds the links that `-l` needs. A wheel cannot hold links, so it has `libcudart.so.13` and no `libcudart.so`.
fn add_linker_names(folder: &Path) -> Result<()> {
    for library in files::matching(folder, "lib*.so.*")? {
        let name = PathBuf::from(library.file_name().unwrap_or_default());
        let plain = folder.join(format!("{}.so", files::path_string(&name).split(".so.").next().unwrap_or_default()));
        if !plain.exists() {
            symlink(name, plain)?;
        }
    }
    Ok(())
}
