//! Loaded into each program through the dynamic loader's audit interface (`man rtld-audit`). It notes which
//! libraries are loaded, and counts the kernel launches that the driver accepts and refuses.
//!
//! It uses no C library, so that it loads in any image. Its report is the file that MATRIX_WATCH names: a page of
//! counters that all the program's processes share, followed by one library a line.

#![no_std]

mod exit;

use core::ptr::null_mut;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, Ordering::SeqCst};

#[repr(C)]
struct Counters {
    launched: AtomicU64,
    /// Kernels whose last launch was refused.
    refused: AtomicU64,
    last_error: AtomicU64,
    /// Launch functions that were intercepted. With none, the counts say nothing.
    hooks: AtomicU64,
    /// The runtime's last error when the program ended, which is one that it never fetched.
    unchecked: AtomicU64,
}

static REPORT: AtomicPtr<u8> = AtomicPtr::new(null_mut());
static COUNTERS: AtomicPtr<Counters> = AtomicPtr::new(null_mut());
static HAS_DRIVER: AtomicBool = AtomicBool::new(false);
static HAS_LAUNCHED: AtomicBool = AtomicBool::new(false);
static REFUSED: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; 64];

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}

const OPEN: usize = 2;
const CLOSE: usize = 3;
const LSEEK: usize = 8;
const MMAP: usize = 9;
const WRITEV: usize = 20;
const NANOSLEEP: usize = 35;

unsafe fn system_call(number: usize, [a, b, c, d, e]: [usize; 5]) -> isize {
    let result;
    unsafe {
        core::arch::asm!("syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c,
            in("r10") d, in("r8") e, in("r9") 0, lateout("rcx") _, lateout("r11") _, options(nostack));
    }
    result
}

/// What follows `prefix` in a C string.
unsafe fn after(mut text: *const u8, prefix: &[u8]) -> Option<*const u8> {
    for byte in prefix {
        // Volatile, or the compiler would call memcmp, which is not there.
        if unsafe { text.read_volatile() } != *byte {
            return None;
        }
        text = text.wrapping_add(1);
    }
    Some(text)
}

unsafe fn with_file(path: *const u8, flags: usize, work: impl FnOnce(usize)) {
    let file = unsafe { system_call(OPEN, [path as usize, flags, 0, 0, 0]) };
    if file >= 0 {
        work(file as usize);
        unsafe { system_call(CLOSE, [file as usize, 0, 0, 0, 0]) };
    }
}

unsafe extern "C" fn start(_: i32, _: *const *const u8, mut environment: *const *const u8) {
    unsafe {
        while !(*environment).is_null() {
            if let Some(path) = after(*environment, b"MATRIX_WATCH=") {
                REPORT.store(path.cast_mut(), SeqCst);
            }
            environment = environment.add(1);
        }
        // Read and write; shared.
        with_file(REPORT.load(SeqCst), 2, |file| match system_call(MMAP, [0, 4096, 3, 1, file]) {
            ..0 => {}
            page => COUNTERS.store(page as *mut Counters, SeqCst),
        });
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static START: unsafe extern "C" fn(i32, *const *const u8, *const *const u8) = start;

fn counters() -> Option<&'static Counters> {
    unsafe { COUNTERS.load(SeqCst).as_ref() }
}

/// Exit handlers run in reverse, so registering again stays ahead of those that end the runtime and the driver.
fn ask_first_at_exit() {
    if let Some((address, _)) = HOOKED.iter().find(|(_, role)| role.load(SeqCst) == Role::AtExit as usize) {
        unsafe {
            let register: unsafe extern "C" fn(unsafe extern "C" fn(), usize, usize) =
                core::mem::transmute(address.load(SeqCst));
            register(exit::ask_runtime, 0, 0);
        }
    }
}

fn note_launch(kernel: usize, status: u32) {
    let Some(counters) = counters() else { return };
    let swap = |from, to| REFUSED.iter().any(|slot| slot.compare_exchange(from, to, SeqCst, SeqCst).is_ok());
    // A program that tries the same kernel again has handled the refusal.
    if counters.refused.load(SeqCst) > 0 && kernel != 0 && swap(kernel, 0) {
        counters.refused.fetch_sub(1, SeqCst);
    }
    if status == 0 {
        // The driver has registered its own handler by now.
        if !HAS_LAUNCHED.swap(true, SeqCst) {
            ask_first_at_exit();
        }
        counters.launched.fetch_add(1, SeqCst);
    } else {
        swap(0, kernel);
        counters.refused.fetch_add(1, SeqCst);
        counters.last_error.store(status.into(), SeqCst);
    }
}

#[derive(Clone, Copy)]
enum Role {
    /// Its first argument is the kernel or graph.
    Launch = 1,
    /// Its second is.
    LaunchEx,
    /// cuGetProcAddress, through which the runtime finds the others.
    Lookup,
    /// The C library's __cxa_atexit.
    AtExit,
}

/// Each hooked function takes at most this many arguments, all integers or pointers.
type Function =
    unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize, usize, usize, usize, usize) -> u32;

