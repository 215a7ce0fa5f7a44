//! Where `matrix` keeps things.

use anyhow::{Context, Result, bail};
use std::path::PathBuf;

/// Everything goes under this name, so that `matrix clean` can't meet a file of the user's.
const OWN: &str = "matrix-v1";

fn own_folder(variable: &str, default: &str) -> Result<PathBuf> {
    let chosen = std::env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);
    let base = chosen.or_else(|| Some(dirs::cache_dir()?.join("cuda-matrix").join(default)));
    let folder = base.with_context(|| format!("there is no home folder\nhint: set {variable}"))?.join(OWN);
    fs_err::create_dir_all(&folder).with_context(|| format!("set {variable} to a folder that you can write to"))?;
    let folder = fs_err::canonicalize(folder)?;
    // nvcc hands paths to a shell and splits lists at commas, and the loader and CMake split theirs at the others.
    if let Some(sign) = super::text(&folder).chars().find(|sign| "$`\"\\,:;\n".contains(*sign)) {
        bail!(
            "builds can't use a folder with {sign:?} in its path: {}\nhint: set {variable} to another",
            folder.display()
        );
    }
    Ok(folder)
}

pub fn toolkit_folder() -> Result<PathBuf> {
    own_folder("MATRIX_TOOLKIT_DIR", "toolkits")
}

pub fn cache_folder() -> Result<PathBuf> {
    own_folder("MATRIX_CACHE_DIR", "cache")
}
