//! Records each compiler call as one JSON file and one log in the cell's directory.

use super::{CALLS_FOLDER, CompilerSetup};
use crate::cache::{FIRST_ABNORMAL_STATUS, Invocation, ProcessResult};
use crate::cuda::Stage;
use crate::cuda::nvcc::{Args, Kind, Phase};
use crate::record::{CompilerCall, ProcessEnd, Tool};
use crate::{binary, diagnose, files};
use anyhow::Result;
use itertools::Itertools;
use regex::Regex;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

const COMMAND_EXTENSION: &str = "command";
/// The folders and files in which CMake, Meson and Autoconf test the compiler.
const PROBE_NAMES: [&str; 10] = [
    "CMakeScratch",
    "CMakeTmp",
    "CompilerIdC",
    "CompilerIdCXX",
    "CompilerIdCUDA",
    "CheckCUDA",
    "__cmake_determine_cuda",
    "meson-private",
    "conftest",
    "flag_check",
];
/// Matches the names that hand-written builds give to the sources of their feature checks, or to the folders of those
/// sources.
static FEATURE_CHECK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)(^|/)((checks|probes|config[_-]?tests|feature[_-]?tests)/|((has|have|probe)[_-]|(detect|try)[_-](cuda|gpu|arch|nvcc))[^/]*$)")
        .unwrap()
});

/// CMake keeps a target's objects in `CMakeFiles/NAME.dir`, and Meson in `NAME.p`.
fn target_in(path: &str) -> Option<String> {
    let folders = path.rsplit_once('/')?.0.split('/');
    folders
        .filter_map(|name| name.strip_suffix(".dir").or_else(|| name.strip_suffix(".p")))
        .next_back()
        .map(String::from)
}

/// Whether a path inside a cell belongs to a build system's test of the compiler.
pub fn is_probe_path(path: &Path) -> bool {
    let is_probe =
        |name: &str| PROBE_NAMES.contains(&name.split('.').next().unwrap_or(name)) && !name.ends_with(".dir");
    path.iter().any(|name| is_probe(&name.to_string_lossy()))
}

/// The record of a call that has not ended yet.
fn initial_record(setup: &CompilerSetup, invocation: &Invocation) -> CompilerCall {
    let Invocation { args, working, .. } = invocation;
    let in_case = |path: &str| {
        let absolute = files::normalize(&working.join(path));
        absolute.strip_prefix(&setup.case_folder).map_or(absolute.clone(), Path::to_owned)
    };
    let sources = args.sources().map(in_case).collect_vec();
    let output = args.value(Kind::Output).map(String::from).or_else(|| default_output(args.phase(), &sources));
    let named_files = output.iter().chain(args.all(Kind::Input).map(|input| &input.value)).collect::<Vec<_>>();
    let target = named_files.iter().find_map(|path| target_in(path));

    let inside_cell = |path: PathBuf| path.strip_prefix(&setup.root).map(Path::to_owned).unwrap_or_default();
    let paths_in_cell = named_files.iter().map(|path| inside_cell(working.join(path))).collect_vec();
    let is_probe = paths_in_cell.iter().any(|path| is_probe_path(path))
        || output.as_deref() == Some("/dev/null")
        || args.all(Kind::Input).any(|input| input.value == "-" || input.value.starts_with("/dev/"));
    CompilerCall {
        tool: invocation.tool,
        stage: args.phase().stage(),
        target: target.or_else(|| output.as_deref().map(|output| files::path_string(&in_case(output)))),
        output: output.map(|output| files::normalize(&working.join(output))),
        sources,
        compiles_cuda: invocation.tool == Tool::Nvcc && args.cuda_sources().next().is_some(),
        allows_unsupported_compiler: args.has(Kind::AllowUnsupportedCompiler),
        ccbin: args
            .value(Kind::HostCompiler)
            .filter(|named| *named != setup.cxx)
            .map(|named| compiler_path(named, working)),
        end: None,
        seconds: 0.0,
        cached: false,
        miss: None,
        is_probe,
        errors: Vec::new(),
        not_found: Vec::new(),
        machine_fault: None,
        modules: Vec::new(),
        log: None,
    }
}

/// The compiler that a `-ccbin` value names. The value may be a folder, a relative path or a name on `PATH`.
fn compiler_path(ccbin: &str, working: &Path) -> String {
    let path = working.join(ccbin);
    if path.is_dir() {
        files::path_string(&path.join("gcc"))
    } else if ccbin.contains('/') {
        files::path_string(&path)
    } else {
        ccbin.to_owned()
    }
}

/// The file that a call without `-o` writes.
fn default_output(phase: Phase, sources: &[PathBuf]) -> Option<String> {
    let extension = match phase {
        Phase::Link => return Some("a.out".into()),
        Phase::Ptx => "ptx",
        Phase::Cubin => "cubin",
        Phase::Fatbin => "fatbin",
        _ => "o",
    };
    let source_name = sources.first()?.file_name().unwrap_or_default();
    Some(files::path_string(&Path::new(source_name).with_extension(extension)))
}

