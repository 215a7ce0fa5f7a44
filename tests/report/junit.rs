//! junit.xml, checked with two independent parsers.

use crate::sample::*;
use cuda_matrix::cuda::Stage;
use cuda_matrix::record::Outcome;
use cuda_matrix::report::{CellResult, Results};
use itertools::Itertools;
use roxmltree::{Document, Node};

/// What the Jenkins xUnit plugin's junit-10.xsd asks of the elements that are used here: each one's name, its
/// required attributes, its other attributes and its children.
const RULES: [[&str; 4]; 7] = [
    ["testsuites", "", "name time tests failures errors", "testsuite"],
    ["testsuite", "name tests failures errors", "time skipped timestamp hostname id package", "testcase"],
    ["testcase", "name", "time classname", "skipped error failure system-out"],
    ["skipped", "", "type message", ""],
    ["error", "", "type message", ""],
    ["failure", "", "type message", ""],
    ["system-out", "", "", ""],
];

fn check_rules(element: Node) {
    let [_, required, optional, children] = RULES.into_iter().find(|rule| element.has_tag_name(rule[0])).unwrap();
    let lists = |list: &str, name: &str| list.split(' ').contains(&name);
    assert!(required.split_whitespace().all(|name| element.has_attribute(name)), "{element:?}");
    assert!(element.attributes().all(|a| lists(required, a.name()) || lists(optional, a.name())), "{element:?}");
    assert!(element.attribute("time").is_none_or(|time| time.chars().all(|c| c.is_ascii_digit() || c == '.')));
    for child in element.children().filter(Node::is_element) {
        assert!(lists(children, child.tag_name().name()), "{child:?} in {element:?}");
        check_rules(child);
    }
    for (total, tag) in [("tests", "testcase"), ("failures", "failure"), ("errors", "error")] {
        let count = || element.descendants().filter(|node| node.has_tag_name(tag)).count().to_string();
        assert!(element.attribute(total).is_none_or(|total| total == count()), "{element:?}");
    }
}

/// Each entry of a valid file, as `classname | name | element | message`.
fn entries(results: Results) -> Vec<String> {
    let out = written(results);
    let file = out.path().join("junit.xml");
    if crate::is_installed("xmllint") {
        assert!(std::process::Command::new("xmllint").arg("--noout").arg(&file).status().unwrap().success());
    }
    let xml = std::fs::read_to_string(file).unwrap();
    assert!(xml.len() < 30_000_000, "GitLab would not read {} bytes", xml.len());
    let document = Document::parse(&xml).unwrap();
    check_rules(document.root_element());
    let tests = document.descendants().filter(|node| node.has_tag_name("testcase"));
    let name = |test: Node| ["classname", "name"].map(|name| test.attribute(name).unwrap()).join(" | ");
    assert!(tests.clone().map(name).all_unique());
    let entry = |test: Node| match test.children().find(|child| child.has_attribute("message")) {
        Some(result) => {
            format!("{} | {} | {}", name(test), result.tag_name().name(), result.attribute("message").unwrap())
        }
        None => name(test),
    };
    tests.map(entry).collect()
}

#[test]
fn only_a_clean_pass_reads_as_passed() {
    let removed = |cell| diagnosed("removed", "It was removed.", "Port it.", cell);
    let cells = [
        passed("a.b/12.8/sm_90"),
        not_run("b/12.8/sm_90", Outcome::Built),
        unsupported("c/12.8/sm_90", Stage::Load),
        CellResult { error: Some("no libcurand".into()), ..not_run("d/12.8/sm_90", Outcome::Unavailable) },
        CellResult { expected: true, ..removed(failed("e/12.8/sm_90", Stage::Compile)) },
        removed(failed("f/12.8/sm_90", Stage::Link)),
        CellResult { expected: false, ..passed("g/12.8/sm_90") },
        CellResult { flaky: true, ..passed("h/12.8/sm_90") },
        not_run("i/12.8/sm_90", Outcome::Error),
    ];
    assert_eq!(
        entries(results(cells)),
        [
            "matrix.run | case c | error | no cell of c passed, failed or built: unsupported at load",
            "matrix.run | case d | error | no cell of d passed, failed or built: no libcurand",
            "a_b.cuda-12_8 | a.b/12.8/sm_90",
            "b.cuda-12_8 | b/12.8/sm_90 | skipped | built, not run",
            "c.cuda-12_8 | c/12.8/sm_90 | skipped | unsupported at load",
            "d.cuda-12_8 | d/12.8/sm_90 | skipped | unavailable: no libcurand",
            "e.cuda-12_8 | e/12.8/sm_90 | skipped | failed at compile as expected: It was removed.",
            "f.cuda-12_8 | f/12.8/sm_90 | failure | failed at link unexpectedly: It was removed.",
            "g.cuda-12_8 | g/12.8/sm_90 | failure | passed unexpectedly",
            "h.cuda-12_8 | h/12.8/sm_90 | skipped | flaky (passed on a later try)",
            "i.cuda-12_8 | i/12.8/sm_90 | error | error",
        ]
    );
}

#[test]
fn each_ctest_test_is_an_entry() {
    let test = |name: &str, outcome| cuda_matrix::report::TestResult {
        name: name.into(),
        outcome,
        stage: None,
        seconds: 0.5,
        error: None,
    };
    let tests = vec![test("one", Outcome::Passed), test("one", Outcome::Failed), test("two", Outcome::Built)];
    assert_eq!(
        entries(results([CellResult { tests, ..failed("p/12.8/sm_90", Stage::Run) }]))[1..],
        [
            "p.cuda-12_8 | p/12.8/sm_90: one",
            "p.cuda-12_8 | p/12.8/sm_90: one #2 | failure | failed unexpectedly",
            "p.cuda-12_8 | p/12.8/sm_90: two | skipped | built, not run",
        ]
    );
}

#[test]
fn each_problem_of_an_incomplete_run_is_an_error_entry() {
    let mut results = results([not_run("a/9.2/sm_70", Outcome::Unavailable)]);
    results.problems.push("interrupted".into());
    results.toolkits[0].unavailable = Some("no image".into());
    assert_eq!(
        entries(results)[..3],
        [
            "matrix.run | run | error | interrupted",
            "matrix.run | toolkit 9.2 | error | toolkit 9.2 is missing and not optional: no image",
            "matrix.run | coverage | error | nothing was tested: no cell passed, failed or built",
        ]
    );
}

#[test]
fn stays_valid_whatever_a_compiler_prints() {
    assert_eq!(entries(awkward()).len(), 4);
    assert_eq!(entries(Results::default()).len(), 1);
    assert!(entries(nightly(2)).iter().any(|entry| entry.contains(".nvrtc-10_2 |")));
}

#[test]
fn long_logs_are_cut_to_fit_gitlab() {
    let cell = |number| CellResult {
        error: Some("\"".repeat(500)),
        excerpt: "x".repeat(11_000),
        ..failed(&format!("case-{number}/12.8/sm_90"), Stage::Compile)
    };
    assert_eq!(entries(results((0..3000).map(cell))).len(), 3000);
}
