//! Which of the user's files a cell gets a private copy of.
//!
//! The case's folder, and the folders that the source scan shows it to use, are copied whole. The rest of its
//! repository
//! is copied up to a size budget, and what exceeds the budget appears as read-only links.

use super::tree::{FileNode, FileTree, Node, up_to_cell};
use crate::config::{Case, is_source};
use crate::plan::SourceScan;
use crate::{binary, files};
use anyhow::Result;
use itertools::Itertools;
use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

/// These two folders are inside a cell's directory.
const SOURCE_FOLDER: &str = "source";
const REPOSITORIES_FOLDER: &str = "repositories";
/// The budgets for copying files that the case is not known to use.
const PROJECT_BUDGET: Budget = Budget { bytes: 32 << 20, entries: 3000 };
const PROGRAM_BUDGET: Budget = Budget { bytes: 4 << 20, entries: 200 };
/// The budget for copying the target of one link that leads outside the tree.
const LINK_BUDGET: Budget = Budget { bytes: 256 << 20, entries: 20_000 };
const MAX_NESTED_LINKS: u32 = 3;
const MAX_NAME_BYTES: usize = 255;
/// The copy of a file that git does not track is backdated by this much.
const UNTRACKED_AGE: Duration = Duration::from_secs(20 * 365 * 24 * 3600);
/// How many levels of folders, from the project's root upwards, may hold files that a case uses.
const MAX_LEVELS_UP: usize = 4;

#[derive(Clone, Copy)]
struct Budget {
    bytes: u64,
    entries: usize,
}

impl Budget {
    /// The budget that is left after copying this path. None if the path does not fit.
    fn remaining_after(mut self, path: &Path) -> Option<Self> {
        for entry in walkdir::WalkDir::new(path).follow_root_links(false).into_iter().flatten() {
            self.entries = self.entries.checked_sub(1)?;
            self.bytes = self.bytes.checked_sub(entry.metadata().ok()?.len())?;
        }
        Some(self)
    }
}

/// The user's files that each cell of a case gets a private copy of.
pub struct SourceTree {
    pub files: std::sync::Arc<FileTree>,
    /// The user's folder that contains all of the copied files.
    pub top: PathBuf,
    /// Libraries and objects with kernels that came with the sources, by their paths in the cell.
    pub prebuilt: Vec<PathBuf>,
}

/// Walks the user's files and collects the nodes of a `FileTree`.
struct Scanner {
    top: PathBuf,
    /// The path of `top` inside a cell's directory.
    top_in_cell: PathBuf,
    nodes: FileTree,
    /// Whether the cell can have read-only links to the user's files.
    can_link: bool,
    /// For a project: the files under version control. A build's old outputs are not among them.
    tracked: Option<HashSet<PathBuf>>,
    /// The names of the project's `.cu` files, without their extension.
    cuda_stems: Vec<String>,
    prebuilt: Vec<PathBuf>,
    /// The cache and toolkit folders of `matrix`, which are never copied.
    matrix_folders: [PathBuf; 2],
}

/// The root of the git repository that holds this folder. For a submodule it is the root of the superproject, which
/// holds the submodule's history.
fn repository_of(folder: &Path) -> Option<&Path> {
    let mut found = None;
    // A home folder under version control is not a project.
    for above in folder.ancestors().take_while(|above| Some(*above) != dirs::home_dir().as_deref()) {
        if above.join(".git").exists() {
            found = Some(above);
        }
        if above.join(".git").is_dir() {
            break;
        }
    }
    found
}

