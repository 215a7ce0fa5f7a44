//! What cells need of their toolkit, and each cell as a job to build.

use crate::build::Job;
use crate::config::{Config, ToolkitSpec};
use crate::cuda::Version;
use crate::memo::Memo;
use crate::plan::{Cell, Survey};
use crate::toolkit::{HostCompiler, Needs, Provisioner, Toolkit};
use anyhow::Result;
use itertools::Itertools;
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

pub struct Outfitter<'a> {
    pub config: &'a Config,
    pub provisioner: &'a Provisioner,
    /// By the case's name, followed by its flags.
    surveys: Mutex<HashMap<Vec<String>, Arc<Survey>>>,
    compilers: Memo<Result<HostCompiler, String>>,
}

impl<'a> Outfitter<'a> {
    pub fn new(config: &'a Config, provisioner: &'a Provisioner) -> Self {
        Self { config, provisioner, surveys: Mutex::default(), compilers: Memo::default() }
    }

    pub(super) fn survey(&self, cell: &Cell, cuda: Option<Version>) -> Arc<Survey> {
        let options = cell.options(self.config, cuda);
        let key = [vec![cell.case.name.clone()], options.flags, options.link_flags].concat();
        let mut surveys = self.surveys.lock().unwrap();
        surveys.entry(key).or_insert_with_key(|key| Arc::new(Survey::of(&cell.case, &key[1..]))).clone()
    }

    pub fn needs(&self, spec: &ToolkitSpec, cells: &[Cell], gpu: bool) -> Needs {
        let mut needs = Needs { gpu, ..Needs::default() };
        needs.folders.insert(self.config.root.clone());
        let cuda = spec.likely_version();
        for cell in cells.iter().unique_by(|cell| {
            (&cell.case.name, cell.link, &cell.variant, (!cell.case.file.overrides.is_empty()).then(|| cell.id()))
        }) {
            let survey = self.survey(cell, cuda);
            let packages = survey.packages(&cell.options(self.config, cuda), cell.link);
            needs
                .packages
                .extend(packages.into_iter().chain(cell.uses_nvrtc().then_some("cuda-nvrtc")).map(String::from));
            needs.folders.extend(survey.folders.iter().chain([&cell.case.folder]).cloned());
        }
        needs
    }

    /// The inner error is why the cell is `unavailable`.
    pub async fn job(
        &self,
        cell: &Cell,
        toolkit: &Arc<Toolkit>,
        asked: &Arc<BTreeSet<String>>,
    ) -> Result<Result<Job, String>> {
        let Some(arch) = cell.arch.fixed().cloned() else {
            return Ok(Err(format!("`{}` needs a GPU to take the architecture from, and none is in use", cell.arch)));
        };
        let compiler = match cell.compiler {
            None => Ok(toolkit.compiler.clone()),
            Some(wanted) => {
                let find = async {
                    Ok(self.provisioner.host_compiler(toolkit, wanted).await.map_err(|error| format!("{error:#}")))
                };
                self.compilers.get(&format!("{} {wanted}", toolkit.spec.name), find).await?
            }
        };
        let folder = toolkit.workspace.folder()?;
        Ok(compiler.map(|compiler| Job {
            options: cell.options(self.config, Some(toolkit.version)),
            survey: self.survey(cell, Some(toolkit.version)),
            cell: cell.clone(),
            toolkit: toolkit.clone(),
            asked_packages: asked.clone(),
            arch,
            compiler,
            folder,
        }))
    }
}
