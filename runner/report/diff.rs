//! What changed between two runs.

use super::mark::{Mark, Status};
use super::{CellResult, Results, toolkit_changes};
use crate::cuda::Stage;
use crate::diagnose::Severity;
use crate::record::{Outcome, RetargetOutcome, ToolkitFacts};
use crate::text::{brief, counted, escape_ci_command, one_line, some_of, with_short_paths};
use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashSet};
use std::fmt;

const MAX_LISTED: usize = 20;

/// The differences between the results of an old run and a new one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Diff {
    /// Cells that stop at a stage that they used to pass, or that have a new unexpected failure.
    pub regressions: Vec<Change>,
    /// Cells about which less is known than before, such as one that passed and is now only built, skipped, unavailable
    /// or in error.
    pub lost_coverage: Vec<Change>,
    pub flaky: Vec<Change>,
    pub fixes: Vec<Change>,
    /// Any other change of result or diagnosis.
    pub changed: Vec<Change>,
    pub new: Vec<Change>,
    pub missing: Vec<Change>,
    /// Kernels that use more registers, stack, shared memory or code than they did.
    pub heavier: Vec<String>,
    /// Each release that is newer than any of the old run's, and what fails on it.
    pub new_releases: Vec<String>,
    /// What else differed: toolkit builds, drivers, GPUs.
    pub environment: Vec<String>,
    pub unchanged: usize,
    /// How many of the unchanged cells are unexpected in both runs.
    pub still_unexpected: usize,
}

/// A change in the result of one cell, or of one of its tests, targets or files.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub cell: String,
    /// Set where the change is to one test or one target of the cell.
    pub test: Option<String>,
    pub target: Option<String>,
    /// Set where a source file has errors, and had none before.
    pub file: Option<String>,
    pub gpu: Option<String>,
    /// Such as `passed` or `failed at link unexpectedly`; `None` where that run lacks the cell.
    pub before: Option<String>,
    pub after: Option<String>,
    /// The new run's diagnosis or first error.
    pub reason: Option<String>,
    pub rerun: String,
}

type Pair<'a> = (Option<&'a CellResult>, Option<&'a CellResult>);

pub fn diff(old: &Results, new: &Results) -> Diff {
    let mut sides = BTreeMap::<_, [Vec<_>; 2]>::new();
    for (side, results) in [old, new].into_iter().enumerate() {
        results.cells.iter().for_each(|cell| sides.entry(&cell.key).or_default()[side].push(cell));
    }
    let mut diff = Diff { environment: environment(old, new), new_releases: new_releases(old, new), ..Diff::default() };
    sides.into_values().flat_map(|[old, new]| pair_up(old, new)).for_each(|pair| diff.record(pair));
    diff
}

/// The GPU's label without its driver.
fn gpu_model(cell: &CellResult) -> Option<&str> {
    cell.gpu.as_deref()?.split(", driver ").next()
}

/// Pairs one cell's old and new results: first those from the same GPU and driver, then those from the same GPU model,
/// then the rest in order.
fn pair_up<'a>(mut old: Vec<&'a CellResult>, mut new: Vec<&'a CellResult>) -> Vec<Pair<'a>> {
    // A result that never reached a GPU is compared with the results from every GPU.
    let [old_for_all, new_for_all] = [&old, &new].map(|cells| cells.iter().copied().find(|cell| cell.gpu.is_none()));
    let match_rules: [fn(&CellResult, &CellResult) -> bool; 3] =
        [|a, b| a.gpu == b.gpu, |a, b| gpu_model(a) == gpu_model(b), |_, _| true];
    let mut pairs = Vec::new();
    for are_alike in match_rules {
        new.retain(|&after| {
            let found = old.iter().position(|before| are_alike(before, after));
            pairs.extend(found.map(|position| (Some(old.remove(position)), Some(after))));
            found.is_none()
        });
    }
    pairs.extend(old.into_iter().map(|before| (Some(before), new_for_all)));
    pairs.extend(new.into_iter().map(|after| (old_for_all, Some(after))));
    pairs
}

impl Diff {
    pub fn has_regressions(&self) -> bool {
        !self.regressions.is_empty()
    }

