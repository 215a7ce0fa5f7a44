//! Which cells a configuration and a command line select. These tests need no toolkit, network or Docker.

use crate::support::*;
use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestCaseResult, TestRng, TestRunner};
use std::collections::HashSet;

fn project_with_many_axes() -> Project {
    Project::offline(
        "toolkits: [9.2, 12.10, \"12.1\"]\narchs: [90-real, [sm_80, 9.0+PTX]]\nlink: static\ncases: [a.cu]\n\
         variants: { release: { flags: [-O3] }, debug: { flags: -G } }\nexclude: [{ cuda: \"<11\", variant: debug }, { cuda: 12.10, arch: sm_90 }]\n\
         profiles: { one: { toolkits: 12.10, archs: [oldest, newest], variants: {}, exclude: [] } }",
    )
}

#[test]
fn axes_multiply_and_exclusions_apply() {
    let all = project_with_many_axes().list("");
    assert_eq!(all.len(), 8);
    assert_eq!(all[..2], ["a/9.2/sm_90/static/release", "a/9.2/sm_80+sm_90+ptx/static/release"]);
    assert!(all.contains(&"a/12.1/sm_90/static/debug".into()) && !all.contains(&"a/12.10/sm_90/static/debug".into()));
}

#[test]
fn a_profile_replaces_the_keys_that_it_sets() {
    assert_eq!(project_with_many_axes().list("--profile one"), ["a/12.10/sm_50/static", "a/12.10/sm_121/static"]);
}

#[test]
fn options_replace_the_configured_axes() {
    assert_eq!(
        project_with_many_axes().list("--cuda 13.0 --arch 75-virtual --link shared --variant debug"),
        ["a/13.0/compute_75/shared/debug"]
    );
}

#[test]
fn a_case_replaces_axes_unless_the_command_line_set_them() {
    let project = Project::offline("toolkits: 12.8\narchs: sm_80\ncases: [a.cu, b]");
    project.write("b/case.yaml", "archs: sm_90a\nlink: [shared]");
    assert_eq!(project.list(""), ["a/12.8/sm_80", "b/12.8/sm_90a/shared"]);
    assert_eq!(project.list("--case !a --arch sm_75"), ["b/12.8/sm_75/shared"]);
}

#[test]
fn a_case_filter_is_a_pattern_unless_it_is_the_exact_name_of_a_case() {
    let cases = ["!neg", "st*r", "star", "a,b"].map(|name| format!("{{ name: '{name}', path: a.cu }}"));
    let project = Project::offline(&format!("toolkits: 12.8\narchs: sm_80\ncases: [{}]", cases.join(", ")));
    for name in ["!neg", "st*r", "a,b"] {
        assert_eq!(project.list(&format!("--case '{name}'")), [format!("{name}/12.8/sm_80")]);
    }
    assert_eq!(project.list("--case s*").len(), 2);
}

/// Checks eight matrices of seeded random sizes, each with a number of shards. Their profile `few` is pairwise.
fn for_random_matrices(check: impl Fn(&Project, usize) -> TestCaseResult) {
    let mut runner = TestRunner::new_with_rng(
        Config { failure_persistence: None, ..Config::with_cases(8) },
        TestRng::deterministic_rng(RngAlgorithm::ChaCha),
    );
    let check_sizes = |(cases, toolkits, archs, shards): (usize, usize, usize, usize)| {
        let cases = (0..cases).map(|index| format!("{{ name: c{index}, path: a.cu }}")).join(", ");
        let toolkits = ["12.4", "12.8", "13.0"][..toolkits].join(", ");
        let archs = ["sm_75", "sm_80", "sm_90", "compute_80"][..archs].join(", ");
        let project = Project::offline(&format!(
            "toolkits: [{toolkits}]\narchs: [{archs}]\nlink: [shared, static]\ncases: [{cases}]\nprofiles: {{ few: {{ pairwise: true }} }}"
        ));
        check(&project, shards)
    };
    runner.run(&(1..7usize, 1..=3usize, 1..=4usize, 1..6usize), check_sizes).unwrap();
}

#[test]
fn shards_are_balanced_and_hold_each_cell_once() {
    for_random_matrices(|project, count| {
        let mut all = project.list("");
        let shards = (1..=count).map(|index| project.list(&format!("--shard {index}/{count}"))).collect_vec();
        // The cells of one case and toolkit stay in one shard.
        let group = all.iter().filter(|cell| cell.starts_with("c0/12.4/")).count();
        prop_assert!(shards.iter().all(|shard| shard.len() % group == 0 && shard.len() <= all.len() / count + group));
        let mut joined = shards.concat();
        all.sort();
        joined.sort();
        prop_assert_eq!(all, joined);
        Ok(())
    });
}

#[test]
fn a_pairwise_profile_covers_every_pair_of_values() {
    let pairs = |cells: Vec<String>| -> HashSet<[String; 2]> {
        cells.iter().flat_map(|cell| cell.split('/').map(String::from).array_combinations()).collect()
    };
    for_random_matrices(|project, _| {
        prop_assert_eq!(pairs(project.list("--profile few")), pairs(project.list("")));
        Ok(())
    });
}
