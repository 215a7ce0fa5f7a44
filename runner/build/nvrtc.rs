//! NVRTC, in a process of its own: two versions can't share one, and a crash must not end the run.
//!
//! It is loaded by hand because cudarc's bindings begin at 11.4.

use anyhow::{Result, ensure};
use std::ffi::{CString, c_char, c_int, c_void};
use std::path::Path;

pub const COMMAND: &str = "internal-nvrtc";
/// Exit statuses, beside 0 and 1: the architecture was refused; NVRTC itself did not work.
pub const REFUSED: i32 = 4;
pub const BROKEN: i32 = 5;

type Program = *mut c_void;
type Create =
    unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, *const c_void, *const c_void) -> c_int;
type Compile = unsafe extern "C" fn(Program, c_int, *const *const c_char) -> c_int;
type Size = unsafe extern "C" fn(Program, *mut usize) -> c_int;
type Get = unsafe extern "C" fn(Program, *mut u8) -> c_int;

pub fn main(library: &str, source: &Path, output: &Path, options: &[String]) -> i32 {
    // SAFETY: the library is NVRTC, and the types above are those of nvrtc.h in every release.
    unsafe { compile(library, source, output, options) }.unwrap_or_else(|error| {
        eprintln!("NVRTC does not work: {error:#}");
        BROKEN
    })
}

unsafe fn compile(library: &str, source: &Path, output: &Path, options: &[String]) -> Result<i32> {
    let text = CString::new(fs_err::read(source)?)?;
    let name = CString::new(source.as_os_str().as_encoded_bytes())?;
    let options: Vec<CString> = options.iter().map(|option| CString::new(option.as_str())).collect::<Result<_, _>>()?;
    let pointers: Vec<*const c_char> = options.iter().map(|option| option.as_ptr()).collect();
    let mut program = std::ptr::null_mut();
    unsafe {
        // Never unloaded: old releases crash in their destructors.
        let nvrtc = std::mem::ManuallyDrop::new(libloading::Library::new(library)?);
        let created = nvrtc.get::<Create>("nvrtcCreateProgram")?(
            &mut program,
            text.as_ptr(),
            name.as_ptr(),
            0,
            std::ptr::null(),
            std::ptr::null(),
        );
        ensure!(created == 0, "nvrtcCreateProgram gave {created}");
        let status = nvrtc.get::<Compile>("nvrtcCompileProgram")?(program, pointers.len() as c_int, pointers.as_ptr());
        let fetch = |what: &str| -> Result<Vec<u8>> {
            let mut size = 0;
            nvrtc.get::<Size>(format!("nvrtcGet{what}Size"))?(program, &mut size);
            let mut bytes = vec![0; size];
            nvrtc.get::<Get>(format!("nvrtcGet{what}"))?(program, bytes.as_mut_ptr());
            Ok(bytes)
        };
        let log = String::from_utf8_lossy(&fetch("ProgramLog")?).replace('\0', "");
        eprint!("{log}");
        // NVRTC_ERROR_OUT_OF_MEMORY and NVRTC_ERROR_BUILTIN_OPERATION_FAILURE.
        ensure!(!matches!(status, 1 | 7), "nvrtcCompileProgram gave {status}");
        if status != 0 {
            return Ok(if log.contains("--gpu-architecture") { REFUSED } else { 1 });
        }
        let wants_ptx = output.extension().is_some_and(|ending| ending == "ptx");
        match fetch(if wants_ptx { "PTX" } else { "CUBIN" }) {
            Ok(code) => fs_err::write(output, code)?,
            Err(_) => {
                eprintln!("nvrtc: error: this NVRTC makes PTX alone; machine code came with 11.1");
                return Ok(REFUSED);
            }
        }
    }
    Ok(0)
}
