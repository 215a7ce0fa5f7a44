//! Cells grouped by cause, so that 200 red cells read as three problems.

use super::CellResult;
use super::evidence::evidence;
use super::grid::Grid;
use super::mark::{Mark, Status};
use crate::text::{counted, some_of};
use indexmap::IndexMap;
use itertools::Itertools;
use regex::Regex;
use std::{cmp::Reverse, collections::HashMap, sync::LazyLock};

/// Finding evidence takes a pass over a problem's cases, and nobody reads this far down.
const MOST_WITH_EVIDENCE: usize = 200;
const MOST_WORDINGS: usize = 3;

pub struct Problem<'a> {
    pub status: Status,
    /// Never empty.
    pub cells: Vec<&'a CellResult>,
    /// What separates these cells from those that got further.
    pub evidence: Option<String>,
}

#[derive(PartialEq, Eq, Hash)]
enum Cause<'a> {
    Diagnosed(&'a str),
    /// The number of the first error, among those that differ in more than their details.
    Error(Mark, usize),
    Case(&'a str),
}

/// Those that need attention come first, then the larger ones. The cells of a missing toolkit are left out.
pub fn problems<'a>(grid: &Grid<'a>) -> Vec<Problem<'a>> {
    let mut gists = HashMap::new();
    let mut gist_numbers = HashMap::new();
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for cell in grid.cases.keys().flat_map(|case| grid.cells_of(case)) {
        let mark = cell.mark();
        let lacks_toolkit = || grid.column_of(cell).facts.is_some_and(|facts| facts.unavailable.is_some());
        let cause = match (mark.status, &cell.diagnosis, &cell.error) {
            (Status::Passed | Status::Built, ..) => continue,
            (Status::Unavailable, ..) if lacks_toolkit() => continue,
            (Status::Flaky | Status::UnexpectedSuccess, ..) | (_, None, None) => Cause::Case(&cell.case),
            (_, Some(diagnosis), _) => Cause::Diagnosed(&diagnosis.id),
            (_, None, Some(error)) => {
                let number = gist_numbers.entry(error).or_insert_with(|| {
                    let next = gists.len();
                    *gists.entry(gist(error)).or_insert(next)
                });
                Cause::Error(mark, *number)
            }
        };
        groups.entry((mark.status, cause)).or_default().push(cell);
    }
    let groups = groups.into_iter().sorted_by_key(|((status, _), cells)| Reverse((*status, cells.len())));
    let problem = |(rank, ((status, _), cells)): (usize, ((Status, Cause), Vec<&'a CellResult>))| {
        let evidence = (rank < MOST_WITH_EVIDENCE && cells[0].mark().stopped()).then(|| evidence(grid, &cells));
        Problem { status, cells, evidence: evidence.flatten() }
    };
    groups.enumerate().map(problem).collect()
}

/// An error without what differs between cells that share it: folders, temporary names, addresses and numbers.
fn gist(error: &str) -> String {
    static DETAIL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)[\w.+/-]*/|tmpxft_[\w.-]+|\b(sm|compute)_\d+[af]?|\b(0x)?[0-9a-f]{8,}\b|\b\d+\b").unwrap()
    });
    DETAIL.replace_all(error, "").into_owned()
}

impl<'a> Problem<'a> {
    /// The cell whose error and command stand for all.
    pub fn example(&self) -> &'a CellResult {
        self.cells[0]
    }

    /// `24 cells failed at compile unexpectedly`.
    pub fn headline(&self) -> String {
        let count = counted(self.cells.len(), "cell");
        match self.cells.iter().map(|cell| cell.mark()).all_equal_value() {
            Ok(mark) if self.status != Status::Error => format!("{count} {mark}"),
            _ => format!("{count} {}", self.status.words()),
        }
    }

    /// The cases, and the evidence: `texref, surfref: from 12.0 on, for every architecture`.
    pub fn extent(&self) -> String {
        let cases: Vec<_> = self.cells.iter().map(|cell| &cell.case).dedup().collect();
        let cases = some_of(&cases, 5);
        self.evidence.as_ref().map(|evidence| format!("{cases}: {evidence}")).unwrap_or(cases)
    }

    /// What there is to say of it, as pairs such as `("fix", "add -lcublas")`.
    pub fn details(&self) -> Vec<(&'static str, &'a str)> {
        let example = self.example();
        let urgent = self.status.needs_attention();
        let mut details = Vec::new();
        if urgent || example.diagnosis.is_none() {
            details.extend(example.error.as_deref().map(|error| ("error", error)));
        }
        // One kind of fault may name another symbol, library or version in each cell.
        let diagnoses = || self.cells.iter().filter_map(|cell| cell.diagnosis.as_ref());
        let shown: Vec<_> = diagnoses().unique_by(|diagnosis| &diagnosis.fix).take(MOST_WORDINGS).collect();
        for diagnosis in &shown {
            details.extend([("cause", diagnosis.cause.as_str()), ("fix", diagnosis.fix.as_str())]);
        }
        if !diagnoses().all(|diagnosis| shown.contains(&diagnosis)) {
            details.push(("note", "the details differ from cell to cell"));
        }
        if urgent || self.status == Status::Flaky {
            details.extend(example.notes.iter().take(3).map(|note| ("note", note.as_str())));
            details.push(("rerun", &example.rerun));
        }
        details.retain(|(_, text)| !text.is_empty());
        details
    }
}
