//! Telling a missing dependency from a mistake in the case.

use super::Job;
use crate::config::Source;
use crate::cuda::Stage;
use crate::diagnose;
use crate::plan::Library;
use crate::record::{BuildRecord, Missing};
use itertools::Itertools;

/// Why a CUDA library that the build missed is not in the toolkit, unless that is the case's mistake.
fn missing_cuda_library(job: &Job, name: &str) -> Option<String> {
    let library = Library::owning(name)?;
    let is_static = name.contains("_static");
    let toolkit = &job.toolkit;
    if let Source::Conda(_) = toolkit.spec.source {
        let needed = library.packages.iter().chain(library.static_packages.iter().filter(|_| is_static));
        let count = if is_static { 1 + library.packages.len() } else { 1 };
        let package = needed.take(count).find(|package| !toolkit.has_package(package))?;
        if job.asked_packages.contains(*package) {
            return Some(format!("conda-forge has no {package} for CUDA {}", toolkit.version));
        }
        let stem = library.stems[0];
        return Some(format!(
            "{package} was not installed, since nothing showed that the case uses it; add `libs: [{stem}]`"
        ));
    }
    let is_member = |file: &String| {
        library.stems.iter().any(|stem| file.starts_with(&format!("lib{stem}")))
            && (!is_static || file.contains("_static"))
    };
    // The small parts come and go between releases, which is the kind of thing that a matrix is to show.
    let is_separate = !library.static_packages.is_empty() || ["cudnn", "nccl"].contains(&library.stems[0]);
    let is_absent = is_separate && !toolkit.probe().ok()?.libraries.iter().any(is_member);
    is_absent
        .then(|| format!("this toolkit has no {}{} library", if is_static { "static " } else { "" }, library.stems[0]))
}

fn explain(job: &Job, missing: &Missing) -> Option<String> {
    match missing {
        Missing::Header(name) | Missing::Library(name) => missing_cuda_library(job, name),
        Missing::Package(_) | Missing::Program(_) => None,
    }
}

/// What the cell lacks, if that accounts for every failure of its build.
pub fn missing(job: &Job, record: &BuildRecord, output: &str) -> Option<String> {
    if let Some(line) = output.lines().find(|line| line.contains("Read-only file system")) {
        let line = crate::text::brief(line);
        return Some(format!(
            "the build writes outside its private copy, so it must name its own files by relative paths: {line}"
        ));
    }
    let is_configuring = record.failure.is_some_and(|failure| failure.stage == Stage::Configure);
    let mut failures = record.failed_calls().map(|call| call.not_found.clone()).collect_vec();
    if failures.is_empty() || is_configuring {
        failures = vec![diagnose::not_found(output)];
    }
    let reason_for = |not_found: &Vec<Missing>| not_found.iter().find_map(|missing| explain(job, missing));
    let reasons: Vec<String> = failures.iter().map(reason_for).collect::<Option<_>>()?;
    Some(reasons.into_iter().unique().join("; "))
}
