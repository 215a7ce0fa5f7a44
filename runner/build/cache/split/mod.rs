//! One nvcc command, run as its steps, each of which runs once for everything that needs it.

mod host_side;

use super::dryrun::{self, Listing, SubStep, Tool};
use super::headers::{Manifest, Reading};
use super::store::{Store, link_or_copy};
use super::{Cache, Kept, Request};
use crate::build::faults;
use crate::files;
use crate::toolkit::{Command, Output};
use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

/// In keys and kept text, these stand for folders that differ from one run to the next.
const SCRATCH: &str = "\u{1}scratch";
const FOLDER: &str = "\u{1}folder";
const ARCH_LIST: &str = "-D__CUDA_ARCH_LIST__=";

pub(super) struct Preprocessed {
    kept: Kept,
    reading: Reading,
    argv: Vec<String>,
}

/// Any error means only that plain nvcc must do the job.
pub(super) struct Split<'a> {
    cache: &'a Cache,
    request: &'a Request<'a>,
    scratch: PathBuf,
    scratch_text: String,
    env: Vec<(String, String)>,
    /// The scratch folder's files, with their digests.
    files: BTreeMap<String, String>,
    log: String,
    pub manifest: Manifest,
    /// Whether the manifest is all that the result depends on.
    pub is_repeatable: bool,
    /// The time of the steps that ran for this command, without the waits for those that it shares.
    pub seconds: Cell<f64>,
}

impl<'a> Split<'a> {
    pub fn new(cache: &'a Cache, request: &'a Request<'a>) -> Result<Self> {
        let scratch = request.toolkit.workspace.folder()?;
        let (scratch_text, files, log, manifest) =
            (files::text(&scratch), BTreeMap::new(), String::new(), Manifest::default());
        Ok(Self {
            cache,
            request,
            scratch,
            scratch_text,
            env: Vec::new(),
            files,
            log,
            manifest,
            is_repeatable: true,
            seconds: Cell::new(0.0),
        })
    }

    /// The result's one output, if it succeeded, is in the lasting store.
    pub async fn run(&mut self) -> Result<Kept> {
        // Objects go by number, so that every link of one shape has the same steps.
        let inputs = (0..self.request.objects.len()).map(|index| format!("input-{index}.o")).collect_vec();
        for (name, (path, digest)) in inputs.iter().zip(&self.request.objects) {
            link_or_copy(path, &self.scratch.join(name))?;
            self.files.insert(name.clone(), digest.clone());
        }
        let output = format!("output{}", self.request.output_ending);
        let mut exit = 0;
        match self.list(&inputs, &output).await? {
            Err(refusal) => return Ok(refusal),
            Ok(Listing { env, steps, warnings }) => {
                (self.env, self.log) = (env, warnings);
                for step in &steps {
                    exit = self.step(step).await?;
                    if exit != 0 {
                        break;
                    }
                }
            }
        }
        let mut log = std::mem::take(&mut self.log);
        for (name, (path, _)) in inputs.iter().zip(&self.request.objects) {
            log = log.replace(name, &path.file_name().unwrap_or_default().to_string_lossy());
        }
        let outputs = match exit {
            0 => [(String::new(), self.files.get(&output).context("the steps left no output")?.clone())].into(),
            _ => BTreeMap::new(),
        };
        self.manifest.seal(self.request.folder);
        Ok(Kept { exit, log: log.replace(SCRATCH, crate::build::BUILD_VARIABLE), outputs })
    }

