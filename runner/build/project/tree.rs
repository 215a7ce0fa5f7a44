//! A project's files, and private copies of them.

use crate::binary;
use anyhow::Result;
use std::path::Path;
use walkdir::{DirEntry, WalkDir};

/// Everything in a folder but version control, caches, build trees and reports.
pub fn entries(folder: &Path, wanted: impl Fn(&Path) -> bool) -> impl Iterator<Item = walkdir::Result<DirEntry>> {
    let own = [crate::files::cache_folder(), crate::files::toolkit_folder()].map(Result::unwrap_or_default);
    let is_output = move |path: &Path| {
        let has = |name: &str| path.join(name).exists();
        let is_reports = has("results.json") && has("junit.xml");
        own.iter().any(|folder| folder == path)
            || path.ends_with(".git")
            || has("CACHEDIR.TAG")
            || is_reports
            || (has("CMakeCache.txt") && !has("CMakeLists.txt"))
    };
    let walk = WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter();
    let folder = folder.to_owned();
    walk.filter_entry(move |entry| {
        entry.path().strip_prefix(&folder).is_ok_and(&wanted)
            && !(entry.file_type().is_dir() && is_output(entry.path()))
    })
}

pub fn copy(from: &Path, to: &Path) -> Result<()> {
    fs_err::create_dir_all(to)?;
    for entry in entries(from, |_| true) {
        let entry = entry?;
        let (path, kind) = (entry.path(), entry.file_type());
        let target = to.join(path.strip_prefix(from)?);
        if kind.is_dir() {
            fs_err::create_dir(&target)?;
        } else if kind.is_symlink() {
            let real = path.canonicalize().or_else(|_| fs_err::read_link(path))?;
            // A link within the project must lead into the copy, or the build would write through it.
            let up: std::path::PathBuf = std::iter::repeat_n("..", entry.depth() - 1).collect();
            fs_err::os::unix::fs::symlink(
                real.strip_prefix(from).map_or(real.clone(), |inside| up.join(".").join(inside)),
                &target,
            )?;
        } else if kind.is_file() {
            let is_built = binary::is_elf(path) || path.extension().is_some_and(|ending| ending == "a");
            let is_library = path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("lib"));
            // What an earlier build left must not pass for this one's. A library may be one that the project ships,
            // so it stays, dated so that make rebuilds it if it can.
            if is_built && !is_library && binary::kernel_modules(path).is_ok_and(|modules| !modules.is_empty()) {
                continue;
            }
            fs_err::copy(path, &target)?;
            let modified = if is_built { long_ago() } else { entry.metadata()?.modified()? };
            std::fs::File::open(&target)?.set_modified(modified)?;
            // The original may be read-only.
            let mode = std::os::unix::fs::PermissionsExt::mode(&entry.metadata()?.permissions());
            fs_err::set_permissions(&target, std::os::unix::fs::PermissionsExt::from_mode(mode | 0o200))?;
        }
    }
    Ok(())
}

pub fn long_ago() -> std::time::SystemTime {
    std::time::UNIX_EPOCH + std::time::Duration::from_secs(1)
}
