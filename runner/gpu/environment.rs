//! What a program is given to run with, and what it turns out to lack.

use super::attempt::Attempt;
use crate::build::Action;
use crate::files;
use crate::plan::Library;
use crate::toolkit::{Command, Output, Place, Toolkit, host, is_driver_library};
use anyhow::Result;
use itertools::Itertools;
use std::path::{Path, PathBuf};

impl Attempt<'_> {
    /// The toolkit's folders, where the program runs in the same file system as the toolkit.
    fn toolkit_folders(&self) -> &[PathBuf] {
        let is_at_home = |toolkit: &&Toolkit| self.in_container || matches!(toolkit.place, Place::Host);
        self.toolkit.filter(is_at_home).map_or(&[], |toolkit| &toolkit.runtime_folders)
    }

    pub(super) async fn start(
        &self,
        argv: &[String],
        folder: &Path,
        more: Vec<(&str, String)>,
        timeout: std::time::Duration,
    ) -> Result<Output> {
        let runnable = self.runnable;
        let own = (!runnable.libraries.is_empty())
            .then(|| self.host.workspace.library_folder(&runnable.libraries))
            .transpose()?;
        let driver = (!self.in_container).then(|| self.host.driver_folder.clone());
        let search = own.iter().chain(&driver).chain(&runnable.library_folders).map(|folder| files::text(folder));
        // A conda prefix's lib folder has much besides CUDA, which other tools of a script must not load.
        let toolkit = self
            .toolkit_folders()
            .iter()
            .take(1)
            .filter(|folder| !folder.starts_with("/usr/lib"))
            .map(|folder| files::text(folder));
        let from_image =
            self.toolkit.filter(|_| self.in_container).and_then(|toolkit| toolkit.variable("LD_LIBRARY_PATH"));
        let search = search
            .chain(toolkit)
            .chain(from_image.map(String::from))
            .chain(runnable.run.env.get("LD_LIBRARY_PATH").cloned());

        let has_toolkit = !self.toolkit_folders().is_empty();
        let from_build = runnable.env.iter().filter(|(_, value)| has_toolkit || !value.contains('/')).cloned();
        let mut command =
            Command::new(argv, folder).with_env(from_build).with_env(runnable.run.env.clone()).with_env(more);
        command = command.with_env([("LD_LIBRARY_PATH", search.collect_vec().join(":"))]);
        let order = std::env::var("CUDA_DEVICE_ORDER").ok().map(|order| ("CUDA_DEVICE_ORDER", order));
        let devices = [("CUDA_VISIBLE_DEVICES", self.visible_devices.clone())].into_iter().chain(order);
        // What the case sets wins.
        command.env.splice(..0, devices.map(|(name, value)| (name.to_owned(), value)));
        command.timeout = timeout;
        match self.toolkit.filter(|_| self.in_container) {
            Some(toolkit) => toolkit.run(command).await,
            None => {
                command.env.splice(..0, self.host.workspace.env());
                host::run(&command).await
            }
        }
    }

    /// Why this machine could not give the cell what its toolkit would have.
    pub(super) fn lacks(&self, output: &Output, loaded: &[PathBuf]) -> Option<String> {
        let runnable = self.runnable;
        let is_foreign = |path: &&PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_cuda =
                name.strip_prefix("lib").is_some_and(|name| name.starts_with("cudart") || Library::of(name).is_some());
            let own_folders = self.toolkit_folders().iter().chain([&runnable.folder, &runnable.sources]);
            let is_own =
                runnable.libraries.contains_key(&*name) || own_folders.clone().any(|folder| path.starts_with(folder));
            is_cuda && !is_driver_library(&name) && !is_own && !self.in_container
        };
        if let Some(path) = loaded.iter().find(is_foreign) {
            return Some(format!(
                "the program opened {}, which is not its toolkit's; name the library in `libs`",
                path.display()
            ));
        }
        let is_project_away =
            matches!(runnable.action, Action::Script(_) | Action::CTest { .. }) && self.toolkit_folders().is_empty();
        let text = output.text();
        let missed_tool = |line: &&str| {
            let is_missing = [": not found", ": No such file or directory", "Could not find executable"]
                .iter()
                .any(|sign| line.contains(sign));
            is_missing
                && ["nvcc:", "make:", "g++:", "/cmake", "cmake:", "ctest:"].iter().any(|tool| {
                    line.contains(&format!("{tool} not found"))
                        || line.contains(&format!("{tool} No such"))
                        || line.ends_with(tool)
                })
        };
        let line = text.lines().find(missed_tool).filter(|_| is_project_away && !output.succeeded())?;
        Some(format!("its `run` needs a build tool that the GPU's host lacks; build everything in `build`: {line}"))
    }
}
