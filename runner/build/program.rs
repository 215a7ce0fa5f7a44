//! Builds a program case: compiles each source, device-links relocatable code, and links.

use super::nvcc::NvccCommand;
use super::{BuildEnv, BuildSystem, Builder, Job};
use crate::artifact::{Action, Artifact};
use crate::cuda::Stage;
use crate::cuda::nvcc::{Arg, Args, Kind, Phase};
use crate::plan::Library;
use crate::record::BuildRecord;
use crate::{binary, files};
use anyhow::Result;
use async_trait::async_trait;
use itertools::Itertools;
use object::{Object, ObjectSymbol};
use std::path::Path;

const PROGRAM: &str = "program";

pub struct Program<'a> {
    pub sources: &'a [String],
}

struct ProgramCommands {
    compiles: Vec<NvccCommand>,
    device_link: Option<NvccCommand>,
    link: NvccCommand,
}

impl Program<'_> {
    fn commands(&self, job: &Job) -> ProgramCommands {
        let flags = Args::parse(&job.options.flags);
        let is_rdc = job.cell.case.file.rdc || flags.is_rdc() || flags.has(Kind::LinkTimeOptimization);
        let is_compile_mode = |arg: &Arg| matches!(arg.kind, Kind::Phase(Phase::Object | Phase::RelocatableObject));

        let mut compile_flags = flags.clone().without(|arg| arg.is_link_input() || is_compile_mode(arg));
        compile_flags.append([if is_rdc && !flags.has(Kind::Rdc) { "-dc" } else { "-c" }]);
        let stem = |source: &String| Path::new(source).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let compile = |(index, source): (usize, &String)| {
            let is_repeated = self.sources[..index].iter().any(|earlier| stem(earlier) == stem(source));
            let object =
                if is_repeated { format!("{}-{index}.o", stem(source)) } else { format!("{}.o", stem(source)) };
            let mut args = compile_flags.clone();
            args.append([source]);
            NvccCommand::new(job, Stage::Compile, args, &object)
        };
        let compiles = self.sources.iter().enumerate().map(compile).collect_vec();

        let link_flags = flags.without(|arg| is_compile_mode(arg) || arg.kind == Kind::Language);
        let link_args = |leading_args: Vec<String>, objects: &[&NvccCommand], link_flags: Args| {
            let mut args = Args::parse(leading_args);
            args.append(objects.iter().map(|command| files::path_string(&command.output())));
            args.0.extend(link_flags.0);
            args.append(job.link_flags());
            args
        };
        let mut objects = compiles.iter().collect_vec();
        let device_link = is_rdc.then(|| {
            let args = link_args(vec!["-dlink".into()], &objects, link_flags.clone());
            NvccCommand::new(job, Stage::DeviceLink, args, "device-link.o")
        });
        objects.extend(&device_link);
        let mut leading_args =
            job.cell.link.iter().flat_map(|link| ["-cudart".to_owned(), link.to_string()]).collect_vec();
        // nvcc cannot tell that objects with link-time optimization have been device-linked, and would link them again.
        if device_link.as_ref().is_some_and(|command| command.args.has(Kind::LinkTimeOptimization)) {
            leading_args.push("-nodlink".into());
        }
        let args = link_args(leading_args, &objects, link_flags.without(|arg| arg.kind == Kind::LinkTimeOptimization));
        let link = NvccCommand::new(job, Stage::Link, args, PROGRAM);
        ProgramCommands { compiles, device_link, link }
    }
}

#[async_trait]
impl BuildSystem for Program<'_> {
    async fn prepare(&self, builder: &Builder, job: &Job) -> Result<BuildEnv> {
        let ProgramCommands { compiles, device_link, link } = self.commands(job);
        builder.shell_env(job, &compiles.into_iter().chain(device_link).chain([link]).collect_vec()).await
    }

    async fn build(&self, builder: &Builder, job: &Job, record: &mut BuildRecord) -> Result<Option<Artifact>> {
        let ProgramCommands { compiles, device_link, link } = self.commands(job);
        if !builder.run_nvcc(job, &compiles, record).await? {
            return Ok(None);
        }
        record.compiled_cuda = true;
        let mut objects = compiles.iter().map(NvccCommand::output).collect_vec();
        let is_rdc = device_link.is_some();
        if !link_inputs_may_define_main(job) && !objects.iter().any(|object| may_define_main(object)) {
            builder.inspect_device_code(job, objects, is_rdc, record).await?;
            record.notes.push("it has no `main`, so it was compiled and neither linked nor run".into());
            return Ok(None);
        }
        objects.extend(device_link.iter().map(NvccCommand::output));
        let program = link.output();
        for command in device_link.into_iter().chain([link]) {
            if !builder.run_nvcc(job, &[command], record).await? {
                return Ok(None);
            }
        }
        builder.inspect_device_code(job, objects, is_rdc, record).await?;
        let names_folders = job.options.flags.iter().chain(&job.options.link_flags).any(|flag| flag.contains('/'));
        if !builder.will_run && !names_folders {
            return Ok(None);
        }
        let libraries = job.libraries_of(&[program], None, record).await?;
        if !builder.will_run || record.mismatch.is_some() {
            return Ok(None);
        }
        builder.single_file_artifact(job, PROGRAM, Action::Program { file: PROGRAM.into() }, libraries).await.map(Some)
    }
}

/// Whether `main` may come from a library or object that the case links.
fn link_inputs_may_define_main(job: &Job) -> bool {
    let has_own_library = job.options.libs.iter().any(|name| Library::of(name).is_none() && !name.starts_with("cuda"));
    let flags = Args::parse(job.options.flags.iter().chain(&job.options.link_flags));
    has_own_library || flags.0.iter().any(|arg| arg.is_link_input() || arg.words.concat().contains("main"))
}

fn may_define_main(object: &Path) -> bool {
    let Ok(bytes) = binary::map(object) else { return true };
    // An object for host link-time optimisation hides its symbols.
    let is_main =
        |symbol: object::Symbol| !symbol.is_undefined() && matches!(symbol.name(), Ok("main" | "__gnu_lto_slim"));
    object::File::parse(&*bytes).map_or(true, |file| file.symbols().any(is_main))
}
