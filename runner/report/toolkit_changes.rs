//! Whether two toolkits of one name are the same build.

use crate::record::ToolkitFacts;
use crate::text::some_of;
use crate::toolkit::conda;
use itertools::Itertools;

/// Lists the differences, such as `nvcc 12.8.61 → 12.8.93`. There are none if either toolkit could not be installed.
pub fn differences(old: &ToolkitFacts, new: &ToolkitFacts) -> Vec<String> {
    if [old, new].iter().any(|facts| facts.unavailable.is_some() && facts.nvcc.is_none()) {
        return Vec::new();
    }
    let facts = |toolkit: &ToolkitFacts| {
        [
            ("source", Some(toolkit.source.clone())),
            ("CUDA", toolkit.cuda.map(|version| version.to_string())),
            ("nvcc", toolkit.nvcc.clone()),
            ("host compiler", toolkit.host_compiler.clone()),
        ]
    };
    let changed = std::iter::zip(facts(old), facts(new)).filter(|(old, new)| old != new);
    let mut differences: Vec<_> =
        changed.filter_map(|((name, old), (_, new))| Some(format!("{name} {} → {}", old?, new?))).collect();

    // A package that only one side has is not a difference, because a run installs only the libraries that its cases
    // need.
    let only_in = |one: &ToolkitFacts, other: &ToolkitFacts| {
        one.contents.iter().filter(|item| !other.contents.contains(item)).cloned().collect_vec()
    };
    let replaced: Vec<_> = (only_in(old, new).into_iter().cartesian_product(only_in(new, old)))
        .filter(|(old, new)| component_of(old) == component_of(new))
        .map(|(old, new)| format!("{old} → {new}"))
        .collect();
    if !replaced.is_empty() {
        differences.push(some_of(&replaced, 3));
    }
    differences
}

/// What an item of `contents` is a version of: a package such as `cuda-nvcc` for `cuda-nvcc-12.8.93-hcdd1206_1.conda`,
/// an image's name or an image's id.
fn component_of(item: &str) -> &str {
    let package = conda::parse_file_name(item).map(|(name, ..)| name);
    package.unwrap_or(if item.starts_with("sha256:") { "image id" } else { "image name" })
}
