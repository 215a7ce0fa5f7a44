//! Deprecation warnings, with the release that removes the name.

use super::pattern::pattern;
use super::{Diagnosis, tables};

pub const ID: &str = "deprecated";

/// The name that a warning of GCC, Clang or nvcc reports as deprecated.
pub fn name_in(line: &str) -> Option<String> {
    if !line.contains("deprecated") {
        return None;
    }
    let warning = pattern!(
        r#"warning(?: #[\w-]+)?: (?:[a-z ]+ )?["'](.+?)["'](?: \(declared at [^)]*\))? (?:is|was declared) deprecated"#
    );
    let declaration = warning.all(line).next()?;
    // GCC quotes the whole declaration: `cudaError_t cudaThreadSynchronize()`.
    let without_arguments =
        pattern!(r"\(.*| \[with.*|<.*>| = .*|::(?:(?:THRUST|CUB|_V)_\w+|__\d+)\b").replace_all(declaration, "");
    Some(without_arguments.rsplit([' ', '*', '&']).next()?.to_owned())
}

pub fn diagnose(name: &str) -> Diagnosis {
    let cause = match tables::declaration(name).and_then(|known| known.availability.gone) {
        Some(version) => format!("{name} is deprecated, and CUDA {version} removes it."),
        None => format!("{name} is deprecated."),
    };
    let fix = tables::replacement(name).map_or("The warning may name its replacement.".into(), ToString::to_string);
    Diagnosis { id: ID.into(), cause, fix, ..Diagnosis::default() }
}
