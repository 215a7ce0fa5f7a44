//! Builds a Python package that has CUDA extensions, such as a PyTorch extension.

use super::{ProjectBuildSystem, ProjectTree};
use crate::artifact::Action;
use crate::build::Job;
use crate::cuda::Stage;
use crate::files;
use crate::record::BuildRecord;
use crate::toolkit::conda::CMAKE_TOOLS;
use anyhow::{Context, Result};
use async_trait::async_trait;
use regex::Regex;
use std::path::{Path, PathBuf};

/// These paths are relative to the cell's directory.
const SCRIPT: &str = ".matrix/build_package.py";
const SITE: &str = "site";
/// PyTorch builds for this architecture if the cell's architecture is `project`.
const DEFAULT_TORCH_ARCH: &str = "7.5+PTX";

pub struct Python<'a> {
    pub source: &'a Path,
    /// The arguments for `pytest`. None if the case has no tests to run.
    pub pytest_args: Option<&'a [String]>,
}

#[async_trait]
impl ProjectBuildSystem for Python<'_> {
    async fn tools(&self, _: &Job) -> Result<Vec<&'static str>> {
        Ok(if self.source.join("CMakeLists.txt").exists() { CMAKE_TOOLS.into() } else { Vec::new() })
    }

    fn variables(&self, job: &Job, root: &Path) -> Vec<(&'static str, String)> {
        let mut variables = vec![
            ("PYTHONPATH", files::path_string(&root.join(SITE))),
            ("PYTHONDONTWRITEBYTECODE", "1".into()),
            // Many packages leave their CUDA code out where they find no GPU, unless this is set.
            ("FORCE_CUDA", "1".into()),
        ];
        // Otherwise PyTorch asks the GPU, and fails without one.
        if job.arch.is_none() {
            variables.push(("TORCH_CUDA_ARCH_LIST", DEFAULT_TORCH_ARCH.into()));
        }
        variables
    }

    fn commands(&self, tree: &ProjectTree) -> Result<Vec<(Stage, Vec<String>)>> {
        files::write_atomically(&tree.dir.path.join(SCRIPT), include_str!("build_package.py"))?;
        Ok(vec![(
            Stage::Compile,
            vec![
                "python3".into(),
                tree.visible_path(SCRIPT),
                tree.source_argument(self.source)?,
                tree.visible_path(SITE),
            ],
        )])
    }

    /// PyTorch checks the toolkit, the host compiler and the architecture before it compiles anything.
    fn refusal(&self, output: &str) -> Option<String> {
        let refusal = Regex::new(
            r"(?s)The detected CUDA version \(.{0,80}?mismatches the version that was used to compile.{0,20}?PyTorch \([^)]*\)[^\n]*|Unknown CUDA arch \([^)]*\) or GPU not supported|The current installed version of \S+ \([^)]*\) is (?:greater|less) than the[^\n]*",
        );
        Some(crate::text::one_line(refusal.ok()?.find(output)?.as_str()))
    }

    async fn action(&self, tree: &ProjectTree, record: &mut BuildRecord) -> Result<Option<(Action, PathBuf)>> {
        if record.failure.is_some() {
            return Ok(None);
        }
        let Some(args) = self.pytest_args else {
            record.notes.push("it has no `test`, so nothing was run".into());
            return Ok(None);
        };
        let folder =
            tree.sources.path_in_cell(self.source).context("`python.source` is too far from the case's folder")?;
        Ok(Some((Action::Pytest(args.to_vec()), folder)))
    }
}
