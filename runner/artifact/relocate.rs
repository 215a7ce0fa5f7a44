//! Running an artifact where it cannot have the path that it was built at.
//!
//! In every file, the old path is overwritten with the path of a short symbolic link to the new directory. The new path
//! is padded with slashes to the length of the old one, so that binaries stay valid.

use crate::files;
use anyhow::{Result, ensure};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// A symbolic link in /tmp to a directory. Dropping this value removes the link.
pub struct ShortLink(tempfile::TempPath);

impl ShortLink {
    pub fn new(folder: &Path) -> Result<Self> {
        let link =
            tempfile::Builder::new().prefix("mx-").make_in("/tmp", |link| std::os::unix::fs::symlink(folder, link))?;
        Ok(Self(link.into_temp_path()))
    }

    /// The link's path, padded to the length of `old`.
    pub fn padded_for(&self, old: &Path) -> Result<String> {
        let (link, length) = (files::path_string(&self.0), old.as_os_str().len());
        ensure!(link.len() <= length, "the path {} is too short to be replaced", old.display());
        Ok(format!("{link:/<length$}"))
    }

    /// Replaces `old` in the files and links of the directory.
    pub fn replace(&self, old: &Path) -> Result<()> {
        let (old_text, new_text) = (files::path_string(old), self.padded_for(old)?);
        for entry in walkdir::WalkDir::new(&self.0).min_depth(1) {
            let entry = entry?;
            let path = entry.path();
            if entry.path_is_symlink() {
                // Reading a withheld file's link would update its access time, as if the run had opened the file.
                let is_withheld = walkdir::os::unix::MetadataExt::mtime(&entry.metadata()?) == 0;
                if !is_withheld && let Ok(inside) = fs_err::read_link(path)?.strip_prefix(old) {
                    fs_err::remove_file(path)?;
                    fs_err::os::unix::fs::symlink(PathBuf::from(&new_text).join(inside), path)?;
                }
            } else if entry.file_type().is_file() {
                let offsets: Vec<usize> = memchr::memmem::find_iter(&crate::binary::map(path)?, &old_text).collect();
                if offsets.is_empty() {
                    continue;
                }
                let (modified, file) =
                    (entry.metadata()?.modified()?, std::fs::OpenOptions::new().write(true).open(path)?);
                offsets.into_iter().try_for_each(|offset| file.write_all_at(new_text.as_bytes(), offset as u64))?;
                file.set_modified(modified)?;
            }
        }
        Ok(())
    }
}
