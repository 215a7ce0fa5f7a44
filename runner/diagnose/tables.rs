//! Looks names up in what the toolkits declare. `tools/toolkit_tables.py` writes the `.tsv` files.

use super::pattern::{Pattern, pattern};
use crate::cuda::Version;
use itertools::Itertools;
use serde::Deserialize;
use std::sync::LazyLock;

/// The releases that have a name, header or option. An end is None if it is outside the releases that the tables cover.
#[derive(Clone, Copy, Default)]
pub struct Availability {
    pub added: Option<Version>,
    pub gone: Option<Version>,
}

impl Availability {
    fn new(added: &str, gone: &str) -> Self {
        Self { added: added.parse().ok(), gone: gone.parse().ok() }
    }

    /// Whether this toolkit no longer has it. If the toolkit is unknown, removal in any release counts, since an error
    /// has already said that it is missing.
    pub fn is_removed(self, cuda: Option<Version>) -> bool {
        self.gone.is_some_and(|gone| cuda.is_none_or(|cuda| cuda >= gone))
    }
}

/// Where the toolkits declare a name, and in which releases.
pub struct Declaration {
    pub header: Option<&'static str>,
    /// The library's name, as `-l` takes it.
    pub library: Option<&'static str>,
    /// The lowest architecture for which it is declared.
    pub sm: Option<u32>,
    pub availability: Availability,
}

/// A function whose parameters changed.
pub struct SignatureChange {
    pub function: &'static str,
    pub version: &'static str,
    pub old: &'static str,
    pub new: &'static str,
}

/// The columns of the row that lists a key. The last column holds the keys, each after a space.
fn row(table: &'static str, key: &str) -> Option<impl Iterator<Item = &'static str>> {
    let needle = format!(" {key}");
    let lists_key = |row: &&str| row.contains(&needle) && row.split(' ').skip(1).contains(&key);
    Some(table.lines().filter(|row| !row.starts_with('#')).find(lists_key)?.split('\t'))
}

/// Looks up a name such as `cudaMalloc`, `thrust::sort` or `cudaDeviceProp::clockRate`.
pub fn declaration(name: &str) -> Option<Declaration> {
    // NPP has a function for each pixel format, and one row for all of them.
    let name = if name.starts_with("npp") { name.split('_').next()? } else { name };
    let (header, library, sm, added, gone) = row(include_str!("tables/names.tsv"), name)?.next_tuple()?;
    let given = |column: &'static str| (column != "-").then_some(column);
    let availability = Availability::new(added, gone);
    Some(Declaration { header: given(header), library: given(library), sm: sm.parse().ok(), availability })
}

/// The conda package that has a header, and the releases that have it.
pub fn header(path: &str) -> Option<(&'static str, Availability)> {
    let (package, added, gone) = row(include_str!("tables/headers.tsv"), path)?.next_tuple()?;
    Some((package, Availability::new(added, gone)))
}

/// The releases that have an option of nvcc. `name` includes its dashes.
pub fn option(name: &str) -> Option<Availability> {
    let (added, gone) = row(include_str!("tables/options.tsv"), name)?.next_tuple()?;
    Some(Availability::new(added, gone))
}

/// The release that added an option. None if all known releases have it, or if none does.
pub fn option_added_in(name: &str) -> Option<Version> {
    option(name)?.added
}

fn changes() -> impl DoubleEndedIterator<Item = SignatureChange> {
    let rows = include_str!("tables/signatures.tsv").lines().filter(|row| !row.starts_with('#'));
    let columns = rows.filter_map(|row| row.split('\t').next_tuple());
    columns.map(|(function, version, old, new)| SignatureChange { function, version, old, new })
}

/// The latest change to a function that this source text calls.
pub fn change_to_call(source: &str) -> Option<SignatureChange> {
    let mut called = pattern!(r"\b(\w+?)(?:_v\d)? ?\(").all(source);
    called.find_map(|function| changes().rfind(|change| change.function == function))
}

/// A change that brought in a parameter of this type, for an error that does not show the call.
pub fn change_to_type(name: &str) -> Option<SignatureChange> {
    let has_type = |parameters: &str| parameters.split(' ').contains(&name);
    changes().find(|change| has_type(change.new) && !has_type(change.old))
}

/// What to use in place of a removed name, header or option.
pub fn replacement(name: &str) -> Option<&'static str> {
    #[derive(Deserialize)]
    struct Replacement {
        of: Pattern,
        fix: String,
    }
    static REPLACEMENTS: LazyLock<Vec<(Pattern, String)>> = LazyLock::new(|| {
        let rows: Vec<Replacement> =
            serde_saphyr::from_str(include_str!("tables/replacements.yaml")).expect("valid YAML");
        let whole = |names: &str| Pattern::new(&format!("^(?:{names})$")).expect("a valid pattern");
        rows.into_iter().map(|row| (whole(row.of.as_str()), row.fix)).collect()
    });
    REPLACEMENTS.iter().find(|(names, _)| names.is_match(name)).map(|(_, fix)| fix.as_str())
}

/// The header of a common name of C++11. A name of C may be written with or without `std::`.
pub fn standard_header(symbol: &str) -> Option<&'static str> {
    let is_listed = |name: &str| name == symbol || symbol.strip_prefix("std::") == Some(name);
    let mut lines = include_str!("tables/standard.txt").lines().filter_map(|line| line.split_once(' '));
    lines.find(|(_, names)| names.split(' ').any(is_listed)).map(|(header, _)| header)
}
