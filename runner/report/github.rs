//! The step summary and the annotations of GitHub Actions.

use super::grid::Grid;
use super::mark::Status;
use super::problems::{Problem, problems};
use super::trust::Fault;
use super::{CellResult, Results, markdown, remarks};
use crate::diagnose::source_location;
use crate::text::{brief, clip, plain, some_of};
use indexmap::IndexMap;
use itertools::Itertools;
use std::path::{Component, Path, PathBuf};

/// GitHub drops a summary of more than 1 MiB.
const MOST_SUMMARY_BYTES: usize = 1_000_000;
/// GitHub shows no more than this for a job.
const MOST_ANNOTATIONS: usize = 50;

pub fn github_summary(results: &Results) -> String {
    let mut summary = format!("## CUDA matrix\n\n{}", markdown(results));
    if summary.len() > MOST_SUMMARY_BYTES {
        let last_line_end = summary.as_bytes()[..MOST_SUMMARY_BYTES].iter().rposition(|&byte| byte == b'\n');
        summary.truncate(last_line_end.unwrap_or_default());
        summary.push_str("\n\nCut to fit GitHub's limit; index.html has everything.\n");
    }
    summary
}

/// Workflow commands: one for each cause and source line. `prefix` is matrix.yaml's folder within the repository.
pub fn github_annotations(results: &Results, prefix: &Path) -> String {
    let grid = Grid::new(results);
    let fault = |fault: Fault| command("error", &[("title", "This run can't be trusted".into())], &fault.reason);
    let mut annotations: Vec<_> = results.faults().into_iter().map(|found| (0, fault(found))).collect();
    let qualifications = remarks::qualifications(results).join("\n");
    if !qualifications.is_empty() {
        annotations.push((
            0,
            command("notice", &[("title", "Some cells passed or were built with notes".into())], &qualifications),
        ));
    }
    for problem in problems(&grid).iter().filter(|problem| problem.status >= Status::Flaky).take(MOST_ANNOTATIONS) {
        let mut places = IndexMap::<_, Vec<_>>::new();
        for &cell in &problem.cells {
            places.entry(place(results, cell, prefix)).or_default().push(cell);
        }
        let annotation =
            |(place, cells)| annotate(&grid, place, &Problem { cells, evidence: problem.evidence.clone(), ..*problem });
        annotations.extend(places.into_iter().take(MOST_ANNOTATIONS).map(annotation).enumerate());
    }
    // Every cause gets its first annotation before any gets a second.
    annotations.sort_by_key(|(round, _)| *round);
    annotations.into_iter().take(MOST_ANNOTATIONS).map(|(_, annotation)| annotation).collect()
}

fn annotate(grid: &Grid, place: Option<(String, u32)>, problem: &Problem) -> String {
    let mut properties = Vec::new();
    if let Some((file, line)) = place {
        properties.extend([("file", file), ("line", line.to_string())]);
    }
    properties.push(("title", brief(&format!("{} in {}", problem.headline(), problem.extent()))));
    let names: Vec<_> = problem.cells.iter().map(|cell| grid.name_of(cell)).collect();
    let details = problem.details().into_iter().map(|(name, text)| format!("{name}: {}", clip(&text, 1000)));
    let message = details.chain([format!("cells: {}", some_of(&names, 5))]).join("\n");
    command(if problem.status == Status::Flaky { "warning" } else { "error" }, &properties, &message)
}

/// The line that the first error names, if its file is in the repository and not, say, among a toolkit's headers.
fn place(results: &Results, cell: &CellResult, prefix: &Path) -> Option<(String, u32)> {
    let (file, line) = source_location(cell.error.as_deref()?)?;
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

fn command(level: &str, properties: &[(&str, String)], message: &str) -> String {
    let escape = |text: &str| plain(text).replace('%', "%25").replace('\n', "%0A");
    let property =
        |(name, value): &(&str, String)| format!("{name}={}", escape(value).replace(':', "%3A").replace(',', "%2C"));
    format!("::{level} {}::{}\n", properties.iter().map(property).join(","), escape(message))
}
