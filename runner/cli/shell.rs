//! `matrix shell`.

use super::list::likely_cells;
use super::selection::{Archs, Selection, SourceArgs};
use super::{ExitStatus, machine_error};
use crate::build::{BuildEnv, Builder, display_command};
use crate::config::{Kind, yaml::suggest};
use crate::plan::{self, Cell};
use crate::session::{JobFactory, PlannedRun, unless_signalled};
use crate::toolkit::{CellDir, Command, Executor};
use crate::{files, progress};
use anyhow::{Context, Result, anyhow};
use itertools::Itertools;
use std::sync::Arc;
use tokio::signal::unix::{SignalKind, signal};

/// The exit status if a signal ended the user's command.
const KILLED_STATUS: i32 = 128;

#[derive(Debug, clap::Args)]
pub struct ShellArgs {
    /// A cell as `matrix list` names it, or the start of one: case/toolkit
    cell: String,
    #[command(flatten)]
    sources: SourceArgs,
    /// Run this in place of a shell
    #[arg(last = true)]
    command: Vec<String>,
}

/// Finds the named cell. If the plan lacks it, this plans again with the axis values in the name, because they may have
/// come from an earlier command line.
async fn find(args: &ShellArgs) -> Result<(PlannedRun, Cell)> {
    let mut selection = Selection { sources: args.sources.clone(), ..Selection::default() };
    let parts = args.cell.trim_end_matches('/').split('/').collect_vec();
    if args.sources.config.is_none() && crate::config::find(&std::env::current_dir()?)?.is_none() {
        selection.files = vec![format!("{}.cu", parts[0].trim_end_matches(".cu")).into()];
    }
    let mut known = Vec::new();
    for _ in 0..2 {
        let planned = selection.plan().await?;
        let cells = likely_cells(&planned.config, planned.plan.cells.clone()).await;
        let start = format!("{}/", args.cell.trim_end_matches('/'));
        let found = cells
            .iter()
            .find(|cell| cell.id() == args.cell)
            .or_else(|| cells.iter().find(|cell| cell.id().starts_with(&start)));
        if let Some(cell) = found {
            return Ok((planned, cell.clone()));
        }
        known.extend(cells.iter().map(Cell::id));
        selection.cuda = parts.get(1).map(|name| name.to_string()).into_iter().collect();
        selection.arch =
            parts.get(2).and_then(|arch| arch.parse().ok()).map(|arch| Archs(vec![arch])).into_iter().collect();
        selection.link = parts.iter().skip(3).filter_map(|part| part.parse().ok()).collect();
        selection.compiler = parts.iter().skip(3).filter_map(|part| part.parse().ok()).collect();
    }
    Err(anyhow!("there is no cell `{}`{}", args.cell, suggest(&args.cell, known.iter().map(String::as_str))))
}

pub async fn shell(args: ShellArgs) -> Result<ExitStatus> {
    let (planned, cell) = find(&args).await?;
    let opened = open(&planned, cell, &args.command);
    let status = unless_signalled(&[SignalKind::terminate(), SignalKind::hangup()], opened).await?;
    planned.provisioner.remove_containers().await;
    Ok(status
        .transpose()
        .map_err(machine_error)?
        .map_or(ExitStatus::Untrusted, |status| ExitStatus::Forwarded(status as u8)))
}

async fn open(PlannedRun { config, provisioner, .. }: &PlannedRun, cell: Cell, user_command: &[String]) -> Result<i32> {
    let factory = JobFactory::new(config.clone(), provisioner.clone());
    let needs = factory.needs(
        &cell.toolkit,
        std::slice::from_ref(&cell),
        crate::gpu::device::find().await.0.capability().is_some(),
    );
    let toolkit = Arc::new(provisioner.provide(&cell.toolkit, &needs).await?);
    let buildable = toolkit.probe().map_or(&[][..], |probe| &probe.capabilities);
    let cell = plan::resolve_cells(config, vec![cell], Some(toolkit.version), buildable, None)
        .pop()
        .context("this toolkit's version excludes the cell")?;
    let job = factory.job(&cell, &toolkit, &Arc::new(needs.packages)).await?.map_err(anyhow::Error::msg)?;
    let build = Builder::new(provisioner.clone(), 1, false, false)?;
    let BuildEnv { dir, working, env, commands } = build.prepare(&job).await?;
    let root = dir.as_ref().map_or(&job.folder, |dir| &dir.root);

    let mut lines = commands.iter().map(|(_, argv)| display_command(argv, root)).collect_vec();
    let script = job.folder.join("build.sh");
    files::write_script(&script, &format!("#!/bin/sh -ex\n{}\n", lines.join("\n").replace("$BUILD", "\"$BUILD\"")))?;
    if matches!(cell.case.kind, Kind::Program { .. }) {
        lines.push("$BUILD/program".to_owned());
    }
    files::write_atomically(&job.folder.join("history"), lines.join("\n") + "\n")?;
    if user_command.is_empty() {
        progress::say(&format!(
            "{}, CUDA {}. `$BUILD/build.sh` builds it, and the up arrow recalls:\n  {}",
            cell.id(),
            toolkit.version,
            lines.join("\n  ")
        ));
    }
    let interactive = ["/bin/sh", "-c", "command -v bash >/dev/null && exec bash --norc; exec sh"].map(String::from);
    let terminal =
        ["TERM", "CUDA_VISIBLE_DEVICES"].into_iter().filter_map(|name| Some((name, std::env::var(name).ok()?)));
    let command = Command::new(if user_command.is_empty() { &interactive } else { user_command }, &working)
        .with_env(env)
        .with_env(terminal);
    let command = toolkit.in_environment(
        command
            .with_env([("HISTFILE", files::path_string(&root.join("history"))), ("PS1", "(matrix) \\W \\$ ".into())]),
    );
    // Ctrl-C is for the shell.
    let _ignored = signal(SignalKind::interrupt())?;
    let shared = if let Executor::Container(container) = &toolkit.executor { Some(container) } else { None };
    if let Some(container) = dir.as_ref().and_then(CellDir::container).or(shared.map(|container| &**container)) {
        return container.interact(&command).await;
    }
    let command = match &dir {
        Some(dir) => dir.confined(command)?,
        None => command,
    };
    let mut process = tokio::process::Command::new(&command.argv[0]);
    process.args(&command.argv[1..]).current_dir(&command.folder).env_clear().envs(command.env.clone());
    let status = process.status().await.with_context(|| format!("can't start {}", command.argv[0]))?;
    Ok(status.code().unwrap_or(KILLED_STATUS))
}
