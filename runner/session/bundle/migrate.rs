//! Manifests of earlier formats, brought up to this one.

use serde_json::{Value, json};

/// Format 1 chose each CTest test by its number, and told a project's cell by its last command.
pub fn from_1(manifest: &mut Value) {
    for cell in manifest["cells"].as_array_mut().into_iter().flatten() {
        if let Some(action) = cell.pointer_mut("/runnable/action/CTest").and_then(Value::as_object_mut) {
            let tests = action.remove("tests").unwrap_or_default();
            let call = |(test, number): (&Value, u32)| json!({ "tests": [test["name"]], "selection": ["-I", format!("{number},{number}")], "will_fail": test["will_fail"] });
            action.insert("calls".into(), tests.as_array().into_iter().flatten().zip(1..).map(call).collect());
        }
        let Some(journal) = cell.get_mut("journal").and_then(Value::as_object_mut) else { continue };
        let last = journal.get("steps").and_then(Value::as_array).and_then(|steps| steps.last());
        let is_projects = |command: &str| command.starts_with("cmake --build ") || command.starts_with("/bin/sh ");
        let is_linked = last.is_some_and(|step| step["exit"] == 0 && step["command"].as_str().is_some_and(is_projects));
        journal.insert("is_linked".into(), is_linked.into());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn tests_keep_their_numbers_and_projects_their_link() {
        let built_by = |command| json!({ "steps": [{ "command": command, "exit": 0 }] });
        let mut manifest = json!({ "cells": [
            { "journal": built_by("cmake --build $BUILD/build"), "runnable": { "action": { "CTest": { "tests": [{}, { "name": "b", "will_fail": true }] } } } },
            { "journal": built_by("nvcc -c a.cu"), "runnable": null },
        ] });
        super::from_1(&mut manifest);
        let [project, program] = [0, 1].map(|index| &manifest["cells"][index]);
        assert_eq!(
            project["runnable"]["action"]["CTest"]["calls"][1],
            json!({ "tests": ["b"], "selection": ["-I", "2,2"], "will_fail": true })
        );
        assert!(project["journal"]["is_linked"] == true && program["journal"]["is_linked"] == false);
    }
}
