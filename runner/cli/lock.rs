//! `matrix lock`.

use super::selection::Selection;
use super::{ExitStatus, machine_error};
use crate::config::{DriverChoice, Source};
use crate::session::{JobFactory, PlannedRun};
use crate::toolkit::conda;
use crate::toolkit::lock::Lock;
use crate::{plan, progress};
use anyhow::{Context, Result, bail};
use itertools::Itertools;

#[derive(Debug, clap::Args)]
pub struct LockArgs {
    /// Only look for new CUDA releases that match `latest` or a range, and keep the other pins
    #[arg(long)]
    new_releases: bool,
    #[command(flatten)]
    selection: Selection,
}

pub async fn lock(LockArgs { new_releases, selection }: LockArgs) -> Result<ExitStatus> {
    let config = selection.load()?;
    let Some(file) = config.lock_file() else {
        bail!("there is no matrix.yaml here or above, so there is nothing to pin")
    };
    let lock = if new_releases { Lock::renew_ranges(file.clone()) } else { Lock::renew(file.clone()) }?;
    let PlannedRun { config, provisioner, plan, .. } = selection.plan_with(config, lock).await?;
    if new_releases {
        // The next run pins the new toolkits, and reports any that it cannot install.
        provisioner.lock.save()?;
        return Ok(ExitStatus::AsExpected);
    }
    let factory = JobFactory::new(config.clone(), provisioner.clone());
    for (spec, cells) in plan::by_toolkit(plan.cells) {
        match provisioner.pin(&spec, &factory.needs(&spec, &cells, false)).await {
            Err(error) if spec.optional => {
                progress::say(&format!("the optional toolkit {} was not pinned again: {error:#}", spec.name))
            }
            pinned => pinned.with_context(|| format!("toolkit {}", spec.name)).map_err(machine_error)?,
        }
        let cuda = spec.likely_version();
        let wanted =
            cells.iter().map(|cell| (cell.options(&config, cuda).dependencies, cell.case.python_requirements()));
        for (wanted, declared) in
            wanted.unique_by(|(wanted, declared)| (wanted.packages.clone(), wanted.pip.clone(), *declared))
        {
            provisioner.pin_dependencies(cuda, &wanted, declared).await.map_err(machine_error)?;
        }
        if !matches!(spec.source, Source::Conda(_)) {
            continue;
        }
        let compilers = config.compilers.iter().map(|compiler| conda::Request::compiler(*compiler));
        let is_cmake = |cell: &plan::Cell| matches!(cell.case.kind, crate::config::Kind::CMake { .. });
        let is_meson = |cell: &plan::Cell| matches!(cell.case.kind, crate::config::Kind::Meson { .. });
        let tools = [
            cells.iter().any(is_cmake).then(|| conda::Request::tools(&conda::CMAKE_TOOLS)),
            cells.iter().any(is_meson).then(|| conda::Request::tools(&conda::MESON_TOOLS)),
            (!spec.nvrtc_only()).then(conda::Request::cupti),
        ];
        for request in compilers.chain(tools.into_iter().flatten()) {
            provisioner.conda.resolve(&request).await.map_err(machine_error)?;
        }
    }
    for driver in &config.drivers {
        if let DriverChoice::Branch(branch) = driver
            && let Err(error) = provisioner.conda.resolve(&conda::Request::driver(*branch)).await
        {
            progress::say(&format!("driver {branch} is not pinned: {error:#}"));
        }
    }
    provisioner.lock.save()?;
    progress::say(&format!("wrote {}", file.display()));
    Ok(ExitStatus::AsExpected)
}
