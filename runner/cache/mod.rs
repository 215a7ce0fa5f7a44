//! The step cache.
//!
//! An entry lists every path that its command was observed to read, list or fail to find, and it is used only while
//! all of those are unchanged. A whole command is looked up first. On a miss, a CUDA compilation is split into nvcc's
//! own steps, which cells share, and any other command runs whole.

mod batch;
mod cell_changes;
mod cell_inputs;
mod command;
mod dryrun;
mod entry;
mod fatbin_source;
mod host_side;
mod inputs;
mod observe;
mod paths;
mod preload;
mod process;
mod process_memory;
mod seccomp;
mod slots;
mod steps;
mod store;
mod write_counter;

pub use command::{BuildCommand, CommandObserver};
pub use process::{Env, FIRST_ABNORMAL_STATUS, Process, ProcessResult, SIGNAL_STATUS_BASE};
pub use slots::{JobSlots, jobs_that_fit_in_memory};

use crate::cuda::nvcc::{Args, Kind};
use crate::files;
use crate::record::{CacheMiss, Tool};
use anyhow::{Result, ensure};
use entry::{ObservedRun, SavedEntry};
use inputs::FileHasher;
use itertools::Itertools;
use paths::PathMapper;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use store::Store;

/// Increase this when the meaning of a key or an entry changes.
const ENTRY_FORMAT: u32 = 3;
/// How much preprocessed text is kept for each job, so that the cells that are being built can share it.
const TRANSIENT_BYTES_PER_JOB: u64 = 32 << 20;

/// Variables that differ between cells and mean nothing to a compiler. A cached command runs without them, and every
/// other variable is part of its key. A final `*` is a wildcard.
const IGNORED_VARIABLES: &str = "HOME TMPDIR PWD OLDPWD SHLVL _ MAKE* MFLAGS NINJA* CMAKE_* GIT_* MATRIX_* BUILD NVCC \
    CUDACXX CUDA_HOME CUDA_PATH CUDAARCHS GENCODE TORCH_CUDA_ARCH_LIST CC CXX CUDAHOSTCXX PKG_CONFIG_PATH \
    PYTHON* FORCE_CUDA";

/// Where one toolkit's commands are cached.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CacheSetup {
    pub folder: PathBuf,
    /// Holds the entries that are useful only during this run.
    pub transient_folder: PathBuf,
    /// Holds nvcc's intermediate files.
    pub scratch_folder: PathBuf,
    /// The folder of the toolkits that `matrix` installed.
    pub installed: PathBuf,
    /// The toolkit's identity, which is part of every key.
    pub toolkit: String,
    /// In a container, the folders that are not part of the image. Other files are not tracked, because the image's id
    /// identifies them.
    pub mounts: Option<Vec<PathBuf>>,
}

/// One call of a compiler.
#[derive(Clone, Serialize, Deserialize)]
pub struct Invocation {
    pub tool: Tool,
    pub program: String,
    pub args: Args,
    pub working: PathBuf,
    pub env: Env,
    /// The cell's directory.
    pub cell_root: PathBuf,
}

impl Invocation {
    pub fn argv(&self) -> Vec<String> {
        [vec![self.program.clone()], self.args.words()].concat()
    }

    /// Whether it reads standard input or another open descriptor.
    pub fn reads_a_stream(&self) -> bool {
        let names_stream =
            |word: &String| ["/dev/stdin", "/dev/fd/", "/proc/self/"].iter().any(|path| word.contains(path));
        self.argv().iter().any(names_stream) || self.args.all(Kind::Input).any(|input| input.value == "-")
    }
}

/// One toolkit's step cache.
pub struct Cache {
    setup: CacheSetup,
    persistent: Store,
    transient: Store,
    hasher: Arc<FileHasher>,
    /// Whether each list of system inputs is unchanged. The key is the digest of the list.
    checked_system_inputs: Mutex<HashMap<String, Arc<OnceLock<bool>>>>,
}

/// An invocation that the cache has replayed or run.
pub struct CachedCall {
    pub result: ProcessResult,
    paths: PathMapper,
    /// None if the call could not be stored.
    saved: Option<SavedEntry>,
}

impl CachedCall {
    fn replayed(saved: SavedEntry, paths: PathMapper) -> Self {
        Self { result: saved.entry.to_result(&paths), paths, saved: Some(saved) }
    }
}

/// An invocation that can be cached, with its key and the environment that it runs in.
struct CacheRequest<'a> {
    invocation: &'a Invocation,
    env: Env,
    paths: PathMapper,
    /// A digest of everything that the invocation's steps depend on, other than their arguments and files.
    context: String,
    key: String,
}

