//! The terminal, Markdown, CSV, the badge and GitHub's formats.

use crate::sample::*;
use cuda_matrix::cuda::{Link, Stage};
use cuda_matrix::record::Outcome;
use cuda_matrix::report::{self, CellResult, Results};
use itertools::{Itertools, iproduct};
use std::{fs, path::Path};

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no `{part}` in:\n{text}");
}

/// The cells of three toolkits, two architectures and both link modes. Those that `fails` selects fail at link.
fn matrix(case: &str, fails: impl Fn(&str, &str, Link) -> bool) -> Vec<CellResult> {
    let cell = |(toolkit, arch, link)| {
        let id = &format!("{case}/{toolkit}/{arch}");
        linked(Some(link), if fails(toolkit, arch, link) { failed(id, Stage::Link) } else { passed(id) })
    };
    iproduct!(["9.2", "12.8", "13.0"], ["sm_90", "compute_80"], [Link::Shared, Link::Static]).map(cell).collect()
}

#[test]
fn a_failure_is_described_by_the_axis_values_where_it_occurs() {
    let said = |fails: fn(&str, &str, Link) -> bool| report::terminal(&results(matrix("a", fails)), false);
    assert_has(&said(|toolkit, _, _| toolkit == "13.0"), "a: from 13.0 on, for every architecture\n");
    assert_has(&said(|toolkit, _, _| toolkit == "9.2"), "a: up to 9.2, for every architecture\n");
    assert_has(&said(|toolkit, arch, _| toolkit == "12.8" && arch == "sm_90"), "a: only on 12.8, only for sm_90\n");
    assert_has(&said(|_, _, link| link == Link::Static), "a: only when static, for every architecture\n");
    assert_has(&said(|_, _, _| true), "a: no cell gets further\n");
    assert_has(&said(|_, arch, link| (arch == "sm_90") == (link == Link::Static)), "where: a\n");
}

#[test]
fn failed_cells_are_grouped_by_cause() {
    let cell = |number: usize| {
        let cell = failed(&format!("case{number}/12.8/sm_90"), Stage::Link);
        match number % 3 {
            0 => diagnosed("missing-library", "cuBLAS is not linked.", "Add -lcublas.", cell),
            1 => CellResult { error: Some(format!("/tmp/tmpxft_{number:08x}_0-5_a.o: bad relocation")), ..cell },
            _ => cell,
        }
    };
    let text = report::terminal(&results((0..200).map(cell)), false);
    assert_has(&text, "What to fix (3 causes):\n  ✗! 67 cells failed at link unexpectedly [missing-library]");
    assert_has(&text, "fix:   Add -lcublas.\n      rerun: matrix run --case case0 --cuda 12.8 --arch sm_90\n");
}

#[test]
fn a_small_table_shows_each_outcome_in_words() {
    let results = results(matrix("a", |toolkit, _, link| toolkit == "13.0" && link == Link::Static));
    let table = "\
case                             9.2, GCC 12  12.8, GCC 12  13.0, GCC 12
a     compute_80, sm_90; shared  ✓ passed     ✓ passed      ✓ passed
a     compute_80, sm_90; static  ✓ passed     ✓ passed      ✗! link
";
    assert_has(&report::terminal(&results, false), table);
}

#[test]
fn colour_does_not_change_the_text() {
    let results = results(matrix("a", |toolkit, _, link| toolkit == "13.0" && link == Link::Static));
    assert_eq!(cuda_matrix::text::plain_text(&report::terminal(&results, true)), report::terminal(&results, false));
    assert!(report::terminal(&results, true).contains('\x1b'));
}

#[test]
fn a_large_table_is_compact_and_hides_nothing() {
    let results = nightly(40);
    let text = report::markdown(&results);
    assert_eq!(text.lines().filter(|line| line.starts_with('|')).count(), 2 + 41);
    assert!(text.len() < 12_000);
    assert_has(&text, "| 13.0, GCC 12 | 13.2, GCC 12 | 10.2 (NVRTC) |");
    assert_has(&text, "| texture-reference | – ✓ – – | – ✓ ✓ ✓ | ✗ compile |");
    assert_has(&text, "are for sm_80, compute_80, sm_90, compute_90, in that order");
    assert_has(&text, "fix: Use `cudaTextureObject_t`.");
    assert_has(&report::terminal(&results, false), "9.2: its image is not here");
}

