//! Implements `run.programs`, which runs a project's programs as its tests.

use super::{BUILD_TREE, ProjectTree};
use crate::artifact::{Action, TestCommand};
use crate::files;
use crate::record::BuildRecord;
use anyhow::Result;
use itertools::Itertools;
use std::path::{Path, PathBuf};

/// `linked` lists the files that the build linked, by their paths in the cell. Only those files are run.
pub fn action(tree: &ProjectTree, linked: &[PathBuf], record: &mut BuildRecord) -> Result<Option<(Action, PathBuf)>> {
    let case = &tree.job.cell.case;
    let mut tests = Vec::new();
    for pattern in case.file.run.programs.iter() {
        let count_before = tests.len();
        for base in [Path::new(BUILD_TREE), &tree.case_folder] {
            for path in files::matching(&tree.dir.path.join(base), pattern)? {
                let relative = files::normalize(path.strip_prefix(&tree.dir.path)?);
                if !linked.contains(&relative) {
                    continue;
                }
                tests.push(TestCommand {
                    name: Some(files::path_string(relative.strip_prefix(base).unwrap_or(&relative))),
                    argv: [vec![tree.visible_path(&relative)], case.run.args.clone()].concat(),
                    working_folder: relative.parent().map(|folder| tree.dir.root.join(folder)),
                    ..TestCommand::default()
                });
            }
        }
        if tests.len() == count_before && record.failure.is_none() {
            record.notes.push(format!("`{pattern}` in `run.programs` matches no program that was built"));
        }
    }
    record.selects_no_test = tests.is_empty();
    let tests = tests.into_iter().unique_by(|test| test.argv.clone()).collect_vec();
    Ok((!tests.is_empty()).then(|| (Action::Tests(tests), tree.case_folder.clone())))
}