static HOOKED: [(AtomicUsize, AtomicUsize); 24] = [const { (AtomicUsize::new(0), AtomicUsize::new(0)) }; 24];

unsafe extern "C" fn stand_in<const SLOT: usize>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
    g: usize,
    h: usize,
    i: usize,
    j: usize,
    k: usize,
) -> u32 {
    unsafe {
        let real: Function = core::mem::transmute(HOOKED[SLOT].0.load(SeqCst));
        let status = real(a, b, c, d, e, f, g, h, i, j, k);
        match HOOKED[SLOT].1.load(SeqCst) {
            role if role == Role::Launch as usize => note_launch(a, status),
            role if role == Role::LaunchEx as usize => note_launch(b, status),
            role if role == Role::AtExit as usize => ask_first_at_exit(),
            _ if status == 0 => *(b as *mut usize) = hook(a as *const u8, *(b as *const usize)),
            _ => {}
        }
        status
    }
}

macro_rules! stand_ins {
    ($($slot:literal)*) => { [$(stand_in::<$slot>),*] };
}
static STAND_INS: [Function; 24] = stand_ins!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23);

/// The address to give out for a function of the driver.
unsafe fn hook(name: *const u8, real: usize) -> usize {
    // A name may go on with a suffix such as _v2 or _ptsz.
    let is = |stem| unsafe { after(name, stem).is_some_and(|rest| matches!(*rest, 0 | b'_')) };
    let role = match () {
        () if real == 0 => return real,
        () if is(b"cuLaunchKernel") || is(b"cuLaunchCooperativeKernel") || is(b"cuGraphLaunch") => Role::Launch,
        () if is(b"cuLaunchKernelEx") => Role::LaunchEx,
        () if is(b"cuGetProcAddress") => Role::Lookup,
        () if is(b"__cxa_atexit") => Role::AtExit,
        () => return real,
    };
    for ((address, kind), stand_in) in HOOKED.iter().zip(&STAND_INS) {
        if address.compare_exchange(0, real, SeqCst, SeqCst).unwrap_or_else(|held| if held == real { 0 } else { 1 })
            == 0
        {
            kind.store(role as usize, SeqCst);
            if let (Some(counters), Role::Launch) = (counters(), role) {
                counters.hooks.fetch_add(1, SeqCst);
            }
            return *stand_in as usize;
        }
    }
    real
}

#[unsafe(no_mangle)]
extern "C" fn la_version(version: u32) -> u32 {
    version
}

/// `map` is a `struct link_map`, whose second field is the path.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objopen(map: *const *const u8, _: isize, _: *mut usize) -> u32 {
    const BIND_TO: u32 = 1;
    const BIND_FROM: u32 = 2;
    unsafe {
        let path = *map.add(1);
        let (mut length, mut is_hooked) = (0, false);
        if *path == 0 {
            exit::PROGRAM.store(map.cast_mut(), SeqCst);
        }
        while path.add(length).read_volatile() != 0 {
            let is = |name| after(path.add(length), name).is_some();
            is_hooked |= is(b"/libcuda.so") || is(b"/libc.so");
            HAS_DRIVER.fetch_or(is(b"/libcuda.so"), SeqCst);
            if is(b"/libcudart.so") {
                exit::RUNTIME.store(map.cast_mut(), SeqCst);
            }
            length += 1;
        }
        let line = [path as usize, length, c"\n".as_ptr() as usize, 1];
        // Write, and append.
        with_file(REPORT.load(SeqCst), 0o2001, |file| _ = system_call(WRITEV, [file, line.as_ptr() as usize, 2, 0, 0]));
        if is_hooked { BIND_TO } else { BIND_FROM }
    }
}

/// A runtime that was opened and closed again must not be called.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objclose(cookie: *mut *mut *const u8) -> u32 {
    _ = exit::RUNTIME.compare_exchange(unsafe { *cookie }, null_mut(), SeqCst, SeqCst);
    0
}

/// `symbol` is an `Elf64_Sym`, whose second word is the address. The loader calls this for `dlsym` too.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_symbind64(
    symbol: *const usize,
    _: u32,
    _: *mut usize,
    _: *mut usize,
    _: *mut u32,
    name: *const u8,
) -> usize {
    unsafe { hook(name, *symbol.add(1)) }
}
