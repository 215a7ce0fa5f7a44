//! compute-sanitizer: where it is, and what its report means.

use crate::cuda::Version;
use crate::record::{End, SanitizerReport};
use crate::toolkit::{Output, Toolkit};
use std::path::{Path, PathBuf};

pub const PACKAGE: &str = "cuda-sanitizer-api";
const PROGRAM: &str = "compute-sanitizer";
const SINCE: Version = Version::new(11, 0);
const FOUND_SOMETHING: i32 = 86;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum, strum::Display, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Tool {
    Memcheck,
    Racecheck,
    Initcheck,
    Synccheck,
}

/// The toolkit's own, or else the machine's.
pub(super) fn find(toolkit: Option<&Toolkit>, in_container: bool) -> Option<PathBuf> {
    if in_container {
        return toolkit.is_some_and(|toolkit| toolkit.version >= SINCE).then(|| PROGRAM.into());
    }
    let nvcc =
        toolkit.and_then(|toolkit| Some(Path::new(&toolkit.probe().ok()?.nvcc)).filter(|nvcc| toolkit.shares(nvcc)));
    let places = [
        nvcc.map(|nvcc| nvcc.with_file_name(PROGRAM)),
        which::which(PROGRAM).ok(),
        Some(Path::new("/usr/local/cuda/bin").join(PROGRAM)),
    ];
    places.into_iter().flatten().find_map(|path| path.canonicalize().ok())
}

pub(super) fn command(program: &Path, tool: Tool) -> Vec<String> {
    // The plain run has judged the API's errors already.
    let options = format!(
        "--tool {tool} --error-exitcode {FOUND_SOMETHING} --target-processes all --require-cuda-init no --report-api-errors no"
    );
    std::iter::once(crate::files::text(program)).chain(options.split(' ').map(String::from)).collect()
}

/// None if the program is clean.
pub(super) fn report(tool: Tool, output: &Output) -> Option<SanitizerReport> {
    let text = output.text();
    let mut lines = text
        .lines()
        .filter_map(|line| line.strip_prefix("========="))
        .map(str::trim)
        .filter(|line| !line.is_empty() && *line != "COMPUTE-SANITIZER");
    let finding = lines.next().unwrap_or_default();
    let is_its_own_trouble = ["Device not supported", "Internal Sanitizer Error", "Failed to initialize", "Unable to"]
        .iter()
        .any(|sign| finding.contains(sign));
    match output.end {
        End::Exit(0) => None,
        End::Exit(FOUND_SOMETHING) if !is_its_own_trouble => {
            let place =
                lines.next().filter(|line| line.starts_with("at ") || line.starts_with("and ")).unwrap_or_default();
            Some(SanitizerReport::Finding(format!("{tool}: {finding} {place}").trim_end().to_owned()))
        }
        End::Exit(127) => Some(SanitizerReport::NotInstalled),
        end => Some(SanitizerReport::Broken(format!("{PROGRAM} {end}: {finding}"))),
    }
}
