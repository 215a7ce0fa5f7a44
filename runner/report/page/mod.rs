//! index.html, a single file that works offline. The Rust code interprets the results, and the scripts only display
//! them.

mod data;

use super::grid::Grid;
use super::problems::Problem;
use anyhow::Result;
use serde::Serialize;
use serde_json::ser::Formatter;
use std::io::{self, Write};

/// The tag that identifies an index.html that `matrix` wrote.
pub const SIGNATURE: &str = r#"<meta name="generator" content="cuda-matrix">"#;

const MARKUP: &str = include_str!("index.html");
const STYLE: &str = include_str!("style.css");
const SCRIPTS: [&str; 5] = [
    include_str!("model.js"),
    include_str!("tile.js"),
    include_str!("table.js"),
    include_str!("cell.js"),
    include_str!("main.js"),
];

pub fn write(grid: &Grid, problems: &[Problem], sink: &mut impl Write) -> Result<()> {
    let markup = MARKUP.replace("/* style */", STYLE).replace("/* scripts */", &SCRIPTS.join("\n"));
    let (before, after) = markup.split_once("/* data */").expect("index.html has a place for the data");
    sink.write_all(before.as_bytes())?;
    data::PageData::new(grid, problems)
        .serialize(&mut serde_json::Serializer::with_formatter(&mut *sink, ScriptSafeFormatter))?;
    Ok(sink.write_all(after.as_bytes())?)
}

/// Escapes `<` in JSON strings, so that no text can close the surrounding `<script>` element.
struct ScriptSafeFormatter;

impl Formatter for ScriptSafeFormatter {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, writer: &mut W, fragment: &str) -> io::Result<()> {
        if fragment.contains('<') {
            writer.write_all(fragment.replace('<', "\\u003c").as_bytes())
        } else {
            writer.write_all(fragment.as_bytes())
        }
    }
}