/// The record of a call that has ended.
pub fn completed_record(setup: &CompilerSetup, invocation: &Invocation, result: &ProcessResult) -> CompilerCall {
    let mut call = initial_record(setup, invocation);
    (call.end, call.seconds, call.cached) = (Some(result.end), result.seconds, result.cached);
    call.miss = result.miss.clone();
    if result.succeeded() {
        if call.compiles_cuda
            && let Some(output) = &call.output
        {
            call.modules = binary::own_modules(output);
        }
        return call;
    }
    let text = result.text();
    let first_stage = if call.sources.is_empty() { call.stage } else { Stage::Compile };
    call.stage = diagnose::failed_stage(&text).unwrap_or(first_stage);
    call.errors = diagnose::errors(&with_full_paths(&text, &invocation.working, &setup.case_folder));
    call.not_found = diagnose::not_found(&text);
    call.machine_fault = diagnose::machine_fault(&text);
    call
}

/// Reports resolve a relative path in a message against the case's folder. If the call ran in another folder, its paths
/// are made absolute.
fn with_full_paths(output: &str, working: &Path, case_folder: &Path) -> String {
    if working == case_folder {
        return output.to_owned();
    }
    let complete = |line: &str| match diagnose::source_location(line) {
        Some((file, _)) if line.starts_with(&file) && working.join(&file).is_file() => {
            line.replacen(&file, &files::path_string(&files::normalize(&working.join(&file))), 1)
        }
        _ => line.to_owned(),
    };
    output.split_inclusive('\n').map(complete).collect()
}

/// Whether a failed call only tested for a feature. Such a test redirects its errors, but a script may redirect real
/// errors too, so the names of the sources are also checked.
fn is_feature_check(call: &CompilerCall) -> bool {
    let stderr = fs_err::read_link("/proc/self/fd/2").unwrap_or_default();
    let is_discarded = stderr == Path::new("/dev/null");
    if call.sources.is_empty() && is_discarded {
        return true;
    }
    let is_named_like_check = !call.sources.is_empty()
        && call.sources.iter().all(|source| FEATURE_CHECK.is_match(&files::path_string(source)));
    is_named_like_check && (is_discarded || stderr.is_file())
}

/// A call that is running. If it is killed, its record stays without an `end`.
pub struct RunningCall {
    file: PathBuf,
    is_probe: bool,
}

impl RunningCall {
    pub fn start(setup: &CompilerSetup, invocation: &Invocation) -> Result<Self> {
        let now = nix::time::clock_gettime(nix::time::ClockId::CLOCK_MONOTONIC)?;
        let name = format!("{:020}-{}.json", std::time::Duration::from(now).as_nanos(), std::process::id());
        let (file, call) = (setup.root.join(CALLS_FOLDER).join(name), initial_record(setup, invocation));
        files::write_atomically(&file, serde_json::to_vec(&call)?)?;
        Ok(Self { file, is_probe: call.is_probe })
    }

    pub fn is_probe(&self) -> bool {
        self.is_probe
    }

    pub fn finish(self, setup: &CompilerSetup, invocation: &Invocation, result: &ProcessResult) -> Result<()> {
        let mut call = completed_record(setup, invocation, result);
        call.is_probe |= !result.succeeded() && is_feature_check(&call);
        let output = with_full_paths(&result.text(), &invocation.working, &setup.case_folder);
        let log = format!("$ {}\n{output}", crate::text::shell_line(invocation.argv()).replace('\n', " "));
        fs_err::write(self.file.with_extension("log"), log)?;
        if !result.succeeded() {
            let command = (&invocation.args, &invocation.working);
            fs_err::write(self.file.with_extension(COMMAND_EXTENSION), serde_json::to_vec(&command)?)?;
        }
        files::write_atomically(&self.file, serde_json::to_vec(&call)?)
    }
}

/// The arguments and the working directory of a call that failed. They are available until the cell's directory is
/// removed.
pub fn failed_command(call: &CompilerCall) -> Option<(Args, PathBuf)> {
    serde_json::from_slice(&std::fs::read(call.log.as_ref()?.with_extension(COMMAND_EXTENSION)).ok()?).ok()
}

/// The records that `take_calls` has not taken yet, each with its file.
fn recorded_calls(cell_folder: &Path) -> Result<Vec<(CompilerCall, PathBuf)>> {
    let read = |file: PathBuf| Ok((serde_json::from_slice(&fs_err::read(&file)?)?, file));
    files::matching(&cell_folder.join(CALLS_FOLDER), "*.json")?.into_iter().map(read).collect()
}

/// Marks the recorded calls as cache hits, after their whole command was replayed from the cache.
pub fn mark_as_cached(cell_folder: &Path) -> Result<()> {
    for (call, file) in recorded_calls(cell_folder)? {
        fs_err::write(file, serde_json::to_vec(&CompilerCall { cached: true, miss: None, seconds: 0.0, ..call })?)?;
    }
    Ok(())
}

pub fn has_machine_fault(cell_folder: &Path) -> Result<bool> {
    let is_fault = |call: &CompilerCall| {
        call.machine_fault.is_some() || !matches!(call.end, Some(ProcessEnd::Exit(..FIRST_ABNORMAL_STATUS)))
    };
    Ok(recorded_calls(cell_folder)?.iter().any(|(call, _)| is_fault(call)))
}

/// Removes the records of the calls that were made since this function last ran, and returns them in the order in which
/// the calls started.
pub fn take_calls(cell_folder: &Path) -> Result<Vec<CompilerCall>> {
    let take = |(call, file): (CompilerCall, PathBuf)| {
        fs_err::remove_file(&file)?;
        Ok(CompilerCall { log: Some(file.with_extension("log")), ..call })
    };
    recorded_calls(cell_folder)?.into_iter().map(take).collect()
}
