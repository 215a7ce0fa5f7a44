//! Inspects the files that a project built. This finds device code from an nvcc that the project called by its full
//! path, which is not intercepted.

use crate::artifact::FileTree;
use crate::binary::{self, fatbin::Fatbin};
use crate::cuda::load::Module;
use crate::cuda::{Arch, CodeKind, Version, releases};
use crate::files::cell_layout;
use crate::intercept::is_probe_path;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// The toolkit version and architecture that the cell's device code must have.
pub struct ExpectedCode {
    pub version: Version,
    pub arch: Option<Arch>,
}

/// What the files that a build wrote contain.
#[derive(Default)]
pub struct OutputAudit {
    /// The modules with kernels that no intercepted call made.
    pub modules: Vec<Module>,
    /// A call that was not intercepted produced device code, with or without kernels.
    pub has_device_code: bool,
    /// The first way in which that code differs from the cell's toolkit or architecture.
    pub mismatch: Option<String>,
    /// Executables and shared libraries, by their paths in the cell.
    pub linked: Vec<PathBuf>,
    pub calls_cuda: bool,
}

impl ExpectedCode {
    fn other_toolkit(&self, name: &str, fatbin: &Fatbin) -> Option<String> {
        let version = self.version;
        if let Some(other) = fatbin.images.iter().find_map(|image| image.toolkit()).filter(|other| *other != version) {
            return Some(format!("the project used another nvcc: {name} was built by CUDA {other}, not {version}"));
        }
        let is_unexpected = |ptx: &(u32, u32)| releases::find(version).is_some_and(|release| release.ptx != *ptx);
        let (major, minor) = fatbin.images.iter().find_map(|image| image.ptx).filter(is_unexpected)?;
        Some(format!(
            "the project used another nvcc: {name} has PTX {major}.{minor}, which CUDA {version} does not write"
        ))
    }

    fn other_architecture(&self, name: &str, module: &Module, is_standalone: bool) -> Option<String> {
        let (wanted, built) = (self.arch.as_ref()?, module.arch());
        // A device link leaves the PTX out, and a standalone file may hold only one form of the code.
        let machine_code =
            Arch::new(wanted.targets().iter().copied().filter(|target| target.code == CodeKind::Machine));
        let has_same_numbers =
            built.targets().iter().all(|own| wanted.targets().iter().any(|target| target.capability == own.capability));
        let matches_cell = built == *wanted || built == machine_code || (is_standalone && has_same_numbers);
        (!matches_cell)
            .then(|| format!("the project ignored the cell's architecture: {name} was built for {built}, not {wanted}"))
    }
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|extension| extensions.iter().any(|known| extension == *known))
}

/// `intercepted` maps the output of each intercepted call to whether the call was a probe. `has_uncompiled` is set if
/// those calls left out some of the project's sources, which another nvcc may have compiled.
pub fn audit_outputs(
    outputs: &FileTree,
    intercepted: &HashMap<PathBuf, bool>,
    expected: &ExpectedCode,
    has_uncompiled: bool,
) -> OutputAudit {
    let is_project_output = |path: &Path| {
        let is_matrix_file = cell_layout::ALL.iter().any(|folder| path.starts_with(folder));
        let is_cmake_check =
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("CMakeDetermineCompilerABI"));
        !is_matrix_file && !is_cmake_check && !is_probe_path(path) && intercepted.get(path) != Some(&true)
    };
    let mut audit = OutputAudit::default();
    for (path, file) in outputs.files().filter(|(path, _)| is_project_output(path)) {
        let is_standalone = has_extension(path, &["ptx", "cubin", "fatbin"]);
        if !is_standalone && !binary::is_elf(&file.source) {
            continue;
        }
        let is_linked =
            !is_standalone && binary::dynamic_section(&file.source).is_ok_and(|section| !section.needed.is_empty());
        if is_linked {
            audit.linked.push(path.to_owned());
        }
        audit.calls_cuda = audit.calls_cuda || binary::calls_cuda(&file.source);
        // Object files are the best evidence. A linked file also contains the code of static libraries, and a
        // standalone .ptx, .cubin or .fatbin file may be test data.
        if intercepted.contains_key(path) || ((is_linked || is_standalone) && !has_uncompiled) {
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
        let other_architecture = || expected.other_architecture(&name, found.first()?, is_standalone);
        audit.mismatch = audit.mismatch.or(other_toolkit).or_else(other_architecture);
    }
    audit
}
