//! Predicts which GPUs can run device code, by NVIDIA's rules. Only a run on a GPU gives a verdict.

use super::load::{LoadMethod, Module};
use super::{Capability, Version, releases};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// How a GPU runs a binary: from its machine code, by compiling its PTX, or not at all.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum RunMode {
    Native,
    Jit,
    No,
}

/// The prediction for one binary on one GPU generation.
#[derive(Clone, Debug, Serialize)]
pub struct GpuCompatibility {
    pub runs: RunMode,
    /// None if the code does not run, or needs a driver that is newer than the table of releases.
    pub oldest_driver: Option<&'static str>,
}

/// Returns the worst result among the modules, because each module needs its own code for the GPU.
pub fn forecast<'a>(
    modules: impl IntoIterator<Item = &'a Module>,
    toolkit: Option<Version>,
    gpu: Capability,
) -> GpuCompatibility {
    let driver_of = |version: Version| {
        releases::RELEASES.iter().find(|release| release.version >= version).and_then(|release| release.driver)
    };
    let (runs, driver_for_ptx) =
        match modules.into_iter().map(|module| module.fit(gpu)).max().unwrap_or(LoadMethod::None) {
            LoadMethod::None => return GpuCompatibility { runs: RunMode::No, oldest_driver: None },
            LoadMethod::Native => (RunMode::Native, None),
            LoadMethod::Jit(isa) => {
                (RunMode::Jit, Some(releases::first_with_ptx(isa).and_then(|release| release.driver)))
            }
        };
    let driver_for_gpu = releases::generation_of(gpu).map(|generation| driver_of(generation.added));
    let minimums: Option<Vec<&str>> =
        [driver_for_ptx, driver_for_gpu, toolkit.map(releases::oldest_driver)].into_iter().flatten().collect();
    let numbers = |driver: &&str| driver.split('.').map(|part| part.parse().unwrap_or(0)).collect::<Vec<u32>>();
    GpuCompatibility { runs, oldest_driver: minimums.and_then(|minimums| minimums.into_iter().max_by_key(numbers)) }
}

/// The compute capabilities in the table of generations, those that the modules were built for, and `others`.
pub fn known_gpus<'a>(modules: impl IntoIterator<Item = &'a Module>, others: &[Capability]) -> BTreeSet<Capability> {
    let own = modules.into_iter().flat_map(|module| &module.0).map(|code| code.target.capability);
    releases::GENERATIONS
        .iter()
        .map(|generation| generation.capability)
        .chain(own)
        .chain(others.iter().copied())
        .collect()
}

/// The GPU generations that can load a cell's code. Those that are not listed cannot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prediction {
    pub native: Vec<Capability>,
    pub jit: Vec<Capability>,
    /// The oldest driver that can compile the cell's PTX.
    pub jit_driver: Option<String>,
}

impl Prediction {
    /// `buildable` lists the architectures that the toolkit supports, which may be newer than the table of generations.
    pub fn of(modules: &[Module], toolkit: Version, buildable: &[Capability]) -> Self {
        let mut prediction = Self::default();
        for gpu in known_gpus(modules, buildable) {
            match forecast(modules, Some(toolkit), gpu) {
                GpuCompatibility { runs: RunMode::Native, .. } => prediction.native.push(gpu),
                GpuCompatibility { runs: RunMode::Jit, oldest_driver } => {
                    prediction.jit.push(gpu);
                    prediction.jit_driver = prediction.jit_driver.or(oldest_driver.map(String::from));
                }
                GpuCompatibility { runs: RunMode::No, .. } => {}
            }
        }
        prediction
    }
}
