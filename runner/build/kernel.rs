//! Builds a kernel case, which is only device code, with nvcc or NVRTC.

use super::job::display_command;
use super::nvcc::NvccCommand;
use super::{BuildEnv, BuildSystem, Builder, Job, nvrtc};
use crate::artifact::{Action, Artifact};
use crate::config::kernel::Launch;
use crate::cuda::nvcc::{Args, Kind};
use crate::cuda::{Arch, CodeKind, Stage, Target};
use crate::record::{BuildRecord, FailedCommand, ProcessEnd, Step};
use crate::toolkit::{Command, Libraries, host};
use crate::{diagnose, files};
use anyhow::Result;
use async_trait::async_trait;

pub struct Kernel<'a> {
    pub source: &'a str,
    pub launch: &'a Launch,
}

fn output_format(job: &Job) -> &'static str {
    match job.arch.as_ref().map(Arch::targets) {
        _ if job.retarget.is_some() && job.cell.uses_nvrtc() => "ptx",
        _ if job.retarget.is_some() => "fatbin",
        Some([only]) if only.code == CodeKind::Ptx => "ptx",
        Some([_]) => "cubin",
        None if job.cell.uses_nvrtc() => "ptx",
        _ => "fatbin",
    }
}

fn output_file(job: &Job) -> String {
    format!("kernel.{}", output_format(job))
}

#[async_trait]
impl BuildSystem for Kernel<'_> {
    async fn prepare(&self, builder: &Builder, job: &Job) -> Result<BuildEnv> {
        let commands = if job.cell.uses_nvrtc() { Vec::new() } else { vec![self.nvcc_command(job)] };
        builder.shell_env(job, &commands).await
    }

    async fn build(&self, builder: &Builder, job: &Job, record: &mut BuildRecord) -> Result<Option<Artifact>> {
        let has_compiled = if job.cell.uses_nvrtc() {
            self.compile_with_nvrtc(builder, job, record).await?
        } else {
            builder.run_nvcc(job, &[self.nvcc_command(job)], record).await?
        };
        if !has_compiled {
            return Ok(None);
        }
        record.compiled_cuda = true;
        let file = output_file(job);
        builder.inspect_device_code(job, vec![job.folder.join(&file)], false, record).await?;
        if !builder.will_run {
            return Ok(None);
        }
        let action = Action::Kernel { file: file.clone().into(), launch: self.launch.clone() };
        builder.single_file_artifact(job, &file, action, Libraries::new()).await.map(Some)
    }
}

impl Kernel<'_> {
    fn nvcc_command(&self, job: &Job) -> NvccCommand {
        let mut args = Args::parse(&job.options.flags);
        args.append([&format!("-{}", output_format(job)), self.source]);
        NvccCommand::new(job, Stage::Compile, args, &output_file(job))
    }

    /// Returns whether it succeeded.
    async fn compile_with_nvrtc(&self, builder: &Builder, job: &Job, record: &mut BuildRecord) -> Result<bool> {
        let libraries = job.toolkit.nvrtc().await?;
        let Some(library) = libraries.keys().find(|name| name.starts_with("libnvrtc.so")) else {
            record.missing = Some("this toolkit has no NVRTC".into());
            return Ok(false);
        };
        let targets = job.arch.as_ref().map_or(&[][..], Arch::targets);
        if targets.len() > 1 {
            record.refusal = Some("NVRTC compiles for one architecture at a time, and makes no fat binary".into());
            return Ok(false);
        }
        let headers = job
            .toolkit
            .probe()
            .ok()
            .map(|probe| &probe.include_folder)
            .filter(|folder| job.toolkit.is_shared_with_host(folder));
        let mut args = [nvrtc::COMMAND, library, self.source].map(String::from).to_vec();
        args.push(files::path_string(&job.folder.join(output_file(job))));
        // NVRTC takes one architecture, so a retargeted kernel is left to the driver's compiler.
        let as_built =
            |target: &Target| if job.retarget.is_some() { Target { code: CodeKind::Ptx, ..*target } } else { *target };
        args.extend(targets.iter().map(|target| format!("--gpu-architecture={}", as_built(target))));
        args.push("-I.".into());
        args.extend(
            headers.iter().flat_map(|folder| ["", "/cccl"].map(|inner| format!("-I{}{inner}", folder.display()))),
        );
        // `-O` applies to host code, and NVRTC refuses it.
        args.extend(Args::parse(&job.options.flags).without(|arg| arg.kind == Kind::Optimize).words());

        let line = format!("matrix {}", display_command(&args, &job.folder));
        let search = files::path_string(&job.toolkit.workspace.library_folder(&libraries)?);
        let command = Command::new([files::this_program()?].iter().chain(&args), &job.cell.case.folder);
        let command = command.with_env(job.toolkit.workspace.env()).with_env([("LD_LIBRARY_PATH", search)]);
        let _slot = builder.acquire_slot().await?;
        job.log.print(&format!("$ {line}"));
        let output = host::run(&command.logged_to(&job.log)).await?;
        record.steps.push(Step::new(Stage::Compile, line, output.end.code(), output.seconds));

        let lacks_header = |name: &&str| output.stderr.contains(&format!("open source file \"{name}"));
        match output.end {
            ProcessEnd::Exit(0) => record.completed = Some(Stage::Compile),
            ProcessEnd::Exit(nvrtc::REFUSED_STATUS) => {
                record.refusal = diagnose::first_error(&output.stderr).or(Some(output.stderr.clone()))
            }
            ProcessEnd::Exit(nvrtc::BROKEN_STATUS) => record.machine_fault = Some(output.stderr.trim().into()),
            _ if headers.is_none() && ["cuda", "mma.h", "cooperative_groups"].iter().any(lacks_header) => {
                record.missing =
                    Some("NVRTC can use this toolkit's headers only with conda's nvcc or a local install".into())
            }
            end => record.failure = Some(FailedCommand { stage: Stage::Compile, end }),
        }
        Ok(output.succeeded())
    }
}