#[test]
fn built_and_flaky_never_read_as_passed() {
    let flaky = CellResult { flaky: true, ..passed("a/12.8/sm_90") };
    for (cell, word) in [(not_run("a/12.8/sm_90", Outcome::Built), "built"), (flaky, "flaky")] {
        let line = report::progress_line(&cell);
        let results = results([cell]);
        for text in [line, report::terminal(&results, false), report::markdown(&results), report::badge(&results)] {
            assert!(text.contains(word) && !text.contains('✓') && !text.contains("1 passed"), "{text}");
        }
        roxmltree::Document::parse(&report::badge(&results)).unwrap();
    }
}

#[test]
fn a_missing_optional_toolkit_does_not_make_a_run_incomplete() {
    assert!(nightly(1).reasons_to_distrust().is_empty());
}

#[test]
fn a_run_with_only_unsupported_cells_is_incomplete() {
    assert_eq!(results([unsupported("a/11.2/sm_90", Stage::Compile)]).reasons_to_distrust().len(), 1);
}

#[test]
fn a_cell_in_error_makes_a_run_incomplete_but_is_not_an_unexpected_failure() {
    let broken = results([passed("a/12.8/sm_90"), not_run("b/12.8/sm_90", Outcome::Error)]);
    assert_eq!((broken.reasons_to_distrust().len(), broken.has_unexpected()), (1, false));
    assert_has(&report::badge(&broken), "incomplete");
}

#[test]
fn plain_text_removes_escape_sequences_and_control_characters() {
    assert_eq!(
        cuda_matrix::text::plain_text("\x1b[1;31ma\x1b[0m\tb\r\n\x1b]0;title\x07c\x1b]open\nd\x08"),
        "a\tb\nc]open\nd"
    );
}

/// The terminal report, a progress line and a diff.
fn terminal_outputs(results: &Results) -> [String; 3] {
    [
        report::terminal(results, false),
        report::progress_line(&results.cells[0]),
        report::diff(&Results::default(), results).to_string(),
    ]
}

