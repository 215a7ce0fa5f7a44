//! What the watcher (watcher/lib.rs) saw a program do.

use crate::files;
use anyhow::Result;
use std::path::{Path, PathBuf};

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/watcher.so"));
const COUNTERS_BYTES: usize = 4096;

#[derive(Debug, Default)]
pub struct Sighting {
    /// None where no launch function could be intercepted.
    pub launched: Option<u64>,
    /// Kernels whose last launch the driver refused, and its last error.
    pub refused: Option<(u64, u64)>,
    /// The runtime's error that the program never fetched, or 0.
    pub unchecked: u64,
    pub libraries: Vec<PathBuf>,
}

pub struct Watcher(Option<PathBuf>);

impl Watcher {
    pub fn install(folder: &Path) -> Result<Self> {
        let path = folder.join("watcher.so");
        fs_err::write(&path, LIBRARY)?;
        // The loader splits its list of auditors at colons.
        Ok(Self((!LIBRARY.is_empty() && !files::text(&path).contains(':')).then_some(path)))
    }

    /// Makes an empty report, and gives the variables that have a program fill it.
    pub fn watch(&self, report: &Path) -> Result<Vec<(&'static str, String)>> {
        fs_err::write(report, [0; COUNTERS_BYTES])?;
        Ok(self
            .0
            .iter()
            .flat_map(|library| [("LD_AUDIT", files::text(library)), ("MATRIX_WATCH", files::text(report))])
            .collect())
    }
}

pub fn read(report: &Path) -> Result<Sighting> {
    let bytes = fs_err::read(report)?;
    let Some((counters, lines)) = bytes.split_at_checked(COUNTERS_BYTES) else { return Ok(Sighting::default()) };
    let [launched, refused, last_error, hooks, unchecked] =
        std::array::from_fn(|index| u64::from_le_bytes(counters.as_chunks().0[index]));
    Ok(Sighting {
        launched: (hooks > 0).then_some(launched),
        refused: (refused > 0).then_some((refused, last_error)),
        unchecked,
        libraries: String::from_utf8_lossy(lines).lines().map(PathBuf::from).collect(),
    })
}
