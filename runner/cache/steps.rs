//! Runs one nvcc compilation as its separate steps, so that a step that several cells have in common runs once.

use super::dryrun::{self, DryRun, NvccStep, StepKind};
use super::entry::{CacheEntry, ObservedRun, OutputFile, SavedEntry};
use super::paths::{self, PathMapper};
use super::process::{Env, Process, ProcessResult};
use super::slots::JobSlots;
use super::store::Store;
use super::{Cache, CacheRequest, Invocation};
use crate::cuda::nvcc::{Kind, Phase};
use crate::record::Tool;
use crate::{binary, files};
use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use std::path::{Path, PathBuf};

/// The steps write to a file of this name, in place of the real output.
const OUTPUT_STEM: &str = "matrix-output";
const ARCH_LIST: &str = "-D__CUDA_ARCH_LIST__=";
/// With these options, nvcc itself prints or writes something, or names the output in another way. Such a command is
/// not split.
const UNSPLITTABLE_OPTIONS: [&str; 6] = ["-v", "--verbose", "-time", "--time", "-odir", "--output-directory"];

pub fn can_split(invocation: &Invocation) -> bool {
    let args = &invocation.args;
    invocation.tool == Tool::Nvcc
        && (Phase::Ptx..=Phase::RelocatableObject).contains(&args.phase())
        && args.all(Kind::Input).count() == 1
        && args.sources().count() == 1
        && args.has(Kind::Dependencies) == args.has(Kind::DependencyFile)
        && output_of(invocation).is_some()
        && !args.has(Kind::KeepFiles)
        && !args.0.iter().any(|arg| UNSPLITTABLE_OPTIONS.contains(&arg.name()))
}

fn output_of(invocation: &Invocation) -> Option<PathBuf> {
    let args = &invocation.args;
    if let Some(output) = args.value(Kind::Output) {
        return if output.starts_with("/dev/") { None } else { Some(output.into()) };
    }
    let makes_object = args.0.iter().any(|arg| matches!(arg.name(), "-c" | "-dc"));
    if !makes_object {
        return None;
    }
    let source_name = Path::new(args.sources().next()?).file_name()?;
    Some(Path::new(source_name).with_extension("o"))
}

/// The state of a compilation between its steps.
#[derive(Clone)]
pub(super) struct Compilation<'a> {
    cache: &'a Cache,
    request: &'a CacheRequest<'a>,
    pub paths: PathMapper,
    pub scratch: PathBuf,
    temporary: &'a Path,
    slots: &'a JobSlots,
    env: Env,
    /// Part of every step's key.
    context: String,
    /// The entry of the whole command: what the steps so far have read and printed.
    combined: CacheEntry,
    seconds: f64,
}

/// Runs the compilation step by step. After an error, the caller must run it as one command.
pub fn run(cache: &Cache, request: &CacheRequest, temporary: &Path, slots: &JobSlots) -> Result<ObservedRun> {
    let invocation = request.invocation;
    let output = output_of(invocation).context("it has no output")?;
    let folder = tempfile::tempdir_in(&cache.setup.scratch_folder)?;
    let scratch = folder.path().to_owned();
    let paths = PathMapper { scratch: Some(scratch.clone()), ..request.paths.clone() };
    // nvcc gives each compilation its own module id, so two objects of one source must not share their steps.
    let context = files::digest(&(&request.context, paths.portable(&output), cache.named_inputs(invocation)));
    let (env, combined) = (request.env.clone(), CacheEntry::default());
    let mut compilation =
        Compilation { cache, request, paths, scratch, temporary, slots, env, context, combined, seconds: 0.0 };

    let extension = output.extension().map(|extension| format!(".{}", extension.display())).unwrap_or_default();
    let scratch_output = compilation.scratch.join(format!("{OUTPUT_STEM}{extension}"));
    let DryRun { env, steps, warnings } = compilation.list_steps(&scratch_output)?;
    compilation.env.extend(env);
    compilation.combined.stderr = warnings;
    compilation.run_steps(&steps)?;
    compilation.finish(&scratch_output, &output)
}

