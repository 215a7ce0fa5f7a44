//! Runs NVRTC in its own process, because two versions cannot be loaded into one process, and a crash must not end the
//! run.
//!
//! The library is loaded directly, because cudarc's bindings begin at CUDA 11.4.

use anyhow::{Result, ensure};
use std::ffi::{CString, c_char, c_int, c_void};
use std::path::Path;

pub const COMMAND: &str = "internal-nvrtc";
/// The exit status if NVRTC refuses the architecture. A compile error has the status 1.
pub const REFUSED_STATUS: i32 = 4;
/// The exit status if NVRTC itself does not work.
pub const BROKEN_STATUS: i32 = 5;

const NVRTC_SUCCESS: c_int = 0;
const NVRTC_ERROR_OUT_OF_MEMORY: c_int = 1;
const NVRTC_ERROR_BUILTIN_OPERATION_FAILURE: c_int = 7;

type Program = *mut c_void;
type CreateProgramFn =
    unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, c_int, *const c_void, *const c_void) -> c_int;
type CompileProgramFn = unsafe extern "C" fn(Program, c_int, *const *const c_char) -> c_int;
type GetSizeFn = unsafe extern "C" fn(Program, *mut usize) -> c_int;
type GetDataFn = unsafe extern "C" fn(Program, *mut u8) -> c_int;

pub fn main(library: &str, source: &Path, output: &Path, options: &[String]) -> i32 {
    // SAFETY: the library is NVRTC, and the types above are those of nvrtc.h in every release.
    unsafe { compile(library, source, output, options) }.unwrap_or_else(|error| {
        eprintln!("NVRTC does not work: {error:#}");
        BROKEN_STATUS
    })
}

unsafe fn compile(library: &str, source: &Path, output: &Path, options: &[String]) -> Result<i32> {
    let text = CString::new(fs_err::read(source)?)?;
    let name = CString::new(source.as_os_str().as_encoded_bytes())?;
    let options: Vec<CString> = options.iter().map(|option| CString::new(option.as_str())).collect::<Result<_, _>>()?;
    let pointers: Vec<*const c_char> = options.iter().map(|option| option.as_ptr()).collect();
    let mut program = std::ptr::null_mut();
    unsafe {
        // The library is never unloaded, because old releases crash in their destructors.
        let nvrtc = std::mem::ManuallyDrop::new(libloading::Library::new(library)?);
        let created = nvrtc.get::<CreateProgramFn>("nvrtcCreateProgram")?(
            &mut program,
            text.as_ptr(),
            name.as_ptr(),
            0,
            std::ptr::null(),
            std::ptr::null(),
        );
        ensure!(created == NVRTC_SUCCESS, "nvrtcCreateProgram returned error {created}");
        let status =
            nvrtc.get::<CompileProgramFn>("nvrtcCompileProgram")?(program, pointers.len() as c_int, pointers.as_ptr());
        let fetch = |what: &str| -> Result<Vec<u8>> {
            let mut size = 0;
            nvrtc.get::<GetSizeFn>(format!("nvrtcGet{what}Size"))?(program, &mut size);
            let mut bytes = vec![0; size];
            nvrtc.get::<GetDataFn>(format!("nvrtcGet{what}"))?(program, bytes.as_mut_ptr());
            Ok(bytes)
        };
        let log = String::from_utf8_lossy(&fetch("ProgramLog")?).replace('\0', "");
        eprint!("{log}");
        let is_broken = matches!(status, NVRTC_ERROR_OUT_OF_MEMORY | NVRTC_ERROR_BUILTIN_OPERATION_FAILURE);
        ensure!(!is_broken, "nvrtcCompileProgram returned error {status}");
        if status != NVRTC_SUCCESS {
            return Ok(if log.contains("--gpu-architecture") { REFUSED_STATUS } else { 1 });
        }
        let wants_ptx = output.extension().is_some_and(|extension| extension == "ptx");
        match fetch(if wants_ptx { "PTX" } else { "CUBIN" }) {
            Ok(code) => fs_err::write(output, code)?,
            Err(_) => {
                eprintln!("nvrtc: error: this NVRTC makes PTX alone; machine code came with 11.1");
                return Ok(REFUSED_STATUS);
            }
        }
    }
    Ok(0)
}
