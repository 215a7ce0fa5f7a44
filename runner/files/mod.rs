//! Files and folders, as every step needs them.

pub mod cell_layout;
mod digest;
mod draft;
mod folders;

pub use digest::{digest, digest_of_bytes, digest_of_file};
pub use draft::{Draft, ensure_regular, ensure_replaceable, is_draft, rewrite, write_script, write_whole};
pub use folders::{cache_folder, toolkit_folder};

use anyhow::{Context, Result};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Waits until no other process holds this lock. Dropping the file releases it.
pub async fn lock(path: PathBuf) -> Result<std::fs::File> {
    fs_err::create_dir_all(path.parent().unwrap_or(&path))?;
    let file = fs_err::File::create(&path)?.into_file();
    // Polled, so that Ctrl-C is not held up.
    while let Err(error) = file.try_lock() {
        if let std::fs::TryLockError::Error(error) = error {
            return Err(error).with_context(|| format!("can't lock {}", path.display()));
        }
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
    Ok(file)
}

pub fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// For searching a file. One that can't be read holds nothing.
pub fn read_lossy(path: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
}

pub fn this_program() -> Result<String> {
    Ok(text(&std::env::current_exe().context("can't find this program")?))
}

/// The paths under a folder that a glob matches.
pub fn matching(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let whole = Path::new(&glob::Pattern::escape(&text(folder))).join(pattern);
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    Ok(glob::glob_with(&text(&whole), options)?.collect::<Result<_, _>>()?)
}

/// Removes a scratch folder, with any that a build made read-only in it. What stays is tried again by the next run.
pub fn discard(folder: &Path) {
    if fs_err::remove_dir_all(folder).is_err() && folder.exists() {
        // Each is opened up before it is read, which a walker would do the other way round.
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
    use {itertools::Itertools, std::os::unix::fs::MetadataExt};
    let files = walkdir::WalkDir::new(folder).into_iter().flatten().filter_map(|entry| entry.metadata().ok());
    files.unique_by(MetadataExt::ino).map(|file| file.blocks() * 512).sum()
}

/// Some tools say nothing of a write that failed, and a later one trips over the short file.
pub fn is_disk_full(folder: &Path) -> bool {
    const MIN_FREE_BYTES: u64 = 16 << 20;
    free_bytes(folder).is_ok_and(|free| free < MIN_FREE_BYTES)
}

/// A hard link, or a copy where the file system cannot make one.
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

/// The top of the innermost repository that holds this folder.
pub fn git_top(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|above| above.join(".git").exists())
}

/// The files that git tracks in the repository that holds this folder. None outside a repository, or without git.
pub fn tracked_by_git(folder: &Path) -> Option<std::collections::HashSet<PathBuf>> {
    use std::os::unix::ffi::OsStrExt;
    let top = git_top(folder)?;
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
