//! Clones each repository once for all cells. A cell's `git` is a script that runs this module for `git clone`.

use crate::files;
use anyhow::Result;
use std::path::Path;
use std::process::Command;

pub const COMMAND: &str = "internal-git-clone";

fn is_remote(word: &str) -> bool {
    ["https://", "http://", "git://", "ssh://", "git@"].iter().any(|start| word.starts_with(start))
}

fn status_of(command: &mut Command) -> Result<i32> {
    Ok(command.status()?.code().unwrap_or(1))
}

/// Runs `git clone`. `args` starts with `clone`. Each cell gets its own copy of the clone, which it may patch.
pub fn main(downloads: &Path, git: &str, args: &[String]) -> Result<i32> {
    let destination = match args {
        [.., url, destination]
            if is_remote(url) && !destination.starts_with('-') && !Path::new(destination).exists() =>
        {
            destination
        }
        _ => return status_of(Command::new(git).args(args)),
    };
    let without_destination = &args[..args.len() - 1];
    let clone = downloads.join(files::digest(&without_destination));
    let lock = fs_err::File::create(clone.with_extension("lock"))?.into_file();
    lock.lock()?;
    if !clone.exists() {
        let temporary = tempfile::tempdir_in(downloads)?;
        let status = status_of(Command::new(git).args(without_destination).arg(temporary.path().join("clone")))?;
        if status != 0 {
            return Ok(status);
        }
        fs_err::rename(temporary.path().join("clone"), &clone)?;
    }
    drop(lock);
    fs_err::create_dir_all(destination)?;
    status_of(Command::new("cp").arg("-a").arg(clone.join(".")).arg(destination))
}