impl SourceTree {
    pub fn scan(case: &Case, config_root: &Path, scan: &SourceScan, can_link: bool) -> Result<Self> {
        let (folder, is_project) = (case.folder.as_path(), case.is_project());
        let mut project_root = folder;
        if is_project {
            let candidates =
                repository_of(folder).into_iter().chain([config_root]).filter(|root| folder.starts_with(root));
            project_root = candidates.min_by_key(|root| root.iter().count()).unwrap_or(folder);
        }
        let highest_allowed = project_root
            .ancestors()
            .take(MAX_LEVELS_UP)
            .filter(|above| above.parent().is_some())
            .last()
            .unwrap_or(project_root);
        let mut used_by_build = Vec::new();
        if is_project {
            used_by_build.extend(&scan.folders);
        }
        let mut used = used_by_build
            .into_iter()
            .chain(&scan.data_paths)
            .chain(&case.run_files)
            .filter(|path| path.starts_with(highest_allowed))
            .cloned()
            .collect_vec();
        let top = project_root
            .ancestors()
            .find(|above| used.iter().all(|path| path.starts_with(above)))
            .unwrap_or(project_root)
            .to_owned();
        // A folder above the case is not copied whole, since the case uses only part of it.
        used.retain(|path| !folder.starts_with(path));
        if case.owns_folder || is_project {
            used.push(folder.to_owned());
        } else {
            used.extend(children(folder).into_iter().filter(|path| scan.mentions_file(path)));
        }
        if is_project && let Some(repository) = repository_of(folder) {
            used.push(repository.join(".git"));
        }

        let tracked = is_project.then(|| files::tracked_by_git(folder).unwrap_or_default());
        let mut scanner = Scanner::new(&top, &top_in_cell(&top), can_link, tracked)?;
        scanner.cuda_stems =
            scan.cuda_sources.keys().filter_map(|path| Some(path.file_stem()?.to_str()?.to_owned())).collect();
        let mut budget = if is_project { PROJECT_BUDGET } else { PROGRAM_BUDGET };
        let mut pending = std::collections::VecDeque::from([top.clone()]);
        while let Some(path) = pending.pop_front() {
            let leads_to_used = folder.starts_with(&path) || used.iter().any(|inner| inner.starts_with(&path));
            if !is_project && is_source(&path) && !scan.mentions_file(&path) {
                continue;
            } else if used.contains(&path) {
                scanner.add(&path, &scanner.path_in_cell(&path), 0)?;
            } else if leads_to_used {
                scanner.nodes.0.insert(scanner.path_in_cell(&path), Node::Folder);
                pending.extend(children(&path));
            } else if path.starts_with(project_root)
                && let Some(left) = budget.remaining_after(&path)
            {
                budget = left;
                scanner.add(&path, &scanner.path_in_cell(&path), 0)?;
            } else if !scanner.is_output(&path) {
                scanner.add_shared(
                    &path,
                    &scanner.path_in_cell(&path),
                    is_project && path.starts_with(project_root),
                )?;
            }
        }
        if is_project {
            scanner.add_siblings()?;
        } else {
            scanner.nodes.0.retain(|path, _| !is_source(path) || scan.mentions_file(path));
        }
        Ok(Self { files: scanner.nodes.into(), top, prebuilt: scanner.prebuilt })
    }

    /// Where one of the user's paths is inside a cell's directory.
    pub fn path_in_cell(&self, path: &Path) -> Option<PathBuf> {
        Some(top_in_cell(&self.top).join(path.strip_prefix(&self.top).ok()?).components().collect())
    }

    /// The user's path that a path inside a cell's directory stands for.
    pub fn original_of(top: &Path, cell_path: &Path) -> Option<PathBuf> {
        Some(top.parent()?.join(cell_path.strip_prefix(SOURCE_FOLDER).ok()?))
    }
}

/// Where the top folder of the sources is inside a cell's directory.
fn top_in_cell(top: &Path) -> PathBuf {
    Path::new(SOURCE_FOLDER).join(top.file_name().unwrap_or("root".as_ref()))
}

/// The tree of a whole file or folder, to be laid out at `cell_path`.
pub fn copy_of(source: &Path, cell_path: &Path) -> Result<FileTree> {
    let mut scanner = Scanner::new(source, cell_path, false, None)?;
    scanner.add(source, cell_path, 0)?;
    Ok(scanner.nodes)
}

fn children(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).sorted().collect()
}

/// The folder that a linked worktree's `.git` file names by an absolute path.
fn linked_git_folder(file: &Path) -> Option<PathBuf> {
    if !file.ends_with(".git") {
        return None;
    }
    let folder = PathBuf::from(files::read_lossy(file).strip_prefix("gitdir:")?.trim());
    if folder.is_absolute() { folder.canonicalize().ok() } else { None }
}

/// The modification time for a built file that came with the sources, so that make rebuilds it if it can.
fn long_ago() -> SystemTime {
    std::time::UNIX_EPOCH + Duration::from_secs(1)
}

