//! matrix.yaml as it is written.

use super::axes::{ArchSpec, Compiler, DriverChoice, Variant};
use super::dependencies::{CondaSpec, Requirement, VariableName};
use super::discover::CaseEntry;
use super::list::{List, Words};
use super::selector::Selector;
use super::toolkit::ToolkitEntries;
use crate::cuda::Link;
use crate::diagnose::Entry;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

/// The matrix: every case is built for each combination of the other axes.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MatrixFile {
    /// Versions, ranges or `latest`; or a map of name to source.
    pub toolkits: Option<ToolkitEntries>,
    /// Such as sm_90, compute_80, sm_90+ptx, project, native, oldest or newest. An inner list is one fat binary.
    pub archs: Option<List<ArchSpec>>,
    /// Link modes. By default, nvcc chooses.
    pub link: Option<List<Link>>,
    /// Named sets of extra flags, options and dependencies.
    pub variants: Option<IndexMap<String, Option<Variant>>>,
    /// Host compilers, such as gcc-12 or clang-18. By default, each toolkit's own.
    pub compilers: Option<List<Compiler>>,
    /// `host`, or the branches of NVIDIA's forward-compatibility packages, such as 595. By default, the machine's
    /// driver.
    pub drivers: Option<List<DriverChoice>>,
    /// Paths or globs of .cu files and folders, or cases written in place.
    pub cases: Option<List<CaseEntry>>,
    /// Packages from conda-forge, such as eigen.
    pub packages: Option<List<CondaSpec>>,
    /// Requirements from PyPI, such as "torch==2.11.*".
    pub pip: Option<List<Requirement>>,
    /// Variables for builds and runs.
    #[schemars(with = "Option<IndexMap<String, serde_json::Value>>")]
    pub env: Option<IndexMap<VariableName, String>>,
    /// Variables that builds and runs get from the caller.
    pub pass_env: Option<List<VariableName>>,
    /// Cells to leave out.
    pub exclude: Option<List<Selector>>,
    /// Test only enough cells to cover each pair of axis values.
    pub pairwise: Option<bool>,
    /// The project's own causes and fixes.
    pub diagnoses: Option<Vec<Entry>>,
    /// Settings for `matrix run --slurm`.
    pub slurm: Option<Slurm>,
    /// Named sets of keys that replace those above when `--profile NAME` is given.
    pub profiles: IndexMap<String, Option<MatrixFile>>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Slurm {
    /// The partition of the GPU jobs.
    pub partition: Option<String>,
    /// The partition of the build jobs.
    pub build_partition: Option<String>,
    /// What a GPU job asks for, such as gpu:1.
    pub gres: Option<String>,
    pub account: Option<String>,
    /// How many jobs the matrix is split into. By default one for each toolkit.
    pub shards: Option<std::num::NonZeroUsize>,
    /// More arguments for every sbatch.
    pub options: Words,
}

impl MatrixFile {
    pub(super) fn overridden_by(self, profile: Self) -> Self {
        Self {
            toolkits: profile.toolkits.or(self.toolkits),
            archs: profile.archs.or(self.archs),
            link: profile.link.or(self.link),
            variants: profile.variants.or(self.variants),
            compilers: profile.compilers.or(self.compilers),
            drivers: profile.drivers.or(self.drivers),
            cases: profile.cases.or(self.cases),
            packages: profile.packages.or(self.packages),
            pip: profile.pip.or(self.pip),
            env: profile.env.or(self.env),
            pass_env: profile.pass_env.or(self.pass_env),
            exclude: profile.exclude.or(self.exclude),
            pairwise: profile.pairwise.or(self.pairwise),
            diagnoses: profile.diagnoses.or(self.diagnoses),
            slurm: profile.slurm.or(self.slurm),
            profiles: self.profiles,
        }
    }

    /// The file itself, then each profile.
    pub(super) fn layers(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.profiles.values().flatten())
    }
}
