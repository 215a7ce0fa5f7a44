//! logs/: a file for each cell that has a log.
//!
//! A log's name ends in a digest of the rest of its name and its text. So a file proves by itself that matrix wrote
//! it and nobody has changed it, and no results.json can point at the log of another run.

use super::CellResult;
use crate::files::{self, Draft};
use anyhow::Result;
use std::collections::{HashMap, HashSet};
use std::io::ErrorKind;
use std::path::Path;

pub const FOLDER: &str = "logs";
const DIGEST_LENGTH: usize = 10;
const LONGEST_STEM: usize = 120;

fn file_name(stem: &str, text: &[u8]) -> String {
    let digest = blake3::Hasher::new().update(stem.as_bytes()).update(b"\0").update(text).finalize().to_hex();
    format!("{stem}.{}.log", &digest[..DIGEST_LENGTH])
}

/// The cell's id in characters that need no quoting in a shell or a URL.
fn stem(cell: &CellResult) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || "_-.+".contains(c) { c } else { '_' };
    cell.id().trim_start_matches(['.', '-']).replace('/', "--").chars().map(safe).take(LONGEST_STEM).collect()
}

/// The names in the folder, each with whether it is a plain file. A link in place of the folder is not followed.
fn entries(folder: &Path) -> Result<HashMap<String, bool>> {
    match fs_err::symlink_metadata(folder) {
        Ok(metadata) if metadata.is_dir() => {}
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
        _ => return Ok(HashMap::new()),
    }
    let entry = |entry: std::io::Result<fs_err::DirEntry>| {
        let entry = entry?;
        Ok((entry.file_name().to_string_lossy().into_owned(), entry.file_type()?.is_file()))
    };
    fs_err::read_dir(folder)?.map(entry).collect()
}

/// Fills `log_text` from the plain files directly in logs/. No other path is opened, whatever `log` says.
pub fn read(cells: &mut [CellResult], out: &Path) -> Result<()> {
    let folder = out.join(FOLDER);
    let is_file = entries(&folder)?;
    for cell in cells {
        let name = cell.log.as_deref().and_then(|log| log.strip_prefix(FOLDER)?.strip_prefix('/'));
        if let Some(name) = name.filter(|&name| is_file.get(name) == Some(&true)) {
            let bytes = fs_err::read(folder.join(name))?;
            cell.log_text =
                String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
        }
    }
    Ok(())
}

/// Writes each cell's `log_text` and sets its `log`. After a failure, the cells that are left have no `log`.
pub fn write(cells: &mut [CellResult], out: &Path) -> Result<()> {
    cells.iter_mut().for_each(|cell| cell.log = None);
    let folder = out.join(FOLDER);
    fs_err::create_dir_all(&folder)?;
    let is_file = entries(&folder)?;
    let mut taken = HashSet::new();
    for cell in cells.iter_mut().filter(|cell| !cell.log_text.is_empty()) {
        let (stem, text) = (stem(cell), cell.log_text.as_bytes());
        let can_have = |name: &str| match is_file.get(name) {
            None => true,
            Some(&is_file) => is_file && std::fs::read(folder.join(name)).is_ok_and(|found| found == text),
        };
        let mut name = file_name(&stem, text);
        for copy in 2.. {
            if !taken.contains(&name) && can_have(&name) {
                break;
            }
            name = file_name(&format!("{stem}-{copy}"), text);
        }
        if !is_file.contains_key(&name) {
            Draft::of(&folder.join(&name), &cell.log_text)?.publish()?;
        }
        cell.log = Some(format!("{FOLDER}/{name}"));
        taken.insert(name);
    }
    Ok(())
}

/// Removes the logs that matrix wrote, except those of these cells.
pub fn remove_others(cells: &[CellResult], out: &Path) -> Result<()> {
    let folder = out.join(FOLDER);
    let kept: HashSet<_> = cells.iter().filter_map(|cell| cell.log.as_deref()?.rsplit('/').next()).collect();
    for (name, is_file) in entries(&folder)? {
        if is_file && !kept.contains(name.as_str()) && (files::is_draft(&name) || is_ours(&folder, &name)) {
            fs_err::remove_file(folder.join(name))?;
        }
    }
    Ok(())
}

fn is_ours(folder: &Path, name: &str) -> bool {
    name.strip_suffix(".log").and_then(|rest| rest.rsplit_once('.')).is_some_and(|(stem, digest)| {
        digest.len() == DIGEST_LENGTH
            && std::fs::read(folder.join(name)).is_ok_and(|text| file_name(stem, &text) == name)
    })
}
