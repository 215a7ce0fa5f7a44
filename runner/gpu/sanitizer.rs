//! compute-sanitizer: where it is, and what its report means.

use crate::cuda::Version;
use crate::record::{ProcessEnd, SanitizerProblem};
use crate::toolkit::{Output, Toolkit};
use std::path::{Path, PathBuf};

pub const PACKAGE: &str = "cuda-sanitizer-api";
const PROGRAM: &str = "compute-sanitizer";
const FIRST_RELEASE: Version = Version::new(11, 0);
/// compute-sanitizer is told to exit with this status when it finds an error.
const FINDING_STATUS: i32 = 86;
const COMMAND_NOT_FOUND_STATUS: i32 = 127;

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

/// The path of the toolkit's own compute-sanitizer, or else the machine's.
pub(super) fn find(toolkit: Option<&Toolkit>, in_container: bool) -> Option<PathBuf> {
    if in_container {
        return toolkit.is_some_and(|toolkit| toolkit.version >= FIRST_RELEASE).then(|| PROGRAM.into());
    }
    let nvcc = toolkit.and_then(|toolkit| {
        Some(Path::new(&toolkit.probe().ok()?.nvcc)).filter(|nvcc| toolkit.is_shared_with_host(nvcc))
    });
    let candidates = [
        nvcc.map(|nvcc| nvcc.with_file_name(PROGRAM)),
        which::which(PROGRAM).ok(),
        Some(Path::new("/usr/local/cuda/bin").join(PROGRAM)),
    ];
    candidates.into_iter().flatten().find_map(|path| path.canonicalize().ok())
}

pub(super) fn command(program: &Path, tool: Tool) -> Vec<String> {
    // API errors are not reported, because the run without the sanitizer has already checked them.
    let options = format!(
        "--tool {tool} --error-exitcode {FINDING_STATUS} --target-processes all --require-cuda-init no --report-api-errors no"
    );
    std::iter::once(crate::files::path_string(program)).chain(options.split(' ').map(String::from)).collect()
}

/// None if the program is clean.
pub(super) fn report(tool: Tool, output: &Output) -> Option<SanitizerProblem> {
    let text = output.text();
    let mut lines = text
        .lines()
        .filter_map(|line| line.strip_prefix("========="))
        .map(str::trim)
        .filter(|line| !line.is_empty() && *line != "COMPUTE-SANITIZER");
    let finding = lines.next().unwrap_or_default();
    let is_sanitizer_failure =
        ["Device not supported", "Internal Sanitizer Error", "Failed to initialize", "Unable to"]
            .iter()
            .any(|marker| finding.contains(marker));
    match output.end {
        ProcessEnd::Exit(0) => None,
        ProcessEnd::Exit(FINDING_STATUS) if !is_sanitizer_failure => {
            let location =
                lines.next().filter(|line| line.starts_with("at ") || line.starts_with("and ")).unwrap_or_default();
            Some(SanitizerProblem::Finding(format!("{tool}: {finding} {location}").trim_end().to_owned()))
        }
        ProcessEnd::Exit(COMMAND_NOT_FOUND_STATUS) => Some(SanitizerProblem::NotInstalled),
        end => Some(SanitizerProblem::Broken(format!("{PROGRAM} {end}: {finding}"))),
    }
}
