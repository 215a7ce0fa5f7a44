//! index.html, in a real browser.

use crate::chromium::Chromium;
use crate::sample::*;
use cuda_matrix::cuda::Stage;
use cuda_matrix::record::Outcome;
use cuda_matrix::report::{CellResult, Results, TargetResult, TestResult};
use std::path::Path;

const STATIC_CUBLAS: &str = "#cell=cublas-host/13.0/sm_90/static";
const PANEL_IS_OPEN: &str = "document.querySelector('dialog').open";

fn browse(results: Results, check: impl FnOnce(&mut Chromium, &Path)) {
    if crate::is_installed("chromium") {
        let out = written(results);
        let (mut browser, page) = (Chromium::start(), out.path().join("index.html"));
        browser.open(&page, "");
        check(&mut browser, &page);
        assert!(browser.problems().is_empty(), "{:#?}", browser.problems());
    }
}

#[test]
fn shows_the_header_the_table_and_the_causes() {
    browse(nightly(12), |browser, _| {
        let header = browser.texts("body > header").concat();
        assert!(header.contains(H100) && header.contains("2026-05-01") && header.contains("8 unexpected"), "{header}");
        let heads = browser.texts("thead th");
        assert!(heads[1].starts_with("11.2") && heads[10].starts_with("10.2 (NVRTC)"), "{heads:?}");
        assert_eq!(browser.texts("tbody tr").len(), 12);
        assert_eq!([browser.texts("#to-fix .card").len(), browser.texts("#known .card").len()], [1, 4]);
    });
}

#[test]
fn filters_by_status_by_search_and_by_cause() {
    browse(nightly(12), |browser, _| {
        browser.click("#statuses [value=flaky]");
        assert_eq!(browser.texts(".case"), ["graphs"]);
        browser.click("#clear");
        browser.eval("document.activeElement.blur()");
        "/cublasLt".chars().for_each(|key| browser.press(&key.to_string()));
        assert_eq!(browser.texts(".case"), ["cublas-host"]);
        browser.click("#known .card:nth-child(2) .link");
        assert_eq!(browser.texts(".case"), ["texture-reference"]);
        assert_eq!(browser.texts(".line").len(), 4);
    });
}

#[test]
fn a_link_restores_the_filters_or_opens_a_cell() {
    browse(nightly(12), |browser, page| {
        browser.open(page, "#link=static&arch=sm_90&status=unexpected-failure");
        assert_eq!(browser.texts("tbody .tile"), ["✗! link", "✗! link"]);
        browser.open(page, STATIC_CUBLAS);
        let panel = browser.texts("dialog").concat();
        for part in
            ["failed at link unexpectedly", "-lcublasLt_static", "undefined reference", "nvcc -ccbin", "matrix run"]
        {
            assert!(panel.contains(part), "{part} in {panel}");
        }
        let log = browser.eval("document.querySelector('dialog a').getAttribute('href')");
        assert!(page.with_file_name(log.as_str().unwrap()).is_file());
    });
}

#[test]
fn works_by_keyboard() {
    browse(nightly(3), |browser, _| {
        browser.eval("document.querySelector('#unfold').focus()");
        ["Tab", "Enter", "ArrowRight", "ArrowDown", "Enter"].iter().for_each(|key| browser.press(key));
        browser.wait_for(PANEL_IS_OPEN);
        assert_eq!(browser.eval("location.hash"), "#cell=cublas-host/11.2/sm_80/shared");
        browser.press("Escape");
        browser.wait_for(&format!("!{PANEL_IS_OPEN} && location.hash === ''"));
        assert_eq!(browser.eval("document.activeElement.title"), "cublas-host/11.2/sm_80/shared: unsupported at load");
    });
}

#[test]
fn fits_a_phone_and_follows_the_colour_scheme() {
    browse(nightly(9), |browser, page| {
        let mut backgrounds = Vec::new();
        for (name, width, height, scheme) in
            [("light", 1400, 1500, "light"), ("dark", 1400, 1500, "dark"), ("phone", 375, 900, "light")]
        {
            browser.screen(width, height, scheme);
            browser.open(page, "");
            browser.click(".case");
            browser.screenshot(name);
            backgrounds.push(browser.eval("getComputedStyle(document.body).backgroundColor"));
            browser.open(page, STATIC_CUBLAS);
            browser.screenshot(&format!("{name}-cell"));
            let overflows = "[...document.querySelectorAll('html, dialog')].some(e => e.scrollWidth > e.clientWidth)";
            assert_eq!(browser.eval(overflows), false, "{name}");
        }
        assert_ne!(backgrounds[0], backgrounds[1]);
    });
}

#[test]
fn the_range_of_working_toolkits_includes_only_those_that_passed() {
    let cells = ["11.2", "11.8", "12.4", "12.6", "12.8", "12.9"].map(|toolkit| passed(&format!("a/{toolkit}/sm_90")));
    let others = [
        CellResult { flaky: true, ..passed("a/13.0/sm_90") },
        not_run("a/13.1/sm_90", Outcome::Built),
        failed("a/13.2/sm_90", Stage::Compile),
        not_run("a/11.4/sm_90", Outcome::Unavailable),
    ];
    browse(results(cells.into_iter().chain(others)), |browser, _| {
        let sentences = ["Works on 11.2, 11.8 to 12.9 (5 tried)", "Partly works on 13.0", "Built, not run, on 13.1"];
        assert_eq!(browser.texts("tbody small"), sentences);
    });
}

