//! logs/: a file for each cell that has a log.
//!
//! A log's file name ends in a digest of its text and of the rest of the name. This shows that `matrix` wrote the file
//! and that it is unchanged, and it keeps a results.json from pointing at the log of another run.

use super::CellResult;
use crate::files::{self, StagedFile};
use crate::record::Log;
use anyhow::Result;
use std::collections::{HashMap, HashSet};
use std::io::{ErrorKind, Read};
use std::path::Path;

pub const FOLDER: &str = "logs";
const DIGEST_LENGTH: usize = 10;
const MAX_STEM_LENGTH: usize = 120;

fn open(log: &Log) -> std::io::Result<Box<dyn Read + '_>> {
    Ok(match log {
        Log::Text(text) => Box::new(text.as_bytes()),
        Log::File(path) => Box::new(fs_err::File::open(path)?),
    })
}

fn file_name(stem: &str, log: &Log) -> Result<String> {
    let digest =
        blake3::Hasher::new().update(stem.as_bytes()).update(b"\0").update_reader(open(log)?)?.finalize().to_hex();
    Ok(format!("{stem}.{}.log", &digest[..DIGEST_LENGTH]))
}

/// The cell's id in characters that need no quoting in a shell or a URL.
fn stem(cell: &CellResult) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || "_-.+".contains(c) { c } else { '_' };
    cell.id().trim_start_matches(['.', '-']).replace('/', "--").chars().map(safe).take(MAX_STEM_LENGTH).collect()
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

/// Points `log_content` at the plain files directly in logs/. No other path is opened, whatever `log` says.
pub fn read(cells: &mut [CellResult], out: &Path) -> Result<()> {
    let folder = out.join(FOLDER);
    let is_file = entries(&folder)?;
    for cell in cells {
        let name = cell.log.as_deref().and_then(|log| log.strip_prefix(FOLDER)?.strip_prefix('/'));
        if let Some(name) = name.filter(|&name| is_file.get(name) == Some(&true)) {
            cell.log_content = Log::File(folder.join(name));
        }
    }
    Ok(())
}

/// Writes each cell's `log_content` and sets its `log`. If a write fails, the remaining cells have no `log`.
pub fn write(cells: &mut [CellResult], out: &Path) -> Result<()> {
    cells.iter_mut().for_each(|cell| cell.log = None);
    let folder = out.join(FOLDER);
    fs_err::create_dir_all(&folder)?;
    let is_file = entries(&folder)?;
    let mut taken = HashSet::new();
    for cell in cells.iter_mut().filter(|cell| !cell.log_content.is_empty()) {
        let (stem, log) = (stem(cell), &cell.log_content);
        let mut name = file_name(&stem, log)?;
        for copy in 2.. {
            if !taken.contains(&name) && is_file.get(&name).is_none_or(|&is_file| is_file && is_ours(&folder, &name)) {
                break;
            }
            name = file_name(&format!("{stem}-{copy}"), log)?;
        }
        if !is_file.contains_key(&name) {
            StagedFile::new(&folder.join(&name), |sink| Ok(std::io::copy(&mut open(log)?, sink).map(drop)?))?
                .publish()?;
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
        if is_file && !kept.contains(name.as_str()) && (files::is_staged_file(&name) || is_ours(&folder, &name)) {
            fs_err::remove_file(folder.join(name))?;
        }
    }
    Ok(())
}

fn is_ours(folder: &Path, name: &str) -> bool {
    name.strip_suffix(".log").and_then(|rest| rest.rsplit_once('.')).is_some_and(|(stem, digest)| {
        digest.len() == DIGEST_LENGTH && file_name(stem, &Log::File(folder.join(name))).is_ok_and(|own| own == name)
    })
}
