//! `matrix fix`: repairing build failures in a private copy, and keeping the repairs that a run of the matrix confirms.

mod case_file;
mod change;
mod cmake;
mod convergence;
mod copy;
mod makefile;
mod patch;
mod repair;
mod rule;
mod sites;
mod source_file;
mod sources;
mod verify;

pub use copy::PrivateCopy;
pub use patch::Patch;
pub use repair::{Repair, Repairer};
pub use verify::Comparison;

use crate::config::Config;
use crate::report::{CellResult, Results};
use anyhow::Result;
use itertools::Itertools;
use std::collections::HashSet;
use std::path::PathBuf;

/// Repairs take several rounds, because one error hides the next and a compiler reports only one missing header at a
/// time.
const MAX_ROUNDS: usize = 30;

/// The results of the matrix before and after the repairs.
pub struct FixResults {
    pub before: Results,
    /// The results with the repairs that were kept.
    pub after: Results,
    /// The cells that still failed or got worse after a repair, which was therefore undone.
    pub rejected: Vec<CellResult>,
}

/// Repairs and reruns until nothing changes, and then undoes the repairs that did not help, so that all repairs left in
/// `repairer` are verified. `run` runs the matrix in the copy.
pub async fn fix(
    repairer: &mut Repairer,
    run: impl AsyncFn(&PrivateCopy) -> Result<(Config, Results)>,
) -> Result<FixResults> {
    let (mut config, before) = run(&repairer.copy).await?;
    let mut after = before.clone();
    for _ in 0..MAX_ROUNDS {
        if !repairer.repair(&config, &after)? {
            break;
        }
        (config, after) = run(&repairer.copy).await?;
    }

    let mut rejected = Vec::new();
    loop {
        let comparison = Comparison::new(&before, &after);
        let files_of = |is_chosen: &dyn Fn(&str) -> bool| -> HashSet<PathBuf> {
            repairer.repairs.iter().filter(|repair| is_chosen(&repair.case)).map(|repair| repair.file.clone()).collect()
        };
        let (all, helpful) = (files_of(&|_| true), files_of(&|case| comparison.helps(case)));
        let mut undone = &all - &helpful;
        // A file that helps one case may harm another.
        if undone.is_empty() && !comparison.worse.is_empty() {
            let suspect = files_of(&|case| comparison.worse.iter().any(|cell| cell.case == case));
            undone = if suspect.is_empty() { all } else { suspect };
        }
        if undone.is_empty() {
            return Ok(FixResults { before, after, rejected });
        }
        let had_repair = |cell: &&CellResult| {
            repairer.repairs.iter().any(|repair| repair.case == cell.case && undone.contains(&repair.file))
        };
        let still_failing = comparison.unchanged.iter().copied().filter(|cell| cell.needs_repair()).filter(had_repair);
        rejected.extend(comparison.worse.iter().copied().chain(still_failing).cloned().collect_vec());
        undone.iter().try_for_each(|file| repairer.copy.revert(file))?;
        repairer.repairs.retain(|repair| !undone.contains(&repair.file));
        after = if repairer.repairs.is_empty() { before.clone() } else { run(&repairer.copy).await?.1 };
    }
}
