//! case.yaml as it is written.

use super::axes::ArchSpec;
use super::dependencies::{CondaSpec, Requirement, VariableName};
use super::kernel::KernelEntry;
use super::list::{Item, List, NoMap, One, Words, map_item};
use super::selector::Selector;
use crate::cuda::{ErrorCode, Link, Stage};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use std::time::Duration;

/// One case: a program, a kernel, or a project with its own build. Paths are relative to its folder.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CaseFile {
    /// By default the folder's name or the file's stem.
    pub name: Option<String>,
    /// For a case written in matrix.yaml: its folder or .cu file. By default matrix.yaml's folder.
    pub path: Option<String>,
    pub description: Option<String>,
    /// Files or globs. By default every source in the folder.
    pub sources: List<String>,
    /// nvcc flags for every stage.
    pub flags: Words,
    /// Libraries by their plain names, such as cublas.
    pub libs: List<String>,
    /// nvcc flags for the device link and the link.
    pub link_flags: Words,
    /// Relocatable device code: compile, device-link, link.
    pub rdc: bool,
    /// Replaces the matrix's link modes.
    pub link: Option<List<Link>>,
    /// Replaces the matrix's architectures.
    pub archs: Option<List<ArchSpec>>,
    /// Packages from conda-forge, such as eigen.
    pub packages: List<CondaSpec>,
    /// Requirements from PyPI, such as "torch==2.11.*".
    pub pip: List<Requirement>,
    /// Variables for builds and runs.
    #[schemars(with = "IndexMap<String, serde_json::Value>")]
    pub env: IndexMap<VariableName, String>,
    /// Variables that builds and runs get from the caller.
    pub pass_env: List<VariableName>,
    pub run: RunEntry,
    /// Known failures. The first rule that matches counts.
    pub expect: List<Expect>,
    /// Cells to leave out.
    pub exclude: List<Selector>,
    /// More flags and libraries for some cells.
    pub overrides: List<Override>,
    /// Compare the standard output with that of the case's other cells.
    pub compare: Option<Compare>,
    pub kernel: Option<One<KernelEntry>>,
    pub cmake: Option<CMake>,
    pub meson: Option<Meson>,
    pub python: Option<Python>,
    pub commands: Option<Commands>,
}

impl CaseFile {
    /// Whether the file names a kind of case, or has a setting that implies a program.
    pub(super) fn implies_kind(&self) -> bool {
        let is_project =
            self.cmake.is_some() || self.meson.is_some() || self.python.is_some() || self.commands.is_some();
        let has_flags = [&self.flags, &self.link_flags, &self.run.args].iter().any(|words| !words.0.value.is_empty());
        let checks_output = self.run.stdout.is_some() || self.compare.is_some();
        is_project
            || self.kernel.is_some()
            || !self.sources.is_empty()
            || !self.libs.is_empty()
            || self.rdc
            || has_flags
            || checks_output
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RunEntry {
    pub args: Words,
    #[schemars(with = "IndexMap<String, serde_json::Value>")]
    pub env: IndexMap<String, String>,
    /// Such as 60s or 5m.
    pub timeout: Option<One<Duration>>,
    /// A regular expression that the standard output must match; `^` and `$` match at each line.
    pub stdout: Option<One<Pattern>>,
    /// Never share the GPU with another cell.
    pub exclusive: bool,
    /// Set to false to turn off retargeting, as code that dispatches on the GPU's compute capability requires.
    pub retarget: Option<bool>,
    /// The program makes launches that are meant to fail.
    pub allow_failed_launches: bool,
    /// Exit statuses by which a program says that it skipped itself, such as 77.
    pub skip_status: List<ExitStatus>,
    /// CUDA errors that the tests provoke on purpose, such as assert.
    pub allow_errors: List<ErrorCode>,
    /// Files, folders or globs that the tests read, and that a bundle would otherwise leave out.
    pub files: List<String>,
    /// For a project: programs or globs, in its build tree or its folder, to run in place of its own tests.
    pub programs: List<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expect {
    #[serde(default)]
    pub when: Selector,
    pub fails: One<Stage>,
    /// The id of the diagnosis that the failure must have.
    pub because: Option<One<String>>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Override {
    pub when: Selector,
    pub flags: Words,
    pub libs: List<String>,
    pub link_flags: Words,
    /// More arguments for configuring a CMake or Meson project.
    pub options: Words,
    /// Packages from conda-forge, such as eigen.
    pub packages: List<CondaSpec>,
    /// Requirements from PyPI, such as "torch==2.11.*".
    pub pip: List<Requirement>,
    /// Variables for builds and runs.
    #[schemars(with = "IndexMap<String, serde_json::Value>")]
    pub env: IndexMap<VariableName, String>,
    /// Variables that builds and runs get from the caller.
    pub pass_env: List<VariableName>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CMake {
    /// The folder that holds CMakeLists.txt. By default the case's.
    pub source: Option<One<String>>,
    /// Arguments for configuring. The cell's variables, such as $MATRIX_ARCH, are expanded.
    pub options: Words,
    /// A configure preset of CMakePresets.json.
    pub preset: Option<String>,
    /// The targets to build. By default all.
    pub targets: List<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Meson {
    /// The folder that holds meson.build. By default the case's.
    pub source: Option<One<String>>,
    /// Arguments for `meson setup`. The cell's variables, such as $MATRIX_ARCH, are expanded.
    pub options: Words,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Python {
    /// The folder that holds setup.py or pyproject.toml. By default the case's.
    pub source: Option<One<String>>,
    /// `pytest`, with any arguments. Without it the cell is `built`.
    pub test: Words,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Commands {
    /// Shell commands, run in a private copy of the folder.
    pub build: List<String>,
    /// Shell commands, run there on the GPU. Without them the cell is `built`.
    #[serde(default)]
    pub run: List<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Compare {
    /// The difference allowed between numbers: absolute up to 1, relative above.
    pub tolerance: f64,
}

map_item!(Expect, Override);
super::list::text_item!(ErrorCode);

/// A process's exit status, from 1 to 255.
#[derive(Clone, Copy, Debug)]
pub struct ExitStatus(pub i32);

impl Item for ExitStatus {
    type Map = NoMap;

    fn from_text(text: &str) -> Result<Self, String> {
        let status = text.parse().ok().filter(|status| (1..=255).contains(status));
        status.map(Self).ok_or_else(|| format!("`{text}` is not an exit status from 1 to 255"))
    }
}

impl Item for Duration {
    type Map = NoMap;

    fn from_text(text: &str) -> Result<Self, String> {
        crate::settings::time_limit(text)
    }
}

/// The text of a valid regular expression.
#[derive(Clone, Debug, PartialEq, serde::Serialize, Deserialize)]
pub struct Pattern(pub String);

impl Pattern {
    pub fn compile(&self) -> Result<regex::Regex, regex::Error> {
        regex::RegexBuilder::new(&self.0).multi_line(true).crlf(true).build()
    }
}

impl Item for Pattern {
    type Map = NoMap;

    fn from_text(text: &str) -> Result<Self, String> {
        let pattern = Self(text.to_owned());
        match pattern.compile() {
            Ok(_) => Ok(pattern),
            Err(error) => {
                let reason = error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
                Err(format!(
                    "`{text}` is not a regular expression: {reason}\nhint: put \\ before ( [ * + ? meant as text"
                ))
            }
        }
    }
}
