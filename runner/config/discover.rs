//! Finding the cases that `cases:` and the command line name.

use super::build_file::BuildFile;
use super::case::{Case, expand, has_extension, sources_in};
use super::list::{Item, List};
use super::yaml::{self, Located, suggest};
use super::{CaseFile, NamePattern};
use anyhow::{Result, bail};
use indexmap::IndexMap;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// An item of `cases:`: a path or glob, or a case written in place.
#[derive(Clone, Debug)]
pub enum CaseEntry {
    Glob(String),
    Inline(Box<CaseFile>),
}

impl Item for CaseEntry {
    type Map = CaseFile;

    fn from_text(text: &str) -> Result<Self, String> {
        Ok(Self::Glob(text.to_owned()))
    }
    fn from_map(file: CaseFile) -> Result<Self, String> {
        Ok(Self::Inline(Box::new(file)))
    }
}

pub(super) fn discover(root: &Path, entries: &List<CaseEntry>) -> Result<Vec<Case>> {
    let mut cases: IndexMap<String, (PathBuf, Case)> = IndexMap::new();
    for Located { value: entry, place } in &entries.items {
        let (pattern, inline) = match entry {
            CaseEntry::Glob(pattern) => (pattern.as_str(), None),
            CaseEntry::Inline(file) => (file.path.as_deref().unwrap_or("."), Some(&**file)),
        };
        let mut paths = expand(root, &Located { value: pattern.to_owned(), place: place.clone() })?;
        if !root.join(pattern).exists() {
            // A glob skips headers, READMEs and folders without sources.
            let has_cuda_build = |path: &Path| BuildFile::all_in(path).iter().any(BuildFile::mentions_cuda);
            let is_case = |path: &Path| {
                !matches!(yaml::file_in(path, "case"), Ok(None)) || !sources_in(path).is_empty() || has_cuda_build(path)
            };
            paths.retain(|path| if path.is_dir() { is_case(path) } else { has_extension(path, &["cu"]) });
            if paths.is_empty() {
                return Err(place.error(format!("`{pattern}` matches no .cu file and no folder of sources")));
            }
        }
        for path in paths {
            let case = Case::load(&path, inline, place)?;
            match cases.get(&case.name) {
                Some((first, _)) if *first == path && inline.is_none() => {}
                Some((first, _)) => {
                    let (name, first, second) = (&case.name, first.display(), path.display());
                    let hint = "hint: rename one, or give it a `name:`";
                    return Err(place.error(format!("two cases are named `{name}`: {first} and {second}\n{hint}")));
                }
                None => {
                    cases.insert(case.name.clone(), (path, case));
                }
            }
        }
    }
    Ok(cases.into_values().map(|(_, case)| case).collect())
}

pub(super) fn no_such_case(pattern: &str, cases: &[Case]) -> String {
    format!("no case matches `{pattern}`{}", suggest(pattern, cases.iter().map(|case| case.name.as_str())))
}

pub(super) fn filter_cases(cases: Vec<Case>, filters: &[String]) -> Result<Vec<Arc<Case>>> {
    let names: HashSet<String> = cases.iter().map(|case| case.name.clone()).collect();
    for filter in filters.iter().filter(|filter| !names.contains(*filter)) {
        let mut patterns = filter.split(',').map(|pattern| NamePattern(pattern.trim_start_matches('!').to_owned()));
        if let Some(pattern) = patterns.find(|pattern| !cases.iter().any(|case| pattern.matches(&case.name))) {
            bail!(no_such_case(&pattern.0, &cases));
        }
    }
    Ok(cases
        .into_iter()
        .filter(|case| NamePattern::selects(filters, &case.name, |name| names.contains(name)))
        .map(Arc::new)
        .collect())
}