impl Scanner {
    fn new(top: &Path, top_in_cell: &Path, can_link: bool, tracked: Option<HashSet<PathBuf>>) -> Result<Self> {
        let matrix_folders = [files::cache_folder()?, files::toolkit_folder()?];
        let (top, top_in_cell, nodes, prebuilt) =
            (top.to_owned(), top_in_cell.to_owned(), FileTree::default(), Vec::new());
        Ok(Self { top, top_in_cell, nodes, can_link, tracked, cuda_stems: Vec::new(), prebuilt, matrix_folders })
    }

    fn path_in_cell(&self, path: &Path) -> PathBuf {
        self.top_in_cell.join(path.strip_prefix(&self.top).unwrap_or(path)).components().collect()
    }

    /// Whether a folder is a cache, a build tree or a folder of reports.
    fn is_output(&self, folder: &Path) -> bool {
        let has = |name: &str| folder.join(name).exists();
        self.matrix_folders.iter().any(|own| own == folder)
            || (has("CACHEDIR.TAG") && !has("pyvenv.cfg"))
            || (has("results.json") && has("junit.xml"))
            || (has("CMakeCache.txt") && !has("CMakeLists.txt"))
    }

    /// Adds a read-only link to `source`. Where no link is possible, `source` is copied if it `is_needed`.
    fn add_shared(&mut self, source: &Path, cell_path: &Path, is_needed: bool) -> Result<()> {
        if self.can_link {
            self.nodes.0.insert(cell_path.to_owned(), Node::Shared { source: source.to_owned(), is_needed });
        } else if is_needed {
            self.add(source, cell_path, MAX_NESTED_LINKS)?;
        }
        Ok(())
    }

    /// Links the files and folders beside the top folder, since a build outside `matrix` would see them too.
    fn add_siblings(&mut self) -> Result<()> {
        const MAX_SIBLINGS: usize = 500;
        let siblings = self.top.parent().map(children).filter(|all| all.len() <= MAX_SIBLINGS).unwrap_or_default();
        for path in siblings.iter().filter(|path| **path != self.top).collect_vec() {
            self.add_shared(path, &self.top_in_cell.with_file_name(path.file_name().unwrap_or_default()), false)?;
        }
        Ok(())
    }

    /// Adds a file, a link or a whole folder. What cannot be read is left out, as a build could not read it either.
    fn add(&mut self, path: &Path, cell_path: &Path, links_followed: u32) -> Result<()> {
        let Ok(metadata) = path.symlink_metadata() else { return Ok(()) };
        if metadata.is_symlink() {
            return self.add_link(path, cell_path, links_followed);
        }
        if metadata.is_file()
            && let Some(git_folder) = linked_git_folder(path)
        {
            return self.add_linked_repository(&git_folder, cell_path);
        }
        if metadata.is_file() {
            return self.add_file(path, cell_path);
        }
        if !metadata.is_dir() || (path != self.top && self.is_output(path)) {
            return Ok(());
        }
        let is_in_git =
            path.parent().is_some_and(|parent| parent.join("HEAD").is_file() && parent.join("refs").is_dir());
        if is_in_git && path.ends_with("objects") {
            // With this file, git reads existing objects from the user's repository and writes new ones to the copy.
            self.nodes.0.insert(cell_path.join("info/alternates"), Node::Text(format!("{}\n", path.display())));
            return Ok(());
        }
        if (is_in_git && path.ends_with("lfs")) || path.join("pyvenv.cfg").exists() {
            return self.add_shared(path, cell_path, false);
        }
        self.nodes.0.insert(cell_path.to_owned(), Node::Folder);
        children(path).iter().try_for_each(|child| {
            self.add(child, &cell_path.join(child.file_name().unwrap_or_default()), links_followed)
        })
    }

    /// Gives the cell its own copy of a worktree's repository, so that git in a build cannot change the user's.
    fn add_linked_repository(&mut self, git_folder: &Path, cell_path: &Path) -> Result<()> {
        let common = files::normalize(&git_folder.join(files::read_lossy(&git_folder.join("commondir")).trim()));
        let copy = Path::new(REPOSITORIES_FOLDER).join(&files::digest(&common)[..8]).join(".git");
        self.add(&common, &copy, MAX_NESTED_LINKS)?;
        let destination =
            up_to_cell(cell_path).join(copy).join(git_folder.strip_prefix(&common).unwrap_or(Path::new("")));
        self.nodes.0.insert(cell_path.to_owned(), Node::Text(format!("gitdir: {}\n", destination.display())));
        Ok(())
    }

