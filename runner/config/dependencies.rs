//! `packages`, `pip`, `env` and `pass_env`: what a case needs besides its toolkit.

use super::list::{Item, List, NoMap};
use indexmap::IndexMap;
use rattler_conda_types::{MatchSpec, ParseStrictness};
use serde::{Deserialize, Serialize};

/// `matrix` sets these for each cell, so a case cannot set them.
const RESERVED_VARIABLES: [&str; 7] = ["PATH", "BUILD", "NVCC", "CUDACXX", "CUDA_HOME", "CUDA_PATH", "CUDA_VERSION"];

#[derive(Clone, Debug, Default, Serialize)]
pub struct Dependencies {
    /// conda specifications.
    pub packages: Vec<String>,
    /// Python requirements.
    pub pip: Vec<String>,
    pub env: IndexMap<String, String>,
    /// The names of variables that get the caller's values.
    pub pass_env: Vec<String>,
}

/// The name in a conda specification or a Python requirement.
fn name_in(requirement: &str) -> String {
    let name = requirement.split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c)).next().unwrap_or_default();
    name.to_lowercase().replace('_', "-")
}

impl Dependencies {
    pub(super) fn new(packages: &List<CondaSpec>, pip: &List<Requirement>) -> Self {
        let (packages, pip) = (packages.iter().map(|spec| spec.0.clone()), pip.iter().map(|spec| spec.0.clone()));
        Self { packages: packages.collect(), pip: pip.collect(), ..Self::default() }
    }

    pub(super) fn with_env(self, env: &IndexMap<VariableName, String>, pass_env: &List<VariableName>) -> Self {
        let env = env.iter().map(|(name, value)| (name.0.clone(), value.clone())).collect();
        Self { env, pass_env: pass_env.iter().map(|name| name.0.clone()).collect(), ..self }
    }

    /// If both name the same package or variable, the one in `later` wins.
    pub fn extend(&mut self, later: &Self) {
        for (own, more) in [(&mut self.packages, &later.packages), (&mut self.pip, &later.pip)] {
            own.retain(|earlier| !more.iter().any(|other| name_in(other) == name_in(earlier)));
            own.extend_from_slice(more);
        }
        self.env.extend(later.env.clone());
        self.pass_env.extend_from_slice(&later.pass_env);
    }
}

/// A valid conda package specification that names no channel or URL.
#[derive(Clone, Debug)]
pub struct CondaSpec(String);

impl Item for CondaSpec {
    type Map = NoMap;

    fn from_text(text: &str) -> Result<Self, String> {
        match MatchSpec::from_str(text, ParseStrictness::Lenient) {
            Ok(spec) if spec.channel.is_none() && spec.url.is_none() => Ok(Self(text.to_owned())),
            _ => {
                Err(format!("`{text}` is not a package of conda-forge\nhint: write a name, such as eigen or hdf5=1.14"))
            }
        }
    }
}

/// A valid PyPI requirement.
#[derive(Clone, Debug)]
pub struct Requirement(String);

impl Item for Requirement {
    type Map = NoMap;

    fn from_text(text: &str) -> Result<Self, String> {
        let rest = text.get(name_in(text).len()..).unwrap_or_default().trim_start();
        let has_valid_end =
            rest.is_empty() || ["==", "!=", "~=", "<", ">", "[", ";"].iter().any(|start| rest.starts_with(start));
        if text.starts_with(char::is_alphanumeric) && has_valid_end && !text.contains('\n') {
            return Ok(Self(text.to_owned()));
        }
        Err(format!("`{text}` is not a requirement from PyPI\nhint: write a name, such as numpy or \"torch==2.11.*\""))
    }
}

/// The name of an environment variable that a case may set.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct VariableName(String);

impl TryFrom<String> for VariableName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(format!("`{name}` is not the name of a variable"));
        }
        if RESERVED_VARIABLES.contains(&name.as_str()) || name.starts_with("MATRIX_") {
            return Err(format!(
                "matrix sets {name} for each cell\nhint: a project finds the tools on your own PATH already"
            ));
        }
        Ok(Self(name))
    }
}

impl Item for VariableName {
    type Map = NoMap;

    fn from_text(text: &str) -> Result<Self, String> {
        text.to_owned().try_into()
    }
}
