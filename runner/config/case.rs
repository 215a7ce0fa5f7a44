//! A case, loaded and validated from its files.

use super::axes::nvcc_flags;
use super::case_file::{CaseFile, Pattern};
use super::dependencies::Dependencies;
use super::kernel::Launch;
use super::list::{List, Words};
use super::project;
use super::selector::{CellCoordinates, Selector};
use super::yaml::{self, Located, Place, suggest};

use crate::files;
use crate::record::RunRules;
use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub const SOURCE_EXTENSIONS: [&str; 5] = ["cu", "cpp", "cc", "cxx", "c"];
const DEFAULT_PROGRAM_TIMEOUT: Duration = Duration::from_secs(120);
const DEFAULT_PROJECT_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone, Debug)]
pub struct Case {
    pub name: String,
    /// Absolute, without symbolic links.
    pub folder: PathBuf,
    /// False for a single file, whose folder may hold anything.
    pub owns_folder: bool,
    pub kind: Kind,
    pub run: RunSpec,
    /// What `run.files` names.
    pub run_files: Vec<PathBuf>,
    pub file: CaseFile,
    pub place: Place,
    conditional_options: Vec<(Selector, Options)>,
}

/// How a case is built.
#[derive(Clone, Debug)]
pub enum Kind {
    Program { sources: Vec<String> },
    Kernel { source: String, launch: Launch },
    CMake { source: PathBuf, preset: Option<String>, targets: Vec<String> },
    Meson { source: PathBuf },
    Python { source: PathBuf, pytest_args: Option<Vec<String>>, requirements: Vec<String> },
    Commands { build: String, run: Option<String> },
}

/// How to run what was built, and what counts as the right result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunSpec {
    pub args: Vec<String>,
    pub env: IndexMap<String, String>,
    pub timeout: Duration,
    pub stdout: Option<Pattern>,
    pub exclusive: bool,
    pub rules: RunRules,
    /// Variables that get their values from whoever starts the run. The values are never stored.
    #[serde(default)]
    pub pass_env: Vec<String>,
}

/// The flags, libraries and dependencies of a build.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Options {
    pub flags: Vec<String>,
    pub libs: Vec<String>,
    pub link_flags: Vec<String>,
    /// Arguments for configuring a CMake or Meson project.
    pub configure: Vec<String>,
    pub dependencies: Dependencies,
}

impl Options {
    fn new(flags: &Words, libs: &List<String>, link_flags: &Words) -> Result<Self> {
        let libs = libs.iter().flat_map(|names| names.split([' ', ','])).filter(|name| !name.is_empty());
        let libs = libs.map(|name| name.strip_prefix("-l").unwrap_or(name).to_owned()).collect();
        Ok(Self { flags: nvcc_flags(flags)?, libs, link_flags: nvcc_flags(link_flags)?, ..Self::default() })
    }

    pub fn extend(&mut self, later: &Self) {
        self.flags.extend_from_slice(&later.flags);
        self.libs.extend_from_slice(&later.libs);
        self.link_flags.extend_from_slice(&later.link_flags);
        self.configure.extend_from_slice(&later.configure);
        self.dependencies.extend(&later.dependencies);
    }
}

/// The paths that a path or glob matches in a folder. The name of an existing file is never treated as a glob.
pub(super) fn expand(folder: &Path, pattern: &Located<String>) -> Result<Vec<PathBuf>> {
    let literal = folder.join(&pattern.value);
    if literal.exists() {
        return Ok(vec![literal]);
    }
    let found = files::matching(folder, pattern).map_err(|error| pattern.place.error(error))?;
    if found.is_empty() {
        let siblings = literal.parent().and_then(|parent| parent.read_dir().ok()).into_iter().flatten().flatten();
        let siblings = siblings.map(|entry| entry.file_name().to_string_lossy().into_owned()).sorted().collect_vec();
        let hint =
            suggest(&literal.file_name().unwrap_or_default().to_string_lossy(), siblings.iter().map(String::as_str));
        return Err(pattern.place.error(format!("nothing matches `{}` in {}{hint}", **pattern, folder.display())));
    }
    Ok(found)
}

