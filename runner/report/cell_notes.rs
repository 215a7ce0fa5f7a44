//! Summarizes the notes of cells that did not fail, and the deprecation warnings of all builds.

use super::{CellResult, Results};
use crate::diagnose::{Diagnostic, Severity};
use crate::text::{brief, counted, some_of};
use indexmap::IndexMap;
use itertools::Itertools;

const MAX_LISTED: usize = 30;
const MAX_NAMES: usize = 3;

/// A line for each distinct text, with the cells that have it. The most common come first.
fn grouped<'a>(texts: impl Iterator<Item = (String, &'a CellResult)>) -> Vec<String> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for (text, cell) in texts {
        groups.entry(text).or_default().push(cell);
    }
    groups.sort_by_cached_key(|_, cells| std::cmp::Reverse(cells.len()));
    let describe = |(text, cells): (&String, &Vec<&CellResult>)| {
        let place = match cells[..] {
            [cell] => cell.id(),
            _ => {
                let cases = cells.iter().map(|cell| &cell.case).unique().collect_vec();
                format!("{} of {}", counted(cells.len(), "cell"), some_of(&cases, MAX_NAMES))
            }
        };
        format!("{}: {}", brief(&place), brief(text))
    };
    let mut lines = groups.iter().take(MAX_LISTED).map(describe).collect_vec();
    if groups.len() > MAX_LISTED {
        lines.push(format!("and {} more, which index.html lists", groups.len() - MAX_LISTED));
    }
    lines
}

/// The notes of the cells that passed or were built.
pub fn success_notes(results: &Results) -> Vec<String> {
    let cells = results.cells.iter().filter(|cell| cell.mark().has_notes);
    grouped(cells.flat_map(|cell| cell.notes.iter().map(move |note| (note.clone(), cell))))
}

pub fn deprecations(results: &Results) -> Vec<String> {
    grouped(results.cells.iter().flat_map(|cell| {
        let found = cell.diagnostics.iter().filter(|found| found.severity == Severity::Deprecation);
        found.map(move |found| (deprecation_line(found), cell))
    }))
}

/// Such as `main.cu:7: cudaThreadSynchronize is deprecated, and CUDA 13.0 removes it.`
fn deprecation_line(found: &Diagnostic) -> String {
    let message = found.diagnosis.as_ref().map_or(&found.message, |diagnosis| &diagnosis.cause);
    Diagnostic { message: message.clone(), ..found.clone() }.to_string()
}
