//! One pass over cells, planned or from a bundle: from finding the GPU to the results.

use super::bundle::{Packed, Packer, Unpacked};
use super::{Destination, Ledger, Outfitter, Pipeline};
use crate::build::Builder;
use crate::config::Config;
use crate::gpu::Host;
use crate::gpu::device::{self, Devices, Keeper};
use crate::plan::{Cell, Plan};
use crate::progress;
use crate::record::Stop;
use crate::report::{Results, Shard};
use crate::toolkit::{Provisioner, Workspace};
use anyhow::Result;
use futures_util::StreamExt;
use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

/// A planned run.
pub struct Chosen {
    pub config: Config,
    pub provisioner: Arc<Provisioner>,
    pub plan: Plan,
    /// Of the plan before sharding.
    pub digest: String,
    pub shard: Option<Shard>,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct GpuOptions {
    /// Build, and run nothing
    #[arg(long, conflicts_with = "require_gpu")]
    pub no_run: bool,
    /// Exit 3 if there is no GPU
    #[arg(long)]
    pub require_gpu: bool,
    /// Run a failing cell up to N more times; one that then passes is marked flaky
    #[arg(long, value_name = "N", default_value_t)]
    pub retries: u32,
    /// Run each cell that passes under these tools of compute-sanitizer too
    #[arg(long, value_name = "LIST", value_enum, value_delimiter = ',')]
    pub sanitize: Vec<crate::gpu::sanitizer::Tool>,
}

impl GpuOptions {
    pub fn sanitize_args(&self) -> Vec<String> {
        self.sanitize.iter().map(|tool| format!("--sanitize={tool}")).collect()
    }
}

/// The GPUs to run on, if any. What their absence means for the run goes into the results.
async fn find_host(
    options: &GpuOptions,
    workspace: &Arc<Workspace>,
    jobs: usize,
    results: &mut Results,
) -> Result<Option<(Host, Keeper)>> {
    if options.no_run {
        return Ok(None);
    }
    match device::find().await {
        (Devices::Found { gpus, uuids, library }, keeper) => {
            progress::say(&format!("running on {}", gpus[0].label()));
            if let Some(other) = gpus.iter().find(|gpu| **gpu != gpus[0]) {
                results.notes.push(format!("the {} was not used; CUDA_VISIBLE_DEVICES chooses it", other.name));
            }
            results.gpus = vec![gpus[0].clone()];
            let mut host = Host::new(&gpus, &uuids, &library, workspace.clone(), jobs)?;
            (host.retries, host.sanitize) = (options.retries, options.sanitize.clone());
            return Ok(Some((host, keeper)));
        }
        (Devices::None(why), _) if options.require_gpu => {
            results.problems.push(format!("--require-gpu was given, and {why}"))
        }
        (Devices::None(why), _) => progress::say(&format!("{why}, so cells are built and not run")),
        (Devices::Broken(why), _) => results.problems.push(format!("the GPU can't be used: {why}")),
    }
    Ok(None)
}

fn close(ledger: Ledger, host: Option<&Host>) -> Results {
    let mut results = ledger.close();
    results.problems.extend(host.and_then(Host::breakdown).cloned());
    results
}

pub struct Pass<'a> {
    pub jobs: usize,
    pub use_cache: bool,
    pub out: &'a Path,
    pub gpu: &'a GpuOptions,
    /// If given, the planned cells of these names alone.
    pub only: Option<&'a HashSet<String>>,
    /// Where to pack what is built.
    pub bundle: Option<&'a Path>,
}

impl Pass<'_> {
    pub async fn over_bundle(
        &self,
        Unpacked { mut results, catalogue, cells }: Unpacked,
        workspace: &Arc<Workspace>,
    ) -> Result<Results> {
        let found = find_host(self.gpu, workspace, self.jobs, &mut results).await?;
        let host = found.as_ref().map(|(host, _)| host);
        let ledger = Ledger::new(results, Arc::new(catalogue), cells.len());
        let run = async |mut cell: Packed| {
            if let Some((runnable, host)) = cell.runnable.as_ref().zip(host)
                && let Err(error) = host.run(runnable, None, &mut cell.journal).await
            {
                cell.journal.stop = Some(Stop::broken(&error));
            }
            ledger.enter(&cell.heading, cell.journal);
        };
        ledger.keep_during(futures_util::stream::iter(cells).for_each_concurrent(256, run), self.out).await?;
        Ok(close(ledger, host))
    }

    pub async fn over(&self, chosen: Chosen, rerun_command: &dyn Fn(&Cell) -> String) -> Result<Results> {
        let Chosen { config, provisioner, plan, digest, shard } = chosen;
        let mut results = super::outline(&config, &plan.cells);
        (results.configuration, results.notes, results.shards) = (digest, plan.notes, shard.into_iter().collect());
        let found = find_host(self.gpu, &provisioner.workspace, self.jobs, &mut results).await?;
        let host = found.as_ref().map(|(host, _)| host);
        let native = match host {
            Some(host) => Some(host.gpu.capability),
            None => super::native_for(&plan.cells).await,
        };
        let packer = self.bundle.map(|_| Packer::default());
        let destination = packer.as_ref().map(Destination::Bundle).or(host.map(Destination::Gpu));
        let builder = Builder::new(provisioner.clone(), self.jobs, self.use_cache, destination.is_some())?;
        let ledger = Ledger::new(results, config.catalogue.clone(), plan.cells.len());
        let pipeline = Pipeline {
            outfitter: Outfitter::new(&config, &provisioner),
            builder: &builder,
            ledger: &ledger,
            destination: destination.unwrap_or(Destination::Nowhere),
            native,
            only: self.only,
            rerun_command,
        };
        let is_whole = ledger.keep_during(pipeline.run(plan.cells), self.out).await?;
        provisioner.remove_containers().await;
        if let Some((packer, path)) = packer.zip(self.bundle).filter(|_| is_whole) {
            let diagnoses = config.diagnoses_text.clone().map(|text| (text, config.profile.clone()));
            match packer.write(path, ledger.outline(), diagnoses).and_then(|()| Ok(fs_err::metadata(path)?.len())) {
                Ok(size) => progress::say(&format!("wrote {} ({})", path.display(), indicatif::DecimalBytes(size))),
                Err(error) => {
                    ledger.change(|results| results.problems.push(format!("the bundle was not written: {error:#}")))
                }
            }
        }
        Ok(close(ledger, host))
    }
}
