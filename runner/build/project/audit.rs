//! Checking that a project built what the cell's label says.

use super::tree::long_ago;
use crate::binary::{self, fatbin::Fatbin, inspect::Contents};
use crate::build::Job;
use crate::cuda::load::Module;
use crate::cuda::{Arch, Code, releases};
use anyhow::Result;
use itertools::Itertools;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Audit {
    pub modules: Vec<Module>,
    /// Executables and shared libraries.
    pub linked: Vec<PathBuf>,
    /// The first way in which the project went against the cell.
    pub disobedience: Option<String>,
    pub notes: Vec<String>,
}

fn fault(job: &Job, name: &str, fatbin: &Fatbin, is_linked: bool) -> Option<String> {
    let version = job.toolkit.version;
    if let Some(other) = fatbin.images.iter().find_map(|image| image.toolkit()).filter(|other| *other != version) {
        return Some(format!("the project used another nvcc: {name} was built by CUDA {other}, not {version}"));
    }
    let is_strange = |ptx: &(u32, u32)| releases::find(version).is_some_and(|release| release.ptx != *ptx);
    if let Some((major, minor)) = fatbin.images.iter().find_map(|image| image.ptx).filter(is_strange) {
        return Some(format!(
            "the project used another nvcc: {name} has PTX {major}.{minor}, which CUDA {version} does not write"
        ));
    }
    let arch = fatbin.module().arch();
    let after_device_link = Arch::new(job.arch.targets().iter().copied().filter(|target| target.code == Code::Machine));
    let obeys = arch == job.arch || (is_linked && arch == after_device_link);
    (!obeys)
        .then(|| format!("the project ignored the cell's architecture: {name} was built for {arch}, not {}", job.arch))
}

pub fn audit(job: &Job, tree: &Path) -> Result<Audit> {
    let is_cmakes_own = |name: &str| {
        ["CompilerId", "CMakeScratch", "CMakeDetermineCompilerABI"].iter().any(|start| name.starts_with(start))
    };
    let walk = walkdir::WalkDir::new(tree)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| !is_cmakes_own(&entry.file_name().to_string_lossy()));
    let files = walk.flatten().filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path);
    let (new, old): (Vec<_>, Vec<_>) =
        files.partition(|path| path.metadata().and_then(|file| file.modified()).is_ok_and(|time| time > long_ago()));
    let (objects, linked): (Vec<_>, Vec<_>) = new
        .into_iter()
        .filter(|path| binary::is_elf(path))
        .partition(|path| path.extension().is_some_and(|ending| ending == "o"));
    let name = |path: &Path| path.strip_prefix(tree).unwrap_or(path).display().to_string();

    let mut audit = Audit::default();
    // Objects tell best. Linked files are read only where the build kept none.
    for (files, is_linked) in [(&objects, false), (&linked, true)] {
        let is_device_link = |path: &&PathBuf| {
            ["_link.o", "/link.o", "dlink.o"].iter().any(|ending| path.to_string_lossy().ends_with(ending))
        };
        for path in files.iter().filter(|path| !is_device_link(path)) {
            let bytes = binary::map(path)?;
            let fatbins = binary::fatbins(&bytes).unwrap_or_default();
            // The project's own code comes first, after nvcc's stub. If that has no kernels, the rest are a library's.
            let Some(own) =
                fatbins.iter().take(if fatbins.len() > 8 { 2 } else { 8 }).find(|fatbin| fatbin.has_kernels())
            else {
                continue;
            };
            if is_linked && !job.survey.has_cuda_sources {
                continue;
            }
            audit.disobedience = audit.disobedience.or(fault(job, &name(path), own, is_linked));
            audit.modules.push(own.module());
        }
        if !audit.modules.is_empty() {
            break;
        }
    }
    for path in old {
        let Ok(contents) = Contents::of(&binary::map(&path)?) else { continue };
        if contents.with_kernels.iter().any(|module| module.arch() != job.arch)
            || contents.toolkits.iter().any(|version| *version != job.toolkit.version)
        {
            audit.notes.push(format!(
                "{} was in the sources and was not rebuilt, so its kernels are not this cell's",
                name(&path)
            ));
        }
    }
    audit.modules = audit.modules.into_iter().unique().collect();
    audit.linked = linked
        .into_iter()
        .filter(|path| binary::dynamic_section(path).is_ok_and(|wants| !wants.needed.is_empty()))
        .collect();
    Ok(audit)
}