    fn record(&mut self, (old, new): Pair) {
        let Some(cell) = new.or(old) else { return };
        let heavier = old.zip(new).map(|(old, new)| super::resources::heavier_kernels(old, new)).unwrap_or_default();
        self.heavier.extend(heavier.iter().map(|line| format!("{}: {line}", cell.id())));
        let parts_changed = old.zip(new).is_some_and(|(old, new)| self.record_parts(old, new));
        let list = match (old, new) {
            (Some(old), Some(new))
                if old.mark_without_notes() == new.mark_without_notes() && diagnosis_id(old) == diagnosis_id(new) =>
            {
                if parts_changed {
                    return;
                }
                self.unchanged += 1;
                self.still_unexpected += usize::from(new.mark_without_notes().status.needs_attention());
                return;
            }
            (Some(old), Some(new)) => {
                self.list_for(old.mark_without_notes(), new.mark_without_notes(), are_on_different_models(old, new))
            }
            (None, _) if cell.mark_without_notes().status == Status::UnexpectedFailure => &mut self.regressions,
            (None, _) => &mut self.new,
            (_, None) => &mut self.missing,
        };
        list.push(Change {
            cell: cell.id(),
            test: None,
            target: None,
            file: None,
            gpu: cell.gpu.clone().or_else(|| old?.gpu.clone()),
            before: old.map(|cell| cell.mark_without_notes().to_string()),
            after: new.map(|cell| cell.mark_without_notes().to_string()),
            reason: new.and_then(CellResult::reason).map(str::to_owned),
            rerun: cell.rerun.clone(),
        });
    }

    /// Compares a cell's targets and tests one by one, so that a known failure hides no new one. True if any changed.
    fn record_parts(&mut self, old: &CellResult, new: &CellResult) -> bool {
        let mut changed = false;
        for kind in [PartKind::Target, PartKind::Test, PartKind::File] {
            let [before, after] = [old, new].map(|cell| parts(cell, kind));
            // A cell that did not get this far in both runs is compared as a whole.
            if before.is_empty() || after.is_empty() {
                continue;
            }
            for name in before.keys().chain(after.keys()).unique() {
                let [was, is] = [&before, &after].map(|parts| parts.get(name).map(|(mark, _)| *mark));
                let list = match (was, is) {
                    (Some(was), Some(is)) if was == is => continue,
                    (Some(was), Some(is)) => self.list_for(was, is, are_on_different_models(old, new)),
                    (None, Some(is)) if is.outcome == Outcome::Failed && !new.expected => &mut self.regressions,
                    (Some(was), None) if was.outcome == Outcome::Failed && is_object_file(kind, name) => continue,
                    (Some(was), None) if was.outcome != Outcome::Skipped && kind != PartKind::File => {
                        &mut self.lost_coverage
                    }
                    _ => continue,
                };
                changed = true;
                list.push(Change {
                    cell: new.id(),
                    test: (kind == PartKind::Test).then(|| name.to_string()),
                    target: (kind == PartKind::Target).then(|| name.to_string()),
                    file: (kind == PartKind::File).then(|| name.to_string()),
                    gpu: new.gpu.clone(),
                    before: was.map(describe_part),
                    after: is.map(describe_part),
                    reason: after.get(name).and_then(|(_, error)| error.map(str::to_owned)),
                    rerun: new.rerun.clone(),
                });
            }
        }
        changed
    }

