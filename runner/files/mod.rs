//! Helpers for files and folders, which every module can use.

pub mod cell_layout;
mod digest;
mod draft;
mod folders;

pub use digest::{digest, digest_of_bytes, digest_of_file};
pub use draft::{
    StagedFile, ensure_regular, ensure_replaceable, is_staged_file, rewrite, write_atomically, write_script,
};
pub use folders::{cache_folder, toolkit_folder};

use anyhow::{Context, Result};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The unit of `st_blocks`.
pub const BLOCK_BYTES: u64 = 512;
const LOCK_POLL_INTERVAL: std::time::Duration = std::time::Duration::from_millis(100);

/// Waits until no other process holds this lock. Dropping the file releases it.
pub async fn lock(path: PathBuf) -> Result<std::fs::File> {
    fs_err::create_dir_all(path.parent().unwrap_or(&path))?;
    let file = fs_err::File::create(&path)?.into_file();
    // The lock is polled, because a blocking wait would delay Ctrl-C.
    while let Err(error) = file.try_lock() {
        if let std::fs::TryLockError::Error(error) = error {
            return Err(error).with_context(|| format!("can't lock {}", path.display()));
        }
        tokio::time::sleep(LOCK_POLL_INTERVAL).await;
    }
    Ok(file)
}

pub fn path_string(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// Reads a file in order to search it. A file that cannot be read is treated as empty.
pub fn read_lossy(path: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
}

pub fn this_program() -> Result<String> {
    Ok(path_string(&std::env::current_exe().context("can't find this program")?))
}

/// The paths under a folder that a glob matches.
pub fn matching(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let whole = Path::new(&glob::Pattern::escape(&path_string(folder))).join(pattern);
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    Ok(glob::glob_with(&path_string(&whole), options)?.collect::<Result<_, _>>()?)
}

/// Removes a scratch folder, including any folders in it that a build made read-only. The next run tries again to
/// remove whatever is left.
pub fn discard(folder: &Path) {
    if fs_err::remove_dir_all(folder).is_err() && folder.exists() {
        // Each folder must be made accessible before it is read, and `walkdir` would read it first.
        let mut pending = vec![folder.to_owned()];
        while let Some(next) = pending.pop() {
            fs_err::set_permissions(&next, PermissionsExt::from_mode(0o700)).ok();
            let entries = next.read_dir().into_iter().flatten().flatten();
            pending.extend(
                entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
            );
        }
        fs_err::remove_dir_all(folder).ok();
    }
}

pub fn free_bytes(folder: &Path) -> Result<u64> {
    let disk = nix::sys::statvfs::statvfs(folder)?;
    Ok(disk.blocks_available() * disk.fragment_size())
}

pub fn disk_use(folder: &Path) -> u64 {
    use {itertools::Itertools, walkdir::os::unix::MetadataExt};
    let files = walkdir::WalkDir::new(folder).into_iter().flatten().filter_map(|entry| entry.metadata().ok());
    files.unique_by(MetadataExt::ino).map(|file| file.blocks() * BLOCK_BYTES).sum()
}

/// Whether the disk is nearly full. Some tools do not report a failed write, and a later tool then fails on the
/// truncated file.
pub fn is_disk_full(folder: &Path) -> bool {
    const MIN_FREE_BYTES: u64 = 16 << 20;
    free_bytes(folder).is_ok_and(|free| free < MIN_FREE_BYTES)
}

/// Makes a hard link, or a copy if the file system cannot make the link.
pub fn link_or_copy(from: &Path, to: &Path) -> std::io::Result<()> {
    fs_err::remove_file(to).ok();
    fs_err::hard_link(from, to).or_else(|_| fs_err::copy(from, to).map(drop))
}

/// Runs file work, or anything else that blocks, off the async threads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and drops this task next.
        Err(_) => std::future::pending().await,
    }
}

/// The root of the innermost git repository that contains this folder.
pub fn git_root(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|above| above.join(".git").exists())
}

/// The files that git tracks in the repository that holds this folder. None outside a repository, or without git.
pub fn tracked_by_git(folder: &Path) -> Option<std::collections::HashSet<PathBuf>> {
    use std::os::unix::ffi::OsStrExt;
    let top = git_root(folder)?;
    let mut git = std::process::Command::new("git");
    // In a container, the checkout often belongs to another user.
    git.args(["-c", "safe.directory=*", "ls-files", "-z", "--recurse-submodules"]).current_dir(top);
    let output = git.output().ok().filter(|output| output.status.success())?;
    let names = output.stdout.split(|byte| *byte == 0).filter(|name| !name.is_empty());
    Some(names.map(|name| top.join(std::ffi::OsStr::from_bytes(name))).collect())
}

/// Removes `.` and `..` without asking the file system.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        if component != std::path::Component::ParentDir || !normal.pop() {
            normal.push(component);
        }
    }
    normal
}
