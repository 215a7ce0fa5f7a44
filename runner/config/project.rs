//! The keys of a case that name a project's own build: `cmake`, `meson`, `python` and `commands`.

use super::build_file::{self, BuildFile, BuildTool};
use super::case::Kind;
use super::case_file::{CaseFile, Commands, Python};
use super::list::{One, Words};
use super::yaml::{Located, Place};
use anyhow::Result;
use itertools::Itertools;
use std::path::{Path, PathBuf};

const PYTEST: &str = "pytest";
/// PyTorch compiles files in parallel only if Ninja is installed.
const NINJA: &str = "ninja";

/// Fills in the case for the folder's own build file, if it has one that is about CUDA.
pub(super) fn adopt_build_file(folder: &Path, file: &mut CaseFile) {
    let Some(build_file) = BuildFile::all_in(folder).into_iter().next() else { return };
    match build_file.tool {
        BuildTool::CMake => file.cmake = Some(Default::default()),
        BuildTool::Meson => file.meson = Some(Default::default()),
        _ if !build_file.mentions_cuda() => {}
        BuildTool::Python => {
            let test = if build_file::has_python_tests(folder) { vec![PYTEST.to_owned()] } else { Vec::new() };
            file.python = Some(Python { source: None, test: Words(Located::without_place(test)) });
        }
        BuildTool::Make | BuildTool::Cargo => {
            let (build, run) = build_file.commands();
            file.commands = Some(Commands { build: [build].into_iter().collect(), run: run.into_iter().collect() });
        }
        BuildTool::Other => {}
    }
}

/// Each build that the case names.
pub(super) fn kinds(file: &CaseFile, folder: &Path, place: &Place) -> Result<Vec<Kind>> {
    let source_with = |source: &Option<One<String>>, names: &[&str]| -> Result<PathBuf> {
        let path = folder.join(source.as_deref().map_or(".", String::as_str));
        if !names.iter().any(|name| path.join(name).is_file()) {
            let place = source.as_ref().map_or(place, |source| &source.0.place);
            return Err(place.error(format!("there is no {} in {}", names.join(" or "), path.display())));
        }
        Ok(fs_err::canonicalize(path)?)
    };
    let mut kinds = Vec::new();
    if let Some(cmake) = &file.cmake {
        let (preset, targets) = (cmake.preset.clone(), cmake.targets.iter().cloned().collect());
        kinds.push(Kind::CMake { source: source_with(&cmake.source, &["CMakeLists.txt"])?, preset, targets });
    }
    if let Some(meson) = &file.meson {
        kinds.push(Kind::Meson { source: source_with(&meson.source, &["meson.build"])? });
    }
    if let Some(python) = &file.python {
        let source = source_with(&python.source, &["setup.py", "pyproject.toml"])?;
        let pytest_args = match python.test.0.value.split_first() {
            None => None,
            Some((program, args)) if program == PYTEST => Some(args.to_vec()),
            Some(_) => {
                return Err(python
                    .test
                    .0
                    .place
                    .error("`test` must start with pytest\nhint: `commands` can run anything else"));
            }
        };
        let mut requirements = build_file::python_requirements(&source)?;
        requirements.push(NINJA.to_owned());
        if pytest_args.is_some() {
            requirements.push(PYTEST.to_owned());
        }
        kinds.push(Kind::Python { source, pytest_args, requirements });
    }
    if let Some(commands) = &file.commands {
        let run = (!commands.run.is_empty()).then(|| commands.run.iter().join("\n"));
        kinds.push(Kind::Commands { build: commands.build.iter().join("\n"), run });
    }
    Ok(kinds)
}
