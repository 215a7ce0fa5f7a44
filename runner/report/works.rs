//! The toolkits on which a case works, in words that claim nothing of versions that were not tried.

use super::grid::{Column, Grid};
use super::mark::{Mark, Status};
use crate::cuda::releases::RELEASES;
use crate::record::Outcome;
use itertools::Itertools;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
enum Verdict {
    #[strum(to_string = "Works on")]
    Works,
    #[strum(to_string = "In part on")]
    InPart,
    #[strum(to_string = "Built, not run, on")]
    Builds,
}

/// A refused combination says nothing against the case, so `unsupported` cells don't count.
fn verdict(marks: &[Mark]) -> Option<Verdict> {
    let has = |outcome| marks.iter().any(|mark| mark.outcome == outcome);
    let is_spoilt = |mark: &Mark| matches!(mark.status, Status::Flaky | Status::UnexpectedFailure | Status::Error);
    match (has(Outcome::Passed), has(Outcome::Failed) || marks.iter().any(is_spoilt)) {
        (true, false) => Some(Verdict::Works),
        (true, true) => Some(Verdict::InPart),
        (false, false) if has(Outcome::Built) => Some(Verdict::Builds),
        (false, _) => None,
    }
}

/// Such as `Works on 11.8, 12.8–13.0` and `In part on 13.2`.
pub fn works_on(grid: &Grid, case: &str) -> Vec<String> {
    let mut marks = vec![Vec::new(); grid.columns.len()];
    for cell in grid.cells_of(case) {
        marks[grid.column_position(&cell.toolkit)].push(cell.mark());
    }
    let verdicts = marks.iter().zip(&grid.columns).filter_map(|(marks, column)| Some((verdict(marks)?, column)));
    let verdicts: Vec<_> = verdicts.sorted_by_key(|(verdict, _)| *verdict).collect();
    let sentence = |same: &[(Verdict, &Column)]| {
        let runs = same.chunk_by(|a, b| are_consecutive(a.1, b.1)).map(|run| match run {
            [first, .., last] => format!("{}–{}", first.1.name, last.1.name),
            _ => run[0].1.label(),
        });
        format!("{} {}", same[0].0, runs.format(", "))
    };
    verdicts.chunk_by(|a, b| a.0 == b.0).map(sentence).collect()
}

/// Whether both are plain releases with none between them.
fn are_consecutive(first: &Column, second: &Column) -> bool {
    let position = |column: &Column| {
        let version = column.version.filter(|version| version.to_string() == column.label())?;
        RELEASES.iter().position(|release| release.version == version)
    };
    position(first).is_some_and(|first| position(second) == Some(first + 1))
}
