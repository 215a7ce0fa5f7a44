//! Whose fault a failed build is: the case's, the combination's, the toolkit's or the machine's.

use super::Job;
use crate::config::Source;
use crate::cuda::Stage;
use crate::plan::Library;
use crate::record::{Outcome, Stop};
use crate::toolkit::{End, Output, tells_of_a_kill};
use regex::Regex;
use std::sync::LazyLock;

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the patterns are constant")
}

/// The line that shows that the machine ran out of something, or killed a tool.
fn machine_fault(log: &str) -> Option<&str> {
    const SIGNS: [&str; 14] = [
        "No space left on device",
        "Disk quota exceeded",
        "Cannot allocate memory",
        "out of memory allocating",
        "memory exhausted",
        "LLVM ERROR: out of memory",
        "Memory allocation failure",
        "atastrophic error: out of memory",
        "Too many open files",
        "Input/output error",
        "Resource temporarily unavailable",
        "error while writing",
        "File size limit exceeded",
        "Could not open output file",
    ];
    // A compiler quotes source lines indented, and those are the user's text.
    let own_lines = || {
        log.lines().filter(|line| {
            !line.starts_with([' ', '\t']) && !line.contains("#error") && !line.contains("static assert")
        })
    };
    own_lines().find(|line| SIGNS.iter().any(|sign| line.contains(sign)) || *line == "Killed" || tells_of_a_kill(line))
}

/// Some tools say nothing of a write that failed, and a later one trips over the short file.
pub fn is_disk_full(folder: &std::path::Path) -> bool {
    crate::files::free_bytes(folder).is_ok_and(|free| free < 16 << 20)
}

/// Whether the same command would end the same way again.
pub fn is_repeatable(output: &Output) -> bool {
    let is_crash = |log: &str| log.contains("internal compiler error") || log.contains("signal");
    match output.end {
        End::Exit(0) => true,
        End::Exit(126 | 127) | End::Signal(_) | End::TimedOut => false,
        end if end.passes_on_a_kill() => false,
        End::Exit(_) => {
            machine_fault(&output.text()).is_none() && !is_crash(&output.text()) && !output.text().is_empty()
        }
    }
}

/// `90a` where nvcc says that it does not know compute_90a or sm_90a.
pub fn refused_architecture(log: &str) -> Option<&str> {
    static REFUSAL: LazyLock<Regex> = LazyLock::new(|| {
        regex(r"nvcc fatal\s*: (?:Unsupported gpu architecture|Unknown arch name|Value) '(?:sm|compute|lto)_(\w+)'")
    });
    Some(REFUSAL.captures(log)?.get(1)?.as_str())
}

/// The stage at which a project's own build stopped.
pub fn stage_in(log: &str) -> Stage {
    static SIGNS: LazyLock<[(Regex, Stage); 3]> = LazyLock::new(|| {
        [
            (regex(r"(?m)^nvlink (error|fatal)"), Stage::DeviceLink),
            (regex(r"ld returned \d+ exit status|linker command failed"), Stage::Link),
            (regex(r"Configuring incomplete, errors occurred|(?m)^configure: error"), Stage::Configure),
        ]
    });
    SIGNS.iter().find(|(sign, _)| sign.is_match(log)).map_or(Stage::Compile, |(_, stage)| *stage)
}

/// Why a library that the build missed is not in the toolkit, if that is the toolkit's lack and not the case's mistake.
fn lacking_library(job: &Job, log: &str) -> Option<String> {
    static MISSED: LazyLock<Regex> = LazyLock::new(|| {
        regex(
            r"fatal error: '?([\w/.]+)(?:: No such file|' file not found)|cannot find -l([\w-]+)|\n\s+CUDA::(\w+)\s+but the target was not found",
        )
    });
    let found = MISSED.captures(log)?;
    let name = found.iter().skip(1).flatten().next()?.as_str();
    let library = Library::owning(name)?;
    let is_static = name.contains("_static");
    let toolkit = &job.toolkit;
    if let Source::Conda(_) = toolkit.spec.source {
        let needed = library.packages.iter().chain(library.static_packages.iter().filter(|_| is_static));
        let package = needed
            .take(if is_static { 1 + library.packages.len() } else { 1 })
            .find(|package| !toolkit.has_package(package))?;
        return Some(match job.asked_packages.contains(*package) {
            true => format!("conda-forge has no {package} for CUDA {}", toolkit.version),
            false => format!(
                "{package} was not installed, since nothing showed that the case uses it; add `libs: [{}]`",
                library.stems[0]
            ),
        });
    }
    let is_member = |file: &String| {
        library.stems.iter().any(|stem| file.starts_with(&format!("lib{stem}")))
            && (!is_static || file.contains("_static"))
    };
    // The small parts come and go between releases, which is the kind of thing that a matrix is to show.
    let is_separate = !library.static_packages.is_empty() || ["cudnn", "nccl"].contains(&library.stems[0]);
    (is_separate && !toolkit.probe().ok()?.libraries.iter().any(is_member))
        .then(|| format!("this toolkit has no {}{} library", if is_static { "static " } else { "" }, library.stems[0]))
}

/// The verdict on a command that did not succeed.
pub fn judge(job: &Job, stage: Stage, end: End, log: &str) -> Stop {
    if let Some(line) = machine_fault(log) {
        return Stop::because(Outcome::Error, line);
    }
    if end == End::TimedOut || end.is_kill() || end.passes_on_a_kill() {
        return Stop::because(Outcome::Error, format!("the {stage} command {end}"));
    }
    if is_disk_full(&job.folder) {
        return Stop::because(Outcome::Error, "the disk is full");
    }
    let is_cells_own = |number: &str| job.arch.targets().iter().any(|target| target.number() == number);
    let refuses_compiler =
        ["unsupported GNU version", "unsupported clang version"].iter().any(|sign| log.contains(sign));
    if refused_architecture(log).is_some_and(is_cells_own) || refuses_compiler {
        return Stop::at(Outcome::Unsupported, Stage::Compile);
    }
    match lacking_library(job, log) {
        Some(why) => Stop::because(Outcome::Unavailable, why),
        None => Stop::at(Outcome::Failed, stage),
    }
}
