//! A private folder for a program to run in, with its case's files at hand.

use crate::config::is_source;
use anyhow::Result;
use std::collections::VecDeque;
use std::path::Path;

/// How much is copied. Beyond that, files and folders are linked, and a program that writes to them writes through.
const MOST_ENTRIES: usize = 1000;
const MOST_BYTES: u64 = 64 << 20;

pub fn lay_out(sources: &Path, folder: &Path) -> Result<()> {
    let (mut entries, mut bytes) = (0, 0);
    let mut pending = VecDeque::from([(sources.to_owned(), folder.to_owned())]);
    while let Some((from, to)) = pending.pop_front() {
        let Some(listing) = from.read_dir().ok().filter(|_| entries < MOST_ENTRIES) else {
            fs_err::os::unix::fs::symlink(from, to)?;
            continue;
        };
        fs_err::create_dir(&to)?;
        for entry in listing {
            let entry = entry?;
            let (path, target, file) = (entry.path(), to.join(entry.file_name()), entry.metadata()?);
            entries += 1;
            if file.is_dir() && !entry.file_name().as_encoded_bytes().starts_with(b".") {
                pending.push_back((path, target));
            } else if file.is_file()
                && !is_source(&path)
                && bytes + file.len() <= MOST_BYTES
                && fs_err::copy(&path, &target).is_ok()
            {
                bytes += file.len();
            } else {
                fs_err::os::unix::fs::symlink(path, target)?;
            }
        }
    }
    Ok(())
}