    /// nvcc's steps, or its refusal of the architecture.
    async fn list(&self, inputs: &[String], output: &str) -> Result<Result<Listing, Kept>> {
        let inside = |name: &str| format!("{}/{name}", self.scratch_text);
        let tail = ["--dryrun", "--keep", "--keep-dir", &self.scratch_text, "-o", &inside(output)].map(String::from);
        let argv = self.request.before.iter().cloned().chain(inputs.iter().map(|name| inside(name)));
        let argv = argv.chain(self.request.after.iter().cloned()).chain(tail).collect_vec();
        let source_path = format!("--orig_src_path_name \"{}/", self.request.folder.display());
        let ask = async {
            let output = self.start(&argv, &[]).await?;
            let text = output.text().replace(&self.scratch_text, SCRATCH).replace(&source_path, FOLDER);
            Ok((output.end.code().context("nvcc was killed")?, text))
        };
        let key = files::digest(&(&self.request.context, self.portable(&argv)));
        let (exit, text) = self.cache.listings.get(&self.request.lane(&key), ask).await?;
        if exit != 0 {
            let log: String = text.split_inclusive('\n').filter(|line| !line.starts_with("#$ ")).collect();
            ensure!(faults::refused_architecture(&log).is_some(), "nvcc failed: {log}");
            return Ok(Err(Kept { exit, log, outputs: BTreeMap::new() }));
        }
        let text = text.replace(SCRATCH, &self.scratch_text).replace(FOLDER, &source_path);
        dryrun::parse(&text, &self.scratch_text).map(Ok).context("a step of nvcc is not understood")
    }

    async fn start(&self, argv: &[String], env: &[(String, String)]) -> Result<Output> {
        let command = Command::new(argv, self.request.folder).with_env(env.to_vec());
        let _slot = match self.request.slots {
            Some(slots) => Some(slots.acquire().await?),
            None => None,
        };
        let output = self.request.toolkit.run(command).await?;
        crate::build::trace(|| format!("{:.3} s {}", output.seconds, argv.join(" ")));
        self.seconds.set(self.seconds.get() + output.seconds);
        Ok(output)
    }

    /// Arguments as they go into a key. The source's whole path only salts the names of static symbols.
    fn portable(&self, argv: &[String]) -> Vec<String> {
        let befores = std::iter::once("").chain(argv.iter().map(String::as_str));
        let kept = befores.zip(argv).filter(|(before, _)| *before != "--orig_src_path_name");
        kept.map(|(_, arg)| arg.replace(&self.scratch_text, SCRATCH)).collect()
    }

    async fn step(&mut self, step: &SubStep) -> Result<i32> {
        match step.tool {
            Tool::Preprocessor => self.preprocess(&step.argv).await,
            Tool::PlainCompiler => {
                let (argv, name) = self.retargeted(&step.argv, "-E", "plain.ii")?;
                // Only to learn what it reads: the compiler repeats any message.
                let logged = self.log.len();
                ensure!(self.preprocess(&argv).await? == 0, "the source can't be preprocessed");
                self.log.truncate(logged);
                self.shared(&step.argv, &step.argv, self.files[&name].clone()).await
            }
            Tool::HostCompiler => self.compile_host_side(&step.argv).await,
            Tool::Device => self.shared(&step.argv, &step.argv, ()).await,
            Tool::Nvlink | Tool::Linker => self.shared(&step.argv, &step.argv, &self.request.named_files).await,
        }
    }

    /// A compiler's `-c` command, stopped earlier and writing to another file.
    fn retargeted(&self, argv: &[String], mode: &str, name: &str) -> Result<(Vec<String>, String)> {
        let mut argv = argv.iter().map(|arg| if arg == "-c" { mode.to_owned() } else { arg.clone() }).collect_vec();
        let output = argv.iter().position(|arg| arg == "-o").context("a step has no output")? + 1;
        *argv.get_mut(output).context("a step has no output")? = files::text(&self.scratch.join(name));
        Ok((argv, name.to_owned()))
    }

    /// Runs a step for real, and keeps what it leaves in the scratch folder.
    async fn perform(&self, argv: &[String], store: &Store) -> Result<Kept> {
        let stamps = || {
            self.files
                .keys()
                .map(|name| self.scratch.join(name).metadata().and_then(|file| file.modified()).ok())
                .collect_vec()
        };
        let before = stamps();
        let output = self.start(argv, &self.env).await?;
        ensure!(
            faults::is_repeatable(&output) && !faults::is_disk_full(&self.scratch),
            "a step failed for a passing reason"
        );
        ensure!(stamps() == before, "a step changed its input");
        let mut outputs = BTreeMap::new();
        for entry in fs_err::read_dir(&self.scratch)? {
            let (path, name) = entry.map(|entry| (entry.path(), entry.file_name().to_string_lossy().into_owned()))?;
            if !self.files.contains_key(&name) {
                outputs.insert(name, store.keep_file(&path)?);
            }
        }
        Ok(Kept {
            exit: output.end.code().unwrap_or(1),
            log: output.text().replace(&self.scratch_text, SCRATCH),
            outputs,
        })
    }

