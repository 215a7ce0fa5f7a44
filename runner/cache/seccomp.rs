//! The system calls that the observer needs to see, and the seccomp filter that reports them.

use super::observe::Access;
use nix::errno::Errno;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

/// What a system call does with its path.
#[derive(Clone, Copy)]
pub enum SyscallKind {
    Lookup(Access),
    /// Holds the index of the argument that has the flags.
    Open(usize),
    /// Holds the index of the argument that has the flags.
    Stat(usize),
    Write,
    OtherChange,
    Move,
    ChangeDirectory,
    Connect,
    /// The call cannot be followed, for this reason.
    Unknown(&'static str),
}

/// A system call's number, its kind, and the indexes of the arguments that hold its directory and its path. A call with
/// two paths has two rows.
pub type Syscall = (libc::c_long, SyscallKind, Option<usize>, usize);

pub const SYSCALLS: &[Syscall] = &[
    (libc::SYS_openat, SyscallKind::Open(2), Some(0), 1),
    (libc::SYS_newfstatat, SyscallKind::Stat(3), Some(0), 1),
    (libc::SYS_statx, SyscallKind::Stat(2), Some(0), 1),
    (libc::SYS_faccessat, SyscallKind::Lookup(Access::Stat), Some(0), 1),
    (libc::SYS_faccessat2, SyscallKind::Lookup(Access::Stat), Some(0), 1),
    (libc::SYS_readlinkat, SyscallKind::Lookup(Access::LinkStat), Some(0), 1),
    (libc::SYS_execve, SyscallKind::Lookup(Access::Read), None, 0),
    (libc::SYS_execveat, SyscallKind::Lookup(Access::Read), Some(0), 1),
    (libc::SYS_renameat2, SyscallKind::Move, Some(0), 1),
    (libc::SYS_renameat2, SyscallKind::Write, Some(2), 3),
    (libc::SYS_unlinkat, SyscallKind::Lookup(Access::LinkStat), Some(0), 1),
    (libc::SYS_truncate, SyscallKind::OtherChange, None, 0),
    (libc::SYS_mkdirat, SyscallKind::OtherChange, Some(0), 1),
    (libc::SYS_mknodat, SyscallKind::OtherChange, Some(0), 1),
    (libc::SYS_symlinkat, SyscallKind::OtherChange, Some(1), 2),
    (libc::SYS_linkat, SyscallKind::Move, Some(0), 1),
    (libc::SYS_linkat, SyscallKind::OtherChange, Some(2), 3),
    (libc::SYS_chdir, SyscallKind::Lookup(Access::Stat), None, 0),
    (libc::SYS_chdir, SyscallKind::ChangeDirectory, None, 0),
    (libc::SYS_fchdir, SyscallKind::ChangeDirectory, None, 0),
    (libc::SYS_openat2, SyscallKind::Unknown("it uses openat2"), None, 0),
    (libc::SYS_connect, SyscallKind::Connect, None, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, SyscallKind::Open(1), None, 0),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, SyscallKind::Write, None, 0),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_stat, SyscallKind::Lookup(Access::Stat), None, 0),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_access, SyscallKind::Lookup(Access::Stat), None, 0),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lstat, SyscallKind::Lookup(Access::LinkStat), None, 0),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_readlink, SyscallKind::Lookup(Access::LinkStat), None, 0),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_unlink, SyscallKind::Lookup(Access::LinkStat), None, 0),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, SyscallKind::Move, None, 0),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, SyscallKind::Write, None, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_renameat, SyscallKind::Move, Some(0), 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_renameat, SyscallKind::Write, Some(2), 3),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mkdir, SyscallKind::OtherChange, None, 0),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mknod, SyscallKind::OtherChange, None, 0),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_symlink, SyscallKind::OtherChange, None, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_link, SyscallKind::Move, None, 0),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_link, SyscallKind::OtherChange, None, 1),
];

/// `AUDIT_ARCH_X86_64` or `AUDIT_ARCH_AARCH64`.
pub const NATIVE_ARCH: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };
/// Wakes the observer and the observed process on the same core, which makes each reported call several times cheaper.
/// Linux 6.6 added it.
const SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP: libc::c_ulong = 1;

/// The libraries in `preload/` pass this in place of a directory's descriptor, for a lookup that need not be reported.
const UNREPORTED: i32 = -0x4d58;

fn filter_program() -> Vec<libc::sock_filter> {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W};
    use std::mem::offset_of;
    let instruction = |code: u32, k: u32, jt: u8, jf: u8| libc::sock_filter { code: code as u16, jt, jf, k };
    let load = |offset: usize| instruction(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0);
    let skip_unless_equal = |value: u32, count| instruction(BPF_JMP | BPF_JEQ, value, 0, count);
    let notify = instruction(BPF_RET, libc::SECCOMP_RET_USER_NOTIF, 0, 0);
    let allow = instruction(BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0);

    let mut program = vec![load(offset_of!(libc::seccomp_data, arch))];
    program.extend([instruction(BPF_JMP | BPF_JEQ, NATIVE_ARCH, 1, 0), notify]);
    program.push(load(offset_of!(libc::seccomp_data, nr)));
    // File operations that use io_uring cannot be observed, so it is refused. Programs such as CMake then use ordinary
    // calls, as they must in most containers.
    let refuse = instruction(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0, 0);
    program.extend([skip_unless_equal(libc::SYS_io_uring_setup as u32, 1), refuse]);
    for call in [libc::SYS_newfstatat, libc::SYS_openat, libc::SYS_readlinkat, libc::SYS_faccessat] {
        program.extend([
            skip_unless_equal(call as u32, 4),
            load(offset_of!(libc::seccomp_data, args)),
            skip_unless_equal(UNREPORTED as u32, 1),
            allow,
            load(offset_of!(libc::seccomp_data, nr)),
        ]);
    }
    // glibc implements `fstat` with this call and an empty path.
    program.extend([
        skip_unless_equal(libc::SYS_newfstatat as u32, 4),
        load(offset_of!(libc::seccomp_data, args) + 3 * size_of::<u64>()),
        instruction(BPF_JMP | BPF_JSET, libc::AT_EMPTY_PATH as u32, 0, 1),
        allow,
        notify,
    ]);
    program.extend(SYSCALLS.iter().flat_map(|syscall| [skip_unless_equal(syscall.0 as u32, 1), notify]));
    program.push(allow);
    program
}

/// Filters the calling thread and the processes that it starts. Returns the descriptor that receives the notifications.
pub fn install_filter() -> io::Result<OwnedFd> {
    let mut instructions = filter_program();
    let program = libc::sock_fprog { len: instructions.len() as u16, filter: instructions.as_mut_ptr() };
    nix::sys::prctl::set_no_new_privs()?;
    // Without the second flag, some kernels slow a filtered process down with speculation mitigations.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: the program outlives the call, and the descriptor that it returns is new.
    unsafe {
        let listener = Errno::result(libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program))?;
        libc::ioctl(listener as i32, libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
        Ok(OwnedFd::from_raw_fd(listener as i32))
    }
}
