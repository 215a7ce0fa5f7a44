//! A build job: one cell, with its toolkit, options and logs.

use super::BUILD_VARIABLE;
use crate::config::{Options, RunSpec};
use crate::cuda::forecast::Prediction;
use crate::cuda::load::Module;
use crate::cuda::nvcc::{Args, Kind};
use crate::cuda::{Arch, Capability, Stage, Version};
use crate::diagnose::Catalogue;
use crate::files;
use crate::plan::{Cell, Library, SourceScan, link_names};
use crate::record::{BuildRecord, LogWriter, Mismatch};
use crate::text::shell_line;
use crate::toolkit::{CellDir, HostCompiler, InstalledDependencies, Libraries, Toolkit};
use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

/// Before this version, the CUDA libraries load all of their kernels at startup. On a newer GPU, the driver must then
/// JIT-compile them all.
const LAZY_LOADING_SINCE: Version = Version::new(11, 8);
const EAGER_JIT_TIMEOUT: Duration = Duration::from_secs(15 * 60);

/// A cell with all that it needs to be built.
pub struct Job {
    pub cell: Cell,
    /// None for the architecture `project`.
    pub arch: Option<Arch>,
    /// Set for the second build of a cell, which runs its code path on newer GPUs. It lists the GPUs that get machine
    /// code.
    pub retarget: Option<Vec<Capability>>,
    pub options: Options,
    pub toolkit: Arc<Toolkit>,
    pub compiler: HostCompiler,
    pub dependencies: InstalledDependencies,
    /// The conda packages that were asked for, whether or not the channel had them.
    pub requested_packages: Arc<BTreeSet<String>>,
    pub scan: Arc<SourceScan>,
    pub catalogue: Arc<Catalogue>,
    /// The folder of matrix.yaml.
    pub config_root: PathBuf,
    /// The cell's own directory, which starts empty.
    pub folder: PathBuf,
    pub log: LogWriter,
    /// The commands and output of a project's compiler calls, without the rest of the build's output.
    pub compiler_log: LogWriter,
}

/// Formats a command for logs and reports, with `$BUILD` in place of the cell's directory.
pub fn display_command(argv: &[String], root: &Path) -> String {
    let root = files::path_string(root);
    let quoted = |part: &str| if part.is_empty() { String::new() } else { shell_line([part]) };
    let word = |arg: &String| {
        if arg.contains(&root) { arg.split(&root).map(quoted).join(BUILD_VARIABLE) } else { shell_line([arg]) }
    };
    argv.iter().map(word).join(" ")
}

impl Job {
    /// Where a project's files are kept between its build and its runs.
    pub(super) fn built_files_folder(&self) -> PathBuf {
        self.folder.with_extension("built")
    }

    pub fn discard_files(&self) {
        files::discard(&self.folder);
        files::discard(&self.built_files_folder());
    }

    /// The nvcc arguments that select the cell's host compiler.
    pub(super) fn ccbin(&self) -> Vec<String> {
        self.compiler.path.iter().flat_map(|path| ["-ccbin".to_owned(), path.clone()]).collect()
    }

    pub(super) fn for_arch(&self, mut args: Args) -> Args {
        if let Some(arch) = &self.arch {
            args = args.for_arch(arch);
        }
        if let Some(gpus) = &self.retarget {
            args = args.retargeted(gpus);
        }
        args
    }

    /// The architecture that the cell's device code must have.
    pub(super) fn expected_arch(&self) -> Option<Arch> {
        if self.retarget.is_some() { None } else { self.arch.clone() }
    }

    pub(super) fn predict(&self, modules: &[Module]) -> Option<Prediction> {
        let buildable = self.toolkit.probe().map_or(&[][..], |probe| &probe.capabilities);
        (!modules.is_empty()).then(|| Prediction::of(modules, self.toolkit.version, buildable))
    }

