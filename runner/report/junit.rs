//! junit.xml. Only a clean pass on a GPU is a passed test.

use super::CellResult;
use super::grid::Grid;
use super::mark::{Mark, Status};
use super::trust::TrustProblem;
use crate::record::Outcome;
use crate::text::{clip, one_line, plain};
use anyhow::Result;
use junit_report::{Duration, OffsetDateTime, Report, TestCase, TestResult, TestSuite};
use std::collections::HashMap;
use std::io::Write;

/// The `package` of every suite. It also identifies a file that `matrix` wrote.
pub const PACKAGE: &str = "cuda-matrix";
/// GitLab reads 30 MB at most.
const MAX_FILE_BYTES: usize = 28_000_000;
/// The size of the XML markup for a test that did not pass.
const MARKUP_BYTES: usize = 170;

pub fn write(grid: &Grid, sink: &mut impl Write) -> Result<()> {
    let started = humantime::parse_rfc3339_weak(&grid.results.started).map_or(OffsetDateTime::UNIX_EPOCH, Into::into);
    let budget = ByteBudget::new(grid);
    let mut report = Report::new();
    let mut add_suite = |name: &str, mut testcases: Vec<TestCase>| {
        number_repeats(&mut testcases);
        let suite = TestSuite::new(&one_line(name));
        report.add_testsuite(TestSuite { package: PACKAGE.to_owned(), timestamp: started, testcases, ..suite });
    };
    let trust_problems = grid.results.trust_problems();
    if !trust_problems.is_empty() {
        let entry = |TrustProblem { subject, reason }: &TrustProblem| {
            let error = TestCase::error(&one_line(subject), Duration::ZERO, "untrusted", &attribute(reason, 2000));
            TestCase { classname: Some("matrix.run".to_owned()), ..error }
        };
        add_suite("matrix", trust_problems.iter().map(entry).collect());
    }
    for case in grid.cases.keys() {
        add_suite(case, grid.cells_of(case).flat_map(|cell| entries(grid, cell, &budget)).collect());
    }
    report.write_xml(&mut *sink)?;
    Ok(writeln!(sink)?)
}

/// The most bytes that each entry may use, so that the file stays under [`MAX_FILE_BYTES`].
struct ByteBudget {
    message: usize,
    urgent_body: usize,
    other_body: usize,
}

impl ByteBudget {
    fn new(grid: &Grid) -> Self {
        let (mut fixed, mut urgent, mut all) = (0, 0, 0);
        for cell in &grid.results.cells {
            let entries = 1 + cell.tests.len();
            let names = grid.name_of(cell).len() + cell.case.len() + cell.toolkit.len();
            fixed += entries * (MARKUP_BYTES + names) + cell.tests.iter().map(|test| test.name.len()).sum::<usize>();
            urgent += if cell.mark().status.needs_attention() { entries } else { 0 };
            all += entries;
        }
        // Messages get half of the spare bytes, the bodies of urgent entries three eighths, and other bodies the rest.
        let spare = MAX_FILE_BYTES.saturating_sub(fixed);
        Self {
            message: (spare / 2 / all.max(1)).clamp(40, 2000),
            urgent_body: (spare * 3 / 8 / urgent.max(1)).min(16_000),
            other_body: (spare / 8 / all.max(1)).min(4000),
        }
    }
}

/// One entry for the cell, whose name does not depend on how far the cell got, and one for each of its tests.
fn entries(grid: &Grid, cell: &CellResult, budget: &ByteBudget) -> Vec<TestCase> {
    let name = one_line(&grid.name_of(cell));
    let compiler = if grid.column_of(cell).is_nvrtc() { "nvrtc" } else { "cuda" };
    // Jenkins splits this at its last dot, into a package and a class.
    let undotted = |text: &str| one_line(text).replace('.', "_");
    let toolkit = cell.toolkit.strip_prefix(&format!("{compiler}-")).unwrap_or(&cell.toolkit);
    let classname = format!("{}.{compiler}-{}", undotted(&cell.case), undotted(toolkit));
    let entry = |name: String, seconds: f64, result: TestResult| {
        let time = Duration::milliseconds((seconds.clamp(0.0, 1e9) * 1000.0).round() as i64);
        TestCase { name, result, classname: Some(classname.clone()), ..TestCase::success("", time) }
    };
    let test_entry = |test: &super::TestResult| {
        let expected = cell.expected || test.outcome != Outcome::Failed;
        let mark = Mark::new(test.outcome, test.stage, expected, cell.flaky);
        let result = result(mark, test.error.as_deref(), budget, || test.error.clone().unwrap_or_default());
        entry(format!("{name}: {}", one_line(&test.name)), test.seconds, result)
    };
    let mut own = entry(name.clone(), cell.seconds(), result(cell.mark(), cell.reason(), budget, || entry_body(cell)));
    if own.is_success() {
        own.system_out = character_data(
            &cell.notes.iter().cloned().chain(diagnostic_lines(cell)).collect::<Vec<_>>().join("\n"),
            budget.other_body,
        );
    }
    std::iter::once(own).chain(cell.tests.iter().map(test_entry)).collect()
}

