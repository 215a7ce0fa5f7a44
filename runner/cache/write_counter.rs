//! Counts a command's writes in a file that `preload/lookups.rs` maps into memory. After each write, that library
//! forgets which paths were missing.

use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// This path is relative to a cell's directory.
const FILE: &str = ".matrix/write-count";

/// Dropping this removes the file.
pub struct WriteCounter {
    path: PathBuf,
    file: std::fs::File,
    count: u64,
}

impl WriteCounter {
    pub fn new(cell_root: &Path) -> std::io::Result<Self> {
        let path = cell_root.join(FILE);
        let mut counter = Self { file: fs_err::File::create(&path)?.into_file(), path, count: 0 };
        counter.increment()?;
        Ok(counter)
    }

    pub fn increment(&mut self) -> std::io::Result<()> {
        self.count += 1;
        self.file.write_all_at(&self.count.to_ne_bytes(), 0)
    }
}

impl Drop for WriteCounter {
    fn drop(&mut self) {
        fs_err::remove_file(&self.path).ok();
    }
}
