//! Finding the processes that a run started, also those that left their group or outlived the run.

use nix::sys::resource::{Resource::RLIMIT_LOCKS, getrlimit, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::path::Path;

/// Every process that a run starts has this set to the run's folder.
pub const MARK: &str = crate::settings::WORKSPACE_VARIABLE;

/// A second mark, which clearing the environment does not remove: a value for the limit on file locks. Linux hands
/// that limit down and has not enforced it since 2.4.
fn limit_for(workspace: &str) -> u64 {
    crate::binary::little_endian(&blake3::hash(workspace.as_bytes()).as_bytes()[..7])
}

/// Has `start` make a process that bears the mark. Setting it in the child would cost a fork.
pub fn marked<T>(workspace: Option<&str>, start: impl FnOnce() -> T) -> T {
    // The limit belongs to the whole process, so threads take turns.
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = TURN.lock();
    let Some((workspace, (own, most))) = workspace.zip(getrlimit(RLIMIT_LOCKS).ok()) else { return start() };
    setrlimit(RLIMIT_LOCKS, limit_for(workspace), most).ok();
    let started = start();
    setrlimit(RLIMIT_LOCKS, own, most).ok();
    started
}

pub fn end_all(workspace: &Path) {
    let workspace = crate::files::text(workspace);
    let (variable, limit) = (format!("{MARK}={workspace}"), format!(" {} ", limit_for(&workspace)));
    let is_marked = |process: &Path| {
        let read = |name: &str| crate::files::read_lossy(&process.join(name));
        read("limits").contains(&limit) || read("environ").split('\0').any(|known| known == variable)
    };
    // One may fork while the list is read.
    let mut ended = std::collections::HashSet::new();
    loop {
        let processes = fs_err::read_dir("/proc").into_iter().flatten().flatten();
        let ids =
            processes.filter_map(|entry| entry.file_name().to_str()?.parse().ok().filter(|_| is_marked(&entry.path())));
        if ids.filter(|id| kill(Pid::from_raw(*id), Signal::SIGKILL).is_ok() && ended.insert(*id)).count() == 0 {
            break;
        }
    }
}
