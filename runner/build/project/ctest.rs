//! The tests that `ctest` would run, in an order in which it could run them.

use crate::build::{CTestCall, Job};
use crate::files;
use crate::toolkit::Command;
use anyhow::{Context, Result};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use petgraph::unionfind::UnionFind;
use serde::Deserialize;
use std::collections::HashSet;
use std::path::Path;

/// The options that choose tests. Each takes a value.
const FILTERS: &str = "-R --tests-regex -E --exclude-regex -L --label-regex -LE --label-exclude -I --tests-information \
    -U --union --tests-from-file --exclude-from-file -FA --fixture-exclude-any -FS --fixture-exclude-setup \
    -FC --fixture-exclude-cleanup";

#[derive(Deserialize)]
struct Listing {
    tests: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    name: String,
    #[serde(default)]
    properties: Vec<serde_json::Value>,
}

type Tests<'a> = IndexMap<&'a str, &'a Listed>;

impl Listed {
    fn dependencies(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.property("DEPENDS").as_array().into_iter().flatten().filter_map(serde_json::Value::as_str)
    }

    fn property(&self, name: &str) -> &serde_json::Value {
        self.properties
            .iter()
            .find(|property| property["name"] == name)
            .map_or(&serde_json::Value::Null, |found| &found["value"])
    }
}

async fn ask(job: &Job, ctest: &Path, tree: &Path, args: &[String]) -> Result<Vec<Listed>> {
    let argv = [&[files::text(ctest), "--show-only=json-v1".into()], args].concat();
    let output = job.toolkit.run(Command::new(argv, tree)).await?;
    // With --verbose, the settings are printed first.
    let json = &output.stdout[output.stdout.find("\n{\n").unwrap_or(0)..];
    let listing: Listing =
        serde_json::from_str(json).with_context(|| format!("ctest lists no tests: {}", output.stderr))?;
    Ok(listing.tests)
}

/// The filters among `run.args` are applied here, once. The listing has the fixtures that the chosen tests need,
/// and its `DEPENDS` has the order that those impose.
pub async fn list(job: &Job, ctest: &Path, tree: &Path) -> Result<Vec<CTestCall>> {
    let (args, unfiltered) = (&job.cell.case.run.args, without_filters(&job.cell.case.run.args));
    let all = ask(job, ctest, tree, &unfiltered).await?;
    let chosen = if *args == unfiltered { &all } else { &ask(job, ctest, tree, args).await? };
    let tests: Tests = chosen.iter().map(|test| (test.name.as_str(), test)).collect();
    let numbers = all.iter().map(|test| test.name.as_str()).zip(1..).into_group_map();
    let call = |names: Vec<&str>| {
        let numbers = names.iter().flat_map(|name| &numbers[name]).join(",");
        let selection: Vec<String> = ["-I", &format!("0,0,0,{numbers}"), "-FA", ".*"].map(String::from).into();
        let will_fail = names.iter().any(|name| *tests[name].property("WILL_FAIL") == true);
        CTestCall { selection, will_fail, tests: names.into_iter().map(String::from).collect() }
    };
    Ok(calls(&tests).into_iter().map(call).collect())
}

/// Each test by itself, except those that a fixture ties together: its setup may start a server, which ends with the call.
fn calls<'a>(tests: &Tests<'a>) -> Vec<Vec<&'a str>> {
    let mut tied = UnionFind::new(tests.len());
    for (index, test) in tests.values().enumerate() {
        test.dependencies()
            .filter_map(|other| tests.get_index_of(other))
            .for_each(|other| _ = tied.union(index, other));
    }
    let groups = tied.into_labeling();
    let is_fixture =
        |test: &&Listed| ["FIXTURES_SETUP", "FIXTURES_CLEANUP"].iter().any(|name| test.property(name).is_array());
    let with_fixtures: HashSet<usize> = tests.values().positions(is_fixture).map(|index| groups[index]).collect();
    let mut calls = IndexMap::<usize, Vec<&str>>::new();
    for (index, name, _) in in_order(tests).into_iter().filter_map(|name| tests.get_full(name)) {
        calls.entry(if with_fixtures.contains(&groups[index]) { groups[index] } else { index }).or_default().push(name);
    }
    calls.into_values().collect()
}

/// As they were declared, except that each follows those that it depends on.
fn in_order<'a>(tests: &Tests<'a>) -> IndexSet<&'a str> {
    let (mut ordered, mut entered) = (IndexSet::new(), IndexSet::new());
    let mut pending: Vec<&str> = tests.keys().rev().copied().collect();
    while let Some(name) = pending.pop() {
        if entered.insert(name) {
            pending.push(name);
            pending.extend(
                tests[name].dependencies().rev().filter(|other| tests.contains_key(other) && !entered.contains(other)),
            );
        } else {
            ordered.insert(name);
        }
    }
    ordered
}

pub fn without_filters(args: &[String]) -> Vec<String> {
    let is_filter = |option: &str| FILTERS.split(' ').any(|filter| filter == option);
    let (mut args, mut kept) = (args.iter(), Vec::new());
    while let Some(arg) = args.next() {
        if is_filter(arg) {
            args.next();
        } else if !arg.split_once('=').is_some_and(|(option, _)| is_filter(option)) {
            kept.push(arg.clone());
        }
    }
    kept
}
