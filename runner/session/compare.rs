//! `compare:`: holding a case's output in one cell against its output in the others.

use super::Heading;
use crate::cuda::Stage;
use crate::record::{Journal, Outcome, Stop};
use itertools::{EitherOrBoth, Itertools};

/// The first place where two outputs differ: numbers beyond the tolerance, or any other word.
fn difference(reference: &str, other: &str, tolerance: f64) -> Option<String> {
    fn words(text: &str) -> impl Iterator<Item = &str> {
        text.split(|c: char| c.is_whitespace() || ",;:=()[]{}".contains(c)).filter(|word| !word.is_empty())
    }
    let are_close = |a: &str, b: &str| matches!((a.parse::<f64>(), b.parse::<f64>()), (Ok(a), Ok(b)) if a.is_finite() && (a - b).abs() <= tolerance * a.abs().max(1.0));
    words(reference).zip_longest(words(other)).find_map(|pair| match pair {
        EitherOrBoth::Both(a, b) => (a != b && !are_close(a, b)).then(|| format!("{a} became {b}")),
        _ => Some("its length changed".into()),
    })
}

fn axes(Heading { blank: cell, .. }: &Heading) -> Vec<(&'static str, String)> {
    let others = cell.axes().map(|(axis, value)| (axis, value.unwrap_or_default()));
    [("toolkit", cell.toolkit.clone())].into_iter().chain(others).collect()
}

/// Fails the cells of one case that differ from what most of them print. In a tie, the first cell is right.
pub fn hold_against_each_other(cells: &mut [(Heading, Journal)], tolerance: f64) {
    let outputs = cells.iter().map(|(_, journal)| journal.stdout.clone()).collect_vec();
    let counts = outputs.iter().counts();
    let support = |output: &&String| {
        counts
            .iter()
            .filter(|(other, _)| difference(output, other, tolerance).is_none())
            .map(|(_, count)| count)
            .sum::<usize>()
    };
    let Some(reference) = outputs.iter().unique().min_by_key(|output| std::cmp::Reverse(support(output))) else {
        return;
    };
    let differences = outputs.iter().map(|output| difference(reference, output, tolerance)).collect_vec();
    let agreeing = (0..cells.len())
        .filter(|index| differences[*index].is_none())
        .map(|index| (index, axes(&cells[index].0)))
        .collect_vec();
    for (index, ((heading, journal), difference)) in cells.iter_mut().zip(differences).enumerate() {
        let Some(difference) = difference else { continue };
        // The nearest cell that agrees shows which axis moved the numbers.
        let changes = |other: &[(&str, String)]| {
            other
                .iter()
                .zip(axes(heading))
                .filter(|(from, to)| from.1 != to.1)
                .map(|((axis, from), (_, to))| format!("{axis} {from} to {to}"))
                .collect_vec()
        };
        let nearest = agreeing.iter().min_by_key(|(other, axes)| (changes(axes).len(), other.abs_diff(index)));
        let reason = format!(
            "the output moved from {}: {difference}",
            nearest.map(|(_, axes)| changes(axes).join(" and ")).unwrap_or_default()
        );
        journal.print(&format!("matrix: error: {reason}"));
        journal.stop = Some(Stop::at(Outcome::Failed, Stage::Verify).saying(reason));
    }
}
