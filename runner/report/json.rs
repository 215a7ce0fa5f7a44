//! Reading and writing results.json.

use super::{FORMAT, Results};
use anyhow::{Context, Result, bail};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::ser::Formatter;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

/// The fields that identify a results file of any format.
#[derive(Deserialize)]
struct FormatProbe {
    format: u32,
    #[serde(rename = "cells")]
    _cells: Vec<IgnoredAny>,
}

fn parse<T: DeserializeOwned>(path: &Path) -> Result<serde_json::Result<T>> {
    let mut reader = BufReader::with_capacity(1 << 16, fs_err::File::open(path)?);
    let byte_order_mark = "\u{feff}".as_bytes();
    if reader.fill_buf()?.starts_with(byte_order_mark) {
        reader.consume(byte_order_mark.len());
    }
    Ok(serde_json::from_reader(reader))
}

pub fn read(path: &Path) -> Result<Results> {
    let name = path.display();
    let parsed = match parse::<Results>(path)? {
        Ok(results) if (1..=FORMAT).contains(&results.format) && !results.cells.is_empty() => {
            return Ok(migrate(results));
        }
        unchecked => unchecked,
    };
    // The file is parsed a second time only if it may be invalid, to say what is wrong with it.
    match parse::<FormatProbe>(path)? {
        Err(error) if error.is_io() => Err(error).with_context(|| format!("cannot read {name}")),
        Err(error) if error.is_eof() => bail!("{name} is truncated: {error}"),
        Err(error) => bail!("{name} is not a results file of matrix: {error}"),
        Ok(FormatProbe { format: 1..=FORMAT, .. }) => parsed.map(migrate).with_context(|| format!("{name} is damaged")),
        Ok(FormatProbe { format: 0, .. }) => bail!("{name} is not a results file of matrix: there is no format 0"),
        Ok(FormatProbe { format, .. }) => {
            bail!("{name} has format {format}, newer than the format {FORMAT} that this matrix reads; upgrade matrix")
        }
    }
}

/// Format 1 has a cell's driver only in the label of its GPU.
fn migrate(mut results: Results) -> Results {
    for cell in results.cells.iter_mut().filter(|cell| cell.driver.is_none()) {
        let gpu = results.gpus.iter().find(|gpu| cell.gpu == Some(gpu.label()));
        cell.driver = gpu.map(|gpu| gpu.driver.clone());
    }
    Results { format: FORMAT, ..results }
}

/// Whether the file is a results file, even a truncated or reformatted one. `head` is the start of its text.
pub fn is_results(path: &Path, head: &str) -> bool {
    let after_format = head.strip_prefix("{\n \"format\":").map(|rest| rest.trim_start_matches(char::is_numeric));
    after_format.is_some_and(|rest| rest.starts_with(",\n \"runner\":"))
        || matches!(parse::<FormatProbe>(path), Ok(Ok(_)))
}

pub fn write(results: &Results, sink: &mut impl Write) -> Result<()> {
    results.serialize(&mut serde_json::Serializer::with_formatter(&mut *sink, OneCellPerLine { depth: 0 }))?;
    Ok(writeln!(sink)?)
}

/// Writes each top-level field and each cell on one line. This is half the size of indented JSON, and still suits grep
/// and git.
struct OneCellPerLine {
    depth: usize,
}

impl Formatter for OneCellPerLine {
    fn begin_object<W: ?Sized + Write>(&mut self, writer: &mut W) -> io::Result<()> {
        self.depth += 1;
        writer.write_all(b"{")
    }

    fn end_object<W: ?Sized + Write>(&mut self, writer: &mut W) -> io::Result<()> {
        self.depth -= 1;
        writer.write_all(if self.depth == 0 { b"\n}" } else { b"}" })
    }

    fn begin_object_key<W: ?Sized + Write>(&mut self, writer: &mut W, first: bool) -> io::Result<()> {
        self.separate(writer, first, b"\n ")
    }

    fn begin_array_value<W: ?Sized + Write>(&mut self, writer: &mut W, first: bool) -> io::Result<()> {
        self.separate(writer, first, b"\n  ")
    }
}

impl OneCellPerLine {
    fn separate<W: ?Sized + Write>(&self, writer: &mut W, first: bool, line_break: &[u8]) -> io::Result<()> {
        if !first {
            writer.write_all(b",")?;
        }
        if self.depth == 1 { writer.write_all(line_break) } else { Ok(()) }
    }
}
