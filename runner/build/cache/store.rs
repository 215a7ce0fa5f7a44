//! Files and records on disk, by name. Whatever is damaged or gone reads as absent.

use crate::files;
use anyhow::Result;
use serde::{Serialize, de::DeserializeOwned};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

pub struct Store {
    root: PathBuf,
    has_grown: AtomicBool,
}

/// Eviction goes by access time, which most mounts don't keep up by themselves.
fn touch(path: &Path) {
    let now = std::fs::FileTimes::new().set_accessed(std::time::SystemTime::now());
    std::fs::File::open(path).and_then(|file| file.set_times(now)).ok();
}

/// A second name for the file, or a copy where the file system has no such thing.
pub fn link_or_copy(from: &Path, to: &Path) -> std::io::Result<()> {
    fs_err::remove_file(to).ok();
    fs_err::hard_link(from, to).or_else(|_| fs_err::copy(from, to).map(drop))
}

impl Store {
    pub fn new(root: PathBuf) -> Self {
        Self { root, has_grown: AtomicBool::new(false) }
    }

    fn path(&self, kind: &str, name: &str) -> PathBuf {
        self.root.join(kind).join(name.get(..2).unwrap_or_default()).join(name)
    }

    pub fn record<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        let path = self.path("records", key);
        let text = std::fs::read_to_string(&path).ok()?;
        let (checksum, body) = text.split_once('\n')?;
        touch(&path);
        (checksum == files::digest(&(key, body))).then(|| serde_json::from_str(body).ok())?
    }

    pub fn keep_record(&self, key: &str, record: &impl Serialize) -> Result<()> {
        self.has_grown.store(true, Ordering::Relaxed);
        let body = serde_json::to_string(record)?;
        files::write_whole(&self.path("records", key), format!("{}\n{body}", files::digest(&(key, &body))))
    }

    /// Keeps a file, and gives the name to ask for it by.
    pub fn keep_file(&self, file: &Path) -> Result<String> {
        let digest = files::digest_of_file(file)?;
        let path = self.path("files", &digest);
        let folder = path.parent().unwrap_or(&self.root);
        fs_err::create_dir_all(folder)?;
        let draft = tempfile::Builder::new().make_in(folder, |draft| link_or_copy(file, draft))?;
        fs_err::rename(draft.path(), &path)?;
        Ok(digest)
    }

    /// Puts a kept file in place, and says whether it was there and whole.
    pub fn fetch_file(&self, digest: &str, to: &Path) -> bool {
        let path = self.path("files", digest);
        touch(&path);
        let is_whole = link_or_copy(&path, to).is_ok() && files::digest_of_file(to).is_ok_and(|found| found == digest);
        if !is_whole {
            fs_err::remove_file(to).ok();
        }
        is_whole
    }

    /// Drops what was used longest ago, down to the limit.
    pub fn trim(&self, limit: u64) {
        if !self.has_grown.load(Ordering::Relaxed) {
            return;
        }
        let entries =
            walkdir::WalkDir::new(&self.root).into_iter().flatten().filter(|entry| entry.file_type().is_file());
        let mut files: Vec<_> = entries.filter_map(|entry| Some((entry.metadata().ok()?, entry.into_path()))).collect();
        files.sort_by_key(|(file, _)| std::cmp::Reverse((file.atime(), file.atime_nsec())));
        let mut kept = 0;
        for (file, path) in files {
            kept += file.blocks() * 512;
            if kept > limit {
                fs_err::remove_file(path).ok();
            }
        }
    }
}
