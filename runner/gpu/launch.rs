//! Loading and launching one kernel, in a process of its own so that a fault ends nothing else.

use super::device::driver_result;
use crate::binary::little_endian;
use crate::config::kernel::{Argument, Element, Launch, Number, Values};
use crate::cuda::Stage;
use anyhow::{Context, Result, bail};
use cudarc::driver::{result, sys};
use std::ffi::{CString, c_void};
use std::path::Path;

pub const COMMAND: &str = "internal-launch";
/// The exit status for each stage at which it can stop. Any other means that the GPU could not be used.
pub const STAGE_STATUSES: [(Stage, i32); 3] = [(Stage::Load, 10), (Stage::Run, 11), (Stage::Verify, 12)];
/// A kernel must opt in to more dynamic shared memory than this.
const DEFAULT_MAX_SHARED_BYTES: u32 = 48 << 10;

/// The child process: returns its exit status. Without a `launch` file, it only loads the code.
pub fn main(code: &Path, launch: Option<&Path>) -> i32 {
    let mut stage = None;
    let Err(error) = load_and_launch(code, launch, &mut stage) else { return 0 };
    eprintln!("error: {error:#}");
    STAGE_STATUSES.iter().find(|(known, _)| Some(*known) == stage).map_or(1, |(_, status)| *status)
}

fn encode(element: Element, number: Number, bytes: &mut Vec<u8>) {
    match (element, number) {
        (Element::F32, _) => bytes.extend((number.real() as f32).to_le_bytes()),
        (Element::F64, _) | (_, Number::Real(_)) => bytes.extend(number.real().to_le_bytes()),
        (_, Number::Whole(whole)) => bytes.extend(&whole.to_le_bytes()[..width(element)]),
    }
}

fn width(element: Element) -> usize {
    match element {
        Element::U8 => 1,
        Element::I32 | Element::U32 | Element::F32 => 4,
        Element::I64 | Element::U64 | Element::F64 => 8,
    }
}

fn decode(element: Element, bytes: &[u8]) -> Number {
    let bits = little_endian(bytes);
    match element {
        Element::F32 => Number::Real(f32::from_bits(bits as u32).into()),
        Element::F64 => Number::Real(f64::from_bits(bits)),
        Element::I32 => Number::Whole((bits as i32).into()),
        Element::I64 => Number::Whole((bits as i64).into()),
        Element::U8 | Element::U32 | Element::U64 => Number::Whole(bits.into()),
    }
}

fn compare(element: Element, bytes: &[u8], expect: &Values, tolerance: f64) -> Result<()> {
    let mut wrong = bytes.chunks(width(element)).enumerate().filter_map(|(index, bytes)| {
        let (got, wanted) = (decode(element, bytes), expect.at(index));
        let is_right = match (got, wanted) {
            (Number::Whole(got), Number::Whole(wanted)) if tolerance == 0.0 => got == wanted,
            _ => {
                // An expected value such as 0.1 is rounded to the element's type. NaN never matches.
                let wanted = if element == Element::F32 { f64::from(wanted.real() as f32) } else { wanted.real() };
                (got.real() - wanted).abs() <= tolerance * wanted.abs().max(1.0)
            }
        };
        (!is_right).then_some((index, got.real(), wanted.real()))
    });
    match wrong.next() {
        Some((index, got, wanted)) => {
            bail!("element {index} is {got}, not {wanted} (wrong elements: {})", 1 + wrong.count())
        }
        None => Ok(()),
    }
}