pub fn folder() -> Result<PathBuf> {
    Ok(files::cache_folder()?.join("steps"))
}

/// Removes the least recently used entries until both stores are within their size limits.
pub fn trim(transient_folder: &Path, jobs: usize) -> Result<()> {
    Store::new(folder()?).trim(crate::settings::limits().cache_bytes);
    Store::new(transient_folder.to_owned()).trim(TRANSIENT_BYTES_PER_JOB * jobs as u64);
    Ok(())
}

fn is_ignored(variable: &str) -> bool {
    let matches =
        |pattern: &str| pattern.strip_suffix('*').map_or(pattern == variable, |start| variable.starts_with(start));
    IGNORED_VARIABLES.split(' ').any(matches)
}

/// Only GCC and Clang are known not to read the ignored variables. A wrapper such as `mpicxx` does read them.
fn is_gcc_or_clang(compiler: &str, invocation: &Invocation) -> bool {
    let Ok(path) = which::which_in(compiler, invocation.env.get("PATH"), &invocation.working) else {
        // `compiler` names a folder, or a file that exists only in a container.
        return true;
    };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let has_compiler_name = name.split('-').any(|part| ["gcc", "g++", "cc", "c++", "clang", "clang++"].contains(&part));
    has_compiler_name && crate::binary::is_elf(&path)
}

impl Cache {
    pub fn open(setup: CacheSetup) -> Self {
        let (persistent, transient) = (Store::new(setup.folder.clone()), Store::new(setup.transient_folder.clone()));
        let hasher = Arc::new(FileHasher::new(persistent.clone(), setup.installed.clone()));
        Self { setup, persistent, transient, hasher, checked_system_inputs: Mutex::default() }
    }

    /// Returns a handle that checks the system's files again, because a build may have changed them.
    pub fn reopen(&self) -> Self {
        Self { hasher: self.hasher.clone(), ..Self::open(self.setup.clone()) }
    }

