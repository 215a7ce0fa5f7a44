//! `matrix report`, `matrix diff` and `matrix merge`, and publishing the results at the end of every run.

use super::{ExitStatus, machine_error, print};
use crate::progress;
use crate::report::{self, Results};
use anyhow::Result;
use std::io::Write;
use std::path::{Path, PathBuf};

#[derive(Debug, clap::Args)]
pub struct ReportArgs {
    /// A folder of reports, or a results.json
    #[arg(default_value = super::DEFAULT_OUT)]
    results: PathBuf,
    /// The folder for the reports [default: beside the results, unless --update, --badge or --csv is given]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Rewrite the table between <!-- matrix:begin --> and <!-- matrix:end --> in this file
    #[arg(long, value_name = "FILE")]
    update: Option<PathBuf>,
    /// Write an SVG badge
    #[arg(long, value_name = "FILE")]
    badge: Option<PathBuf>,
    /// Write the cells as CSV
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Show what changed since these results
    #[arg(long, value_name = "OLD")]
    baseline: Option<PathBuf>,
    /// Show this output of `matrix fix` on the page
    #[arg(long, value_name = "FILE")]
    patch: Option<PathBuf>,
}

#[derive(Debug, clap::Args)]
pub struct DiffArgs {
    /// The earlier folder of reports, or its results.json
    old: PathBuf,
    /// The later folder of reports, or its results.json
    new: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print a short summary in Markdown, for a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

#[derive(Debug, clap::Args)]
pub struct MergeArgs {
    /// Folders of reports, or results.json files
    #[arg(required = true)]
    parts: Vec<PathBuf>,
    /// The folder for the reports
    #[arg(long, value_name = "DIR", default_value = super::DEFAULT_OUT)]
    out: PathBuf,
    /// Exit 1 only for regressions since these results
    #[arg(long, value_name = "OLD")]
    baseline: Option<PathBuf>,
}

/// Writes the reports, prints the table and gives the exit status.
pub fn publish(mut results: Results, out: &Path, baseline: Option<&Results>) -> Result<ExitStatus> {
    let changes = baseline.map(|old| report::diff(old, &results));
    results.since_baseline = changes.clone();
    let written = report::write(&mut results, out);
    print(&report::terminal(&results, console::colors_enabled()));
    changes.iter().for_each(|changes| print(&format!("\n{changes}")));
    report_to_github(&results).unwrap_or_else(|error| progress::say(&format!("warning: {error:#}")));
    written.map_err(machine_error)?;
    progress::say(&format!("reports are in {}", out.display()));
    let has_failure = changes.map_or_else(|| results.has_unexpected(), |changes| changes.has_regressions());
    // For the exit status, a broken machine takes precedence over a failure, and a failure over a gap in coverage.
    Ok(if has_failure && !results.has_infrastructure_failure() {
        ExitStatus::Unexpected
    } else if results.reasons_to_distrust().is_empty() {
        ExitStatus::AsExpected
    } else {
        ExitStatus::Untrusted
    })
}

fn report_to_github(results: &Results) -> Result<()> {
    if std::env::var_os("GITHUB_ACTIONS").is_none() {
        return Ok(());
    }
    let here = std::env::current_dir()?;
    let root =
        crate::config::find(&here).ok().flatten().and_then(|file| Some(file.parent()?.to_owned())).unwrap_or(here);
    let checkout = std::env::var_os("GITHUB_WORKSPACE").and_then(|folder| Path::new(&folder).canonicalize().ok());
    print(&report::github_annotations(
        results,
        checkout.and_then(|checkout| root.strip_prefix(checkout).ok()).unwrap_or(Path::new("")),
    ));
    if let Some(summary) = std::env::var_os("GITHUB_STEP_SUMMARY") {
        fs_err::OpenOptions::new()
            .create(true)
            .append(true)
            .open(summary)?
            .write_all(report::github_summary(results).as_bytes())?;
    }
    Ok(())
}

pub fn report(args: ReportArgs) -> Result<ExitStatus> {
    let mut results = report::load(&args.results)?;
    if let Some(old) = &args.baseline {
        results.since_baseline = Some(report::diff(&report::load(old)?, &results));
    }
    if let Some(file) = &args.patch {
        results.patch = Some(String::from_utf8_lossy(&fs_err::read(file)?).into_owned());
    }
    args.update.iter().try_for_each(|file| report::update_between_markers(file, &results))?;
    args.badge.iter().try_for_each(|file| report::write_badge(&results, file))?;
    args.csv.iter().try_for_each(|file| report::write_csv(&results, file))?;
    let wrote_something = args.update.is_some() || args.badge.is_some() || args.csv.is_some();
    // A renamed results file gets a folder of its own, so that the reports do not replace those of another run beside
    // it.
    let beside = || match &args.results {
        folder if folder.is_dir() => folder.clone(),
        file if file.ends_with("results.json") => file.with_file_name("."),
        file => file.with_extension(""),
    };
    if let Some(out) = args.out.clone().or((!wrote_something).then(beside)) {
        report::write(&mut results, &out)?;
        print(&report::terminal(&results, console::colors_enabled()));
        progress::say(&format!("reports are in {}", out.display()));
    }
    Ok(ExitStatus::AsExpected)
}

pub fn diff(args: DiffArgs) -> Result<ExitStatus> {
    let (old, new) = (report::load(&args.old)?, report::load(&args.new)?);
    let changes = report::diff(&old, &new);
    if args.json {
        print(&serde_json::to_string_pretty(&changes)?);
    } else if args.markdown {
        print(&report::markdown_summary(&new, &changes));
    } else {
        print(&changes.to_string());
    }
    Ok(if changes.has_regressions() { ExitStatus::Unexpected } else { ExitStatus::AsExpected })
}

pub fn merge(args: MergeArgs) -> Result<ExitStatus> {
    let baseline = args.baseline.as_deref().map(report::load).transpose()?;
    let parts =
        args.parts.iter().map(|path| Ok((path.display().to_string(), report::load(path)?))).collect::<Result<_>>()?;
    publish(report::merge(parts)?, &args.out, baseline.as_ref())
}
