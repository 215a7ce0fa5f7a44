//! The tests that `ctest` would run, in an order in which it could run them.

use crate::build::{CTest, Job};
use crate::files;
use crate::toolkit::Command;
use anyhow::{Context, Result};
use indexmap::{IndexMap, IndexSet};
use serde::Deserialize;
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

impl Listed {
    fn property(&self, name: &str) -> &serde_json::Value {
        self.properties
            .iter()
            .find(|property| property["name"] == name)
            .map_or(&serde_json::Value::Null, |found| &found["value"])
    }
}

/// The filters among `run.args` are applied here, once. The listing has the fixtures that the chosen tests need,
/// and its `DEPENDS` has the order that those impose.
pub async fn list(job: &Job, ctest: &Path, tree: &Path) -> Result<Vec<CTest>> {
    let argv = [files::text(ctest), "--show-only=json-v1".into()].into_iter().chain(job.cell.case.run.args.clone());
    let output = job.toolkit.run(Command::new(argv, tree)).await?;
    // With --verbose, the settings are printed first.
    let json = output.stdout.split_once("\n{\n").map_or(output.stdout.clone(), |(_, rest)| format!("{{{rest}"));
    let listing: Listing =
        serde_json::from_str(&json).with_context(|| format!("ctest lists no tests: {}", output.stderr))?;
    let tests: IndexMap<&str, &Listed> = listing.tests.iter().map(|test| (test.name.as_str(), test)).collect();
    let alone = |name: &str| CTest {
        name: name.to_owned(),
        will_fail: *tests[name].property("WILL_FAIL") == true,
        selection: ["-R", &format!("^{}$", regex::escape(name)), "-FA", ".*"].map(String::from).into(),
    };
    Ok(in_order(&tests).into_iter().map(alone).collect())
}

/// As they were declared, except that each follows those that it depends on.
fn in_order<'a>(tests: &IndexMap<&'a str, &'a Listed>) -> IndexSet<&'a str> {
    let (mut ordered, mut entered) = (IndexSet::new(), IndexSet::new());
    let mut pending: Vec<&str> = tests.keys().rev().copied().collect();
    while let Some(name) = pending.pop() {
        if entered.insert(name) {
            let before = tests[name].property("DEPENDS").as_array().into_iter().flatten().rev();
            let before = before.filter_map(serde_json::Value::as_str);
            pending.push(name);
            pending.extend(before.filter(|other| tests.contains_key(other) && !entered.contains(other)));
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
