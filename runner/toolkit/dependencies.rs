//! A case's `packages` and `pip`, each in an environment of its own beside the toolkit.

use super::conda::Request;
use super::{Provisioner, Toolkit, host, pip};
use crate::config::Dependencies;
use crate::cuda::Version;
use crate::files;
use anyhow::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Where a case's `packages` and `pip` are installed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct InstalledDependencies {
    /// The prefix that holds `packages`.
    pub conda: Option<PathBuf>,
    /// The environment that holds `pip`.
    pub python: Option<PathBuf>,
}

impl InstalledDependencies {
    pub fn prefixes(&self) -> impl Iterator<Item = &PathBuf> {
        self.python.iter().chain(&self.conda)
    }

    /// The variables by which compilers and build systems find the packages.
    pub fn variables(&self) -> Vec<(String, String)> {
        let Some(prefix) = &self.conda else { return Vec::new() };
        let search = [
            ("C_INCLUDE_PATH", &["include"][..]),
            ("CPLUS_INCLUDE_PATH", &["include", "include/eigen3"]),
            ("LIBRARY_PATH", &["lib"]),
            ("PKG_CONFIG_PATH", &["lib/pkgconfig", "share/pkgconfig"]),
            ("CMAKE_PREFIX_PATH", &[""]),
        ];
        let list = |folders: &[&str]| folders.iter().map(|folder| files::path_string(&prefix.join(folder))).join(":");
        search.map(|(name, folders)| (name.to_owned(), list(folders))).into()
    }
}

/// The caller's `PATH`, without the folders of other toolkits.
pub fn callers_path() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_system = |folder: &PathBuf| std::env::split_paths(host::SYSTEM_PATH).contains(folder);
    // A folder that can't be searched is left out too, or a shell would report every missing program as "Permission
    // denied".
    let lacks_nvcc = |folder: &PathBuf| matches!(folder.join("nvcc").try_exists(), Ok(false));
    let is_usable = |folder: &PathBuf| folder.is_absolute() && (is_system(folder) || lacks_nvcc(folder));
    std::env::split_paths(&path).filter(is_usable).collect()
}

impl Provisioner {
    /// Installs a case's dependencies. `declared` has the requirements of the project's own Python package.
    pub async fn dependencies(
        &self,
        toolkit: &Toolkit,
        wanted: &Dependencies,
        declared: &[String],
    ) -> Result<InstalledDependencies> {
        let mut installed = InstalledDependencies::default();
        if !wanted.packages.is_empty() {
            installed.conda =
                Some(self.conda.provide(&Request::packages(&wanted.packages, toolkit.version)).await?.path);
        }
        let requirements = [&wanted.pip, declared].concat();
        if requirements.is_empty() {
            return Ok(installed);
        }
        // The caller's Python environment is preferred in two cases: a local toolkit should need no network, and a case
        // without `pip` is built as its author would build it.
        if toolkit.spec.source.is_local_install() || (wanted.pip.is_empty() && !toolkit.is_container()) {
            installed.python = pip::callers_environment(&requirements).await;
        }
        if installed.python.is_none() {
            installed.python = Some(pip::provide(self, &requirements).await?);
        }
        Ok(installed)
    }

    /// Pins a case's dependencies without installing them.
    pub async fn pin_dependencies(
        &self,
        cuda: Option<Version>,
        wanted: &Dependencies,
        declared: &[String],
    ) -> Result<()> {
        if !wanted.packages.is_empty()
            && let Some(cuda) = cuda
        {
            self.conda.resolve(&Request::packages(&wanted.packages, cuda)).await?;
        }
        let requirements = [&wanted.pip, declared].concat();
        if !requirements.is_empty() {
            pip::resolve(self, &requirements).await?;
        }
        Ok(())
    }
}
