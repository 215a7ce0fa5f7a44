//! Groups cells by cause, so that 200 failed cells can be reported as three problems.

use super::CellResult;
use super::evidence::evidence;
use super::grid::Grid;
use super::mark::{Mark, Status};
use crate::diagnose::{Diagnostic, Severity, source_location};
use crate::record::Outcome;
use crate::text::{brief, counted, some_of, with_short_paths};
use indexmap::IndexMap;
use itertools::Itertools;
use regex::Regex;
use std::{
    borrow::Cow,
    cmp::Reverse,
    collections::{HashMap, HashSet},
    sync::LazyLock,
};

/// Only this many problems get evidence. Finding it takes a pass over the problem's cases, and nobody reads further
/// down.
const MAX_WITH_EVIDENCE: usize = 200;
const MAX_DISTINCT_FIXES: usize = 3;
const MAX_OTHER_ERRORS: usize = 50;

/// The cells that have the same status for the same cause.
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
    /// An undiagnosed first error, by number. Errors that differ only in their details have the same number.
    Error(Mark, usize),
    Case(&'a str),
}

/// Returns the problems that need attention first, and then the larger ones. Cells whose toolkit is unavailable are
/// left out.
pub fn problems<'a>(grid: &Grid<'a>) -> Vec<Problem<'a>> {
    let mut number_of_key = HashMap::new();
    let mut number_of_error = HashMap::new();
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for cell in grid.cases.keys().flat_map(|case| grid.cells_of(case)) {
        let mark = cell.mark();
        let lacks_toolkit = || grid.column_of(cell).facts.is_some_and(|facts| facts.unavailable.is_some());
        let cause = match (mark.status, &cell.diagnosis, &cell.error) {
            (Status::Passed | Status::Built | Status::Retargeted, ..) => continue,
            (Status::Unavailable, ..) if lacks_toolkit() => continue,
            (Status::Flaky | Status::UnexpectedSuccess, ..) | (_, None, None) => Cause::Case(&cell.case),
            (_, Some(diagnosis), _) => Cause::Diagnosed(&diagnosis.id),
            (_, None, Some(error)) => {
                let number = number_of_error.entry((error, &cell.case)).or_insert_with(|| {
                    // CUDA releases word the same error differently, but report it on the same source line.
                    let place = source_location(error).filter(|(file, _)| !file.starts_with('/'));
                    let place = place.map(|(file, line)| format!("{} {file}:{line}", cell.case));
                    let keys = place.into_iter().chain([normalize_error(error)]).collect_vec();
                    let number =
                        keys.iter().find_map(|key| number_of_key.get(key).copied()).unwrap_or(number_of_key.len());
                    number_of_key.extend(keys.into_iter().map(|key| (key, number)));
                    number
                });
                Cause::Error(mark, *number)
            }
        };
        groups.entry((mark.status, cause)).or_default().push(cell);
    }
    let groups = groups.into_iter().sorted_by_key(|((status, _), cells)| Reverse((*status, cells.len())));
    let problem = |(rank, ((status, _), cells)): (usize, ((Status, Cause), Vec<&'a CellResult>))| {
        let gets_evidence = rank < MAX_WITH_EVIDENCE && cells[0].mark().stopped();
        let evidence = if gets_evidence { evidence(grid, &cells) } else { None };
        Problem { status, cells, evidence }
    };
    groups.enumerate().map(problem).collect()
}

/// An error without what differs between cells that share it: folders, temporary names, addresses and numbers.
fn normalize_error(error: &str) -> String {
    static DETAIL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)[\w.+/-]*/|tmpxft_[\w.-]+|\b(sm|compute)_\d+[af]?|\b(0x)?[0-9a-f]{8,}\b|\b\d+\b").unwrap()
    });
    DETAIL.replace_all(error, "").into_owned()
}

impl<'a> Problem<'a> {
    /// The cell whose error and rerun command are shown for the whole problem.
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
    pub fn scope(&self) -> String {
        let cases: Vec<_> = self.cells.iter().map(|cell| &cell.case).dedup().collect();
        let cases = some_of(&cases, 5);
        self.evidence.as_ref().map(|evidence| format!("{cases}: {evidence}")).unwrap_or(cases)
    }

