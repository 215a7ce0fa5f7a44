//! The private copy of a project in which repairs are made and verified.
//!
//! The copy mirrors the machine's whole file system, so that relative paths still lead to the same files. The cases'
//! folders and the edited files are real copies, and everything else is a symbolic link.

use super::patch::{FileChange, Patch};
use super::source_file::{self, Edit};
use crate::artifact::{self, FileTree, Node};
use crate::config::{Case, Config, Kind};
use crate::files;
use anyhow::Result;
use fs_err::os::unix::fs::symlink;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// A larger file is linked instead of copied.
const MAX_COPIED_BYTES: u64 = 8 << 20;
/// The usual names of folders that hold third-party code.
const VENDOR_FOLDERS: [&str; 9] =
    ["third_party", "third-party", "thirdparty", "3rdparty", "vendor", "external", "extern", "_deps", "node_modules"];

/// A copy of the project that can be edited. Its methods take the paths of the user's own files, not those of the copy.
pub struct PrivateCopy {
    mirror: PathBuf,
    /// The folders whose files may be edited.
    roots: Vec<PathBuf>,
    /// The content of each edited file when it was copied. None for a new file.
    originals: BTreeMap<PathBuf, Option<Vec<u8>>>,
}

/// The outermost folder that belongs to the case's project.
fn root_of(case: &Case, config: &Config) -> PathBuf {
    let repository = files::git_root(&case.folder).filter(|top| Some(*top) != dirs::home_dir().as_deref());
    let is_under_config = config.file.is_some() && case.folder.starts_with(&config.root);
    let configured = is_under_config.then_some(config.root.as_path());
    let outermost = repository.into_iter().chain(configured).min_by_key(|root| root.iter().count());
    outermost.unwrap_or(&case.folder).to_owned()
}

impl PrivateCopy {
    /// `mirror` is an empty folder.
    pub fn new(mirror: PathBuf, config: &Config) -> Result<Self> {
        let mut roots: Vec<PathBuf> = config.cases.iter().map(|case| root_of(case, config)).collect();
        let mut copied_folders = Vec::new();
        for (case, root) in config.cases.iter().zip(&roots) {
            if case.is_project() {
                copied_folders.push(root);
            } else if case.owns_folder {
                copied_folders.push(&case.folder);
            }
        }
        copied_folders.sort();
        copied_folders.dedup_by(|inner, outer| inner.starts_with(outer));
        let copied_folders: Vec<PathBuf> = copied_folders.into_iter().cloned().collect();
        if config.file.is_some() {
            roots.push(config.root.clone());
        }
        let copy = Self { mirror, roots, originals: BTreeMap::new() };
        copy.link_children(Path::new("/"))?;
        copied_folders.iter().try_for_each(|folder| copy.copy_folder(folder))?;
        for case in &config.cases {
            let sources = match &case.kind {
                Kind::Program { sources } => &sources[..],
                Kind::Kernel { source, .. } => std::slice::from_ref(source),
                _ => &[],
            };
            sources
                .iter()
                .try_for_each(|source| copy.replace_links_with_copies(&files::normalize(&case.folder.join(source))))?;
        }
        copy.replace_links_with_copies(&config.root)?;
        for file in config.file.iter().chain(&config.lock_file()).filter(|file| file.exists()) {
            copy.replace_links_with_copies(&config.root.join(file.file_name().unwrap_or_default()))?;
        }
        Ok(copy)
    }

    pub fn path_of(&self, original: &Path) -> PathBuf {
        self.mirror.join(original.strip_prefix("/").unwrap_or(original))
    }

    /// The user's path that a path of the copy stands for. Any other path stands for itself.
    pub fn original_of(&self, path: &Path) -> PathBuf {
        let path = files::normalize(path);
        let original = path.strip_prefix(&self.mirror).map_or(path.clone(), |inside| Path::new("/").join(inside));
        original.canonicalize().unwrap_or(original)
    }

