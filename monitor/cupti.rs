//! Receiving the result of each CUDA call from CUPTI.

use crate::libc;
use crate::report::{self, Api};
use core::ffi::{CStr, c_char};
use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

const DRIVER_API_DOMAIN: u32 = 1;
const RUNTIME_API_DOMAIN: u32 = 2;
const API_ENTER: u32 = 0;

static IS_SUBSCRIBED: AtomicBool = AtomicBool::new(false);
/// The key of a thread-local counter: how many nested CUDA calls the thread is inside.
static DEPTH_KEY: AtomicU32 = AtomicU32::new(0);

/// The first fields of `CUpti_CallbackData`.
#[repr(C)]
struct CallbackData {
    site: u32,
    function: *const c_char,
    parameters: *const usize,
    result: *const u32,
}

type Callback = unsafe extern "C" fn(usize, u32, u32, &CallbackData);
type Subscribe = unsafe extern "C" fn(*mut usize, Callback, usize) -> u32;
type EnableDomain = unsafe extern "C" fn(u32, usize, u32) -> u32;

pub fn is_subscribed() -> bool {
    IS_SUBSCRIBED.load(SeqCst)
}

/// The index of the parameter that holds the kernel or graph. None for a function that launches neither.
pub fn kernel_parameter(function: &CStr) -> Option<usize> {
    // A name may have a prefix such as `__`, and a suffix such as `_v2` or `_ptsz`.
    let stem = function.to_bytes().split(|byte| *byte == b'_').find(|part| !part.is_empty())?;
    match stem.strip_prefix(b"cuda").or_else(|| stem.strip_prefix(b"cu"))? {
        b"Launch" | b"LaunchKernel" | b"LaunchCooperativeKernel" | b"LaunchGrid" | b"GraphLaunch" => Some(0),
        b"LaunchKernelEx" | b"LaunchKernelExC" => Some(1),
        _ => None,
    }
}

unsafe extern "C" fn on_call(_: usize, domain: u32, _: u32, call: &CallbackData) {
    let key = DEPTH_KEY.load(SeqCst);
    // SAFETY: the key exists, and CUPTI's pointers are valid during the callback.
    unsafe {
        let depth = libc::pthread_getspecific(key);
        if call.site == API_ENTER {
            libc::pthread_setspecific(key, depth + 1);
            return;
        }
        libc::pthread_setspecific(key, depth.saturating_sub(1));
        // The driver calls that the runtime makes differ between toolkits, so only the outermost call counts.
        if depth > 1 || call.result.is_null() {
            return;
        }
        let api = if domain == RUNTIME_API_DOMAIN { Api::Runtime } else { Api::Driver };
        let function = CStr::from_ptr(call.function);
        if let Some(position) = kernel_parameter(function) {
            let kernel = if call.parameters.is_null() { 0 } else { *call.parameters.add(position) };
            report::launch(api, function, kernel, *call.result);
        } else if *call.result != 0 && returns_status(function) {
            report::failed_call(api, function, *call.result);
        }
    }
}

/// Whether a function returns an error code. A few runtime functions return a string or a struct instead.
fn returns_status(function: &CStr) -> bool {
    let others: [&[u8]; 3] = [b"cudaGetErrorName", b"cudaGetErrorString", b"cudaCreateChannelDesc"];
    !others.iter().any(|name| function.to_bytes().starts_with(name))
}

fn subscribe(path: &CStr) -> Option<()> {
    // SAFETY: the types are those of cupti_callbacks.h.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY).as_mut()?;
        let subscribe: Subscribe = libc::function(library, c"cuptiSubscribe")?;
        let enable: EnableDomain = libc::function(library, c"cuptiEnableDomain")?;
        let mut subscriber = 0;
        let succeeded = libc::pthread_key_create(DEPTH_KEY.as_ptr(), 0) == 0
            && subscribe(&mut subscriber, on_call, 0) == 0
            && enable(1, subscriber, RUNTIME_API_DOMAIN) == 0
            && enable(1, subscriber, DRIVER_API_DOMAIN) == 0;
        succeeded.then_some(())
    }
}

/// The driver calls this from `cuInit`.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> i32 {
    // CUPTI allows only one subscriber, and a program that has loaded CUPTI itself may want to subscribe.
    let mut program_has_cupti = false;
    libc::for_each_loaded_object(&mut |path, _| program_has_cupti |= libc::contains(path, b"/libcupti"));
    if !program_has_cupti && libc::variable(c"MATRIX_CUPTI").and_then(subscribe).is_some() {
        IS_SUBSCRIBED.store(true, SeqCst);
        report::event(format_args!(r#""cupti""#));
    }
    1
}
