//! Creates a cache entry by observing a command, and finds and replays entries that are still valid.

use super::Cache;
use super::cell_changes::Change;
use super::inputs::{Input, Snapshot, identical_files};
use super::observe::{Access, Event};
use super::paths::{self, PathMapper};
use super::preload;
use super::process::{FIRST_ABNORMAL_STATUS, Process, ProcessResult};
use super::store::Store;
use crate::record::ProcessEnd;
use crate::{binary, diagnose, files};
use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// How many entries are kept for one command, so that switching between branches still gives cache hits.
const ENTRIES_PER_KEY: usize = 4;
const HARMLESS_DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/tty"];

/// What a command read and what it did. Paths and messages are in their portable form.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CacheEntry {
    pub inputs: Vec<Input>,
    pub exit: i32,
    pub stdout: String,
    pub stderr: String,
    pub outputs: BTreeMap<String, OutputFile>,
    /// A whole build command has these in place of `outputs`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Change>,
    /// An output contains the path of the working directory or of the cell's directory.
    pub is_tied_to_location: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OutputFile {
    pub digest: String,
    pub executable: bool,
}

/// An entry on disk. Most commands read the same system files, so that list is stored once, under its digest.
#[derive(Serialize, Deserialize)]
struct EntryOnDisk {
    entry: CacheEntry,
    system_inputs: String,
    identical_files: Vec<Vec<String>>,
    /// If an output contains a path, the entry is valid only at this `PathMapper::location`.
    location: Option<String>,
}

/// An entry that is in the store. `entry` does not include the system inputs, which `Cache::system_inputs` loads.
pub struct SavedEntry {
    pub entry: CacheEntry,
    /// The digest of the list of system inputs.
    pub system_inputs: String,
}

/// A command that ran under observation.
pub struct ObservedRun {
    pub result: ProcessResult,
    /// The error says why the command cannot be cached.
    pub entry: Result<CacheEntry, String>,
}

/// The paths that a running command has used so far.
#[derive(Default)]
struct Accesses {
    inputs: IndexMap<(PathBuf, Access), Snapshot>,
    written: IndexSet<PathBuf>,
    uncacheable_reason: Option<String>,
}

impl CacheEntry {
    pub fn to_result(&self, paths: &PathMapper) -> ProcessResult {
        let (stdout, stderr) = (paths.local_text(&self.stdout), paths.local_text(&self.stderr));
        ProcessResult { end: ProcessEnd::Exit(self.exit), stdout, stderr, seconds: 0.0, cached: true, miss: None }
    }
}

/// Whether the same command would end the same way again.
fn is_repeatable(result: &ProcessResult) -> bool {
    let text = result.text();
    // An entry does not record whether the output path was writable, so a failure to write must not be cached.
    let write_errors =
        ["Read-only file system", "Permission denied", "can't create", "open output file", "opening dependency file"];
    let is_transient =
        ["internal compiler error", "signal"].iter().chain(&write_errors).any(|sign| text.contains(sign));
    match result.end {
        ProcessEnd::Exit(0) => true,
        ProcessEnd::Exit(FIRST_ABNORMAL_STATUS..) | ProcessEnd::Signal(_) | ProcessEnd::TimedOut => false,
        ProcessEnd::Exit(_) => diagnose::machine_fault(&text).is_none() && !is_transient && !text.is_empty(),
    }
}

impl Cache {
    /// Whether the cache ignores a path. It ignores the kernel's own files, temporary files, and the files of a
    /// container's image.
    pub(super) fn is_untracked(&self, path: &Path, temporary: &[PathBuf]) -> bool {
        let is_in_image = self.setup.mounts.as_ref().is_some_and(|mounts| {
            path.is_absolute() && !path.starts_with("/dev") && !mounts.iter().any(|mount| path.starts_with(mount))
        });
        // A build can learn about the GPU from /proc/driver.
        let is_kernel_file =
            (path.starts_with("/proc") && !path.starts_with("/proc/driver")) || path.starts_with("/sys");
        let is_temporary = temporary.iter().any(|folder| path.starts_with(folder));
        is_kernel_file || is_temporary || is_in_image || HARMLESS_DEVICES.iter().any(|device| path == Path::new(device))
    }