/// Loads a module and prints the JIT's log, which gives the cause that the error code does not.
fn load(path: &Path) -> Result<sys::CUmodule> {
    use sys::CUjit_option::{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    let mut image = fs_err::read(path)?;
    image.push(0);
    let mut log = vec![0u8; 1 << 16];
    let mut options = [CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = [log.as_mut_ptr().cast(), (log.len() - 1) as *mut c_void];
    let mut module = std::ptr::null_mut();
    // SAFETY: every pointer is to a live buffer of the stated size, and PTX ends with a zero.
    let status = unsafe {
        sys::cuModuleLoadDataEx(&mut module, image.as_ptr().cast(), 2, options.as_mut_ptr(), values.as_mut_ptr())
    };
    String::from_utf8_lossy(&log).trim_end_matches('\0').lines().for_each(|line| eprintln!("{line}"));
    driver_result(status.result()).context("cuModuleLoadDataEx")?;
    Ok(module)
}

/// Updates `stage` as it goes, so that the caller knows where an error happened.
fn load_and_launch(code: &Path, launch: Option<&Path>, stage: &mut Option<Stage>) -> Result<()> {
    let launch: Option<Launch> =
        launch.map(|path| anyhow::Ok(serde_json::from_slice(&fs_err::read(path)?)?)).transpose()?;
    driver_result(result::init())?;
    // SAFETY: the device and the context come from the driver.
    driver_result(unsafe {
        result::primary_ctx::retain(driver_result(result::device::get(0))?)
            .and_then(|context| result::ctx::set_current(context))
    })?;

    *stage = Some(Stage::Load);
    let module = load(code)?;
    let Some(launch) = launch else { return Ok(()) };
    // SAFETY: the module was just loaded.
    let function = driver_result(unsafe { result::module::get_function(module, CString::new(launch.name.as_str())?) });
    let function =
        function.with_context(|| format!("there is no kernel `{}`; it must be declared extern \"C\"", launch.name))?;

    *stage = Some(Stage::Run);
    // Each parameter, a number or a device address, fits in the low bytes of a word.
    let mut parameters = Vec::new();
    for argument in &launch.arguments {
        let mut bytes = Vec::new();
        parameters.push(match argument {
            Argument::Scalar(element, number) => {
                encode(*element, *number, &mut bytes);
                little_endian(&bytes)
            }
            Argument::Buffer { element, count, data, .. } => {
                (0..*count).for_each(|index| encode(*element, data.at(index), &mut bytes));
                // SAFETY: the allocation is as long as the data.
                driver_result(unsafe {
                    result::malloc_sync(bytes.len())
                        .and_then(|address| result::memcpy_htod_sync(address, &bytes).map(|()| address))
                })?
            }
        });
    }
    let mut pointers: Vec<*mut c_void> = parameters.iter_mut().map(|word| std::ptr::from_mut(word).cast()).collect();
    // SAFETY: none that Rust can check, since the case describes the kernel. A mistake ends this process alone.
    unsafe {
        if launch.shared > DEFAULT_MAX_SHARED_BYTES {
            let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            driver_result(sys::cuFuncSetAttribute(function, limit, launch.shared as i32).result())
                .context("cuFuncSetAttribute")?;
        }
        let launched = result::launch_kernel(
            function,
            launch.grid.into(),
            launch.block.into(),
            launch.shared,
            std::ptr::null_mut(),
            &mut pointers,
        );
        driver_result(launched).context("cuLaunchKernel")?;
    }
    driver_result(result::ctx::synchronize()).context("cuCtxSynchronize")?;

    *stage = Some(Stage::Verify);
    for (position, (argument, address)) in launch.arguments.iter().zip(parameters).enumerate() {
        let Argument::Buffer { element, count, expect: Some(expect), tolerance, .. } = argument else { continue };
        let mut bytes = vec![0u8; count * width(*element)];
        // SAFETY: the buffer is as long as the allocation.
        driver_result(unsafe { result::memcpy_dtoh_sync(&mut bytes, address) })?;
        compare(*element, &bytes, expect, *tolerance).with_context(|| format!("argument {}", position + 1))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_are_compared_in_their_own_type() {
        let agrees = |element, got, wanted, tolerance| {
            let mut bytes = Vec::new();
            encode(element, got, &mut bytes);
            compare(element, &bytes, &Values::Each(vec![wanted]), tolerance).is_ok()
        };
        use Number::{Real, Whole};
        assert!(agrees(Element::F32, Real(0.1), Real(0.1), 0.0));
        assert!(
            agrees(Element::F32, Real(1000.5), Whole(1000), 1e-3)
                && !agrees(Element::F32, Real(1002.0), Whole(1000), 1e-3)
        );
        assert!(!agrees(Element::F64, Real(f64::NAN), Real(0.0), 1e9));
        assert!(agrees(Element::I32, Whole(-5), Whole(-5), 0.0));
        assert!(!agrees(Element::U64, Whole((1 << 60) + 1), Whole(1 << 60), 0.0));
    }
}
