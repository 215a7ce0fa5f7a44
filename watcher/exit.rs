//! Asking the CUDA runtime, as the program ends, for an error that the program never fetched.

use crate::{LSEEK, MMAP, NANOSLEEP, after, counters, system_call, with_file};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, Ordering::SeqCst};

/// The `struct link_map` of each place where the runtime may be: its load address, then its path.
pub static PROGRAM: AtomicPtr<*const u8> = AtomicPtr::new(null_mut());
pub static RUNTIME: AtomicPtr<*const u8> = AtomicPtr::new(null_mut());

/// A function's address within an ELF file. A static runtime is in the full symbol table alone.
unsafe fn find(elf: *const u8, name: &[u8]) -> Option<usize> {
    const SYMTAB: u32 = 2;
    const DYNSYM: u32 = 11;
    unsafe {
        let word = |offset: usize| elf.add(offset).cast::<usize>().read_unaligned();
        let section = |index: usize| word(0x28) + index * 64;
        for table in (0..word(0x38) >> 32 & 0xffff)
            .map(section)
            .filter(|table| matches!(word(table + 4) as u32, SYMTAB | DYNSYM))
        {
            let names = word(section(word(table + 40) & 0xffff_ffff) + 24);
            for symbol in (0..word(table + 32) / 24).map(|index| word(table + 24) + index * 24) {
                let is_defined = word(symbol) >> 48 != 0;
                if is_defined && after(elf.add(names + (word(symbol) & 0xffff_ffff)), name).is_some() {
                    return Some(word(symbol + 8));
                }
            }
        }
    }
    None
}

/// A fault of kernels that the program did not wait for, or else its last error. The wait is bounded, because a
/// kernel may be meant to run until the program ends.
unsafe fn late_fault_or(last_error: u32, query: unsafe extern "C" fn(usize) -> u32) -> Option<u32> {
    const NOT_READY: u32 = 600;
    static MILLISECOND: [usize; 2] = [0, 1_000_000];
    for _ in 0..if crate::HAS_LAUNCHED.load(SeqCst) { 2000 } else { 0 } {
        match unsafe { query(0) } {
            NOT_READY => _ = unsafe { system_call(NANOSLEEP, [MILLISECOND.as_ptr() as usize, 0, 0, 0, 0]) },
            fault @ (700 | 702 | 710 | 714..=719) => return Some(fault),
            _ => break,
        }
    }
    (last_error != 0).then_some(last_error)
}

pub unsafe extern "C" fn ask_runtime() {
    // A process that never reached the driver, such as a shell, is left alone.
    let Some(counters) = counters().filter(|_| crate::HAS_DRIVER.load(SeqCst)) else { return };
    for place in [&PROGRAM, &RUNTIME] {
        let map = place.swap(null_mut(), SeqCst);
        if map.is_null() {
            continue;
        }
        unsafe {
            let path = if **map.add(1) == 0 { c"/proc/self/exe".as_ptr().cast() } else { *map.add(1) };
            with_file(path, 0, |file| {
                let size = system_call(LSEEK, [file, 0, 2, 0, 0]) as usize;
                // Read-only, and private.
                let elf = system_call(MMAP, [0, size, 1, 2, file]);
                let call = |name| {
                    let offset = (elf > 0).then(|| find(elf as *const u8, name)).flatten()?;
                    Some(core::mem::transmute::<*const u8, unsafe extern "C" fn(usize) -> u32>(
                        (*map).wrapping_add(offset),
                    ))
                };
                let (Some(peek), Some(query)) = (call(b"cudaPeekAtLastError\0"), call(b"cudaStreamQuery\0")) else {
                    return;
                };
                if let Some(error) = late_fault_or(peek(0), query) {
                    counters.unchecked.store(error.into(), SeqCst);
                }
            });
        }
    }
}
