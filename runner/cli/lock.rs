//! `matrix lock`.

use super::selection::Selection;
use super::{Status, untrusted};
use crate::config::Source;
use crate::session::{JobFactory, PlannedRun};
use crate::toolkit::conda;
use crate::toolkit::lock::Lock;
use crate::{plan, progress};
use anyhow::{Context, Result, bail};
use itertools::Itertools;

pub async fn lock(selection: Selection) -> Result<Status> {
    let config = selection.load()?;
    let Some(file) = config.lock_file() else {
        bail!("there is no matrix.yaml here or above, so there is nothing to pin")
    };
    let PlannedRun { config, provisioner, plan, .. } = selection.plan_with(config, Lock::renew(file.clone())?).await?;
    let factory = JobFactory::new(config.clone(), provisioner.clone());
    for (spec, cells) in plan::by_toolkit(plan.cells) {
        match provisioner.pin(&spec, &factory.needs(&spec, &cells, false)).await {
            Err(error) if spec.optional => {
                progress::say(&format!("the optional toolkit {} keeps its pin: {error:#}", spec.name))
            }
            pinned => pinned.with_context(|| format!("toolkit {}", spec.name)).map_err(untrusted)?,
        }
        let cuda = spec.likely_version();
        let wanted =
            cells.iter().map(|cell| (cell.options(&config, cuda).dependencies, cell.case.python_requirements()));
        for (wanted, declared) in
            wanted.unique_by(|(wanted, declared)| (wanted.packages.clone(), wanted.pip.clone(), *declared))
        {
            provisioner.pin_dependencies(cuda, &wanted, declared).await.map_err(untrusted)?;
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
            provisioner.conda.resolve(&request).await.map_err(untrusted)?;
        }
    }
    provisioner.lock.save()?;
    progress::say(&format!("wrote {}", file.display()));
    Ok(Status::AsExpected)
}
