//! Records the state of the paths that a command used, and checks whether that state has changed.

use super::observe::Access;
use super::store::Store;
use crate::files;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

/// The digests of files above this size are saved for later runs.
const LARGE_FILE_BYTES: u64 = 256 << 10;
/// A file counts as binary if this many bytes at its start include a null byte.
const BINARY_CHECK_BYTES: usize = 1024;
const EXECUTE_BITS: u32 = 0o111;
/// Some file systems keep times to the nearest two seconds. A file that changed more recently could change again
/// without a new time.
const TIME_RESOLUTION: Duration = Duration::from_secs(2);
/// The compiler reads the clock without a system call, so its arguments and sources are searched for these macros.
pub const CLOCK_MACROS: [&str; 3] = ["__DATE__", "__TIME__", "__TIMESTAMP__"];

/// A file's device, inode, size, and change time in seconds and nanoseconds. It changes whenever the file does: an
/// editor can preserve a file's size and modification time, but not its change time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FileStamp(u64, u64, u64, i64, i64);

impl FileStamp {
    fn of(file: &Metadata) -> Self {
        Self(file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec())
    }

    /// Whether the last change is so old that another change would give the file a new stamp.
    fn is_reliable(self) -> bool {
        let Self(.., seconds, nanoseconds) = self;
        let changed = SystemTime::UNIX_EPOCH + Duration::new(seconds as u64, nanoseconds as u32);
        changed.elapsed().is_ok_and(|age| age > TIME_RESOLUTION)
    }
}

/// What exists at a path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum PathState {
    Absent,
    Directory,
    /// A directory, with a digest of the names in it.
    Listing(String),
    Link(PathBuf),
    File {
        executable: bool,
    },
}

/// A path's state at one moment, without its content.
#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot {
    state: PathState,
    /// Set only for a file that the command reads.
    stamp: Option<FileStamp>,
}

impl Snapshot {
    pub const ABSENT: Self = Self { state: PathState::Absent, stamp: None };

    /// Makes the input for a path whose content was not read.
    pub fn into_input(self, portable: String, access: Access) -> Input {
        Input { path: portable, access, state: self.state, digest: None, stamp: None }
    }

    pub fn is_absent(&self) -> bool {
        self.state == PathState::Absent
    }

    /// The snapshot of a file or directory whose status another process has read.
    pub fn from_status(status: &libc::stat, access: Access) -> Self {
        if status.st_mode & libc::S_IFMT == libc::S_IFDIR {
            return Self { state: PathState::Directory, stamp: None };
        }
        let stamp =
            FileStamp(status.st_dev, status.st_ino, status.st_size as u64, status.st_ctime, status.st_ctime_nsec);
        let state = PathState::File { executable: status.st_mode & EXECUTE_BITS != 0 };
        Self { state, stamp: (access == Access::Read).then_some(stamp) }
    }

    pub fn take(path: &Path, access: Access) -> Self {
        let metadata = if access == Access::LinkStat { path.symlink_metadata() } else { path.metadata() };
        let Ok(metadata) = metadata else { return Self::ABSENT };
        let state = if metadata.is_symlink() {
            PathState::Link(path.read_link().unwrap_or_default())
        } else if !metadata.is_dir() {
            PathState::File { executable: metadata.mode() & EXECUTE_BITS != 0 }
        } else if access == Access::List {
            let names = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
            PathState::Listing(files::digest(&names.sorted().collect_vec()))
        } else {
            PathState::Directory
        };
        let is_read = access == Access::Read && !metadata.is_dir();
        Self { state, stamp: is_read.then(|| FileStamp::of(&metadata)) }
    }
}

/// A path that a command used, and the state that it had then.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Input {
    /// The path in the form that `PathMapper::portable` returns.
    pub path: String,
    pub access: Access,
    pub state: PathState,
    /// The digest of the content, if the file was read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// While the file has this stamp, it need not be read again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stamp: Option<FileStamp>,
}

/// The digest of a file's content, and whether the content uses one of the `CLOCK_MACROS`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileDigest {
    pub digest: String,
    pub reads_the_clock: bool,
}

/// Computes the digests of files, and avoids reading a file twice.
pub struct FileHasher {
    store: Store,
    /// The folder of the toolkits that `matrix` installed.
    installed: PathBuf,
    by_stamp: Mutex<HashMap<FileStamp, FileDigest>>,
}

impl FileHasher {
    pub fn new(store: Store, installed: PathBuf) -> Self {
        Self { store, installed, by_stamp: Mutex::default() }
    }

