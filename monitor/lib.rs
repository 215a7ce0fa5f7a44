//! The CUDA call monitor: a library that counts a program's kernel launches and records the CUDA calls that fail.
//!
//! A program loads it in two ways:
//! - The driver loads it through `CUDA_INJECTION64_PATH`, and it subscribes to CUPTI (`cupti.rs`). That shows every
//!   runtime and driver call, on every toolkit.
//! - It is the first `libcuda.so.1` on the library path, and depends on the real one (`interpose.rs`). That shows the
//!   driver's launches where CUPTI is missing, or where the program uses CUPTI itself.
//!
//! It links against no C library, so its imports have no version and it loads with any glibc.

#![no_std]

mod cupti;
mod exit;
mod interpose;
mod libc;
mod report;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // SAFETY: `abort` has no preconditions.
    unsafe { libc::abort() }
}

/// The precompiled `core` refers to this, though nothing here unwinds.
#[unsafe(no_mangle)]
extern "C" fn rust_eh_personality() {}
