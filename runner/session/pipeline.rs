//! Provisioning, building and running, overlapped: each cell moves on as soon as it can.

use super::bundle::Packer;
use super::{Heading, Ledger, Outfitter};
use crate::build::Builder;
use crate::config::{Kind, ToolkitSpec};
use crate::cuda::{Capability, Link, Version};
use crate::gpu::Host;

use crate::plan::{self, Cell, Survey};
use crate::progress;
use crate::record::{Journal, Outcome, Stop, ToolkitFacts};
use crate::toolkit::{self, Toolkit};
use anyhow::Result;
use futures_util::{StreamExt, future, stream};
use itertools::Itertools;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use tokio::sync::Semaphore;

/// How many cells are under way for each job, so that a core never idles while cells wait on a shared step.
const CELLS_FOR_EACH_JOB: usize = 12;

/// Where built cells go.
#[derive(Clone, Copy)]
pub enum Destination<'a> {
    Nowhere,
    Gpu(&'a Host),
    Bundle(&'a Packer),
}

pub struct Pipeline<'a> {
    pub outfitter: Outfitter<'a>,
    pub builder: &'a Builder,
    pub ledger: &'a Ledger,
    pub destination: Destination<'a>,
    /// What `native` means.
    pub native: Option<Capability>,
    /// If given, the cells of these names alone.
    pub only: Option<&'a HashSet<String>>,
    pub rerun_command: &'a dyn Fn(&Cell) -> String,
}

/// A guess at how long a cell takes, so that the longest start first.
fn weight(cell: &Cell, survey: &Survey) -> u32 {
    match &cell.case.kind {
        Kind::CMake { .. } | Kind::Commands { .. } => 3,
        _ if cell.link == Some(Link::Static) && !cell.case.file.libs.is_empty() => 2,
        _ => u32::from(survey.uses_templates()),
    }
}

impl Pipeline<'_> {
    pub async fn run(&self, cells: Vec<Cell>) {
        let under_way = Semaphore::new(self.builder.jobs() * CELLS_FOR_EACH_JOB);
        let toolkits = plan::by_toolkit(cells).into_iter().enumerate();
        future::join_all(toolkits.map(|(position, (spec, cells))| self.run_toolkit(position, spec, cells, &under_way)))
            .await;
        self.builder.trim_cache();
    }

    async fn run_toolkit(&self, position: usize, spec: Arc<ToolkitSpec>, cells: Vec<Cell>, under_way: &Semaphore) {
        let Outfitter { config, provisioner, .. } = self.outfitter;
        let mut needs = self.outfitter.needs(&spec, &cells, matches!(self.destination, Destination::Gpu(_)));
        let sanitizes = matches!(self.destination, Destination::Gpu(host) if !host.sanitize.is_empty());
        needs.packages.extend(sanitizes.then(|| crate::gpu::sanitizer::PACKAGE.to_owned()));
        let toolkit = provisioner
            .provide(&spec, &needs)
            .await
            .map(Arc::new)
            .map_err(|error| crate::text::redact(&format!("{error:#}")));
        let facts = match &toolkit {
            Ok(toolkit) => toolkit.facts(),
            Err(why) => {
                progress::say(&format!("toolkit {} is unavailable: {why}", spec.name));
                ToolkitFacts { unavailable: Some(why.clone()), ..toolkit::declared_facts(&spec) }
            }
        };
        let cuda = facts.cuda;
        if let Some((named, found)) =
            spec.name.parse::<Version>().ok().zip(cuda).filter(|(named, found)| named != found)
        {
            self.ledger.change(|results| {
                results
                    .notes
                    .push(format!("the toolkit named {named} is CUDA {found}, which is the version that counts"))
            });
        }
        self.ledger.set_toolkit(facts);

        let planned = cells.len();
        let buildable =
            toolkit.as_ref().ok().and_then(|toolkit| toolkit.probe().ok()).map_or(&[][..], |probe| &probe.capabilities);
        let mut cells = plan::settle(config, cells, cuda, buildable, self.native);
        cells.retain(|cell| self.only.is_none_or(|only| only.contains(&cell.id())));
        self.ledger.recount(planned, cells.len());
        let case_order: HashMap<&str, usize> =
            config.cases.iter().enumerate().map(|(index, case)| (case.name.as_str(), index)).collect();
        let heading = |index, cell: &Cell| {
            Heading::new(cell, (case_order[cell.case.name.as_str()], position, index), cuda, (self.rerun_command)(cell))
        };

        let toolkit = match toolkit {
            Ok(toolkit) => toolkit,
            Err(why) => {
                let journal = Journal { stop: Some(Stop::because(Outcome::Unavailable, why)), ..Journal::default() };
                return cells
                    .iter()
                    .enumerate()
                    .for_each(|(index, cell)| self.finish(heading(index, cell), journal.clone()));
            }
        };
        let asked = Arc::new(needs.packages);
        let longest_first = cells
            .iter()
            .enumerate()
            .sorted_by_cached_key(|(_, cell)| std::cmp::Reverse(weight(cell, &self.outfitter.survey(cell, cuda))));
        let admitted = stream::iter(longest_first).then(async |cell| (under_way.acquire().await, cell));
        admitted
            .for_each_concurrent(None, async |(_place, (index, cell))| {
                let (heading, mut journal) = (heading(index, cell), Journal::default());
                match self.run_cell(cell, &toolkit, &asked, &heading, &mut journal).await {
                    Ok(true) => self.ledger.enter(&heading, journal),
                    Ok(false) => self.finish(heading, journal),
                    Err(error) => self.finish(heading, Journal { stop: Some(Stop::broken(&error)), ..journal }),
                }
            })
            .await;
    }

    /// Enters a cell that has nothing to run.
    fn finish(&self, heading: Heading, journal: Journal) {
        if let Destination::Bundle(packer) = self.destination {
            packer.add_finished(&heading, &journal);
        }
        self.ledger.enter(&heading, journal);
    }

    /// Says whether the cell went into the bundle.
    async fn run_cell(
        &self,
        cell: &Cell,
        toolkit: &Arc<Toolkit>,
        asked: &Arc<BTreeSet<String>>,
        heading: &Heading,
        journal: &mut Journal,
    ) -> Result<bool> {
        let job = match self.outfitter.job(cell, toolkit, asked).await? {
            Ok(job) => job,
            Err(why) => {
                journal.stop = Some(Stop::because(Outcome::Unavailable, why));
                return Ok(false);
            }
        };
        let (built, runnable) = self.builder.build(&job).await;
        *journal = built;
        match (runnable, self.destination) {
            (Some(runnable), Destination::Gpu(host)) => host.run(&runnable, Some(toolkit), journal).await?,
            (Some(runnable), Destination::Bundle(packer)) => {
                packer.add(heading, journal, runnable, &cell.case, self.outfitter.provisioner).await?;
                return Ok(true);
            }
            _ => {}
        }
        crate::files::discard(&job.folder);
        Ok(false)
    }
}
