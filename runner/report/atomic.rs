//! Files that are whole or absent: each is written under another name and then renamed.

use anyhow::{Context, Result};
use std::fs::{File, Permissions};
use std::io::{BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

const DRAFT_PREFIX: &str = ".matrix-draft-";

pub type Sink<'a> = BufWriter<&'a File>;

/// A finished file that does not have its name yet. Dropping it removes it.
pub struct Draft {
    file: NamedTempFile,
    path: PathBuf,
}

impl Draft {
    pub fn new(path: &Path, fill: impl FnOnce(&mut Sink) -> Result<()>) -> Result<Self> {
        let write = || -> Result<_> {
            // The umask narrows this, as for any new file; a temporary one would be private.
            let file = (tempfile::Builder::new().prefix(DRAFT_PREFIX).permissions(Permissions::from_mode(0o666)))
                .tempfile_in(path.parent().unwrap_or(Path::new(".")))?;
            let mut sink = BufWriter::with_capacity(1 << 16, file.as_file());
            fill(&mut sink)?;
            sink.flush()?;
            drop(sink);
            Ok(file)
        };
        Ok(Self { file: write().with_context(|| cannot_write(path))?, path: path.to_owned() })
    }

    pub fn of_text(path: &Path, text: &str) -> Result<Self> {
        Self::new(path, |sink| Ok(sink.write_all(text.as_bytes())?))
    }

    pub fn publish(self) -> Result<()> {
        self.file
            .persist(&self.path)
            .map(drop)
            .map_err(|failure| failure.error)
            .with_context(|| cannot_write(&self.path))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Whether this is what a killed run left of a [`Draft`].
pub fn is_draft(file_name: &str) -> bool {
    file_name.starts_with(DRAFT_PREFIX)
}

/// Replaces the text of a user's file, through any link to it and with its permissions kept.
pub fn rewrite(path: &Path, text: &str) -> Result<()> {
    let path = fs_err::canonicalize(path)?;
    let draft = Draft::of_text(&path, text)?;
    fs_err::set_permissions(draft.file.path(), fs_err::metadata(&path)?.permissions())?;
    draft.publish()
}
