//! A list of files that can be laid out as a directory, as often as needed.

use anyhow::Result;
use fs_err::os::unix::fs::symlink;
use std::collections::BTreeMap;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// The links of withheld files lead into this folder, which stays empty unless a test writes through one.
const WITHHELD_FOLDER: &str = ".matrix/withheld";

/// A regular file of a `FileTree`.
#[derive(Clone, Debug, PartialEq)]
pub struct FileNode {
    /// Where its content is on this machine.
    pub source: PathBuf,
    pub executable: bool,
    /// make uses this to decide what to rebuild.
    pub modified: SystemTime,
}

impl FileNode {
    pub fn of(source: &Path) -> Result<Self> {
        let file = fs_err::metadata(source)?;
        Ok(Self { source: source.to_owned(), executable: file.mode() & 0o100 != 0, modified: file.modified()? })
    }
}

/// One entry of a `FileTree`.
#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Folder,
    File(FileNode),
    Text(String),
    Link(PathBuf),
    /// A file or folder of the user's that is too large to copy for each cell. It appears as a read-only link.
    /// Where no link can be read-only, it is copied if it `is_needed`, and otherwise left out.
    Shared {
        source: PathBuf,
        is_needed: bool,
    },
    /// A file that was left out of a bundle. It appears as a dangling link, so that an attempt to open it can be
    /// detected.
    Withheld,
    /// A source that the build deleted.
    Removed,
}

/// Files, folders and links, by their paths inside a cell's directory.
#[derive(Clone, Debug, Default)]
pub struct FileTree(pub BTreeMap<PathBuf, Node>);

impl FileTree {
    /// Creates the files in `folder`, except those that are also in `replaced`. `read_only_root` is where the cell's
    /// commands see this machine's files read-only.
    pub fn lay_out(&self, folder: &Path, replaced: &Self, read_only_root: Option<&Path>) -> Result<()> {
        // A build may replace a folder by a file or a link.
        let is_replaced = |path: &Path| {
            replaced.0.contains_key(path)
                || path.ancestors().any(|above| replaced.0.get(above).is_some_and(|node| *node != Node::Folder))
        };
        let mut last_parent = None;
        for (index, (path, node)) in self.0.iter().enumerate().filter(|(_, (path, _))| !is_replaced(path)) {
            if *node == Node::Removed {
                continue;
            }
            let target = folder.join(path);
            if last_parent != path.parent() {
                last_parent = path.parent();
                fs_err::create_dir_all(target.parent().unwrap_or(folder))?;
            }
            match (node, read_only_root) {
                (Node::Folder, _) => fs_err::create_dir_all(target)?,
                (Node::File(file), _) => {
                    fs_err::copy(&file.source, &target)?;
                    fs_err::set_permissions(
                        &target,
                        PermissionsExt::from_mode(if file.executable { 0o755 } else { 0o644 }),
                    )?;
                    std::fs::File::open(&target)?.set_modified(file.modified)?;
                }
                (Node::Text(text), _) => fs_err::write(target, text)?,
                (Node::Link(destination), _) => symlink(destination, target)?,
                (Node::Shared { source, .. }, Some(root)) => symlink(root.join(source.strip_prefix("/")?), target)?,
                (Node::Shared { source, is_needed: true }, None) => {
                    super::sources::copy_of(source, path)?.lay_out(folder, &Self::default(), None)?
                }
                (Node::Withheld, _) => withhold(folder, path, index)?,
                (Node::Shared { .. } | Node::Removed, _) => {}
            }
        }
        Ok(())
    }

    /// How `folder` differs from this tree, which was laid out in it.
    pub fn changes_in(&self, folder: &Path) -> Result<Self> {
        let mut changes = BTreeMap::new();
        let mut seen = std::collections::HashSet::new();
        // A build may leave a folder that cannot be read.
        for entry in walkdir::WalkDir::new(folder).min_depth(1).into_iter().flatten() {
            let (path, kind) = (entry.relative_path().to_owned(), entry.file_type());
            let change = match self.0.get(&path) {
                Some(Node::Folder) if kind.is_dir() => None,
                Some(Node::Shared { .. }) if kind.is_symlink() => None,
                Some(Node::Text(_)) if kind.is_file() => None,
                _ if kind.is_dir() => Some(Node::Folder),
                original if kind.is_symlink() => {
                    Some(Node::Link(fs_err::read_link(entry.path())?)).filter(|link| Some(link) != original)
                }
                _ if !kind.is_file() => None,
                original => {
                    let file = FileNode::of(entry.path())?;
                    let is_same = |old: &FileNode| (old.modified, old.executable) == (file.modified, file.executable);
                    let is_unchanged = matches!(original, Some(Node::File(old)) if is_same(old));
                    if is_unchanged { None } else { Some(Node::File(file)) }
                }
            };
            changes.extend(change.map(|node| (path.clone(), node)));
            seen.insert(path);
        }
        let removed =
            self.0.iter().filter(|(path, node)| !seen.contains(*path) && !matches!(node, Node::Shared { .. }));
        changes.extend(removed.map(|(path, _)| (path.clone(), Node::Removed)));
        Ok(Self(changes))
    }

    pub fn files(&self) -> impl Iterator<Item = (&Path, &FileNode)> {
        self.0
            .iter()
            .filter_map(|(path, node)| if let Node::File(file) = node { Some((path.as_path(), file)) } else { None })
    }

    /// The withheld files that a run in `folder` tried to open.
    pub fn withheld_but_opened(&self, folder: &Path) -> Vec<&Path> {
        let was_followed = |path: &&Path| {
            let link = folder.join(path);
            link.symlink_metadata().is_ok_and(|link| link.is_symlink() && link.atime() > 0) && !link.exists()
        };
        self.withheld().filter(was_followed).collect()
    }

    pub fn withheld(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().filter(|(_, node)| **node == Node::Withheld).map(|(path, _)| path.as_path())
    }
}

/// The relative path from the folder that holds this file to the cell's directory.
pub(super) fn up_to_cell(cell_path: &Path) -> PathBuf {
    std::iter::repeat_n("..", cell_path.iter().count() - 1).collect()
}

/// Makes a dangling link with an access time of zero. Following the link updates that time, which shows that a run
/// tried to open the file.
fn withhold(folder: &Path, path: &Path, index: usize) -> Result<()> {
    use nix::sys::stat::{UtimensatFlags, utimensat};
    fs_err::create_dir_all(folder.join(WITHHELD_FOLDER))?;
    let link = folder.join(path);
    symlink(up_to_cell(path).join(WITHHELD_FOLDER).join(index.to_string()), &link)?;
    let never = nix::sys::time::TimeSpec::new(0, 0);
    Ok(utimensat(nix::fcntl::AT_FDCWD, &link, &never, &never, UtimensatFlags::NoFollowSymlink)?)
}
