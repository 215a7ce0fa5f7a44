//! The shared libraries that a toolkit's programs need, as files on this machine.

use super::probe::SYSTEM_LIBRARIES;
use super::{CellDir, Command, Toolkit};
use crate::files;
use crate::text::quote;
use anyhow::{Result, ensure};
use itertools::Itertools;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Shared libraries: the name that the loader asks for, and the file that provides it.
pub type Libraries = BTreeMap<String, PathBuf>;

/// Whether a library is part of the driver. Like the C library, it must come from the GPU's host.
pub fn is_driver_library(name: &str) -> bool {
    ["libcuda.so", "libnvidia-", "libcudadebugger.so"].iter().any(|start| name.starts_with(start))
}

pub fn listed_by_ldd(listing: &str) -> Libraries {
    let lines = listing.lines().filter_map(|line| line.trim().rsplit_once(" (0x")?.0.split_once(" => "));
    lines.map(|(name, path)| (name.to_owned(), path.into())).collect()
}

fn is_c_library(name: &str) -> bool {
    let stem = name.split(".so").next().unwrap_or(name);
    stem.contains("ld-linux")
        || ["libc", "libm", "libdl", "librt", "libpthread", "libutil", "libresolv", "libmvec", "libanl"].contains(&stem)
}

impl Toolkit {
    /// All libraries that these programs load from outside their cell, directly or indirectly. A library that can't be
    /// found is left out, and the run then fails at `load`, as it would outside `matrix`.
    pub async fn libraries_of(
        &self,
        programs: &[PathBuf],
        folders: &[PathBuf],
        cell: Option<&CellDir>,
    ) -> Result<Libraries> {
        let search = self.runtime_folders.iter().chain(folders).map(|folder| files::path_string(folder));
        let search = search.chain(self.variable("LD_LIBRARY_PATH").map(String::from)).join(":");
        let is_own = |path: &Path| cell.is_some_and(|cell| path.starts_with(&cell.root));
        let mut all = Libraries::new();
        for program in programs {
            let dynamic = crate::binary::dynamic_section(&cell.map_or(program.clone(), |cell| cell.on_host(program)))?;
            // A project's programs may load its own libraries, which differ between cells.
            let is_relative = dynamic.search_path.contains("$ORIGIN");
            let key = files::digest(&(&dynamic, &search, is_relative.then_some(program), cell.map(|cell| &cell.path)));
            let listing = async {
                let command = Command::new(["ldd", &files::path_string(program)], Path::new("/"))
                    .with_env([("LD_LIBRARY_PATH", &search)]);
                let output = match cell {
                    Some(cell) => cell.run(self.in_environment(command)).await?,
                    None => self.run(command).await?,
                };
                ensure!(output.succeeded() || dynamic.needed.is_empty(), "ldd failed: {}", output.text());
                let mut found = listed_by_ldd(&output.stdout);
                if let Some(cell) = cell {
                    self.follow_cuda_home(cell, &mut found).await?;
                }
                found.retain(|name, path| !is_c_library(name) && !is_driver_library(name) && !is_own(path));
                if let Some(nvrtc) =
                    found.iter().find(|(name, _)| name.starts_with("libnvrtc.so")).map(|(_, path)| path.clone())
                {
                    found.extend(self.files_beside(&nvrtc, "libnvrtc-builtins.so").await?);
                }
                self.export(found).await
            };
            all.extend(self.resolved_libraries.get(&key, listing).await?);
        }
        Ok(all)
    }

    /// A program's RPATH may lead through the cell's `CUDA_HOME`, which is made of links to the toolkit.
    async fn follow_cuda_home(&self, cell: &CellDir, libraries: &mut Libraries) -> Result<()> {
        let homes = [cell.root.join("cuda"), super::sandbox::STANDARD_CUDA_HOME.into()];
        for path in libraries.values_mut().filter(|path| homes.iter().any(|home| path.starts_with(home))) {
            let command = Command::new(["readlink", "-f", &files::path_string(path)], Path::new("/"));
            let output = cell.run(self.in_environment(command)).await?;
            ensure!(output.succeeded(), "can't resolve {}: {}", path.display(), output.text());
            *path = output.stdout.trim_end().into();
        }
        Ok(())
    }

    /// Whether a CUDA library on this machine belongs to this toolkit.
    pub fn owns_library(&self, path: &Path) -> bool {
        if self.is_container() {
            return true;
        }
        // The HPC SDK keeps the math libraries in `math_libs/X.Y` beside `cuda/X.Y`, a module may add any folder,
        // and 10.1 and 10.2 keep cuBLAS with the system's libraries.
        let sdk = self
            .install_folder()
            .and_then(|cuda| Some(cuda.parent()?.with_file_name("math_libs").join(cuda.file_name()?)));
        let from_module = self.variable("LD_LIBRARY_PATH").into_iter().flat_map(std::env::split_paths);
        let has_system_cublas = self.version.major == 10 && self.version.minor > 0;
        let system = if has_system_cublas { SYSTEM_LIBRARIES.map(PathBuf::from).to_vec() } else { Vec::new() };
        let homes = self.runtime_folders.iter().cloned().chain(sdk).chain(from_module).chain(system);
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        homes.filter_map(|home| home.canonicalize().ok()).any(|home| real.starts_with(&home) || path.starts_with(&home))
    }

    /// NVRTC, with the library of built-in functions that it opens by itself.
    pub async fn nvrtc(&self) -> Result<Libraries> {
        let find = async {
            for folder in &self.runtime_folders {
                let found = self.files_beside(&folder.join("libnvrtc.so"), "libnvrtc").await?;
                let found: Libraries =
                    found.into_iter().filter(|(name, _)| name.contains(".so") && !name.contains(".alt.")).collect();
                if !found.is_empty() {
                    return self.export(found).await;
                }
            }
            Ok(Libraries::new())
        };
        self.resolved_libraries.get("nvrtc", find).await
    }

    async fn files_beside(&self, file: &Path, start: &str) -> Result<Libraries> {
        let folder = file.parent().unwrap_or(file);
        let listing = self.run(Command::new(["ls", &files::path_string(folder)], Path::new("/"))).await?.stdout;
        Ok(listing
            .lines()
            .filter(|name| name.starts_with(start))
            .map(|name| (name.to_owned(), folder.join(name)))
            .collect())
    }

    /// Copies files out of the container, once for each image.
    async fn export(&self, mut libraries: Libraries) -> Result<Libraries> {
        for (name, path) in libraries.iter_mut().filter(|(_, path)| !self.is_shared_with_host(path)) {
            let exported = self.export_folder()?.join(files::digest(&*path)).join(name);
            if !exported.exists() {
                let copy = self.workspace.folder()?.join(name);
                let line = format!("cat {} > {}", quote(&files::path_string(path)), quote(&files::path_string(&copy)));
                let output = self.run(Command::script(&line, Path::new("/"))).await?;
                ensure!(output.succeeded(), "can't copy {name} out of the container: {}", output.text());
                files::write_atomically(&exported, &*crate::binary::map(&copy)?)?;
                fs_err::remove_file(copy)?;
            }
            *path = exported;
        }
        Ok(libraries)
    }
}
