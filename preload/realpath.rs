//! Reduces the number of system calls that the cache's observer must answer while a compiler searches for headers.
//!
//! GCC tries each header in each include directory, and resolves each of those paths with one system call for each of
//! its parts. With this library, each directory is resolved once, and a missing directory is reported once for all the
//! files that are looked for in it. The observer still sees every lookup that the result depends on.
//!
//! It links against no C library, so its imports have no version and it loads with any glibc.

#![no_std]

mod runtime;

use core::ffi::{CStr, c_char, c_int, c_long};
use core::sync::atomic::{AtomicBool, Ordering};
use runtime::{
    __errno_location, AT_FDCWD, ENOENT, PATH_MAX, SYS_NEWFSTATAT, SYS_OPENAT, UNREPORTED, errno, original_realpath,
    return_path, strndup, syscall, was_reported,
};

const EINVAL: c_int = 22;
const O_NOCTTY: c_int = 0o400;
/// This library reports only one kind of lookup to `was_reported`.
const MISSING_PATH_LOOKUP: c_int = 0;
const MAX_DIRECTORIES: usize = 512;
/// At least the size of `struct stat`.
const STAT_WORDS: usize = 32;

type PathBuffer = [u8; PATH_MAX];

unsafe extern "C" {
    fn readlink(path: *const c_char, target: *mut c_char, size: usize) -> isize;
}

/// The directories that have been resolved: each path as it was given, with its real path. The real path of the root is
/// empty.
struct DirectoryCache {
    known: [(&'static [u8], &'static [u8]); MAX_DIRECTORIES],
    count: usize,
}

static mut DIRECTORIES: DirectoryCache = DirectoryCache { known: [(&[], &[]); MAX_DIRECTORIES], count: 0 };
/// Guards `DIRECTORIES`. A thread that finds it set calls the C library instead of waiting.
static IS_IN_USE: AtomicBool = AtomicBool::new(false);

/// Returns a copy that is never freed.
fn leak(text: &[u8]) -> Option<&'static [u8]> {
    // SAFETY: `strndup` reads no more than the slice, and returns null or a C string.
    unsafe { strndup(text.as_ptr().cast(), text.len()).as_ref().map(|copy| CStr::from_ptr(copy).to_bytes()) }
}

/// Splits a path before its last slash.
fn split_at_last_slash(path: &[u8]) -> Option<(&[u8], &[u8])> {
    Some(path.split_at(path.iter().rposition(|byte| *byte == b'/')?))
}

/// Writes both parts to the buffer as one C string, and returns its length.
fn concatenate(start: &[u8], end: &[u8], buffer: &mut PathBuffer) -> Option<usize> {
    let length = start.len() + end.len();
    *buffer.get_mut(length)? = 0;
    buffer[..start.len()].copy_from_slice(start);
    buffer[start.len()..length].copy_from_slice(end);
    Some(length)
}

/// Whether the path does not exist. `directory` is `UNREPORTED`, or `AT_FDCWD` to let the observer see the lookup.
fn lookup_fails(directory: c_long, path: &[u8]) -> bool {
    let (mut buffer, mut status) = ([0; PATH_MAX], [0u64; STAT_WORDS]);
    // SAFETY: the buffer holds a C string, and `status` is large enough.
    concatenate(path, b"", &mut buffer).is_some()
        && unsafe { syscall(SYS_NEWFSTATAT, directory, buffer.as_ptr(), status.as_mut_ptr(), 0 as c_long) < 0 }
        && errno() == ENOENT
}

/// Whether an absolute path does not exist. If so, `errno` is set, and the observer has seen that the path or its
/// directory is missing.
fn is_missing(path: &[u8]) -> bool {
    if !path.starts_with(b"/") || !lookup_fails(UNREPORTED, path) {
        return false;
    }
    let directory = split_at_last_slash(path).map_or(path, |(directory, _)| directory);
    let missing = if !directory.is_empty() && lookup_fails(UNREPORTED, directory) { directory } else { path };
    // SAFETY: the C library returns this thread's variable.
    unsafe { *__errno_location() = ENOENT };
    was_reported(MISSING_PATH_LOOKUP, missing) || lookup_fails(AT_FDCWD, missing)
}

