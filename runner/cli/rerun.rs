//! `--rerun-failed`.

use super::run::RunArgs;
use super::selection::Selection;
use crate::cuda::Link;
use crate::plan::Cell;
use crate::report;
use anyhow::{Context, Result, ensure};
use clap::Parser;
use itertools::Itertools;
use std::collections::HashSet;
use std::path::Path;

pub struct Earlier {
    /// The names of the cells that were unexpected.
    pub failures: HashSet<String>,
    /// Its missing cells are still missing after a rerun.
    pub was_interrupted: bool,
}

/// Narrows a selection to what was unexpected last time.
pub fn narrow_to_failures(selection: &mut Selection, out: &Path, from_bundle: bool) -> Result<Earlier> {
    let last = report::load(out).context("--rerun-failed needs the results of an earlier run")?;
    let is_missing = |name: &String| {
        last.toolkits.iter().any(|toolkit| toolkit.name == *name && toolkit.unavailable.is_some() && !toolkit.optional)
    };
    let failures = last.cells.iter().filter(|cell| !cell.expected || is_missing(&cell.toolkit)).collect_vec();
    ensure!(
        !failures.is_empty() || last.problems.is_empty(),
        "the last run must be repeated whole: {}",
        last.problems.join("; ")
    );
    let parse =
        |rerun: &str| RunArgs::try_parse_from(shlex::split(rerun)?.into_iter().skip(1)).ok().map(|args| args.selection);
    let earlier = failures.iter().filter_map(|cell| parse(&cell.rerun)).collect_vec();
    // Whatever is not asked for now is as it was then.
    fn or_earlier<T: Clone>(now: &mut Vec<T>, earlier: &[Selection], field: impl Fn(&Selection) -> &Vec<T>) {
        if now.is_empty() {
            now.extend(earlier.iter().flat_map(field).cloned());
        }
    }
    if let Some(first) = earlier.first().filter(|_| !from_bundle) {
        or_earlier(&mut selection.files, &earlier[..1], |then| &then.files);
        or_earlier(&mut selection.flags, &earlier[..1], |then| &then.flags);
        or_earlier(&mut selection.cuda, &earlier, |then| &then.cuda);
        or_earlier(&mut selection.arch, &earlier, |then| &then.arch);
        or_earlier(&mut selection.compiler, &earlier, |then| &then.compiler);
        let origin = &mut selection.origin;
        origin.config = origin.config.take().or(first.origin.config.clone());
        origin.profile = origin.profile.take().or(first.origin.profile.clone());
        (origin.source, origin.pull) = (origin.source.max(first.origin.source), origin.pull.max(first.origin.pull));
    }
    Ok(Earlier { failures: failures.iter().map(|cell| cell.id()).collect(), was_interrupted: last.was_interrupted() })
}

/// Keeps the planned cells that have these names.
pub fn keep_only(cells: &mut Vec<Cell>, only: &HashSet<String>, selection: &Selection) -> Result<()> {
    if selection.link.is_empty() {
        // The earlier command line may have set link modes, which a case without any can't be given again.
        let with_link =
            |cell: &Cell| [Link::Shared, Link::Static].map(|link| Cell { link: Some(link), ..cell.clone() });
        let more = cells.iter().flat_map(with_link).collect_vec();
        cells.extend(more);
    }
    cells.retain(|cell| cell.arch.fixed().is_none() || only.contains(&cell.id()));
    ensure!(!cells.is_empty(), "none of the cells that were unexpected is among those chosen now");
    Ok(())
}