    /// Runs a process under observation. Its outputs stay where it wrote them.
    pub(super) fn observe(&self, process: &Process, paths: &PathMapper) -> Result<ObservedRun> {
        let library = preload::FOR_COMPILERS.install(&self.setup.scratch_folder)?;
        let process = Process { env: &preload::with_library(process.env, &library), ..*process };
        let temporary = [process.temporary.to_owned(), fs_err::canonicalize(process.temporary)?, library];
        let mut accesses = Accesses::default();
        let result = process.run(Some(&mut |event| match event {
            Event::Input(path, _)
            | Event::PastInput(path, ..)
            | Event::Write(path)
            | Event::OtherChange(path)
            | Event::Moved(path)
                if self.is_untracked(&path, &temporary) || temporary.iter().any(|folder| folder.starts_with(&path)) => {
            }
            Event::Moved(path) => {
                if !accesses.written.contains(&path) {
                    accesses.uncacheable_reason = Some(format!("it moves {}", path.display()));
                }
            }
            Event::Input(path, access) => {
                if !accesses.written.contains(&path) {
                    let take = |(path, _): &(PathBuf, _)| Snapshot::take(&paths.working.join(path), access);
                    accesses.inputs.entry((path, access)).or_insert_with_key(take);
                }
            }
            Event::PastInput(path, access, found) => {
                if !accesses.written.contains(&path) {
                    accesses.inputs.entry((path, access)).or_insert(found);
                }
            }
            Event::Write(path) => {
                accesses.written.insert(path);
            }
            Event::OtherChange(path) => accesses.uncacheable_reason = Some(format!("it creates {}", path.display())),
            Event::Unknown(why) => accesses.uncacheable_reason = Some(why.to_owned()),
        }))?;
        let entry = if !is_repeatable(&result) || files::is_disk_full(process.temporary) {
            Err("it failed for a reason that may be transient".to_owned())
        } else {
            self.make_entry(accesses, &result, paths)
        };
        Ok(ObservedRun { result, entry })
    }

    fn make_entry(&self, accesses: Accesses, result: &ProcessResult, paths: &PathMapper) -> Result<CacheEntry, String> {
        if let Some(uncacheable_reason) = accesses.uncacheable_reason {
            return Err(uncacheable_reason);
        }
        let mut entry = CacheEntry {
            exit: result.end.code().unwrap_or(1),
            stdout: paths.portable_text(&result.stdout),
            stderr: paths.portable_text(&result.stderr),
            ..CacheEntry::default()
        };
        let written: IndexSet<PathBuf> = accesses.written.iter().map(|path| paths.working.join(path)).collect();
        for ((path, access), before) in accesses.inputs {
            let full_path = paths.working.join(&path);
            // Tools check whether their output exists before they replace it.
            let is_old_output = written.contains(&full_path) && (access != Access::Read || before.is_absent());
            let is_lookup = matches!(access, Access::Stat | Access::LinkStat);
            if is_old_output || (is_lookup && path.is_absolute() && paths.is_ancestor(&path)) {
                continue;
            }
            if path.to_str().is_none() {
                return Err(format!("the name {} is not UTF-8", path.display()));
            }
            entry.inputs.push(self.hasher.make_input(&full_path, paths.portable(&path), access, before)?);
        }
        for path in &accesses.written {
            let full_path = paths.working.join(path);
            let Ok(file) = full_path.symlink_metadata() else { continue };
            let content = match binary::map(&full_path) {
                Ok(content) if file.is_file() => content,
                _ => return Err(format!("it writes to {}, which is not a file", path.display())),
            };
            entry.is_tied_to_location |= paths.appears_in(&content);
            let output = OutputFile {
                digest: files::digest_of_bytes(&content),
                executable: file.permissions().mode() & libc::S_IXUSR != 0,
            };
            entry.outputs.insert(paths.portable(path), output);
        }
        Ok(entry)
    }

