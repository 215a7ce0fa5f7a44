//! Makes GCC's search for headers cheap, and reports it to the cache's observer in batches.
//!
//! GCC tries each header in each include directory, and resolves each of those paths with one system call for each of
//! its parts. With this library, each directory is resolved once, and a missing directory is looked up once for all the
//! files in it. The observer still learns of every lookup that the result depends on.
//!
//! Only GCC's compilers proper are affected. They have one thread, start no other program and end with `exit`.
//!
//! It links against no C library, so its imports have no version and it loads with any glibc.

#![no_std]

mod batch;
mod runtime;

use batch::{Lookup, Status};
use core::ffi::{CStr, c_char, c_int, c_long};
use runtime::{
    AT_FDCWD, AT_SYMLINK_NOFOLLOW, ENOENT, IS_X86, PATH_MAX, SYS_NEWFSTATAT, SYS_OPENAT, UNREPORTED, errno, is_known,
    original_realpath, program_name, remember, return_path, set_errno, strndup, syscall,
};

const O_NOCTTY: c_int = 0o400;
const SYS_FSTAT: c_long = if IS_X86 { 5 } else { 80 };
/// The two facts that this library remembers about a path.
const IS_MISSING: c_int = 0;
const IS_PRESENT: c_int = 1;
const MAX_DIRECTORIES: usize = 512;

type PathBuffer = [u8; PATH_MAX];

/// The directories that have been resolved: each path as it was given, with its real path. The real path of the root is
/// empty.
struct DirectoryCache {
    known: [(&'static [u8], &'static [u8]); MAX_DIRECTORIES],
    count: usize,
}

static mut DIRECTORIES: DirectoryCache = DirectoryCache { known: [(&[], &[]); MAX_DIRECTORIES], count: 0 };

/// Returns the path if it is absolute and this program is cc1 or cc1plus.
unsafe fn header_path<'a>(path: *const c_char) -> Option<&'a [u8]> {
    let path = unsafe { CStr::from_ptr(path.as_ref()?) }.to_bytes();
    (path.starts_with(b"/") && matches!(program_name(), b"cc1" | b"cc1plus")).then_some(path)
}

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

/// Looks a path up without reporting it. `flags` are those of `fstatat`.
fn status_of(path: &[u8], flags: c_long) -> Option<Status> {
    let (mut buffer, mut status) = ([0; PATH_MAX], Status::default());
    set_errno(0);
    concatenate(path, b"", &mut buffer)?;
    // SAFETY: the buffer holds a C string, and `status` is large enough.
    let result = unsafe { syscall(SYS_NEWFSTATAT, UNREPORTED, buffer.as_ptr(), &raw mut status, flags) };
    (result == 0).then_some(status)
}

fn directory_of(path: &[u8]) -> Option<&[u8]> {
    split_at_last_slash(path).map(|(directory, _)| directory).filter(|directory| !directory.is_empty())
}

/// Whether this path or its directory was found to be missing. If so, `errno` is set.
fn is_known_to_be_missing(path: &[u8]) -> bool {
    let is_missing =
        is_known(IS_MISSING, path) || directory_of(path).is_some_and(|directory| is_known(IS_MISSING, directory));
    if is_missing {
        set_errno(ENOENT);
    }
    is_missing
}

/// Reports a missing path, or its directory if that is missing too, and sets `errno`.
fn report_missing(path: &[u8]) {
    let mut missing = path;
    if let Some(directory) = directory_of(path)
        && !is_known(IS_PRESENT, directory)
    {
        if status_of(directory, 0).is_none() && errno() == ENOENT {
            missing = directory;
        } else {
            remember(IS_PRESENT, directory);
        }
    }
    remember(IS_MISSING, missing);
    batch::add(Lookup::Missing, missing, &Status::default());
    set_errno(ENOENT);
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
        let status = status_of(&buffer[..length], AT_SYMLINK_NOFOLLOW).filter(|status| !status.is_link())?;
        batch::add(Lookup::LinkStat, &buffer[..length], &status);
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
    let Some(name) = (unsafe { header_path(path) }) else { return unsafe { original_realpath(path, resolved) } };
    if is_known_to_be_missing(name) {
        return core::ptr::null_mut();
    }
    if status_of(name, 0).is_none() && errno() == ENOENT {
        report_missing(name);
        return core::ptr::null_mut();
    }
    let (mut buffer, directories) = ([0; PATH_MAX], &raw mut DIRECTORIES);
    // SAFETY: the program has one thread.
    let length = unsafe { (*directories).resolve(name, &mut buffer) };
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
    let open_in =
        |directory: c_long| unsafe { syscall(SYS_OPENAT, directory, path, c_long::from(flags), c_long::from(mode)) };
    // GCC opens headers with exactly this flag.
    let Some(name) = unsafe { header_path(path) }.filter(|_| flags == O_NOCTTY) else {
        return open_in(AT_FDCWD) as c_int;
    };
    if is_known_to_be_missing(name) {
        return -1;
    }
    let (file, mut status) = (open_in(UNREPORTED), Status::default());
    if file < 0 && errno() == ENOENT {
        report_missing(name);
        return -1;
    }
    if file < 0 {
        return open_in(AT_FDCWD) as c_int;
    }
    // SAFETY: `status` is large enough. If the call fails, the empty status matches no file, and nothing is cached.
    unsafe { syscall(SYS_FSTAT, file, &raw mut status) };
    batch::add(Lookup::Read, name, &status);
    file as c_int
}
