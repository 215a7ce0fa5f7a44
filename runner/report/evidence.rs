//! Finds the axis values that separate the cells that stopped from the cells of the same cases that got further.

use super::CellResult;
use super::grid::{Axis, Grid};
use crate::text::some_of;
use itertools::Itertools;
use std::collections::{BTreeSet, HashSet};

/// A rule that needs more axes than this is too complex to be useful.
const MAX_AXES_IN_RULE: usize = 3;

/// Such as `from 13.0 on, for every architecture` or `only when static`; `None` if no simple rule fits.
pub fn evidence(grid: &Grid, stopped: &[&CellResult]) -> Option<String> {
    let stage = stopped.iter().map(|cell| cell.stage).max()?;
    let cases = stopped.iter().map(|cell| cell.case.as_str()).dedup();
    let further: Vec<_> =
        (cases.flat_map(|case| grid.cells_of(case))).filter(|cell| cell.mark().got_past(stage)).collect();
    if further.is_empty() {
        return (stopped.len() > 1).then(|| "no cell gets further".to_owned());
    }
    let all_axes = std::iter::once(Axis::TOOLKIT).chain(Axis::OF_LINES).collect_vec();
    let values_on = |axis: Axis| stopped.iter().map(|cell| axis.of(cell)).collect::<BTreeSet<_>>();
    let values = all_axes.iter().copied().map(values_on).collect_vec();
    // A cell that stopped early never reached a GPU, so having no GPU is an effect of the failure and not a cause.
    let usable: Vec<_> = (0..all_axes.len()).filter(|&i| all_axes[i] != Axis::Gpu || !values[i].contains("")).collect();
    let shared_axes: HashSet<Vec<bool>> = further
        .iter()
        .map(|cell| all_axes.iter().zip(&values).map(|(axis, own)| own.contains(axis.of(cell))).collect())
        .collect();
    let separates = |axes: &Vec<usize>| !shared_axes.iter().any(|shared| axes.iter().all(|&i| shared[i]));
    let axes = (1..=MAX_AXES_IN_RULE).flat_map(|count| usable.iter().copied().combinations(count)).find(separates)?;

    let phrase = |&i: &usize| {
        let list = || some_of(&values[i].iter().map(|value| all_axes[i].label(value)).collect_vec(), 4);
        match all_axes[i] {
            Axis::TOOLKIT => toolkit_phrase(grid, &values[i], &further),
            Axis::ARCH => format!("only for {}", list()),
            Axis::LINK if !values[i].contains("") => format!("only when {}", list()),
            Axis::Gpu => format!("only on {}", list()),
            Axis::Planned(_) => format!("only with {}", list()),
        }
    };
    let mut phrases: Vec<_> = axes.iter().map(phrase).collect();
    let archs = values_on(Axis::ARCH);
    if archs.len() > 1 && further.iter().all(|cell| archs.contains(cell.arch.as_str())) {
        phrases.push("for every architecture".to_owned());
    }
    Some(phrases.join(", "))
}

fn toolkit_phrase(grid: &Grid, stopped: &BTreeSet<&str>, further: &[&CellResult]) -> String {
    let column = |name: &str| &grid.columns[grid.column_position(name)];
    let span = |names: &mut dyn Iterator<Item = &str>| {
        let versions: Option<Vec<_>> = names.map(|name| column(name).version).collect();
        versions?.into_iter().minmax().into_option()
    };
    let mut others = further.iter().map(|cell| cell.toolkit.as_str()).filter(|name| !stopped.contains(name));
    match (span(&mut stopped.iter().copied()), span(&mut others)) {
        (Some((first, _)), Some((_, last_good))) if first > last_good => format!("from {first} on"),
        (Some((_, last)), Some((first_good, _))) if last < first_good => format!("up to {last}"),
        _ => {
            let names = stopped.iter().sorted_by_key(|name| grid.column_position(name));
            format!("only on {}", some_of(&names.map(|name| column(name).label()).collect_vec(), 6))
        }
    }
}