    fn list_for(&mut self, old: Mark, new: Mark, on_other_model: bool) -> &mut Vec<Change> {
        let stops_sooner = new.stopped() && old.got_past(new.stage);
        let is_new_failure = new.status == Status::UnexpectedFailure && old.status != Status::UnexpectedFailure;
        match (old.outcome, new.outcome) {
            // It is not a regression if a different GPU model cannot load the code.
            _ if stops_sooner && on_other_model && new.status == Status::Unsupported => &mut self.lost_coverage,
            // If both failures are expected, it is not a regression that the new one comes at an earlier stage.
            _ if stops_sooner && old.stopped() && !new.status.needs_attention() => &mut self.changed,
            _ if stops_sooner || is_new_failure => &mut self.regressions,
            _ if old.retargeted == Some(RetargetOutcome::Failed) && new.retargeted == Some(RetargetOutcome::Passed) => {
                &mut self.fixes
            }
            _ if old.retargeted.is_some() && new.status == Status::Unsupported => &mut self.lost_coverage,
            _ if new.status == Status::Flaky => &mut self.flaky,
            _ if old.stopped() && !new.stopped() && new.got_past(old.stage) => &mut self.fixes,
            (
                Outcome::Passed | Outcome::Failed,
                Outcome::Built | Outcome::Skipped | Outcome::Unavailable | Outcome::Error,
            )
            | (Outcome::Built, Outcome::Unavailable | Outcome::Error) => &mut self.lost_coverage,
            (Outcome::Built, Outcome::Skipped) if !new.got_past(Some(Stage::Link)) => &mut self.lost_coverage,
            _ => &mut self.changed,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum PartKind {
    Target,
    Test,
    /// One of the project's own files, if it has errors.
    File,
}

/// A cell's targets, tests or files by name, each with its error. If several have the same name, the worst is kept.
fn parts(cell: &CellResult, kind: PartKind) -> IndexMap<&str, (Mark, Option<&str>)> {
    let all = match kind {
        PartKind::Target => {
            cell.targets.iter().map(|part| (&part.name, part.outcome, part.stage, part.error.as_deref())).collect_vec()
        }
        PartKind::Test => {
            cell.tests.iter().map(|part| (&part.name, part.outcome, part.stage, part.error.as_deref())).collect_vec()
        }
        PartKind::File => {
            let errors = cell.diagnostics.iter().filter(|found| found.severity == Severity::Error);
            let located = errors.filter_map(|found| Some((found.file.as_ref()?, found.message.as_str())));
            let own = located.filter(|(file, _)| !file.starts_with(['/', '$']));
            own.map(|(file, message)| (file, Outcome::Failed, Some(Stage::Compile), Some(message))).collect_vec()
        }
    };
    let mut parts = IndexMap::new();
    for (name, outcome, stage, error) in all {
        let part = (Mark::new(outcome, stage, true, false), error);
        let worst = parts.entry(name.as_str()).or_insert(part);
        *worst = part.max(*worst);
    }
    parts
}

/// An object file is listed as a target only while it fails, so it disappears once it compiles.
fn is_object_file(kind: PartKind, name: &str) -> bool {
    kind == PartKind::Target && [".o", ".obj", ".ptx", ".cubin", ".fatbin"].iter().any(|ending| name.ends_with(ending))
}

fn describe_part(mark: Mark) -> String {
    mark.stage.map_or(mark.outcome.to_string(), |stage| format!("{} at {stage}", mark.outcome))
}

fn are_on_different_models(old: &CellResult, new: &CellResult) -> bool {
    gpu_model(old).zip(gpu_model(new)).is_some_and(|(old, new)| old != new)
}

fn diagnosis_id(cell: &CellResult) -> Option<&str> {
    cell.diagnosis.as_ref().map(|diagnosis| diagnosis.id.as_str())
}

fn new_releases(old: &Results, new: &Results) -> Vec<String> {
    let Some(newest) = old.toolkits.iter().filter_map(|toolkit| toolkit.cuda).max() else { return Vec::new() };
    let failed_before: HashSet<&str> = old
        .cells
        .iter()
        .filter(|cell| {
            cell.outcome == Outcome::Failed
                && old.toolkits.iter().any(|toolkit| toolkit.name == cell.toolkit && toolkit.cuda == Some(newest))
        })
        .map(|cell| &*cell.case)
        .collect();
    let describe = |toolkit: &ToolkitFacts| {
        let version = toolkit.cuda.filter(|version| *version > newest)?;
        let failed = new
            .cells
            .iter()
            .filter(|cell| cell.toolkit == toolkit.name && cell.mark().status == Status::UnexpectedFailure);
        let broken = failed.map(|cell| &*cell.case).filter(|case| !failed_before.contains(case)).unique().collect_vec();
        Some(match &toolkit.unavailable {
            Some(why) => format!("CUDA {version} is unavailable: {why}"),
            None if broken.is_empty() => format!("CUDA {version} has no new failures since CUDA {newest}"),
            None => format!("CUDA {version} breaks {}", some_of(&broken, MAX_LISTED)),
        })
    };
    new.toolkits.iter().filter_map(describe).collect()
}

fn environment(old: &Results, new: &Results) -> Vec<String> {
    let facts = |results: &Results| {
        let names = results.gpus.iter().map(|gpu| &gpu.name).sorted().dedup().join(", ");
        let drivers = results.gpus.iter().map(|gpu| &gpu.driver).sorted().dedup().join(", ");
        [names, drivers, results.runner.clone()].map(|fact| if fact.is_empty() { "none".to_owned() } else { fact })
    };
    let changed = itertools::izip!(["GPU", "driver", "matrix"], facts(old), facts(new)).filter(|(_, a, b)| a != b);
    let mut lines: Vec<_> = changed.map(|(name, old, new)| format!("{name}: {old} → {new}")).collect();
    for after in &new.toolkits {
        let Some(before) = old.toolkits.iter().find(|before| before.name == after.name) else { continue };
        let differences = match (&before.unavailable, &after.unavailable) {
            (None, Some(reason)) => vec![format!("now unavailable: {reason}")],
            (Some(_), None) => vec!["now available".to_owned()],
            _ => toolkit_changes::differences(before, after),
        };
        if !differences.is_empty() {
            lines.push(format!("toolkit {}: {}", after.name, differences.join("; ")));
        }
    }
    lines.extend(new.problems.iter().map(|problem| format!("the new run can't be trusted: {problem}")));
    lines
}

impl Diff {
    fn lists(&self) -> [(&'static str, &Vec<Change>); 7] {
        [
            ("Regressions", &self.regressions),
            ("Lost coverage", &self.lost_coverage),
            ("Now flaky", &self.flaky),
            ("Fixes", &self.fixes),
            ("Other changes", &self.changed),
            ("New cells", &self.new),
            ("Missing cells", &self.missing),
        ]
    }

    /// One line for each kind of change, worst first.
    pub fn summary(&self) -> Vec<String> {
        const MAX_KINDS: usize = 5;
        let mut lines = self.new_releases.iter().map(|line| format!("New release: {line}")).collect_vec();
        for (title, changes) in self.lists() {
            let kinds = group_by_description(changes);
            for (what, changes) in kinds.iter().take(MAX_KINDS) {
                let cells = changes.iter().map(|change| &change.cell).unique().collect_vec();
                lines.push(format!("{title}: {}: {what}", brief(&some_of(&cells, 3))));
            }
            if kinds.len() > MAX_KINDS {
                lines.push(format!("{title}: {} more kinds", kinds.len() - MAX_KINDS));
            }
        }
        if lines.is_empty() {
            lines.push("No cell changed.".into());
        }
        lines.extend(self.environment.iter().take(MAX_KINDS).map(|line| format!("Also differed: {}", brief(line))));
        lines
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut lines = self.new_releases.iter().map(|line| format!("New release: {}", one_line(line))).collect_vec();
        if !lines.is_empty() {
            lines.push(String::new());
        }
        for (title, changes) in self.lists().into_iter().filter(|(_, changes)| !changes.is_empty()) {
            lines.push(format!("{title} ({}):", changes.len()));
            lines.extend(describe(changes));
            lines.push(String::new());
        }
        if !self.heavier.is_empty() {
            lines.push(format!("Heavier kernels ({}):", self.heavier.len()));
            lines.extend(self.heavier.iter().take(MAX_LISTED).map(|line| format!("  {}", one_line(line))));
            lines.push(String::new());
        }
        if !self.environment.is_empty() {
            lines.push("What else differed:".to_owned());
            lines.extend(self.environment.iter().map(|line| format!("  {}", one_line(line))));
            lines.push(String::new());
        }
        lines.into_iter().try_for_each(|line| writeln!(f, "{}", escape_ci_command(line)))?;
        write!(f, "{}; {} unchanged", counted(self.regressions.len(), "regression"), counted(self.unchanged, "cell"))?;
        if self.still_unexpected > 0 {
            write!(f, ", {} of them still unexpected", self.still_unexpected)?;
        }
        writeln!(f)
    }
}

/// Groups the changes by their description, such as `passed → failed at link: the cause`.
fn group_by_description(changes: &[Change]) -> IndexMap<String, Vec<&Change>> {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for change in changes {
        let [before, after] = [&change.before, &change.after].map(|side| side.as_deref().unwrap_or("absent"));
        let reason = change.reason.as_deref().map(|reason| format!(": {}", brief(&with_short_paths(reason))));
        groups.entry(format!("{before} → {after}{}", reason.unwrap_or_default())).or_default().push(change);
    }
    groups
}

/// Lines that list the cells under what happened to them.
fn describe(changes: &[Change]) -> Vec<String> {
    let name_gpus = !changes.iter().flat_map(|change| &change.gpu).all_equal();
    let mut lines = Vec::new();
    for (what, changes) in group_by_description(changes) {
        lines.push(format!("  {what}"));
        for change in changes.iter().take(MAX_LISTED) {
            let gpu = match &change.gpu {
                Some(gpu) if name_gpus => format!(" on {gpu}"),
                _ => String::new(),
            };
            let parts = [("test", &change.test), ("target", &change.target), ("file", &change.file)].into_iter();
            let part = parts.filter_map(|(kind, name)| Some(format!(": {kind} {}", name.as_ref()?))).join("");
            lines.push(format!("    {}", one_line(&format!("{}{gpu}{part}", change.cell))));
        }
        if changes.len() > MAX_LISTED {
            lines.push(format!("    and {} more, which `matrix diff --json` lists", changes.len() - MAX_LISTED));
        }
    }
    lines
}