    /// The error says why the invocation cannot be cached.
    fn request<'a>(&self, invocation: &'a Invocation) -> Result<CacheRequest<'a>> {
        let Invocation { args, working, cell_root, .. } = invocation;
        let words = invocation.argv();
        // nvcc runs its steps through a shell.
        ensure!(!words.iter().any(|word| word.contains(['$', '`'])), "a shell would expand one of its arguments");
        ensure!(!invocation.reads_a_stream(), "it reads standard input");
        ensure!(
            !words.iter().any(|word| inputs::CLOCK_MACROS.iter().any(|name| word.contains(name))),
            "it uses the date or time"
        );
        let host_compiler =
            if invocation.tool == Tool::Nvcc { args.value(Kind::HostCompiler) } else { Some(&*invocation.program) };
        ensure!(
            host_compiler.is_none_or(|name| is_gcc_or_clang(name, invocation)),
            "its host compiler is a wrapper, which may read any variable"
        );
        ensure!(args.value(Kind::Architecture) != Some("native"), "`-arch=native` depends on the GPU");
        ensure!(!words.iter().any(|word| word == "-run" || word == "--run"), "it runs the program");

        let mut env = invocation.env.clone();
        env.retain(|name, _| !is_ignored(name));
        if let Some(path) = env.get_mut("PATH") {
            *path = path.split(':').filter(|folder| !Path::new(folder).starts_with(cell_root)).join(":");
        }
        let working_text = files::path_string(working);
        // nvcc reads the directory's name, and some versions fail on some names.
        let has_plain_name = working_text.chars().all(|c| c.is_ascii_alphanumeric() || "/_-.+".contains(c));
        let is_object = |arg: &crate::cuda::nvcc::Arg| arg.kind == Kind::Output || arg.is_link_input();
        let other_words = args.0.iter().filter(|arg| !is_object(arg)).flat_map(|arg| &arg.words);
        let names_directory =
            other_words.chain(env.values()).chain([&invocation.program]).any(|text| text.contains(&working_text));
        // Debug information contains the working directory. It may be compressed, so a search of the output could miss
        // it.
        let asks_for_debug_info = |word: &str| word.starts_with("-g") && !word.starts_with("-gencode");
        let has_debug_info = args.has(Kind::DebugInfo)
            || words.iter().flat_map(|word| word.split([',', ' ', '='])).any(asks_for_debug_info);
        let is_tied_to_working_dir = names_directory || has_debug_info || !has_plain_name;
        let paths = PathMapper {
            working: working.clone(),
            cell_root: cell_root.clone(),
            scratch: None,
            is_tied_to_working_dir,
        };
        let working_in_key =
            if is_tied_to_working_dir { working } else { working.strip_prefix(cell_root).unwrap_or(Path::new("")) };

        // The compiler asks the processor what `-march=native` means.
        let processor = words.iter().any(|word| word.contains("=native")).then(processor_model);
        let context = files::digest(&(ENTRY_FORMAT, &self.setup.toolkit, &env, working_in_key, processor));
        let portable = |arg: &crate::cuda::nvcc::Arg| match is_object(arg) {
            true => arg.words.iter().map(|word| paths.portable(Path::new(word))).collect(),
            false => arg.words.clone(),
        };
        let arguments: Vec<Vec<String>> = args.0.iter().map(portable).collect();
        let key = files::digest(&(&context, &invocation.program, arguments, self.named_inputs(invocation)));
        Ok(CacheRequest { invocation, env, paths, context, key })
    }

    /// The digests of the files that the arguments name. Many cases have a main.cu and the same flags, and these
    /// digests give them separate keys.
    fn named_inputs(&self, invocation: &Invocation) -> Vec<Option<String>> {
        let inputs = invocation.args.all(Kind::Input).map(|input| invocation.working.join(&input.value));
        let is_mounted =
            |path: &Path| self.setup.mounts.as_ref().is_none_or(|all| all.iter().any(|mount| path.starts_with(mount)));
        inputs
            .filter(|path| is_mounted(path))
            .map(|path| self.hasher.digest_of(&path).map(|content| content.digest))
            .collect()
    }

    /// Replays the invocation if the cache has it. This starts no process, so it works outside a container too.
    pub fn lookup(&self, invocation: &Invocation) -> Option<ProcessResult> {
        let CacheRequest { key, paths, .. } = self.request(invocation).ok()?;
        Some(CachedCall::replayed(self.replay(&self.persistent, &key, &paths)?, paths).result)
    }

    /// Replays the invocation, or runs it and caches the result. After an error, the caller must run the compiler
    /// without the cache.
    pub fn run(&self, invocation: &Invocation, temporary: &Path, slots: &JobSlots) -> Result<CachedCall> {
        let request = self.request(invocation)?;
        // Cells that differ only in their link mode have the same compile command, so the second waits for the first.
        let _lock = slots.lock(&request.key)?;
        if let Some(saved) = self.replay(&self.persistent, &request.key, &request.paths) {
            return Ok(CachedCall::replayed(saved, request.paths));
        }
        let has_stale_entry = self.persistent.read_record::<serde::de::IgnoredAny>(&request.key).is_some();
        let mut miss = if has_stale_entry { CacheMiss::InputChanged } else { CacheMiss::New };
        let ObservedRun { result, entry } = self.execute(&request, temporary, slots)?;
        let saved = entry
            .map_err(anyhow::Error::msg)
            .and_then(|entry| self.save(&self.persistent, &request.key, &entry, &request.paths));
        if let Err(why) = &saved {
            tracing::debug!("not cached: {}: {why:#}", invocation.argv().join(" "));
            miss = CacheMiss::Uncacheable(format!("{why:#}"));
        }
        Ok(CachedCall { result: ProcessResult { miss: Some(miss), ..result }, paths: request.paths, saved: saved.ok() })
    }

    /// Runs the command as nvcc's separate steps if it can be split, and as a whole otherwise.
    fn execute(&self, request: &CacheRequest, temporary: &Path, slots: &JobSlots) -> Result<ObservedRun> {
        let invocation = request.invocation;
        if steps::can_split(invocation) {
            match steps::run(self, request, temporary, slots) {
                Ok(observed) => return Ok(observed),
                Err(why) => tracing::debug!("no shared steps for {}: {why:#}", invocation.args.sources().join(" ")),
            }
        }
        let argv = invocation.argv();
        let process = Process { argv: &argv, working: &invocation.working, env: &request.env, temporary, slots };
        self.observe(&process, &request.paths)
    }

    /// Loads a value that was saved under this key. Nothing else is checked, so the key must cover everything that the
    /// value depends on.
    pub fn load_value<T: serde::de::DeserializeOwned>(&self, key: &str) -> Option<T> {
        self.persistent.read_record(key)
    }

    pub fn save_value(&self, key: &str, value: &impl Serialize) -> Result<()> {
        self.persistent.write_record(key, value)
    }
}

fn processor_model() -> String {
    let is_about_model = |line: &&str| {
        ["vendor_id", "cpu family", "model", "cache size", "flags"].iter().any(|name| line.starts_with(name))
    };
    files::read_lossy(Path::new("/proc/cpuinfo"))
        .lines()
        .take_while(|line| !line.is_empty())
        .filter(is_about_model)
        .join("\n")
}
