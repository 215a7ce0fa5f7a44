//! The changes that a build may need, independent of the kind of build file.

use crate::cuda::nvcc::{Args, Kind};
use crate::cuda::{Capability, Version, releases};
use crate::diagnose;
use crate::record::Remedy;
use itertools::Itertools;
use regex::Regex;
use std::ops::Range;
use std::sync::LazyLock;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum BuildChange {
    /// Raises the C++ standard to this year, such as 17.
    Standard(u32),
    /// Adds an nvcc flag. The version is the first release that accepts it, or None if all releases do.
    Flag(String, Option<Version>),
    Library(String),
    RemoveLibrary(String),
    Rdc,
    /// Leaves out each architecture for the releases that have dropped it, up to this release.
    DropArchitectures(Version),
}

impl BuildChange {
    /// The changes that carry out a remedy. Changing the host compiler or removing a flag is left to a person, and an
    /// `#include` is added to the source instead.
    pub fn all_of(remedy: &Remedy) -> Vec<Self> {
        let added = Args::parse(&remedy.add).0.into_iter().filter_map(|arg| match arg.kind {
            Kind::Standard => arg.value.strip_prefix("c++")?.parse().ok().map(Self::Standard),
            Kind::Library => Some(Self::Library(arg.value)),
            Kind::Rdc => Some(Self::Rdc),
            Kind::Other | Kind::CompilerOptions if arg.words.len() == 1 => {
                Some(Self::Flag(arg.words[0].clone(), diagnose::option_added_in(arg.name())))
            }
            _ => None,
        });
        let removed = Args::parse(&remedy.remove).0.into_iter().filter(|arg| arg.kind == Kind::Library);
        added.chain(removed.map(|arg| Self::RemoveLibrary(arg.value))).collect()
    }
}

impl std::fmt::Display for BuildChange {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Standard(year) => write!(f, "raised the standard to C++{year}"),
            Self::Flag(flag, _) => write!(f, "added {flag}"),
            Self::Library(name) => write!(f, "linked {name}"),
            Self::RemoveLibrary(name) => write!(f, "stopped linking {name}"),
            Self::Rdc => f.write_str("turned on relocatable device code"),
            Self::DropArchitectures(_) => {
                f.write_str("removed or replaced old architectures for the toolkits that dropped them")
            }
        }
    }
}

/// The ranges in `text` that name a C++ standard older than `year`. The last group of `pattern` matches the year.
pub fn older_standards(pattern: &Regex, text: &str, year: u32) -> Vec<Range<usize>> {
    const CXX_98: u32 = 98;
    let years = pattern.captures_iter(text).filter_map(|found| found.iter().flatten().last());
    let is_older = |written: u32| written < year || written == CXX_98;
    years.filter(|found| found.as_str().parse().is_ok_and(is_older)).map(|found| found.range()).collect()
}

pub static STANDARD_FLAG: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"-std[= ]c\+\+(\d\d)\b").unwrap());

/// One architecture as a flag, or as a member of a list.
static ARCHITECTURE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r#"(?:-gencode|--generate-code)[= ;]\s*arch=compute_(\d+)[af]?,code=(?:\\?"[\w,]+\\?"|\[[\w,]+\]|\w+)"#,
        r"|(?:-arch|--gpu-architecture)[= ;](?:sm|compute)_(\d+)[af]?(?:\s+-code[= ][\w,]+)?",
        r"|\b(?:sm_|compute_)?(\d\d\d?|\d\d?\.\d)[af]?(?:-real|-virtual|\+PTX)?\b",
    ))
    .unwrap()
});

/// An architecture that a build file names.
struct ArchMention {
    range: Range<usize>,
    /// The range of its digits.
    number: Range<usize>,
    /// The release that dropped it.
    removed: Option<Version>,
}

fn arch_mentions(text: &str, is_list: bool) -> Vec<ArchMention> {
    let describe = |found: regex::Captures| {
        let (whole, number) = (found.get(0)?, found.iter().skip(1).flatten().next()?);
        let is_named = whole.as_str().starts_with(['-', 's', 'c']);
        let generation = releases::generation_of(Capability(number.as_str().replace('.', "").parse().ok()?))?;
        (is_named || is_list).then(|| ArchMention {
            range: whole.range(),
            number: number.range(),
            removed: generation.removed,
        })
    };
    ARCHITECTURE.captures_iter(text).filter_map(describe).collect()
}

/// Rewrites a statement for each release that dropped one of its architectures, newest release first. If no
/// architecture would be left, the last one is replaced with the oldest that the release supports. `is_list` says that
/// bare numbers are architectures.
pub fn without_dropped_architectures(statement: &str, is_list: bool, newest: Version) -> Vec<(Version, String)> {
    let all = arch_mentions(statement, is_list);
    let Some(first) = all.iter().filter_map(|mention| mention.removed).min() else { return Vec::new() };
    let releases = releases::GENERATIONS.iter().filter_map(|generation| generation.removed);
    let releases = releases.filter(|removed| (first..=newest).contains(removed));
    let for_release = |release: Version| {
        let dropped =
            all.iter().filter(|mention| mention.removed.is_some_and(|removed| removed <= release)).collect_vec();
        let mut text = statement.to_owned();
        for (index, mention) in dropped.iter().rev().enumerate() {
            let Range { start, end } = mention.range;
            if index == 0 && dropped.len() == all.len() {
                let (old, oldest) = (&statement[mention.number.clone()], releases::capabilities(release)[0]);
                let new = if old.contains('.') { oldest.to_string() } else { oldest.0.to_string() };
                text.replace_range(start..end, &statement[start..end].replace(old, &new));
            } else if text[end..].starts_with([' ', ';']) {
                text.replace_range(start..end + 1, "");
            } else {
                text.replace_range(text[..start].trim_end_matches([' ', ';']).len()..end, "");
            }
        }
        (release, text)
    };
    let mut versions = releases.sorted().map(for_release).dedup_by(|a, b| a.1 == b.1).collect_vec();
    versions.reverse();
    versions
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_release_loses_what_it_dropped_and_keeps_an_architecture() {
        let versions = |text, is_list| {
            let all = without_dropped_architectures(text, is_list, Version::new(13, 0));
            all.into_iter().map(|(version, text)| format!("{version}: {text}")).collect_vec()
        };
        assert_eq!(versions("\"35;60-real;80\"", true), ["13.0: \"80\"", "12.0: \"60-real;80\""]);
        assert_eq!(
            versions("-O3 -arch=sm_35 -DN=52", false),
            ["13.0: -O3 -arch=sm_75 -DN=52", "12.0: -O3 -arch=sm_50 -DN=52"]
        );
        let flags = "-gencode arch=compute_80,code=sm_80 -gencode=arch=compute_70,code=\\\"sm_70,compute_70\\\"";
        assert_eq!(versions(flags, false), ["13.0: -gencode arch=compute_80,code=sm_80"]);
    }
}
