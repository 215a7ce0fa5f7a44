//! Tells `preload/lookups.rs` when a path that CMake found missing may have been created.

use crate::files::cell_layout;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// The library remembers nothing about these folders of a cell's directory. It has the same list.
const WRITABLE_FOLDERS: [&str; 5] = ["source", "build", cell_layout::HOME, cell_layout::TMP, cell_layout::INTERNAL];
/// This path is relative to a cell's directory.
const FLAG_FILE: &str = ".matrix/created-paths";

/// A file of one byte that the library maps into memory. Dropping this sets the byte and removes the file.
pub struct CreatedFlag {
    file: std::fs::File,
    cell_root: PathBuf,
}

impl CreatedFlag {
    pub fn new(cell_root: &Path) -> std::io::Result<Self> {
        let file = fs_err::File::create(cell_root.join(FLAG_FILE))?.into_file();
        file.write_all_at(&[0], 0)?;
        Ok(Self { file, cell_root: cell_root.to_owned() })
    }

    pub fn set(&self) {
        self.file.write_all_at(&[1], 0).ok();
    }

    /// Call this before the command creates or replaces a path, whose links must be resolved.
    pub fn before_creating(&self, path: &Path) {
        let is_in_writable_folder = |relative: &Path| WRITABLE_FOLDERS.iter().any(|name| relative.starts_with(name));
        if !path.strip_prefix(&self.cell_root).is_ok_and(is_in_writable_folder) {
            self.set();
        }
    }
}

impl Drop for CreatedFlag {
    fn drop(&mut self) {
        self.set();
        fs_err::remove_file(self.cell_root.join(FLAG_FILE)).ok();
    }
}
