//! Splitting a plan between machines.

use super::Cell;
use itertools::Itertools;
use std::collections::HashSet;

/// Returns the cells of shard `index` of `count`, counted from 1.
///
/// The cells of one case and toolkit share their build steps, so they stay together. These groups are sorted by toolkit
/// and divided into equal parts, so that each machine downloads few toolkits.
pub fn shard(cells: Vec<Cell>, index: usize, count: usize) -> Vec<Cell> {
    // A case that compares its cells needs them all in one run.
    let group =
        |cell: &Cell| (cell.case.file.compare.is_none().then(|| cell.toolkit.name.clone()), cell.case.name.clone());
    let mut cells_before = 0;
    let mut chosen = HashSet::new();
    for (key, size) in cells.iter().map(group).counts().into_iter().sorted() {
        // A group goes to the shard that its midpoint falls in. The midpoint is doubled to keep it an integer.
        let twice_midpoint = 2 * cells_before + size;
        if twice_midpoint * count / (2 * cells.len()) + 1 == index {
            chosen.insert(key);
        }
        cells_before += size;
    }
    cells.into_iter().filter(|cell| chosen.contains(&group(cell))).collect()
}
