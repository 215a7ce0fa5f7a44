//! A program: compile each source, device-link if asked to, link.

use super::nvcc::Invocation;
use super::{Action, Builder, Job, Runnable};
use crate::binary;
use crate::cuda::{Code, Stage};
use crate::plan::{Library, flags::options, link_names};
use crate::record::Journal;
use anyhow::Result;
use itertools::Itertools;
use object::{Object, ObjectSymbol};
use std::path::{Path, PathBuf};

const PROGRAM: &str = "program";

/// The commands of one cell, in the order of their stages.
pub(super) struct Steps<'a> {
    pub compiles: Vec<Invocation<'a>>,
    pub device_link: Option<Invocation<'a>>,
    pub link: Invocation<'a>,
}

fn is_compile_mode(flag: &str) -> bool {
    matches!(flag, "-c" | "--compile" | "-dc" | "--device-c")
}

fn without(flags: &[String], is_unwanted: impl Fn(&str) -> bool) -> Vec<String> {
    options(flags).filter(|option| !is_unwanted(&option[0])).flatten().cloned().collect()
}

/// It means something only when compiling.
fn only_compiles(flag: &str) -> bool {
    is_compile_mode(flag) || matches!(flag.split('=').next(), Some("-x" | "--x"))
}

/// Objects and libraries that were given among the flags.
fn is_link_input(flag: &str) -> bool {
    !flag.starts_with('-') && [".a", ".o", ".so"].iter().any(|ending| flag.ends_with(ending))
}

impl Job {
    pub(super) fn link_names(&self) -> Vec<String> {
        let archives = self.toolkit.probe().map_or(&[][..], |probe| &probe.libraries);
        let names = link_names(&self.options.libs, self.cell.link, &|name| archives.contains(&format!("lib{name}.a")));
        names.iter().map(|name| format!("-l{name}")).collect()
    }

    pub(super) fn cudart_flags(&self) -> Vec<String> {
        self.cell.link.iter().flat_map(|link| ["-cudart".to_owned(), link.to_string()]).collect()
    }
}

impl Builder {
    pub(super) fn program_steps<'a>(&'a self, job: &'a Job, sources: &[String]) -> Result<Steps<'a>> {
        let flags = &job.options.flags;
        let has = |names: &[&str]| flags.iter().any(|flag| names.contains(&flag.as_str()));
        let is_lto = |flag: &str| matches!(flag, "-dlto" | "--dlink-time-opt");
        let lto = flags.iter().any(|flag| is_lto(flag));
        let rdc_flag = has(&["-dc", "--device-c", "-rdc=true", "--relocatable-device-code=true"])
            || flags.windows(2).any(|pair| pair == ["-rdc", "true"] || pair == ["--relocatable-device-code", "true"]);
        let rdc = job.cell.case.file.rdc || rdc_flag || lto;

        // nvcc refuses -dlto beside -gencode when compiling, and wants `lto_90` in place of `sm_90`.
        let has_machine_code = job.arch.targets().iter().any(|target| target.code == Code::Machine);
        let gencode =
            job.arch.gencode().into_iter().map(|flag| if lto { flag.replace("code=sm_", "code=lto_") } else { flag });
        let own_flags = without(flags, |flag| only_compiles(flag) || (is_lto(flag) && !has_machine_code));
        let compile_flags = without(flags, |flag| is_lto(flag) || is_link_input(flag) || is_compile_mode(flag));
        let is_rdc_set = flags.iter().any(|flag| flag.starts_with("-rdc") || flag.starts_with("--relocatable"));
        let mode = if rdc && !is_rdc_set { "-dc" } else { "-c" };
        let compile_flags = gencode.chain(compile_flags).chain([mode.to_owned()]).collect_vec();

        let stem = |source: &String| Path::new(source).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let mut compiles = Vec::new();
        for (index, source) in sources.iter().enumerate() {
            let is_repeated = sources[..index].iter().any(|earlier| stem(earlier) == stem(source));
            let object =
                if is_repeated { format!("{}-{index}.o", stem(source)) } else { format!("{}.o", stem(source)) };
            compiles.push(self.invocation(job, [compile_flags.clone(), vec![source.clone()]].concat(), &object)?);
        }
        let mut objects = compiles.iter().map(|compile| compile.output.clone()).collect_vec();
        let after = [own_flags, job.options.link_flags.clone(), job.link_names()].concat();
        let linking = |before: Vec<String>, objects: &[PathBuf], output| -> Result<Invocation> {
            Ok(Invocation {
                objects: objects.to_vec(),
                after: after.clone(),
                ..self.invocation(job, [job.arch.gencode(), before].concat(), output)?
            })
        };
        let device_link = rdc.then(|| linking(vec!["-dlink".into()], &objects, "device-link.o")).transpose()?;
        objects.extend(device_link.iter().map(|step| step.output.clone()));
        let mut link = linking(job.cudart_flags(), &objects, PROGRAM)?;
        // nvcc can't tell that such objects have been device-linked, and would do it again.
        link.after.iter_mut().filter(|flag| is_lto(flag)).for_each(|flag| *flag = "-nodlink".into());
        Ok(Steps { compiles, device_link, link })
    }

    pub(super) async fn build_program(
        &self,
        job: &Job,
        sources: &[String],
        journal: &mut Journal,
    ) -> Result<Option<Runnable>> {
        let Steps { compiles, device_link, link } = self.program_steps(job, sources)?;
        let compiled = futures_util::future::try_join_all(compiles.iter().map(|compile| self.invoke(compile))).await?;
        if !compiles
            .iter()
            .zip(compiled)
            .all(|(compile, done)| job.record(journal, Stage::Compile, &compile.argv(), done))
        {
            return Ok(None);
        }
        let has_own_library =
            job.options.libs.iter().any(|name| Library::of(name).is_none() && !name.starts_with("cuda"));
        let others_may_have_main =
            has_own_library || link.after.iter().any(|flag| is_link_input(flag) || flag.contains("main"));
        if !others_may_have_main && !compiles.iter().any(|compile| may_define_main(&compile.output)) {
            self.examine(job, &link.objects[..compiles.len()], device_link.is_some(), journal).await?;
            journal.notes.push("it has no `main`, so it was compiled and neither linked nor run".into());
            return Ok(None);
        }
        for (stage, step) in device_link.iter().map(|step| (Stage::DeviceLink, step)).chain([(Stage::Link, &link)]) {
            if !job.record(journal, stage, &step.argv(), self.invoke(step).await?) {
                return Ok(None);
            }
        }
        let mut runnable = job.runnable(Action::Program { file: PROGRAM.into() });
        runnable.modules = self.examine(job, &link.objects, device_link.is_some(), journal).await?;
        let names_folders = link.after.iter().any(|flag| flag.contains('/'));
        if self.will_run || names_folders {
            runnable.libraries = job.libraries_of(std::slice::from_ref(&link.output), journal).await?;
        }
        Ok(Some(runnable))
    }
}

fn may_define_main(object: &Path) -> bool {
    let Ok(bytes) = binary::map(object) else { return true };
    // An object for host link-time optimisation hides its symbols.
    let is_main =
        |symbol: object::Symbol| !symbol.is_undefined() && matches!(symbol.name(), Ok("main" | "__gnu_lto_slim"));
    object::File::parse(&*bytes).map_or(true, |file| file.symbols().any(is_main))
}
