//! Finds what a build command depends on: the cell's directory as it was when the command started, and the files
//! outside it.

use super::Cache;
use super::inputs::{Input, Snapshot};
use super::observe::{Access, Event};
use super::paths::PathMapper;
use crate::files::cell_layout;
use indexmap::IndexMap;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The most symbolic links that Linux follows in one path.
const MAX_LINKS: usize = 40;
/// The results of these programs depend on the clock or on modification times, which an entry does not record.
const TIME_DEPENDENT_PROGRAMS: [&str; 3] = ["date", "make", "gmake"];

/// The state of one file, directory or link in the cell's directory.
pub struct NodeState {
    kind: Snapshot,
    /// A file's stamp, or a directory's listing.
    content: Option<(Access, Snapshot)>,
}

impl NodeState {
    fn is_file(&self) -> bool {
        matches!(self.content, Some((Access::Read, _)))
    }

    /// A directory's listing is not compared, because each of its children has its own state.
    fn is_same_as(&self, other: &Self) -> bool {
        self.kind == other.kind && (!self.is_file() || self.content == other.content)
    }
}

pub type CellSnapshot = HashMap<PathBuf, NodeState>;

/// Whether a path was added, removed or changed.
pub fn differs(before: &CellSnapshot, after: &CellSnapshot, path: &Path) -> bool {
    match (before.get(path), after.get(path)) {
        (Some(old), Some(new)) => !old.is_same_as(new),
        _ => true,
    }
}

pub fn snapshot_cell(root: &Path) -> Result<CellSnapshot, walkdir::Error> {
    let describe = |entry: walkdir::DirEntry| {
        let access = if entry.file_type().is_dir() { Access::List } else { Access::Read };
        let content = (!entry.path_is_symlink()).then(|| (access, Snapshot::take(entry.path(), access)));
        let kind = Snapshot::take(entry.path(), Access::LinkStat);
        (entry.into_path(), NodeState { kind, content })
    };
    walkdir::WalkDir::new(root).into_iter().map(|entry| entry.map(describe)).collect()
}

/// Turns the accesses of a running command into its inputs.
pub struct CellInputs<'a> {
    cache: &'a Cache,
    paths: &'a PathMapper,
    untracked: &'a [PathBuf],
    before: &'a CellSnapshot,
    inside: HashMap<(PathBuf, Access), Input>,
    outside: IndexMap<(PathBuf, Access), Snapshot>,
    /// The system inputs of the command's compiler calls, as those calls saw them.
    from_compiler_calls: BTreeSet<Input>,
    written: HashSet<PathBuf>,
    /// Why the command cannot be cached.
    uncacheable_reason: Option<String>,
}

impl<'a> CellInputs<'a> {
    pub fn new(cache: &'a Cache, paths: &'a PathMapper, untracked: &'a [PathBuf], before: &'a CellSnapshot) -> Self {
        let (inside, outside, from_compiler_calls, written) = Default::default();
        Self {
            cache,
            paths,
            untracked,
            before,
            inside,
            outside,
            from_compiler_calls,
            written,
            uncacheable_reason: None,
        }
    }

    pub fn record(&mut self, event: Event) {
        if self.uncacheable_reason.is_some() {
            return;
        }
        let recorded = match event {
            Event::Input(path, access) | Event::PastInput(path, access, _) => self.record_read(&path, access),
            Event::Write(path) | Event::OtherChange(path) => self.record_write(&path),
            Event::Moved(path) => self.record_move(&path),
            Event::Unknown(why) => Err(why.to_owned()),
        };
        self.uncacheable_reason = recorded.err();
    }

    /// If two calls saw one file in different states, both states are kept, and the entry can then never be used.
    pub fn add_system_inputs(&mut self, inputs: Vec<Input>) {
        let is_tracked = |input: &Input| !self.cache.is_untracked(Path::new(&input.path), self.untracked);
        self.from_compiler_calls.extend(inputs.into_iter().filter(is_tracked));
    }

    fn is_inside(&self, path: &Path) -> bool {
        path.starts_with(&self.paths.cell_root)
    }

    /// Resolves a path for as long as it stays in the cell's directory, and records each component as an input.
    fn follow(&mut self, path: &Path, follows_last_link: bool) -> PathBuf {
        let reversed = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
        let (mut current, mut remaining) = (PathBuf::new(), reversed(&self.paths.working.join(path)));
        let mut links = 0;
        while let Some(name) = remaining.pop() {
            if name == ".." {
                current.pop();
                continue;
            }
            if name != "." {
                current.push(name);
            }
            if !self.is_inside(&current) && !self.paths.cell_root.starts_with(&current) {
                current.extend(remaining.iter().rev());
                break;
            }
            self.depend_on_kind(&current);
            let is_below_root = self.is_inside(&current) && current != self.paths.cell_root;
            let follows = is_below_root && links < MAX_LINKS && (follows_last_link || !remaining.is_empty());
            if follows && let Ok(target) = current.read_link() {
                links += 1;
                current.pop();
                remaining.extend(reversed(&target));
            }
        }
        current
    }

