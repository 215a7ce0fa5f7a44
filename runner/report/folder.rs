//! The folder of reports. Nothing in it is replaced or removed unless its own content shows that matrix wrote it.

use super::grid::Grid;
use super::problems::problems;
use super::{FORMAT, Results, json, junit, logs, markdown, page};
use crate::files::{self, StagedFile};
use anyhow::{Result, bail};
use std::io::{ErrorKind, Read};
use std::path::Path;

const RESULTS: &str = "results.json";
const JUNIT: &str = "junit.xml";
const TABLE: &str = "table.md";
const PAGE: &str = "index.html";
const RENDERED_REPORTS: [&str; 3] = [JUNIT, TABLE, PAGE];
/// A report's signature is within this many bytes of its start.
const SIGNATURE_SEARCH_BYTES: u64 = 4096;
const TABLE_SIGNATURE: &str = "<!-- Written by cuda-matrix, which replaces this file. -->";

/// Reads results from their folder or their file, with the logs that lie beside them.
pub fn load(path: &Path) -> Result<Results> {
    let file = if path.is_dir() { path.join(RESULTS) } else { path.to_owned() };
    anyhow::ensure!(
        file.exists(),
        "there are no results at {}\nhint: `matrix run` writes them to reports/latest, or to the folder that `--out` names",
        path.display()
    );
    let mut results = json::read(&file)?;
    logs::read(&mut results.cells, file.parent().unwrap_or(Path::new(".")))?;
    Ok(results)
}

/// Prepares `out` for a run. It removes the reports of an earlier run, so that they cannot be mistaken for this run's.
pub fn prepare(out: &Path) -> Result<()> {
    let _lock = lock_and_check(out)?;
    remove(out, &RENDERED_REPORTS)?;
    remove(out, &[RESULTS])?;
    logs::remove_others(&[], out)?;
    // Check now, and not after the run, that the folder is writable.
    StagedFile::of(&out.join(RESULTS), "").map(drop)
}

/// Writes every report, and sets each cell's `log`.
pub fn write(results: &mut Results, out: &Path) -> Result<()> {
    let _lock = lock_and_check(out)?;
    results.format = FORMAT;
    // The results matter most, so they are written even if a log or another report can't be.
    let logs_written = logs::write(&mut results.cells, out);
    let results = &*results;
    let (json, rendered) = std::thread::scope(|scope| {
        let json = scope.spawn(|| StagedFile::new(&out.join(RESULTS), |sink| json::write(results, sink)));
        let rendered = render(results, out);
        (json.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), rendered)
    });
    let json = json?;
    // This order ensures that the folder never has the reports of one run beside the results of another.
    remove(out, &RENDERED_REPORTS)?;
    json.publish()?;
    rendered?.into_iter().try_for_each(StagedFile::publish)?;
    logs::remove_others(&results.cells, out)?;
    logs_written
}

fn render(results: &Results, out: &Path) -> Result<[StagedFile; 3]> {
    let grid = Grid::new(results);
    let problems = problems(&grid);
    Ok([
        StagedFile::new(&out.join(JUNIT), |sink| junit::write(&grid, sink))?,
        StagedFile::of(&out.join(TABLE), format!("{TABLE_SIGNATURE}\n\n{}", markdown::document(&grid, &problems)))?,
        StagedFile::new(&out.join(PAGE), |sink| page::write(&grid, &problems, sink))?,
    ])
}

/// Creates and locks the folder, checks that no report would replace a file of the user's, and removes the drafts that
/// a killed run left. Another run that writes there waits until the returned file is dropped.
fn lock_and_check(out: &Path) -> Result<fs_err::File> {
    fs_err::create_dir_all(out)?;
    let lock = fs_err::File::open(out)?;
    // NFS can't lock a folder.
    lock.file().lock().ok();
    for name in [RESULTS, JUNIT, TABLE, PAGE, logs::FOLDER] {
        let path = out.join(name);
        let is_ours = match fs_err::symlink_metadata(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            metadata if name == logs::FOLDER => metadata?.is_dir(),
            metadata => metadata?.is_file() && has_signature(&path, name)?,
        };
        if !is_ours {
            bail!(
                "{} was not written by matrix, which won't replace it; move it, or give another --out",
                path.display()
            );
        }
    }
    for entry in fs_err::read_dir(out)? {
        let entry = entry?;
        if files::is_staged_file(&entry.file_name().to_string_lossy()) && entry.file_type()?.is_file() {
            fs_err::remove_file(entry.path())?;
        }
    }
    Ok(lock)
}

fn has_signature(path: &Path, name: &str) -> Result<bool> {
    let mut head = Vec::new();
    fs_err::File::open(path)?.take(SIGNATURE_SEARCH_BYTES).read_to_end(&mut head)?;
    let head = String::from_utf8_lossy(&head);
    Ok(match name {
        RESULTS => json::is_results(path, &head),
        JUNIT => head.contains(&format!(" package=\"{}\" ", junit::PACKAGE)),
        TABLE => head.starts_with(TABLE_SIGNATURE),
        _ => head.contains(page::SIGNATURE),
    })
}

fn remove(out: &Path, names: &[&str]) -> Result<()> {
    names.iter().try_for_each(|name| match fs_err::remove_file(out.join(name)) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    })
}
