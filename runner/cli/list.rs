//! `matrix list`.

use super::selection::Selection;
use super::{ExitStatus, print};
use crate::config::Config;

use crate::plan::{self, Cell};
use crate::progress;
use crate::session::{PlannedRun, native_capability};
use crate::text::{counted, escape_ci_command, one_line};
use anyhow::{Result, ensure};
use itertools::Itertools;
use serde_json::json;

/// GitHub's limit on the jobs of one matrix.
const MAX_JOBS: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
enum Format {
    /// One cell name per line
    #[default]
    Text,
    Json,
    /// A job matrix with a `shard` for each job
    Github,
}

#[derive(Debug, clap::Args)]
pub struct ListArgs {
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// How many jobs `--format github` makes [default: one for each toolkit]
    #[arg(long, value_name = "N")]
    shards: Option<std::num::NonZeroUsize>,
    #[command(flatten)]
    selection: Selection,
}

/// The cells that a run will probably have, as far as that is known without installing toolkits.
pub async fn likely_cells(config: &Config, cells: Vec<Cell>) -> Vec<Cell> {
    let native = native_capability(&cells).await;
    plan::by_toolkit(cells)
        .into_iter()
        .flat_map(|(spec, cells)| plan::resolve_cells(config, cells, spec.likely_version(), &[], native))
        .collect()
}

pub async fn list(args: ListArgs) -> Result<ExitStatus> {
    let PlannedRun { config, plan, .. } = args.selection.plan().await?;
    plan.notes.iter().for_each(|note| progress::say(note));
    if args.format == Format::Github {
        let toolkits_of = |cells: &[Cell]| cells.iter().map(|cell| cell.toolkit.name.clone()).unique().collect_vec();
        let count = args.shards.map_or(toolkits_of(&plan.cells).len().min(MAX_JOBS), usize::from);
        ensure!(count <= MAX_JOBS, "GitHub runs at most {MAX_JOBS} jobs of one matrix");
        let job = |index| {
            let cells = plan::shard(plan.cells.clone(), index, count);
            json!({ "shard": format!("{index}/{count}"), "index": index, "toolkits": toolkits_of(&cells).join(" "), "cells": cells.len() })
        };
        print(&json!({ "include": (1..=count).map(job).collect_vec() }).to_string());
        return Ok(ExitStatus::AsExpected);
    }
    let cells = likely_cells(&config, plan.cells).await;
    let described = |cell: &Cell| {
        let (arch, compiler) = (cell.arch.to_string(), cell.compiler.map(|compiler| compiler.to_string()));
        json!({ "id": cell.id(), "case": cell.case.name, "toolkit": cell.toolkit.name, "arch": arch, "link": cell.link, "variant": cell.variant, "compiler": compiler })
    };
    print(&match args.format {
        Format::Json => format!("[\n{}\n]", cells.iter().map(described).join(",\n")),
        _ => cells.iter().map(|cell| escape_ci_command(one_line(&cell.id()))).join("\n"),
    });
    progress::say(&counted(cells.len(), "cell"));
    Ok(ExitStatus::AsExpected)
}
