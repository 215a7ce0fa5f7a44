//! Reading back what a project built. This finds device code from an nvcc that the project called by its own path.

use crate::artifact::FileTree;
use crate::binary::{self, fatbin::Fatbin};
use crate::cuda::load::Module;
use crate::cuda::{Arch, Code, Version, releases};
use crate::files::cell_layout;
use crate::intercept::is_probe_path;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// What the cell's label says.
pub struct Expected {
    pub version: Version,
    pub arch: Option<Arch>,
}

#[derive(Default)]
pub struct Audit {
    /// The modules with kernels that no intercepted call made.
    pub modules: Vec<Module>,
    /// Such a call made device code, with or without kernels.
    pub has_device_code: bool,
    /// The first way in which that code goes against the cell.
    pub mismatch: Option<String>,
    /// Executables and shared libraries, by their paths in the cell.
    pub linked: Vec<PathBuf>,
    pub calls_cuda: bool,
}

impl Expected {
    fn other_toolkit(&self, name: &str, fatbin: &Fatbin) -> Option<String> {
        let version = self.version;
        if let Some(other) = fatbin.images.iter().find_map(|image| image.toolkit()).filter(|other| *other != version) {
            return Some(format!("the project used another nvcc: {name} was built by CUDA {other}, not {version}"));
        }
        let is_strange = |ptx: &(u32, u32)| releases::find(version).is_some_and(|release| release.ptx != *ptx);
        let (major, minor) = fatbin.images.iter().find_map(|image| image.ptx).filter(is_strange)?;
        Some(format!(
            "the project used another nvcc: {name} has PTX {major}.{minor}, which CUDA {version} does not write"
        ))
    }

    fn other_architecture(&self, name: &str, module: &Module, is_loose: bool) -> Option<String> {
        let (wanted, built) = (self.arch.as_ref()?, module.arch());
        // A device link leaves the PTX out, and a loose file holds one form of the code.
        let machine_code = Arch::new(wanted.targets().iter().copied().filter(|target| target.code == Code::Machine));
        let has_same_numbers =
            built.targets().iter().all(|own| wanted.targets().iter().any(|target| target.capability == own.capability));
        let obeys = built == *wanted || built == machine_code || (is_loose && has_same_numbers);
        (!obeys)
            .then(|| format!("the project ignored the cell's architecture: {name} was built for {built}, not {wanted}"))
    }
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|extension| extensions.iter().any(|known| extension == *known))
}

/// `intercepted` has the outputs of the intercepted calls, each with whether its call was a probe.
/// `has_uncompiled` says that those calls left some of the project's sources out, which another nvcc may have compiled.
pub fn audit(
    outputs: &FileTree,
    intercepted: &HashMap<PathBuf, bool>,
    expected: &Expected,
    has_uncompiled: bool,
) -> Audit {
    let is_projects = |path: &Path| {
        let is_ours = cell_layout::ALL.iter().any(|folder| path.starts_with(folder));
        let is_cmakes =
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("CMakeDetermineCompilerABI"));
        !is_ours && !is_cmakes && !is_probe_path(path) && intercepted.get(path) != Some(&true)
    };
    let mut audit = Audit::default();
    for (path, file) in outputs.files().filter(|(path, _)| is_projects(path)) {
        let is_loose = has_extension(path, &["ptx", "cubin", "fatbin"]);
        if !is_loose && !binary::is_elf(&file.source) {
            continue;
        }
        let is_linked = !is_loose && binary::dynamic_section(&file.source).is_ok_and(|wants| !wants.needed.is_empty());
        if is_linked {
            audit.linked.push(path.to_owned());
        }
        audit.calls_cuda = audit.calls_cuda || binary::calls_cuda(&file.source);
        // Objects tell best. A linked file also holds the code of static libraries, and a loose file may be test data.
        if intercepted.contains_key(path) || ((is_linked || is_loose) && !has_uncompiled) {
            continue;
        }
        let Ok(bytes) = binary::map(&file.source) else { continue };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let mut found = binary::own_modules(&file.source);
        audit.modules.extend(found.iter().cloned());
        if found.is_empty() && !is_linked && !name.contains("link") {
            found.extend(
                binary::fatbins(&bytes)
                    .unwrap_or_default()
                    .iter()
                    .take(1)
                    .map(Fatbin::module)
                    .filter(|module| !module.0.is_empty()),
            );
        }
        audit.has_device_code |= !found.is_empty();
        let other_toolkit =
            binary::own_fatbins(&bytes).first().and_then(|fatbin| expected.other_toolkit(&name, fatbin));
        let other_architecture = || expected.other_architecture(&name, found.first()?, is_loose);
        audit.mismatch = audit.mismatch.or(other_toolkit).or_else(other_architecture);
    }
    audit
}
