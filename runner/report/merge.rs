//! Several runs joined into one: shards, a build and its run, or runs on different GPUs.

use super::mark::Mark;
use super::{CellResult, FORMAT, Results, StoredOptions, shards, toolkit_changes};
use crate::record::{Outcome, ToolkitFacts};
use crate::text::some_of;
use anyhow::{Result, ensure};
use indexmap::IndexMap;
use itertools::Itertools;
use std::cmp::Reverse;
use std::collections::HashSet;

/// A cell, with the number of the part that it came from.
type CellOfPart = (usize, CellResult);

/// Merges the parts. Each has a name, which is used in messages.
pub fn merge(parts: Vec<(String, Results)>) -> Result<Results> {
    ensure!(!parts.is_empty(), "there are no results to merge");
    let coverage = shards::coverage(&parts);
    let (names, mut parts): (Vec<_>, Vec<_>) = parts.into_iter().unzip();

    let mut notes: Vec<_> = parts.iter().flat_map(|part| part.notes.clone()).collect();
    let cells = parts.iter_mut().enumerate().flat_map(|(i, part)| part.cells.drain(..).map(move |cell| (i, cell)));
    let cells = join_cells(cells.collect(), &names, &mut notes);
    let toolkits = join_toolkits(&parts, &cells, &names, &mut notes);
    let problems = parts.iter().flat_map(|part| part.problems.clone());
    let problems = problems.filter(|problem| !shards::is_about_missing_shards(problem)).chain(coverage.problems);
    Ok(Results {
        format: FORMAT,
        runner: parts.iter().flat_map(|part| part.runner.split(", ")).filter(|v| !v.is_empty()).unique().join(", "),
        started: parts.iter().map(|part| part.started.clone()).filter(|at| !at.is_empty()).min().unwrap_or_default(),
        seconds: parts.iter().map(|part| part.seconds).sum(),
        configuration: coverage.configuration,
        shards: coverage.shards,
        options: join_options(&parts),
        problems: problems.unique().collect(),
        notes: notes.into_iter().unique().collect(),
        gpus: parts.iter().flat_map(|part| &part.gpus).unique().cloned().collect(),
        since_baseline: None,
        patch: None,
        toolkits,
        cases: parts.iter().flat_map(|part| &part.cases).unique_by(|case| &case.name).cloned().collect(),
        cells: cells.into_iter().map(|(_, cell)| cell).collect(),
    })
}

/// The first part's options, plus every check that another part asked for.
fn join_options(parts: &[Results]) -> Option<StoredOptions> {
    let all = || parts.iter().flat_map(|part| &part.options);
    Some(StoredOptions {
        require_gpu: all().any(|options| options.require_gpu),
        sanitize: all().flat_map(|options| options.sanitize.clone()).unique().collect(),
        ..all().next()?.clone()
    })
}

/// How much a result says about its cell, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Informativeness {
    Unavailable,
    Built,
    Skipped,
    /// This ranks above `Built` because the error may have come after the build. Only a verdict replaces an error.
    Error,
    Verdict,
}

fn informativeness(cell: &CellResult) -> Informativeness {
    match cell.outcome {
        Outcome::Unavailable => Informativeness::Unavailable,
        Outcome::Built => Informativeness::Built,
        Outcome::Skipped => Informativeness::Skipped,
        Outcome::Error => Informativeness::Error,
        Outcome::Passed | Outcome::Failed | Outcome::Unsupported => Informativeness::Verdict,
    }
}

/// Whether the two results cannot both be true of one cell on one machine.
fn contradict(a: Mark, b: Mark) -> bool {
    let one_way = |a: Mark, b: Mark| a.stopped() && b.got_past(a.stage);
    one_way(a, b) || one_way(b, a)
}

