//! Caches a CMake project's whole configure or build command.
//!
//! The command's inputs are observed like a compiler's, and its result is what it changed in the cell's directory. That
//! directory must have the same path for every cell.

use super::cell_inputs::{self, CellInputs};
use super::entry::{CacheEntry, SavedEntry};
use super::observe::{self, Event};
use super::paths::PathMapper;
use super::write_counter::WriteCounter;
use super::{Cache, CachedCall, ENTRY_FORMAT, cell_changes, preload, processor_model};
use crate::files;
use anyhow::{Context, Result, anyhow};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Mutex;

/// A configure or build command that can be replayed from the cache or recorded in it.
pub struct BuildCommand<'a> {
    cache: &'a Cache,
    key: String,
    paths: PathMapper,
    /// `matrix`'s own files. They differ from run to run, so they are not inputs, and `key` covers what they are made
    /// from.
    untracked: Vec<PathBuf>,
}

/// Collects the inputs of one command, including those of its compiler calls.
pub struct CommandObserver<'a> {
    cache: &'a Cache,
    inputs: Mutex<CellInputs<'a>>,
    /// The digests of the lists of system inputs that compiler calls have already added.
    system_lists: Mutex<HashSet<String>>,
    library: PathBuf,
    writes: Mutex<WriteCounter>,
}

impl CommandObserver<'_> {
    fn record(&self, event: Event) {
        let mut inputs = self.inputs.lock().unwrap();
        let may_write = !matches!(event, Event::Input(..));
        if may_write && self.writes.lock().unwrap().increment().is_err() {
            inputs.record(Event::Unknown("its writes cannot be counted"));
        }
        inputs.record(event);
    }

    pub fn run(&self, command: &mut Command) -> std::io::Result<ExitStatus> {
        let inherited = std::env::var(preload::VARIABLE).map(|value| (preload::VARIABLE.to_owned(), value));
        command.envs(preload::with_library(&inherited.into_iter().collect(), &self.library));
        observe::run(command, &mut |event| self.record(event))
    }

    /// Adds the inputs and outputs of a compiler call that `Cache::run` has run or replayed outside this observer.
    pub fn add_call(&self, call: &CachedCall) {
        if self.try_add_call(call).is_none() {
            self.record(Event::Unknown("one of its compiler calls was not cached"));
        }
    }

    fn try_add_call(&self, call: &CachedCall) -> Option<()> {
        let SavedEntry { entry, system_inputs } = call.saved.as_ref()?;
        for input in &entry.inputs {
            let path = call.paths.resolve(&input.path);
            self.record(Event::Input(path.clone(), input.access));
            // The state that was just recorded must be the one that the compiler saw.
            if !self.cache.hasher.is_unchanged(input, &path) {
                return None;
            }
        }
        entry.outputs.keys().for_each(|path| self.record(Event::Write(call.paths.resolve(path))));
        if self.system_lists.lock().unwrap().insert(system_inputs.clone()) {
            let inputs = self.cache.system_inputs(system_inputs)?;
            self.inputs.lock().unwrap().add_system_inputs(inputs);
        }
        Some(())
    }
}

impl<'a> BuildCommand<'a> {
    /// `identity` must contain everything other than files that the result depends on.
    pub fn new(
        cache: &'a Cache,
        identity: &impl serde::Serialize,
        root: PathBuf,
        untracked: Vec<PathBuf>,
    ) -> Result<Self> {
        let paths = PathMapper {
            working: std::env::current_dir()?,
            cell_root: root,
            scratch: None,
            is_tied_to_working_dir: true,
        };
        let machine = (processor_model(), std::thread::available_parallelism().ok(), nix::unistd::getuid().as_raw());
        let key = files::digest(&(ENTRY_FORMAT, &cache.setup.toolkit, identity, &paths.working, machine));
        Ok(Self { cache, key, paths, untracked })
    }

    /// If the cache has a valid entry, applies the entry's changes and returns what the command printed.
    pub fn replay(&self) -> Result<Option<String>> {
        let store = &self.cache.persistent;
        let Some(SavedEntry { entry, .. }) = self.cache.find(store, &self.key, &self.paths, |_| true) else {
            return Ok(None);
        };
        Ok(cell_changes::restore(store, &entry.changes, &self.paths.cell_root)?.then_some(entry.stdout))
    }

    /// Runs the command and saves an entry for it. `run` must start the command through the observer and return what it
    /// printed, or return an error if the result must not be cached.
    /// `check_source` is given each file that the command read, and may refuse the entry too.
    pub fn record(
        &self,
        run: impl FnOnce(&CommandObserver) -> Result<String>,
        check_source: impl Fn(&Path) -> Result<()>,
    ) -> Result<()> {
        let before = cell_inputs::snapshot_cell(&self.paths.cell_root)?;
        let library = preload::FOR_CMAKE.install(&self.cache.setup.scratch_folder)?;
        let untracked = [&self.untracked[..], std::slice::from_ref(&library)].concat();
        let inputs = CellInputs::new(self.cache, &self.paths, &untracked, &before).into();
        let writes = WriteCounter::new(&self.paths.cell_root)?.into();
        let observer = CommandObserver { cache: self.cache, inputs, system_lists: Mutex::default(), library, writes };
        let stdout = run(&observer)?;
        drop(observer.writes);
        let after = cell_inputs::snapshot_cell(&self.paths.cell_root)?;
        let inputs = observer.inputs.into_inner().ok().context("the observer failed")?;
        let inputs = inputs.finish(&after).map_err(|why| anyhow!(why))?;
        for input in inputs.iter().filter(|input| input.digest.is_some()) {
            check_source(&self.paths.resolve(&input.path))?;
        }
        let changes = cell_changes::save(&self.cache.persistent, &before, &after)?;
        let entry = CacheEntry { inputs, stdout, changes, ..CacheEntry::default() };
        self.cache.save(&self.cache.persistent, &self.key, &entry, &self.paths).map(drop)
    }
}
