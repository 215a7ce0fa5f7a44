//! Replaces directories in paths with placeholders, so that an entry is valid for another cell, run or checkout.

use crate::files;
use std::path::{Path, PathBuf};

/// Every placeholder starts with this character.
const PLACEHOLDER_START: char = '\u{1}';
const SCRATCH: &str = "\u{1}scratch";
const CELL_ROOT: &str = "\u{1}build";
const WORKING: &str = "\u{1}cwd";

/// Converts between real paths and portable ones. A portable path has a placeholder for each directory that differs
/// from run to run.
#[derive(Clone)]
pub struct PathMapper {
    pub working: PathBuf,
    /// The cell's directory.
    pub cell_root: PathBuf,
    /// Holds nvcc's intermediate files. It is None until the command has to run.
    pub scratch: Option<PathBuf>,
    /// The command depends on the path of its working directory, so its entries are valid only in that directory.
    pub is_tied_to_working_dir: bool,
}

impl PathMapper {
    /// Each directory with its placeholder. A directory that may be inside another comes before it.
    fn placeholders(&self) -> Vec<(&Path, &'static str)> {
        let mut all = Vec::new();
        all.extend(self.scratch.as_deref().map(|scratch| (scratch, SCRATCH)));
        let working = if self.is_tied_to_working_dir { None } else { Some((self.working.as_path(), WORKING)) };
        if self.working.starts_with(&self.cell_root) {
            all.extend(working.into_iter().chain([(self.cell_root.as_path(), CELL_ROOT)]));
        } else {
            all.extend([(self.cell_root.as_path(), CELL_ROOT)].into_iter().chain(working));
        }
        all
    }

    pub fn portable(&self, path: &Path) -> String {
        let inside = |(folder, placeholder): (&Path, &str)| {
            // `strip_prefix` would drop a final slash, which makes the lookup of a file fail.
            let rest = path.to_str()?.strip_prefix(folder.to_str()?)?;
            (rest.is_empty() || rest.starts_with('/')).then(|| format!("{placeholder}{rest}"))
        };
        self.placeholders().into_iter().find_map(inside).unwrap_or_else(|| files::path_string(path))
    }

    pub fn portable_text(&self, text: &str) -> String {
        let replace = |text: String, (folder, placeholder): (&Path, &str)| {
            text.replace(&format!("{}/", folder.display()), &format!("{placeholder}/"))
        };
        self.placeholders().into_iter().fold(text.to_owned(), replace)
    }

    pub fn local_text(&self, text: &str) -> String {
        if !text.contains(PLACEHOLDER_START) {
            return text.to_owned();
        }
        // Messages about intermediate files are shown as if those were in the cell's directory.
        let scratch = self.scratch.as_deref().unwrap_or(&self.cell_root);
        let all = [(SCRATCH, scratch), (CELL_ROOT, &self.cell_root), (WORKING, &self.working)];
        all.into_iter()
            .fold(text.to_owned(), |text, (placeholder, folder)| text.replace(placeholder, &files::path_string(folder)))
    }

    pub fn resolve(&self, portable: &str) -> PathBuf {
        self.working.join(self.local_text(portable))
    }

    /// Whether the path is one of the directories or an ancestor of one. Resolving a path looks up each of its
    /// ancestors.
    pub fn is_ancestor(&self, path: &Path) -> bool {
        self.placeholders().into_iter().any(|(folder, _)| folder.starts_with(path))
    }

    /// Whether an output contains the path of the working directory or of the cell's directory. Such an output is valid
    /// only while those paths stay the same.
    pub fn appears_in(&self, content: &[u8]) -> bool {
        let without_scratch = self.placeholders().into_iter().filter(|(_, placeholder)| *placeholder != SCRATCH);
        without_scratch
            .into_iter()
            .any(|(folder, _)| memchr::memmem::find(content, folder.as_os_str().as_encoded_bytes()).is_some())
    }

    /// A digest of the paths of the working directory and the cell's directory.
    pub fn location(&self) -> String {
        files::digest(&(&self.working, &self.cell_root))
    }
}

pub fn is_in_scratch(portable: &str) -> bool {
    portable.starts_with(SCRATCH)
}

/// Whether the path is the same for every command, as the toolkit's and the system's paths are.
pub fn is_system(portable: &str) -> bool {
    portable.starts_with('/')
}