impl DirectoryCache {
    fn real_directory(&mut self, directory: &[u8], buffer: &mut PathBuffer) -> Option<&'static [u8]> {
        if directory.is_empty() {
            return Some(b"");
        }
        if let Some((_, real)) = self.known[..self.count].iter().find(|(named, _)| *named == directory) {
            return Some(real);
        }
        let named = leak(directory)?;
        let real = match self.resolve(directory, buffer) {
            Some(length) => leak(&buffer[..length])?,
            None => {
                // SAFETY: a null byte follows `named`, and the buffer has the size that `realpath` requires.
                let real = unsafe { original_realpath(named.as_ptr().cast(), buffer.as_mut_ptr().cast()).as_ref()? };
                // SAFETY: `realpath` has returned a C string.
                let real = unsafe { CStr::from_ptr(real) }.to_bytes();
                leak(real.strip_suffix(b"/").unwrap_or(real))?
            }
        };
        *self.known.get_mut(self.count)? = (named, real);
        self.count += 1;
        Some(real)
    }

    /// Writes the real path to the buffer, and returns its length. Returns None for a symbolic link or an error.
    fn resolve(&mut self, path: &[u8], buffer: &mut PathBuffer) -> Option<usize> {
        let (directory, name) = split_at_last_slash(path)?;
        let directory = self.real_directory(directory, buffer)?;
        let length = concatenate(directory, name, buffer)?;
        // SAFETY: the buffer holds a C string, and at most one byte is written.
        let is_not_link = unsafe { readlink(buffer.as_ptr().cast(), &mut 0, 1) < 0 } && errno() == EINVAL;
        if !is_not_link {
            return None;
        }
        match name {
            b"/" | b"/." => concatenate(directory, b"", buffer),
            b"/.." => concatenate(split_at_last_slash(directory)?.0, b"", buffer),
            _ => Some(length),
        }
    }
}

/// # Safety
/// As for the C library's function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn realpath(path: *const c_char, resolved: *mut c_char) -> *mut c_char {
    let name = if path.is_null() { b"" } else { unsafe { CStr::from_ptr(path) }.to_bytes() };
    if is_missing(name) {
        return core::ptr::null_mut();
    }
    if !name.starts_with(b"/") || IS_IN_USE.swap(true, Ordering::Acquire) {
        return unsafe { original_realpath(path, resolved) };
    }
    let (mut buffer, directories) = ([0; PATH_MAX], &raw mut DIRECTORIES);
    // SAFETY: `IS_IN_USE` gives this thread the table.
    let length = unsafe { (*directories).resolve(name, &mut buffer) };
    IS_IN_USE.store(false, Ordering::Release);
    match length {
        None | Some(0) => unsafe { original_realpath(path, resolved) },
        Some(length) => unsafe { return_path(&buffer, length, resolved) },
    }
}

/// A program that was built with `_FORTIFY_SOURCE` calls this.
///
/// # Safety
/// As for `realpath`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn __realpath_chk(path: *const c_char, resolved: *mut c_char, _size: usize) -> *mut c_char {
    unsafe { realpath(path, resolved) }
}

/// The C library's function is variadic. On x86-64 and AArch64, its optional `mode` is passed like any other argument.
///
/// # Safety
/// As for the C library's function.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: c_int) -> c_int {
    // GCC opens headers with exactly this flag.
    if flags == O_NOCTTY && !path.is_null() && is_missing(unsafe { CStr::from_ptr(path) }.to_bytes()) {
        return -1;
    }
    unsafe { syscall(SYS_OPENAT, AT_FDCWD, path, c_long::from(flags), c_long::from(mode)) as c_int }
}
