//! NVIDIA's forward-compatibility packages: a newer driver's libraries, on the machine's own kernel driver.

use crate::files;
use crate::toolkit::{Libraries, Provisioner, conda};
use anyhow::{Context, Result};
use itertools::Itertools;
use std::path::Path;

pub const DRIVER: &str = "libcuda.so.1";

/// The libraries in a driver's folder, each under the name that the loader asks for and under its own file name.
fn libraries_beside(driver: &Path) -> Result<Libraries> {
    let mut libraries = Libraries::new();
    for file in files::matching(driver.parent().unwrap_or(driver), "lib*.so.*")? {
        let name = files::path_string(Path::new(file.file_name().unwrap_or_default()));
        // The debugger's library is not needed to run a program.
        if !name.contains("debugger") {
            libraries.insert(name, fs_err::canonicalize(file)?);
        }
    }
    libraries.insert(DRIVER.into(), fs_err::canonicalize(driver)?);
    Ok(libraries)
}

/// The libraries of a driver branch, from a package that is installed on this machine, or else from conda-forge.
pub async fn provide(provisioner: &Provisioner, branch: u32) -> Result<Libraries> {
    let driver = format!("libcuda.so.{branch}.*");
    let mut found = files::matching(Path::new("/usr/local"), &format!("cuda*/compat/**/{driver}"))?;
    if found.is_empty() {
        let prefix = provisioner.conda.provide(&conda::Request::driver(branch)).await?;
        found = files::matching(&prefix.path, &format!("**/{driver}"))?;
    }
    libraries_beside(&found.into_iter().sorted().next_back().context("its package has no libcuda.so")?)
}
