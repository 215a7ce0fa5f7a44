//! A run's scratch folder, and clearing up after runs that were killed.

use super::strays::{self, MARK};
use crate::files;
use anyhow::Result;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

pub struct Workspace {
    root: PathBuf,
    temporary: PathBuf,
    next: AtomicUsize,
    _held: std::fs::File,
}

impl Workspace {
    pub async fn open() -> Result<Self> {
        let parent = files::cache_folder()?.join("work");
        // Held so that no other run takes this one for dead between its folder and its lock.
        let _turn = files::lock(parent.with_extension("lock")).await?;
        fs_err::create_dir_all(&parent)?;
        for other in fs_err::read_dir(&parent)?.flatten().map(|entry| entry.path()) {
            if !is_in_use(&other) {
                clear(&other);
            }
        }
        let root = tempfile::Builder::new().prefix("").tempdir_in(&parent)?.keep();
        let held = files::lock(root.join("lock")).await?;
        let mut temporary = root.join("tmp");
        fs_err::create_dir(&temporary)?;
        if fs_err::os::unix::fs::symlink(&temporary, short_name(&root)).is_ok() {
            temporary = short_name(&root);
        }
        Ok(Self { root, temporary, next: AtomicUsize::new(0), _held: held })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A new, empty folder.
    pub fn folder(&self) -> Result<PathBuf> {
        let folder = self.root.join(self.next.fetch_add(1, Ordering::Relaxed).to_string());
        fs_err::create_dir(&folder)?;
        Ok(folder)
    }

    /// A folder that has these libraries under the loader's names, and no others.
    pub fn library_folder(&self, libraries: &super::Libraries) -> Result<PathBuf> {
        let folder = self.root.join(format!("lib-{}", files::digest(libraries)));
        fs_err::create_dir_all(&folder)?;
        for (name, file) in libraries {
            match fs_err::os::unix::fs::symlink(file, folder.join(name)) {
                Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => return Err(error.into()),
                _ => {}
            }
        }
        Ok(folder)
    }

    /// The environment that every command starts from.
    pub fn env(&self) -> Vec<(String, String)> {
        let scratch = files::text(&self.temporary);
        let path = super::host::SYSTEM_PATH;
        [("PATH", path), ("HOME", &scratch), ("TMPDIR", &scratch), ("LC_ALL", "C"), (MARK, &files::text(&self.root))]
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .into()
    }

    /// Whether a run other than this one is under way.
    pub fn has_company(&self) -> bool {
        let all = self.root.parent().and_then(|parent| parent.read_dir().ok()).into_iter().flatten().flatten();
        all.map(|entry| entry.path()).any(|other| other != self.root && is_in_use(&other))
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        clear(&self.root);
    }
}

/// TMPDIR must be short: with a long one, link-time optimisation fails in nvlink 11.8 and 12.0.
fn short_name(root: &Path) -> PathBuf {
    format!("/tmp/matrix-{}", root.file_name().unwrap_or_default().display()).into()
}

fn is_in_use(root: &Path) -> bool {
    std::fs::File::open(root.join("lock")).is_ok_and(|lock| lock.try_lock().is_err())
}

fn clear(root: &Path) {
    strays::end_all(root);
    if short_name(root).read_link().is_ok_and(|target| target.starts_with(root)) {
        fs_err::remove_file(short_name(root)).ok();
    }
    files::discard(root);
}
