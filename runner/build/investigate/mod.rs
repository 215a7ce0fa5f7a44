//! Finding the cause of a failed build by evidence: the toolkits' own files, the error's location, and experiments.
//!
//! None of this changes a verdict. It adds an `Investigation` to the record, which `diagnose` puts into words.

mod collisions;
mod experiment;
mod lookup;
mod preprocessed;
mod remedies;

pub use experiment::FailedCall;
pub use lookup::ToolkitRegistry;

use super::{Builder, Job};
use crate::diagnose::{self, Diagnosis, Evidence};
use crate::record::{BuildRecord, Finding, Outcome, Remedy, RemedyOutcome};
use crate::{files, judge, settings};
use anyhow::Result;
use experiment::Experiments;
use preprocessed::Origin;

/// The diagnoses that say which name is missing. An investigation may find why the code asks for it.
const ABOUT_NAMES: [&str; 5] =
    ["name-removed", "name-too-new", "header-removed", "header-too-new", "signature-changed"];
/// The diagnoses for which the log alone cannot say which macro, namespace or vendored copy is at fault.
const LACKING_DETAIL: [&str; 3] = ["macro-collision", "namespace-collision", "cccl-versions-mixed"];
/// The diagnoses that name an error but have no tested remedy.
const LACKING_REMEDY: [&str; 7] = [
    "error-directive",
    "library-assertion",
    "host-compiler-too-new",
    "glibc-too-new",
    "compiler-crashed",
    "noinline-macro-clash",
    "deprecated-as-error",
];

impl Builder {
    /// Cells that fail in the same way share one investigation.
    pub(super) async fn investigate(&self, job: &Job, call: FailedCall<'_>, record: &mut BuildRecord) {
        let budget = settings::limits().experiment_time;
        let verdict = judge::build_verdict(record).filter(|verdict| verdict.outcome == Outcome::Failed);
        let errors = diagnose::errors(&call.output);
        let (Some(verdict), Some(error)) = (verdict, errors.first()) else { return };
        let log = format!("$ {}\n{}", call.args.words().join(" "), call.output);
        let (cuda, arch) = (Some(job.toolkit.version), job.arch.as_ref());
        let evidence =
            Evidence { log: &log, stage: verdict.stage, cuda, arch, link: job.cell.link, ..Evidence::default() };
        let from_log = job.catalogue.diagnose(&evidence);
        let is_known_failure = job.cell.expectation(cuda).is_some_and(|rule| {
            from_log.as_ref().is_some_and(|found| rule.because.as_ref().is_none_or(|id| *id == found.id))
        });
        if budget.is_zero()
            || job.retarget.is_some()
            || is_known_failure
            || from_log.as_ref().is_some_and(|found| job.catalogue.is_own(&found.id))
        {
            return;
        }
        let cell = &job.cell;
        let key = files::digest(&(
            &cell.case.name,
            &cell.toolkit.name,
            &job.options.flags,
            &job.compiler,
            job.log.with_aliases(&error.message),
            &from_log,
        ));
        let work = async {
            let mut experiments = Experiments::new(self, job, call, errors, budget)?;
            if let Err(why) = examine(&mut experiments, from_log.as_ref()).await {
                tracing::debug!("the investigation of {} stopped: {why:#}", cell.id());
            }
            Ok(experiments.finish())
        };
        record.investigation = self.investigations.get(&key, work).await.ok().flatten();
    }
}

/// Runs the experiments that fit the diagnosis from the log. An error means that the time budget is used up, or that
/// the machine failed. The findings up to that point are kept.
async fn examine(experiments: &mut Experiments<'_>, from_log: Option<&Diagnosis>) -> Result<()> {
    let mut id = from_log.map(|found| found.id.as_str());
    // Repeating a link cannot show what a flag would have done to the compilations before it.
    let is_link = experiments.found.source.is_none();
    let can_be_tried =
        |remedy: &Remedy| !is_link || remedy.add.iter().all(|flag| flag.starts_with("-l") || flag.contains("openmp"));
    if let Some(remedy) = from_log.and_then(|found| found.remedy.clone()).filter(can_be_tried) {
        match experiments.try_remedy(remedy).await? {
            RemedyOutcome::Builds | RemedyOutcome::OtherErrors => return Ok(()),
            RemedyOutcome::SameError => id = None,
            RemedyOutcome::Unknown => {}
        }
    }
    let is_among = |ids: &[&str]| id.is_some_and(|id| ids.contains(&id));
    let is_in_header = experiments.origin_of_error().is_some_and(|origin| origin != Origin::Project);

    let mut finding = None;
    if id.is_none() || is_in_header || is_among(&LACKING_DETAIL) {
        finding = collisions::find(experiments).await?;
    }
    if let Some(Finding::Vendored { folder, .. }) = &finding {
        remedies::try_without_folder(experiments, folder).await?;
    }
    if finding.is_none() && (id.is_none() || is_among(&ABOUT_NAMES)) {
        finding = remedies::version_tested_early(experiments).await?;
    }
    if finding.is_none() && id == Some("name-removed") {
        experiments.found.deprecation = lookup::deprecation(experiments).await?;
    }
    if finding.is_none() && id.is_none() {
        finding = lookup::compare_toolkits(experiments).await?;
    }
    if finding.is_none() && (id.is_none() || is_among(&LACKING_REMEDY)) {
        // The search records its trials. Its remedy becomes the finding only if the log gave no diagnosis.
        let remedy = remedies::search(experiments).await?;
        if id.is_none() {
            finding = remedy.map(|remedy| Finding::Remedy { remedy });
        }
    }
    if finding.is_none() && id.is_none() && is_in_header {
        finding = collisions::broken_header(experiments).await?;
    }
    experiments.found.finding = finding;
    Ok(())
}
