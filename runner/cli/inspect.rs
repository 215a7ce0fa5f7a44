//! `matrix inspect`.

use super::{ExitStatus, print};
use crate::binary::{self, inspect::Contents};
use crate::cuda::forecast::{RunMode, forecast, known_gpus};
use crate::cuda::load::{LoadMethod, Module};
use crate::cuda::{Capability, Target, releases};
use crate::progress;
use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde_json::json;
use std::path::PathBuf;

#[derive(Debug, clap::Args)]
pub struct InspectArgs {
    /// An executable, shared library, archive, object, fat binary or Python wheel
    file: PathBuf,
    /// Exit 1 unless all of its kernels load on these GPUs, such as sm_75,sm_90
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    require: Vec<Target>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn describe(module: &Module) -> String {
    let isa = |(major, minor)| format!(" (PTX {major}.{minor})");
    module
        .0
        .iter()
        .sorted()
        .dedup()
        .map(|code| format!("{}{}", code.target, code.ptx.map(isa).unwrap_or_default()))
        .join(", ")
}

pub fn inspect(args: InspectArgs) -> Result<ExitStatus> {
    ensure!(!args.file.is_dir(), "{} is a folder", args.file.display());
    let hint = "hint: a run keeps no programs; `matrix shell CELL` builds one as $BUILD/program";
    ensure!(args.file.exists(), "there is no file {}\n{hint}", args.file.display());
    let contents =
        Contents::of(&binary::map(&args.file)?).with_context(|| format!("can't inspect {}", args.file.display()))?;
    let Contents { modules, with_kernels, toolkits, needed } = &contents;
    let forecast_for = |gpu| forecast(with_kernels, toolkits.last().copied(), gpu);
    let modules_lacking = |gpu| {
        with_kernels
            .iter()
            .filter(|module| module.fit(gpu) == LoadMethod::None)
            .map(|module| modules[module])
            .sum::<usize>()
    };
    let total: usize = with_kernels.iter().map(|module| modules[module]).sum();
    let required = args.require.iter().map(|target| target.capability).collect_vec();
    let unmet = required
        .iter()
        .filter(|gpu| forecast_for(**gpu).runs == RunMode::No)
        .map(|gpu| format!("sm_{}", gpu.0))
        .collect_vec();
    // GPUs before Maxwell are shown only if the code runs on them.
    let is_shown = |gpu: &Capability| *gpu >= releases::MAXWELL || forecast_for(*gpu).runs != RunMode::No;
    let gpus = known_gpus(with_kernels, &required).into_iter().filter(|gpu| is_shown(gpu) || required.contains(gpu));
    let name_of = |gpu| releases::generation_of(gpu).map_or("", |generation| generation.name);

    if args.json {
        let module = |(module, count): (&Module, &usize)| {
            let code = module.0.iter().map(
                |code| json!({ "arch": code.target, "ptx": code.ptx.map(|(major, minor)| format!("{major}.{minor}")) }),
            );
            json!({ "code": code.collect_vec(), "count": count, "has_kernels": with_kernels.contains(module) })
        };
        let gpu = |gpu: Capability| {
            let forecast = forecast_for(gpu);
            json!({ "arch": format!("sm_{}", gpu.0), "generation": name_of(gpu), "runs": forecast.runs, "oldest_driver": forecast.oldest_driver, "modules_lacking": modules_lacking(gpu) })
        };
        let (modules, gpus) = (modules.iter().map(module).collect_vec(), gpus.map(gpu).collect_vec());
        print(&serde_json::to_string_pretty(
            &json!({ "cuda": toolkits, "needs": needed, "modules": modules, "gpus": gpus, "unmet": unmet }),
        )?);
    } else {
        let or = |text: String, otherwise: &str| {
            if text.is_empty() { otherwise.to_owned() } else { crate::text::one_line(&text) }
        };
        print(&format!(
            "built by CUDA: {}\nneeds: {}",
            or(toolkits.iter().join(", "), "unknown"),
            or(needed.iter().join(", "), "nothing")
        ));
        print(if with_kernels.is_empty() { "it holds no kernels" } else { "\nmodules  device code" });
        for module in with_kernels {
            print(&format!("{:7}  {}", modules[module], describe(module)));
        }
        let gpus = if with_kernels.is_empty() { Vec::new() } else { gpus.collect_vec() };
        if !gpus.is_empty() {
            print("\nPredicted from the code above, not measured:\nGPU     generation  runs    oldest driver");
        }
        for gpu in gpus {
            let forecast = forecast_for(gpu);
            let partly = (forecast.runs == RunMode::No && modules_lacking(gpu) < total)
                .then(|| format!("({} of {total} modules lack it)", modules_lacking(gpu)));
            let last = partly.as_deref().or(forecast.oldest_driver).unwrap_or_default();
            print(
                format!(
                    "sm_{:<4} {:11} {:7} {last}",
                    gpu.0,
                    name_of(gpu),
                    if partly.is_some() { "partly".into() } else { forecast.runs.to_string() }
                )
                .trim_end(),
            );
        }
    }
    if !unmet.is_empty() {
        progress::say(&format!("{} does not run on {}", args.file.display(), unmet.join(", ")));
    }
    Ok(if unmet.is_empty() { ExitStatus::AsExpected } else { ExitStatus::Unexpected })
}
