//! The parts of the C library that the monitor uses.

use core::ffi::{CStr, c_char, c_int, c_void};

pub const O_RDWR: c_int = 2;
pub const O_CREAT: c_int = 0o100;
pub const O_APPEND: c_int = 0o2000;
pub const O_CLOEXEC: c_int = 0o2000000;
pub const PROT_READ: c_int = 1;
pub const PROT_WRITE: c_int = 2;
pub const MAP_SHARED: c_int = 1;
pub const MAP_PRIVATE: c_int = 2;
pub const SEEK_END: c_int = 2;
pub const RTLD_LAZY: c_int = 1;

/// The first fields of `struct dl_phdr_info`.
#[repr(C)]
struct LoadedObject {
    address: usize,
    path: *const c_char,
}

type Visitor<'a> = &'a mut dyn FnMut(&CStr, usize);

unsafe extern "C" {
    pub fn abort() -> !;
    pub fn getenv(name: *const c_char) -> *const c_char;
    pub fn getpid() -> c_int;
    pub fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    pub fn close(file: c_int) -> c_int;
    pub fn write(file: c_int, bytes: *const u8, count: usize) -> isize;
    pub fn lseek(file: c_int, offset: i64, whence: c_int) -> i64;
    pub fn posix_fallocate(file: c_int, offset: i64, length: i64) -> c_int;
    pub fn mmap(address: usize, length: usize, protection: c_int, flags: c_int, file: c_int, offset: i64) -> isize;
    pub fn usleep(microseconds: u32) -> c_int;
    pub fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    pub fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    pub fn pthread_key_create(key: *mut u32, destructor: usize) -> c_int;
    pub fn pthread_getspecific(key: u32) -> usize;
    pub fn pthread_setspecific(key: u32, value: usize) -> c_int;
    pub fn __cxa_atexit(handler: extern "C" fn(usize), argument: usize, library: usize) -> c_int;
    fn dl_iterate_phdr(visit: extern "C" fn(&LoadedObject, usize, *mut c_void) -> c_int, data: *mut c_void) -> c_int;
}

pub fn variable(name: &CStr) -> Option<&'static CStr> {
    // SAFETY: `getenv` returns null or a C string.
    unsafe { getenv(name.as_ptr()).as_ref().map(|value| CStr::from_ptr(value)) }
}

/// Calls `visit` with the path and load address of the program and of each library. The program's path is empty.
pub fn for_each_loaded_object(mut visit: Visitor) {
    extern "C" fn forward(object: &LoadedObject, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader passes a C string, and the pointer that it was given.
        unsafe { (*visit.cast::<Visitor>())(CStr::from_ptr(object.path), object.address) };
        0
    }
    // SAFETY: `forward` receives the pointer that is passed here.
    unsafe { dl_iterate_phdr(forward, (&raw mut visit).cast()) };
}

/// # Safety
/// `F` must be the function's pointer type.
pub unsafe fn function<F: Copy>(library: *mut c_void, name: &CStr) -> Option<F> {
    let address = unsafe { dlsym(library, name.as_ptr()) };
    (!address.is_null()).then(|| unsafe { core::mem::transmute_copy(&address) })
}

pub fn contains(text: &CStr, part: &[u8]) -> bool {
    text.to_bytes().windows(part.len()).any(|window| window == part)
}