pub(super) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|extension| extensions.iter().any(|known| extension == *known))
}

/// Whether a file is for the compiler, and so not for the running program.
pub fn is_source(path: &Path) -> bool {
    has_extension(path, &SOURCE_EXTENSIONS) || has_extension(path, &["cuh", "h", "hpp"])
}

pub(super) fn sources_in(folder: &Path) -> Vec<PathBuf> {
    let files = folder.read_dir().into_iter().flatten().flatten();
    let visible = files.filter(|entry| !entry.file_name().to_string_lossy().starts_with('.')).map(|entry| entry.path());
    visible.filter(|path| has_extension(path, &SOURCE_EXTENSIONS) && path.is_file()).sorted().collect()
}

impl Case {
    pub(super) fn load(path: &Path, inline: Option<&CaseFile>, place: &Place) -> Result<Self> {
        let is_folder = path.is_dir();
        let folder = fs_err::canonicalize(if is_folder { path } else { path.parent().unwrap_or(path) })?;
        let mut file = match inline {
            Some(file) => file.clone(),
            None => yaml::file_in(path, "case")?.map(|file| yaml::read(&file)).transpose()?.unwrap_or_default(),
        };
        if is_folder && !file.implies_kind() {
            project::adopt_build_file(&folder, &mut file);
        }
        let own_name = if is_folder { path.file_name().or(folder.file_name()) } else { path.file_stem() };
        let name = file.name.clone().unwrap_or_else(|| own_name.unwrap_or_default().to_string_lossy().into_owned());
        let case_error = |message: &str| place.error(format!("case `{name}`: {message}"));

        let sources = if !file.sources.is_empty() {
            file.sources.items.iter().map(|pattern| expand(&folder, pattern)).flatten_ok().try_collect()?
        } else if is_folder {
            sources_in(&folder)
        } else if has_extension(path, &SOURCE_EXTENSIONS) {
            vec![folder.join(path.file_name().unwrap_or_default())]
        } else {
            return Err(case_error(&format!(
                "{} is neither a source file nor a folder\nhint: sources end in .{}, in lower case",
                path.display(),
                SOURCE_EXTENSIONS.join(", .")
            )));
        };
        let relative = |path: &PathBuf| path.strip_prefix(&folder).unwrap_or(path).to_string_lossy().into_owned();
        // The compiler would take a name with a leading dash for a flag.
        let sources =
            sources.iter().map(relative).map(|name| if name.starts_with('-') { format!("./{name}") } else { name });
        let sources: Vec<String> = sources.unique().collect();

        let kind = match (&file.kernel, &project::kinds(&file, &folder, place)?[..]) {
            (None, []) if sources.is_empty() => {
                return Err(case_error(
                    "its folder has no sources and no build file\nhint: list `sources:`, or give it `commands:`",
                ));
            }
            (None, []) => Kind::Program { sources },
            (Some(kernel), []) => match &sources[..] {
                [source] => Kind::Kernel { source: source.clone(), launch: kernel.resolve()? },
                _ => return Err(case_error("a kernel has exactly one source")),
            },
            (None, [project]) => project.clone(),
            _ => return Err(case_error("give only one of `kernel`, `cmake`, `meson`, `python` and `commands`")),
        };

        let is_project = !matches!(kind, Kind::Program { .. } | Kind::Kernel { .. });
        let has_one_output =
            matches!(kind, Kind::Program { .. } | Kind::Commands { .. }) || !file.run.programs.is_empty();
        if !has_one_output && (file.run.stdout.is_some() || file.compare.is_some()) {
            return Err(case_error(
                "`run.stdout` and `compare` are for programs and `commands`\nhint: CTest has PASS_REGULAR_EXPRESSION, and a kernel's buffers have `expect`",
            ));
        }
        for pattern in &file.run.programs.items {
            if !is_project {
                return Err(pattern.place.error("`run.programs` is for projects; this case's own program is run"));
            }
            glob::Pattern::new(pattern)
                .map_err(|error| pattern.place.error(format!("`{}` is not a glob: {}", **pattern, error.msg)))?;
        }
        let own_options =
            file.cmake.iter().map(|cmake| &cmake.options).chain(file.meson.iter().map(|meson| &meson.options));
        let base = Options {
            configure: own_options.flat_map(|words| words.0.value.clone()).collect(),
            dependencies: Dependencies::new(&file.packages, &file.pip).with_env(&file.env, &file.pass_env),
            ..Options::new(&file.flags, &file.libs, &file.link_flags)?
        };
        let mut conditional_options = vec![(Selector::default(), base)];
        for more in file.overrides.iter() {
            if !more.options.0.value.is_empty() && !matches!(kind, Kind::CMake { .. } | Kind::Meson { .. }) {
                return Err(more
                    .options
                    .0
                    .place
                    .error("`options` is for `cmake` and `meson` cases\nhint: put nvcc's options in `flags`"));
            }
            if !more.when.driver.is_empty() {
                return Err(more
                    .when
                    .driver
                    .place
                    .error("all drivers share one build, so `overrides` can't depend on the driver"));
            }
            let options = Options {
                configure: more.options.0.value.clone(),
                dependencies: Dependencies::new(&more.packages, &more.pip).with_env(&more.env, &more.pass_env),
                ..Options::new(&more.flags, &more.libs, &more.link_flags)?
            };
            conditional_options.push((more.when.clone(), options));
        }
        let default_timeout = if is_project { DEFAULT_PROJECT_TIMEOUT } else { DEFAULT_PROGRAM_TIMEOUT };
        let run = RunSpec {
            args: file.run.args.0.value.clone(),
            env: file.run.env.clone(),
            timeout: file.run.timeout.as_deref().copied().unwrap_or(default_timeout),
            stdout: file.run.stdout.as_deref().cloned(),
            exclusive: file.run.exclusive,
            rules: RunRules {
                skip_status: file.run.skip_status.iter().map(|status| status.0).collect(),
                allow_errors: file.run.allow_errors.iter().copied().collect(),
                allow_failed_launches: file.run.allow_failed_launches,
            },
            pass_env: Vec::new(),
        };
        let run_files = file.run.files.items.iter().map(|pattern| expand(&folder, pattern)).flatten_ok();
        let run_files = run_files.map_ok(|path| files::normalize(&path)).try_collect()?;
        Ok(Self {
            name,
            folder,
            owns_folder: is_folder,
            kind,
            run,
            run_files,
            file,
            place: place.clone(),
            conditional_options,
        })
    }

