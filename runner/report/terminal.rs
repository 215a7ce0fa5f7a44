//! What a run prints: a line for each cell, and the table and problems at the end.

use super::grid::Grid;
use super::mark::{Status, tally_line};
use super::problems::{Problem, problems};
use super::table::{Entry, Table};
use super::{CellResult, Results, cell_notes};
use crate::text::{brief, clip, counted, escape_ci_command, one_line, some_of};
use console::{Alignment, Style, measure_text_width, pad_str};
use itertools::Itertools;

const MAX_PROBLEMS: usize = 40;

pub fn progress_line(cell: &CellResult) -> String {
    let mark = cell.mark();
    let cached = if cell.cached { ", cached" } else { "" };
    let shows_reason = mark.status.needs_attention() || matches!(mark.status, Status::Unavailable | Status::Skipped);
    let reason = match cell.reason() {
        Some(reason) if shows_reason => format!(": {}", clip(&one_line(reason), 200)),
        _ => String::new(),
    };
    let (symbol, id, seconds) = (mark.symbol(), one_line(&cell.id()), cell.seconds());
    escape_ci_command(format!("{symbol:<2} {id} {mark} ({seconds:.1} s{cached}){reason}"))
}

/// The final report. The problems that need attention come last, so that they stay on the screen.
pub fn terminal(results: &Results, colour: bool) -> String {
    let grid = Grid::new(results);
    let painter = Painter { colour };
    let problems = problems(&grid);
    let (urgent, known): (Vec<_>, Vec<_>) = problems.iter().partition(|problem| problem.status.needs_attention());
    let missing = results.toolkits.iter().filter(|toolkit| toolkit.optional);
    let missing = missing.filter_map(|toolkit| Some(format!("{}: {}", toolkit.name, toolkit.unavailable.as_ref()?)));
    let sections = [
        table(&grid, painter),
        problem_list("Known failures, and cells that were not tested", &known, &grid, painter),
        list("Optional toolkits that are unavailable", missing, painter),
        list("Notes on the cells marked *", cell_notes::success_notes(results).into_iter(), painter),
        list("Deprecations", cell_notes::deprecations(results).into_iter(), painter),
        list("Notes", results.notes.iter().cloned(), painter),
        problem_list("What to fix", &urgent, &grid, painter),
        fix_hint(results),
        list("This run can't be trusted", results.reasons_to_distrust().into_iter(), painter),
        vec![one_line(&grid.run_description().join(" · ")), painter.bold(&tally_line(&results.cells))],
    ];
    let text = |lines: Vec<String>| lines.into_iter().map(escape_ci_command).join("\n") + "\n";
    sections.into_iter().filter(|lines| !lines.is_empty()).map(text).join("\n")
}

fn fix_hint(results: &Results) -> Vec<String> {
    if !results.may_have_patch() {
        return Vec::new();
    }
    vec!["To look for a patch, repeat the command with `matrix fix` in place of `matrix run`.".into()]
}

#[derive(Clone, Copy)]
struct Painter {
    colour: bool,
}

impl Painter {
    fn with(self, style: Style, text: &str) -> String {
        style.force_styling(self.colour).apply_to(text).to_string()
    }

    fn bold(self, text: &str) -> String {
        self.with(Style::new().bold(), text)
    }

    fn status(self, status: Option<Status>, text: &str) -> String {
        let style = match status {
            Some(Status::Passed) => Style::new().green(),
            Some(Status::Built | Status::Retargeted) => Style::new().cyan(),
            Some(Status::ExpectedFailure | Status::Flaky | Status::Skipped) => Style::new().yellow(),
            Some(Status::UnexpectedFailure | Status::UnexpectedSuccess | Status::Error) => Style::new().red().bold(),
            Some(Status::Unsupported | Status::Unavailable) | None => Style::new().dim(),
        };
        self.with(style, text)
    }
}

fn table(grid: &Grid, painter: Painter) -> Vec<String> {
    let table = Table::new(grid);
    if table.rows.is_empty() {
        return Vec::new();
    }
    let heads = ["case".to_owned(), String::new()].into_iter().chain(table.headings.iter().cloned());
    let mut rows = vec![heads.map(|head| painter.bold(&one_line(&head))).collect_vec()];
    let painted = |entries: Vec<Entry>| entries.iter().map(|entry| painter.status(entry.status, &entry.text)).join(" ");
    for row in &table.rows {
        let labels = [one_line(row.case), one_line(&row.label)];
        rows.push(labels.into_iter().chain(table.entries(row).into_iter().map(painted)).collect());
    }
    let width = |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or_default();
    let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
    let aligned = |row: &Vec<String>| {
        let columns = row.iter().zip(&widths).filter(|(_, width)| **width > 0);
        columns.map(|(text, &width)| pad_str(text, width, Alignment::Left, None)).join("  ").trim_end().to_owned()
    };
    let legend = table.legend().into_iter().map(|line| painter.status(None, &one_line(&line)));
    rows.iter().map(aligned).chain([String::new()]).chain(legend).collect()
}

fn list(title: &str, items: impl Iterator<Item = String>, painter: Painter) -> Vec<String> {
    let mut lines: Vec<_> = items.map(|item| format!("  {}", one_line(&item))).collect();
    if !lines.is_empty() {
        lines.insert(0, painter.bold(&format!("{title}:")));
    }
    lines
}

fn problem_list(title: &str, problems: &[&Problem], grid: &Grid, painter: Painter) -> Vec<String> {
    if problems.is_empty() {
        return Vec::new();
    }
    let mut lines = vec![painter.bold(&format!("{title} ({}):", counted(problems.len(), "cause")))];
    for problem in problems.iter().take(MAX_PROBLEMS) {
        let example = problem.example();
        let headline =
            painter.status(Some(problem.status), &format!("{} {}", example.mark().symbol(), problem.headline()));
        let id = example.diagnosis.as_ref().map(|diagnosis| format!(" [{}]", brief(&diagnosis.id))).unwrap_or_default();
        lines.push(format!("  {headline}{id}"));
        let mut detail = |name: &str, text: String| lines.push(format!("      {:<6} {text}", format!("{name}:")));
        detail("where", brief(&problem.scope()));
        if problem.status.needs_attention() {
            let names: Vec<_> = problem.cells.iter().map(|cell| grid.name_of(cell)).collect();
            detail("cells", brief(&some_of(&names, 3)));
        }
        for (name, text) in problem.details() {
            match name {
                "error" => detail(name, brief(&text)),
                "source" => detail("code", brief(text.lines().next().unwrap_or_default().trim())),
                _ => detail(name, one_line(&text)),
            }
        }
    }
    if problems.len() > MAX_PROBLEMS {
        lines.push(format!("  and {} more, which index.html lists", problems.len() - MAX_PROBLEMS));
    }
    lines
}
