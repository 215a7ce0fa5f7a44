//! The commands that `matrix` runs as its own child processes. They are kept out of the help and the completions.

use crate::build::nvrtc;
use crate::gpu::{device, launch};
use crate::record::Tool;
use crate::toolkit::sandbox;
use crate::{intercept, settings};
use anyhow::{Context, Result, anyhow, bail};
use clap::ValueEnum;
use std::path::Path;
use std::process::ExitCode;

/// The arguments are matched by position. The trailing ones belong to a compiler or a program, so an option parser must
/// not see them.
fn dispatch(words: &[String]) -> Result<i32> {
    let (command, args) = words.split_first().context("there is no command")?;
    match (command.as_str(), args) {
        (device::COMMAND, []) => Ok(device::main().is_err().into()),
        (launch::COMMAND, [code, launch @ ..]) => Ok(launch::main(Path::new(code), launch.first().map(Path::new))),
        (nvrtc::COMMAND, [library, source, output, options @ ..]) => {
            Ok(nvrtc::main(library, Path::new(source), Path::new(output), options))
        }
        (intercept::COMMAND, [setup, tool, words @ ..]) => {
            intercept::main(Path::new(setup), Tool::from_str(tool, false).map_err(anyhow::Error::msg)?, words)
        }
        (intercept::EXPERIMENT_COMMAND, [setup, tool, words @ ..]) => {
            intercept::experiment(Path::new(setup), Tool::from_str(tool, false).map_err(anyhow::Error::msg)?, words)
        }
        (intercept::command::COMMAND, [setup, stage, argv @ ..]) if !argv.is_empty() => {
            intercept::command::main(Path::new(setup), stage.parse()?, argv)
        }
        (intercept::custom_command::COMMAND, [setup, shell]) => {
            intercept::custom_command::main(Path::new(setup), nix::unistd::Pid::from_raw(shell.parse()?))
        }
        (intercept::git::COMMAND, [downloads, git, args @ ..]) => intercept::git::main(Path::new(downloads), git, args),
        (sandbox::COMMAND, [sandbox, argv @ ..]) if !argv.is_empty() => sandbox::main(sandbox, argv),
        _ => bail!("{command} is not a command of this version"),
    }
}

pub fn main() -> ExitCode {
    let text = |word: std::ffi::OsString| word.into_string().map_err(|word| anyhow!("{word:?} is not UTF-8"));
    let words: Result<Vec<String>> = std::env::args_os().skip(1).map(text).collect();
    let status = words.and_then(|words| dispatch(&words)).unwrap_or_else(|error| {
        eprintln!("matrix: {error:#}");
        settings::INTERNAL_ERROR_STATUS
    });
    ExitCode::from(status as u8)
}
