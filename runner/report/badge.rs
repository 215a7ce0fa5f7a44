//! An SVG badge. It shows only counts, so it contains none of the user's text.

use super::Results;
use super::mark::{Status, tally};
use anyhow::Result;
use std::path::Path;

const LABEL: &str = "CUDA matrix";
const RED: &str = "#c62828";
const ORANGE: &str = "#b45309";
const YELLOW: &str = "#946800";
const GREEN: &str = "#1a7f37";
const BLUE: &str = "#0b62c4";
const GREY: &str = "#6b7280";

fn message_and_colour(results: &Results) -> (String, &'static str) {
    let tally = tally(&results.cells);
    let count = |status| tally.iter().find(|(counted, _)| *counted == status).map_or(0, |(_, count)| *count);
    let unexpected = count(Status::UnexpectedFailure) + count(Status::UnexpectedSuccess);
    let [passed, flaky, built] = [Status::Passed, Status::Flaky, Status::Built].map(count);
    let (message, colour) = match (passed, flaky, built) {
        _ if unexpected > 0 => return (format!("{unexpected} unexpected"), RED),
        _ if !results.reasons_to_distrust().is_empty() => return ("incomplete".to_owned(), ORANGE),
        (_, 1.., _) => (format!("{passed} passed, {flaky} flaky"), YELLOW),
        (1.., _, 0) => (format!("{passed} passed"), GREEN),
        (1.., _, _) => (format!("{passed} passed, {built} only built"), GREEN),
        (0, _, 1..) => (format!("{built} built, not run"), BLUE),
        (0, _, 0) => ("none passed".to_owned(), GREY),
    };
    let with_notes = results.cells.iter().filter(|cell| cell.mark().has_notes).count();
    let others =
        [(count(Status::Skipped), "skipped"), (count(Status::Unavailable), "unavailable"), (with_notes, "with notes")]
            .into_iter()
            .filter(|(count, _)| *count > 0);
    (others.fold(message, |message, (count, words)| format!("{message}, {count} {words}")), colour)
}

pub fn write_badge(results: &Results, file: &Path) -> Result<()> {
    crate::files::ensure_replaceable(file, |head| {
        head.starts_with("<svg ") && head.contains(&format!("aria-label=\"{LABEL}: "))
    })?;
    crate::files::write_atomically(file, badge(results))
}

pub fn badge(results: &Results) -> String {
    let (message, colour) = message_and_colour(results);
    // `textLength` fits the text to this estimate, whichever font the viewer has.
    let [label_length, message_length] = [LABEL, &message].map(|text| text.len() * 13 / 2);
    let (left, right) = (label_length + 12, message_length + 12);
    let (width, message_x) = (left + right, left + 6);
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="20"
     role="img" aria-label="{LABEL}: {message}">
<title>{LABEL}: {message}</title>
<clipPath id="round"><rect width="{width}" height="20" rx="3"/></clipPath>
<g clip-path="url(#round)">
<rect width="{left}" height="20" fill="#444"/><rect x="{left}" width="{right}" height="20" fill="{colour}"/>
</g>
<g fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11">
<text x="6" y="14" textLength="{label_length}">{LABEL}</text>
<text x="{message_x}" y="14" textLength="{message_length}">{message}</text>
</g>
</svg>
"##
    )
}
