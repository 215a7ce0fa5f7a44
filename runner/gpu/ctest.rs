//! Running a CMake project's tests: as few at a time as they allow, so that the driver's log is about those alone.

use super::attempt::Attempt;
use crate::build::CTestCall;
use crate::files;
use crate::record::{Outcome, Stop, Test};
use anyhow::Result;
use regex::Regex;
use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

/// Each test's name, with CTest's word for how it went and its seconds.
fn results_in(output: &str) -> HashMap<&str, (&str, f64)> {
    static LINE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^ *(?:\d+/\d+ )?Test +#\d+: (.*?) \.*(?:   |\*\*\*)(\w.*?) +([\d.]+) sec$")
            .expect("the pattern is constant")
    });
    let parts = LINE.captures_iter(output).map(|line| line.extract().1);
    parts.map(|[name, word, seconds]| (name, (word, seconds.parse().unwrap_or(0.0)))).collect()
}

impl Attempt<'_> {
    pub(super) async fn run_tests(&mut self, ctest: &Path, calls: &[CTestCall]) -> Result<Option<Stop>> {
        let (runnable, mut stops) = (self.runnable, Vec::new());
        for call in calls {
            let start = [&files::text(ctest), "--verbose", "--no-tests=ignore"].map(String::from);
            let argv = [&start[..], &call.selection, &runnable.run.args].concat();
            let timeout = runnable.run.timeout * call.tests.len() as u32;
            let (stop, output) = self.observe(argv, &runnable.folder, timeout, call.will_fail).await?;
            let results = results_in(&output.stdout);
            for name in &call.tests {
                let (word, seconds) = results.get(name.as_str()).copied().unwrap_or(("", output.seconds));
                let is_skipped = word == "Skipped" || word.contains("Disabled");
                // Where CTest is content and the driver is not, any of them may be at fault.
                let is_clear = (word == "Passed" || is_skipped) && !output.succeeded();
                let unstopped = if word == "Passed" { Outcome::Passed } else { Outcome::Built };
                let own = stop.clone().filter(|_| !is_clear);
                let (outcome, stage, error) =
                    own.map_or((unstopped, None, None), |stop| (stop.outcome, stop.stage, stop.reason));
                self.journal.tests.push(Test { name: name.clone(), outcome, stage, seconds, error });
            }
            stops.extend(stop);
        }
        let none_ran = self.journal.tests.iter().all(|test| test.outcome == Outcome::Built);
        stops.extend(none_ran.then(|| Stop::because(Outcome::Built, "every test was skipped")));
        Ok(stops.into_iter().min_by_key(|stop| (stop.outcome != Outcome::Error, stop.outcome != Outcome::Failed)))
    }
}
