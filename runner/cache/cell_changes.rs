//! Records what a build command changed in the cell's directory, and applies those changes again.

use super::cell_inputs::{self, CellSnapshot};
use super::store::Store;
use crate::files;
use anyhow::{Result, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// One command's files may use at most the cache's size limit divided by this.
const CACHE_SHARE_DIVISOR: u64 = 8;

/// One change to the cell's directory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    Remove(PathBuf),
    Directory(PathBuf),
    Link { path: PathBuf, target: PathBuf },
    File { path: PathBuf, digest: String, mode: u32 },
}

/// Stores the changed files and returns the changes. The files are listed oldest first, because Ninja compares their
/// times.
pub fn save(store: &Store, before: &CellSnapshot, after: &CellSnapshot) -> Result<Vec<Change>> {
    let differs = |path: &&PathBuf| cell_inputs::differs(before, after, path);
    let removed = before.keys().filter(differs).sorted().rev();
    let mut changes = removed.map(|path| Change::Remove(path.clone())).collect_vec();
    let mut written = Vec::new();
    for path in after.keys().filter(differs).sorted().cloned() {
        let metadata = fs_err::symlink_metadata(&path)?;
        if metadata.is_symlink() {
            changes.push(Change::Link { target: fs_err::read_link(&path)?, path });
        } else if metadata.is_dir() {
            changes.push(Change::Directory(path));
        } else {
            ensure!(metadata.is_file(), "it creates {}, which is not a file", path.display());
            written.push((metadata.modified()?, path, metadata.len(), metadata.permissions().mode()));
        }
    }
    let bytes: u64 = written.iter().map(|(_, _, bytes, _)| bytes).sum();
    ensure!(
        bytes <= crate::settings::limits().cache_bytes / CACHE_SHARE_DIVISOR,
        "its files are too large for the cache"
    );
    for (_, path, _, mode) in written.into_iter().sorted() {
        let digest = files::digest_of_file(&path)?;
        store.add_file(&path, &digest, false)?;
        changes.push(Change::File { path, digest, mode });
    }
    Ok(changes)
}

/// Applies the changes. If a file is missing from the store, it changes nothing and returns false. `staging` must be on
/// the cell's file system.
pub fn restore(store: &Store, changes: &[Change], staging: &Path) -> Result<bool> {
    let staging = tempfile::tempdir_in(staging)?;
    let staged = |index: usize| staging.path().join(index.to_string());
    for (index, change) in changes.iter().enumerate() {
        if let Change::File { digest, .. } = change
            && !store.restore_file(digest, &staged(index), false)
        {
            return Ok(false);
        }
    }
    for (index, change) in changes.iter().enumerate() {
        match change {
            Change::Remove(path) => match path.symlink_metadata() {
                Ok(found) if found.is_dir() => fs_err::remove_dir_all(path)?,
                Ok(_) => fs_err::remove_file(path)?,
                Err(_) => {}
            },
            Change::Directory(path) => fs_err::create_dir_all(path)?,
            Change::Link { path, target } => fs_err::os::unix::fs::symlink(target, path)?,
            Change::File { path, mode, .. } => {
                fs_err::set_permissions(staged(index), PermissionsExt::from_mode(*mode))?;
                fs_err::rename(staged(index), path)?;
            }
        }
    }
    Ok(true)
}
