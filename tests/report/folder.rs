//! Loading and writing the report folder, without changing the user's own files in it.

use crate::sample::*;
use cuda_matrix::record::Log;
use cuda_matrix::report::{CellResult, Results, load, prepare, write};
use itertools::Itertools;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use tempfile::TempDir;

const REPORTS: [&str; 4] = ["index.html", "junit.xml", "results.json", "table.md"];

fn names(folder: &Path) -> Vec<String> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).sorted().collect()
}

fn logged(id: &str, log: &str) -> CellResult {
    CellResult { log_content: Log::Text(log.into()), ..passed(id) }
}

#[test]
fn what_is_written_loads_and_redraws_the_same() {
    for mut results in [nightly(2), awkward(), Results::default()] {
        let out = TempDir::new().unwrap();
        write(&mut results, out.path()).unwrap();
        let contents =
            || (REPORTS.map(|name| fs::read(out.path().join(name)).unwrap()), names(&out.path().join("logs")));
        let first = contents();
        let mut loaded = load(out.path()).unwrap();
        loaded.cells.iter_mut().for_each(CellResult::detach_log);
        assert_eq!(loaded, results);
        write(&mut loaded, out.path()).unwrap();
        assert!(contents() == first);
    }
}

#[test]
fn the_first_format_always_opens() {
    let results = load(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/report/format-1.json")).unwrap();
    assert_eq!(results.cells[0].id(), "texref/12.8/sm_90/static");
    assert!(results.reasons_to_distrust().is_empty() && !results.has_unexpected());
    written(results);
}

#[test]
fn reports_get_the_permissions_of_any_new_file() {
    let out = written(results([passed("a/12.8/sm_90")]));
    fs::write(out.path().join("plain"), "").unwrap();
    let mode = |name| fs::metadata(out.path().join(name)).unwrap().permissions().mode();
    assert_eq!(REPORTS.map(mode), [mode("plain"); 4]);
}

#[test]
fn an_invalid_results_file_is_refused_with_its_name_and_the_reason() {
    let out = written(nightly(1));
    let whole = fs::read_to_string(out.path().join("results.json")).unwrap();
    for (text, cause) in [
        (&whole[..whole.len() / 2], "is truncated"),
        ("", "is truncated"),
        ("<html>", "is not a results file"),
        ("[1]", "is not a results file"),
        (r#"{"format": 1}"#, "is not a results file"),
        (r#"{"cells": []}"#, "is not a results file"),
        (r#"{"cells": [{"other": "shape"}], "format": 99}"#, "has format 99, newer"),
        (r#"{"format": 1, "cells": [{"case": "a"}]}"#, "is damaged: missing field"),
    ] {
        let file = out.path().join("bad.json");
        fs::write(&file, text).unwrap();
        let message = format!("{:#}", load(&file).unwrap_err());
        assert!(message.contains(&format!("bad.json {cause}")), "{message}");
    }
    let folder = out.path().join("logs");
    assert!(load(&folder).unwrap_err().to_string().contains(&format!("there are no results at {}", folder.display())));
}

#[test]
fn a_users_file_is_never_replaced() {
    for name in REPORTS.into_iter().chain(["logs"]) {
        let out = TempDir::new().unwrap();
        fs::write(out.path().join(name), "{\"mine\": true}").unwrap();
        assert!(prepare(out.path()).unwrap_err().to_string().contains(name));
        assert!(write(&mut nightly(1), out.path()).is_err());
        assert_eq!(names(out.path()), [name]);
        assert_eq!(fs::read_to_string(out.path().join(name)).unwrap(), "{\"mine\": true}");
    }
}

#[test]
fn preparing_removes_our_files_and_no_others() {
    let out = written(results([logged("a/12.8/sm_90", "one"), logged("b/12.8/sm_90", "two")]));
    let logs = out.path().join("logs");
    let (edited, copied) = names(&logs).into_iter().collect_tuple().unwrap();
    fs::write(logs.join(&edited), "one, with my remarks").unwrap();
    fs::copy(logs.join(&copied), logs.join(format!("keep-{copied}"))).unwrap();
    fs::write(out.path().join("notes.txt"), "mine").unwrap();
    fs::write(out.path().join(".matrix-draft-abc123"), "left by a killed run").unwrap();
    prepare(out.path()).unwrap();
    assert_eq!(names(out.path()), ["logs", "notes.txt"]);
    assert_eq!(names(&logs), [edited.clone(), format!("keep-{copied}")]);

    write(&mut results([logged("a/12.8/sm_90", "one")]), out.path()).unwrap();
    assert_eq!(load(out.path()).unwrap().cells[0].log_content.text(), "one");
    assert_eq!(fs::read_to_string(logs.join(edited)).unwrap(), "one, with my remarks");
}

#[test]
fn each_log_has_a_file_of_its_own_and_none_is_stale() {
    let case = |case: &str| of_case(case, logged("a/12.8/sm_90", "the same"));
    let out = written(results(["é", "è", "../../up", &"long".repeat(200)].map(case)));
    assert_eq!(names(&out.path().join("logs")).len(), 4);
    write(&mut results([case("new")]), out.path()).unwrap();
    assert_eq!(names(&out.path().join("logs")).len(), 1);
}

#[test]
fn logs_are_read_only_from_the_logs_folder() {
    let out = written(results([passed("a/12.8/sm_90")]));
    let private = out.path().join("private");
    fs::write(&private, "not a log").unwrap();
    symlink(&private, out.path().join("logs/link.log")).unwrap();
    let cell = |log: &str| CellResult { log: Some(log.into()), ..passed("a/12.8/sm_90") };
    let results = results(["logs/../private", private.to_str().unwrap(), "logs/link.log", "logs/gone.log"].map(cell));
    fs::write(out.path().join("results.json"), serde_json::to_string(&results).unwrap()).unwrap();
    assert!(load(out.path()).unwrap().cells.iter().all(|cell| cell.log_content.is_empty()));
    prepare(out.path()).unwrap();
}
