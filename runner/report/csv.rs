//! A row for each cell, for spreadsheets.

use super::Results;
use super::grid::{Axis, Grid};
use crate::text::one_line;
use anyhow::Result;
use std::path::Path;

const HEADER: &str = "case,toolkit,cuda,nvrtc_only,arch,link,variant,compiler,gpu,outcome,stage,expected,flaky,cached,\
                      seconds,diagnosis,cause,fix,error,notes,driver_choice,retargeted";
/// The header starts with this in every release of `matrix`.
const SIGNATURE: &str = "case,toolkit,cuda,nvrtc_only,";

pub fn write_csv(results: &Results, file: &Path) -> Result<()> {
    crate::files::ensure_replaceable(file, |head| head.starts_with(SIGNATURE))?;
    crate::files::write_atomically(file, csv(results)?)
}

pub fn csv(results: &Results) -> Result<String> {
    let grid = Grid::new(results);
    let mut writer = ::csv::Writer::from_writer(Vec::new());
    writer.write_record(HEADER.split(','))?;
    for cell in &results.cells {
        let column = grid.column_of(cell);
        let diagnosis = cell.diagnosis.as_ref().map_or([""; 3], |found| [&found.id, &found.cause, &found.fix]);
        let mut fields = vec![cell.case.clone(), cell.toolkit.clone(), optional(column.version)];
        fields.push(column.is_nvrtc().to_string());
        // Newer columns come last, so that the others keep their places.
        fields.extend(Axis::OF_LINES.iter().filter(|axis| **axis != Axis::DRIVER).map(|axis| axis.of(cell).to_owned()));
        fields.extend([cell.outcome.to_string(), optional(cell.stage)]);
        fields.extend([cell.expected, cell.flaky, cell.cached].map(|flag| flag.to_string()));
        fields.push(format!("{:.3}", cell.seconds()));
        fields.extend(diagnosis.map(str::to_owned));
        fields.extend([
            optional(cell.error.as_ref()),
            cell.notes.join("; "),
            Axis::DRIVER.of(cell).to_owned(),
            optional(cell.retargeted),
        ]);
        writer.write_record(fields.iter().map(|field| as_text(field)))?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

fn optional(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// A spreadsheet would run a field that begins like a formula.
fn as_text(field: &str) -> String {
    let line = one_line(field);
    if line.starts_with(['=', '+', '-', '@']) { format!("'{line}") } else { line }
}
