//! Stores files by their digests and JSON records by their keys. Anything that is damaged is treated as absent.

use crate::files;
use anyhow::Result;
use serde::{Serialize, de::DeserializeOwned};
use std::path::{Path, PathBuf};
use walkdir::os::unix::MetadataExt;

/// This file exists if the store may have grown since it was last trimmed.
const GROWN_MARKER: &str = "grown";

/// A folder of cached files and records.
#[derive(Clone)]
pub struct Store {
    root: PathBuf,
}

/// Updates the access time. Eviction uses that time, and most mounts do not update it on every read.
fn touch(path: &Path) {
    let now = std::fs::FileTimes::new().set_accessed(std::time::SystemTime::now());
    std::fs::File::open(path).and_then(|file| file.set_times(now)).ok();
}

/// Copies a file, or hard-links it if `may_link` is set. A hard link is safe only if nothing will write to the file.
fn copy_or_link(from: &Path, to: &Path, may_link: bool) -> std::io::Result<()> {
    if may_link {
        return files::link_or_copy(from, to);
    }
    fs_err::remove_file(to).ok();
    fs_err::copy(from, to).map(drop)
}

fn checksum_of(key: &str, body: &str) -> String {
    files::digest(&(key, files::digest_of_bytes(body.as_bytes())))
}

impl Store {
    pub fn new(root: PathBuf) -> Self {
        Self { root }
    }

    fn path(&self, kind: &str, name: &str) -> PathBuf {
        self.root.join(kind).join(name.get(..2).unwrap_or_default()).join(name)
    }

    pub fn read_record<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        let path = self.path("records", key);
        let text = std::fs::read_to_string(&path).ok()?;
        let (checksum, body) = text.split_once('\n')?;
        touch(&path);
        if checksum != checksum_of(key, body) {
            return None;
        }
        serde_json::from_str(body).ok()
    }

    pub fn write_record(&self, key: &str, record: &impl Serialize) -> Result<()> {
        let body = serde_json::to_string(record)?;
        files::write_atomically(&self.path("records", key), format!("{}\n{body}", checksum_of(key, &body)))?;
        Ok(fs_err::write(self.root.join(GROWN_MARKER), "")?)
    }

    pub fn add_file(&self, file: &Path, digest: &str, may_link: bool) -> Result<()> {
        let path = self.path("files", digest);
        let folder = path.parent().unwrap_or(&self.root);
        fs_err::create_dir_all(folder)?;
        let temporary =
            tempfile::Builder::new().make_in(folder, |temporary| copy_or_link(file, temporary, may_link))?;
        Ok(fs_err::rename(temporary.path(), &path)?)
    }

    /// Copies or links a stored file to `to`. Returns false if the file is missing or damaged, or cannot be written.
    pub fn restore_file(&self, digest: &str, to: &Path, may_link: bool) -> bool {
        let path = self.path("files", digest);
        touch(&path);
        files::digest_of_file(&path).is_ok_and(|found| found == digest) && copy_or_link(&path, to, may_link).is_ok()
    }

    /// Removes the least recently used files until the store is within the limit.
    pub fn trim(&self, limit: u64) {
        if fs_err::remove_file(self.root.join(GROWN_MARKER)).is_err() {
            return;
        }
        let entries =
            walkdir::WalkDir::new(&self.root).into_iter().flatten().filter(|entry| entry.file_type().is_file());
        let mut stored: Vec<_> =
            entries.filter_map(|entry| Some((entry.metadata().ok()?, entry.into_path()))).collect();
        stored.sort_by_key(|(file, _)| std::cmp::Reverse((file.atime(), file.atime_nsec())));
        let mut total_bytes = 0;
        for (file, path) in stored {
            total_bytes += file.blocks() * files::BLOCK_BYTES;
            if total_bytes > limit {
                fs_err::remove_file(path).ok();
            }
        }
    }
}
