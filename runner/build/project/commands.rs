//! Builds a project with the shell commands that its case gives.

use super::{ProjectBuildSystem, ProjectTree};
use crate::artifact::Action;
use crate::build::Job;
use crate::cuda::Stage;
use crate::record::BuildRecord;
use crate::toolkit::Command;
use crate::toolkit::conda::{CMAKE_TOOLS, MESON_TOOLS};
use anyhow::Result;
use async_trait::async_trait;
use std::path::{Path, PathBuf};

pub struct Commands<'a> {
    pub build: &'a str,
    pub run: Option<&'a str>,
}

#[async_trait]
impl ProjectBuildSystem for Commands<'_> {
    async fn tools(&self, job: &Job) -> Result<Vec<&'static str>> {
        if self.build.contains("cmake") {
            return Ok(CMAKE_TOOLS.into());
        }
        if self.build.contains("meson") {
            return Ok(MESON_TOOLS.into());
        }
        let lacks_make = self.build.contains("make")
            && !job.toolkit.run(Command::script("command -v make", Path::new("/"))).await?.succeeded();
        Ok(if lacks_make { vec!["make"] } else { Vec::new() })
    }

    fn commands(&self, _: &ProjectTree) -> Result<Vec<(Stage, Vec<String>)>> {
        Ok(vec![(Stage::Compile, ["/bin/sh", "-ec", self.build].map(String::from).into())])
    }

    async fn action(&self, tree: &ProjectTree, record: &mut BuildRecord) -> Result<Option<(Action, PathBuf)>> {
        if record.failure.is_some() || record.failed_calls().next().is_some() {
            return Ok(None);
        }
        if self.run.is_none() {
            record.notes.push("it has no `run` command, so nothing was run".into());
        }
        Ok(self.run.map(|script| (Action::Script(script.to_owned()), tree.case_folder.clone())))
    }
}
