//! `matrix explain`.

use super::{ExitStatus, print};
use crate::config::{self, yaml::suggest};
use crate::diagnose::Diagnosis;
use crate::progress;
use crate::text::for_display;
use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use std::io::Read;
use std::path::Path;

const MAX_LOG_BYTES: u64 = 1 << 30;

#[derive(Debug, clap::Args)]
pub struct ExplainArgs {
    /// A log file, or the id of a cause [default: standard input]
    #[arg(value_name = "LOG|ID")]
    subject: Option<String>,
    /// Print a JSON list of diagnoses
    #[arg(long)]
    json: bool,
}

pub fn explain(args: ExplainArgs) -> Result<ExitStatus> {
    let own = config::find(&std::env::current_dir()?)?.map(|path| config::yaml::read_text(&path)).transpose()?;
    let catalogue = config::catalogue_of(&own.unwrap_or_default(), None)?;
    let source: Box<dyn Read> = match args.subject.as_deref() {
        None | Some("-") => Box::new(std::io::stdin()),
        Some(path) if Path::new(path).exists() => Box::new(fs_err::File::open(path)?),
        Some(id) => match catalogue.describe(id) {
            Some(text) => {
                print(&if args.json { serde_json::json!([{ "id": id, "text": text }]).to_string() } else { text });
                return Ok(ExitStatus::AsExpected);
            }
            None => bail!("`{id}` is neither a file nor the id of a cause{}", suggest(id, catalogue.ids())),
        },
    };
    let mut bytes = Vec::new();
    source.take(MAX_LOG_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_LOG_BYTES, "the log is larger than the limit of 1 GiB");
    // PowerShell saves logs as UTF-16.
    let diagnoses = catalogue.explain(&encoding_rs::UTF_8.decode(&bytes).0);
    if args.json {
        print(&serde_json::to_string_pretty(&diagnoses)?);
    } else if diagnoses.is_empty() {
        progress::say("no known cause was found in this log");
    } else {
        let describe = |found: &Diagnosis| format!("{}\n  cause: {}\n  fix:   {}", found.id, found.cause, found.fix);
        print(&for_display(&diagnoses.iter().map(describe).join("\n\n")));
    }
    Ok(ExitStatus::AsExpected)
}