    pub(super) fn save(&self, store: &Store, key: &str, entry: &CacheEntry, paths: &PathMapper) -> Result<SavedEntry> {
        for (path, output) in &entry.outputs {
            store.add_file(&paths.resolve(path), &output.digest, paths::is_in_scratch(path))?;
        }
        let inputs = entry.inputs.iter().cloned().sorted().dedup().collect_vec();
        let (system, local): (Vec<_>, Vec<_>) = inputs.into_iter().partition(|input| paths::is_system(&input.path));
        let saved =
            SavedEntry { system_inputs: files::digest(&system), entry: CacheEntry { inputs: local, ..entry.clone() } };
        let stored = EntryOnDisk {
            system_inputs: saved.system_inputs.clone(),
            identical_files: identical_files(&saved.entry.inputs, |path| paths.resolve(path)),
            location: entry.is_tied_to_location.then(|| paths.location()),
            entry: saved.entry.clone(),
        };
        let system =
            SystemInputs { identical_files: identical_files(&system, |path| PathBuf::from(path)), inputs: system };
        self.persistent.write_record(&stored.system_inputs, &system)?;
        let mut all: Vec<EntryOnDisk> = store.read_record(key).unwrap_or_default();
        all.insert(0, stored);
        all.truncate(ENTRIES_PER_KEY);
        store.write_record(key, &all)?;
        Ok(saved)
    }

    fn inputs_are_unchanged(&self, inputs: &[Input], identical: &[Vec<String>], paths: &PathMapper) -> bool {
        if let Some(input) = inputs.iter().find(|input| !self.hasher.is_unchanged(input, &paths.resolve(&input.path))) {
            tracing::debug!("a cache entry is stale, because {} has changed", paths.local_text(&input.path));
            return false;
        }
        identical_files(inputs, |path| paths.resolve(path)) == identical
    }

    /// Whether all the files in a list of system inputs are unchanged. Each list is checked only once.
    fn system_inputs_are_unchanged(&self, digest: &str, paths: &PathMapper) -> bool {
        let is_unchanged = self.checked_system_inputs.lock().unwrap().entry(digest.to_owned()).or_default().clone();
        *is_unchanged.get_or_init(|| {
            let list: Option<SystemInputs> = self.persistent.read_record(digest);
            list.is_some_and(|list| self.inputs_are_unchanged(&list.inputs, &list.identical_files, paths))
        })
    }

    /// Finds an entry whose inputs are unchanged, and restores its outputs.
    pub(super) fn replay(&self, store: &Store, key: &str, paths: &PathMapper) -> Option<SavedEntry> {
        let restore = |(path, output): (&String, &OutputFile)| {
            let target = paths.resolve(path);
            let mode = std::fs::Permissions::from_mode(if output.executable { 0o755 } else { 0o644 });
            let is_scratch = paths::is_in_scratch(path);
            store.restore_file(&output.digest, &target, is_scratch)
                && (is_scratch || std::fs::set_permissions(target, mode).is_ok())
        };
        self.find(store, key, paths, |entry| entry.outputs.iter().all(restore))
    }

    /// Finds the first entry whose inputs are unchanged and for which `accepts` returns true.
    pub(super) fn find(
        &self,
        store: &Store,
        key: &str,
        paths: &PathMapper,
        accepts: impl Fn(&CacheEntry) -> bool,
    ) -> Option<SavedEntry> {
        let is_valid = |stored: &EntryOnDisk| {
            stored.location.as_ref().is_none_or(|location| *location == paths.location())
                && self.inputs_are_unchanged(&stored.entry.inputs, &stored.identical_files, paths)
                && self.system_inputs_are_unchanged(&stored.system_inputs, paths)
                && accepts(&stored.entry)
        };
        let found = store.read_record::<Vec<EntryOnDisk>>(key)?.into_iter().find(is_valid)?;
        Some(SavedEntry { entry: found.entry, system_inputs: found.system_inputs })
    }

    pub(super) fn system_inputs(&self, digest: &str) -> Option<Vec<Input>> {
        self.persistent.read_record::<SystemInputs>(digest).map(|list| list.inputs)
    }
}

/// The toolkit's and the system's files that a command used.
#[derive(Serialize, Deserialize)]
struct SystemInputs {
    inputs: Vec<Input>,
    identical_files: Vec<Vec<String>>,
}
