//! The table as text, for the terminal and Markdown. Rows with the same marks are joined, which hides no result.

use super::grid::{Axis, Grid, LINE_AXES, Line};
use super::mark::{Mark, Status};
use crate::cuda::Stage;
use crate::record::Outcome;
use indexmap::IndexMap;
use itertools::Itertools;
use std::collections::BTreeSet;

/// Past this many rows, the architectures go side by side in each column.
const MAX_EXPANDED_ROWS: usize = 30;

pub struct Table<'a> {
    pub headings: Vec<String>,
    pub rows: Vec<Row<'a>>,
    /// The architectures that a column's marks stand for, unless a row names its own. Empty if each row has one mark
    /// per column.
    archs: Vec<&'a str>,
}

pub struct Row<'a> {
    pub case: &'a str,
    /// What distinguishes the row from the case's other rows.
    pub label: String,
    /// For each column, a mark for each architecture.
    marks: Vec<Vec<Option<Mark>>>,
}

/// A mark as it is printed. It has no status where there is no cell.
pub struct Entry {
    pub text: String,
    pub status: Option<Status>,
}

impl<'a> Table<'a> {
    pub fn new(grid: &Grid<'a>) -> Self {
        let headings = shown_columns(grid).map(|position| grid.columns[position].heading()).collect();
        let cases: Vec<_> = grid.cases.keys().map(|&case| (case, grid.lines_of(case))).collect();
        let all_rows = |archs| cases.iter().flat_map(move |(case, lines)| case_rows(grid, case, lines, archs));
        let mut rows = all_rows(None).take(MAX_EXPANDED_ROWS + 1).collect_vec();
        let mut archs = Vec::new();
        if rows.len() > MAX_EXPANDED_ROWS {
            let lists = cases.iter().map(|(_, lines)| archs_of(lines)).counts();
            archs = lists.into_iter().max_by_key(|(archs, count)| (*count, archs.clone())).unwrap_or_default().0;
            rows = all_rows(Some(&archs)).collect();
        }
        Self { headings, rows, archs }
    }

    pub fn entries(&self, row: &Row) -> Vec<Vec<Entry>> {
        let entry = |mark: Option<Mark>, with_word: bool| {
            let text = match mark {
                None => "·".to_owned(),
                Some(mark) if !with_word => mark.symbol() + failed_stage(mark).map_or("", stage_letter),
                Some(mark) if mark.stage.is_none() && !self.archs.is_empty() => mark.symbol(),
                Some(mark) => format!("{} {}", mark.symbol(), mark.word()),
            };
            Entry { text, status: mark.map(|mark| mark.status) }
        };
        let column = |marks: &Vec<Option<Mark>>| match marks.iter().all_equal_value() {
            Ok(&mark) => vec![entry(mark, true)],
            Err(_) => marks.iter().map(|&mark| entry(mark, false)).collect(),
        };
        row.marks.iter().map(column).collect()
    }

    /// Sentences that explain the marks that occur in this table.
    pub fn legend(&self) -> Vec<String> {
        let columns = || self.rows.iter().flat_map(|row| &row.marks);
        let marks: BTreeSet<_> = columns().flatten().copied().collect();
        let meaning = |mark: &Option<Mark>| match *mark {
            Some(mark) => format!("{} {}", mark.symbol(), Mark { stage: None, ..mark }),
            None => "· no such cell".to_owned(),
        };
        let meanings = marks.iter().sorted_by_key(|mark| mark.is_none()).map(meaning).unique().join("; ");
        let mut legend = vec![format!("{meanings}.")];
        let mixed: Vec<_> = columns().filter(|marks| !marks.iter().all_equal()).collect();
        if self.archs.len() > 1 || !mixed.is_empty() {
            legend.push(format!(
                "One mark is for all architectures. Several are for {}, in that order, or those that the row names.",
                self.archs.join(", ")
            ));
        }
        let stages: BTreeSet<_> = mixed.into_iter().flatten().filter_map(|&mark| failed_stage(mark?)).collect();
        if !stages.is_empty() {
            let letters = stages.into_iter().map(|stage| format!("{} {stage}", stage_letter(stage))).join(", ");
            legend.push(format!("Failed at: {letters}."));
        }
        legend
    }
}

