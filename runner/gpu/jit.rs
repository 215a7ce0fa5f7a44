//! Asking the driver's compiler about a program's PTX. The runtime drops its log, and an older driver logs nothing.

use super::attempt::Attempt;
use super::launch;
use crate::binary::{self, fatbin::Fatbin};
use crate::cuda::{Stage, Version, load::Fit};
use crate::files;
use crate::record::{Outcome, Stop};
use anyhow::Result;
use itertools::Itertools;
use std::path::Path;

/// From this CUDA version on, the driver keeps a log.
const DRIVER_LOGS_SINCE: Version = Version::new(12, 8);

impl Attempt<'_> {
    pub(super) async fn with_jit_errors(&mut self, stop: Option<Stop>, program: &Path) -> Result<Option<Stop>> {
        let failed = Stop::at(Outcome::Failed, Stage::Load);
        let is_alike = |stop: &Stop| (stop.outcome, stop.stage) == (failed.outcome, failed.stage);
        let may_hide_errors = stop.as_ref().map_or(self.gpu.cuda < DRIVER_LOGS_SINCE, is_alike);
        if may_hide_errors && let Some(errors) = self.jit_errors(program).await? {
            let after_command = self.journal.log.find('\n').map_or(0, |end| end + 1);
            self.journal
                .log
                .insert_str(after_command, &format!("The driver's compiler, given this program's PTX:\n{errors}"));
            return Ok(Some(failed));
        }
        Ok(stop)
    }

    /// What the driver's compiler says against the program's own PTX.
    async fn jit_errors(&self, program: &Path) -> Result<Option<String>> {
        let bytes = binary::map(program)?;
        let needs_jit = |fatbin: &Fatbin| {
            let module = fatbin.module();
            matches!(module.fit(self.gpu.capability), Fit::Jit(_))
                && self.runnable.modules.contains(&module)
                && fatbin.has_kernels()
        };
        let own = binary::fatbins(&bytes)?
            .into_iter()
            .filter(needs_jit)
            .take(self.runnable.modules.len())
            .map(|fatbin| fatbin.bytes.to_vec());
        for fatbin in own.filter(|_| !self.in_container).collect_vec() {
            let file = self.scratch.join("module.fatbin");
            fs_err::write(&file, fatbin)?;
            let output = self
                .start(
                    &[files::this_program()?, launch::COMMAND.into(), files::text(&file)],
                    &self.scratch,
                    Vec::new(),
                    self.runnable.run.timeout,
                )
                .await?;
            // Relocatable code loads only with the rest of its program.
            if output.stderr.contains("CUDA_ERROR_INVALID_PTX") && !output.stderr.contains("Unresolved extern") {
                return Ok(Some(output.stderr));
            }
        }
        Ok(None)
    }
}