#[test]
fn control_characters_in_user_text_reach_no_report() {
    let results = awkward();
    let others = [
        report::markdown(&results),
        report::csv(&results).unwrap(),
        report::github_annotations(&results, Path::new("")),
    ];
    for text in terminal_outputs(&results).iter().chain(&others) {
        assert!(!text.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'), "{text:?}");
    }
}

#[test]
fn user_text_cannot_add_a_workflow_command() {
    let results = awkward();
    let printed = terminal_outputs(&results);
    assert!(printed.iter().flat_map(|text| text.lines()).all(|line| !line.trim_start().starts_with("::")));
    assert_eq!(report::github_annotations(&results, Path::new("")).lines().count(), 3);
}

#[test]
fn user_text_is_escaped_in_markdown() {
    let markdown = report::markdown(&awkward());
    assert!(!markdown.contains("<img") && !markdown.contains("<!--") && !markdown.contains("[a](b)"), "{markdown}");
    let bars = |line: &str| line.replace("\\|", "").matches('|').count();
    assert_eq!(markdown.lines().filter(|line| line.starts_with('|')).map(bars).collect_vec(), [3; 3]);
}

#[test]
fn user_text_adds_no_row_or_formula_to_the_csv() {
    let csv = report::csv(&awkward()).unwrap();
    let rows: Vec<_> = csv::Reader::from_reader(csv.as_bytes()).into_records().try_collect().unwrap();
    assert!(rows.len() == 1 && rows[0][0].starts_with("'=é"));
}

#[test]
fn a_workflow_command_in_a_name_is_not_printed_as_one() {
    let results = results([passed("::error::##[error]/12.8/sm_90")]);
    let text = report::terminal(&results, false) + &report::diff(&Results::default(), &results).to_string();
    assert!(text.lines().all(|line| !line.trim_start().starts_with("::") && !line.contains("##[")), "{text}");
}

#[test]
fn annotations_point_at_the_source_line_once() {
    let in_header =
        CellResult { error: Some("/cuda/include/a.h(3): error: no".into()), ..failed("b/12.8/sm_90", Stage::Compile) };
    let results = results([failed("a/12.8/sm_90", Stage::Compile), failed("a/13.0/sm_90", Stage::Compile), in_header]);
    let text = report::github_annotations(&results, Path::new("./gpu,tests"));
    let (ours, theirs) = text.lines().collect_tuple().unwrap();
    assert!(ours.starts_with("::error file=gpu%2Ctests/cases/a/main.cu,line=7,title=2 cells failed"), "{ours}");
    assert!(theirs.starts_with("::error title="), "{theirs}");
}

#[test]
fn every_error_and_deprecation_is_listed_within_githubs_limits() {
    use cuda_matrix::diagnose::{Diagnostic, Severity};
    let found = |line| Diagnostic {
        severity: if line < 30 { Severity::Error } else { Severity::Deprecation },
        file: Some("main.cu".into()),
        line: Some(line),
        message: format!("main.cu({line}): problem"),
        source: None,
        diagnosis: None,
    };
    let cell = CellResult { diagnostics: (7..=30).map(found).collect(), ..failed("a/13.0/sm_90", Stage::Compile) };
    let results = results([cell]);
    let (annotations, terminal) =
        (report::github_annotations(&results, Path::new("")), report::terminal(&results, false));
    let junit = std::fs::read_to_string(written(results).path().join("junit.xml")).unwrap();
    for line in 8..=30 {
        assert!(
            [&annotations, &terminal, &junit].iter().all(|text| text.contains(&format!("main.cu({line})"))),
            "{line}"
        );
    }
    assert_eq!(annotations.lines().filter(|line| line.starts_with("::error")).count(), 10);
    assert_has(&annotations, "::warning file=cases/a/main.cu,line=30,");
}

#[test]
fn the_summary_is_cut_to_githubs_size_limit() {
    let cell = |number| passed(&format!("{number:x>500}/12.8/sm_90"));
    let summary = report::github_summary(&results((0..2500).map(cell).chain([failed("z/12.8/sm_90", Stage::Run)])));
    assert!(summary.len() < 1 << 20 && summary.contains("Cut to fit") && summary.contains("--case z"));
}

#[test]
fn only_the_text_between_the_markers_changes() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("README.md");
    let (before, after) = ("Use `<!-- matrix:begin -->`.\r\n<!-- matrix:begin -->\r\n", "<!-- matrix:end -->\r\nend");
    fs::write(&file, format!("{before}stale\r\n{after}")).unwrap();
    let update =
        |results: &Results| report::update_between_markers(&file, results).map(|()| fs::read_to_string(&file).unwrap());
    let first = update(&nightly(1)).unwrap();
    assert!(first.starts_with(before) && first.ends_with(after) && !first.contains("stale"));
    assert_eq!(first.matches('\n').count(), first.matches("\r\n").count());
    update(&awkward()).unwrap();
    assert_eq!(update(&nightly(1)).unwrap(), first);
}

#[test]
fn a_file_without_both_markers_in_order_is_refused_and_unchanged() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("README.md");
    for text in ["no markers", "<!-- matrix:end -->\n<!-- matrix:begin -->\n"] {
        fs::write(&file, text).unwrap();
        let error = report::update_between_markers(&file, &nightly(1)).unwrap_err();
        assert_has(&error.to_string(), "README.md needs one line");
        assert_eq!(fs::read_to_string(&file).unwrap(), text);
    }
}

#[test]
fn the_badge_counts_the_cells_that_were_unavailable() {
    let results = results([passed("a/12.8/sm_90"), not_run("a/12.8/sm_80", Outcome::Unavailable)]);
    assert_has(&report::badge(&results), "1 passed, 1 unavailable");
}

#[test]
fn the_hidden_column_of_an_absent_optional_toolkit_does_not_split_rows() {
    let absent = not_run("a/9.2/sm_80", Outcome::Unavailable);
    let mut results = results([passed("a/12.8/sm_80"), passed("a/12.8/sm_90"), absent]);
    (results.toolkits[1].optional, results.toolkits[1].unavailable) = (true, Some("its image is not here".into()));
    assert_has(&report::terminal(&results, false), "a     sm_80, sm_90  ✓ passed\n");
}
