//! Finds kernels that use more registers, memory or code than they did before.

use super::CellResult;
use super::grid::Axis;
use std::collections::HashMap;

/// Code size changes slightly with every compiler version.
const CODE_GROWTH_IGNORED_PERCENT: u64 = 10;

/// One line for each kernel that got worse.
pub fn heavier_kernels(old: &CellResult, new: &CellResult) -> Vec<String> {
    let describe = |after: &crate::record::Resources| {
        let before =
            old.resources.iter().find(|before| (&before.kernel, &before.arch) == (&after.kernel, &after.arch))?;
        let measures = [
            ("registers", before.registers, after.registers, 0),
            ("stack and spill bytes", before.stack, after.stack, 0),
            ("shared bytes", before.shared, after.shared, 0),
            ("code bytes", before.code, after.code, before.code * CODE_GROWTH_IGNORED_PERCENT / 100),
        ];
        let grown: Vec<_> = measures
            .iter()
            .filter(|(_, old, new, slack)| *new > old + slack)
            .map(|(name, old, new, _)| format!("{name} {old} → {new}"))
            .collect();
        (!grown.is_empty()).then(|| format!("{} on {}: {}", after.kernel, after.arch, grown.join(", ")))
    };
    new.resources.iter().filter_map(describe).collect()
}

/// For each cell, the kernels that use more than with the previous toolkit. The key is a pointer to the cell.
pub fn since_previous_toolkit<'a>(results: &'a super::Results) -> HashMap<*const CellResult, Vec<String>> {
    let version = |cell: &CellResult| {
        results.toolkits.iter().find(|toolkit| toolkit.name == cell.toolkit).and_then(|toolkit| toolkit.cuda)
    };
    let mut measured: Vec<_> = results.cells.iter().filter(|cell| !cell.resources.is_empty()).collect();
    measured.sort_by_cached_key(|cell| version(cell));
    let mut previous = HashMap::new();
    let mut compare = |cell: &'a CellResult| {
        let line = Axis::OF_LINES.map(|axis| axis.of(cell));
        let before = previous.insert((&cell.case, line), cell)?;
        Some((
            std::ptr::from_ref(cell),
            heavier_kernels(before, cell).iter().map(|line| format!("since {}, {line}", before.toolkit)).collect(),
        ))
    };
    measured.into_iter().filter_map(&mut compare).collect()
}