    /// Whether the case has its own build system or build commands.
    pub fn is_project(&self) -> bool {
        !matches!(self.kind, Kind::Program { .. } | Kind::Kernel { .. })
    }

    /// The PyPI requirements that the case's Python package declares.
    pub fn python_requirements(&self) -> &[String] {
        if let Kind::Python { requirements, .. } = &self.kind { requirements } else { &[] }
    }

    /// The arguments, variables and command words of its run, any of which may name a file.
    pub fn run_words(&self) -> Vec<String> {
        let script = if let Kind::Commands { run: Some(script), .. } = &self.kind { script.as_str() } else { "" };
        let words =
            script.split(|c: char| c.is_whitespace() || "<>|;&()'\"".contains(c)).filter(|word| !word.is_empty());
        words.map(String::from).chain(self.run.args.iter().chain(self.run.env.values()).cloned()).collect()
    }

    /// The flags and libraries of one cell.
    pub fn options(&self, cell: &CellCoordinates) -> Options {
        let mut all = Options::default();
        for (_, more) in self.conditional_options.iter().filter(|(when, _)| when.matches(cell)) {
            all.extend(more);
        }
        all
    }

    pub(super) fn selectors(&self) -> impl Iterator<Item = &Selector> {
        let expects = self.file.expect.iter().map(|rule| &rule.when);
        expects.chain(self.file.exclude.iter()).chain(self.conditional_options.iter().map(|(when, _)| when))
    }
}
