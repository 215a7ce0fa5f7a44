//! The report: the file that `MATRIX_CUDA_REPORT` names, shared by all of a test's processes.
//!
//! It starts with the launch counter, which is memory-mapped so that it survives `_exit` and signals. One JSON event
//! follows on each line. `runner/gpu/monitor.rs` reads it.

use crate::libc;
use core::ffi::CStr;
use core::fmt::{self, Write};
use core::ptr::null_mut;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, Ordering::SeqCst};

const COUNTER_BYTES: usize = 8;
const TABLE_SLOTS: usize = 256;

static COUNTER: AtomicPtr<AtomicU64> = AtomicPtr::new(null_mut());
static HAS_LAUNCHED: AtomicBool = AtomicBool::new(false);
/// Kernels whose last launch failed.
static FAILED_KERNELS: AtomicSet = AtomicSet::new();
/// The pairs of function and error that are in the report already.
static REPORTED_CALLS: AtomicSet = AtomicSet::new();

#[derive(Clone, Copy, PartialEq)]
pub enum Api {
    Driver,
    Runtime,
}

/// A lock-free set of non-zero numbers. When it is full, new members are dropped.
struct AtomicSet {
    slots: [AtomicUsize; TABLE_SLOTS],
    is_used: AtomicBool,
}

impl AtomicSet {
    const fn new() -> Self {
        Self { slots: [const { AtomicUsize::new(0) }; TABLE_SLOTS], is_used: AtomicBool::new(false) }
    }

    fn replace(&self, old: usize, new: usize) -> bool {
        self.slots.iter().any(|slot| slot.compare_exchange(old, new, SeqCst, SeqCst).is_ok())
    }

    /// Returns whether the value was absent.
    fn insert(&self, value: usize) -> bool {
        self.is_used.store(true, SeqCst);
        if self.slots.iter().any(|slot| slot.load(SeqCst) == value) {
            return false;
        }
        self.replace(0, value);
        true
    }

    fn remove(&self, value: usize) -> bool {
        self.is_used.load(SeqCst) && self.replace(value, 0)
    }
}

struct LineBuffer {
    bytes: [u8; 1024],
    length: usize,
}

impl Write for LineBuffer {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let end = self.length + text.len();
        self.bytes.get_mut(self.length..end).ok_or(fmt::Error)?.copy_from_slice(text.as_bytes());
        self.length = end;
        Ok(())
    }
}

/// Calls `work` with the report's descriptor. The file is opened for each use, because a program may close descriptors
/// that it did not open.
fn with_report(work: impl FnOnce(i32)) {
    let Some(path) = libc::variable(c"MATRIX_CUDA_REPORT") else { return };
    // SAFETY: the path is a C string, and the descriptor is used only while it is open.
    unsafe {
        let file = libc::open(path.as_ptr(), libc::O_RDWR | libc::O_CREAT | libc::O_CLOEXEC, 0o600);
        if file < 0 {
            return;
        }
        let has_counter = libc::posix_fallocate(file, 0, COUNTER_BYTES as i64) == 0;
        libc::close(file);
        let file = libc::open(path.as_ptr(), libc::O_RDWR | libc::O_APPEND | libc::O_CLOEXEC);
        if has_counter && file >= 0 {
            work(file);
        }
        libc::close(file);
    }
}

pub fn event(json: fmt::Arguments) {
    let mut line = LineBuffer { bytes: [0; _], length: 0 };
    if writeln!(line, "{json}").is_ok() {
        // SAFETY: the buffer holds that many bytes.
        with_report(|file| _ = unsafe { libc::write(file, line.bytes.as_ptr(), line.length) });
    }
}

fn counter() -> Option<&'static AtomicU64> {
    if COUNTER.load(SeqCst).is_null() {
        with_report(|file| {
            // SAFETY: the file is at least as long as the mapping.
            let address =
                unsafe { libc::mmap(0, COUNTER_BYTES, libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED, file, 0) };
            if address > 0 {
                COUNTER.store(address as *mut AtomicU64, SeqCst);
            }
        });
    }
    // SAFETY: the mapping is never removed.
    unsafe { COUNTER.load(SeqCst).as_ref() }
}

/// A failed call's API, function and error code, which are displayed as a JSON object.
struct CallJson<'a>(Api, &'a CStr, u32);

impl fmt::Display for CallJson<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self(api, function, code) = self;
        let api = if *api == Api::Driver { "driver" } else { "runtime" };
        write!(f, r#"{{"api":"{api}","function":"{}","code":{code}}}"#, function.to_str().unwrap_or("?"))
    }
}

pub fn failed_call(api: Api, function: &CStr, code: u32) {
    if REPORTED_CALLS.insert(function.as_ptr() as usize ^ (code as usize) << 48) {
        event(format_args!(r#"{{"failed-call":{}}}"#, CallJson(api, function, code)));
    }
}

/// Records a launch, whether it succeeded or failed. `kernel` is the handle of a kernel or graph.
pub fn launch(api: Api, function: &CStr, kernel: usize, code: u32) {
    // SAFETY: `getpid` has no preconditions.
    let process = || unsafe { libc::getpid() };
    // The set cannot hold zero.
    let kernel = kernel.max(1);
    if code != 0 {
        if FAILED_KERNELS.insert(kernel) {
            event(format_args!(r#"{{"failed-launch":[[{},{kernel}],{}]}}"#, process(), CallJson(api, function, code)));
        }
        return failed_call(api, function, code);
    }
    if FAILED_KERNELS.remove(kernel) {
        event(format_args!(r#"{{"relaunched":[{},{kernel}]}}"#, process()));
    }
    if let Some(counter) = counter() {
        counter.fetch_add(1, SeqCst);
    }
    if !HAS_LAUNCHED.swap(true, SeqCst) {
        cuda_libraries();
        crate::exit::register();
    }
}

pub fn has_launched() -> bool {
    HAS_LAUNCHED.load(SeqCst)
}

/// Reports the loaded libraries that may be CUDA's.
pub fn cuda_libraries() {
    libc::for_each_loaded_object(&mut |path, _| {
        let may_be_cuda = [b"/libcu", b"/libnv", b"/libnp", b"/libnc"].iter().any(|start| libc::contains(path, *start));
        if may_be_cuda && let Ok(path) = path.to_str() {
            event(format_args!(r#"{{"library":{path:?}}}"#));
        }
    });
}
