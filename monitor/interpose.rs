//! Wrappers around the driver's launch functions, which record launches in processes where CUPTI is not in use.
//!
//! Every other symbol resolves to the real driver, which is a dependency of this library.

use crate::report::{self, Api};
use crate::{cupti, exit, libc};
use core::ffi::{CStr, c_char, c_void};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::SeqCst};

const CUDA_ERROR_NOT_FOUND: u32 = 500;

/// The type of every wrapped launch function. None has more than eleven arguments, and all are integers or pointers.
type Launch = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize, usize, usize, usize, usize) -> u32;
type GetProcAddress = unsafe extern "C" fn(*const c_char, *mut usize, usize, usize, usize) -> u32;

/// A handle to the real driver, which `runner/gpu/monitor.rs` links as `libcuda-driver.so`.
pub fn driver() -> *mut c_void {
    static DRIVER: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
    if DRIVER.load(SeqCst).is_null() {
        // SAFETY: the library is loaded already.
        DRIVER.store(unsafe { libc::dlopen(c"libcuda-driver.so".as_ptr(), libc::RTLD_LAZY) }, SeqCst);
    }
    DRIVER.load(SeqCst)
}

/// A function of the real driver, looked up on first use.
struct DriverSymbol {
    name: &'static CStr,
    address: AtomicUsize,
}

impl DriverSymbol {
    fn address(&self) -> usize {
        if self.address.load(SeqCst) == 0 {
            // SAFETY: the name is a C string.
            self.address.store(unsafe { libc::dlsym(driver(), self.name.as_ptr()) } as usize, SeqCst);
        }
        self.address.load(SeqCst)
    }
}

unsafe fn launch(real: &DriverSymbol, [a, b, c, d, e, f, g, h, i, j, k]: [usize; 11]) -> u32 {
    // SAFETY: surplus arguments are ignored in the C calling convention.
    let Some(function) = (unsafe { core::mem::transmute::<usize, Option<Launch>>(real.address()) }) else {
        return CUDA_ERROR_NOT_FOUND;
    };
    let status = unsafe { function(a, b, c, d, e, f, g, h, i, j, k) };
    if !cupti::is_subscribed() {
        let kernel = if cupti::kernel_parameter(real.name) == Some(1) { b } else { a };
        report::launch(Api::Driver, real.name, kernel, status);
    }
    status
}

/// Wraps `cuGetProcAddress`, through which the runtime and the CUDA libraries find the driver's functions.
unsafe fn get_proc_address(real: &DriverSymbol, name: *const c_char, found: *mut usize, [c, d, e]: [usize; 3]) -> u32 {
    // SAFETY: the caller passes the arguments of cuGetProcAddress.
    unsafe {
        let Some(function) = core::mem::transmute::<usize, Option<GetProcAddress>>(real.address()) else {
            return CUDA_ERROR_NOT_FOUND;
        };
        let status = function(name, found, c, d, e);
        if status == 0 && !found.is_null() && *found != 0 {
            *found = wrapper_of(*found);
            exit::register_once();
        }
        status
    }
}

macro_rules! real {
    ($name:ident) => {
        DriverSymbol {
            // SAFETY: the text ends with its only zero byte.
            name: unsafe { CStr::from_bytes_with_nul_unchecked(concat!(stringify!($name), "\0").as_bytes()) },
            address: AtomicUsize::new(0),
        }
    };
}

macro_rules! wrap {
    (launches: $($launch:ident)*; lookups: $($lookup:ident)*) => {
        $(#[allow(non_snake_case)]
        mod $launch {
            use super::*;
            pub static REAL: DriverSymbol = real!($launch);
            #[unsafe(no_mangle)]
            pub unsafe extern "C" fn $launch(
                a: usize, b: usize, c: usize, d: usize, e: usize, f: usize,
                g: usize, h: usize, i: usize, j: usize, k: usize,
            ) -> u32 {
                unsafe { launch(&REAL, [a, b, c, d, e, f, g, h, i, j, k]) }
            }
        })*
        $(#[allow(non_snake_case)]
        mod $lookup {
            use super::*;
            pub static REAL: DriverSymbol = real!($lookup);
            #[unsafe(no_mangle)]
            pub unsafe extern "C" fn $lookup(name: *const c_char, found: *mut usize, c: usize, d: usize, e: usize) -> u32 {
                unsafe { get_proc_address(&REAL, name, found, [c, d, e]) }
            }
        })*

        /// The address of the wrapper for a function of the driver, or the function's own if it has no wrapper.
        fn wrapper_of(address: usize) -> usize {
            $(if address == $launch::REAL.address() {
                return $launch::$launch as *const () as usize;
            })*
            $(if address == $lookup::REAL.address() {
                return $lookup::$lookup as *const () as usize;
            })*
            address
        }
    };
}

wrap! {
    launches: cuLaunchKernel cuLaunchKernel_ptsz cuLaunchKernelEx cuLaunchKernelEx_ptsz cuLaunchCooperativeKernel
        cuLaunchCooperativeKernel_ptsz cuGraphLaunch cuGraphLaunch_ptsz;
    lookups: cuGetProcAddress cuGetProcAddress_v2
}
