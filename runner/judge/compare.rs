//! `compare:`, which checks that a case prints the same output in every cell.

use crate::record::{Axis, CellKey};
use itertools::{EitherOrBoth, Itertools};

/// The first place where two outputs differ: numbers beyond the tolerance, or any other word.
fn difference(reference: &str, other: &str, tolerance: f64) -> Option<String> {
    fn words(text: &str) -> impl Iterator<Item = &str> {
        text.split(|c: char| c.is_whitespace() || ",;:=()[]{}".contains(c)).filter(|word| !word.is_empty())
    }
    let are_close = |a: &str, b: &str| match (a.parse::<f64>(), b.parse::<f64>()) {
        (Ok(a), Ok(b)) => a.is_finite() && (a - b).abs() <= tolerance * a.abs().max(1.0),
        _ => false,
    };
    words(reference).zip_longest(words(other)).find_map(|pair| match pair {
        EitherOrBoth::Both(a, b) => (a != b && !are_close(a, b)).then(|| format!("{a} became {b}")),
        _ => Some("its length changed".into()),
    })
}

/// Such as `toolkit 12.4 to 13.0`, for each axis on which the two cells differ.
fn changes(from: &CellKey, to: &CellKey) -> Vec<String> {
    let change = |axis| {
        let (from, to) = (from.value(axis).unwrap_or_default(), to.value(axis).unwrap_or_default());
        (from != to).then(|| format!("{axis} {from} to {to}"))
    };
    Axis::ALL.into_iter().filter_map(change).collect()
}

/// For each cell of one case, how its output differs from the reference. The reference is the most common output among
/// `voters`, which are the outputs of some of the cells. In a tie, the first one wins.
pub fn differences(cells: &[(&CellKey, &str)], voters: &[&str], tolerance: f64) -> Vec<Option<String>> {
    let counts = voters.iter().copied().counts();
    let votes_for = |output: &&str| -> usize {
        let agreeing = counts.iter().filter(|(other, _)| difference(output, other, tolerance).is_none());
        agreeing.map(|(_, count)| count).sum()
    };
    let outputs = voters.iter().copied().unique();
    let reference = outputs.min_by_key(|output| std::cmp::Reverse(votes_for(output))).unwrap_or_default();
    let differences = cells.iter().map(|(_, output)| difference(reference, output, tolerance)).collect_vec();
    let agreeing = differences.iter().positions(Option::is_none).collect_vec();
    let describe = |(index, difference): (usize, &Option<String>)| {
        let difference = difference.as_ref()?;
        // The most similar cell that matches the reference shows which axis changed the output.
        let candidates = agreeing.iter().map(|other| (changes(cells[*other].0, cells[index].0), other.abs_diff(index)));
        let (nearest, _) = candidates.min_by_key(|(changes, distance)| (changes.len(), *distance))?;
        Some(format!("the output moved from {}: {difference}", nearest.join(" and ")))
    };
    differences.iter().enumerate().map(describe).collect()
}
