//! Checking that a project built what the cell's label says.

use super::tree::long_ago;
use crate::binary;
use crate::build::Job;
use crate::cuda::load::Module;
use crate::cuda::releases;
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
}

pub fn audit(job: &Job, tree: &Path) -> Result<Audit> {
    // CMake's own test programs are under CMakeFiles/<version>.
    let is_probe = |path: &Path| {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("CompilerId"))
            || path.ends_with("CMakeScratch")
    };
    let files = walkdir::WalkDir::new(tree)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| !is_probe(entry.path()))
        .flatten();
    let is_new = |entry: &walkdir::DirEntry| {
        entry.metadata().is_ok_and(|file| file.is_file() && file.modified().is_ok_and(|time| time > long_ago()))
    };
    let built = files
        .filter(is_new)
        .map(walkdir::DirEntry::into_path)
        .filter(|path| binary::is_elf(path) && !path.to_string_lossy().contains("CMakeDetermineCompilerABI"));
    let (objects, others): (Vec<_>, Vec<_>) =
        built.partition(|path| path.extension().is_some_and(|ending| ending == "o"));

    let mut audit = Audit::default();
    let mut has_told = false;
    for (index, path) in objects.iter().chain(&others).enumerate() {
        let bytes = binary::map(path)?;
        let Ok(fatbins) = binary::fatbins(&bytes) else { continue };
        // In a linked file the project's own code comes first, and static libraries add theirs after it.
        let Some(own) = fatbins.iter().find(|fatbin| fatbin.has_kernels()) else { continue };
        let name = path.strip_prefix(tree).unwrap_or(path).display();
        let arch = own.module().arch();
        // Objects tell best. A device link drops PTX, and a linked file may have a library's kernels alone.
        let is_device_link =
            ["_link.o", "/link.o", "dlink.o"].iter().any(|ending| path.to_string_lossy().ends_with(ending));
        if is_device_link || (index >= objects.len() && has_told) {
            continue;
        }
        has_told |= index < objects.len();
        let expected_ptx = releases::find(job.toolkit.version).map(|release| release.ptx);
        let made_by =
            own.images.iter().find_map(|image| image.toolkit()).filter(|version| *version != job.toolkit.version);
        let other_ptx = own
            .images
            .iter()
            .find_map(|image| image.ptx)
            .filter(|ptx| expected_ptx.is_some_and(|expected| *ptx != expected));
        let fault = match (made_by, other_ptx) {
            (Some(version), _) => Some(format!(
                "the project used another nvcc: {name} was built by CUDA {version}, not {}",
                job.toolkit.version
            )),
            (_, Some((major, minor))) => Some(format!(
                "the project used another nvcc: {name} has PTX {major}.{minor}, which CUDA {} does not write",
                job.toolkit.version
            )),
            _ => (arch != job.arch).then(|| {
                format!("the project ignored the cell's architecture: {name} was built for {arch}, not {}", job.arch)
            }),
        };
        audit.disobedience = audit.disobedience.or(fault);
        audit.modules.push(own.module());
    }
    audit.modules = audit.modules.into_iter().unique().collect();
    audit.linked = others
        .into_iter()
        .filter(|path| binary::dynamic_section(path).is_ok_and(|wants| !wants.needed.is_empty()))
        .collect();
    Ok(audit)
}
