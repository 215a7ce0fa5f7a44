//! A project's files, and private copies of them.

use crate::{binary, files};
use anyhow::Result;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use walkdir::{DirEntry, WalkDir};

/// What a link leads to outside the project is copied up to this size. More than that is taken for input.
const MOST_LINKED_BYTES: u64 = 256 << 20;

/// Everything in a folder but version control, caches, build trees and reports.
pub fn entries(folder: &Path, wanted: impl Fn(&Path) -> bool) -> impl Iterator<Item = walkdir::Result<DirEntry>> {
    let own = [files::cache_folder(), files::toolkit_folder()].map(Result::unwrap_or_default);
    let is_output = move |path: &Path| {
        let has = |name: &str| path.join(name).exists();
        let is_reports = has("results.json") && has("junit.xml");
        let is_build_tree = has("CMakeCache.txt") && !has("CMakeLists.txt");
        own.iter().any(|folder| folder == path)
            || path.ends_with(".git")
            || has("CACHEDIR.TAG")
            || is_reports
            || is_build_tree
    };
    let walk = WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter();
    let folder = folder.to_owned();
    walk.filter_entry(move |entry| {
        entry.path().strip_prefix(&folder).is_ok_and(&wanted)
            && !(entry.file_type().is_dir() && is_output(entry.path()))
    })
}

/// Copies a project under `top`, with the folders beside it that it reaches into, and gives the project's place there.
pub fn copy(project: &Path, reached: &[PathBuf], top: &Path) -> Result<PathBuf> {
    let is_near = |folder: &&PathBuf| {
        !folder.starts_with(project)
            && project.ancestors().take(4).any(|above| above.parent().is_some() && folder.starts_with(above))
    };
    let near: Vec<_> = reached.iter().filter(is_near).collect();
    let common =
        project.ancestors().find(|above| near.iter().all(|folder| folder.starts_with(above))).unwrap_or(project);
    let place =
        |folder: &Path| folder.strip_prefix(common).map(|inside| top.join(inside).components().collect::<PathBuf>());
    for folder in near {
        // Of a folder above it, only the files: the rest is other projects.
        copy_tree(folder, &place(folder)?, &|inside| !project.starts_with(folder) || folder.join(inside).is_file(), 0)?;
    }
    copy_tree(project, &place(project)?, &|_| true, 0)?;
    Ok(place(project)?)
}

fn copy_tree(from: &Path, to: &Path, wanted: &dyn Fn(&Path) -> bool, links_followed: u32) -> Result<()> {
    fs_err::create_dir_all(to)?;
    for entry in entries(from, wanted) {
        let entry = entry?;
        let (path, kind) = (entry.path(), entry.file_type());
        let target = to.join(path.strip_prefix(from)?);
        if kind.is_dir() {
            fs_err::create_dir_all(&target)?;
        } else if target.symlink_metadata().is_ok() {
            continue;
        } else if kind.is_file() {
            copy_file(path, &target)?;
        } else if kind.is_symlink() {
            // No link may lead back to the user's files, or the build would write through it.
            let real = path.canonicalize().or_else(|_| fs_err::read_link(path))?;
            let is_small = || {
                links_followed < 3
                    && real.exists()
                    && !from.starts_with(&real)
                    && files::disk_use(&real) <= MOST_LINKED_BYTES
            };
            let up: PathBuf = std::iter::repeat_n("..", entry.depth() - 1).collect();
            match real.strip_prefix(from) {
                Ok(inside) => fs_err::os::unix::fs::symlink(up.join(".").join(inside), &target)?,
                Err(_) if !is_small() => fs_err::os::unix::fs::symlink(&real, &target)?,
                Err(_) if real.is_dir() => copy_tree(&real, &target, &|_| true, links_followed + 1)?,
                Err(_) => copy_file(&real, &target)?,
            }
        }
    }
    Ok(())
}

/// What an earlier build left must not pass for this one's. What the project may ship stays, dated so that make
/// rebuilds it if it can.
fn copy_file(path: &Path, target: &Path) -> Result<()> {
    let is_built = binary::is_elf(path)
        || path.extension().is_some_and(|ending| ["a", "ptx", "fatbin"].iter().any(|built| ending == *built));
    let is_library = path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("lib"));
    if is_built && !is_library && binary::kernel_modules(path).is_ok_and(|modules| !modules.is_empty()) {
        return Ok(());
    }
    let file = fs_err::metadata(path)?;
    fs_err::copy(path, target)?;
    std::fs::File::open(target)?.set_modified(if is_built { long_ago() } else { file.modified()? })?;
    // The original may be read-only.
    Ok(fs_err::set_permissions(target, PermissionsExt::from_mode(file.permissions().mode() | 0o200))?)
}

pub fn long_ago() -> std::time::SystemTime {
    std::time::UNIX_EPOCH + std::time::Duration::from_secs(1)
}
