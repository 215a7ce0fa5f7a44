//! Finding the GPUs and the driver. A child process queries the driver, so that a hang or a crash can't stop the run.

use crate::cuda::{Capability, Version};
use crate::record::Gpu;
use crate::toolkit::{Libraries, is_driver_library};
use anyhow::{Context, Result};
use cudarc::driver::{result, sys};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};

pub const COMMAND: &str = "internal-devices";

/// The result of asking the driver for its GPUs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Devices {
    /// There is no driver or no GPU, for this reason.
    None(String),
    /// The driver failed, crashed or hung, as this message says.
    Broken(String),
    Found {
        gpus: Vec<Gpu>,
        /// Each GPU's UUID. Unlike its index, this names the same GPU in CUDA_VISIBLE_DEVICES inside a container.
        uuids: Vec<Option<String>>,
        library: PathBuf,
    },
}

impl Devices {
    /// The first GPU's compute capability, which is what the architecture `native` means.
    pub fn capability(&self) -> Option<Capability> {
        if let Self::Found { gpus, .. } = self { Some(gpus[0].capability) } else { None }
    }
}

/// Keeps the child process alive. The driver then stays initialised, so each program starts faster.
pub struct DriverKeepAlive(#[expect(dead_code, reason = "it ends when dropped")] Option<tokio::process::Child>);

/// `LD_LIBRARY_PATH` without the folders of stubs. cudarc looks for libcuda.so first, so it would load a toolkit's stub
/// where other programs load the driver's libcuda.so.1.
fn search_path_without_stubs() -> Result<std::ffi::OsString> {
    let folders = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let has_stub = |folder: &PathBuf| folder.join("libcuda.so").exists() && !folder.join("libcuda.so.1").exists();
    Ok(std::env::join_paths(std::env::split_paths(&folders).filter(|folder| !has_stub(folder)))?)
}

pub async fn find() -> (Devices, DriverKeepAlive) {
    find_with(None).await
}

/// Like `find`, but uses the driver libraries in `folder`, if one is given.
pub async fn find_with(folder: Option<&Path>) -> (Devices, DriverKeepAlive) {
    let ask = async {
        let mut command = tokio::process::Command::new(crate::files::this_program()?);
        command
            .arg(COMMAND)
            .env("LD_LIBRARY_PATH", folder.map_or_else(search_path_without_stubs, |folder| Ok(folder.into()))?)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .process_group(0)
            .kill_on_drop(true);
        let mut child = command.spawn()?;
        let mut lines = BufReader::new(child.stdout.take().context("no pipe")?).lines();
        let answer = tokio::time::timeout(crate::settings::limits().driver_time, lines.next_line()).await;
        let line =
            answer.context("the driver does not answer")??.context("the driver crashed when asked for its devices")?;
        anyhow::Ok((serde_json::from_str(&line)?, DriverKeepAlive(Some(child))))
    };
    ask.await.unwrap_or_else(|error| (Devices::Broken(error.to_string()), DriverKeepAlive(None)))
}

/// The child process: prints the devices, and then waits for the parent to exit.
pub fn main() -> Result<()> {
    // If the driver hangs, this process would never notice that its parent has exited.
    nix::sys::prctl::set_pdeathsig(nix::sys::signal::Signal::SIGKILL)?;
    println!(
        "{}",
        serde_json::to_string(
            &query_driver().unwrap_or_else(|error| Devices::Broken(format!("the driver returned {error:#}")))
        )?
    );
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink())?;
    Ok(())
}

pub(super) fn driver_result<T>(result: Result<T, result::DriverError>) -> Result<T> {
    // Converts the result of a driver call. The error's own `Display` is avoided, because it calls into the driver
    // again.
    result.map_err(|error| anyhow::anyhow!("{:?}", error.0))
}