    /// Whether a file with kernels comes from an earlier build of the project, and not from a third party.
    fn is_from_earlier_build(&self, path: &Path) -> bool {
        let Ok(bytes) = binary::map(path) else { return false };
        // nvcc's intermediate file is named after the source, and that name stays among the symbols.
        let ends = memchr::memmem::find_iter(&bytes, b".cudafe1.cpp").collect_vec();
        let is_library = path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("lib"));
        if ends.is_empty() {
            return binary::is_elf(path) && !is_library;
        }
        let names = ends.iter().map(|end| String::from_utf8_lossy(&bytes[end.saturating_sub(MAX_NAME_BYTES)..*end]));
        let mut stems = names.map(|name| {
            name.rsplit_once(".compute_").filter(|(_, arch)| arch.len() < 5).map_or(&*name, |(stem, _)| stem).to_owned()
        });
        stems.any(|stem| {
            self.cuda_stems.iter().any(|own| stem.strip_suffix(own).is_some_and(|start| start.ends_with(['_', '\0'])))
        })
    }

    /// Adds a file. The outputs of an earlier build are left out or backdated, so that they can't be mistaken for this
    /// build's.
    fn add_file(&mut self, path: &Path, cell_path: &Path) -> Result<()> {
        // A draft is a report that this run is writing, and it is about to be renamed.
        let is_staged_file = files::is_staged_file(&path.file_name().unwrap_or_default().to_string_lossy());
        if is_staged_file || std::fs::File::open(path).is_err() {
            return Ok(());
        }
        let mut file = FileNode::of(path)?;
        let is_built = || {
            binary::is_elf(path)
                || path
                    .extension()
                    .is_some_and(|extension| ["a", "ptx", "fatbin"].iter().any(|built| extension == *built))
        };
        if let Some(tracked) = &self.tracked
            && is_built()
        {
            let has_kernels = binary::map(path)
                .and_then(|bytes| binary::inspect::Contents::of(&bytes))
                .is_ok_and(|contents| !contents.with_kernels.is_empty());
            if has_kernels && !tracked.contains(path) && self.is_from_earlier_build(path) {
                return Ok(());
            }
            if has_kernels {
                self.prebuilt.push(cell_path.to_owned());
            }
            file.modified = long_ago();
        } else if self.tracked.as_ref().is_some_and(|tracked| !tracked.is_empty() && !tracked.contains(path)) {
            // The file may be generated, such as a header of embedded kernels. Backdating it makes make generate it
            // again.
            file.modified = file.modified.checked_sub(UNTRACKED_AGE).unwrap_or(file.modified).max(long_ago());
        }
        self.nodes.0.insert(cell_path.to_owned(), Node::File(file));
        Ok(())
    }

    /// Adds a symbolic link. The copy must not lead back to the user's files, or a build could write to them through
    /// it.
    fn add_link(&mut self, path: &Path, cell_path: &Path, links_followed: u32) -> Result<()> {
        let link_target = fs_err::read_link(path)?;
        let real = path.canonicalize().unwrap_or_else(|_| path.with_file_name(&link_target));
        let is_inside = real.starts_with(&self.top) && !real.components().contains(&Component::ParentDir);
        if is_inside || (!real.exists() && link_target.is_relative()) {
            let levels_up = link_target.components().filter(|part| *part == Component::ParentDir).count();
            let stays_inside = link_target.is_relative()
                && path.ancestors().nth(levels_up + 1).is_some_and(|base| base.starts_with(&self.top));
            let destination = if stays_inside || !is_inside {
                link_target
            } else {
                up_to_cell(cell_path).join(self.path_in_cell(&real))
            };
            self.nodes.0.insert(cell_path.to_owned(), Node::Link(destination));
            return Ok(());
        }
        if self.top.starts_with(&real) || links_followed >= MAX_NESTED_LINKS {
            return self.add_shared(&real, cell_path, false);
        }
        if self.can_link && LINK_BUDGET.remaining_after(&real).is_none() {
            return self.add_shared(&real, cell_path, true);
        }
        self.add(&real, cell_path, links_followed + 1)
    }
}
