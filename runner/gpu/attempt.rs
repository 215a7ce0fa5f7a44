//! Running a cell once.

use super::verdict::{self, Observation};
use super::{Host, launch, sanitizer, watch};
use crate::build::{Action, BUILD_VARIABLE, Runnable};
use crate::cuda::Stage;
use crate::files;

use crate::record::{Gpu, Journal, Outcome, Step, Stop};
use crate::toolkit::{End, Output, Toolkit, shell_line};
use anyhow::Result;

use std::path::{Path, PathBuf};
use std::time::Duration;

const SANITIZER_SLOWDOWN: u32 = 10;

pub(super) struct Attempt<'a> {
    pub host: &'a Host,
    pub runnable: &'a Runnable,
    /// Absent for a bundle's cell.
    pub toolkit: Option<&'a Toolkit>,
    pub in_container: bool,
    /// With the driver as the program will see it.
    pub gpu: &'a Gpu,
    pub visible_devices: String,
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
        let (runnable, timeout) = (self.runnable, self.runnable.run.timeout);
        let built = |file: &str| files::text(&runnable.folder.join(file));
        match &runnable.action {
            Action::Program { file } => {
                let argv = [vec![built(file)], runnable.run.args.clone()].concat();
                let (stop, _) = self.observe(argv, &self.working_folder()?, timeout, false).await?;
                self.with_jit_errors(stop, &runnable.folder.join(file)).await
            }
            Action::Kernel { file, launch } => {
                let description = self.scratch.join("launch.json");
                fs_err::write(&description, serde_json::to_vec(launch)?)?;
                let argv = vec![files::this_program()?, launch::COMMAND.into(), built(file), files::text(&description)];
                Ok(self.observe(argv, &runnable.folder, timeout, false).await?.0)
            }
            Action::Script(script) => {
                let argv = ["/bin/sh", "-ec", script].map(String::from).into();
                Ok(self.observe(argv, &runnable.folder, timeout, false).await?.0)
            }
            Action::CTest { ctest, calls } => self.run_tests(ctest, calls).await,
        }
    }

    async fn sanitize(&mut self, argv: &[String], folder: &Path, timeout: Duration) -> Result<Option<Stop>> {
        for &tool in &self.host.sanitize {
            let Some(program) = sanitizer::find(self.toolkit, self.in_container) else {
                return Ok(Some(Stop::because(
                    Outcome::Unavailable,
                    "neither the toolkit nor this machine has compute-sanitizer",
                )));
            };
            let argv = [&sanitizer::command(&program, tool), argv].concat();
            let output = self.start(&argv, folder, Vec::new(), timeout * SANITIZER_SLOWDOWN).await?;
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

    pub(super) async fn observe(
        &mut self,
        argv: Vec<String>,
        folder: &Path,
        timeout: Duration,
        will_fail: bool,
    ) -> Result<(Option<Stop>, Output)> {
        let (log_file, report) = (self.scratch.join("driver.log"), self.scratch.join("watch"));
        fs_err::write(&log_file, "")?;
        let mut env = self.host.watcher.watch(&report)?;
        env.push(("CUDA_LOG_FILE", files::text(&log_file)));
        let output = self.start(&argv, folder, env, timeout).await?;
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
        // SIGILL is how the launcher ends on an error code that is newer than its bindings.
        if is_kernel && reported_stage.is_none() && matches!(output.end, End::Exit(1..) | End::Signal(4)) {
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
            stop = self.sanitize(&argv, folder, timeout).await?;
        }
        Ok((stop, output))
    }
}