    /// The case's `link_flags`, then `-l` for each of its `libs`.
    pub(super) fn link_flags(&self) -> Vec<String> {
        let archives = self.toolkit.probe().map_or(&[][..], |probe| &probe.libraries);
        let names = link_names(&self.options.libs, self.cell.link, &|name| archives.contains(&format!("lib{name}.a")));
        self.options.link_flags.iter().cloned().chain(names.iter().map(|name| format!("-l{name}"))).collect()
    }

    pub(super) fn run_spec(&self) -> RunSpec {
        let case = &self.cell.case;
        let uses_libraries = !self.scan.packages(&self.options, None, None).is_empty();
        let mut spec = case.run.clone();
        if case.file.run.timeout.is_none() && uses_libraries && self.toolkit.version < LAZY_LOADING_SINCE {
            spec.timeout = EAGER_JIT_TIMEOUT;
        }
        spec.env = self.options.dependencies.env.clone().into_iter().chain(spec.env).collect();
        spec.pass_env = self.options.dependencies.pass_env.clone();
        spec
    }

    /// The include path variables for NCCL and cuDNN, whose headers conda-forge installs where nvcc does not look.
    fn extra_include_variables(&self) -> Vec<(String, String)> {
        let used = self.scan.packages(&self.options, None, None);
        let is_needed =
            ["nccl", "libcudnn-dev"].iter().any(|name| used.contains(name) && self.toolkit.has_package(name));
        if !is_needed {
            return Vec::new();
        }
        let Some(prefix) = self.toolkit.install_folder() else { return Vec::new() };
        let folder = files::path_string(&prefix.join("include"));
        ["C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"].map(|name| (name.to_owned(), folder.clone())).into()
    }

    /// The variables that the case's `packages`, `env` and `pass_env` give its build.
    pub(super) fn variables(&self) -> Vec<(String, String)> {
        let wanted = &self.options.dependencies;
        let passed = wanted.pass_env.iter().filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)));
        let mut variables: IndexMap<String, String> = wanted.env.clone().into_iter().chain(passed).collect();
        // Each of these variables is a search path. If the case sets one too, the case's folders come first.
        for (name, folders) in self.dependencies.variables().into_iter().chain(self.extra_include_variables()) {
            variables.entry(name).and_modify(|own| *own = format!("{own}:{folders}")).or_insert(folders);
        }
        variables.into_iter().collect()
    }

    pub(super) fn dependency_programs(&self) -> Vec<String> {
        let entries = self.dependencies.prefixes().flat_map(|prefix| prefix.join("bin").read_dir()).flatten().flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok()).sorted().collect()
    }

    /// The shared libraries that these programs load. A library from another toolkit is recorded as a mismatch.
    pub(super) async fn libraries_of(
        &self,
        programs: &[PathBuf],
        dir: Option<&CellDir>,
        record: &mut BuildRecord,
    ) -> Result<Libraries> {
        // Libraries that the case links with -L are found there, as if the program had been given that path.
        let flags = Args::parse(self.options.flags.iter().chain(&self.options.link_flags));
        let searched =
            flags.all(Kind::LibraryPath).flat_map(|arg| arg.values()).filter(|folder| !folder.ends_with("stubs"));
        let own = searched.map(|folder| self.cell.case.folder.join(folder));
        let from_packages = self.dependencies.conda.iter().map(|prefix| prefix.join("lib"));
        let folders = self.compiler.runtime_folder.iter().cloned().chain(own).chain(from_packages).collect_vec();
        let libraries = self.toolkit.libraries_of(programs, &folders, dir).await?;
        let is_from_other_toolkit = |(name, path): &(&String, &PathBuf)| {
            Library::is_in_toolkits(name)
                && !self.dependencies.prefixes().any(|prefix| path.starts_with(prefix))
                && !self.toolkit.owns_library(path)
                && !path.starts_with(&self.cell.case.folder)
        };
        if let Some((_, path)) = libraries.iter().find(is_from_other_toolkit) {
            let description = format!("the project used another toolkit's library: {}", path.display());
            record.mismatch.get_or_insert(Mismatch { stage: Stage::Link, description });
        }
        Ok(libraries)
    }
}
