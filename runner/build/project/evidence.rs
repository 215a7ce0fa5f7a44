//! Collects the evidence that a project's build compiled the project's CUDA code.

use super::ProjectTree;
use super::audit::{self, OutputAudit};
use crate::artifact::{FileTree, SourceTree};
use crate::build::investigate::FailedCall;
use crate::cuda::Stage;
use crate::files::cell_layout;
use crate::record::{BuildRecord, CompilerCall, Mismatch, SourceMessage, Tool};
use crate::{diagnose, files, intercept};
use anyhow::Result;
use itertools::Itertools;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// Returns the compiler calls of the command that has just ended, and logs the output of those that are not probes.
/// `printed` is the command's own output.
pub async fn collect_calls(tree: &ProjectTree<'_>, is_configuring: bool, printed: &str) -> Result<Vec<CompilerCall>> {
    let folder = tree.dir.path.clone();
    let mut calls = files::blocking(move || intercept::take_calls(&folder)).await?;
    let case_folder = tree.dir.root.join(&tree.case_folder);
    let is_temporary = |source: &PathBuf| {
        let path = case_folder.join(source);
        let is_original =
            path.strip_prefix(&tree.dir.root).is_ok_and(|relative| tree.sources.files.0.contains_key(relative));
        let is_in_tmp = path.starts_with(tree.dir.root.join(cell_layout::TMP))
            || !(path.starts_with(&tree.dir.root) || path.starts_with(&tree.sources.top));
        !is_original && (is_in_tmp || !tree.dir.on_host(&path).exists())
    };
    for call in &mut calls {
        // A Makefile's test of the compiler writes a small file, compiles it, and deletes the result.
        let has_output = call
            .output
            .as_ref()
            .is_some_and(|output| output.starts_with(&case_folder) && tree.dir.on_host(output).exists());
        // make also deletes generated sources. The difference is that a test of the compiler keeps its errors out of
        // the build's output.
        let was_printed =
            |error: &SourceMessage| printed.contains(error.message.rsplit('/').next().unwrap_or_default());
        let has_shown_errors = call.stage == Stage::Compile && call.errors.iter().any(was_printed);
        let tests_compiler =
            !call.sources.is_empty() && call.sources.iter().all(is_temporary) && !has_output && !has_shown_errors;
        call.is_probe |= is_configuring || tests_compiler;
        for error in &mut call.errors {
            error.message = tree.job.log.with_aliases(&error.message);
        }
    }
    let logs = calls.iter().filter(|call| !call.is_probe).filter_map(|call| call.log.clone()).collect_vec();
    let log = tree.job.compiler_log.clone();
    files::blocking(move || logs.iter().for_each(|file| log.print(&files::read_lossy(file)))).await;
    Ok(calls)
}

/// CMake writes the output of its compiler checks only to its configure log. If the last check may be why CMake
/// stopped, this adds its output to the cell's log.
pub fn log_failed_probe(tree: &ProjectTree<'_>, record: &BuildRecord, printed: &str) {
    const CMAKE_ERRORS: [&str; 4] = [
        "Failed to detect a default CUDA",
        "do not all work with this compiler",
        "Failed to extract nvcc",
        "Failed to find a working CUDA",
    ];
    let last = record.calls.iter().rfind(|call| call.tool == Tool::Nvcc).filter(|call| !call.succeeded());
    let output = last.and_then(|call| call.log.as_deref()).map(files::read_lossy).unwrap_or_default();
    if diagnose::is_refusal(&output) || CMAKE_ERRORS.iter().any(|message| printed.contains(message)) {
        tree.job.log.print(&output);
    }
}

/// The call whose error is the first in the cell's log.
pub fn failed_call<'a>(tree: &'a ProjectTree<'_>, record: &BuildRecord) -> Option<FailedCall<'a>> {
    let call = record.failed_calls().next()?;
    let (args, working) = intercept::failed_command(call)?;
    let output = files::read_lossy(call.log.as_ref()?);
    Some(FailedCall { tool: call.tool, args, working, env: tree.env.clone(), output, dir: Some(&tree.dir) })
}

