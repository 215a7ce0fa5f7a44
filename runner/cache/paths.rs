//! Naming paths so that an entry holds for another cell, run or checkout.

use crate::files;
use std::path::{Path, PathBuf};

const SCRATCH: &str = "\u{1}scratch";
const BUILD: &str = "\u{1}build";
const WORKING: &str = "\u{1}cwd";

/// The directories of one command that differ from run to run.
#[derive(Clone)]
pub struct Paths {
    pub working: PathBuf,
    /// The cell's directory.
    pub build: PathBuf,
    /// Holds nvcc's intermediate files. None until the command has to run.
    pub scratch: Option<PathBuf>,
    /// The command names its working directory, so its entries hold there alone.
    pub is_anchored: bool,
}

impl Paths {
    /// Each directory with its placeholder. One that may be inside another comes first.
    fn placeholders(&self) -> Vec<(&Path, &'static str)> {
        let mut all = Vec::new();
        all.extend(self.scratch.as_deref().map(|scratch| (scratch, SCRATCH)));
        let working = (!self.is_anchored).then_some((self.working.as_path(), WORKING));
        if self.working.starts_with(&self.build) {
            all.extend(working.into_iter().chain([(self.build.as_path(), BUILD)]));
        } else {
            all.extend([(self.build.as_path(), BUILD)].into_iter().chain(working));
        }
        all
    }

    pub fn portable(&self, path: &Path) -> String {
        let inside = |(folder, placeholder): (&Path, &str)| {
            // `strip_prefix` would drop a final slash, which makes the lookup of a file fail.
            let rest = path.to_str()?.strip_prefix(folder.to_str()?)?;
            (rest.is_empty() || rest.starts_with('/')).then(|| format!("{placeholder}{rest}"))
        };
        self.placeholders().into_iter().find_map(inside).unwrap_or_else(|| files::text(path))
    }

    pub fn portable_text(&self, text: &str) -> String {
        let replace = |text: String, (folder, placeholder): (&Path, &str)| {
            text.replace(&format!("{}/", folder.display()), &format!("{placeholder}/"))
        };
        self.placeholders().into_iter().fold(text.to_owned(), replace)
    }

    pub fn local_text(&self, text: &str) -> String {
        if !text.contains('\u{1}') {
            return text.to_owned();
        }
        // Messages about intermediate files are shown as if those were in the cell's directory.
        let scratch = self.scratch.as_deref().unwrap_or(&self.build);
        let all = [(SCRATCH, scratch), (BUILD, &self.build), (WORKING, &self.working)];
        all.into_iter()
            .fold(text.to_owned(), |text, (placeholder, folder)| text.replace(placeholder, &files::text(folder)))
    }

    pub fn resolve(&self, portable: &str) -> PathBuf {
        self.working.join(self.local_text(portable))
    }

    /// Whether the path merely leads to one of the directories. Resolving a path looks at each of its ancestors.
    pub fn is_ancestor(&self, path: &Path) -> bool {
        self.placeholders().into_iter().any(|(folder, _)| folder.starts_with(path))
    }

    /// Whether an output names the working or build directory, and so holds only while those stay the same.
    pub fn appears_in(&self, content: &[u8]) -> bool {
        let persistent = self.placeholders().into_iter().filter(|(_, placeholder)| *placeholder != SCRATCH);
        persistent
            .into_iter()
            .any(|(folder, _)| memchr::memmem::find(content, folder.as_os_str().as_encoded_bytes()).is_some())
    }

    pub fn location(&self) -> String {
        files::digest(&(&self.working, &self.build))
    }
}

pub fn is_in_scratch(portable: &str) -> bool {
    portable.starts_with(SCRATCH)
}

/// Whether the path is the same for every command: that of a toolkit or of the system.
pub fn is_system(portable: &str) -> bool {
    portable.starts_with('/')
}
