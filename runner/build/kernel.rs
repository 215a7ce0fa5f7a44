//! A kernel: device code alone, compiled by nvcc or NVRTC.

use super::nvcc::{Done, Invocation};
use super::{Action, Builder, Job, Runnable, nvrtc};
use crate::config::kernel::Launch;
use crate::cuda::{Code, Stage};
use crate::files;
use crate::record::{Journal, Outcome, Stop};
use crate::toolkit::{Command, End, host};
use anyhow::Result;

impl Job {
    fn kernel_form(&self) -> &'static str {
        match self.arch.targets() {
            [only] if only.code == Code::Ptx => "ptx",
            [_] => "cubin",
            _ => "fatbin",
        }
    }

    fn kernel_file(&self) -> String {
        format!("kernel.{}", self.kernel_form())
    }
}

impl Builder {
    pub(super) fn kernel_step<'a>(&'a self, job: &'a Job, source: &str) -> Result<Invocation<'a>> {
        let args =
            [job.arch.gencode(), job.options.flags.clone(), vec![format!("-{}", job.kernel_form()), source.to_owned()]];
        self.invocation(job, args.concat(), &job.kernel_file())
    }

    pub(super) async fn build_kernel(
        &self,
        job: &Job,
        source: &str,
        launch: &Launch,
        journal: &mut Journal,
    ) -> Result<Option<Runnable>> {
        let compiled = if job.cell.uses_nvrtc() {
            self.compile_with_nvrtc(job, source, journal).await?
        } else {
            let step = self.kernel_step(job, source)?;
            job.record(journal, Stage::Compile, &step.argv(), self.invoke(&step).await?)
        };
        if !compiled {
            return Ok(None);
        }
        let modules = self.examine(job, &[job.folder.join(job.kernel_file())], false, journal).await?;
        Ok(Some(Runnable {
            modules,
            ..job.runnable(Action::Kernel { file: job.kernel_file(), launch: launch.clone() })
        }))
    }

    async fn compile_with_nvrtc(&self, job: &Job, source: &str, journal: &mut Journal) -> Result<bool> {
        let unsupported = Stop::at(Outcome::Unsupported, Stage::Compile);
        let libraries = job.toolkit.nvrtc().await?;
        let Some(library) = libraries.keys().find(|name| name.starts_with("libnvrtc.so")) else {
            journal.stop = Some(Stop::because(Outcome::Unavailable, "this toolkit has no NVRTC"));
            return Ok(false);
        };
        let [target] = job.arch.targets() else {
            journal.stop =
                Some(unsupported.saying("NVRTC compiles for one architecture at a time, and makes no fat binary"));
            return Ok(false);
        };
        let folder = job.toolkit.workspace.library_folder(&libraries)?;
        let headers =
            job.toolkit.probe().ok().map(|probe| &probe.include_folder).filter(|folder| job.toolkit.shares(folder));
        // -O is about host code, and NVRTC refuses it.
        let flags = job.options.flags.iter().filter(|flag| !flag.starts_with("-O")).cloned();
        let options = [format!("--gpu-architecture={target}"), "-I.".into()].into_iter().chain(
            headers.iter().flat_map(|folder| ["", "/cccl"].map(|inner| format!("-I{}{inner}", folder.display()))),
        );
        let args =
            [nvrtc::COMMAND, library, source, &files::text(&job.folder.join(job.kernel_file()))].map(String::from);
        let args: Vec<String> = args.into_iter().chain(options).chain(flags).collect();

        let this = files::this_program()?;
        let command =
            Command::new([this].iter().chain(&args), &job.cell.case.folder).with_env(job.toolkit.workspace.env());
        let _slot = self.slots.acquire().await?;
        let output = host::run(&command.with_env([("LD_LIBRARY_PATH", files::text(&folder))])).await?;
        let done = Done { end: output.end, log: output.text(), seconds: output.seconds, cached: false };
        let compiled = job.record(journal, Stage::Compile, &[vec!["matrix".into()], args].concat(), done);
        match output.end {
            End::Exit(nvrtc::REFUSED) => journal.stop = Some(unsupported),
            End::Exit(nvrtc::BROKEN) => journal.stop = Some(Stop::because(Outcome::Error, output.stderr.trim())),
            _ if headers.is_none()
                && ["\"cuda", "\"mma.h", "\"cooperative_groups"]
                    .iter()
                    .any(|name| output.stderr.contains(&format!("open source file {name}"))) =>
            {
                journal.stop = Some(Stop::because(
                    Outcome::Unavailable,
                    "NVRTC has this toolkit's headers only with conda's nvcc or a local install",
                ));
            }
            _ => {}
        }
        Ok(compiled)
    }
}
