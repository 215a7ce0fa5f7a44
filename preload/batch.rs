//! Collects lookups with their results, and hands them to the observer together. `runner/cache/batch.rs` reads them.

use crate::runtime::{IS_X86, SYS_FACCESSAT, syscall};
use core::ffi::c_long;

/// A `faccessat` call with this value in place of a directory's descriptor carries a batch.
const BATCH_MARKER: c_long = -0x4d59;
const BATCH_BYTES: usize = 128 << 10;
/// The size of `struct stat` on x86-64, which is larger than on AArch64.
const STATUS_BYTES: usize = 144;
const MODE_OFFSET: usize = if IS_X86 { 24 } else { 16 };
const S_IFMT: u16 = 0o170000;
const S_IFLNK: u16 = 0o120000;

#[derive(Clone, Copy)]
pub enum Lookup {
    Missing,
    LinkStat,
    Read,
}

/// Tells the observer whether more batches will follow. It refuses to cache a process whose last batch never comes.
#[derive(Clone, Copy)]
enum Position {
    First,
    Middle,
    Last,
}

/// The bytes of a `struct stat`.
#[repr(C, align(8))]
pub struct Status([u8; STATUS_BYTES]);

impl Default for Status {
    fn default() -> Self {
        Self([0; STATUS_BYTES])
    }
}

impl Status {
    pub fn is_link(&self) -> bool {
        u16::from_le_bytes([self.0[MODE_OFFSET], self.0[MODE_OFFSET + 1]]) & S_IFMT == S_IFLNK
    }
}

struct Batch {
    bytes: [u8; BATCH_BYTES],
    length: usize,
    has_started: bool,
}

/// Only programs that have one thread use this.
static mut BATCH: Batch = Batch { bytes: [0; BATCH_BYTES], length: 0, has_started: false };

impl Batch {
    fn send(&mut self, position: Position) {
        // SAFETY: the kernel rejects the call, and changes nothing.
        unsafe { syscall(SYS_FACCESSAT, BATCH_MARKER, self.bytes.as_ptr(), self.length, position as c_long) };
        self.length = 0;
    }

    fn add(&mut self, record: [&[u8]; 4]) {
        if !self.has_started {
            self.has_started = true;
            self.send(Position::First);
        }
        if self.length + record.iter().map(|part| part.len()).sum::<usize>() > BATCH_BYTES {
            self.send(Position::Middle);
        }
        for part in record {
            self.bytes[self.length..][..part.len()].copy_from_slice(part);
            self.length += part.len();
        }
    }
}

/// Adds a record of the kind of lookup, the status that it found, the path and a null byte.
pub fn add(lookup: Lookup, path: &[u8], status: &Status) {
    let batch = &raw mut BATCH;
    // SAFETY: the program has one thread.
    unsafe { (*batch).add([&[lookup as u8], &status.0, path, &[0]]) }
}

extern "C" fn send_last_batch() {
    let batch = &raw mut BATCH;
    // SAFETY: only a program with one thread starts a batch.
    unsafe {
        if (*batch).has_started {
            (*batch).has_started = false;
            (*batch).send(Position::Last);
        }
    }
}

#[used]
#[unsafe(link_section = ".fini_array")]
static ON_EXIT: extern "C" fn() = send_last_batch;