/// Records the host compiler that the project chose for its CUDA code, if that is not the cell's.
pub async fn record_own_host_compiler(tree: &ProjectTree<'_>, record: &mut BuildRecord) -> Result<()> {
    let own_calls = record.calls.iter().filter(|call| call.compiles_cuda && !call.is_probe);
    let chosen = own_calls.filter_map(|call| call.ccbin.clone()).unique().collect_vec();
    // A version line starts with the program's name, and gcc and g++ are the same compiler.
    let version = |line: &str| line.split_once(' ').map(|(_, rest)| rest.to_owned());
    let cells_compiler = &tree.job.compiler.description;
    for ccbin in chosen {
        let output = tree.run(&[ccbin.clone(), "--version".into()], &tree.case_folder).await?;
        let description = output.stdout.lines().next().filter(|_| output.succeeded()).unwrap_or(&ccbin);
        if version(description) != version(cells_compiler) {
            record.notes.push(format!(
                "its build chose the host compiler {description} with `-ccbin`; `compilers:` tests it with others"
            ));
            record.own_host_compiler = Some(description.to_owned());
            break;
        }
    }
    Ok(())
}

/// Records whether the build compiled CUDA code, with notes on anything that it left out.
pub async fn record_compiled_code(tree: &ProjectTree<'_>, outputs: FileTree, record: &mut BuildRecord) -> OutputAudit {
    let job = tree.job;
    let in_cell = |path: &Path| path.strip_prefix(&tree.dir.root).ok().map(Path::to_owned);
    let intercepted =
        record.calls.iter().filter_map(|call| Some((in_cell(call.output.as_ref()?)?, call.is_probe))).collect();
    let own_calls =
        record.calls.iter().filter(|call| call.succeeded() && call.compiles_cuda && !call.is_probe).collect_vec();
    let rebuilt: HashSet<PathBuf> = outputs.0.keys().cloned().collect();
    let expected = audit::ExpectedCode { version: job.toolkit.version, arch: job.expected_arch() };
    let case_folder = tree.dir.root.join(&tree.case_folder);
    let original = |source: &PathBuf| {
        SourceTree::original_of(&tree.sources.top, &in_cell(&case_folder.join(source))?)?.canonicalize().ok()
    };
    let compiled: HashSet<PathBuf> = own_calls.iter().flat_map(|call| &call.sources).filter_map(original).collect();
    let has_uncompiled = job.scan.cuda_sources.keys().any(|path| !compiled.contains(path));
    let audit = files::blocking(move || audit::audit_outputs(&outputs, &intercepted, &expected, has_uncompiled)).await;

    let modules = own_calls.iter().flat_map(|call| &call.modules).chain(&audit.modules).unique().cloned().collect_vec();
    let mut with_kernels = job.scan.cuda_sources.iter().filter(|(_, has_kernels)| **has_kernels).peekable();
    let skipped_all_kernels =
        modules.is_empty() && with_kernels.peek().is_some() && !with_kernels.any(|(path, _)| compiled.contains(path));
    let has_device_code = (!own_calls.is_empty() || audit.has_device_code) && !skipped_all_kernels;
    let is_host_only = job.scan.cuda_sources.is_empty() && !has_device_code && audit.calls_cuda;

    let mut notes = Vec::new();
    let left_out = job.scan.cuda_sources.keys().filter(|path| !compiled.contains(*path));
    let left_out =
        left_out.map(|path| path.strip_prefix(&job.cell.case.folder).unwrap_or(path).to_owned()).collect_vec();
    // Generated or copied sources cannot be traced to the project's files.
    let is_traceable = !audit.has_device_code
        && own_calls.iter().flat_map(|call| &call.sources).all(|source| original(source).is_some());
    if has_device_code && is_traceable && record.failure.is_none() {
        record.uncompiled = left_out;
    }
    if is_host_only {
        notes.push("it calls CUDA from host code alone, so the architecture makes no difference".into());
    }
    for relative in tree.sources.prebuilt.iter().filter(|relative| !rebuilt.contains(*relative)) {
        let name = relative.strip_prefix(&tree.case_folder).unwrap_or(relative).display();
        notes.push(format!("{name} was in the sources and was not rebuilt, so its kernels are not this cell's"));
    }

    record.compiled_cuda = has_device_code || is_host_only;
    record.modules = modules;
    record.notes.extend(notes);
    record.mismatch = audit.mismatch.clone().map(|description| Mismatch { stage: Stage::Compile, description });
    audit
}
