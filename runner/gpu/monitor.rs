//! Loading the CUDA call monitor (monitor/lib.rs) into a program, and reading what it and the driver report.

use super::compat::DRIVER;
use crate::cuda::{ErrorClass, ErrorCode, Version};
use crate::record::{CudaActivity, FailedCall};
use crate::toolkit::Libraries;
use crate::{binary, files};
use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;
use regex::Regex;
use serde::Deserialize;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/monitor.so"));
const COUNTER_BYTES: usize = 8;
const MAX_REPORT_BYTES: u64 = 16 << 20;

pub const REPORT_VARIABLE: &str = "MATRIX_CUDA_REPORT";
/// From driver 570 on, the driver logs its errors to this file.
pub const DRIVER_LOG_VARIABLE: &str = "CUDA_LOG_FILE";

/// A folder for the library path, in which the monitor has the driver's name.
#[derive(Clone)]
pub struct Monitor {
    pub folder: PathBuf,
}

impl Monitor {
    /// `driver` is the real driver as programs see it, and `exports` has the names of its functions.
    pub fn install(folder: PathBuf, driver: &Path, exports: &[String], others: &Libraries) -> Result<Self> {
        // The runtime looks a function up to learn whether the driver has it. The monitor must not export a function
        // that the driver lacks, so such names are changed in its copy.
        let mut library = LIBRARY.to_vec();
        for name in
            binary::exported_names(LIBRARY).iter().filter(|name| name.starts_with("cu") && !exports.contains(name))
        {
            let entry = format!("\0{name}\0");
            if let Some(start) = memchr::memmem::find(&library, entry.as_bytes()) {
                library[start + 1] = b'_';
            }
        }
        fs_err::write(folder.join(DRIVER), library)?;
        let others = others.iter().filter(|(name, _)| !name.starts_with("libcuda.so"));
        let links = others.map(|(name, path)| (name.as_str(), path.as_path()));
        for (name, path) in links.chain([("libcuda-driver.so", driver), ("libcuda.so", Path::new(DRIVER))]) {
            fs_err::os::unix::fs::symlink(path, folder.join(name))?;
        }
        Ok(Self { folder })
    }

    /// The variables that make the driver load the monitor, and make the monitor load CUPTI.
    pub fn injection(&self, cupti: &Path) -> [(&'static str, String); 2] {
        [
            ("CUDA_INJECTION64_PATH", files::path_string(&self.folder.join(DRIVER))),
            ("MATRIX_CUPTI", files::path_string(cupti)),
        ]
    }
}

/// One line of the monitor's report.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Event {
    Cupti,
    Library(PathBuf),
    FailedCall(Call),
    FailedLaunch(KernelId, Call),
    Relaunched(KernelId),
    /// The runtime's last error at the exit, where CUPTI was not in use.
    Unchecked(u32),
}

/// A process id, and that process's handle for the kernel.
type KernelId = (u32, u64);

#[derive(Deserialize)]
struct Call {
    api: Api,
    function: String,
    code: u32,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Api {
    Driver,
    Runtime,
}

/// What the monitor and the driver recorded about one test.
pub struct Report {
    pub activity: CudaActivity,
    /// The loaded libraries that may be CUDA's.
    pub libraries: Vec<PathBuf>,
    pub driver_log: String,
}

/// The start of a file, up to `MAX_REPORT_BYTES`. It is empty for a test that never reached the driver and so left no
/// file.
fn read_limited(path: &Path) -> Vec<u8> {
    let mut bytes = Vec::new();
    std::fs::File::open(path).and_then(|file| file.take(MAX_REPORT_BYTES).read_to_end(&mut bytes)).ok();
    bytes
}

fn calls_in_driver_log(log: &str) -> impl Iterator<Item = FailedCall> {
    static LINE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"Returning (\d+) \(CUDA_ERROR_\w+\)(?: from (\w+))?").unwrap());
    LINE.captures_iter(log).filter_map(|line| {
        let function = line.get(2).map_or("the driver", |name| name.as_str()).to_owned();
        Some(FailedCall { function, code: ErrorCode(line[1].parse().ok()?) })
    })
}

/// `runtime` is the version of the runtime that the program links.
pub fn read(report: &Path, driver_log: &Path, runtime: Version) -> Report {
    let (bytes, driver_log) = (read_limited(report), String::from_utf8_lossy(&read_limited(driver_log)).into_owned());
    let (counter, lines) = bytes.split_at_checked(COUNTER_BYTES).unwrap_or_default();
    let mut activity = CudaActivity { launches: binary::little_endian(counter), ..CudaActivity::default() };
    let (mut libraries, mut failed_launches) = (Vec::new(), IndexMap::new());
    let failed = |Call { api, function, code }| {
        let code = if api == Api::Runtime { ErrorCode::from_runtime(code, runtime) } else { ErrorCode(code) };
        FailedCall { function, code }
    };
    for event in lines.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()) {
        match event {
            Event::Cupti => activity.used_cupti = true,
            Event::Library(path) => libraries.push(path),
            Event::FailedCall(call) => activity.failed_calls.push(failed(call)),
            Event::FailedLaunch(kernel, call) => drop(failed_launches.insert(kernel, failed(call))),
            Event::Relaunched(kernel) => drop(failed_launches.shift_remove(&kernel)),
            Event::Unchecked(code) => {
                let call = failed(Call { api: Api::Runtime, function: "cudaPeekAtLastError".into(), code });
                if call.code.comes_from_launch() {
                    activity.failed_launches.push(call.clone());
                }
                activity.failed_calls.push(call);
            }
        }
    }
    // CUPTI reports the program's own calls. The driver's log adds the failures inside those calls.
    let is_new_information =
        |call: &FailedCall| !activity.used_cupti || call.creates_context() || call.code.class() == ErrorClass::Fault;
    let logged = calls_in_driver_log(&driver_log).filter(is_new_information).collect_vec();
    activity.failed_calls = activity.failed_calls.into_iter().chain(logged).unique().collect();
    activity.failed_launches = failed_launches.into_values().chain(activity.failed_launches).unique().collect();
    Report { activity, libraries, driver_log }
}
