//! Toolkits that are already installed: a folder, or an environment module. Each `use_` method returns the path of
//! nvcc.

use super::{Command, Toolkit, host};
use crate::files;
use crate::text::shell_line;
use anyhow::{Context, Result, bail};
use std::path::Path;

impl Toolkit {
    pub(super) fn use_path(&mut self, root: &Path) -> Result<String> {
        let found = [root.join("bin/nvcc"), root.join("nvcc"), root.to_owned()].into_iter().find(|nvcc| nvcc.is_file());
        let hint = "hint: `path:` names the folder that holds bin/nvcc";
        let nvcc = found.with_context(|| format!("there is no nvcc in {}\n{hint}", root.display()))?;
        // nvcc looks for its settings beside the path that it was called by, so links are resolved.
        let nvcc = Some(fs_err::canonicalize(&nvcc)?).filter(|real| real.ends_with("nvcc")).unwrap_or(nvcc);
        // A conda prefix has its own compiler, and no g++ beside it.
        let beside = nvcc.with_file_name("x86_64-conda-linux-gnu-g++");
        if self.compiler.path.is_none() && beside.is_file() {
            self.compiler.path = Some(files::path_string(&beside));
        }
        self.put_first_on_path(nvcc.parent().unwrap_or(root));
        Ok(files::path_string(&nvcc))
    }

    pub(super) async fn use_module(&mut self, name: &str) -> Result<String> {
        self.env.extend(self.module_env(name).await?);
        let is_in_system_folder = |nvcc: &Path| host::SYSTEM_PATH.split(':').any(|folder| nvcc.starts_with(folder));
        let nvcc = which::which_in("nvcc", self.variable("PATH"), "/").ok().filter(|nvcc| !is_in_system_folder(nvcc));
        Ok(files::path_string(&nvcc.with_context(|| format!("the module {name} puts no nvcc on PATH"))?))
    }

    /// The search paths that loading a module sets, starting from a clean environment.
    async fn module_env(&self, name: &str) -> Result<Vec<(String, String)>> {
        let script = format!(
            r#"for init in "$MODULESHOME/init/bash" /etc/profile.d/modules.sh /etc/profile.d/lmod.sh /usr/share/modules/init/bash; do
                 [ -r "$init" ] && . "$init" && break
               done
               module load {} >&2 && env -0"#,
            // `gcc/12 cuda/12.4` loads two modules.
            shell_line(name.split_whitespace())
        );
        let site = std::env::vars().filter(|(name, _)| ["MODULEPATH", "MODULESHOME", "USER"].contains(&name.as_str()));
        let output = host::run(
            &Command::new(["bash", "-c", &script], Path::new("/")).with_env(self.workspace.env()).with_env(site),
        )
        .await?;
        if !output.succeeded() {
            bail!(
                "`module load {name}` failed: {}\nhint: `module avail` lists the available modules",
                output.stderr.trim()
            );
        }
        let variables = output.stdout.split('\0').filter_map(|line| line.split_once('='));
        let kept = ["PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH"];
        Ok(variables.filter(|(name, _)| kept.contains(name)).map(|(name, value)| (name.into(), value.into())).collect())
    }
}
