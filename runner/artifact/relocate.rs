//! Running an artifact where it cannot have the path that it was built at.
//!
//! The old path is overwritten in every file with a short link to the new directory. Slashes pad that to the same
//! length, so binaries stay valid.

use crate::files;
use anyhow::{Result, ensure};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// A link in /tmp to a directory. Dropping this removes the link.
pub struct Alias(tempfile::TempPath);

impl Alias {
    pub fn new(folder: &Path) -> Result<Self> {
        let link =
            tempfile::Builder::new().prefix("mx-").make_in("/tmp", |link| std::os::unix::fs::symlink(folder, link))?;
        Ok(Self(link.into_temp_path()))
    }

    /// The text that replaces `old`.
    pub fn padded_for(&self, old: &Path) -> Result<String> {
        let (link, length) = (files::text(&self.0), old.as_os_str().len());
        ensure!(link.len() <= length, "the path {} is too short to be replaced", old.display());
        Ok(format!("{link:/<length$}"))
    }

    /// Replaces `old` in the files and links of the directory.
    pub fn replace(&self, old: &Path) -> Result<()> {
        let (old_text, new_text) = (files::text(old), self.padded_for(old)?);
        for entry in walkdir::WalkDir::new(&self.0).min_depth(1) {
            let entry = entry?;
            let path = entry.path();
            if entry.path_is_symlink() {
                // Reading the link of a withheld file would count as asking for the file.
                let is_withheld = std::os::unix::fs::MetadataExt::mtime(&entry.metadata()?) == 0;
                if !is_withheld && let Ok(inside) = fs_err::read_link(path)?.strip_prefix(old) {
                    fs_err::remove_file(path)?;
                    fs_err::os::unix::fs::symlink(PathBuf::from(&new_text).join(inside), path)?;
                }
            } else if entry.file_type().is_file() {
                let places: Vec<usize> = memchr::memmem::find_iter(&crate::binary::map(path)?, &old_text).collect();
                if places.is_empty() {
                    continue;
                }
                let (modified, file) =
                    (entry.metadata()?.modified()?, std::fs::OpenOptions::new().write(true).open(path)?);
                places.into_iter().try_for_each(|place| file.write_all_at(new_text.as_bytes(), place as u64))?;
                file.set_modified(modified)?;
            }
        }
        Ok(())
    }
}
