//! Turns matrix.yaml, case.yaml and the command line into typed values.

mod axes;
pub mod build_file;
mod case;
mod case_file;
mod dependencies;
mod discover;
pub mod kernel;
mod list;
mod matrix_file;
mod project;
mod rules;
mod selector;
mod toolkit;
pub mod yaml;

pub use axes::{ArchSpec, Compiler, CompilerFamily, DriverChoice};
pub use case::{Case, Kind, Options, RunSpec, SOURCE_EXTENSIONS, is_source};
pub use case_file::{CaseFile, Pattern};
pub use dependencies::Dependencies;
pub use list::Item;
pub use matrix_file::{MatrixFile, Slurm};
pub use selector::{CellCoordinates, NamePattern, Selector};
pub use toolkit::{FIRST_IN_WHEELS, Source, SourcePreference, ToolkitChoice, ToolkitRange, ToolkitSpec};

use crate::cuda::Link;
use crate::diagnose::Catalogue;
use anyhow::{Result, anyhow, bail};
use discover::{CaseEntry, discover, filter_cases};
use indexmap::IndexMap;
use itertools::Itertools;
use list::{List, Words};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use toolkit::{ToolkitEntries, ToolkitEntry};
use yaml::{Located, suggest};

/// Widely deployed releases on both sides of the last major version's removals.
pub const DEFAULT_TOOLKITS: [&str; 3] = ["12.4", "12.8", "13.0"];
/// Machine code for the GPUs that most people test on, and PTX that runs on any GPU from Turing on.
pub const DEFAULT_ARCHS: [&str; 3] = ["sm_80", "sm_90", "compute_75"];

/// What the command line asks for.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub config: Option<PathBuf>,
    pub profile: Option<String>,
    pub files: Vec<PathBuf>,
    pub toolkits: Vec<String>,
    pub archs: Vec<ArchSpec>,
    pub link: Vec<Link>,
    pub compilers: Vec<Compiler>,
    pub drivers: Vec<DriverChoice>,
    pub variants: Vec<String>,
    /// Names or globs; one that starts with `!` leaves cases out.
    pub cases: Vec<String>,
    pub flags: Vec<String>,
    pub preference: SourcePreference,
}

/// The validated configuration: matrix.yaml with its profile and the command line applied.
pub struct Config {
    /// matrix.yaml, if there is one.
    pub file: Option<PathBuf>,
    pub profile: Option<String>,
    /// The folder of matrix.yaml, or the current folder if there is none.
    pub root: PathBuf,
    pub toolkits: Vec<ToolkitChoice>,
    pub archs: OverridableAxis<ArchSpec>,
    pub link: OverridableAxis<Link>,
    pub compilers: Vec<Compiler>,
    pub drivers: Vec<DriverChoice>,
    pub variants: IndexMap<String, Options>,
    /// The dependencies of every case.
    pub dependencies: Dependencies,
    pub cases: Vec<Arc<Case>>,
    pub exclude: Vec<Selector>,
    /// The nvcc flags from the command line, which apply to every cell.
    pub flags: Vec<String>,
    pub pairwise: bool,
    pub slurm: Slurm,
    pub catalogue: Arc<Catalogue>,
    /// The text of matrix.yaml, if it defines diagnoses. A bundle stores it.
    pub diagnoses_text: Option<String>,
}

impl Config {
    pub fn lock_file(&self) -> Option<PathBuf> {
        self.file.as_ref().map(|file| file.with_file_name("matrix.lock"))
    }
}

/// An axis that a case may replace, unless the command line has set it.
pub struct OverridableAxis<T> {
    values: Vec<T>,
    from_command_line: bool,
}

impl<T: Clone + Eq + std::hash::Hash> OverridableAxis<T> {
    fn new(from_arguments: &[T], from_file: Option<List<T>>) -> Self {
        let values = if from_arguments.is_empty() {
            from_file.unwrap_or_default().iter().cloned().collect()
        } else {
            from_arguments.to_vec()
        };
        Self { values, from_command_line: !from_arguments.is_empty() }
    }

    pub fn values_for(&self, own: Option<&List<T>>) -> Vec<T> {
        match own {
            Some(own) if !self.from_command_line => own.iter().unique().cloned().collect(),
            _ => self.values.iter().unique().cloned().collect(),
        }
    }
}

/// matrix.yaml in this folder or the nearest one above.
pub fn find(start: &Path) -> Result<Option<PathBuf>> {
    start.ancestors().find_map(|folder| yaml::file_in(folder, "matrix").transpose()).transpose()
}

