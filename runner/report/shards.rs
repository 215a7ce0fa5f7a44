//! Checks that the shards given to a merge cover the whole plan.

use super::{Results, Shard};
use crate::text::some_of;
use indexmap::IndexMap;
use itertools::Itertools;
use std::collections::BTreeSet;
use std::fmt;

const MISSING: &str = "missing from the merge: shard ";

impl Shard {
    pub const MAX_COUNT: usize = 10_000;
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

/// The plan and the shards that merged results cover, with any missing or mismatched shards as problems.
pub struct Coverage {
    pub configuration: String,
    pub shards: Vec<Shard>,
    pub problems: Vec<String>,
}

/// Whether an earlier merge reported this problem. The next merge works out again which shards are missing.
pub fn is_about_missing_shards(problem: &str) -> bool {
    problem.starts_with(MISSING)
}

pub fn coverage(parts: &[(String, Results)]) -> Coverage {
    let mut splits = IndexMap::<_, (BTreeSet<Shard>, Vec<String>)>::new();
    for (name, part) in parts {
        for &shard in &part.shards {
            let (shards, names) = splits.entry((&part.configuration, shard.count)).or_default();
            shards.insert(shard);
            names.push(format!("{name} (shard {shard})"));
        }
    }
    // Assume that the user meant the split with the most shards present. In a tie, take the first.
    splits.sort_by_cached_key(|_, (shards, _)| std::cmp::Reverse(shards.len()));
    let Some(((configuration, count), (shards, names))) = splits.shift_remove_index(0) else {
        let configurations: Vec<_> = parts.iter().map(|(_, part)| &part.configuration).sorted().dedup().collect();
        let configuration = match configurations[..] {
            [only] => only.clone(),
            _ => blake3::hash(configurations.iter().join("\n").as_bytes()).to_hex()[..16].to_owned(),
        };
        return Coverage { configuration, shards: Vec::new(), problems: Vec::new() };
    };

    let missing = (1..=count).map(|index| Shard { index, count }).filter(|shard| !shards.contains(shard));
    let missing: Vec<_> = missing.take(Shard::MAX_COUNT).map(|shard| shard.to_string()).collect();
    let mut problems = Vec::new();
    if !missing.is_empty() {
        problems.push(format!("{MISSING}{}", some_of(&missing, 20)));
    }
    // If all the shards of another split are present, they form a complete run and are merged as one.
    for ((other, _), (_, other_names)) in splits.iter().filter(|((_, count), (shards, _))| shards.len() < *count) {
        let how = if *other == configuration { "split of the plan" } else { "configuration" };
        problems.extend(other_names.iter().map(|stray| format!("{stray} came from another {how} than {}", names[0])));
    }
    Coverage { configuration: configuration.clone(), shards: shards.into_iter().collect(), problems }
}
