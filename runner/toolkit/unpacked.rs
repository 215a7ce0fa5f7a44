//! Toolkits that `matrix` puts together from NVIDIA's own wheels or archives.

use super::conda::{Request, working_gcc};
use super::{HostCompiler, Provisioner, Toolkit};
use crate::config::{Compiler, CompilerFamily};
use crate::files;
use crate::progress::Task;
use anyhow::{Context, Result};
use regex::Regex;
use std::path::{Path, PathBuf};

/// The folder for these toolkits, inside the toolkit folder.
const FOLDER: &str = "unpacked";

/// Installs a toolkit unless it is already installed. `fill` puts it into a new folder, which gets its final name only
/// when it is complete.
pub async fn install(
    title: &str,
    pins: &impl serde::Serialize,
    fill: impl AsyncFnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let (toolkits, name) = (files::toolkit_folder()?, files::digest(pins)[..16].to_owned());
    let folder = toolkits.join(FOLDER).join(&name);
    let _lock = files::lock(toolkits.join("locks").join(name)).await?;
    if !folder.exists() {
        let _task = Task::start(&format!("installing {title}"));
        let partial = folder.with_extension("partial");
        files::discard(&partial);
        fs_err::create_dir_all(&partial)?;
        fill(&partial).await.inspect_err(|_| files::discard(&partial))?;
        fs_err::rename(partial, &folder)?;
    }
    Ok(folder)
}

/// The newest GCC that a toolkit's own header accepts.
fn newest_gcc(root: &Path) -> Option<u32> {
    let check = Regex::new(r"#if __GNUC__ > (\d+)").expect("the pattern is constant");
    check.captures(&files::read_lossy(&root.join("include/crt/host_config.h")))?[1].parse().ok()
}

impl Provisioner {
    /// Gives the toolkit conda-forge's GCC, unless it names a host compiler. Returns the path of its nvcc.
    pub(super) async fn use_unpacked(&self, toolkit: &mut Toolkit, root: &Path) -> Result<String> {
        toolkit.identity = files::path_string(root);
        if toolkit.compiler.path.is_none() {
            let major = working_gcc(newest_gcc(root).context("its host_config.h names no GCC")?);
            let prefix =
                self.conda.provide(&Request::compiler(Compiler { family: CompilerFamily::Gcc, major })).await?;
            let (path, runtime_folder) =
                (Some(prefix.host_compiler(CompilerFamily::Gcc)), Some(prefix.path.join("lib")));
            toolkit.compiler = HostCompiler { path, runtime_folder, ..HostCompiler::default() };
        }
        toolkit.use_path(root)
    }
}