/// The stage at which a cell failed. The compact table leaves out the stage of an unsupported cell.
fn failed_stage(mark: Mark) -> Option<Stage> {
    if mark.outcome == Outcome::Failed { mark.stage } else { None }
}

fn stage_letter(stage: Stage) -> &'static str {
    match stage {
        Stage::Configure => "g",
        Stage::Compile => "c",
        Stage::DeviceLink => "d",
        Stage::Link => "k",
        Stage::Load => "l",
        Stage::Run => "r",
        Stage::Verify => "v",
    }
}

/// The positions in the grid of the columns that the table shows.
fn shown_columns(grid: &Grid) -> impl Iterator<Item = usize> {
    (0..grid.columns.len()).filter(|position| grid.shows_column(*position))
}

fn archs_of<'a>(lines: &[Line<'a>]) -> Vec<&'a str> {
    lines.iter().map(|line| line.values[0]).dedup().collect()
}

/// The rows of one case. If `usual_archs` is given, the case's architectures are placed side by side instead of in
/// separate rows.
fn case_rows<'a>(grid: &Grid, case: &'a str, lines: &[Line<'a>], usual_archs: Option<&[&str]>) -> Vec<Row<'a>> {
    let archs = archs_of(lines);
    let width = if usual_archs.is_some() { archs.len() } else { 1 };
    let mut marks_by_values = IndexMap::new();
    for line in lines {
        let cells = shown_columns(grid).map(|position| line.cells[position]).collect_vec();
        if cells.iter().all(Option::is_none) {
            continue;
        }
        let mut values = line.values;
        let mut position = 0;
        if usual_archs.is_some() {
            position = archs.iter().position(|&arch| arch == values[0]).unwrap_or_default();
            values[0] = "";
        }
        let marks = marks_by_values.entry(values).or_insert_with(|| vec![vec![None; width]; cells.len()]);
        for (column, cell) in marks.iter_mut().zip(cells) {
            column[position] = cell.map(|index| grid.results.cells[index].mark());
        }
    }
    let all: Vec<_> = marks_by_values.keys().copied().collect();
    let mut rows_by_marks = IndexMap::<_, Vec<_>>::new();
    for (values, marks) in marks_by_values {
        rows_by_marks.entry(marks).or_default().push(values);
    }

    let case_values = values_by_axis(&all);
    let label = |joined: &[[&str; LINE_AXES]]| {
        let own = values_by_axis(joined);
        let named_archs = usual_archs.map_or(&own[0], |_| &archs);
        let archs = (usual_archs != Some(named_archs)).then(|| named_archs.join(", "));
        let others = (1..own.len()).filter(|&axis| own[axis].len() < case_values[axis].len());
        let others = others.map(|axis| own[axis].iter().map(|value| Axis::OF_LINES[axis].label(value)).join(", "));
        archs.into_iter().chain(others).join("; ")
    };
    let mut rows = Vec::new();
    for (marks, members) in rows_by_marks {
        // A label lists values axis by axis, so rows are joined only if their label would describe no other row.
        let own = values_by_axis(&members);
        let described = all.iter().filter(|values| values.iter().zip(&own).all(|(value, own)| own.contains(value)));
        let joined = if described.count() == members.len() { members.len() } else { 1 };
        rows.extend(members.chunks(joined).map(|joined| Row { case, label: label(joined), marks: marks.clone() }));
    }
    rows
}

fn values_by_axis<'a>(rows: &[[&'a str; LINE_AXES]]) -> [Vec<&'a str>; LINE_AXES] {
    std::array::from_fn(|axis| rows.iter().map(|values| values[axis]).unique().collect())
}
