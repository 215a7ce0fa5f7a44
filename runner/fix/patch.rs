//! The changes to the user's files: as a unified diff, and written in place.

use crate::files::StagedFile;
use anyhow::{Result, ensure};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// One file's content before and after the repairs.
pub struct FileChange {
    pub path: PathBuf,
    /// None for a new file.
    pub before: Option<Vec<u8>>,
    pub after: Vec<u8>,
}

pub struct Patch(pub Vec<FileChange>);

impl Patch {
    /// The folder that the diff's paths start at: `here`, unless a file is outside it.
    pub fn base<'a>(&self, here: &'a Path) -> &'a Path {
        let holds_all = |folder: &&Path| self.0.iter().all(|change| change.path.starts_with(folder));
        here.ancestors().find(holds_all).unwrap_or(here)
    }

    /// The unified diff, in the form that `git apply` and `patch -p1` accept.
    pub fn diff(&self, base: &Path) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        for FileChange { path, before, after } in &self.0 {
            let name = path.strip_prefix(base)?.as_os_str().as_bytes();
            // A tab marks the end of a name that has spaces.
            let end: &[u8] = if name.contains(&b' ') { b"\t\n" } else { b"\n" };
            let old = if before.is_some() { [b"a/", name, end].concat() } else { b"/dev/null\n".into() };
            text.extend([b"--- ", &old[..], b"+++ b/", name, end].concat());
            let lines = similar::TextDiff::from_lines(before.as_deref().unwrap_or_default(), &after[..]);
            lines.unified_diff().iter_hunks().try_for_each(|hunk| hunk.to_writer(&mut text))?;
        }
        Ok(text)
    }

    /// Writes nothing unless every file is as it was when it was copied.
    pub fn apply(&self) -> Result<()> {
        let draft = |change: &FileChange| StagedFile::replacing(&change.path, &change.after);
        let drafts: Vec<StagedFile> = self.0.iter().map(draft).collect::<Result<_>>()?;
        for FileChange { path, before, .. } in &self.0 {
            ensure!(
                std::fs::read(path).ok() == *before,
                "{} changed while the patch was being verified, so no file was written\nhint: run `matrix fix --apply` again",
                path.display()
            );
        }
        drafts.into_iter().try_for_each(StagedFile::publish)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_changed_file_stops_the_whole_patch() {
        let folder = tempfile::tempdir().unwrap();
        let change = |name: &str, now: &str| {
            fs_err::write(folder.path().join(name), now).unwrap();
            FileChange { path: folder.path().join(name), before: Some("old".into()), after: "new".into() }
        };
        let error = Patch(vec![change("a", "old"), change("b", "edited")]).apply().unwrap_err();
        assert!(error.to_string().contains("b changed while"));
        assert_eq!(fs_err::read_to_string(folder.path().join("a")).unwrap(), "old");
        assert_eq!(folder.path().read_dir().unwrap().count(), 2);
    }
}