    /// The details to show, as pairs of a label and a text, such as `("fix", "add -lcublas")`.
    pub fn details(&self) -> Vec<(&'static str, Cow<'a, str>)> {
        let example = self.example();
        let urgent = self.status.needs_attention();
        let mut details: Vec<(&str, Cow<str>)> = Vec::new();
        // The same diagnosis may name a different symbol, library or version in each cell.
        let diagnoses = || self.cells.iter().filter_map(|cell| cell.diagnosis.as_ref());
        let with_distinct_fixes =
            self.cells.iter().unique_by(|cell| cell.diagnosis.as_ref().map(|diagnosis| &diagnosis.fix));
        let mut shown = Vec::new();
        for cell in with_distinct_fixes.take(MAX_DISTINCT_FIXES) {
            if urgent || cell.diagnosis.is_none() {
                details.extend(cell.error.as_deref().map(|error| ("error", with_short_paths(error))));
                let source = errors_of(cell).next().and_then(|first| first.source.as_ref());
                details.extend(source.map(|source| ("source", source.into())));
            }
            if let Some(diagnosis) = &cell.diagnosis {
                details.extend([("cause", (&diagnosis.cause).into()), ("fix", (&diagnosis.fix).into())]);
                shown.push(diagnosis);
            }
        }
        if !diagnoses().all(|diagnosis| shown.contains(&diagnosis)) {
            details.push(("note", "the details differ from cell to cell".into()));
        }
        if urgent {
            details.extend(self.other_errors().into_iter().map(|(name, text)| (name, text.into())));
        }
        details.extend(failed_parts(example).map(|parts| ("note", parts.into())));
        if urgent || self.status == Status::Flaky {
            details.extend(example.notes.iter().take(3).map(|note| ("note", note.into())));
            details.push(("rerun", (&example.rerun).into()));
        }
        details.retain(|(_, text)| !text.is_empty());
        details
    }

    /// The distinct errors after each cell's first, each with its fix unless that has been shown already.
    fn other_errors(&self) -> Vec<(&'static str, String)> {
        let firsts: HashSet<_> = self.cells.iter().filter_map(|cell| errors_of(cell).next()).map(error_key).collect();
        let all = self.cells.iter().flat_map(|cell| errors_of(cell));
        let others =
            all.filter(|error| !firsts.contains(&error_key(error))).unique_by(|error| error_key(error)).collect_vec();
        let mut fixes: HashSet<_> = self.example().diagnosis.iter().map(|diagnosis| &diagnosis.fix).collect();
        let mut lines = Vec::new();
        for error in others.iter().take(MAX_OTHER_ERRORS) {
            lines.push(("also", brief(&with_short_paths(&error.to_string()))));
            lines.extend(error.source.clone().map(|source| ("source", source)));
            if let Some(diagnosis) = error.diagnosis.as_ref().filter(|diagnosis| fixes.insert(&diagnosis.fix)) {
                lines.extend([("cause", diagnosis.cause.clone()), ("fix", diagnosis.fix.clone())]);
            }
        }
        if others.len() > MAX_OTHER_ERRORS {
            lines.push(("also", format!("{} more, which index.html lists", others.len() - MAX_OTHER_ERRORS)));
        }
        lines
    }
}

fn errors_of(cell: &CellResult) -> impl Iterator<Item = &Diagnostic> {
    cell.diagnostics.iter().filter(|found| found.severity == Severity::Error)
}

/// The parts of an error that are the same in two cells whose toolkits have different paths. nvcc and the host compiler
/// word one error differently, so its cause stands for its message if the cause is known.
fn error_key(error: &Diagnostic) -> (Option<u32>, Option<&str>, String) {
    let meaning = error.diagnosis.as_ref().map_or_else(|| normalize_error(&error.message), |found| found.cause.clone());
    (error.line, error.file.as_deref().and_then(|file| file.rsplit('/').next()), meaning)
}

/// Such as `2 of 31 targets failed: solver, demo`.
fn failed_parts(cell: &CellResult) -> Option<String> {
    let summary = |noun: &str, parts: Vec<(&String, Outcome)>| {
        let failed =
            parts.iter().filter(|(_, outcome)| *outcome == Outcome::Failed).map(|(name, _)| name).collect_vec();
        let is_informative = !failed.is_empty() && parts.len() > 1;
        is_informative
            .then(|| format!("{} of {} failed: {}", failed.len(), counted(parts.len(), noun), some_of(&failed, 5)))
    };
    summary("target", cell.targets.iter().map(|target| (&target.name, target.outcome)).collect())
        .or_else(|| summary("test", cell.tests.iter().map(|test| (&test.name, test.outcome)).collect()))
}
