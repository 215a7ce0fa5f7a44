//! Marking and killing the processes that a run starts, including those that leave their process group or outlive the
//! run.
//!
//! Each process has two marks. The first is `WORKSPACE_VARIABLE`, which holds the path of the run's workspace.

use crate::settings::WORKSPACE_VARIABLE;
use nix::sys::resource::{Resource::RLIMIT_LOCKS, getrlimit, setrlimit};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::path::Path;

/// The second mark, which clearing the environment does not remove: a value for the limit on file locks. Child
/// processes inherit that limit, and Linux has not enforced it since 2.4.
fn limit_for(workspace: &str) -> u64 {
    crate::binary::little_endian(&blake3::hash(workspace.as_bytes()).as_bytes()[..7])
}

/// Calls `spawn` while this process has the marking limit, so that the child inherits it. Setting the limit in the
/// child would need a fork.
pub fn spawn_marked<T>(workspace: Option<&str>, spawn: impl FnOnce() -> T) -> T {
    // The limit belongs to the whole process, so only one thread may change it at a time.
    static LIMIT_MUTEX: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _guard = LIMIT_MUTEX.lock();
    let Some((workspace, (soft, hard))) = workspace.zip(getrlimit(RLIMIT_LOCKS).ok()) else { return spawn() };
    setrlimit(RLIMIT_LOCKS, limit_for(workspace), hard).ok();
    let child = spawn();
    setrlimit(RLIMIT_LOCKS, soft, hard).ok();
    child
}

/// Kills every process that has either mark of this workspace.
pub fn kill_marked(workspace: &Path) {
    let workspace = crate::files::path_string(workspace);
    let (variable, limit) = (format!("{WORKSPACE_VARIABLE}={workspace}"), format!(" {} ", limit_for(&workspace)));
    let is_marked = |process: &Path| {
        let read = |name: &str| crate::files::read_lossy(&process.join(name));
        read("limits").contains(&limit) || read("environ").split('\0').any(|known| known == variable)
    };
    // A process may fork while /proc is being read, so this repeats until it finds no new process.
    let mut killed = std::collections::HashSet::new();
    loop {
        let processes = fs_err::read_dir("/proc").into_iter().flatten().flatten();
        let mut has_killed_more = false;
        for entry in processes {
            if let Some(id) = entry.file_name().to_str().and_then(|name| name.parse().ok())
                && is_marked(&entry.path())
                && kill(Pid::from_raw(id), Signal::SIGKILL).is_ok()
            {
                has_killed_more |= killed.insert(id);
            }
        }
        if !has_killed_more {
            break;
        }
    }
}
