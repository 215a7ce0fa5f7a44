//! `matrix range`.

use super::common::{CommonArgs, run_planned};
use super::selection::Selection;
use super::{ExitStatus, machine_error, print};
use crate::cuda::{Stage, Version};
use crate::record::{Axis, Outcome};
use crate::report::{self, CellResult, Results};
use crate::session::GpuOptions;
use crate::text::plain_text;
use anyhow::{Result, ensure};
use itertools::Itertools;

#[derive(Debug, clap::Args)]
pub struct RangeArgs {
    #[command(flatten)]
    common: CommonArgs,
    #[command(flatten)]
    gpu: GpuOptions,
    #[command(flatten)]
    selection: Selection,
}

/// The worst cell of each CUDA version. An unsupported cell is chosen only if the version has no other kind.
fn worst_cells(results: &Results) -> Vec<(Version, &CellResult)> {
    const WORST_FIRST: [Outcome; 7] = [
        Outcome::Error,
        Outcome::Failed,
        Outcome::Skipped,
        Outcome::Passed,
        Outcome::Built,
        Outcome::Unavailable,
        Outcome::Unsupported,
    ];
    let worst = |name: &str| {
        results
            .cells
            .iter()
            .filter(|cell| cell.toolkit == name)
            .min_by_key(|cell| WORST_FIRST.iter().position(|outcome| *outcome == cell.outcome))
    };
    results
        .toolkits
        .iter()
        .filter_map(|toolkit| Some((toolkit.cuda?, worst(&toolkit.name)?)))
        .sorted_by_key(|(version, _)| *version)
        .collect()
}

/// Tries every version. A case can fail on one version and pass on both its neighbours, so bisection could give a wrong
/// range.
pub async fn range(mut args: RangeArgs) -> Result<ExitStatus> {
    if args.selection.cuda.is_empty() {
        args.selection.cuda = vec![">=12".into()];
    }
    let planned = args.common.clear_reports_on_machine_error(args.selection.plan().await)?;
    ensure!(planned.config.cases.len() == 1, "`range` needs exactly one case\nhint: name a file, or use --case");
    report::prepare(&args.common.out)?;
    let _logs = planned.provisioner.workspace.clone();
    let mut results = run_planned(args.common.options(&args.gpu, &args.selection), planned, &args.selection).await?;
    report::write(&mut results, &args.common.out).map_err(machine_error)?;

    let worst_cells = worst_cells(&results);
    let key = |cell: &CellResult| (cell.outcome, cell.stage, cell.diagnosis.as_ref().map(|found| found.id.clone()));
    let versions =
        |group: &[(Version, &CellResult)], separator| group.iter().map(|(version, _)| version).dedup().join(separator);
    for group in worst_cells.chunk_by(|a, b| key(a.1) == key(b.1)) {
        let cell = group[0].1;
        print(&format!(
            "{}: {}{}",
            versions(group, ", "),
            cell.outcome,
            cell.stage.map(|stage| format!(" at {stage}")).unwrap_or_default()
        ));
        match (&cell.diagnosis, &cell.error) {
            (Some(found), _) => print(&plain_text(&format!("  cause: {}\n  fix:   {}", found.cause, found.fix))),
            (None, Some(error)) if cell.outcome != Outcome::Passed => print(&plain_text(&format!("  error: {error}"))),
            _ => {}
        }
        cell.notes.iter().for_each(|note| print(&plain_text(&format!("  note:  {note}"))));
    }
    let with = |outcome| worst_cells.iter().copied().filter(|(_, cell)| cell.outcome == outcome).collect_vec();
    let claims =
        [("Passes on", Outcome::Passed), ("Builds (not run) on", Outcome::Built), ("Fails on", Outcome::Failed)];
    let claims = claims
        .into_iter()
        .filter(|(_, outcome)| !with(*outcome).is_empty())
        .map(|(words, outcome)| format!("{words} CUDA {}. ", versions(&with(outcome), ", ")));
    print(&format!("\nFor the README:\n  {}Nothing is known of other versions.", claims.collect::<String>()));

    let failures = results.cells.iter().filter(|cell| cell.outcome == Outcome::Failed);
    let mut rules = indexmap::IndexMap::<(Option<Stage>, Option<String>, String), Vec<Version>>::new();
    for cell in failures {
        let mut siblings = results.cells.iter().filter(|other| {
            other.toolkit == cell.toolkit && !matches!(other.outcome, Outcome::Unsupported | Outcome::Unavailable)
        });
        let narrowed = cell
            .values()
            .filter(|(axis, _)| *axis != Axis::Toolkit)
            .map(|(axis, value)| format!(", {axis}: {}", serde_json::Value::from(value)));
        let narrowed = if siblings.all(|other| key(other) == key(cell)) { String::new() } else { narrowed.collect() };
        let version =
            results.toolkits.iter().find(|toolkit| toolkit.name == cell.toolkit).and_then(|toolkit| toolkit.cuda);
        rules.entry((cell.stage, key(cell).2, narrowed)).or_default().extend(version);
    }
    for (index, ((stage, because, narrowed), versions)) in rules.into_iter().enumerate() {
        let (heading, because) = (
            if index == 0 { "\nFor case.yaml:\nexpect:\n" } else { "" },
            because.map(|id| format!(", because: {id}")).unwrap_or_default(),
        );
        let (versions, stage) = (versions.iter().sorted().dedup().join(" || "), stage.unwrap_or(Stage::Compile));
        print(&plain_text(&format!(
            "{heading}  - {{ when: {{ cuda: \"{versions}\"{narrowed} }}, fails: {stage}{because} }}"
        )));
    }
    let distrust = results.reasons_to_distrust();
    distrust.iter().for_each(|why| crate::progress::say(why));
    Ok(if distrust.is_empty() { ExitStatus::AsExpected } else { ExitStatus::Untrusted })
}
