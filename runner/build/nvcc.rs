//! One nvcc command: through the cache where that is safe, and otherwise as it is.

use super::cache::link_or_copy;
use super::{Builder, Job};
use crate::files;
use crate::toolkit::{Command, End, HostCompiler, Toolkit};
use anyhow::Result;
use std::path::{Path, PathBuf};
use tokio::sync::Semaphore;

pub struct Invocation<'a> {
    pub toolkit: &'a Toolkit,
    pub compiler: &'a HostCompiler,
    pub folder: &'a Path,
    /// nvcc and the arguments before the objects, then the objects, then the rest.
    pub before: Vec<String>,
    pub objects: Vec<PathBuf>,
    pub after: Vec<String>,
    pub output: PathBuf,
    /// None inside a project's own build, which holds a slot already.
    pub slots: Option<&'a Semaphore>,
    /// Tells apart files of one name and content in different folders of one project.
    pub place_in_project: String,
}

#[derive(Clone, Debug)]
pub struct Done {
    pub end: End,
    pub log: String,
    pub seconds: f64,
    pub cached: bool,
}

impl Invocation<'_> {
    pub fn argv(&self) -> Vec<String> {
        let objects = self.objects.iter().map(|path| files::text(path)).collect();
        [self.before.clone(), objects, self.after.clone(), vec!["-o".into(), files::text(&self.output)]].concat()
    }
}

impl Job {
    /// nvcc with its host compiler.
    pub fn nvcc(&self) -> Result<Vec<String>> {
        let ccbin = self.compiler.path.iter().flat_map(|path| ["-ccbin".to_owned(), path.clone()]);
        Ok(std::iter::once(self.toolkit.probe()?.nvcc.clone()).chain(ccbin).collect())
    }
}

impl Builder {
    pub(super) fn invocation<'a>(&'a self, job: &'a Job, before: Vec<String>, output: &str) -> Result<Invocation<'a>> {
        Ok(Invocation {
            toolkit: &job.toolkit,
            compiler: &job.compiler,
            folder: &job.cell.case.folder,
            before: [job.nvcc()?, before].concat(),
            objects: Vec::new(),
            after: Vec::new(),
            output: job.folder.join(output),
            slots: Some(&self.slots),
            place_in_project: String::new(),
        })
    }

    async fn invoke_alone(&self, invocation: &Invocation<'_>) -> Result<Done> {
        if let Some(cache) = &self.cache {
            match cache.invoke(invocation).await {
                Ok((done, _)) => return Ok(done),
                Err(why) => super::trace(|| format!("plain nvcc for {}: {why:#}", invocation.output.display())),
            }
        }
        let _slot = self.slots.acquire().await?;
        let output = invocation.toolkit.run(Command::new(invocation.argv(), invocation.folder)).await?;
        Ok(Done { end: output.end, log: output.text(), seconds: output.seconds, cached: false })
    }

    /// Link modes compile alike, so a compilation is done once and its object is handed to each.
    pub(super) async fn invoke(&self, invocation: &Invocation<'_>) -> Result<Done> {
        if !invocation.objects.is_empty() {
            return self.invoke_alone(invocation).await;
        }
        let key = files::digest(&(&invocation.toolkit.spec.name, invocation.folder, &invocation.before));
        let compile = async {
            let done = self.invoke_alone(invocation).await?;
            let kept = self.objects.join(&key);
            if invocation.output.exists() {
                link_or_copy(&invocation.output, &kept)?;
            }
            Ok((done, kept))
        };
        let (done, kept) = self.compiled.get(&key, compile).await?;
        if kept.exists() && !invocation.output.exists() {
            link_or_copy(&kept, &invocation.output)?;
        }
        Ok(done)
    }
}
