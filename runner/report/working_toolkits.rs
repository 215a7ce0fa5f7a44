//! Describes the toolkits that a case works on, without claiming anything about versions that were not tested.

use super::grid::{Column, Grid};
use super::mark::{Mark, Status};
use crate::cuda::releases::RELEASES;
use crate::record::Outcome;
use itertools::Itertools;
use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
enum Support {
    #[strum(to_string = "Works on")]
    Works,
    #[strum(to_string = "Partly works on")]
    PartlyWorks,
    #[strum(to_string = "Built, not run, on")]
    Builds,
    #[strum(to_string = "Partly built, not run, on")]
    PartlyBuilds,
}

/// An unsupported combination is not a fault of the case, so `unsupported` cells are ignored.
fn support(marks: &[Mark]) -> Option<Support> {
    let has = |outcome| marks.iter().any(|mark| mark.outcome == outcome);
    let has_problem = |mark: &Mark| {
        matches!(
            mark.status,
            Status::ExpectedFailure | Status::Flaky | Status::Skipped | Status::UnexpectedFailure | Status::Error
        )
    };
    match (has(Outcome::Passed), has(Outcome::Failed) || marks.iter().any(has_problem)) {
        (true, false) => Some(Support::Works),
        (true, true) => Some(Support::PartlyWorks),
        (false, false) if has(Outcome::Built) => Some(Support::Builds),
        (false, true) if has(Outcome::Built) => Some(Support::PartlyBuilds),
        (false, _) => None,
    }
}

/// Such as `Works on 11.8 to 13.0 (5 tried)` and `Partly works on 13.2`.
pub fn works_on(grid: &Grid, case: &str) -> Vec<String> {
    let mut marks = vec![Vec::new(); grid.columns.len()];
    for cell in grid.cells_of(case) {
        marks[grid.column_position(&cell.toolkit)].push(cell.mark());
    }
    let mut supports: Vec<_> = marks.iter().map(|marks| support(marks)).zip(&grid.columns).collect();
    // Toolkits with custom names are moved to the end, so that they do not interrupt a range of versions.
    supports.sort_by_key(|(_, column)| release_index(column).is_none());
    let mut ranges = BTreeMap::<_, Vec<_>>::new();
    for run in supports.chunk_by(|a, b| a.0 == b.0 && release_index(a.1).is_some() && release_index(b.1).is_some()) {
        if let Some(support) = run[0].0 {
            ranges
                .entry(support)
                .or_default()
                .push(describe_range(&run.iter().map(|(_, column)| *column).collect_vec()));
        }
    }
    ranges.into_iter().map(|(support, ranges)| format!("{support} {}", ranges.join(", "))).collect()
}

/// Names consecutive columns. A range that skips a release also says how many versions were tried.
fn describe_range(columns: &[&Column]) -> String {
    let has_gaps =
        columns.iter().tuple_windows().any(|(a, b)| release_index(a).map(|place| place + 1) != release_index(b));
    match columns {
        [first, _, .., last] if has_gaps => format!("{} to {} ({} tried)", first.name, last.name, columns.len()),
        [first, _, .., last] => format!("{} to {}", first.name, last.name),
        _ => columns.iter().map(|column| column.label()).join(", "),
    }
}

/// The column's index in `RELEASES`, if it is named after its version and has nvcc.
fn release_index(column: &Column) -> Option<usize> {
    let version = column.version.filter(|version| version.to_string() == column.label())?;
    RELEASES.iter().position(|release| release.version == version)
}
