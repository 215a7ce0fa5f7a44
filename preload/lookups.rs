//! Keeps CMake's repeated lookups of a path away from the cache's observer.
//!
//! `find_library` looks at the same few thousand paths up to millions of times, and the observer needs each only once.
//! The kernel still answers every call. A repeated one carries a marker that the seccomp filter lets through.
//!
//! It links against no C library, so its imports have no version and it loads with any glibc.

#![no_std]

mod runtime;

use core::ffi::{CStr, c_char, c_int, c_long, c_void};
use runtime::{
    AT_FDCWD, ENOENT, IS_X86, PATH_MAX, SYS_NEWFSTATAT, SYS_OPENAT, UNREPORTED, errno, original_realpath, return_path,
    syscall, was_reported,
};

const AT_SYMLINK_NOFOLLOW: c_long = 0x100;
const O_CLOEXEC: c_long = 0o2000000;
const O_PATH: c_long = 0o10000000;
const O_ACCMODE: c_long = 0o3;
const O_CREAT: c_long = 0o100;
const O_TRUNC: c_long = 0o1000;
const O_DIRECTORY: c_long = if IS_X86 { 0o200000 } else { 0o40000 };
const SYS_FACCESSAT: c_long = if IS_X86 { 269 } else { 48 };
const SYS_READLINKAT: c_long = if IS_X86 { 267 } else { 78 };
/// A build can change anything in the cell's directory except the toolkit, so lookups of those paths are always
/// reported.
const CELL_ROOT: &[u8] = b"/usr/local/matrix/cell/";
const CELL_TOOLKIT: &[u8] = b"/usr/local/matrix/cell/cuda";

unsafe extern "C" {
    static program_invocation_short_name: *const c_char;
    fn close(file: c_int) -> c_int;
    fn fdopendir(file: c_int) -> *mut c_void;
    fn snprintf(buffer: *mut c_char, size: usize, format: *const c_char, ...) -> c_int;
    fn unsetenv(name: *const c_char) -> c_int;
}

#[derive(Clone, Copy)]
enum Lookup {
    Stat,
    LinkStat,
    List,
    Read,
    RealPath,
}

/// Whether the observer has already seen this lookup and does not need to see it again.
unsafe fn is_repeated(lookup: Lookup, path: *const c_char) -> bool {
    if path.is_null() {
        return false;
    }
    let path = unsafe { CStr::from_ptr(path) }.to_bytes();
    let is_in_toolkit = path.strip_prefix(CELL_TOOLKIT).is_some_and(|rest| matches!(rest, [] | [b'/', ..]));
    let may_change = path.starts_with(CELL_ROOT) && !is_in_toolkit;
    if !path.starts_with(b"/") || may_change || path.windows(3).any(|part| part == b"/..") {
        return false;
    }
    was_reported(lookup as c_int, path)
}

/// The directory's descriptor to pass to the system call.
unsafe fn directory_for(lookup: Lookup, path: *const c_char) -> c_long {
    if unsafe { is_repeated(lookup, path) } { UNREPORTED } else { AT_FDCWD }
}

unsafe fn look_up(lookup: Lookup, path: *const c_char, status: *mut c_void) -> c_int {
    let flags = if let Lookup::LinkStat = lookup { AT_SYMLINK_NOFOLLOW } else { 0 };
    unsafe { syscall(SYS_NEWFSTATAT, directory_for(lookup, path), path, status, flags) as c_int }
}

/// Exports the functions of the `stat` family. Programs that were built before glibc 2.33 call the second pair of
/// names.
macro_rules! export {
    ($lookup:expr, [$($name:ident),+], [$($versioned:ident),+]) => {
        $(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name(path: *const c_char, status: *mut c_void) -> c_int {
                unsafe { look_up($lookup, path, status) }
            }
        )+
        $(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $versioned(_version: c_int, path: *const c_char, status: *mut c_void) -> c_int {
                unsafe { look_up($lookup, path, status) }
            }
        )+
    };
}
export!(Lookup::Stat, [stat, stat64], [__xstat, __xstat64]);
export!(Lookup::LinkStat, [lstat, lstat64], [__lxstat, __lxstat64]);

