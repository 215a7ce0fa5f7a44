//! Looks names up in what the toolkits declare. `tools/toolkit_tables.py` writes the `.tsv` files.

use super::pattern::Pattern;
use crate::cuda::Version;
use itertools::Itertools;
use serde::Deserialize;
use std::sync::LazyLock;

/// The versions that have something. An end that is None lies outside the toolkits that were read.
#[derive(Clone, Copy, Default)]
pub struct Lifetime {
    pub added: Option<Version>,
    pub gone: Option<Version>,
}

impl Lifetime {
    fn new(added: &str, gone: &str) -> Self {
        Self { added: added.parse().ok(), gone: gone.parse().ok() }
    }
}

pub struct Declaration {
    pub header: Option<&'static str>,
    /// As `-l` takes it.
    pub library: Option<&'static str>,
    /// The lowest architecture for which it is declared.
    pub sm: Option<u32>,
    pub lifetime: Lifetime,
}

/// A function whose parameters changed.
pub struct Change {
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

/// Takes `cudaMalloc`, `thrust::sort` or `cudaDeviceProp::clockRate`.
pub fn declaration(name: &str) -> Option<Declaration> {
    // NPP has a function for each pixel format, and one row for all of them.
    let name = if name.starts_with("npp") { name.split('_').next()? } else { name };
    let (header, library, sm, added, gone) = row(include_str!("tables/names.tsv"), name)?.next_tuple()?;
    let given = |column: &'static str| (column != "-").then_some(column);
    let lifetime = Lifetime::new(added, gone);
    Some(Declaration { header: given(header), library: given(library), sm: sm.parse().ok(), lifetime })
}

/// The conda package that has a header, and when.
pub fn header(path: &str) -> Option<(&'static str, Lifetime)> {
    let (package, added, gone) = row(include_str!("tables/headers.tsv"), path)?.next_tuple()?;
    Some((package, Lifetime::new(added, gone)))
}

/// Takes an option of nvcc with its dashes.
pub fn option(name: &str) -> Option<Lifetime> {
    let (added, gone) = row(include_str!("tables/options.tsv"), name)?.next_tuple()?;
    Some(Lifetime::new(added, gone))
}

/// The change of the first function that this source text calls and that has one.
pub fn change(source: &str) -> Option<Change> {
    let rows = include_str!("tables/signatures.tsv").lines().filter(|row| !row.starts_with('#'));
    let changes = rows.filter_map(|row| row.split('\t').next_tuple::<(_, _, _, _)>());
    super::pattern::pattern!(r"\b(\w+?)(?:_v\d)? ?\(").all(source).find_map(|called| {
        let (function, version, old, new) = changes.clone().rfind(|(function, ..)| *function == called)?;
        Some(Change { function, version, old, new })
    })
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