impl Compilation<'_> {
    fn list_steps(&mut self, scratch_output: &Path) -> Result<DryRun> {
        let invocation = self.request.invocation;
        let handled_here = [Kind::Output, Kind::Dependencies, Kind::DependencyFile, Kind::DependencyTarget];
        let args = invocation.args.clone().without(|arg| handled_here.contains(&arg.kind));
        let scratch = files::path_string(&self.scratch);
        let dryrun_args =
            ["--dryrun", "--keep", "--keep-dir", &scratch, "-o", &files::path_string(scratch_output)].map(String::from);
        let argv = [vec![invocation.program.clone()], args.words(), dryrun_args.into()].concat();
        let dry_run = self.run_cached(&argv, &self.cache.transient)?.to_result(&self.paths);
        ensure!(dry_run.succeeded(), "nvcc refuses the command");
        dryrun::parse(&dry_run.text(), &scratch).context("nvcc --dryrun lists an unknown step")
    }

    /// Runs the steps in order, until one fails. The preprocessor reads only the source, so its runs all start at once.
    fn run_steps(&mut self, steps: &[NvccStep]) -> Result<()> {
        std::thread::scope(|scope| {
            let start_early = |(index, step): (usize, &'_ NvccStep)| {
                if index == 0 || step.kind != StepKind::Preprocessor {
                    return None;
                }
                let (mut parallel, step) =
                    (Self { combined: CacheEntry::default(), seconds: 0.0, ..self.clone() }, step.clone());
                Some(scope.spawn(move || parallel.run_step(&step).map(|entry| (entry, parallel))))
            };
            let threads = steps.iter().enumerate().map(start_early).collect_vec();
            for (step, thread) in steps.iter().zip(threads) {
                let entry = match thread {
                    Some(thread) => {
                        let (entry, parallel) =
                            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
                        self.add_inputs(&parallel.combined);
                        self.seconds += parallel.seconds;
                        entry
                    }
                    None => self.run_step(step)?,
                };
                self.combined.exit = entry.exit;
                self.combined.stdout += &entry.stdout;
                self.combined.stderr += &entry.stderr;
                if entry.exit != 0 {
                    break;
                }
            }
            Ok(())
        })
    }

    fn run_step(&mut self, step: &NvccStep) -> Result<CacheEntry> {
        match step.kind {
            StepKind::Preprocessor => self.run_without_arch_list(&step.argv, &self.cache.transient),
            StepKind::PlainCompiler => self.run_without_arch_list(&step.argv, &self.cache.persistent),
            StepKind::Device => self.run_cached(&step.argv, &self.cache.persistent),
            StepKind::HostCompiler => self.compile_host_side(&step.argv),
        }
    }

    fn observe(&mut self, argv: &[String]) -> Result<CacheEntry> {
        let (working, temporary, slots) = (&self.paths.working, self.temporary, self.slots);
        let process = Process { argv, working, env: &self.env, temporary, slots };
        let ObservedRun { result, entry } = self.cache.observe(&process, &self.paths)?;
        self.seconds += result.seconds;
        let entry = entry.map_err(|why| anyhow!(why))?;
        ensure!(
            entry.outputs.keys().all(|path| paths::is_in_scratch(path)),
            "a step writes outside the scratch folder"
        );
        Ok(entry)
    }

    fn add_inputs(&mut self, entry: &CacheEntry) {
        self.combined.inputs.extend(entry.inputs.iter().filter(|input| !paths::is_in_scratch(&input.path)).cloned());
        self.combined.is_tied_to_location |= entry.is_tied_to_location;
    }

    /// Runs a step without caching it, because no other compilation could use it.
    pub fn run_uncached(&mut self, argv: &[String]) -> Result<CacheEntry> {
        let entry = self.observe(argv)?;
        self.add_inputs(&entry);
        Ok(entry)
    }

    pub fn run_cached_persistently(&mut self, argv: &[String]) -> Result<CacheEntry> {
        self.run_cached(argv, &self.cache.persistent)
    }

    /// Replays a step from the store, or runs it and saves it there.
    fn run_cached(&mut self, argv: &[String], store: &Store) -> Result<CacheEntry> {
        let scratch = files::path_string(&self.scratch);
        // The source's absolute path is used only to make the module id unique. It is left out of the key, so that
        // another checkout can use the step.
        let previous = std::iter::once("").chain(argv.iter().map(String::as_str));
        let words =
            previous.zip(argv).filter(|(previous, _)| *previous != "--orig_src_path_name").map(|(_, word)| word);
        let describe = |word: &String| {
            let named = word.find(&scratch).map(|start| Path::new(&word[start..]));
            (word.replace(&scratch, ""), named.and_then(|path| files::digest_of_file(path).ok()))
        };
        let key = files::digest(&(&self.context, &self.env, words.map(describe).collect_vec()));

        let _lock = self.slots.lock(&key)?;
        if let Some(SavedEntry { entry, system_inputs }) = self.cache.replay(store, &key, &self.paths) {
            self.combined
                .inputs
                .extend(self.cache.system_inputs(&system_inputs).context("a cache entry has been removed")?);
            self.add_inputs(&entry);
            return Ok(entry);
        }
        let entry = self.run_uncached(argv)?;
        self.cache.save(store, &key, &entry, &self.paths)?;
        Ok(entry)
    }

    /// Host code is preprocessed and compiled in the same way for every architecture, unless the source uses
    /// `__CUDA_ARCH_LIST__`. The first attempt poisons that macro, so its success proves that the macro is not used. If
    /// it fails, the original step runs.
    fn run_without_arch_list(&mut self, argv: &[String], store: &Store) -> Result<CacheEntry> {
        let is_device_side = argv.iter().any(|word| word.starts_with("-D__CUDA_ARCH__="));
        if !is_device_side && argv.iter().any(|word| word.starts_with(ARCH_LIST)) {
            let poison = self.cache.setup.folder.with_file_name("poison-arch-list.h");
            if !poison.exists() {
                files::write_atomically(&poison, "#pragma GCC poison __CUDA_ARCH_LIST__\n")?;
            }
            let mut neutral = argv.iter().filter(|word| !word.starts_with(ARCH_LIST)).cloned().collect_vec();
            neutral.splice(1..1, ["-Wfatal-errors".to_owned(), "-imacros".to_owned(), files::path_string(&poison)]);
            // Macros from the command line are defined before the name is poisoned.
            let mentions_architecture = neutral.iter().any(|word| word.contains("__CUDA_ARCH"));
            let records_macros = neutral.iter().any(|word| word == "-c")
                && neutral.iter().any(|word| word.starts_with("-g") && word.ends_with('3'));
            if !mentions_architecture && !records_macros {
                let entry = self.run_cached(&neutral, store)?;
                if entry.exit == 0 {
                    return Ok(entry);
                }
            }
        }
        self.run_cached(argv, store)
    }

    /// The rule that `-MD` would write. It leaves out the toolkit's and the system's headers, so it is also valid on a
    /// GPU host.
    fn dependency_rule(&self, output: &Path) -> String {
        let args = &self.request.invocation.args;
        let escape = |path: &str| path.replace(' ', "\\ ").replace('#', "\\#");
        let searched = args.all(Kind::IncludePath).flat_map(|arg| arg.values()).collect_vec();
        let is_listed =
            |path: &str| !paths::is_system(path) || searched.iter().any(|folder| Path::new(path).starts_with(folder));
        let read = self.combined.inputs.iter().filter(|input| input.digest.is_some() && is_listed(&input.path));
        let read = read.map(|input| self.paths.local_text(&input.path));
        let target = args.value(Kind::DependencyTarget).map_or(files::path_string(output), String::from);
        let files = args.sources().map(String::from).chain(read).unique().map(|path| escape(&path)).collect_vec();
        let mut rule = format!("{} : {}\n", escape(&target), files.join(" "));
        if args.0.iter().any(|arg| matches!(arg.name(), "-MP" | "--generate-dependency-targets")) {
            rule.extend(files[1..].iter().map(|header| format!("\n{header}:\n")));
        }
        rule
    }

    /// Writes the output to its real path, and completes the whole command's entry.
    fn finish(mut self, scratch_output: &Path, output: &Path) -> Result<ObservedRun> {
        let paths = &self.request.paths;
        if self.combined.exit == 0 {
            let content = binary::map(scratch_output)?;
            let contains_scratch_name = memchr::memmem::find(&content, OUTPUT_STEM.as_bytes()).is_some();
            let extra_files = files::matching(&self.scratch, &format!("{OUTPUT_STEM}*"))?.len() - 1;
            ensure!(!contains_scratch_name && extra_files == 0, "a step depends on the name of the output");
            let rule = self.dependency_rule(output);
            let rule_file = self.request.invocation.args.value(Kind::DependencyFile).map(Path::new);
            let outputs = [(output, &*content)].into_iter().chain(rule_file.map(|file| (file, rule.as_bytes())));
            for (path, content) in outputs {
                fs_err::write(paths.working.join(path), content)?;
                self.combined.is_tied_to_location |= paths.appears_in(content);
                let digest = files::digest_of_bytes(content);
                self.combined.outputs.insert(paths.portable(path), OutputFile { digest, executable: false });
            }
        }
        let result = ProcessResult { seconds: self.seconds, cached: false, ..self.combined.to_result(paths) };
        Ok(ObservedRun { result, entry: Ok(self.combined) })
    }
}
