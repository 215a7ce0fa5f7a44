//! One cell on its way through a build.

use super::nvcc::Done;
use super::{Action, BUILD_VARIABLE, Runnable, faults};
use crate::config::Options;
use crate::cuda::{Arch, Stage};
use crate::files;
use crate::plan::{Cell, Library, Survey};
use crate::record::{Journal, Outcome, Step, Stop};
use crate::toolkit::{End, HostCompiler, Libraries, Toolkit, shell_line};
use anyhow::Result;
use itertools::Itertools;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

/// A cell with all that it needs to be built.
pub struct Job {
    pub cell: Cell,
    pub arch: Arch,
    pub options: Options,
    pub toolkit: Arc<Toolkit>,
    pub compiler: HostCompiler,
    /// The conda packages that were asked for, whether or not the channel had them.
    pub asked_packages: Arc<BTreeSet<String>>,
    pub survey: Arc<Survey>,
    /// Empty, and this cell's alone.
    pub folder: PathBuf,
}

/// Fails a cell whose build succeeded, but is not what its label says.
pub(super) fn went_its_own_way(journal: &mut Journal, stage: Stage, fault: String) {
    journal.print(&format!("matrix: error: {fault}"));
    journal.stop = Some(Stop::at(Outcome::Failed, stage).saying(fault));
}

impl Job {
    /// A command as it is recorded.
    pub fn shown(&self, argv: &[String]) -> String {
        let folder = files::text(&self.folder);
        let word = |arg: &String| match arg.split_once(&folder) {
            Some((before, after)) => {
                let quoted = |part: &str| if part.is_empty() { String::new() } else { shell_line([part]) };
                format!("{}{BUILD_VARIABLE}{}", quoted(before), quoted(after))
            }
            None => shell_line([arg]),
        };
        argv.iter().map(word).join(" ")
    }

    /// Writes a step down, and says whether the build goes on.
    pub(super) fn record(&self, journal: &mut Journal, stage: Stage, argv: &[String], done: Done) -> bool {
        let log = done.log.replace(&files::text(&self.folder), BUILD_VARIABLE);
        journal.record(
            Step { cached: done.cached, ..Step::new(stage, self.shown(argv), done.end.code(), done.seconds) },
            &log,
        );
        if done.end != End::Exit(0) {
            journal.stop = Some(faults::judge(self, stage, done.end, &log));
        }
        journal.stop.is_none()
    }

    pub(super) fn runnable(&self, action: Action) -> Runnable {
        Runnable {
            folder: self.folder.clone(),
            sources: self.cell.case.folder.clone(),
            runs_in_place: self.survey.reads_above,
            action,
            run: self.cell.case.run.clone(),
            cuda: self.toolkit.version,
            modules: Vec::new(),
            libraries: Libraries::new(),
            library_folders: Vec::new(),
            env: Vec::new(),
        }
    }

    /// Stops the cell if one of them is another toolkit's.
    pub(super) async fn libraries_of(&self, programs: &[PathBuf], journal: &mut Journal) -> Result<Libraries> {
        // Libraries that the case links with -L are found there, as if the program had been given that path.
        let flags = self.options.flags.iter().chain(&self.options.link_flags);
        let searched = std::iter::once("").chain(flags.map(String::as_str)).tuple_windows();
        let searched =
            searched.filter_map(|(before, flag)| if before == "-L" { Some(flag) } else { flag.strip_prefix("-L") });
        let own = searched
            .filter(|folder| !folder.is_empty() && !folder.ends_with("stubs"))
            .map(|folder| self.cell.case.folder.join(folder));
        let folders = self.compiler.runtime_folder.iter().cloned().chain(own).collect_vec();
        let libraries = self.toolkit.libraries_of(programs, &folders, &self.folder).await?;
        let homes = self
            .toolkit
            .runtime_folders
            .iter()
            .chain([&self.cell.case.folder])
            .filter_map(|folder| folder.canonicalize().ok())
            .collect_vec();
        let is_at_home = |path: &PathBuf| {
            path.canonicalize()
                .is_ok_and(|real| homes.iter().any(|home| real.starts_with(home) || path.starts_with(home)))
        };
        let is_local = matches!(self.toolkit.place, crate::toolkit::Place::Host);
        if let Some((_, path)) =
            libraries.iter().find(|(name, path)| is_local && Library::is_in_toolkits(name) && !is_at_home(path))
        {
            went_its_own_way(
                journal,
                Stage::Link,
                format!("the project used another toolkit's library: {}", path.display()),
            );
        }
        Ok(libraries)
    }
}
