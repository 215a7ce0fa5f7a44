//! What the preloaded libraries have in common.

use core::ffi::{CStr, c_char, c_int, c_long, c_void};
use core::sync::atomic::{AtomicU64, Ordering};

pub const PATH_MAX: usize = 4096;
/// The seccomp filter does not report a call that has this value in place of a directory's descriptor. The kernel
/// ignores the descriptor when the path is absolute. `cache/seccomp.rs` has the same constant.
pub const UNREPORTED: c_long = -0x4d58;
pub const ENOENT: c_int = 2;
pub const AT_FDCWD: c_long = -100;
pub const AT_SYMLINK_NOFOLLOW: c_long = 0x100;
pub const IS_X86: bool = cfg!(target_arch = "x86_64");
pub const SYS_NEWFSTATAT: c_long = if IS_X86 { 262 } else { 79 };
pub const SYS_FACCESSAT: c_long = if IS_X86 { 269 } else { 48 };
pub const SYS_OPENAT: c_long = if IS_X86 { 257 } else { 56 };

/// Hashes of facts about paths, in a table with linear probing. Zero marks a free place. A fact that finds no place is
/// forgotten, which only costs time.
static KNOWN: [AtomicU64; 1 << KNOWN_BITS] = [const { AtomicU64::new(0) }; 1 << KNOWN_BITS];
const KNOWN_BITS: u32 = 15;
const MAX_PROBES: usize = 8;
/// The multiplier of Fibonacci hashing.
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

unsafe extern "C" {
    static program_invocation_short_name: *const c_char;
    fn __errno_location() -> *mut c_int;
    fn abort() -> !;
    fn canonicalize_file_name(path: *const c_char) -> *mut c_char;
    fn free(memory: *mut c_void);
    pub fn strndup(text: *const c_char, length: usize) -> *mut c_char;
    pub fn syscall(number: c_long, ...) -> c_long;
}

pub fn errno() -> c_int {
    // SAFETY: the C library returns this thread's variable.
    unsafe { *__errno_location() }
}

/// Hashes bytes, eight at a time, starting from another hash or from a small number.
pub fn hash_of(start: u64, bytes: &[u8]) -> u64 {
    let mix = |hash: u64, word: u64| {
        let product = u128::from(hash ^ word ^ GOLDEN_RATIO) * u128::from(GOLDEN_RATIO);
        (product >> u64::BITS) as u64 ^ product as u64
    };
    let (words, rest) = bytes.as_chunks();
    let last = rest.iter().fold(1, |word, byte| word << u8::BITS | u64::from(*byte));
    words.iter().map(|word| u64::from_ne_bytes(*word)).chain([last]).fold(mix(start, 0), mix)
}

/// The hash of a fact about a path, and the places in `KNOWN` that may hold it.
fn places_of(fact: c_int, path: &[u8]) -> (u64, impl Iterator<Item = &'static AtomicU64>) {
    let hash = hash_of(fact as u64, path);
    (hash, KNOWN.iter().skip((hash >> (u64::BITS - KNOWN_BITS)) as usize).take(MAX_PROBES))
}

/// Remembers a fact about a path, and returns whether this process knew it already.
pub fn remember(fact: c_int, path: &[u8]) -> bool {
    let (hash, places) = places_of(fact, path);
    for place in places {
        match place.load(Ordering::Relaxed) {
            0 => {
                place.store(hash, Ordering::Relaxed);
                return false;
            }
            stored if stored == hash => return true,
            _ => {}
        }
    }
    false
}

#[allow(dead_code, reason = "only one of the libraries uses it")]
pub fn is_known(fact: c_int, path: &[u8]) -> bool {
    let (hash, mut places) = places_of(fact, path);
    places.any(|place| place.load(Ordering::Relaxed) == hash)
}

pub fn set_errno(number: c_int) {
    // SAFETY: the C library returns this thread's variable.
    unsafe { *__errno_location() = number };
}

pub fn program_name() -> &'static [u8] {
    // SAFETY: the C library sets this string before any library's code runs.
    unsafe { CStr::from_ptr(program_invocation_short_name).to_bytes() }
}

/// Does what the C library's own `realpath` does. It avoids `dlsym`, which before glibc 2.34 is in a library that a
/// program may not have loaded.
pub unsafe fn original_realpath(path: *const c_char, resolved: *mut c_char) -> *mut c_char {
    unsafe {
        let real = canonicalize_file_name(path);
        if real.is_null() || resolved.is_null() {
            return real;
        }
        resolved.copy_from_nonoverlapping(real, CStr::from_ptr(real).count_bytes() + 1);
        free(real.cast());
        resolved
    }
}

/// Returns a path as `realpath` does: in the caller's buffer, or in a new one. In `real`, the path must be followed by
/// a null byte.
pub unsafe fn return_path(real: &[u8; PATH_MAX], length: usize, resolved: *mut c_char) -> *mut c_char {
    if resolved.is_null() {
        return unsafe { strndup(real.as_ptr().cast(), length) };
    }
    unsafe { resolved.copy_from_nonoverlapping(real.as_ptr().cast(), length + 1) };
    resolved
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: `abort` has no preconditions.
    unsafe { abort() }
}

/// The precompiled `core` refers to this, though nothing here unwinds.
#[unsafe(no_mangle)]
extern "C" fn rust_eh_personality() {}
