//! Projects with a build of their own: CMake, or any commands.

mod audit;
mod cmake;
mod ctest;
mod home;
mod launcher;
pub mod tree;

use super::nvcc::Done;
use super::{Action, Bench, Builder, Job, Runnable, faults, went_its_own_way};
use crate::config::Kind;
use crate::cuda::{Link, Stage};
use crate::files;
use crate::record::{Journal, Outcome, Stop, Test};
use crate::toolkit::{Command, conda::CMAKE_TOOLS};
use anyhow::Result;
use itertools::Itertools;
use std::path::{Path, PathBuf};

impl Builder {
    /// The build tools that the toolkit's environment must be given.
    async fn tools(&self, job: &Job) -> Result<Vec<PathBuf>> {
        let has_make =
            async || anyhow::Ok(job.toolkit.run(Command::script("command -v make", Path::new("/"))).await?.succeeded());
        match &job.cell.case.kind {
            Kind::CMake { .. } => self.provisioner.tools(&job.toolkit, &CMAKE_TOOLS).await,
            Kind::Commands { build, .. } if build.contains("cmake") => {
                self.provisioner.tools(&job.toolkit, &CMAKE_TOOLS).await
            }
            Kind::Commands { build, .. } if build.contains("make") && !has_make().await? => {
                self.provisioner.tools(&job.toolkit, &["make"]).await
            }
            _ => Ok(Vec::new()),
        }
    }

    pub(super) async fn prepare_project(&self, job: &Job, with_cache: bool) -> Result<Bench> {
        let mut bench = Bench { folder: job.cell.case.folder.clone(), env: Vec::new(), commands: Vec::new() };
        if job.toolkit.probe().is_err() {
            return Ok(bench);
        }
        let tools = self.tools(job).await?;
        let launcher = with_cache.then(|| launcher::install(job)).transpose()?;
        bench.env = home::lay_out(job, launcher.as_deref(), &tools)?;
        // CMake 4 would refuse projects that older ones build.
        bench.env.push(("CMAKE_POLICY_VERSION_MINIMUM".into(), "3.5".into()));
        match &job.cell.case.kind {
            Kind::CMake { source, options } => {
                // CMake finds the toolkit from the real nvcc, and these would lead it to the wrapper.
                bench.env.retain(|(name, _)| !["CUDA_HOME", "CUDA_PATH"].contains(&name.as_str()));
                let build =
                    ["cmake", "--build", &files::text(&cmake::tree(job)), "--parallel", &self.jobs.min(4).to_string()];
                bench
                    .commands
                    .push((Stage::Configure, cmake::configure(job, source, options, &tools[1], launcher.as_deref())?));
                bench.commands.push((Stage::Compile, build.map(String::from).into()));
            }
            Kind::Commands { build, .. } => {
                let reached = job.survey.folders.iter().cloned().collect_vec();
                bench.folder = tree::copy(&job.cell.case.folder, &reached, &job.folder.join("project"))?;
                bench.commands.push((Stage::Compile, ["/bin/sh", "-ec", build].map(String::from).into()));
            }
            Kind::Program { .. } | Kind::Kernel { .. } => {}
        }
        Ok(bench)
    }

    pub(super) async fn build_project(&self, job: &Job, journal: &mut Journal) -> Result<Option<Runnable>> {
        let tools = match self.tools(job).await {
            Ok(tools) => tools,
            Err(error) => {
                journal.stop = Some(Stop::because(Outcome::Error, format!("can't get the build tools: {error:#}")));
                return Ok(None);
            }
        };
        let slot = self.slots.acquire().await?;
        let bench = self.prepare_project(job, self.cache.is_some()).await?;
        let serving = async {
            match &self.cache {
                Some(cache) => launcher::serve(cache, job).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            served = serving => served?,
            built = run_commands(job, &bench, journal) => built?,
        }
        drop(slot);
        if journal.stop.is_some() {
            return Ok(None);
        }
        journal.is_linked = true;
        // From here on no one answers the launcher, and `make check` may still compile.
        if self.cache.is_some() {
            files::write_script(&job.folder.join("launcher/launch"), "#!/bin/sh\nexec \"$@\"\n")?;
        }

        let is_cmake = matches!(job.cell.case.kind, Kind::CMake { .. });
        let tree = if is_cmake { cmake::tree(job) } else { bench.folder.clone() };
        let audit = audit::audit(job, &tree)?;
        if let Some(fault) = audit.disobedience {
            went_its_own_way(journal, if is_cmake { Stage::Configure } else { Stage::Compile }, fault);
            return Ok(None);
        }
        journal.notes.extend(audit.notes);
        journal.predicted = (!audit.modules.is_empty())
            .then(|| crate::cuda::forecast::Prediction::of(&audit.modules, job.toolkit.version));
        let libraries = job.libraries_of(&audit.linked, journal).await?;
        let has_shared_runtime = libraries.keys().any(|name| name.starts_with("libcudart.so"));
        if let Some(link) =
            job.cell.link.filter(|link| has_shared_runtime != (*link == Link::Shared) && !audit.linked.is_empty())
        {
            let other = if link == Link::Shared { Link::Static } else { Link::Shared };
            journal.notes.push(format!(
                "the project links the {other} CUDA runtime whatever it is told, so `{link}` was not tested"
            ));
        }
        if audit.modules.is_empty() {
            journal.notes.push("the build left no kernels, so its architecture could not be checked".into());
        }
        let action = match &job.cell.case.kind {
            Kind::Commands { run, .. } => run.clone().map(Action::Script),
            _ => {
                let ctest = tools[0].with_file_name("ctest");
                let calls = ctest::list(job, &ctest, &tree).await?;
                let not_run = |name: &String| Test {
                    name: name.clone(),
                    outcome: Outcome::Built,
                    stage: None,
                    seconds: 0.0,
                    error: None,
                };
                journal.tests = calls.iter().flat_map(|call| &call.tests).map(not_run).collect();
                (!calls.is_empty()).then_some(Action::CTest { ctest, calls })
            }
        };
        let Some(action) = action else {
            journal.notes.push(format!(
                "it has no {}, so nothing was run",
                if is_cmake { "CTest tests" } else { "`run` command" }
            ));
            return Ok(None);
        };
        let own_libraries = audit
            .linked
            .iter()
            .filter(|path| path.file_name().is_some_and(|name| name.to_string_lossy().contains(".so")));
        let library_folders = own_libraries.filter_map(|path| path.parent()).unique().map(Path::to_owned).collect();
        let mut runnable = job.runnable(action);
        if is_cmake {
            runnable.run.args = ctest::without_filters(&runnable.run.args);
        }
        Ok(Some(Runnable {
            folder: tree,
            modules: audit.modules,
            libraries,
            library_folders,
            env: bench.env,
            ..runnable
        }))
    }
}

async fn run_commands(job: &Job, bench: &Bench, journal: &mut Journal) -> Result<()> {
    for (planned, argv) in &bench.commands {
        let output = job.toolkit.run(Command::new(argv, &bench.folder).with_env(bench.env.clone())).await?;
        let log = output.text();
        let stage = if *planned == Stage::Configure || output.succeeded() { *planned } else { faults::stage_in(&log) };
        if !job.record(journal, stage, argv, Done { end: output.end, log, seconds: output.seconds, cached: false }) {
            break;
        }
        if let Some(other) = (stage == Stage::Configure).then(|| cmake::other_toolkit(job)).flatten() {
            went_its_own_way(journal, stage, format!("the project used another nvcc: it chose {other}"));
            break;
        }
    }
    Ok(())
}
