//! The build files in a folder, and how each is built when nothing says otherwise.

use crate::files::read_lossy;
use anyhow::{Context, Result};
use itertools::Itertools;
use regex::Regex;
use serde::Deserialize;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BuildTool {
    Python,
    CMake,
    Meson,
    Make,
    Cargo,
    /// A build system that a case can use only through `commands`.
    Other,
}

/// The known build files, in order of preference.
const FILE_NAMES: [(&str, BuildTool); 15] = [
    ("CMakeLists.txt", BuildTool::CMake),
    ("meson.build", BuildTool::Meson),
    ("setup.py", BuildTool::Python),
    ("pyproject.toml", BuildTool::Python),
    ("GNUmakefile", BuildTool::Make),
    ("makefile", BuildTool::Make),
    ("Makefile", BuildTool::Make),
    ("Cargo.toml", BuildTool::Cargo),
    ("MODULE.bazel", BuildTool::Other),
    ("WORKSPACE", BuildTool::Other),
    ("SConstruct", BuildTool::Other),
    ("configure", BuildTool::Other),
    ("configure.ac", BuildTool::Other),
    ("xmake.lua", BuildTool::Other),
    ("premake5.lua", BuildTool::Other),
];
/// A pattern for the variables that Makefiles use for the toolkit's folder.
const HOME_VARIABLES: &str = "CUDA_?(?:HOME|PATH|DIR|ROOT|INSTALL_PATH)";

/// A file that defines a project's build, such as CMakeLists.txt.
#[derive(Clone, Debug)]
pub struct BuildFile {
    pub tool: BuildTool,
    pub path: PathBuf,
}

pub fn regex_matches(pattern: &str, text: &str) -> bool {
    Regex::new(pattern).expect("the patterns are constant").is_match(text)
}

impl BuildFile {
    /// The build files in a folder, best first. The best is one that mentions CUDA and that `matrix` can build.
    pub fn all_in(folder: &Path) -> Vec<Self> {
        let present = FILE_NAMES.iter().map(|&(name, tool)| Self { tool, path: folder.join(name) });
        let standalone = present.filter(|file| file.path.is_file() && file.is_standalone());
        standalone
            .sorted_by_cached_key(|file| {
                (file.tool == BuildTool::Other, !file.is_python_extension(), !file.mentions_cuda())
            })
            .collect()
    }

    fn read_sibling(&self, name: &str) -> String {
        read_lossy(&self.path.with_file_name(name))
    }

    /// False for a file that is only part of a parent folder's build, or that defines no build.
    fn is_standalone(&self) -> bool {
        let text = read_lossy(&self.path);
        match self.tool {
            BuildTool::CMake | BuildTool::Meson => regex_matches(r"(?mi)^\s*project\s*\(", &text),
            BuildTool::Python => self.path.ends_with("setup.py") || text.contains("[build-system]"),
            _ => true,
        }
    }

    /// Whether its CUDA code can only be built as a Python extension.
    fn is_python_extension(&self) -> bool {
        let cmake_needs_python =
            || regex_matches(r"SKBUILD|find_package\s*\(\s*Torch", &self.read_sibling("CMakeLists.txt"));
        self.tool == BuildTool::Python
            && (regex_matches("CUDAExtension|scikit.build|skbuild|mesonpy", &read_lossy(&self.path))
                || cmake_needs_python())
    }

    pub fn mentions_cuda(&self) -> bool {
        let text = if self.tool == BuildTool::Cargo { self.read_sibling("build.rs") } else { read_lossy(&self.path) };
        regex_matches(r"(?i)cuda|nvcc|\.cu\b", &text) || self.is_python_extension()
    }

    /// The commands that build it and run its tests, for a Makefile or a Cargo crate.
    pub fn commands(&self) -> (String, Option<String>) {
        if self.tool == BuildTool::Cargo {
            return ("cargo test --no-run".into(), Some("cargo test --offline".into()));
        }
        let text = read_lossy(&self.path);
        let assignment =
            |pattern: &str| Regex::new(&format!(r"(?m)^ *(?:export +)?{pattern}")).expect("the patterns are constant");
        // A variable on make's command line overrides the Makefile's. That is needed only where the Makefile has a
        // fixed path.
        let homes = assignment(&format!(
            r"(?:({HOME_VARIABLES})\s*[:?]?=\s*/|(\w+)\s*[:?]?=\s*/(?:usr/local|opt)/cuda[-.\d]*/?\s*$)"
        ));
        let homes = homes
            .captures_iter(&text)
            .filter_map(|found| Some(format!(" {}=\"$CUDA_HOME\"", found.get(1).or(found.get(2))?.as_str())));
        let nvcc = assignment(r#"NVCC\s*:?=\s*/\S*nvcc([^\n#$"`\\]*)$"#)
            .captures(&text)
            .map(|found| format!(" NVCC=\"$NVCC{}\"", found[1].trim_end()));
        let make = format!("make{}", homes.chain(nvcc).chain(cuda_switches(&text)).unique().join(""));
        let target = ["check", "test", "tests", "run"]
            .into_iter()
            .find(|target| regex_matches(&format!(r"(?m)^{target}\s*:"), &text));
        // A target called `test` may be a program, and then making it runs nothing.
        let is_program = |target: &&str| {
            regex_matches(&format!(r"(?m)^{target}\s*:.*\n(\t.*\n)*\t.*-o *(\$@|{target})(\s|$)"), &text)
        };
        match target.filter(is_program) {
            Some(program) => (format!("{make} && {make} {program}"), Some(format!("./{program}"))),
            None => (make.clone(), target.map(|target| format!("{make} {target}"))),
        }
    }
}

/// The arguments that turn a Makefile's CUDA code on, such as ` USE_CUDA=1`.
fn cuda_switches(makefile: &str) -> Vec<String> {
    const NAME: &str = "(?i:(?:build_|use_|with_|enable_)?(?:cuda|gpu))";
    let test = Regex::new(&format!(
        r#"(?m)^ *(?:ifdef +({NAME}) *$|ifeq *\("?\$[({{]({NAME})[)}}]"?, *"?((?i:1|yes|true|on))"?\))"#
    ))
    .expect("the pattern is constant");
    let switch = |found: regex::Captures| match found.get(1) {
        Some(name) => format!(" {}=1", name.as_str()),
        None => format!(" {}={}", &found[2], &found[3]),
    };
    test.captures_iter(makefile).map(switch).collect()
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct PyProject {
    build_system: Option<PyBuildSystem>,
    project: PyMetadata,
}

#[derive(Deserialize)]
struct PyBuildSystem {
    requires: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PyMetadata {
    dependencies: Vec<String>,
}

/// What pyproject.toml says that a package needs to be built and imported.
pub fn python_requirements(folder: &Path) -> Result<Vec<String>> {
    let file = folder.join("pyproject.toml");
    let pyproject: PyProject = toml::from_str(read_lossy(&file).trim_start_matches('\u{feff}'))
        .with_context(|| format!("can't read {}", file.display()))?;
    let for_build = pyproject.build_system.map_or(vec!["setuptools".to_owned()], |system| system.requires);
    Ok(for_build.into_iter().chain(pyproject.project.dependencies).collect())
}

/// Whether a Python package has tests that pytest would find.
pub fn has_python_tests(folder: &Path) -> bool {
    let is_test = |name: &str| (name.starts_with("test_") && name.ends_with(".py")) || name.ends_with("_test.py");
    ignore::Walk::new(folder).flatten().any(|entry| is_test(&entry.file_name().to_string_lossy()))
}
