//! Runs a command and observes every path that its processes use.
//!
//! A seccomp filter reports each system call that takes a path, and the call then continues unchanged. This needs no
//! privileges and works in containers, on Linux 5.5 or later. It also sees static programs, which `LD_PRELOAD` does
//! not.

use super::batch;
use super::inputs::Snapshot;
use super::process_memory::ProcessMemory;
use super::seccomp::{NATIVE_ARCH, SYSCALLS, Syscall, SyscallKind, install_filter};
use nix::errno::Errno;
use std::collections::HashSet;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};

/// What a process can learn about a path from one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub enum Access {
    /// Whether it exists, and what kind of file it is.
    Stat,
    /// The same, without following a final symbolic link.
    LinkStat,
    Read,
    List,
}

/// Something that an observed process did.
pub enum Event {
    /// A relative path is relative to the command's own working directory.
    Input(PathBuf, Access),
    /// A lookup that the process reported afterwards, with what it found.
    PastInput(PathBuf, Access, Snapshot),
    Write(PathBuf),
    /// A change that a cache entry cannot repeat, such as a new directory.
    OtherChange(PathBuf),
    /// The old name of a file that is renamed or linked.
    Moved(PathBuf),
    /// An action that the observer cannot follow, with its description.
    Unknown(&'static str),
}

/// Runs the command and reports what it does. An error means that this machine cannot observe the command, or that the
/// command did not start.
pub fn run(command: &mut Command, on_event: &mut dyn FnMut(Event)) -> io::Result<ExitStatus> {
    let is_finished = &AtomicBool::new(false);
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::scope(|scope| {
        let child = scope.spawn(move || {
            sender.send(install_filter()?).ok();
            let status = command.status();
            is_finished.store(true, Ordering::SeqCst);
            // This thread is filtered too, so its lookup wakes the observer.
            std::fs::read_link("").ok();
            status
        });
        // Dropping the listener makes the reported calls fail, so the command cannot hang after an error here.
        let served = receiver.recv().map_or(Ok(()), |listener| serve(listener, is_finished, on_event));
        let status = child.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        served.and(status)
    })
}

/// Answers the filter's notifications until the command has finished.
fn serve(listener: OwnedFd, is_finished: &AtomicBool, on_event: &mut dyn FnMut(Event)) -> io::Result<()> {
    let mut decoder = Decoder::default();
    // Most calls repeat an earlier one, since resolving a path looks at each of its ancestors.
    let mut reported = HashSet::new();
    let on_event = &mut |event: Event| match &event {
        Event::Input(path, access) if !reported.insert((path.as_os_str().to_owned(), *access)) => {}
        Event::Input(..) | Event::PastInput(..) | Event::Write(_) | Event::Unknown(_) => on_event(event),
        // After this change, a path that was reported may resolve to another file.
        Event::OtherChange(_) | Event::Moved(_) => {
            reported.clear();
            on_event(event);
        }
    };
    while !is_finished.load(Ordering::SeqCst) {
        // SAFETY: all zeros is a valid request, and the kernel requires it.
        let mut request: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: the pointer is to the structure that this request takes.
        if unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut request) } != 0 {
            match Errno::last() {
                // A signal interrupted this call, or the observed one.
                Errno::EINTR | Errno::ENOENT => continue,
                error => return Err(error.into()),
            }
        }
        if request.data.arch != NATIVE_ARCH {
            on_event(Event::Unknown("it is a 32-bit program"));
        }
        decoder.decode(&request, on_event);
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        let response = libc::seccomp_notif_resp { id: request.id, val: 0, error: 0, flags };
        // SAFETY: as above.
        let sent = unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &response) };
        if sent != 0 && Errno::last() != Errno::ENOENT {
            return Err(io::Error::last_os_error());
        }
    }
    if decoder.unfinished_batches != 0 {
        on_event(Event::Unknown("a compiler ended before it reported its headers"));
    }
    Ok(())
}

/// Turns notifications into events.
#[derive(Default)]
struct Decoder {
    memory: ProcessMemory,
    has_changed_directory: bool,
    /// The number of processes that have sent their first batch of lookups and not their last.
    unfinished_batches: i64,
}

impl Decoder {
    fn decode(&mut self, request: &libc::seccomp_notif, on_event: &mut dyn FnMut(Event)) {
        let number = libc::c_long::from(request.data.nr);
        if number == libc::SYS_faccessat && request.data.args[0] as i32 == batch::MARKER {
            let events =
                self.read_batch(request).unwrap_or_else(|| vec![Event::Unknown("its list of headers cannot be read")]);
            return events.into_iter().for_each(on_event);
        }
        for syscall in SYSCALLS.iter().filter(|syscall| syscall.0 == number) {
            self.decode_path(request, syscall, on_event);
        }
        if number == libc::SYS_execve || number == libc::SYS_execveat {
            self.memory.close();
        }
    }

