//! Joining shards, builds and runs.

use crate::sample::*;
use cuda_matrix::cuda::Stage;
use cuda_matrix::record::Outcome;
use cuda_matrix::report::{self, CellResult, Results, Shard};
use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const ID: &str = "a/12.8/sm_90";

fn merge(parts: impl IntoIterator<Item = Results>) -> Results {
    report::merge(parts.into_iter().enumerate().map(|(i, part)| (format!("part{i}"), part)).collect()).unwrap()
}

fn shard(index: usize, count: usize) -> Results {
    Results { shards: vec![Shard { index, count }], ..results([passed(&format!("case{index}/12.8/sm_90"))]) }
}

#[test]
fn a_missing_shard_is_a_problem_until_it_is_merged() {
    let partial = merge([shard(1, 3), shard(3, 3)]);
    assert_eq!(partial.reasons_to_distrust(), ["missing from the merge: shard 2/3"]);
    let with_other_run = merge([Results { configuration: "other".into(), ..results([passed(ID)]) }, partial]);
    assert_eq!(with_other_run.problems.len(), 1);
    let whole = merge([with_other_run, shard(2, 3)]);
    assert_eq!((whole.reasons_to_distrust().len(), whole.cells.len()), (0, 4));
}

#[test]
fn a_shard_of_another_configuration_is_reported_and_does_not_count() {
    let merged = merge([shard(1, 2), Results { configuration: "other".into(), ..shard(2, 2) }]);
    let stray = "part1 (shard 2/2) came from another configuration than part0 (shard 1/2)";
    assert_eq!(merged.problems, ["missing from the merge: shard 2/2", stray]);
}

fn run_without_its_toolkit() -> Results {
    let mut lacking = results([not_run(ID, Outcome::Unavailable)]);
    (lacking.configuration, lacking.toolkits[0].unavailable) = ("other".into(), Some("not here".into()));
    lacking
}

#[test]
fn the_result_that_got_furthest_is_kept() {
    let built = merge([run_without_its_toolkit(), results([not_run(ID, Outcome::Built)])]);
    assert_eq!(built.cells, [not_run(ID, Outcome::Built)]);
    let ran = merge([built, results([passed(ID)])]);
    assert_eq!((&ran.cells[..], ran.reasons_to_distrust(), ran.notes.len()), (&[passed(ID)][..], vec![], 0));
}

#[test]
fn a_missing_toolkit_is_still_reported_if_no_other_run_covers_its_cells() {
    let elsewhere = merge([run_without_its_toolkit(), results([passed("b/12.8/sm_90")])]);
    assert_eq!(elsewhere.reasons_to_distrust(), ["toolkit 12.8 is missing and not optional: not here"]);
}

#[test]
fn a_pass_does_not_hide_a_failure() {
    for failure in [failed(ID, Stage::Verify), failed(ID, Stage::Compile)] {
        let merged = merge([results([passed(ID)]), results([failure])]);
        assert!(merged.has_unexpected() && merged.notes[0].contains("disagree"), "{merged:?}");
    }
}

#[test]
fn gpus_become_an_axis() {
    let broken = || failed("a/13.0/sm_90", Stage::Compile);
    let merged = merge([results([passed(ID), broken()]), results([on(A100, unsupported(ID, Stage::Load)), broken()])]);
    assert_eq!((merged.cells.len(), merged.gpus.len(), merged.notes.len()), (3, 2, 0));
    let table = report::markdown(&merged);
    assert!(table.contains(&format!("sm_90; {A100}</sub> | – load | **✗! compile** |")), "{table}");
    assert!(table.contains(&format!("sm_90; {H100}</sub> | ✓ passed | **✗! compile** |")), "{table}");
}

#[test]
fn a_different_package_version_gets_a_note_but_an_extra_library_does_not() {
    let with = |package: &str| {
        let mut results = results([passed(ID)]);
        results.toolkits[0].contents.push(package.into());
        results
    };
    let cublas = || with("libcublas-12.8.3-h0_0.conda");
    assert!(merge([cublas(), with("libcufft-11.3.3-h0_0.conda")]).notes.is_empty());
    let notes = merge([cublas(), with("libcublas-12.8.4-h0_0.conda")]).notes;
    assert!(notes[0].starts_with("toolkit 12.8 is not the same build in part0 and part1: libcublas"), "{notes:?}");
}

fn any_run() -> impl Strategy<Value = Results> {
    let run = |(gpu, kinds): (&str, Vec<Option<usize>>)| {
        let cell = |(number, kind): (usize, Option<usize>)| {
            let id = &format!("case{number}/12.8/sm_90");
            let ran = [passed(id), failed(id, Stage::Run), unsupported(id, Stage::Load)].map(|cell| on(gpu, cell));
            let not_run = [Outcome::Built, Outcome::Unavailable, Outcome::Error].map(|outcome| not_run(id, outcome));
            ran.into_iter().chain(not_run).chain([failed(id, Stage::Compile)]).nth(kind?)
        };
        results(kinds.into_iter().enumerate().filter_map(cell))
    };
    (prop::sample::select(&[H100, A100][..]), prop::collection::vec(prop::option::of(0..7usize), 4)).prop_map(run)
}

/// The cells without their notes, which name the parts.
fn verdicts(results: &Results) -> Vec<CellResult> {
    results.cells.iter().map(|cell| CellResult { notes: Vec::new(), ..cell.clone() }).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn order_grouping_and_repeats_change_no_verdict(a in any_run(), b in any_run(), c in any_run()) {
        let at_once = merge([a.clone(), b.clone(), c.clone()]);
        let in_turns = merge([merge([c, a.clone()]), merge([b, a])]);
        prop_assert_eq!(verdicts(&at_once), verdicts(&in_turns));
    }

    #[test]
    fn no_cell_or_failure_is_lost_or_doubled(parts in prop::collection::vec(any_run(), 1..5)) {
        let merged = merge(parts.clone());
        let kept = verdicts(&merged);
        prop_assert!(kept.iter().map(|cell| (cell.id(), &cell.gpu)).all_unique());
        for cell in parts.iter().flat_map(|part| &part.cells) {
            prop_assert!(kept.iter().any(|other| other.id() == cell.id()));
            prop_assert!(cell.outcome != Outcome::Failed || kept.contains(cell));
        }
        prop_assert!(!report::diff(&merged, &merged).has_regressions());
    }

    #[test]
    fn shards_merge_into_the_whole(whole in any_run(), count in 1..5usize) {
        let part = |index| {
            let cells = whole.cells.iter().skip(index - 1).step_by(count).cloned();
            Results { shards: vec![Shard { index, count }], ..results(cells) }
        };
        let merged = merge((1..=count).rev().map(part));
        prop_assert_eq!((merged.cells, merged.problems), (whole.cells, vec![]));
    }
}
