//! `matrix fix`.

use super::selection::Selection;
use super::{ExitStatus, machine_error, print};
use crate::config::Config;
use crate::fix::{self, Comparison, FixResults, PrivateCopy, Repairer};
use crate::progress::{Task, say};
use crate::record::Outcome;
use crate::report::{self, CellResult, Results};
use crate::text::{brief, counted, for_display, some_of};
use crate::toolkit::Workspace;
use crate::{files, session};
use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use std::collections::HashSet;
use std::io::{IsTerminal, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

#[derive(Debug, clap::Args)]
pub struct FixArgs {
    /// Write the patch to the files, besides printing it
    #[arg(long)]
    apply: bool,
    /// Verify the patch only by building, even if there is a GPU
    #[arg(long)]
    no_run: bool,
    /// How many compilers and other build commands run at once
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    selection: Selection,
}

/// Runs `matrix run` in the private copy of the project.
struct PrivateCopyRunner {
    selection: Selection,
    working: PathBuf,
    options: Vec<String>,
    out: PathBuf,
    has_run: std::cell::Cell<bool>,
}

impl PrivateCopyRunner {
    fn new(args: &FixArgs, config: &Config, copy: &PrivateCopy, out: PathBuf) -> Result<Self> {
        let here = std::env::current_dir()?;
        copy.replace_links_with_copies(&here)?;
        let mut selection = args.selection.clone();
        for file in &mut selection.files {
            // A case is named after its source file, so a symbolic link to a source keeps its own name. Only its folder
            // is resolved.
            let folder = match here.join(&file).parent() {
                Some(parent) if file.is_file() => Some(parent.canonicalize()?),
                _ => None,
            };
            let real = folder.zip(file.file_name()).map(|(folder, name)| folder.join(name));
            *file = copy.path_of(&real.or(file.canonicalize().ok()).unwrap_or(here.join(&file)));
        }
        let name = config.file.as_deref().and_then(Path::file_name);
        selection.sources.config = name.map(|name| copy.path_of(&config.root.join(name)));
        let mut options = vec!["run".to_owned(), format!("--out={}", out.display())];
        if args.no_run {
            options.push("--no-run".into());
        }
        options.extend(args.jobs.map(|jobs| format!("--jobs={jobs}")));
        Ok(Self { selection, working: copy.path_of(&here), options, out, has_run: false.into() })
    }

    async fn run(&self, copy: &PrivateCopy) -> Result<(Config, Results)> {
        let config = self
            .selection
            .load_in(&self.working)
            .map_err(|error| anyhow!(copy.with_original_paths(&format!("{error:#}"))))?;
        let sources = if self.has_run.replace(true) { "patched" } else { "original" };
        let _task = Task::start(&format!("building a private copy of the {sources} sources"));
        let mut command = tokio::process::Command::new(files::this_program()?);
        command.args(&self.options).args(self.selection.to_args()).current_dir(&self.working).kill_on_drop(true);
        // These would put the trial runs into the job's summary.
        let output = command.env_remove("GITHUB_ACTIONS").env_remove("GITHUB_STEP_SUMMARY").output().await?;
        let child_error = || {
            let stderr = String::from_utf8_lossy(&output.stderr);
            anyhow!(copy.with_original_paths(stderr.rsplit_once("error: ").map_or(&*stderr, |(_, error)| error).trim()))
        };
        ensure!(output.status.code() != Some(ExitStatus::BadInput.code().into()), child_error());
        let results = report::load(&self.out).map_err(|_| machine_error(child_error()))?;
        let broken = results.cells.iter().find(|cell| cell.outcome == Outcome::Error).and_then(CellResult::reason);
        if let Some(why) = results.problems.first().map(String::as_str).or(broken) {
            return Err(machine_error(anyhow!("nothing can be verified: {}", copy.with_original_paths(why))));
        }
        Ok((config, results))
    }
}

pub async fn fix(args: FixArgs) -> Result<ExitStatus> {
    ensure!(args.selection.shard.is_none(), "`fix` verifies a patch on all cells, so it takes no --shard");
    let config = args.selection.load()?;
    let workspace = Workspace::open().await.map_err(machine_error)?;
    let copy = PrivateCopy::new(workspace.folder()?.canonicalize()?, &config).context("can't copy the project")?;
    let run = PrivateCopyRunner::new(&args, &config, &copy, workspace.new_path())?;
    let mut repairer = Repairer::new(copy);
    let fixed = session::unless_interrupted(fix::fix(&mut repairer, async |copy| run.run(copy).await)).await?;
    let fixed = fixed.ok_or_else(|| machine_error(anyhow!("interrupted; no file was changed")))??;

    let (patch, here) = (repairer.copy.patch()?, std::env::current_dir()?);
    let base = patch.base(&here);
    let diff = patch.diff(base)?;
    if std::io::stdout().is_terminal() {
        print(&for_display(&String::from_utf8_lossy(&diff)));
    } else {
        std::io::stdout().write_all(&diff)?;
    }
    for line in summary(&repairer, &fixed, base) {
        say(&repairer.copy.with_original_paths(&line));
    }
    if !patch.0.is_empty() && args.apply {
        patch.apply()?;
        say(&format!("wrote {}", counted(patch.0.len(), "file")));
    } else if !patch.0.is_empty() {
        say(&format!(
            "no file was changed; `matrix fix --apply` writes this patch, whose paths start at {}",
            base.display()
        ));
    }
    let lacks_toolkit = fixed.after.toolkits.iter().any(|toolkit| toolkit.unavailable.is_some() && !toolkit.optional);
    Ok(match (lacks_toolkit, fixed.after.has_unexpected()) {
        (true, _) => ExitStatus::Untrusted,
        (false, true) => ExitStatus::Unexpected,
        (false, false) => ExitStatus::AsExpected,
    })
}

fn on_toolkits(cells: &[&CellResult]) -> String {
    let toolkits = cells.iter().map(|cell| &cell.toolkit).unique().collect_vec();
    format!("{} on {}", counted(cells.len(), "cell"), some_of(&toolkits, 12))
}

fn summary(repairer: &Repairer, fixed: &FixResults, base: &Path) -> Vec<String> {
    let name = |file: &Path| files::path_string(file.strip_prefix(base).unwrap_or(file));
    let repairs = repairer.repairs.iter().map(|repair| format!("{}: {}", name(&repair.file), repair.summary));
    let mut lines = repairs.unique().sorted().collect_vec();
    if !lines.is_empty() {
        let Comparison { repaired, improved, unchanged, .. } = Comparison::new(&fixed.before, &fixed.after);
        let (passed, built): (Vec<_>, Vec<_>) = repaired.into_iter().partition(|cell| cell.outcome == Outcome::Passed);
        let was_built = |cell: &&CellResult| {
            !cell.needs_repair()
                && (cell.outcome != Outcome::Unavailable && cell.stage != Some(crate::cuda::Stage::Compile))
        };
        let claims = [
            (passed, "now built and passed on the GPU"),
            (built, "now built; no test was seen to pass on a GPU"),
            (improved, "more targets built, but not all"),
            (unchanged.into_iter().filter(was_built).collect(), "no worse than before"),
        ];
        let claims = claims.into_iter().filter(|(cells, _)| !cells.is_empty());
        lines.extend(claims.map(|(cells, claim)| format!("verified: {}: {claim}", on_toolkits(&cells))));
    }
    let manual_fixes = repairer.manual_fixes.iter();
    lines.extend(manual_fixes.map(|(file, line, why)| format!("not edited: {}:{line}: {why}", name(file))));
    let reason = |cell: &CellResult| brief(cell.reason().unwrap_or_default());
    let advice = |cell: &CellResult| cell.diagnosis.as_ref().map(|diagnosis| format!("  fix: {}", diagnosis.fix));
    for cell in fixed.rejected.iter().unique_by(|cell| (&cell.case, reason(cell))) {
        lines.push(format!(
            "withheld: the edits for {}, since they leave {} {}: {}",
            cell.case,
            cell.id(),
            if cell.failed_on_gpu() { Outcome::Failed } else { cell.outcome },
            reason(cell)
        ));
        if cell.needs_repair() {
            lines.extend(advice(cell));
            lines.push("  Fix that by hand, and then run `matrix fix` again to get the other edits.".into());
        }
    }
    // The first error of these cells may be one that the withheld edits repair, so it is not the one to report.
    let reported: HashSet<_> = fixed.rejected.iter().filter(|cell| cell.needs_repair()).map(|cell| &cell.key).collect();
    let failing = fixed.after.cells.iter().filter(|cell| {
        (cell.outcome == Outcome::Failed || cell.failed_on_gpu()) && !cell.expected && !reported.contains(&cell.key)
    });
    for cell in failing.unique_by(|cell| (&cell.case, reason(cell))) {
        lines.push(format!("not repaired: {}: {}", cell.id(), reason(cell)));
        lines.extend(advice(cell));
    }
    let unavailable = fixed.after.cells.iter().filter(|cell| cell.outcome == Outcome::Unavailable);
    for cell in unavailable.unique_by(|cell| (&cell.toolkit, reason(cell))) {
        lines.push(format!("not verified: {}: {}", cell.id(), reason(cell)));
    }
    if lines.is_empty() {
        lines.push("no cell fails unexpectedly, so there is nothing to fix".into());
    }
    lines
}
