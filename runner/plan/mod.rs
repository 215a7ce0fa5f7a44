//! Expands the configuration into cells.

mod cmake_scripts;
mod libraries;
mod pairwise;
mod scan;
mod shard;

pub use cmake_scripts::{GIT_DIRTY_OPTIONS, cacheable_stages};
pub use libraries::{CULIBOS_PACKAGE, Library, link_names};
pub use scan::SourceScan;
pub use shard::shard;

use crate::config::kernel::KernelCompiler;
use crate::config::{
    ArchSpec, Case, CellCoordinates, Compiler, Config, DriverChoice, Kind, Options, Source, ToolkitSpec,
};
use crate::cuda::{Capability, Link, Version, nvcc, releases};
use crate::judge::Expectation;
use crate::record::CellKey;
use anyhow::{Result, bail};
use itertools::{Itertools, iproduct};
use std::sync::Arc;

const MAX_CELLS: usize = 1_000_000;

/// One combination of the axes.
#[derive(Clone, Debug)]
pub struct Cell {
    pub case: Arc<Case>,
    pub toolkit: Arc<ToolkitSpec>,
    pub arch: ArchSpec,
    pub link: Option<Link>,
    pub variant: Option<String>,
    pub compiler: Option<Compiler>,
    pub driver: Option<DriverChoice>,
}

impl Cell {
    pub fn key(&self) -> CellKey {
        CellKey {
            case: self.case.name.clone(),
            toolkit: self.toolkit.name.clone(),
            arch: self.arch.to_string(),
            link: self.link,
            variant: self.variant.clone(),
            compiler: self.compiler.map(|compiler| compiler.to_string()),
            driver_choice: self.driver.map(|driver| driver.to_string()),
        }
    }

    pub fn id(&self) -> String {
        self.key().id()
    }

    fn coordinates(&self, cuda: Option<Version>) -> CellCoordinates<'_> {
        CellCoordinates {
            case: &self.case.name,
            toolkit: &self.toolkit.name,
            cuda,
            arch: self.arch.fixed(),
            link: self.link,
            variant: self.variant.as_deref(),
            compiler: self.compiler,
            driver: self.driver.unwrap_or(DriverChoice::Host),
        }
    }

    pub fn expectation(&self, cuda: Option<Version>) -> Option<Expectation> {
        let rule = self.case.file.expect.iter().find(|rule| rule.when.matches(&self.coordinates(cuda)))?;
        Some(Expectation { stage: *rule.fails, because: rule.because.as_deref().cloned() })
    }

    /// The cell's options: those of the matrix, then the case, then the variant, then the command line.
    pub fn options(&self, config: &Config, cuda: Option<Version>) -> Options {
        let mut options = Options { dependencies: config.dependencies.clone(), ..Options::default() };
        options.extend(&self.case.options(&self.coordinates(cuda)));
        self.variant.iter().for_each(|name| options.extend(&config.variants[name]));
        options.flags.extend_from_slice(&config.flags);
        Options { flags: nvcc::Args::parse(&options.flags).last_wins().words(), ..options }
    }

    pub fn uses_nvrtc(&self) -> bool {
        let Kind::Kernel { launch, .. } = &self.case.kind else { return false };
        launch.compiler == Some(KernelCompiler::Nvrtc) || self.toolkit.nvrtc_only()
    }

    fn is_excluded(&self, config: &Config, cuda: Option<Version>) -> bool {
        config.exclude.iter().chain(self.case.file.exclude.iter()).any(|rule| rule.matches(&self.coordinates(cuda)))
    }
}

/// The cells of a run, with notes on how they were chosen.
pub struct Plan {
    pub cells: Vec<Cell>,
    pub notes: Vec<String>,
}

/// An axis without values counts as having the single value `None`.
fn or_none<T>(values: impl IntoIterator<Item = T>) -> Vec<Option<T>> {
    values.into_iter().map(Some).pad_using(1, |_| None).collect()
}