fn query_driver() -> Result<Devices> {
    use sys::CUdevice_attribute::{
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR as MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR as MINOR,
    };
    use sys::CUresult::{CUDA_ERROR_NO_DEVICE, CUDA_ERROR_STUB_LIBRARY};
    // SAFETY: this loads the driver's library, as any CUDA program does. cudarc would panic without it.
    if !unsafe { sys::is_culib_present() } {
        return Ok(Devices::None("no NVIDIA driver is installed".into()));
    }
    match result::init() {
        Err(error) if error.0 == CUDA_ERROR_NO_DEVICE => return Ok(Devices::None("the driver sees no GPU".into())),
        Err(error) if error.0 == CUDA_ERROR_STUB_LIBRARY => {
            return Ok(Devices::None("only the toolkit's stub of the driver was found".into()));
        }
        initialised => driver_result(initialised)?,
    }
    let maps = fs_err::read_to_string("/proc/self/maps")?;
    let paths = maps.lines().filter_map(|line| line.find('/').map(|start| Path::new(&line[start..])));
    let named =
        |path: &Path| Some(path.file_name()?.to_str()?.strip_prefix("libcuda.so")?.trim_start_matches('.').to_owned());
    let (library, suffix) = paths.filter_map(|path| Some((path, named(path)?))).next().context("no libcuda.so")?;
    // The library's file name ends with the driver's version, unless the file was copied to a name without one.
    let from_kernel = || {
        let text = std::fs::read_to_string("/proc/driver/nvidia/version").ok()?;
        text.split_whitespace()
            .find(|word| word.contains('.') && word.starts_with(|c: char| c.is_ascii_digit()))
            .map(String::from)
    };
    // On WSL2 it is libcuda.so.1.1.
    let is_driver_version = |suffix: &String| suffix.split_once('.').is_some_and(|(major, _)| major.len() >= 3);
    let driver = Some(suffix).filter(is_driver_version).or_else(from_kernel).unwrap_or_else(|| "unknown".into());
    let mut encoded = 0;
    // SAFETY: the pointer is to a live integer.
    driver_result(unsafe { sys::cuDriverGetVersion(&mut encoded) }.result())?;
    let describe = |ordinal| {
        let device = driver_result(result::device::get(ordinal))?;
        // SAFETY: the device came from the driver.
        let attribute = |which| driver_result(unsafe { result::device::get_attribute(device, which) });
        let capability = Capability((attribute(MAJOR)? * 10 + attribute(MINOR)?) as u32);
        Ok(Gpu {
            name: driver_result(result::device::get_name(device))?,
            capability,
            driver: driver.clone(),
            cuda: Version::from_api(encoded as u32),
        })
    };
    let gpus: Vec<Gpu> = (0..driver_result(result::device::get_count())?).map(describe).collect::<Result<_>>()?;
    Ok(if gpus.is_empty() {
        Devices::None("the driver sees no GPU".into())
    } else {
        Devices::Found { uuids: (0..gpus.len() as i32).map(uuid).collect(), gpus, library: library.to_owned() }
    })
}

/// The function is looked up by name, since cudarc would call a version of it that drivers before 11.4 lack.
fn uuid(ordinal: i32) -> Option<String> {
    type GetUuid = unsafe extern "C" fn(*mut [u8; 16], sys::CUdevice) -> u32;
    let (device, mut bytes) = (result::device::get(ordinal).ok()?, [0; 16]);
    // SAFETY: that is its type in cuda.h, and the device came from the driver.
    let status = unsafe { sys::culib().get::<GetUuid>("cuDeviceGetUuid").ok()?(&mut bytes, device) };
    let groups = [0..4, 4..6, 6..8, 8..10, 10..16].map(|range| hex::encode(&bytes[range]));
    (status == 0).then(|| format!("GPU-{}", groups.join("-")))
}

/// The driver's libraries, without the other files in their folder, which may belong to a toolkit.
pub(super) fn driver_libraries(library: &Path) -> Libraries {
    let beside = library.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
    let mut libraries: Libraries =
        beside.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path())).collect();
    libraries.retain(|name, _| is_driver_library(name));
    libraries.extend(["libcuda.so", "libcuda.so.1"].map(|name| (name.to_owned(), library.to_owned())));
    libraries
}
