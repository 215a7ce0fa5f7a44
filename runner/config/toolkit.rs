//! `toolkits:`: where each toolkit comes from.

use super::list::{List, One};
use super::yaml::{Located, Shape};
use crate::cuda::{Version, VersionRange, releases};
use anyhow::Result;
use indexmap::IndexMap;
use serde::{Deserialize, Deserializer};
use std::path::{Path, PathBuf};

const FIRST_IN_CONDA: Version = Version::new(12, 0);
/// Earlier wheels have no nvcc.
pub const FIRST_IN_WHEELS: Version = Version::new(13, 0);
const FIRST_IN_ARCHIVES: Version = Version::new(11, 4);

/// A toolkit's source: at most one of image, dockerfile, conda, wheels, redist, nvrtc, path and module.
/// With none, its name is a version or a range of versions.
#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ToolkitEntry {
    /// A container image that has nvcc.
    image: Option<String>,
    /// A Dockerfile that builds such an image. Its folder is the build context.
    dockerfile: Option<PathBuf>,
    /// The Dockerfile's build arguments.
    #[schemars(with = "IndexMap<String, serde_json::Value>")]
    args: IndexMap<String, String>,
    /// conda-forge packages.
    conda: List<String>,
    /// The version of NVIDIA's wheels on PyPI, from 13.0 on.
    wheels: Option<One<Version>>,
    /// The version of NVIDIA's redistributable archives, from 11.4 on.
    redist: Option<One<Version>>,
    /// The version of a toolkit that has NVRTC alone, for kernel cases.
    nvrtc: Option<One<Version>>,
    /// A local install.
    path: Option<PathBuf>,
    /// An environment module, such as cuda/12.4.
    module: Option<String>,
    /// The host compiler of a path, module or container toolkit.
    ccbin: Option<String>,
    /// Whether a run can still be trusted if this toolkit is unavailable.
    optional: bool,
}

/// `toolkits:` as written: names alone, or names with their sources.
#[derive(Clone, Debug, Default)]
pub struct ToolkitEntries(pub Vec<(Located<String>, ToolkitEntry)>);

type EntriesByName = IndexMap<String, Located<Option<ToolkitEntry>>>;

enum ToolkitItem {
    Name(String),
    EntriesByName(EntriesByName),
}

impl super::list::Item for ToolkitItem {
    type Map = NamedMap;

    fn from_text(text: &str) -> Result<Self, String> {
        Ok(Self::Name(text.trim().to_owned()))
    }

    fn from_map(map: NamedMap) -> Result<Self, String> {
        Ok(Self::EntriesByName(map.0))
    }
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(transparent)]
struct NamedMap(#[schemars(with = "IndexMap<String, Option<ToolkitEntry>>")] EntriesByName);

impl<'de> Deserialize<'de> for ToolkitEntries {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (shape, place) = Shape::<One<ToolkitItem>, EntriesByName>::read(deserializer)?;
        let listed = match shape {
            Shape::Text(name) => vec![Located { value: ToolkitItem::Name(name), place }],
            Shape::Map(named) => vec![Located { value: ToolkitItem::EntriesByName(named), place }],
            Shape::List(items) if items.is_empty() => return Err(place.reject("`toolkits` is empty")),
            Shape::List(items) => items.into_iter().map(|item| item.0).collect(),
        };
        let mut entries = Vec::new();
        for Located { value, place } in listed {
            match value {
                ToolkitItem::Name(value) => entries.push((Located { value, place }, ToolkitEntry::default())),
                ToolkitItem::EntriesByName(named) => entries
                    .extend((named.into_iter()).map(|(value, entry)| {
                        (Located { value, place: entry.place }, entry.value.unwrap_or_default())
                    })),
            }
        }
        Ok(Self(entries))
    }
}

impl schemars::JsonSchema for ToolkitEntries {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Toolkits".into()
    }
    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        List::<ToolkitItem>::json_schema(generator)
    }
}

/// Where a toolkit from 12.0 on comes from, if only its version is given.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum SourcePreference {
    #[default]
    Conda,
    Docker,
}

