//! Works out what cells need from their toolkit, and turns each cell into a build job.

use crate::build::{BUILD_VARIABLE, Job};
use crate::config::{ArchSpec, Config, ToolkitSpec};
use crate::cuda::Version;
use crate::memo::Memo;
use crate::plan::{Cell, SourceScan};
use crate::record::LogWriter;
use crate::toolkit::{HostCompiler, InstalledDependencies, Provisioner, Toolkit, ToolkitRequirements};
use anyhow::Result;
use itertools::Itertools;
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

/// Creates build jobs. It caches the source scans, host compilers and dependencies that jobs share.
pub struct JobFactory {
    pub config: Arc<Config>,
    pub provisioner: Arc<Provisioner>,
    /// The key is the case's name, followed by its flags.
    scans: Mutex<HashMap<Vec<String>, Arc<SourceScan>>>,
    compilers: Memo<Result<HostCompiler, String>>,
    dependencies: Memo<Result<InstalledDependencies, String>>,
}

impl JobFactory {
    pub fn new(config: Arc<Config>, provisioner: Arc<Provisioner>) -> Self {
        Self { config, provisioner, scans: Mutex::default(), compilers: Memo::default(), dependencies: Memo::default() }
    }

    pub(super) fn scan(&self, cell: &Cell, cuda: Option<Version>) -> Arc<SourceScan> {
        let options = cell.options(&self.config, cuda);
        let key =
            [std::slice::from_ref(&cell.case.name), &options.flags, &options.link_flags, &options.configure].concat();
        let mut scans = self.scans.lock().unwrap();
        scans.entry(key).or_insert_with(|| Arc::new(SourceScan::of(&cell.case, &options))).clone()
    }

    pub fn needs(&self, spec: &ToolkitSpec, cells: &[Cell], gpu: bool) -> ToolkitRequirements {
        let mut needs = ToolkitRequirements { gpu, ..ToolkitRequirements::default() };
        needs.folders.insert(self.config.root.clone());
        let cuda = spec.likely_version();
        // Unless a case has overrides, its cells with the same link mode and variant have the same needs.
        let distinct = cells.iter().unique_by(|cell| {
            let has_overrides = !cell.case.file.overrides.is_empty();
            (&cell.case.name, cell.link, &cell.variant, has_overrides.then(|| cell.id()))
        });
        for cell in distinct {
            let scan = self.scan(cell, cuda);
            let packages = scan.packages(&cell.options(&self.config, cuda), cell.link, cuda);
            needs.packages.extend(packages.into_iter().map(String::from));
            if cell.uses_nvrtc() {
                needs.packages.insert("cuda-nvrtc".to_owned());
            }
            needs.folders.extend(scan.folders.iter().chain(&scan.data_paths).chain([&cell.case.folder]).cloned());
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
        if let ArchSpec::Relative(_) = cell.arch {
            return Ok(Err(format!("`{}` needs a GPU to take the architecture from, and none is in use", cell.arch)));
        }
        let compiler = match cell.compiler {
            None => Ok(toolkit.compiler.clone()),
            Some(wanted) => {
                let find = async {
                    Ok(self
                        .provisioner
                        .host_compiler(toolkit, wanted)
                        .await
                        .map_err(|error| crate::text::describe(&error)))
                };
                self.compilers.get(&format!("{} {wanted}", toolkit.spec.name), find).await?
            }
        };
        let options = cell.options(&self.config, Some(toolkit.version));
        let (wanted, declared) = (&options.dependencies, cell.case.python_requirements());
        let install = async {
            Ok(self
                .provisioner
                .dependencies(toolkit, wanted, declared)
                .await
                .map_err(|error| crate::text::describe(&error)))
        };
        let key = format!("{:?}", (&toolkit.spec.name, &wanted.packages, &wanted.pip, declared));
        let dependencies = match self.dependencies.get(&key, install).await? {
            Ok(installed) => installed,
            Err(why) => return Ok(Err(why)),
        };
        let folder = toolkit.workspace.folder()?;
        let [log, compiler_log] = [(); 2].map(|()| LogWriter::new(toolkit.workspace.new_path()));
        log.hide_variables(&wanted.pass_env);
        compiler_log.hide_variables(&wanted.pass_env);
        if !cell.case.is_project() {
            log.show_as(&folder, BUILD_VARIABLE);
        }
        Ok(compiler.map(|compiler| Job {
            options,
            dependencies,
            scan: self.scan(cell, Some(toolkit.version)),
            cell: cell.clone(),
            toolkit: toolkit.clone(),
            requested_packages: asked.clone(),
            arch: cell.arch.fixed().cloned(),
            catalogue: self.config.catalogue.clone(),
            retarget: None,
            config_root: self.config.root.clone(),
            compiler,
            folder,
            log,
            compiler_log,
        }))
    }
}
