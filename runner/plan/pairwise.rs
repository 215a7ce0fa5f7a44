//! Chooses a small set of cells that still covers each pair of axis values.

use super::Cell;
use crate::config::Config;
use crate::cuda::releases;
use indexmap::IndexSet;
use itertools::Itertools;
use std::collections::{BinaryHeap, HashSet};

/// Chooses cells greedily. A hash of the cell's name breaks ties, so the choice is the same on every machine.
pub fn cover(config: &Config, cells: Vec<Cell>) -> Vec<Cell> {
    let mut values = IndexSet::new();
    let mut pairs_of = |cell: &Cell| -> Vec<(u32, u32)> {
        let key = cell.key();
        let axes = key.values().map(|(axis, value)| (Some(axis), value.to_owned()));
        let ids = std::iter::once((None, key.case.clone())).chain(axes);
        let ids: Vec<u32> = ids.map(|value| values.insert_full(value).0 as u32).collect();
        if is_likely_to_build(config, cell) {
            ids.into_iter().array_combinations().map(|[a, b]| (a, b)).collect()
        } else {
            // Such a cell tests only its pair of toolkit and architecture.
            let (toolkit, arch) = (ids[1], ids[2]);
            vec![(toolkit, arch)]
        }
    };
    let pairs: Vec<_> = cells.iter().map(&mut pairs_of).collect();
    let tie_break = |index: usize| *blake3::hash(cells[index].id().as_bytes()).as_bytes();
    let mut queue: BinaryHeap<_> =
        (0..cells.len()).map(|index| (pairs[index].len(), tie_break(index), index)).collect();
    let (mut covered, mut chosen) = (HashSet::new(), HashSet::new());
    while let Some((previous_gain, tie, index)) = queue.pop() {
        match pairs[index].iter().filter(|pair| !covered.contains(*pair)).count() {
            0 => {}
            gain if gain < previous_gain => queue.push((gain, tie, index)),
            _ => {
                covered.extend(pairs[index].iter().copied());
                chosen.insert(index);
            }
        }
    }
    cells.into_iter().enumerate().filter(|(index, _)| chosen.contains(index)).map(|(_, cell)| cell).collect()
}

/// False if the table of releases predicts that the cell will be excluded, or that nvcc will reject its architecture.
fn is_likely_to_build(config: &Config, cell: &Cell) -> bool {
    let (Some(version), Some(arch)) = (cell.toolkit.likely_version(), cell.arch.fixed()) else { return true };
    let buildable = releases::capabilities(version);
    !cell.is_excluded(config, Some(version))
        && arch.targets().iter().all(|target| buildable.contains(&target.capability))
}