/// Where a toolkit comes from.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Conda(Vec<String>),
    Wheels(Version),
    Redist(Version),
    Image(String),
    Dockerfile { path: PathBuf, args: IndexMap<String, String> },
    Path(PathBuf),
    Module(String),
}

impl Source {
    /// Whether the toolkit is already installed on this machine, where it may change at any time.
    pub fn is_local_install(&self) -> bool {
        matches!(self, Self::Path(_) | Self::Module(_))
    }
}

/// A toolkit's name and source, as they are configured.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolkitSpec {
    pub name: String,
    pub source: Source,
    pub ccbin: Option<String>,
    pub optional: bool,
}

/// A version range, or `latest` if `range` is None. It is expanded to the toolkits that the source offers.
#[derive(Clone, Debug)]
pub struct ToolkitRange {
    pub text: Located<String>,
    pub range: Option<VersionRange>,
    pub optional: bool,
}

/// An entry of `toolkits:`, which is one toolkit or a range of them.
#[derive(Clone, Debug)]
pub enum ToolkitChoice {
    One(ToolkitSpec),
    Range(ToolkitRange),
}

impl ToolkitSpec {
    pub fn bare(version: Version, preference: SourcePreference, optional: bool) -> Result<Self, String> {
        let source = if version >= FIRST_IN_CONDA && preference == SourcePreference::Conda {
            Source::Conda(vec![format!("cuda-version={version}"), "cuda-nvcc".into()])
        } else {
            let tag = releases::find(version)
                .and_then(|release| release.image_tag)
                .ok_or_else(|| format!("no image is known for CUDA {version}\nhint: name one with `image:`"))?;
            // Docker Hub no longer has 9.x and 10.x.
            let repository = if version.major < 11 { "nvcr.io/nvidia/cuda" } else { "nvidia/cuda" };
            Source::Image(format!("{repository}:{tag}"))
        };
        Ok(Self { name: version.to_string(), source, ccbin: None, optional })
    }

    /// The version that the toolkit's packages are pinned to. With other sources, the version is known only after
    /// installation.
    pub fn pinned_version(&self) -> Option<Version> {
        let specs = match &self.source {
            Source::Conda(specs) => specs,
            Source::Wheels(version) | Source::Redist(version) => return Some(*version),
            _ => return None,
        };
        specs.iter().find_map(|spec| {
            let rest = spec.strip_prefix("cuda-version").or_else(|| spec.strip_prefix("cudatoolkit"))?;
            rest.trim_start_matches([' ', '=']).trim_end_matches(['*', '.']).parse().ok()
        })
    }

    /// For a toolkit that is given only by version, the source to use if conda-forge lacks it or there is no container
    /// engine.
    pub fn fallback_source(&self) -> Option<Source> {
        let version: Version = self.name.parse().ok()?;
        if Self::bare(version, SourcePreference::Conda, false).ok()?.source != self.source {
            return None;
        }
        if version >= FIRST_IN_WHEELS {
            Some(Source::Wheels(version))
        } else {
            (FIRST_IN_ARCHIVES..FIRST_IN_CONDA).contains(&version).then_some(Source::Redist(version))
        }
    }

    pub fn likely_version(&self) -> Option<Version> {
        self.pinned_version().or_else(|| self.name.parse().ok())
    }

    pub fn nvrtc_only(&self) -> bool {
        let Source::Conda(specs) = &self.source else { return false };
        let any = |names: &[&str]| specs.iter().any(|spec| names.iter().any(|name| spec.starts_with(name)));
        any(&["cudatoolkit", "cuda-nvrtc"]) && !any(&["cuda-nvcc", "cuda-compiler", "cuda-toolkit"])
    }
}

fn nvrtc_source(version: Version) -> Source {
    Source::Conda(if version < FIRST_IN_CONDA {
        vec![format!("cudatoolkit={version}")]
    } else {
        vec![format!("cuda-version={version}"), "cuda-nvrtc".into()]
    })
}