    /// The text with the user's paths in place of the copy's.
    pub fn with_original_paths(&self, text: &str) -> String {
        text.replace(&files::path_string(&self.mirror), "")
    }

    fn link_children(&self, folder: &Path) -> Result<()> {
        // A folder above the project may allow entering but not listing.
        let mut children = folder.read_dir().into_iter().flatten().flatten();
        Ok(children.try_for_each(|child| symlink(child.path(), self.path_of(&child.path())))?)
    }

    /// Replaces each link on the path to this file or folder with a real copy, so that writing there cannot reach the
    /// user's files.
    pub fn replace_links_with_copies(&self, original: &Path) -> Result<()> {
        for path in original.ancestors().collect::<Vec<_>>().into_iter().rev() {
            let mirrored = self.path_of(path);
            if mirrored.is_symlink() {
                fs_err::remove_file(&mirrored)?;
            } else if mirrored.exists() {
                continue;
            }
            if path.is_dir() {
                fs_err::create_dir(&mirrored)?;
                self.link_children(path)?;
            } else if path.is_file() {
                fs_err::copy(path, &mirrored)?;
            }
        }
        Ok(())
    }

    fn copy_folder(&self, folder: &Path) -> Result<()> {
        let Some((parent, name)) = folder.parent().zip(folder.file_name()) else { return Ok(()) };
        self.replace_links_with_copies(parent)?;
        fs_err::remove_file(self.path_of(folder)).ok();
        let mut tree = artifact::copy_of(folder, Path::new(name))?;
        for node in tree.0.values_mut() {
            if let Node::File(file) = node
                && file.source.metadata()?.len() > MAX_COPIED_BYTES
            {
                *node = Node::Link(file.source.clone());
            }
        }
        tree.lay_out(&self.path_of(parent), &FileTree::default(), None)
    }

    /// Whether a file is the project's own: not a toolkit's, a submodule's or a vendored library's.
    pub fn is_editable(&self, file: &Path) -> bool {
        let is_foreign = |folder: &Path| {
            let name = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            VENDOR_FOLDERS.contains(&&*name)
                || folder.join(".git").exists()
                || folder.join("pyvenv.cfg").exists()
                || folder.join("conda-meta").exists()
        };
        let is_in = |root: &PathBuf| {
            file.starts_with(root) && !file.ancestors().skip(1).take_while(|folder| folder != root).any(is_foreign)
        };
        let is_toolkit_file = files::toolkit_folder().is_ok_and(|folder| file.starts_with(folder));
        self.roots.iter().any(is_in) && !is_toolkit_file
    }

    /// The text of a file in the copy. It is empty if the file does not exist.
    pub fn read(&self, file: &Path) -> String {
        source_file::decode(&std::fs::read(self.path_of(file)).unwrap_or_default())
    }

    /// Returns whether the file changed.
    pub fn edit(&mut self, file: &Path, edits: Vec<Edit>) -> Result<bool> {
        if edits.is_empty() || !self.is_editable(file) {
            return Ok(false);
        }
        self.replace_links_with_copies(file)?;
        let before = std::fs::read(self.path_of(file)).ok();
        let after = source_file::apply_edits(before.as_deref().unwrap_or_default(), edits);
        let has_changed = before.as_ref() != Some(&after);
        self.originals.entry(file.to_owned()).or_insert(before);
        files::rewrite(&self.path_of(file), after)?;
        Ok(has_changed)
    }

    pub fn revert(&mut self, file: &Path) -> Result<()> {
        match self.originals.remove(file) {
            Some(Some(content)) => files::rewrite(&self.path_of(file), content),
            Some(None) => Ok(fs_err::remove_file(self.path_of(file))?),
            None => Ok(()),
        }
    }

    pub fn patch(&self) -> Result<Patch> {
        let change = |(path, before): (&PathBuf, &Option<Vec<u8>>)| {
            Ok(FileChange { path: path.clone(), before: before.clone(), after: fs_err::read(self.path_of(path))? })
        };
        Ok(Patch(self.originals.iter().map(change).collect::<Result<_>>()?))
    }
}