fn result(mark: Mark, reason: Option<&str>, budget: &ByteBudget, body: impl FnOnce() -> String) -> TestResult {
    if mark.status == Status::Passed {
        return TestResult::Success;
    }
    let type_ = <&str>::from(mark.status).to_owned();
    let message =
        attribute(&reason.map_or_else(|| mark.to_string(), |reason| format!("{mark}: {reason}")), budget.message);
    let cause =
        character_data(&body(), if mark.status.needs_attention() { budget.urgent_body } else { budget.other_body });
    match mark.status {
        Status::Error => TestResult::Error { type_, message, cause },
        Status::UnexpectedFailure | Status::UnexpectedSuccess => TestResult::Failure { type_, message, cause },
        _ => TestResult::SkippedWithCause { type_, message, cause },
    }
}

/// The body of a cell's entry, with the most useful lines first because it may be truncated. It repeats the cause,
/// because GitLab shows the body and not the message.
fn entry_body(cell: &CellResult) -> String {
    let mut lines = vec![cell.mark().to_string()];
    if let Some(diagnosis) = &cell.diagnosis {
        lines.push(format!("cause: {} [{}]\nfix: {}", diagnosis.cause, diagnosis.id, diagnosis.fix));
    }
    lines.extend(cell.error.iter().map(|error| format!("error: {}", clip(error, 1000))));
    if !cell.rerun.is_empty() {
        lines.push(format!("rerun: {}", cell.rerun));
    }
    lines.extend(cell.notes.iter().map(|note| format!("note: {note}")));
    let failed_targets = cell.targets.iter().filter(|target| target.outcome == Outcome::Failed);
    lines.extend(failed_targets.map(|target| format!("failed target: {}", target.name)));
    lines.extend(diagnostic_lines(cell));
    lines.extend(cell.log.iter().map(|log| format!("log: {log}")));
    if !cell.excerpt.is_empty() {
        lines.push(format!("\n{}", cell.excerpt));
    }
    lines.join("\n")
}

/// Each error after the first, and each deprecation.
fn diagnostic_lines(cell: &CellResult) -> impl Iterator<Item = String> {
    cell.diagnostics.iter().filter(|found| cell.error.as_ref() != Some(&found.message)).map(|found| {
        let cause = found.diagnosis.as_ref().map(|diagnosis| format!(" [{}]", diagnosis.cause)).unwrap_or_default();
        format!("{}: {}{cause}", found.severity, clip(&found.to_string(), 300))
    })
}

/// One line that takes at most `bytes` once it is escaped.
fn attribute(text: &str, bytes: usize) -> String {
    let line = one_line(text);
    let mut escaped_length = 0;
    let overflow = line.char_indices().find(|&(_, c)| {
        escaped_length += if "<>&'\"".contains(c) { "&quot;".len() } else { c.len_utf8() };
        escaped_length > bytes
    });
    overflow.map(|(at, _)| clip(&line, at).into_owned()).unwrap_or(line)
}

/// junit-report does not escape CDATA, so this removes what XML forbids there.
fn character_data(text: &str, bytes: usize) -> Option<String> {
    Some(clip(&plain(text).replace("]]>", "]] >"), bytes).into_owned()).filter(|text| !text.is_empty())
}

/// GitLab drops all but one of the tests that share a name.
fn number_repeats(entries: &mut [TestCase]) {
    let mut seen = HashMap::new();
    for entry in entries {
        while let Some(count) = seen.get_mut(&entry.name) {
            *count += 1;
            entry.name = format!("{} #{count}", entry.name);
        }
        seen.insert(entry.name.clone(), 1);
    }
}
