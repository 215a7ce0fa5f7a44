//! Writes files atomically: each is written under a temporary name and then renamed.

use anyhow::{Context, Result};
use std::fs::{File, Permissions};
use std::io::{BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

const PREFIX: &str = ".matrix-draft-";
const BUFFER_BYTES: usize = 64 << 10;

/// A complete file that still has a temporary name. `publish` renames it, and dropping it removes it.
pub struct StagedFile {
    file: NamedTempFile,
    path: PathBuf,
}

impl StagedFile {
    pub fn new(path: &Path, fill: impl FnOnce(&mut BufWriter<&File>) -> Result<()>) -> Result<Self> {
        let write = || -> Result<_> {
            let folder = path.parent().unwrap_or(Path::new("."));
            fs_err::create_dir_all(folder)?;
            // A temporary file would be private by default. The umask applies to this mode, as for any new file.
            let mode = Permissions::from_mode(0o666);
            let file = tempfile::Builder::new().prefix(PREFIX).permissions(mode).tempfile_in(folder)?;
            let mut sink = BufWriter::with_capacity(BUFFER_BYTES, file.as_file());
            fill(&mut sink)?;
            sink.flush()?;
            drop(sink);
            Ok(file)
        };
        Ok(Self { file: write().with_context(|| cannot_write(path))?, path: path.to_owned() })
    }

    pub fn of(path: &Path, bytes: impl AsRef<[u8]>) -> Result<Self> {
        Self::new(path, |sink| Ok(sink.write_all(bytes.as_ref())?))
    }

    /// Stages new content for a user's file. If the file exists, symbolic links to it are followed and its permissions
    /// are kept.
    pub fn replacing(path: &Path, content: impl AsRef<[u8]>) -> Result<Self> {
        if !path.exists() {
            return Self::of(path, content);
        }
        let path = fs_err::canonicalize(path)?;
        Self::of(&path, content)?.with_permissions(fs_err::metadata(&path)?.permissions())
    }

    fn with_permissions(self, permissions: Permissions) -> Result<Self> {
        fs_err::set_permissions(self.file.path(), permissions)?;
        Ok(self)
    }

    pub fn publish(self) -> Result<()> {
        let renamed = self.file.persist(&self.path).map_err(|failure| failure.error);
        renamed.map(drop).with_context(|| cannot_write(&self.path))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Whether this is the temporary name of a [`StagedFile`], which a killed run may have left behind.
pub fn is_staged_file(file_name: &str) -> bool {
    file_name.starts_with(PREFIX)
}

pub fn write_atomically(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    StagedFile::of(path, bytes)?.publish()
}

pub fn write_script(path: &Path, text: &str) -> Result<()> {
    StagedFile::of(path, text)?.with_permissions(Permissions::from_mode(0o755))?.publish()
}

pub fn rewrite(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    StagedFile::replacing(path, content)?.publish()
}

/// Fails for a device, a pipe or a folder, because an atomic write would replace it.
pub fn ensure_regular(path: &Path) -> Result<()> {
    // /dev/stdout leads to a regular file if the output is redirected to one.
    let is_special = path.starts_with("/dev") && !path.starts_with("/dev/shm");
    anyhow::ensure!(
        !is_special && (path.is_file() || !path.exists()),
        "{} is not a regular file; name one",
        path.display()
    );
    Ok(())
}

/// Fails if the file holds anything that `matrix` did not write. `is_ours` is given the start of the file.
pub fn ensure_replaceable(path: &Path, is_ours: impl FnOnce(&str) -> bool) -> Result<()> {
    const HEAD_BYTES: u64 = 4096;
    ensure_regular(path)?;
    if !path.exists() {
        return Ok(());
    }
    let mut head = Vec::new();
    std::io::Read::read_to_end(&mut std::io::Read::take(fs_err::File::open(path)?, HEAD_BYTES), &mut head)?;
    anyhow::ensure!(
        head.is_empty() || is_ours(&String::from_utf8_lossy(&head)),
        "{} was not written by matrix, which won't replace it; move it, or name another file",
        path.display()
    );
    Ok(())
}
