//! Makes CMake's repeated lookups of a path cheap.
//!
//! `find_library` looks at the same few thousand paths up to millions of times, and the observer needs each only once.
//! A repeated call carries a marker that the seccomp filter lets through. If the path was missing, the call is answered
//! here, until the command writes anything or a few hundredths of a second have passed.
//!
//! It links against no C library, so its imports have no version and it loads with any glibc.

#![no_std]

mod runtime;

use core::ffi::{CStr, c_char, c_int, c_long, c_void};
use core::sync::atomic::{AtomicPtr, AtomicU64, Ordering};
use runtime::{
    AT_FDCWD, AT_SYMLINK_NOFOLLOW, ENOENT, IS_X86, PATH_MAX, SYS_FACCESSAT, SYS_NEWFSTATAT, SYS_OPENAT, UNREPORTED,
    errno, hash_of, original_realpath, program_name, remember, return_path, set_errno, syscall,
};

const O_CLOEXEC: c_long = 0o2000000;
const O_PATH: c_long = 0o10000000;
const O_ACCMODE: c_long = 0o3;
const O_CREAT: c_long = 0o100;
const O_TRUNC: c_long = 0o1000;
const O_DIRECTORY: c_long = if IS_X86 { 0o200000 } else { 0o40000 };
const SYS_READLINKAT: c_long = if IS_X86 { 267 } else { 78 };
const PROT_READ: c_int = 1;
const MAP_SHARED: c_int = 1;
const MAP_FAILED: usize = usize::MAX;
const CLOCK_MONOTONIC_COARSE: c_int = 6;
/// Another process may create a path at any time, so a missing path is remembered for at most this long.
const MEMORY_NANOSECONDS: i64 = 50_000_000;
/// The folders of a cell's directory that a path such as `$CUDA_HOME/../build` can lead back into.
const WRITABLE_FOLDERS: [&[u8]; 5] = [b"source", b"build", b"home", b"tmp", b".matrix"];
/// The observer counts the command's writes in this file. `cache/write_counter.rs` has the same path.
const WRITE_COUNT_FILE: &CStr = c"/usr/local/matrix/cell/.matrix/write-count";

/// That count, or null if the file could not be mapped.
static WRITE_COUNT: AtomicPtr<AtomicU64> = AtomicPtr::new(core::ptr::null_mut());
/// Each place holds the `MissingPath::key` of the last missing path that belongs there.
static MISSING_PATHS: [AtomicU64; 1 << 15] = [const { AtomicU64::new(0) }; 1 << 15];

unsafe extern "C" {
    fn clock_gettime(clock: c_int, time: *mut [i64; 2]) -> c_int;
    fn close(file: c_int) -> c_int;
    fn fdopendir(file: c_int) -> *mut c_void;
    fn mmap(start: *mut c_void, size: usize, access: c_int, flags: c_int, file: c_int, offset: i64) -> *mut c_void;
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

/// Returns the path, unless it is relative or may lead into a part of the cell's directory other than the toolkit.
unsafe fn stable_path<'a>(path: *const c_char) -> Option<&'a [u8]> {
    let path = unsafe { CStr::from_ptr(path.as_ref()?) }.to_bytes();
    let mut names = path.strip_prefix(b"/")?.split(|byte| *byte == b'/').filter(|name| !matches!(*name, b"" | b"."));
    let mut previous = names.next()?;
    if previous == b"proc" {
        return None;
    }
    for name in names {
        if (previous == b"cell" && name != b"cuda") || (previous == b".." && WRITABLE_FOLDERS.contains(&name)) {
            return None;
        }
        previous = name;
    }
    Some(path)
}

/// Whether the observer has already seen this lookup and does not need to see it again.
unsafe fn is_repeated(lookup: Lookup, path: *const c_char) -> bool {
    unsafe { stable_path(path) }.is_some_and(|path| remember(lookup as c_int, path))
}

/// A path's entry in `MISSING_PATHS`.
struct MissingPath {
    place: &'static AtomicU64,
    /// A hash of the path, the number of writes so far and the time.
    key: u64,
}

impl MissingPath {
    /// Returns None for a path that must not be remembered.
    unsafe fn entry_for(path: *const c_char) -> Option<Self> {
        let writes = unsafe { WRITE_COUNT.load(Ordering::Relaxed).as_ref() }?.load(Ordering::Relaxed);
        let (hash, mut time) = (hash_of(0, unsafe { stable_path(path) }?), [0; 2]);
        unsafe { clock_gettime(CLOCK_MONOTONIC_COARSE, &mut time) };
        let [seconds, nanoseconds] = time;
        let moment = [writes as i64, seconds, nanoseconds / MEMORY_NANOSECONDS];
        let key = moment.iter().fold(hash, |hash, part| hash_of(hash, &part.to_ne_bytes()));
        Some(Self { place: &MISSING_PATHS[(hash >> u32::BITS) as usize % MISSING_PATHS.len()], key })
    }

    fn is_remembered(&self) -> bool {
        self.place.load(Ordering::Relaxed) == self.key
    }
}

/// The directory's descriptor to pass to the system call.
unsafe fn directory_for(lookup: Lookup, path: *const c_char) -> c_long {
    if unsafe { is_repeated(lookup, path) } { UNREPORTED } else { AT_FDCWD }
}

unsafe fn look_up(lookup: Lookup, path: *const c_char, status: *mut c_void) -> c_int {
    if let Lookup::LinkStat = lookup {
        let directory = unsafe { directory_for(lookup, path) };
        return unsafe { syscall(SYS_NEWFSTATAT, directory, path, status, AT_SYMLINK_NOFOLLOW) as c_int };
    }
    let entry = unsafe { MissingPath::entry_for(path) };
    if entry.as_ref().is_some_and(MissingPath::is_remembered) {
        set_errno(ENOENT);
        return -1;
    }
    let result = unsafe { syscall(SYS_NEWFSTATAT, directory_for(lookup, path), path, status, 0 as c_long) as c_int };
    if let Some(entry) = entry
        && result < 0
        && errno() == ENOENT
    {
        entry.place.store(entry.key, Ordering::Relaxed);
    }
    result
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
    let result =
        unsafe { syscall(SYS_FACCESSAT, directory_for(Lookup::Stat, path), path, c_long::from(mode)) as c_int };
    // CMake calls `stat` after this function finds a path, and the two must agree.
    if result == 0
        && let Some(entry) = unsafe { MissingPath::entry_for(path) }
    {
        entry.place.store(0, Ordering::Relaxed);
    }
    result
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

fn map_write_count() {
    // SAFETY: the path is a C string, and the file's descriptor is new.
    unsafe {
        let file = syscall(SYS_OPENAT, UNREPORTED, WRITE_COUNT_FILE.as_ptr(), O_CLOEXEC) as c_int;
        if file < 0 {
            return;
        }
        let count = mmap(core::ptr::null_mut(), size_of::<u64>(), PROT_READ, MAP_SHARED, file, 0);
        close(file);
        if count.addr() != MAP_FAILED {
            WRITE_COUNT.store(count.cast(), Ordering::Relaxed);
        }
    }
}

/// Removes `LD_PRELOAD` in CMake, so that the programs that it starts get their normal environment. Any other program
/// keeps the variable, because it may be a script that starts CMake.
extern "C" fn set_up_cmake() {
    if program_name().starts_with(b"cmake") {
        // SAFETY: the loader calls this before the program has other threads.
        unsafe { unsetenv(c"LD_PRELOAD".as_ptr()) };
        map_write_count();
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = set_up_cmake;
