//! Describes the toolkits that a case works on, without claiming anything about versions that were not tested.

use super::grid::{Column, Grid};
use super::mark::{Mark, Status};
use crate::cuda::releases::RELEASES;
use crate::record::Outcome;
use itertools::Itertools;
use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
enum Verdict {
    #[strum(to_string = "Works on")]
    Works,
    #[strum(to_string = "Partly works on")]
    InPart,
    #[strum(to_string = "Built, not run, on")]
    Builds,
}

/// An unsupported combination is not a fault of the case, so `unsupported` cells are ignored.
fn verdict(marks: &[Mark]) -> Option<Verdict> {
    let has = |outcome| marks.iter().any(|mark| mark.outcome == outcome);
    let is_spoilt = |mark: &Mark| {
        matches!(
            mark.status,
            Status::ExpectedFailure | Status::Flaky | Status::Skipped | Status::UnexpectedFailure | Status::Error
        )
    };
    match (has(Outcome::Passed), has(Outcome::Failed) || marks.iter().any(is_spoilt)) {
        (true, false) => Some(Verdict::Works),
        (true, true) => Some(Verdict::InPart),
        (false, false) if has(Outcome::Built) => Some(Verdict::Builds),
        (false, _) => None,
    }
}

/// Such as `Works on 11.8 to 13.0 (5 tried)` and `Partly works on 13.2`.
pub fn works_on(grid: &Grid, case: &str) -> Vec<String> {
    let mut marks = vec![Vec::new(); grid.columns.len()];
    for cell in grid.cells_of(case) {
        marks[grid.column_position(&cell.toolkit)].push(cell.mark());
    }
    let mut verdicts: Vec<_> = marks.iter().map(|marks| verdict(marks)).zip(&grid.columns).collect();
    // Toolkits with custom names are moved to the end, so that they do not interrupt a range of versions.
    verdicts.sort_by_key(|(_, column)| release(column).is_none());
    let mut spans = BTreeMap::<_, Vec<_>>::new();
    for run in verdicts.chunk_by(|a, b| a.0 == b.0 && release(a.1).is_some() && release(b.1).is_some()) {
        if let Some(verdict) = run[0].0 {
            spans.entry(verdict).or_default().push(span(&run.iter().map(|(_, column)| *column).collect_vec()));
        }
    }
    spans.into_iter().map(|(verdict, spans)| format!("{verdict} {}", spans.join(", "))).collect()
}

/// Names consecutive columns. A range that skips a release also says how many versions were tried.
fn span(columns: &[&Column]) -> String {
    let has_gaps = columns.iter().tuple_windows().any(|(a, b)| release(a).map(|place| place + 1) != release(b));
    match columns {
        [first, _, .., last] if has_gaps => format!("{} to {} ({} tried)", first.name, last.name, columns.len()),
        [first, _, .., last] => format!("{} to {}", first.name, last.name),
        _ => columns.iter().map(|column| column.label()).join(", "),
    }
}

/// The column's index in `RELEASES`, if it is named after its version and has nvcc.
fn release(column: &Column) -> Option<usize> {
    let version = column.version.filter(|version| version.to_string() == column.label())?;
    RELEASES.iter().position(|release| release.version == version)
}
