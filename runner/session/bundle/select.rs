//! Which of the user's files go into a bundle: what the project tracks, and what a case names.
//!
//! CI pipelines upload bundles, so every other file is left out. It could be a key or a credential.

use super::manifest::{StoredNode, StoredTree};
use crate::artifact::FileTree;
use crate::config::Case;
use crate::plan::SourceScan;
use crate::{binary, files};
use itertools::Itertools;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

/// Decides which of the user's files are packed for one case.
pub struct FileSelection<'a> {
    case: &'a Case,
    scan: &'a SourceScan,
    /// The files that git tracks. None outside a repository.
    tracked: Option<HashSet<PathBuf>>,
    /// The files that no ignore file matches.
    not_ignored: HashSet<PathBuf>,
    /// The files that the run's arguments and commands name.
    arguments: HashSet<PathBuf>,
}

fn is_hidden(path: &Path) -> bool {
    path.iter().any(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// Whether a hidden file may be a test's data, as `.expected` is, and not a tool's settings or credentials.
fn is_data_file(path: &Path) -> bool {
    const SETTINGS: [&str; 9] = [".env", "rc", "cred", "secret", "token", "key", "pass", "auth", "conf"];
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    !path.parent().is_some_and(is_hidden) && !SETTINGS.iter().any(|part| name.contains(part))
}

impl<'a> FileSelection<'a> {
    /// `candidates` are the original paths of the files in the cell's copy of the sources.
    pub fn new(case: &'a Case, scan: &'a SourceScan, top: &Path, candidates: HashSet<PathBuf>) -> Self {
        let mut walk = ignore::WalkBuilder::new(top);
        walk.hidden(false).require_git(false).filter_entry(move |entry| candidates.contains(entry.path()));
        let words = case.run_words();
        let values = words.iter().flat_map(|word| word.split('='));
        Self {
            case,
            scan,
            tracked: files::tracked_by_git(&case.folder),
            not_ignored: walk.build().flatten().map(ignore::DirEntry::into_path).collect(),
            arguments: values.map(|value| files::normalize(&case.folder.join(value))).collect(),
        }
    }

    /// `path` is where the cell sees the file, and `source` is where its content comes from.
    pub fn includes(&self, path: &Path, source: &Path, top: &Path) -> bool {
        if self.case.run_files.iter().any(|named| path.starts_with(named)) || self.arguments.contains(path) {
            return true;
        }
        let inside = path.strip_prefix(top).unwrap_or(path);
        // `path` and `source` differ for a file behind a symbolic link that points outside the project.
        if path != source || inside.iter().any(|name| name == ".git") {
            return false;
        }
        let is_ordinary = self.not_ignored.contains(path) && !is_hidden(inside);
        let is_hidden_data = self.tracked.is_none() && self.not_ignored.contains(path) && is_data_file(inside);
        let is_mentioned = self.scan.mentions_file(path) && (is_ordinary || is_hidden_data);
        let is_tracked = self.tracked.as_ref().map_or(is_ordinary, |tracked| tracked.contains(path));
        let is_under = |folder: &PathBuf| path.starts_with(folder) && !self.case.folder.starts_with(folder);
        let is_used = if self.case.is_project() {
            self.tracked.is_some() || path.starts_with(&self.case.folder) || self.scan.folders.iter().any(is_under)
        } else {
            let in_folder = path.strip_prefix(&self.case.folder).ok().and_then(|inside| inside.iter().next());
            in_folder.is_some_and(|name| self.case.owns_folder || self.scan.mentions_file(Path::new(name)))
        };
        is_mentioned || (is_tracked && (is_used || self.scan.data_paths.iter().any(is_under)))
    }
}

/// The user's files that a bundle leaves out. They are still left out if the build touches, appends to or copies them.
pub struct WithheldFiles {
    by_place: HashMap<PathBuf, PathBuf>,
    by_size: HashMap<u64, Vec<PathBuf>>,
}

impl WithheldFiles {
    pub fn new(sources: &FileTree, stored: &StoredTree) -> Self {
        let is_withheld = |place: &Path| {
            place.iter().any(|name| name == ".git") || matches!(stored.get(place), Some(StoredNode::Withheld))
        };
        let withheld = sources.files().filter(|(place, _)| is_withheld(place));
        let by_place: HashMap<_, _> = withheld.map(|(place, file)| (place.to_owned(), file.source.clone())).collect();
        let by_size =
            by_place.values().filter_map(|file| Some((file.metadata().ok()?.len(), file.clone()))).into_group_map();
        Self { by_place, by_size }
    }

    /// Whether a build output contains a withheld file. ELF files are exempt, because a program may be identical to one
    /// that the user built by hand.
    pub fn found_in(&self, place: &Path, output: &Path) -> bool {
        let Ok(content) = binary::map(output) else { return false };
        let mut originals =
            self.by_size.get(&(content.len() as u64)).into_iter().flatten().chain(self.by_place.get(place));
        let is_start = |original: &PathBuf| {
            binary::map(original).is_ok_and(|start| !start.is_empty() && content.starts_with(&start))
        };
        !binary::is_elf(output) && originals.any(is_start)
    }
}