#[unsafe(no_mangle)]
unsafe extern "C" fn readlink(path: *const c_char, target: *mut c_char, size: usize) -> isize {
    unsafe { syscall(SYS_READLINKAT, directory_for(Lookup::LinkStat, path), path, target, size) as isize }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn access(path: *const c_char, mode: c_int) -> c_int {
    unsafe { syscall(SYS_FACCESSAT, directory_for(Lookup::Stat, path), path, c_long::from(mode)) as c_int }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn opendir(path: *const c_char) -> *mut c_void {
    unsafe {
        let file = open(path, (O_DIRECTORY | O_CLOEXEC) as c_int, 0);
        if file < 0 {
            return core::ptr::null_mut();
        }
        let stream = fdopendir(file);
        if stream.is_null() {
            close(file);
        }
        stream
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn openat(directory: c_int, path: *const c_char, flags: c_int, mode: c_int) -> c_int {
    let (mut directory, flags) = (c_long::from(directory), c_long::from(flags));
    let lookup = if flags & O_DIRECTORY != 0 { Lookup::List } else { Lookup::Read };
    let only_reads = flags & (O_ACCMODE | O_CREAT | O_TRUNC) == 0;
    if only_reads && unsafe { is_repeated(lookup, path) } {
        directory = UNREPORTED;
    }
    unsafe { syscall(SYS_OPENAT, directory, path, flags, c_long::from(mode)) as c_int }
}

/// CMake opens a directory with this function each time it searches that directory.
#[unsafe(no_mangle)]
unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: c_int) -> c_int {
    unsafe { openat(AT_FDCWD as c_int, path, flags, mode) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn open64(path: *const c_char, flags: c_int, mode: c_int) -> c_int {
    unsafe { open(path, flags, mode) }
}

/// A repeated call opens the file and asks the kernel for its real path, which needs no reported lookups.
#[unsafe(no_mangle)]
unsafe extern "C" fn realpath(path: *const c_char, resolved: *mut c_char) -> *mut c_char {
    unsafe {
        if !is_repeated(Lookup::RealPath, path) {
            return original_realpath(path, resolved);
        }
        let file = syscall(SYS_OPENAT, UNREPORTED, path, O_PATH | O_CLOEXEC) as c_int;
        if file < 0 {
            // `realpath` can succeed where `open` is denied.
            return if errno() == ENOENT { core::ptr::null_mut() } else { original_realpath(path, resolved) };
        }
        let (mut link, mut real) = ([0; 32], [0u8; PATH_MAX]);
        snprintf(link.as_mut_ptr(), link.len(), c"/proc/self/fd/%d".as_ptr(), file);
        let length = syscall(SYS_READLINKAT, UNREPORTED, link.as_ptr(), real.as_mut_ptr(), PATH_MAX - 1);
        close(file);
        if length > 0 && real[0] == b'/' {
            return_path(&real, length as usize, resolved)
        } else {
            original_realpath(path, resolved)
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __realpath_chk(path: *const c_char, resolved: *mut c_char, _size: usize) -> *mut c_char {
    unsafe { realpath(path, resolved) }
}

/// Removes `LD_PRELOAD` in CMake, so that the programs that it starts get their normal environment. Any other program
/// keeps the variable, because it may be a script that starts CMake.
extern "C" fn unset_preload_in_cmake() {
    // SAFETY: the loader calls this before the program has other threads.
    unsafe {
        if CStr::from_ptr(program_invocation_short_name).to_bytes().starts_with(b"cmake") {
            unsetenv(c"LD_PRELOAD".as_ptr());
        }
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = unset_preload_in_cmake;
