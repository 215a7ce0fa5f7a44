//! Job slots for a CMake project's custom commands.
//!
//! CMake puts a launcher before each custom command. A command may be any shell text, so the launcher is a script that
//! the command's own shell sources. The script starts a process that holds a slot until that shell exits. A command
//! that calls a compiler releases its slot, because each compiler call takes its own.

use super::CompilerSetup;
use crate::files;
use crate::text::{quote, shell_line};
use anyhow::Result;
use nix::unistd::Pid;
use std::path::Path;
use std::time::Duration;

pub const COMMAND: &str = "internal-hold-slot";
/// This path is relative to a cell's directory. `setup.cmake` uses it too.
pub const LAUNCHER: &str = ".matrix/take-slot";
/// Names a file that exists while the slot is held.
const SLOT_VARIABLE: &str = "MATRIX_SLOT";
const POLL_INTERVAL: Duration = Duration::from_millis(2);

pub fn launcher_script(setup: &CompilerSetup) -> String {
    let setup_file = files::path_string(&setup.root.join(super::SETUP_FILE));
    let hold_slot = shell_line([&setup.launcher[..], &[COMMAND.to_owned(), setup_file]].concat());
    // If this socket exists, the build is being observed, and no slot is taken. Such a build runs only compilers and
    // short commands, and must have no background jobs.
    let socket = quote(&files::path_string(&setup.root.join(super::command::SOCKET)));
    // The shell waits only until the process that holds the slot closes its output, not until it exits.
    format!(
        "if [ -z \"${SLOT_VARIABLE}\" ] && [ ! -e {socket} ]; then\n  {SLOT_VARIABLE}=$({hold_slot} $$ 2>/dev/null &)\n  export {SLOT_VARIABLE}\nfi\n"
    )
}

/// Takes a slot and prints the name of a marker file. It holds the slot until the shell exits or the file is removed.
pub fn main(setup_file: &Path, shell: Pid) -> Result<i32> {
    let setup = CompilerSetup::load(setup_file)?;
    let _slot = setup.slots.acquire()?;
    let marker = tempfile::NamedTempFile::new_in(&setup.temporary)?;
    println!("{}", files::path_string(marker.path()));
    nix::unistd::dup2_stdout(std::io::stderr())?;
    while marker.path().exists() && nix::sys::signal::kill(shell, None).is_ok() {
        std::thread::sleep(POLL_INTERVAL);
    }
    Ok(0)
}

/// Releases the slot of the custom command that this process is part of, if there is one.
pub(super) fn release_slot() {
    if let Some(marker) = crate::settings::non_empty_variable(SLOT_VARIABLE) {
        fs_err::remove_file(marker).ok();
    }
}