impl ToolkitEntry {
    /// Whether nothing but its name was written.
    pub(super) fn has_only_a_name(&self) -> bool {
        let texts = [&self.image, &self.module, &self.ccbin].iter().all(|text| text.is_none());
        let paths = self.dockerfile.is_none() && self.path.is_none();
        texts
            && paths
            && self.conda.is_empty()
            && [&self.nvrtc, &self.wheels, &self.redist].iter().all(|version| version.is_none())
            && self.args.is_empty()
            && !self.optional
    }

    pub(super) fn resolve(
        &self,
        name: &Located<String>,
        root: &Path,
        preference: SourcePreference,
    ) -> Result<ToolkitChoice> {
        let toolkit_error = |message: &str| name.place.error(format!("toolkit `{}`: {message}", **name));
        let local = |path: &Path| match path.strip_prefix("~") {
            Ok(rest) => dirs::home_dir().unwrap_or_default().join(rest),
            Err(_) => root.join(path),
        };
        let dockerfile = self.dockerfile.as_deref().map(local);
        if let Some(file) = dockerfile.as_ref().filter(|file| !file.is_file()) {
            return Err(toolkit_error(&format!("there is no file {}", file.display())));
        }
        let sources = [
            self.image.clone().map(Source::Image),
            dockerfile.map(|file| Source::Dockerfile { path: file, args: self.args.clone() }),
            (!self.conda.is_empty()).then(|| Source::Conda(self.conda.iter().cloned().collect())),
            self.wheels.as_deref().copied().map(Source::Wheels),
            self.redist.as_deref().copied().map(Source::Redist),
            self.nvrtc.as_deref().copied().map(nvrtc_source),
            self.path.as_deref().map(local).map(Source::Path),
            self.module.clone().map(Source::Module),
        ];
        let mut sources = sources.into_iter().flatten();
        let source = match (sources.next(), sources.next(), name.strip_prefix("nvrtc-")) {
            (Some(_), Some(_), _) => {
                return Err(toolkit_error(
                    "give only one of image, dockerfile, conda, wheels, redist, nvrtc, path and module",
                ));
            }
            (Some(source), ..) => source,
            (None, _, Some(version)) => nvrtc_source(version.parse().map_err(|error: String| toolkit_error(&error))?),
            (None, ..) => match (name.parse::<Version>(), name.parse::<VersionRange>().ok()) {
                (Ok(version), _) => {
                    ToolkitSpec::bare(version, preference, false).map_err(|error| toolkit_error(&error))?.source
                }
                (_, range) if range.is_some() || name.eq_ignore_ascii_case("latest") => {
                    return Ok(ToolkitChoice::Range(ToolkitRange {
                        text: name.clone(),
                        range,
                        optional: self.optional,
                    }));
                }
                _ => {
                    return Err(toolkit_error(
                        "the name is not a version, and no source is given\n\
                         hint: write a version such as 12.8, or define it in matrix.yaml with image, conda or path",
                    ));
                }
            },
        };
        match source {
            Source::Wheels(version) if version < FIRST_IN_WHEELS => {
                return Err(toolkit_error(&format!("NVIDIA's wheels have nvcc from CUDA {FIRST_IN_WHEELS} on")));
            }
            Source::Redist(version) if version < FIRST_IN_ARCHIVES => {
                return Err(toolkit_error(&format!("NVIDIA's archives start with CUDA {FIRST_IN_ARCHIVES}")));
            }
            _ => {}
        }
        if !self.args.is_empty() && self.dockerfile.is_none() {
            return Err(toolkit_error("`args` belongs with `dockerfile`"));
        }

        let is_on_host = !matches!(source, Source::Image(_) | Source::Dockerfile { .. });
        let ccbin = self.ccbin.as_ref().map(|ccbin| {
            let is_host_path = is_on_host && ccbin.contains('/');
            if is_host_path { local(Path::new(ccbin)).display().to_string() } else { ccbin.clone() }
        });
        Ok(ToolkitChoice::One(ToolkitSpec { name: name.value.clone(), source, ccbin, optional: self.optional }))
    }
}