fn join_cells(mut cells: Vec<CellOfPart>, names: &[String], notes: &mut Vec<String>) -> Vec<CellOfPart> {
    // Among the results of one cell, the one to keep is sorted first: the most informative, and among equals the worst.
    let rank = |cell: &CellResult| Reverse((informativeness(cell), cell.mark_without_notes(), cell.gpu.is_some()));
    cells.sort_by(|(_, a), (_, b)| a.key.cmp(&b.key).then_with(|| (rank(a), &a.gpu).cmp(&(rank(b), &b.gpu))));
    let mut joined = Vec::<CellOfPart>::with_capacity(cells.len());
    let mut conflicts = Vec::new();
    let mut first_of_cell = 0;
    for (part, cell) in cells {
        if joined.last().is_some_and(|(_, last)| last.key != cell.key) {
            first_of_cell = joined.len();
        }
        let mut is_superseded = false;
        for (_, kept) in &mut joined[first_of_cell..] {
            let supersedes =
                kept.gpu == cell.gpu || (cell.gpu.is_none() && informativeness(&cell) < Informativeness::Verdict);
            let on_different_gpus = kept.gpu.is_some() && cell.gpu.is_some() && kept.gpu != cell.gpu;
            let conflicts_with_kept = !on_different_gpus && contradict(kept.mark(), cell.mark());
            let clears_error = supersedes && cell.outcome == Outcome::Error && kept.outcome != Outcome::Error;
            if conflicts_with_kept || clears_error {
                let reason = cell.reason().map(|reason| format!(": {reason}")).unwrap_or_default();
                kept.notes.push(format!("in {}, this cell's result is \"{}\"{reason}", names[part], cell.mark()));
            }
            if conflicts_with_kept {
                conflicts.push(cell.id());
            }
            is_superseded |= supersedes;
        }
        if !is_superseded {
            joined.push((part, cell));
        }
    }
    conflicts.dedup();
    if !conflicts.is_empty() {
        notes.push(format!("the merged runs disagree, and the worse result is kept, on {}", some_of(&conflicts, 10)));
    }
    joined
}

fn join_toolkits(
    parts: &[Results],
    cells: &[CellOfPart],
    names: &[String],
    notes: &mut Vec<String>,
) -> Vec<ToolkitFacts> {
    let unavailable = cells.iter().filter(|(_, cell)| cell.outcome == Outcome::Unavailable);
    let gaps: HashSet<_> = unavailable.map(|(part, cell)| (*part, &cell.toolkit)).collect();
    let mut by_name = IndexMap::<_, Vec<_>>::new();
    for (part, results) in parts.iter().enumerate() {
        results.toolkits.iter().for_each(|facts| by_name.entry(&facts.name).or_default().push((part, facts)));
    }
    let join = |mut found: Vec<(usize, &ToolkitFacts)>| {
        found.sort_by_key(|(_, facts)| (facts.unavailable.is_some(), facts.nvcc.is_none()));
        let (first_part, mut joined) = (found[0].0, found[0].1.clone());
        for &(part, facts) in &found[1..] {
            let differences = toolkit_changes::differences(&joined, facts);
            if differences.is_empty() {
                joined.contents = joined.contents.iter().chain(&facts.contents).unique().cloned().collect();
            } else {
                let (name, first, other) = (&facts.name, &names[first_part], &names[part]);
                notes.push(format!(
                    "toolkit {name} is not the same build in {first} and {other}: {}",
                    differences.join("; ")
                ));
            }
        }
        // A toolkit that one part lacked stays missing until other parts have filled in all of that part's cells.
        let lacking =
            found.iter().filter(|(part, facts)| facts.unavailable.is_some() && gaps.contains(&(*part, &facts.name)));
        if let Some((_, facts)) = lacking.min_by_key(|(_, facts)| facts.optional) {
            (joined.unavailable, joined.optional) = (facts.unavailable.clone(), facts.optional);
        }
        if joined.unavailable.is_some() {
            joined.optional &= found.iter().all(|(_, facts)| facts.optional || facts.unavailable.is_none());
        }
        joined
    };
    by_name.into_values().map(join).collect()
}