    fn fetch(&self, kept: &Kept, store: &Store) -> bool {
        let fetched = |(name, digest): (&String, &String)| store.fetch_file(digest, &self.scratch.join(name));
        let is_whole = kept.outputs.iter().all(fetched);
        for name in kept.outputs.keys().filter(|_| !is_whole) {
            fs_err::remove_file(self.scratch.join(name)).ok();
        }
        is_whole
    }

    fn take(&mut self, kept: &Kept, store: &Store) -> Result<i32> {
        // They are there already if this is where the step ran.
        let is_here = kept.outputs.keys().all(|name| self.scratch.join(name).exists());
        ensure!(kept.outputs.keys().all(|name| !self.files.contains_key(name)), "a step writes a file twice");
        ensure!(is_here || self.fetch(kept, store), "a kept file is gone");
        self.files.extend(kept.outputs.clone());
        self.log += &kept.log;
        Ok(kept.exit)
    }

    /// A step whose result follows from `identity`, the files that this names, and `more`.
    async fn shared(&mut self, argv: &[String], identity: &[String], more: impl serde::Serialize) -> Result<i32> {
        let identity = self.portable(identity);
        let is_named =
            |name: &str| identity.iter().any(|arg| arg.trim_end_matches('"').ends_with(&format!("{SCRATCH}/{name}")));
        let inputs = self.files.iter().filter(|(name, _)| is_named(name)).collect_vec();
        // Compilers open the sources again, to quote them in messages and in PTX.
        let key = files::digest(&(&self.request.context, &identity, inputs, more, &self.manifest.files));
        let store = &self.cache.lasting;
        let obtain = async {
            if let Some(kept) = store.record(&key).filter(|kept| self.fetch(kept, store)) {
                return Ok(Arc::new(kept));
            }
            let kept = self.perform(argv, store).await?;
            store.keep_record(&key, &kept)?;
            Ok(Arc::new(kept))
        };
        let kept = self.cache.steps.get(&self.request.lane(&key), obtain).await?;
        self.take(&kept, store)
    }

    async fn preprocess(&mut self, argv: &[String]) -> Result<i32> {
        let portable = self.portable(argv);
        // The list of architectures makes no difference unless a file that was read mentions it.
        let without_list = portable.iter().filter(|arg| !arg.starts_with(ARCH_LIST)).cloned().collect_vec();
        let mut done = self.preprocess_once(argv, &without_list).await?;
        let is_mentioned =
            done.reading.mentions_arch_list || without_list.iter().any(|arg| arg.contains("__CUDA_ARCH_LIST__"));
        if done.argv != portable && (is_mentioned || done.kept.exit != 0) {
            done = self.preprocess_once(argv, &portable).await?;
        }
        ensure!(!done.reading.is_opaque, "the source reads what the cache can't follow");
        self.manifest.absorb(&done.reading.manifest);
        // A preprocessor that fails leaves no list of what it read.
        self.is_repeatable &= done.kept.exit == 0;
        self.take(&done.kept, &self.cache.passing)
    }

    async fn preprocess_once(&self, argv: &[String], identity: &[String]) -> Result<Arc<Preprocessed>> {
        let perform = async {
            let started = SystemTime::now();
            let kept = self.perform(argv, &self.cache.passing).await?;
            let reading = match kept.outputs.keys().collect_vec()[..] {
                _ if kept.exit != 0 => Reading::default(),
                [name] => {
                    let text = fs_err::read(self.scratch.join(name))?;
                    self.cache.headers.read(self.request.toolkit, self.request.folder, argv, &text, started).await?
                }
                _ => bail!("the preprocessor did not leave one file"),
            };
            Ok(Arc::new(Preprocessed { kept, reading, argv: self.portable(argv) }))
        };
        // A project's own build may rewrite a header between two commands that look the same.
        if self.request.slots.is_none() {
            return perform.await;
        }
        self.cache
            .preprocessed
            .get(&files::digest(&(&self.request.context, self.request.folder, identity)), perform)
            .await
    }
}

impl Drop for Split<'_> {
    fn drop(&mut self) {
        files::discard(&self.scratch);
    }
}