    fn depend_on_kind(&mut self, path: &Path) {
        let key = (path.to_owned(), Access::LinkStat);
        // If a directory did not exist at the start, its absence is the only input that is needed for the paths inside
        // it.
        let had_parent = path.parent().is_some_and(|parent| self.before.contains_key(parent));
        if had_parent && !self.inside.contains_key(&key) && !self.cache.is_untracked(path, self.untracked) {
            let kind = self.before.get(path).map_or(Snapshot::ABSENT, |state| state.kind.clone());
            self.inside.insert(key, kind.into_input(self.paths.portable(path), Access::LinkStat));
        }
    }

    fn record_read(&mut self, path: &Path, access: Access) -> Result<(), String> {
        let path = self.follow(path, access != Access::LinkStat);
        if self.cache.is_untracked(&path, self.untracked) {
            return Ok(());
        }
        if self.is_inside(&path) {
            return if matches!(access, Access::Read | Access::List) { self.depend_on_content(path) } else { Ok(()) };
        }
        if access == Access::Read && TIME_DEPENDENT_PROGRAMS.iter().any(|name| path.ends_with(name)) && path.is_file() {
            return Err(format!("it runs {}", path.display()));
        }
        // Resolving the path of a temporary folder looks up each of its ancestors, and one of those differs from run to
        // run.
        if access != Access::List && self.untracked.iter().any(|folder| folder.starts_with(&path)) {
            return Ok(());
        }
        let access = if access == Access::Read && path.is_dir() { Access::List } else { access };
        self.outside.entry((path, access)).or_insert_with_key(|(path, _)| Snapshot::take(path, access));
        Ok(())
    }

    fn depend_on_content(&mut self, path: PathBuf) -> Result<(), String> {
        let Some((content_access, before)) = self.before.get(&path).and_then(|state| state.content.clone()) else {
            return Ok(());
        };
        let key = (path, content_access);
        let (path, portable) = (&key.0, self.paths.portable(&key.0));
        if self.inside.contains_key(&key) {
            return Ok(());
        }
        let input = match content_access {
            Access::List => before.into_input(portable, Access::List),
            Access::Read if !self.written.contains(path) => {
                self.cache.hasher.make_input(path, portable, Access::Read, before)?
            }
            _ => return Ok(()),
        };
        self.inside.insert(key, input);
        Ok(())
    }

    /// Outside the cell's directory, a write counts as a read. If it changes the file, `finish` notices.
    fn record_write(&mut self, path: &Path) -> Result<(), String> {
        let is_directory = self.paths.working.join(path).is_dir();
        self.record_read(path, if is_directory { Access::Stat } else { Access::Read })?;
        // `preload/lookups.rs` relies on the toolkit's folder not changing.
        if self.follow(path, false).starts_with(self.paths.cell_root.join(cell_layout::CUDA_HOME)) {
            return Err("it changes the toolkit's folder".into());
        }
        let path = self.follow(path, true);
        if path.ends_with("build.ninja") && self.before.contains_key(&path) {
            return Err("it configures the project again".into());
        }
        self.written.insert(path);
        Ok(())
    }

    fn record_move(&mut self, path: &Path) -> Result<(), String> {
        let path = self.follow(path, false);
        if path.is_dir() && (self.before.contains_key(&path) || !self.is_inside(&path)) {
            return Err(format!("it moves the directory {}", path.display()));
        }
        self.record_read(&path, Access::LinkStat)?;
        self.record_read(&path, Access::Read)
    }

    /// `after` is the cell's directory as the command left it.
    pub fn finish(self, after: &CellSnapshot) -> Result<Vec<Input>, String> {
        if let Some(uncacheable_reason) = self.uncacheable_reason {
            return Err(uncacheable_reason);
        }
        for (path, before) in self.before.iter().filter(|(path, _)| !self.cache.is_untracked(path, self.untracked)) {
            let is_changed = differs(self.before, after, path);
            let access = if before.is_file() && after.contains_key(path) { Access::Read } else { Access::LinkStat };
            if is_changed && !self.inside.contains_key(&(path.clone(), access)) {
                return Err(format!("it changes {} without opening it", path.display()));
            }
        }
        let mut inputs: Vec<Input> = self.inside.into_values().chain(self.from_compiler_calls).collect();
        for ((path, access), before) in self.outside {
            let name = path.to_str().ok_or_else(|| format!("the name {} is not UTF-8", path.display()))?;
            inputs.push(self.cache.hasher.make_input(&path, name.to_owned(), access, before)?);
        }
        Ok(inputs)
    }
}