/// The request's files are relative to `here`.
pub fn load(here: &Path, request: &Request) -> Result<Config> {
    let path = request.config.clone().map_or_else(|| find(here), |path| Ok(Some(path)))?;
    if path.is_none() && request.files.is_empty() {
        bail!(
            "there is no matrix.yaml here or above\nhint: write one with `matrix init`, or name a file: `matrix run kernel.cu`"
        );
    }
    let current = std::env::current_dir()?;
    let read = |path: &PathBuf| yaml::read::<MatrixFile>(path.strip_prefix(&current).unwrap_or(path));
    let full_file = path.as_ref().map(read).transpose()?.unwrap_or_default();
    let path = path.map(std::path::absolute).transpose()?;
    let root = fs_err::canonicalize(path.as_deref().and_then(Path::parent).unwrap_or(here))?;
    let file = apply_profile(&full_file, request.profile.as_deref())?;

    let mut variants = IndexMap::new();
    for (name, variant) in file.variants.iter().flatten() {
        let axes::Variant { flags, options, packages, pip, env, pass_env } = variant.clone().unwrap_or_default();
        let dependencies = Dependencies::new(&packages, &pip).with_env(&env, &pass_env);
        let (flags, configure) = (axes::nvcc_flags(&flags)?, options.0.value);
        variants.insert(name.clone(), Options { flags, configure, dependencies, ..Options::default() });
    }
    if let Some(name) = request.variants.iter().find(|name| !variants.contains_key(*name)) {
        bail!("there is no variant `{name}`{}", suggest(name, variants.keys().map(String::as_str)));
    }
    variants.retain(|name, _| request.variants.is_empty() || request.variants.contains(name));

    let cases = match (&file.cases, &request.files[..]) {
        (Some(entries), []) => discover(&root, entries)?,
        (None, []) => bail!("matrix.yaml has no `cases`\nhint: add a line such as `cases: [tests/*.cu]`"),
        (_, files) => discover(here, &files.iter().map(|file| CaseEntry::Glob(file.display().to_string())).collect())?,
    };
    let catalogue = Catalogue::new(file.diagnoses.clone().unwrap_or_default());
    rules::check(&full_file, &file, &cases, &catalogue, request.files.is_empty())?;

    let default_archs = || DEFAULT_ARCHS.iter().filter_map(|name| name.parse().ok()).collect();
    Ok(Config {
        toolkits: choose_toolkits(request, &full_file, &file, &root)?,
        archs: OverridableAxis::new(&request.archs, Some(file.archs.unwrap_or_else(default_archs))),
        link: OverridableAxis::new(&request.link, file.link),
        compilers: OverridableAxis::new(&request.compilers, file.compilers).values_for(None),
        drivers: OverridableAxis::new(&request.drivers, file.drivers).values_for(None),
        variants,
        dependencies: Dependencies::new(&file.packages.unwrap_or_default(), &file.pip.unwrap_or_default())
            .with_env(&file.env.unwrap_or_default(), &file.pass_env.unwrap_or_default()),
        cases: filter_cases(cases, &request.cases)?,
        exclude: file.exclude.unwrap_or_default().iter().cloned().collect(),
        flags: axes::nvcc_flags(&Words(Located::without_place(request.flags.clone())))?,
        pairwise: file.pairwise.unwrap_or(false),
        slurm: file.slurm.unwrap_or_default(),
        catalogue: Arc::new(catalogue),
        diagnoses_text: file.diagnoses.and(path.as_deref()).map(yaml::read_text).transpose()?,
        file: path,
        profile: request.profile.clone(),
        root,
    })
}

/// The stock causes, and those that the text of a matrix.yaml adds.
pub fn catalogue_of(text: &str, profile: Option<&str>) -> Result<Catalogue> {
    Ok(Catalogue::new(apply_profile(&yaml::parse("matrix.yaml", text)?, profile)?.diagnoses.unwrap_or_default()))
}

fn apply_profile(full_file: &MatrixFile, name: Option<&str>) -> Result<MatrixFile> {
    if full_file.layers().skip(1).any(|profile| !profile.profiles.is_empty()) {
        bail!("matrix.yaml: a profile can't hold `profiles`");
    }
    let Some(name) = name else { return Ok(full_file.clone()) };
    let unknown =
        || anyhow!("there is no profile `{name}`{}", suggest(name, full_file.profiles.keys().map(String::as_str)));
    let profile = full_file.profiles.get(name).ok_or_else(unknown)?;
    Ok(full_file.clone().overridden_by(profile.clone().unwrap_or_default()))
}

fn choose_toolkits(
    request: &Request,
    full_file: &MatrixFile,
    file: &MatrixFile,
    root: &Path,
) -> Result<Vec<ToolkitChoice>> {
    let bare = |name: &str| (Located::without_place(name.to_owned()), Default::default());
    let entries = match (&request.toolkits[..], &file.toolkits) {
        ([], Some(ToolkitEntries(entries))) => entries.clone(),
        ([], None) => DEFAULT_TOOLKITS.map(bare).into(),
        (names, _) => names.iter().unique().map(|name| bare(name)).collect(),
    };
    if let Some((name, _)) = entries.iter().duplicates_by(|(name, _)| &name.value).next() {
        return Err(name.place.error(format!("toolkit `{}` is listed twice", **name)));
    }
    let resolve = |(name, entry): &(Located<String>, ToolkitEntry)| {
        let named_in = |layer: &MatrixFile| {
            let mut entries = layer.toolkits.iter().flat_map(|entries| &entries.0);
            entries.find(|(other, _)| other.value == name.value).map(|(_, entry)| entry.clone())
        };
        // A toolkit that is given only by name uses the definition in this profile or at the top of the file. If
        // neither lists it, it uses the definition in another profile.
        let mut known: Vec<ToolkitEntry> = [file, full_file].into_iter().filter_map(named_in).collect();
        if known.is_empty() {
            known.extend(full_file.layers().filter_map(named_in));
        }
        known.iter().find(|other| !other.has_only_a_name()).unwrap_or(entry).resolve(name, root, request.preference)
    };
    entries.iter().map(resolve).collect()
}
