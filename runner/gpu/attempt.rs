//! Running a cell once.

use super::verdict::{self, Observation};
use super::{Host, launch, sanitizer, watch};
use crate::build::{Action, BUILD_VARIABLE, Runnable};
use crate::cuda::Stage;
use crate::files;
use crate::plan::Library;
use crate::record::{Gpu, Journal, Outcome, Step, Stop, Test};
use crate::toolkit::{Command, End, Output, Place, Toolkit, host, is_driver_library, shell_line};
use anyhow::Result;
use itertools::Itertools;
use std::path::{Path, PathBuf};

/// From this CUDA version on, the driver keeps a log.
const DRIVER_LOGS_SINCE: crate::cuda::Version = crate::cuda::Version::new(12, 8);

const SANITIZER_SLOWDOWN: u32 = 10;

pub(super) struct Attempt<'a> {
    pub host: &'a Host,
    pub runnable: &'a Runnable,
    /// Absent for a bundle's cell.
    pub toolkit: Option<&'a Toolkit>,
    pub in_container: bool,
    /// With the driver as the program will see it.
    pub gpu: &'a Gpu,
    pub visible_devices: Option<String>,
    pub scratch: PathBuf,
    pub journal: Journal,
}

impl Attempt<'_> {
    pub async fn run(mut self) -> Journal {
        self.journal.stop = self.act().await.unwrap_or_else(|error| Some(Stop::broken(&error)));
        files::discard(&self.scratch);
        self.journal
    }

    async fn act(&mut self) -> Result<Option<Stop>> {
        let runnable = self.runnable;
        let built = |file: &str| files::text(&runnable.folder.join(file));
        match &runnable.action {
            Action::Program { file } => {
                let argv = [vec![built(file)], runnable.run.args.clone()].concat();
                let (stop, _) = self.observe(argv, &self.working_folder()?, false).await?;
                // The runtime drops the JIT's log, and an older driver logs nothing at all.
                let failed = Stop::at(Outcome::Failed, Stage::Load);
                let may_hide_jit_errors = stop.as_ref().map_or(self.gpu.cuda < DRIVER_LOGS_SINCE, |stop| {
                    (stop.outcome, stop.stage) == (failed.outcome, failed.stage)
                });
                if may_hide_jit_errors && let Some(errors) = self.jit_errors(&runnable.folder.join(file)).await? {
                    let after_command = self.journal.log.find('\n').map_or(0, |end| end + 1);
                    self.journal.log.insert_str(
                        after_command,
                        &format!("The driver's compiler, given this program's PTX:\n{errors}"),
                    );
                    return Ok(Some(failed));
                }
                Ok(stop)
            }
            Action::Kernel { file, launch } => {
                let description = self.scratch.join("launch.json");
                fs_err::write(&description, serde_json::to_vec(launch)?)?;
                let argv = vec![files::this_program()?, launch::COMMAND.into(), built(file), files::text(&description)];
                Ok(self.observe(argv, &runnable.folder, false).await?.0)
            }
            Action::Script(script) => {
                let argv = ["/bin/sh", "-ec", script].map(String::from).into();
                Ok(self.observe(argv, &runnable.folder, false).await?.0)
            }
            Action::CTest { ctest, tests } => {
                let mut stops = Vec::new();
                // One at a time, so that each has its own driver log. CTest adds the fixtures that it needs.
                for (index, test) in tests.iter().enumerate() {
                    let argv =
                        [&files::text(ctest), "--verbose", "--no-tests=ignore", "-I", &format!("{0},{0}", index + 1)]
                            .map(String::from);
                    let argv = [argv.into(), runnable.run.args.clone()].concat();
                    let (stop, output) = self.observe(argv, &runnable.folder, test.will_fail).await?;
                    let was_skipped = !output
                        .stdout
                        .lines()
                        .any(|line| line.contains(&format!("#{}: ", index + 1)) && line.contains("   Passed "));
                    let outcome = stop
                        .as_ref()
                        .map_or(if was_skipped { Outcome::Built } else { Outcome::Passed }, |stop| stop.outcome);
                    let (stage, error) = stop.clone().map_or((None, None), |stop| (stop.stage, stop.reason));
                    self.journal.tests.push(Test {
                        name: test.name.clone(),
                        outcome,
                        stage,
                        seconds: output.seconds,
                        error,
                    });
                    stops.extend(stop);
                }
                let none_ran = self.journal.tests.iter().all(|test| test.outcome == Outcome::Built);
                stops.extend(none_ran.then(|| Stop::because(Outcome::Built, "every test was skipped")));
                Ok(stops
                    .into_iter()
                    .min_by_key(|stop| (stop.outcome != Outcome::Error, stop.outcome != Outcome::Failed)))
            }
        }
    }

    async fn sanitize(&mut self, argv: &[String], folder: &Path) -> Result<Option<Stop>> {
        for &tool in &self.host.sanitize {
            let Some(program) = sanitizer::find(self.toolkit, self.in_container) else {
                return Ok(Some(Stop::because(
                    Outcome::Unavailable,
                    "neither the toolkit nor this machine has compute-sanitizer",
                )));
            };
            let argv = [&sanitizer::command(&program, tool), argv].concat();
            let output = self.start(&argv, folder, Vec::new(), self.runnable.run.timeout * SANITIZER_SLOWDOWN).await?;
            self.record(Stage::Run, &argv, &output);
            if let Some(stop) = sanitizer::judge(tool, &output) {
                return Ok(Some(stop));
            }
        }
        Ok(None)
    }

    /// Without the paths that last for this run alone.
    fn scrub(&self, text: &str) -> String {
        let text = text
            .replace(&files::text(&self.scratch), BUILD_VARIABLE)
            .replace(&files::text(&self.runnable.folder), BUILD_VARIABLE);
        files::this_program().map_or(text.clone(), |this| text.replace(&this, "matrix"))
    }

    fn record(&mut self, stage: Stage, argv: &[String], output: &Output) {
        let step = Step::new(stage, self.scrub(&shell_line(argv)), output.end.code(), output.seconds);
        self.journal.record(step, &self.scrub(&output.text()));
    }

    fn working_folder(&self) -> Result<PathBuf> {
        if self.runnable.runs_in_place {
            return Ok(self.runnable.sources.clone());
        }
        let folder = self.scratch.join("run");
        super::working_folder::lay_out(&self.runnable.sources, &folder)?;
        Ok(folder)
    }

    /// The toolkit's folders, where the program runs in the same file system as the toolkit.
    fn toolkit_folders(&self) -> &[PathBuf] {
        let is_at_home = |toolkit: &&Toolkit| self.in_container || matches!(toolkit.place, Place::Host);
        self.toolkit.filter(is_at_home).map_or(&[], |toolkit| &toolkit.runtime_folders)
    }

    async fn start(
        &self,
        argv: &[String],
        folder: &Path,
        more: Vec<(&str, String)>,
        timeout: std::time::Duration,
    ) -> Result<Output> {
        let runnable = self.runnable;
        let own = (!runnable.libraries.is_empty())
            .then(|| self.host.workspace.library_folder(&runnable.libraries))
            .transpose()?;
        let driver = (!self.in_container).then(|| self.host.driver_folder.clone());
        let search = own.iter().chain(&driver).chain(&runnable.library_folders).map(|folder| files::text(folder));
        // A conda prefix's lib folder has much besides CUDA, which other tools of a script must not load.
        let toolkit = self
            .toolkit_folders()
            .iter()
            .take(1)
            .filter(|folder| !folder.starts_with("/usr/lib"))
            .map(|folder| files::text(folder));
        let from_image =
            self.toolkit.filter(|_| self.in_container).and_then(|toolkit| toolkit.variable("LD_LIBRARY_PATH"));
        let search = search
            .chain(toolkit)
            .chain(from_image.map(String::from))
            .chain(runnable.run.env.get("LD_LIBRARY_PATH").cloned());

        let has_toolkit = !self.toolkit_folders().is_empty();
        let from_build = runnable.env.iter().filter(|(_, value)| has_toolkit || !value.contains('/')).cloned();
        let mut command =
            Command::new(argv, folder).with_env(from_build).with_env(runnable.run.env.clone()).with_env(more);
        command = command.with_env([("LD_LIBRARY_PATH", search.collect_vec().join(":"))]);
        let order = std::env::var("CUDA_DEVICE_ORDER").ok().map(|order| ("CUDA_DEVICE_ORDER", order));
        let devices =
            self.visible_devices.clone().map(|devices| ("CUDA_VISIBLE_DEVICES", devices)).into_iter().chain(order);
        // What the case sets wins.
        command.env.splice(..0, devices.map(|(name, value)| (name.to_owned(), value)));
        command.timeout = timeout;
        match self.toolkit.filter(|_| self.in_container) {
            Some(toolkit) => toolkit.run(command).await,
            None => {
                command.env.splice(..0, self.host.workspace.env());
                host::run(&command).await
            }
        }
    }

    async fn observe(&mut self, argv: Vec<String>, folder: &Path, will_fail: bool) -> Result<(Option<Stop>, Output)> {
        let (log_file, report) = (self.scratch.join("driver.log"), self.scratch.join("watch"));
        fs_err::write(&log_file, "")?;
        let mut env = self.host.watcher.watch(&report)?;
        env.push(("CUDA_LOG_FILE", files::text(&log_file)));
        let output = self.start(&argv, folder, env, self.runnable.run.timeout).await?;
        let sighting = watch::read(&report)?;
        let mut driver_log = Vec::new();
        std::io::Read::read_to_end(
            &mut std::io::Read::take(fs_err::File::open(&log_file)?, 16 << 20),
            &mut driver_log,
        )?;
        let driver_log = String::from_utf8_lossy(&driver_log).into_owned()
            + &verdict::as_logged(sighting.unchecked).unwrap_or_default();

        let is_kernel = matches!(self.runnable.action, Action::Kernel { .. });
        let status = launch::STATUSES.iter().find(|(_, status)| is_kernel && output.end == End::Exit(*status));
        let reported_stage = status.map(|(stage, _)| *stage);
        let seen = Observation {
            runnable: self.runnable,
            gpu: self.gpu,
            output: &output,
            driver_log: &driver_log,
            sighting: &sighting,
            reported_stage,
            will_fail,
        };
        let mut stop = seen.stop();
        self.journal.notes.extend(seen.noise().filter(|_| stop.is_none() && !will_fail));
        if is_kernel && output.end == End::Exit(1) {
            stop = Some(Stop::because(Outcome::Error, format!("the GPU could not be used: {}", output.stderr.trim())));
        }
        stop = self.lacks(&output, &sighting.libraries).map(|why| Stop::because(Outcome::Unavailable, why)).or(stop);

        if let Some(Stop { reason: Some(reason), .. }) = &mut stop {
            *reason = self.scrub(reason);
        }
        self.record(stop.as_ref().and_then(|stop| stop.stage).unwrap_or(Stage::Run), &argv, &output);
        if !driver_log.is_empty() {
            self.journal.print(&format!("The driver's log:\n{driver_log}"));
        }
        if let Some(reason) =
            stop.as_ref().and_then(|stop| stop.reason.as_ref()).filter(|reason| !self.journal.log.contains(*reason))
        {
            self.journal.print(&format!("matrix: error: {reason}"));
        }
        self.journal.kernels = self.journal.kernels.into_iter().chain(sighting.launched).reduce(|a, b| a + b);
        self.journal.stdout += &output.stdout;
        if stop.is_none() && !will_fail {
            stop = self.sanitize(&argv, folder).await?;
        }
        Ok((stop, output))
    }

    /// Why this machine could not give the cell what its toolkit would have.
    fn lacks(&self, output: &Output, loaded: &[PathBuf]) -> Option<String> {
        let runnable = self.runnable;
        let is_foreign = |path: &&PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_cuda =
                name.strip_prefix("lib").is_some_and(|name| name.starts_with("cudart") || Library::of(name).is_some());
            let own_folders = self.toolkit_folders().iter().chain([&runnable.folder, &runnable.sources]);
            let is_own =
                runnable.libraries.contains_key(&*name) || own_folders.clone().any(|folder| path.starts_with(folder));
            is_cuda && !is_driver_library(&name) && !is_own && !self.in_container
        };
        if let Some(path) = loaded.iter().find(is_foreign) {
            return Some(format!(
                "the program opened {}, which is not its toolkit's; name the library in `libs`",
                path.display()
            ));
        }
        let is_project_away =
            matches!(runnable.action, Action::Script(_) | Action::CTest { .. }) && self.toolkit_folders().is_empty();
        let text = output.text();
        let missed_tool = |line: &&str| {
            let is_missing = [": not found", ": No such file or directory", "Could not find executable"]
                .iter()
                .any(|sign| line.contains(sign));
            is_missing
                && ["nvcc:", "make:", "g++:", "/cmake", "cmake:", "ctest:"].iter().any(|tool| {
                    line.contains(&format!("{tool} not found"))
                        || line.contains(&format!("{tool} No such"))
                        || line.ends_with(tool)
                })
        };
        let line = text.lines().find(missed_tool).filter(|_| is_project_away && !output.succeeded())?;
        Some(format!("its `run` needs a build tool that the GPU's host lacks; build everything in `build`: {line}"))
    }

    /// What the driver's compiler says against the program's own PTX.
    async fn jit_errors(&self, program: &Path) -> Result<Option<String>> {
        let bytes = crate::binary::map(program)?;
        let needs_jit = |fatbin: &crate::binary::fatbin::Fatbin| {
            let module = fatbin.module();
            matches!(module.fit(self.gpu.capability), crate::cuda::load::Fit::Jit(_))
                && self.runnable.modules.contains(&module)
                && fatbin.has_kernels()
        };
        let own = crate::binary::fatbins(&bytes)?
            .into_iter()
            .filter(needs_jit)
            .take(self.runnable.modules.len())
            .map(|fatbin| fatbin.bytes.to_vec());
        for fatbin in own.filter(|_| !self.in_container).collect_vec() {
            let file = self.scratch.join("module.fatbin");
            fs_err::write(&file, fatbin)?;
            let output = self
                .start(
                    &[files::this_program()?, launch::COMMAND.into(), files::text(&file)],
                    &self.scratch,
                    Vec::new(),
                    self.runnable.run.timeout,
                )
                .await?;
            // Relocatable code loads only with the rest of its program.
            if output.stderr.contains("CUDA_ERROR_INVALID_PTX") && !output.stderr.contains("Unresolved extern") {
                return Ok(Some(output.stderr));
            }
        }
        Ok(None)
    }
}
