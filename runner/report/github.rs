//! The step summary and the annotations of GitHub Actions.

use super::grid::Grid;
use super::mark::Status;
use super::problems::{Problem, problems};
use super::{CellResult, Results, cell_notes, markdown};
use crate::diagnose::{Severity, source_location};
use crate::text::{brief, clip, plain, some_of};
use indexmap::IndexMap;
use itertools::Itertools;
use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

/// GitHub drops a summary of more than 1 MiB.
const MAX_SUMMARY_BYTES: usize = 1_000_000;
/// GitHub shows no more than this of each level for a step.
const MAX_ANNOTATIONS: usize = 10;
/// GitHub cuts an annotation's message here.
const MAX_MESSAGE_BYTES: usize = 4096;

pub fn github_summary(results: &Results) -> String {
    let mut summary = format!("## CUDA matrix\n\n{}", markdown(results));
    if summary.len() > MAX_SUMMARY_BYTES {
        let last_line_end = summary.as_bytes()[..MAX_SUMMARY_BYTES].iter().rposition(|&byte| byte == b'\n');
        summary.truncate(last_line_end.unwrap_or_default());
        summary.push_str("\n\nCut to fit GitHub's limit; index.html has everything.\n");
    }
    summary
}

struct Annotation {
    level: &'static str,
    place: Option<(String, u32)>,
    title: String,
    message: String,
}

/// Returns a workflow command for each cause and source line. `prefix` is matrix.yaml's folder within the repository.
pub fn github_annotations(results: &Results, prefix: &Path) -> String {
    let grid = Grid::new(results);
    let without_place = |level, title: &str, message| Annotation { level, place: None, title: title.into(), message };
    let trust_problems = results
        .trust_problems()
        .into_iter()
        .map(|problem| (0, without_place("error", "This run can't be trusted", problem.reason)));
    let mut ranked = trust_problems.collect_vec();
    let success_notes = cell_notes::success_notes(results).join("\n");
    if !success_notes.is_empty() {
        ranked.push((0, without_place("notice", "Some cells passed or were built with notes", success_notes)));
    }
    for problem in problems(&grid).iter().filter(|problem| problem.status >= Status::Flaky) {
        let mut places = IndexMap::<_, Vec<_>>::new();
        for &cell in &problem.cells {
            let first = cell.error.as_deref().and_then(source_location);
            places
                .entry(first.and_then(|(file, line)| place(results, cell, prefix, &file, line)))
                .or_default()
                .push(cell);
        }
        let annotation =
            |(place, cells)| annotate(&grid, place, &Problem { cells, evidence: problem.evidence.clone(), ..*problem });
        ranked.extend(places.into_iter().map(annotation).enumerate());
    }
    // Every cause gets its first annotation before any gets a second.
    ranked.sort_by_key(|(round, _)| *round);
    let mut annotations = ranked.into_iter().map(|(_, annotation)| annotation).collect_vec();
    let mut seen: HashSet<_> =
        annotations.iter().map(|annotation| (annotation.level, annotation.place.clone())).collect();
    annotations.extend(
        diagnostic_annotations(results, prefix).filter(|found| seen.insert((found.level, found.place.clone()))),
    );

    let of_level = |level| annotations.iter().filter(|annotation| annotation.level == level).collect_vec();
    ["error", "warning", "notice"].map(|level| within_limit(&of_level(level))).concat()
}

/// Formats the annotations. If there are more than GitHub shows, the last one lists the rest.
fn within_limit(annotations: &[&Annotation]) -> String {
    if annotations.len() <= MAX_ANNOTATIONS {
        return annotations.iter().map(|annotation| command(annotation)).collect();
    }
    let (shown, rest) = annotations.split_at(MAX_ANNOTATIONS - 1);
    let line = |annotation: &&Annotation| match &annotation.place {
        Some((file, line)) => format!("{file}:{line}: {}", annotation.title),
        None => annotation.title.clone(),
    };
    let message = clip(&rest.iter().map(line).join("\n"), MAX_MESSAGE_BYTES).into_owned();
    let summary = Annotation { level: rest[0].level, place: None, title: format!("{} more", rest.len()), message };
    shown.iter().copied().chain([&summary]).map(command).collect()
}

/// The errors of unexpected cells, and all deprecations.
fn diagnostic_annotations<'a>(results: &'a Results, prefix: &'a Path) -> impl Iterator<Item = Annotation> + 'a {
    let all = results.cells.iter().flat_map(|cell| cell.diagnostics.iter().map(move |found| (cell, found)));
    all.filter_map(move |(cell, found)| {
        let level = match found.severity {
            Severity::Error if cell.mark().status.needs_attention() => "error",
            Severity::Error => return None,
            Severity::Deprecation => "warning",
        };
        let place = place(results, cell, prefix, found.file.as_ref()?, found.line?)?;
        let title = brief(found.diagnosis.as_ref().map_or(&found.message, |diagnosis| &diagnosis.cause));
        let fix = found.diagnosis.as_ref().map(|diagnosis| format!("\nfix: {}", diagnosis.fix)).unwrap_or_default();
        Some(Annotation {
            level,
            place: Some(place),
            title,
            message: format!("{}: {}{fix}", cell.id(), brief(&found.message)),
        })
    })
}

fn annotate(grid: &Grid, place: Option<(String, u32)>, problem: &Problem) -> Annotation {
    let names: Vec<_> = problem.cells.iter().map(|cell| grid.name_of(cell)).collect();
    let details = problem.details().into_iter().map(|(name, text)| format!("{name}: {}", clip(&text, 1000)));
    Annotation {
        level: if problem.status == Status::Flaky { "warning" } else { "error" },
        place,
        title: brief(&format!("{} in {}", problem.headline(), problem.scope())),
        message: details.chain([format!("cells: {}", some_of(&names, 5))]).join("\n"),
    }
}

/// A file's path in the repository. None if it is elsewhere, such as among a toolkit's headers.
fn place(results: &Results, cell: &CellResult, prefix: &Path, file: &str, line: u32) -> Option<(String, u32)> {
    let case = results.cases.iter().find(|case| case.name == cell.case)?;
    let mut path = PathBuf::new();
    for component in prefix.join(&case.folder).join(file).components() {
        match component {
            Component::Normal(name) => path.push(name),
            Component::CurDir => {}
            Component::ParentDir if path.pop() => {}
            _ => return None,
        }
    }
    Some((path.to_str()?.to_owned(), line))
}

fn command(annotation: &Annotation) -> String {
    let escape = |text: &str| plain(text).replace('%', "%25").replace('\n', "%0A");
    let property =
        |(name, value): (&str, String)| format!("{name}={}", escape(&value).replace(':', "%3A").replace(',', "%2C"));
    let place = annotation.place.iter().flat_map(|(file, line)| [("file", file.clone()), ("line", line.to_string())]);
    let properties = place.chain([("title", annotation.title.clone())]).map(property).join(",");
    format!("::{} {properties}::{}\n", annotation.level, escape(&annotation.message))
}
