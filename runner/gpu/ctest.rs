//! Running a CMake project's tests: one at a time, so that each has its own driver log.

use super::attempt::Attempt;
use crate::build::CTest;
use crate::files;
use crate::record::{Outcome, Stop, Test};
use anyhow::Result;
use std::path::Path;

impl Attempt<'_> {
    pub(super) async fn run_tests(&mut self, ctest: &Path, tests: &[CTest]) -> Result<Option<Stop>> {
        let (runnable, mut stops) = (self.runnable, Vec::new());
        for test in tests {
            let start = [&files::text(ctest), "--verbose", "--no-tests=ignore"].map(String::from);
            let argv = [&start[..], &test.selection, &runnable.run.args].concat();
            let (stop, output) = self.observe(argv, &runnable.folder, test.will_fail).await?;
            let says_passed = |line: &str| line.contains(&format!(": {} ", test.name)) && line.contains("   Passed ");
            let unstopped = if output.stdout.lines().any(says_passed) { Outcome::Passed } else { Outcome::Built };
            let (outcome, stage, error) =
                stop.clone().map_or((unstopped, None, None), |stop| (stop.outcome, stop.stage, stop.reason));
            self.journal.tests.push(Test { name: test.name.clone(), outcome, stage, seconds: output.seconds, error });
            stops.extend(stop);
        }
        let none_ran = self.journal.tests.iter().all(|test| test.outcome == Outcome::Built);
        stops.extend(none_ran.then(|| Stop::because(Outcome::Built, "every test was skipped")));
        Ok(stops.into_iter().min_by_key(|stop| (stop.outcome != Outcome::Error, stop.outcome != Outcome::Failed)))
    }
}
