//! The values of the architecture, compiler and variant axes.

use super::dependencies::{CondaSpec, Requirement, VariableName};
use super::list::{Item, List, NoMap, Words, text_item};
use super::yaml::Located;
use crate::cuda::nvcc::{Args, Kind};
use crate::cuda::{Arch, Capability, CodeKind, Target};
use anyhow::Result;
use indexmap::IndexMap;
use std::{fmt, str::FromStr};

const PROJECT: &str = "project";

/// An architecture that is named relative to the GPU (`native`) or to the toolkit (`oldest`, `newest`).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum RelativeArch {
    Native,
    Oldest,
    Newest,
}

/// An architecture as written, which may depend on the GPU or the toolkit.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ArchSpec {
    Fixed(Arch),
    Relative(RelativeArch),
    /// Whatever the case's own build asks for.
    Project,
}

impl ArchSpec {
    pub fn fixed(&self) -> Option<&Arch> {
        match self {
            Self::Fixed(arch) => Some(arch),
            Self::Relative(_) | Self::Project => None,
        }
    }

    /// Replaces a relative architecture with a fixed one, if the GPU or the toolkit's architectures are known.
    pub fn resolve(&self, gpu: Option<Capability>, buildable: &[Capability]) -> Self {
        let desktop = || buildable.iter().filter(|capability| !capability.is_tegra());
        let capability = match self {
            Self::Fixed(_) | Self::Project => None,
            Self::Relative(RelativeArch::Native) => gpu,
            Self::Relative(RelativeArch::Oldest) => desktop().min().copied(),
            Self::Relative(RelativeArch::Newest) => desktop().max().copied(),
        };
        capability.map_or_else(|| self.clone(), |sm| Self::Fixed(Arch::new([Target::plain(CodeKind::Machine, sm)])))
    }
}

impl FromStr for ArchSpec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case(PROJECT) {
            return Ok(Self::Project);
        }
        text.trim().parse().map(Self::Relative).or_else(|_| text.parse().map(Self::Fixed))
    }
}

impl fmt::Display for ArchSpec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Fixed(arch) => arch.fmt(f),
            Self::Relative(relative) => relative.fmt(f),
            Self::Project => f.write_str(PROJECT),
        }
    }
}

impl Item for ArchSpec {
    type Map = NoMap;

    fn from_text(text: &str) -> Result<Self, String> {
        if text.trim().contains([',', ' ']) && !text.contains('[') {
            let list = text.split([',', ' ']).filter(|member| !member.is_empty()).collect::<Vec<_>>().join(", ");
            return Err(format!("`{text}` could be a list or one fat binary\nhint: write [{list}] or [[{list}]]"));
        }
        text.parse()
    }

    fn from_list(members: Vec<String>) -> Result<Self, String> {
        members.join(" ").parse()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum CompilerFamily {
    Gcc,
    Clang,
}

/// A host compiler, such as gcc-11.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Compiler {
    pub family: CompilerFamily,
    pub major: u32,
}

impl FromStr for Compiler {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("`{text}` is not a host compiler such as gcc-12 or clang-18");
        let (name, major) = text.split_at(text.find(|c: char| c.is_ascii_digit()).ok_or_else(invalid)?);
        let family = match name.to_lowercase().trim_end_matches(['-', ' ', '=']) {
            "gcc" | "g++" | "gxx" => CompilerFamily::Gcc,
            "clang" | "clang++" => CompilerFamily::Clang,
            _ => return Err(invalid()),
        };
        Ok(Self { family, major: major.parse().map_err(|_| invalid())? })
    }
}

impl fmt::Display for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}", self.family, self.major)
    }
}

/// The driver that a cell runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DriverChoice {
    /// The machine's own.
    Host,
    /// NVIDIA's forward-compatibility package of this branch, such as 595.
    Branch(u32),
}

impl FromStr for DriverChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const BRANCHES: std::ops::Range<u32> = 400..2000;
        match text.trim().to_lowercase().trim_start_matches("driver-") {
            "host" => Ok(Self::Host),
            number => (number.parse().ok().filter(|branch| BRANCHES.contains(branch)).map(Self::Branch))
                .ok_or_else(|| format!("`{text}` is not a driver; write `host`, or a branch such as 595")),
        }
    }
}

/// The form in a cell's name. It has a prefix, because a bare number there would look like a toolkit version.
impl fmt::Display for DriverChoice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Host => f.write_str("driver-host"),
            Self::Branch(branch) => write!(f, "driver-{branch}"),
        }
    }
}

text_item!(Compiler);
text_item!(DriverChoice);

#[derive(Clone, Debug, Default, serde::Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Variant {
    /// Extra nvcc flags.
    pub flags: Words,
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

/// Splits the words into nvcc's arguments. Flags that would override one of the cell's axes are an error.
pub fn nvcc_flags(words: &Words) -> Result<Vec<String>> {
    let Located { value: written, place } = &words.0;
    let mut flags = Vec::new();
    for word in written {
        let mut rest = word.as_str();
        // `-Xcompiler -Wall` typed as one item is two arguments, while `-Imy folder` is one.
        while let Some((option, value)) = rest.split_once(' ').filter(|(option, _)| is_separate_option(option)) {
            flags.push(option.to_owned());
            rest = value.trim_start();
        }
        flags.push(rest.to_owned());
    }
    for arg in Args::parse(&flags).0 {
        let key = match arg.kind {
            Kind::Architecture => "archs",
            Kind::HostCompiler => "compilers",
            Kind::Runtime => "link",
            _ => continue,
        };
        let flag = &arg.words[0];
        return Err(place.error(format!("`{flag}` would override an axis of the matrix\nhint: use `{key}:` instead")));
    }
    Ok(flags)
}

fn is_separate_option(option: &str) -> bool {
    let has_value_attached = option.len() > 2 && ["-I", "-L", "-D", "-U"].iter().any(|short| option.starts_with(short));
    option.starts_with('-') && !has_value_attached && !option.contains('=')
}
