//! table.md, and the same table between markers in a file of the user's.

use super::grid::Grid;
use super::mark::{Status, tally_line};
use super::problems::{Problem, problems};
use super::table::{Entry, Table};
use super::{Diff, Results, cell_notes};
use crate::text::{brief, one_line};
use anyhow::{Result, bail};
use itertools::Itertools;
use std::path::Path;

const BEGIN: &str = "<!-- matrix:begin -->";
const END: &str = "<!-- matrix:end -->";
const MAX_PROBLEMS: usize = 60;

pub fn markdown(results: &Results) -> String {
    let grid = Grid::new(results);
    document(&grid, &problems(&grid))
}

/// The problems come before the table, so that they survive if the document is truncated.
pub fn document(grid: &Grid, problems: &[Problem]) -> String {
    let results = grid.results;
    let (urgent, known) = problems.split_at(problems.partition_point(|problem| problem.status.needs_attention()));
    let missing = results.toolkits.iter().filter(|toolkit| toolkit.optional).filter_map(|toolkit| {
        Some(format!("Optional toolkit {} is unavailable: {}", toolkit.name, toolkit.unavailable.as_ref()?))
    });
    let bullets = |items: Vec<String>| items.iter().map(|item| format!("- {}", escape(&brief(item)))).join("\n");
    let untruncated_bullets = |items: Vec<String>| items.iter().map(|item| format!("- {}", escape(item))).join("\n");
    let titled = |title: &str, body: String| if body.is_empty() { body } else { format!("**{title}**\n\n{body}") };
    let causes = match problem_list(known) {
        list if list.is_empty() => list,
        list => format!("<details><summary>Causes and fixes</summary>\n\n{list}\n\n</details>"),
    };
    let blocks = [
        format!("**{}.** {}", tally_line(&results.cells), escape(&grid.run_description().join(" · "))),
        titled("This run can't be trusted", bullets(results.reasons_to_distrust())),
        titled("What to fix", problem_list(urgent)),
        titled("Changes since the baseline", results.since_baseline.as_ref().map(change_list).unwrap_or_default()),
        table(grid),
        titled("Notes on the cells marked \\*", untruncated_bullets(cell_notes::success_notes(results))),
        titled("Deprecations", untruncated_bullets(cell_notes::deprecations(results))),
        titled("Notes", bullets(missing.chain(results.notes.iter().cloned()).collect())),
        causes,
    ];
    blocks.iter().filter(|block| !block.is_empty()).join("\n\n") + "\n"
}

/// A few lines for a pull request.
pub fn markdown_summary(new: &Results, changes: &Diff) -> String {
    let verdict = if changes.has_regressions() { "something got worse" } else { "no regression" };
    let distrust = new
        .reasons_to_distrust()
        .iter()
        .map(|why| format!("- This run can't be trusted: {}\n", escape(&brief(why))))
        .join("");
    format!("**CUDA matrix: {verdict}.** {}.\n\n{distrust}{}\n", tally_line(&new.cells), change_list(changes))
}

fn change_list(changes: &Diff) -> String {
    changes.summary().iter().map(|line| format!("- {}", escape(line))).join("\n")
}

fn table(grid: &Grid) -> String {
    let table = Table::new(grid);
    if table.rows.is_empty() {
        return String::new();
    }
    let heads = table.headings.iter().map(|heading| escape(heading)).join(" | ");
    let mut lines = vec![format!("| Case | {heads} |"), format!("| --- |{}", " :-: |".repeat(table.headings.len()))];
    let emphasized = |entry: Entry| {
        let needs_attention = entry.status.is_some_and(Status::needs_attention);
        if needs_attention { format!("**{}**", entry.text) } else { entry.text.replace('*', "\\*") }
    };
    for row in &table.rows {
        let label = if row.label.is_empty() { String::new() } else { format!(" <sub>{}</sub>", escape(&row.label)) };
        let mut columns = table.entries(row).into_iter().map(|entries| entries.into_iter().map(emphasized).join(" "));
        lines.push(format!("| {}{label} | {} |", escape(row.case), columns.join(" | ")));
    }
    format!("{}\n\n{}", lines.join("\n"), table.legend().iter().map(|line| escape(line)).join("\n"))
}

fn problem_list(problems: &[Problem]) -> String {
    let mut lines = Vec::new();
    for problem in problems.iter().take(MAX_PROBLEMS) {
        let id = problem.example().diagnosis.as_ref().map(|diagnosis| format!(" ({})", code(&brief(&diagnosis.id))));
        let scope = escape(&brief(&problem.scope()));
        lines.push(format!("- **{}**{} in {scope}", problem.headline(), id.unwrap_or_default()));
        lines.extend(problem.details().into_iter().map(|(name, text)| match name {
            "rerun" => format!("  - {name}: {}", code(&one_line(&text))),
            "source" => format!("  - {name}: {}", code(&brief(text.lines().next().unwrap_or_default().trim()))),
            "error" => format!("  - {name}: {}", code(&brief(&text))),
            _ => format!("  - {name}: {}", prose(&brief(&text))),
        }));
    }
    if problems.len() > MAX_PROBLEMS {
        lines.push(format!("- and {} more, which index.html lists", problems.len() - MAX_PROBLEMS));
    }
    lines.join("\n")
}

fn escape(text: &str) -> String {
    escape_line(&one_line(text))
}

fn escape_line(line: &str) -> String {
    let mut escaped = String::new();
    for (at, c) in line.char_indices() {
        let is_inside_word =
            || line[..at].ends_with(char::is_alphanumeric) && line[at + 1..].starts_with(char::is_alphanumeric);
        match c {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '_' if is_inside_word() => escaped.push(c),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' | '@' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// A line in which pairs of backticks mark code, and nothing else is markup.
fn prose(line: &str) -> String {
    if line.matches('`').count() % 2 == 1 || line.contains("``") {
        return escape_line(line);
    }
    line.split('`').enumerate().map(|(i, part)| if i % 2 == 1 { code(part) } else { escape_line(part) }).collect()
}

fn code(line: &str) -> String {
    // Text inside a code span cannot be escaped, and an HTML comment could be one of the table's markers.
    if line.contains("<!--") || line.trim().is_empty() {
        return escape_line(line);
    }
    let longest_run = line.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let (fence, pad) = ("`".repeat(longest_run + 1), if longest_run > 0 { " " } else { "" });
    format!("{fence}{pad}{line}{pad}{fence}")
}

/// Replaces what lies between the markers, each on a line of its own, and keeps every other byte.
pub fn update_between_markers(file: &Path, results: &Results) -> Result<()> {
    let text = fs_err::read_to_string(file)?;
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let find = |marker: &str| {
        lines.iter().positions(|line| line.trim_start_matches('\u{feff}').trim() == marker).collect_vec()
    };
    let (begin, end) = match (&find(BEGIN)[..], &find(END)[..]) {
        (&[begin], &[end]) if begin < end => (begin, end),
        _ => bail!("{} needs one line `{BEGIN}` and, after it, one line `{END}`", file.display()),
    };
    let newline = if lines[begin].ends_with("\r\n") { "\r\n" } else { "\n" };
    let table = format!("\n{}\n", markdown(results)).replace('\n', newline);
    let updated = [lines[..=begin].concat(), table, lines[end..].concat()].concat();
    crate::files::rewrite(file, &updated)
}
