//! The folders in which `matrix` keeps its toolkits and its cache.

use anyhow::{Context, Result, bail};
use std::path::PathBuf;

/// Everything is stored in a subfolder of this name, so that `matrix clean` cannot remove a file of the user's.
const SUBFOLDER: &str = "matrix-v1";

fn create_folder(variable: &str, default: &str) -> Result<PathBuf> {
    let chosen = std::env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);
    let base = chosen.or_else(|| Some(dirs::cache_dir()?.join("cuda-matrix").join(default)));
    let folder = base.with_context(|| format!("there is no home folder\nhint: set {variable}"))?.join(SUBFOLDER);
    fs_err::create_dir_all(&folder).with_context(|| format!("set {variable} to a folder that you can write to"))?;
    let folder = fs_err::canonicalize(folder)?;
    // nvcc passes paths to a shell and splits lists at commas. The loader and CMake split lists at colons and
    // semicolons.
    if let Some(character) = super::path_string(&folder).chars().find(|character| "$`\"\\,:;\n".contains(*character)) {
        bail!(
            "builds can't use a folder with {character:?} in its path: {}\nhint: set {variable} to another folder",
            folder.display()
        );
    }
    Ok(folder)
}

pub fn toolkit_folder() -> Result<PathBuf> {
    create_folder("MATRIX_TOOLKIT_DIR", "toolkits")
}

pub fn cache_folder() -> Result<PathBuf> {
    create_folder("MATRIX_CACHE_DIR", "cache")
}