#[test]
fn gpus_are_an_axis() {
    let cells = [
        passed("a/12.8/sm_90"),
        on(A100, unsupported("a/12.8/sm_90", Stage::Load)),
        failed("a/13.0/sm_90", Stage::Link),
    ];
    browse(results(cells), |browser, _| {
        browser.click("#unfold");
        assert_eq!(browser.texts(".line .tile"), ["– load", "✗! link", "✓ passed", "✗! link"]);
        browser.click(".line .tile");
        browser.wait_for(PANEL_IS_OPEN);
        assert!(browser.texts("dialog").concat().contains(A100));
    });
}

#[test]
fn a_tile_with_mixed_outcomes_names_the_architectures_that_it_describes() {
    let known = |id| CellResult { expected: true, ..failed(id, Stage::Compile) };
    let cells = [
        [passed("a/12.4/sm_80"), passed("a/12.4/sm_90")],
        [unsupported("a/12.6/sm_80", Stage::Load), passed("a/12.6/sm_90")],
        [known("a/12.8/sm_80"), passed("a/12.8/sm_90")],
        [passed("a/13.0/sm_80"), failed("a/13.0/sm_90", Stage::Link)],
    ];
    browse(results(cells.concat()), |browser, page| {
        let tiles = |browser: &mut Chromium| browser.texts(".tile").join(" | ").replace('\n', ": ");
        assert_eq!(tiles(browser), "✓ passed | ✓ passed: sm_90 | ◐ partly: fails for sm_80 | ✗! link: sm_90");
        browser.open(page, "#for=86");
        assert_eq!(tiles(browser), "✓ passed | – load | ✗ compile | ✓ passed");
    });
}

#[test]
fn the_gpu_filter_hides_a_projects_own_architectures_on_a_toolkit_that_dropped_the_gpu() {
    browse(results(["a/12.8/project", "a/13.0/project"].map(|id| failed(id, Stage::Compile))), |browser, page| {
        browser.open(page, "#for=70");
        assert_eq!(browser.texts(".tile").len(), 1);
        browser.open(page, "#for=75");
        assert_eq!(browser.texts(".tile").len(), 2);
    });
}

#[test]
fn a_result_that_only_the_projects_own_architectures_have_says_so() {
    let target = |name: &str, outcome| TargetResult { name: name.into(), outcome, stage: None, error: None };
    let broken =
        CellResult { targets: vec![target("a.o", Outcome::Failed)], ..failed("a/12.8/project", Stage::Compile) };
    let built = CellResult { targets: vec![target("app", Outcome::Built)], ..not_run("a/12.8/sm_90", Outcome::Built) };
    browse(results([broken, built]), |browser, _| {
        assert_eq!(browser.texts(".case-row th small"), ["Partly built, not run, on 12.8"]);
        browser.click(".case");
        assert_eq!(browser.texts(".part .tile small"), ["the project's own architectures", "sm_90"]);
    });
}

#[test]
fn a_project_unfolds_into_its_tests_and_shows_its_changes_and_patch() {
    let test = |name: &str, outcome| TestResult { name: name.into(), outcome, stage: None, seconds: 1.0, error: None };
    let header = "/home/u/matrix-v1/conda/0123456789abcdef/bin/../targets/x86_64-linux/include/a.h(3): error: no";
    let cell = CellResult {
        tests: vec![test("sum", Outcome::Passed), test("sort", Outcome::Failed)],
        excerpt: format!("{}{header}\n{}", "before\n".repeat(80), "after\n".repeat(80)),
        error: Some(header.into()),
        ..failed("a/12.8/sm_90", Stage::Run)
    };
    let mut now = results([cell]);
    now.since_baseline = Some(cuda_matrix::report::diff(&results([passed("a/12.8/sm_90")]), &now));
    now.patch = Some("@@ -1 +1 @@\n-<old>\n+<new>\n".into());
    browse(now, |browser, _| {
        assert!(browser.texts("#alerts").concat().contains("Regressions: a/12.8/sm_90: passed → failed at run"));
        assert_eq!(browser.texts("#patch .added").concat().trim(), "+<new>");
        browser.click(".case");
        assert_eq!(browser.texts(".part th"), ["test sort", "test sum"]);
        browser.click(".part .tile");
        browser.wait_for(PANEL_IS_OPEN);
        assert_eq!(browser.texts(".log mark"), ["$TOOLKIT/include/a.h(3): error: no"]);
        assert_eq!(browser.eval("document.querySelector('.log').scrollTop > 500"), true);
    });
}

#[test]
fn user_text_is_not_interpreted_as_html() {
    browse(awkward(), |browser, _| {
        browser.click("tbody a");
        browser.wait_for(PANEL_IS_OPEN);
        assert!(browser.texts("dialog pre")[0].contains("</script><img src=x>"));
        assert_eq!(browser.eval("[document.images.length, document.scripts.length].join()"), "0,2");
    });
}

#[test]
fn a_large_matrix_is_drawn_a_batch_at_a_time() {
    let results = nightly(380);
    assert!(results.cells.len() > 20_000);
    browse(results, |browser, page| {
        browser.click("#unfold");
        let rows = browser.texts("tbody tr").len();
        assert!(rows < 200);
        browser.click("#more");
        assert_eq!(browser.texts("tbody tr").len(), 2 * rows);
        browser.open(page, "#q=warp-379");
        assert_eq!(browser.texts(".case"), ["warp-379"]);
    });
}