    /// Returns None if the path is not a readable regular file.
    pub fn digest_of(&self, path: &Path) -> Option<FileDigest> {
        let file = path.metadata().ok().filter(Metadata::is_file)?;
        let stamp = FileStamp::of(&file);
        if let Some(content) = self.by_stamp.lock().unwrap().get(&stamp) {
            return Some(content.clone());
        }
        let is_large = file.len() > LARGE_FILE_BYTES;
        if is_large && path.starts_with(&self.installed) {
            // The hashes of the installed packages are already in every key, and reading the compilers would be slow.
            return Some(FileDigest { digest: format!("{} {}", file.len(), file.mtime()), reads_the_clock: false });
        }
        let key = (is_large && stamp.is_reliable()).then(|| files::digest(&("content", stamp)));
        let content = match key.as_ref().and_then(|key| self.store.read_record(key)) {
            Some(content) => content,
            None => {
                let content = hash_file(path)?;
                if let Some(key) = &key {
                    self.store.write_record(key, &content).ok();
                }
                content
            }
        };
        if stamp.is_reliable() {
            self.by_stamp.lock().unwrap().insert(stamp, content.clone());
        }
        Some(content)
    }

    /// Makes an input from a snapshot that was taken before the command used the path. The error says why the command
    /// cannot be cached.
    pub fn make_input(&self, path: &Path, portable: String, access: Access, before: Snapshot) -> Result<Input, String> {
        let is_installed = path.starts_with(&self.installed);
        if is_installed && before.stamp.is_none() {
            return Ok(before.into_input(portable, access));
        }
        let content = match before.stamp {
            Some(_) => {
                Some(self.digest_of(path).ok_or_else(|| format!("it reads {}, which is not a file", path.display()))?)
            }
            None => None,
        };
        // These files never change, but each new hard link to one gives it another change time.
        let is_immutable = super::paths::is_in_scratch(&portable) || is_installed;
        let now = Snapshot::take(path, access);
        if now.state != before.state || (now.stamp != before.stamp && !is_immutable) {
            return Err(format!("{} changed while it ran", path.display()));
        }
        if content.as_ref().is_some_and(|content| content.reads_the_clock) {
            return Err(format!("{} uses the date or time", path.display()));
        }
        let (digest, stamp) = (content.map(|content| content.digest), before.stamp.filter(|stamp| stamp.is_reliable()));
        Ok(Input { path: portable, access, state: before.state, digest, stamp })
    }

    pub fn is_unchanged(&self, input: &Input, path: &Path) -> bool {
        let now = Snapshot::take(path, input.access);
        let has_same_content = || self.digest_of(path).map(|content| content.digest) == input.digest;
        now.state == input.state && (now.stamp.is_none() || now.stamp == input.stamp || has_same_content())
    }
}

fn hash_file(path: &Path) -> Option<FileDigest> {
    let bytes = std::fs::read(path).ok()?;
    let is_text = memchr::memchr(0, &bytes[..bytes.len().min(BINARY_CHECK_BYTES)]).is_none();
    let reads_the_clock =
        is_text && CLOCK_MACROS.iter().any(|name| memchr::memmem::find(&bytes, name.as_bytes()).is_some());
    Some(FileDigest { digest: files::digest_of_bytes(&bytes), reads_the_clock })
}

/// Groups the files that GCC's `#pragma once` treats as one file: those with the same content and modification time.
pub fn identical_files(inputs: &[Input], resolve: impl Fn(&str) -> PathBuf) -> Vec<Vec<String>> {
    let by_content = inputs.iter().filter_map(|input| Some((input.digest.as_ref()?, &input.path))).into_group_map();
    let modified = |path: &&String| resolve(path).metadata().map(|file| file.mtime()).ok();
    // A checkout gives files arbitrary times, so grouping other copies would cause needless misses.
    let may_have_pragma = |path: &str| {
        std::fs::read(resolve(path)).is_ok_and(|content| memchr::memmem::find(&content, b"once").is_some())
    };
    let copies = by_content.into_values().filter(|paths| paths.len() > 1 && may_have_pragma(paths[0]));
    let groups = copies.flat_map(|paths| paths.into_iter().into_group_map_by(modified).into_values());
    groups.filter(|paths| paths.len() > 1).map(|paths| paths.into_iter().cloned().sorted().collect()).sorted().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_copies_that_may_use_pragma_once_are_grouped_by_their_times() {
        let folder = tempfile::tempdir().unwrap();
        let hasher = FileHasher::new(Store::new(folder.path().join("store")), folder.path().join("toolkits"));
        let input = |(name, content, seconds): (&str, &str, u64)| {
            let path = folder.path().join(name);
            fs_err::write(&path, content).unwrap();
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
            std::fs::File::open(&path).unwrap().set_modified(time).unwrap();
            hasher.make_input(&path, name.into(), Access::Read, Snapshot::take(&path, Access::Read)).unwrap()
        };
        let once = "#pragma once";
        let files =
            [("a.h", once, 1), ("b.h", once, 1), ("c.h", once, 2), ("a.cu", "int a;", 1), ("b.cu", "int a;", 1)];
        assert_eq!(identical_files(&files.map(input), |name| folder.path().join(name)), [["a.h", "b.h"]]);
    }
}