    fn read_batch(&mut self, request: &libc::seccomp_notif) -> Option<Vec<Event>> {
        let [_, address, length, position, ..] = request.data.args;
        match position {
            batch::FIRST => self.unfinished_batches += 1,
            batch::LAST => self.unfinished_batches -= 1,
            _ => {}
        }
        let mut bytes = vec![0; Some(length as usize).filter(|length| *length <= batch::MAX_BYTES)?];
        self.memory.read(request.pid, address, &mut bytes).ok()?;
        batch::parse(&bytes)
    }

    /// Connecting to a Unix socket counts as reading it, so the command can be cached only if the socket does not exist.
    fn connection_event(&mut self, process: u32, address: u64) -> Event {
        let family = self.memory.read_path(process, address);
        let is_local = family.is_some_and(|family| family.as_os_str().as_bytes() == [libc::AF_UNIX as u8]);
        let socket = self.memory.read_path(process, address + std::mem::offset_of!(libc::sockaddr_un, sun_path) as u64);
        match socket {
            Some(socket) if is_local && socket.is_absolute() => Event::Input(socket, Access::Read),
            _ => Event::Unknown("it opens a connection"),
        }
    }

    fn decode_path(&mut self, request: &libc::seccomp_notif, syscall: &Syscall, on_event: &mut dyn FnMut(Event)) {
        let (process, data) = (request.pid, &request.data);
        let &(_, kind, directory_index, path_index) = syscall;
        match kind {
            SyscallKind::Connect => return on_event(self.connection_event(process, data.args[path_index])),
            SyscallKind::Unknown(why) => return on_event(Event::Unknown(why)),
            SyscallKind::ChangeDirectory => {
                self.has_changed_directory = true;
                return;
            }
            // Rust's standard library passes a null path to find out whether `statx` exists.
            _ if data.args[path_index] == 0 => return,
            _ => {}
        }
        let Some(mut path) = self.memory.read_path(process, data.args[path_index]) else {
            return on_event(Event::Unknown("the paths that it opens cannot be read"));
        };
        if path.as_os_str().is_empty() {
            return;
        }
        let directory = directory_index.map(|index| data.args[index] as i32).filter(|file| *file != libc::AT_FDCWD);
        if path.is_relative() && (directory.is_some() || self.has_changed_directory) {
            let base = directory.map_or("cwd".into(), |file| format!("fd/{file}"));
            match std::fs::read_link(format!("/proc/{process}/{base}")) {
                Ok(base) => path = base.join(path),
                Err(_) => return on_event(Event::Unknown("its working directory cannot be read")),
            }
        }
        let has_flag = |index: usize, flags: i32| data.args[index] as i32 & flags != 0;
        match kind {
            SyscallKind::Lookup(access) => on_event(Event::Input(path, access)),
            SyscallKind::Stat(flags) if has_flag(flags, libc::AT_SYMLINK_NOFOLLOW) => {
                on_event(Event::Input(path, Access::LinkStat))
            }
            SyscallKind::Stat(_) => on_event(Event::Input(path, Access::Stat)),
            SyscallKind::Open(flags) if has_flag(flags, libc::O_DIRECTORY) => {
                on_event(Event::Input(path, Access::List))
            }
            SyscallKind::Open(flags) => {
                if !has_flag(flags, libc::O_TRUNC | libc::O_EXCL) {
                    on_event(Event::Input(path.clone(), Access::Read));
                }
                if has_flag(flags, libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT) {
                    on_event(Event::Write(path));
                }
            }
            SyscallKind::Write => on_event(Event::Write(path)),
            SyscallKind::OtherChange => on_event(Event::OtherChange(path)),
            SyscallKind::Move => on_event(Event::Moved(path)),
            SyscallKind::Unknown(_) | SyscallKind::ChangeDirectory | SyscallKind::Connect => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_failed_lookups_listings_and_writes_are_seen() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("inner")).unwrap();
        std::fs::write(folder.path().join("inner/a"), "").unwrap();
        let mut command = Command::new("sh");
        command.args(["-c", "test -e gone; ls inner > out; cd inner; cat a"]).current_dir(&folder);
        let mut events = Vec::new();
        let status = run(&mut command, &mut |event| match event {
            Event::Input(path, access) => events.push(format!("{access:?} {}", path.display())),
            Event::Write(path) => events.push(format!("Write {}", path.display())),
            _ => {}
        });
        assert!(status.unwrap().success());
        for (access, name) in [("Stat", "gone"), ("List", "inner"), ("Write", "out"), ("Read", "inner/a")] {
            let wanted = format!("{access} {}", folder.path().canonicalize().unwrap().join(name).display());
            assert!(events.contains(&wanted), "{wanted}: {events:?}");
        }
    }
}
