//! CTest's machine-readable list of the tests that it would run.

use crate::toolkit::Output;
use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;
use std::io::Write;
use std::path::Path;

#[derive(Deserialize)]
struct Listing {
    tests: Vec<ListedTest>,
}

/// One test in the output of `ctest --show-only=json-v1`.
#[derive(Deserialize)]
pub struct ListedTest {
    pub name: String,
    /// Empty if its executable was not found.
    #[serde(default)]
    pub command: Vec<String>,
    #[serde(default)]
    properties: Vec<Property>,
}

#[derive(Deserialize)]
struct Property {
    name: String,
    value: Value,
}

impl ListedTest {
    fn property(&self, name: &str) -> &Value {
        self.properties.iter().find(|property| property.name == name).map_or(&Value::Null, |property| &property.value)
    }

    pub fn will_fail(&self) -> bool {
        *self.property("WILL_FAIL") == true
    }

    pub fn environment(&self) -> impl Iterator<Item = &str> {
        self.property("ENVIRONMENT").as_array().into_iter().flatten().filter_map(Value::as_str)
    }
}

/// The command that writes the list to `file`. It uses a file because only part of a long output is kept in memory.
pub fn list_command(ctest: &Path, args: &[String], file: &Path) -> Vec<String> {
    let start = [
        "/bin/sh",
        "-c",
        r#"exec "$@" >"$0""#,
        &crate::files::path_string(file),
        &crate::files::path_string(ctest),
        "--show-only=json-v1",
    ];
    start.map(String::from).into_iter().chain(args.iter().cloned()).collect()
}

pub fn read_list(file: &Path, output: &Output) -> Result<Vec<ListedTest>> {
    let text = crate::files::read_lossy(file);
    // With --verbose, the settings are printed first.
    let json = &text[text.find("\n{\n").unwrap_or(0)..];
    let listing: Listing = serde_json::from_str(json)
        .with_context(|| format!("can't read ctest's list of tests: {}", output.stderr.trim()))?;
    Ok(listing.tests)
}

/// Sets a property of each of these tests. ctest applies it by name, whichever directory defines the test.
pub fn set_property<'a>(
    build_tree: &Path,
    property: &str,
    values: impl Iterator<Item = (&'a str, String)>,
) -> Result<()> {
    let line = |(name, value): (&str, String)| {
        format!("set_tests_properties([====[{name}]====] PROPERTIES {property} [====[{value}]====])\n")
    };
    let mut file = fs_err::OpenOptions::new().append(true).open(build_tree.join("CTestTestfile.cmake"))?;
    Ok(file.write_all(format!("\n{}", values.map(line).collect::<String>()).as_bytes())?)
}
