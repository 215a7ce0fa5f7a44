//! Checks that run when a program exits, to find CUDA errors that it never checked for.

use crate::report::{self, Api};
use crate::{cupti, interpose, libc};
use core::ffi::CStr;
use core::sync::atomic::{AtomicI32, Ordering::SeqCst};

const CUDA_ERROR_NOT_READY: u32 = 600;
/// The wait is limited, because a kernel may be meant to run until the program ends.
const MAX_WAIT_MILLISECONDS: u32 = 2000;

/// The process that has yet to run the checks. A forked child must not use its parent's context.
static PENDING_PROCESS: AtomicI32 = AtomicI32::new(0);

/// Registers the checks as an exit handler. Handlers run in reverse order, so registering again later makes the checks
/// run before the runtime and the driver shut down.
pub fn register() {
    // SAFETY: the handler stays loaded, since the library is linked with `-z nodelete`.
    unsafe {
        PENDING_PROCESS.store(libc::getpid(), SeqCst);
        libc::__cxa_atexit(check_at_exit, 0, 0);
    }
}

pub fn register_once() {
    if PENDING_PROCESS.load(SeqCst) == 0 {
        register();
    }
}

extern "C" fn check_at_exit(_: usize) {
    // SAFETY: `getpid` has no preconditions.
    if PENDING_PROCESS.swap(-1, SeqCst) != unsafe { libc::getpid() } {
        return;
    }
    report::cuda_libraries();
    if !cupti::is_subscribed() {
        report_last_runtime_error();
    }
    if report::has_launched() {
        wait_for_kernels();
    }
}

/// Reports a fault in kernels that the program did not wait for.
fn wait_for_kernels() -> Option<()> {
    type Query = unsafe extern "C" fn(usize) -> u32;
    type GetState = unsafe extern "C" fn(i32, *mut u32, *mut i32) -> u32;
    type Retain = unsafe extern "C" fn(*mut usize, i32) -> u32;
    type GetCurrent = unsafe extern "C" fn(*mut usize) -> u32;
    let driver = interpose::driver();
    // SAFETY: the types are those of cuda.h.
    unsafe {
        let (mut context, mut flags, mut is_active) = (0, 0, 0);
        libc::function::<GetCurrent>(driver, c"cuCtxGetCurrent")?(&mut context);
        if context == 0 {
            // Another thread made the launches.
            libc::function::<GetState>(driver, c"cuDevicePrimaryCtxGetState")?(0, &mut flags, &mut is_active);
            if is_active == 0 {
                return None;
            }
            libc::function::<Retain>(driver, c"cuDevicePrimaryCtxRetain")?(&mut context, 0);
            libc::function::<Query>(driver, c"cuCtxSetCurrent")?(context);
        }
        let query: Query = libc::function(driver, c"cuStreamQuery")?;
        for _ in 0..MAX_WAIT_MILLISECONDS {
            match query(0) {
                CUDA_ERROR_NOT_READY => _ = libc::usleep(1000),
                0 => break,
                code => {
                    report::failed_call(Api::Driver, c"cuStreamQuery", code);
                    break;
                }
            }
        }
    }
    Some(())
}

/// Before CUDA 13.0, the runtime rejects an invalid launch without calling the driver. Without CUPTI, the runtime's
/// last error is the only trace of such a launch.
fn report_last_runtime_error() {
    let mut peek = None;
    libc::for_each_loaded_object(&mut |path, address| {
        if path.is_empty() || libc::contains(path, b"/libcudart.so") {
            let file = if path.is_empty() { c"/proc/self/exe" } else { path };
            peek = peek.or_else(|| Some(address + symbol_offset(file, c"cudaPeekAtLastError")?));
        }
    });
    // SAFETY: the address is that of `cudaPeekAtLastError`.
    let code = peek.map_or(0, |peek| unsafe { core::mem::transmute::<usize, unsafe extern "C" fn() -> u32>(peek)() });
    if code != 0 {
        report::event(format_args!(r#"{{"unchecked":{code}}}"#));
    }
}

/// A function's offset in an ELF file. A static runtime's functions are in the full symbol table only.
fn symbol_offset(path: &CStr, name: &CStr) -> Option<usize> {
    const SHT_SYMTAB: u32 = 2;
    const SHT_DYNSYM: u32 = 11;
    const SECTION_HEADER_BYTES: usize = 64;
    const SYMBOL_BYTES: usize = 24;
    // The offsets of fields in `Elf64_Ehdr`, `Elf64_Shdr` and `Elf64_Sym`.
    const E_SHOFF: usize = 0x28;
    const E_SHNUM: usize = 0x3c;
    const SH_TYPE: usize = 4;
    const SH_OFFSET: usize = 24;
    const SH_SIZE: usize = 32;
    const SH_LINK: usize = 40;
    const ST_SHNDX: usize = 6;
    const ST_VALUE: usize = 8;
    // SAFETY: the mapping covers the file, and every read of it is checked.
    let elf = unsafe {
        let file = libc::open(path.as_ptr(), libc::O_CLOEXEC);
        let size = libc::lseek(file, 0, libc::SEEK_END) as usize;
        let address = libc::mmap(0, size, libc::PROT_READ, libc::MAP_PRIVATE, file, 0);
        libc::close(file);
        (address > 0).then(|| core::slice::from_raw_parts(address as *const u8, size))?
    };
    let field = |offset: usize, width: usize| {
        Some(elf.get(offset..offset + width)?.iter().rev().fold(0, |value, byte| value << 8 | usize::from(*byte)))
    };
    let section = |index: usize| Some(field(E_SHOFF, 8)? + index * SECTION_HEADER_BYTES);
    for index in 0..field(E_SHNUM, 2)? {
        let table = section(index)?;
        if !matches!(field(table + SH_TYPE, 4)? as u32, SHT_SYMTAB | SHT_DYNSYM) {
            continue;
        }
        let (start, size) = (field(table + SH_OFFSET, 8)?, field(table + SH_SIZE, 8)?);
        let names = field(section(field(table + SH_LINK, 4)?)? + SH_OFFSET, 8)?;
        for symbol in (start..start + size).step_by(SYMBOL_BYTES) {
            let is_defined = field(symbol + ST_SHNDX, 2)? != 0;
            if is_defined && elf.get(names + field(symbol, 4)?..)?.starts_with(name.to_bytes_with_nul()) {
                return field(symbol + ST_VALUE, 8);
            }
        }
    }
    None
}
