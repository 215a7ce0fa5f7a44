//! The line that ends a run: how many compiler calls the cache answered, and why it missed the others.

use super::Job;
use crate::record::BuildRecord;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct CacheSummary {
    hits: usize,
    /// The number of misses for each reason.
    misses: BTreeMap<String, usize>,
}

impl CacheSummary {
    pub fn add(&mut self, job: &Job, record: &BuildRecord) {
        for call in record.calls.iter().filter(|call| !call.is_probe) {
            self.hits += usize::from(call.cached);
            if let Some(miss) = &call.miss {
                *self.misses.entry(job.log.with_aliases(&miss.to_string())).or_default() += 1;
            }
        }
    }

    pub fn line(&self) -> Option<String> {
        let calls = self.hits + self.misses.values().sum::<usize>();
        let mut line = format!("cache: {} of {calls} compiler calls were hits", self.hits);
        if let Some((reason, count)) = self.misses.iter().max_by_key(|(_, count)| **count) {
            line += &format!("; {count} missed because {reason}");
        }
        (calls > 0).then_some(line)
    }
}