/// Returns every cell that is not known to be excluded. [`resolve_cells`] excludes the rest once a toolkit's version is known.
pub fn plan(config: &Config, toolkits: &[Arc<ToolkitSpec>]) -> Result<Plan> {
    let mut cells = Vec::new();
    let mut combinations = 0usize;
    for (case, toolkit) in iproduct!(&config.cases, toolkits) {
        let (is_kernel, kernel_compiler) = match &case.kind {
            Kind::Kernel { launch, .. } => (true, launch.compiler),
            _ => (false, None),
        };
        let needs_nvcc = !is_kernel || kernel_compiler == Some(KernelCompiler::Nvcc);
        if needs_nvcc && toolkit.nvrtc_only() {
            continue;
        }
        let uses_nvrtc = toolkit.nvrtc_only() || kernel_compiler == Some(KernelCompiler::Nvrtc);
        let archs = config.archs.values_for(case.file.archs.as_ref());
        // A kernel is not linked, and NVRTC has no host compiler.
        let links = if is_kernel { vec![None] } else { or_none(config.link.values_for(case.file.link.as_ref())) };
        let compilers = if uses_nvrtc { vec![None] } else { or_none(config.compilers.iter().copied()) };
        let variants = or_none(config.variants.keys());
        let drivers = or_none(config.drivers.iter().copied());
        combinations += archs.len() * links.len() * compilers.len() * variants.len() * drivers.len();
        if combinations > MAX_CELLS {
            bail!("the matrix has more than {MAX_CELLS} cells\nhint: split it into profiles");
        }
        let cuda = toolkit.pinned_version();
        for (arch, &link, variant, &compiler, &driver) in iproduct!(&archs, &links, &variants, &compilers, &drivers) {
            let (case, toolkit, arch, variant) = (case.clone(), toolkit.clone(), arch.clone(), variant.cloned());
            let cell = Cell { case, toolkit, arch, link, variant, compiler, driver };
            if !cell.is_excluded(config, cuda) {
                cells.push(cell);
            }
        }
    }
    if cells.is_empty() {
        bail!("no cell is left: `exclude` and the filters remove all of them");
    }
    let mut notes = Vec::new();
    if config.pairwise {
        let all = cells.len();
        cells = pairwise::cover(config, cells);
        notes.push(format!(
            "pairwise: {} of {all} cells cover each pair of axis values; the other {} are not tested",
            cells.len(),
            all - cells.len()
        ));
    }
    Ok(Plan { cells, notes })
}

/// Resolves `native`, `oldest` and `newest` in one toolkit's cells, and removes the cells that its version excludes.
pub fn resolve_cells(
    config: &Config,
    cells: Vec<Cell>,
    cuda: Option<Version>,
    buildable: &[Capability],
    gpu: Option<Capability>,
) -> Vec<Cell> {
    let from_table = cuda.map(releases::capabilities).unwrap_or_default();
    let buildable = if buildable.is_empty() { &from_table } else { buildable };
    let resolved = cells.into_iter().map(|cell| Cell { arch: cell.arch.resolve(gpu, buildable), ..cell });
    resolved.filter(|cell| !cell.is_excluded(config, cuda)).unique_by(Cell::id).collect()
}

/// The cells of each toolkit, in the order of the plan.
pub fn by_toolkit(cells: Vec<Cell>) -> Vec<(Arc<ToolkitSpec>, Vec<Cell>)> {
    let mut groups = indexmap::IndexMap::new();
    for cell in cells {
        groups.entry(cell.toolkit.name.clone()).or_insert_with(|| (cell.toolkit.clone(), Vec::new())).1.push(cell);
    }
    groups.into_values().collect()
}

/// A digest of the cells and of how they are built and judged. It is the same on every machine.
pub fn digest(config: &Config, cells: &[Cell]) -> String {
    let describe = |cell: &Cell| {
        let cuda = cell.toolkit.likely_version();
        let source = match &cell.toolkit.source {
            Source::Conda(specs) => &specs[..],
            Source::Image(name) | Source::Module(name) => std::slice::from_ref(name),
            Source::Wheels(_) | Source::Redist(_) | Source::Dockerfile { .. } | Source::Path(_) => &[],
        };
        crate::files::digest(&(cell.id(), source, cell.options(config, cuda), cell.expectation(cuda), &cell.case.run))
    };
    crate::files::digest(&cells.iter().map(describe).sorted().collect_vec())[..16].to_owned()
}
