//! Asking the dynamic loader and the driver's compiler why a program did not start.
//!
//! A program's own output may give the same reasons, but it is not trusted.

use super::environment::RunEnv;
use super::launch;
use crate::binary::{self, fatbin::Fatbin};
use crate::cuda::{ErrorClass, Version, load::LoadMethod};
use crate::record::{CudaActivity, LoadProblem, ProcessEnd, TestEnd, TestRun};
use crate::toolkit::{Command, host};
use crate::{diagnose, files};
use anyhow::Result;
use itertools::Itertools;
use std::path::Path;

/// From this CUDA version on, the driver keeps a log.
const DRIVER_LOGS_SINCE: Version = Version::new(12, 8);
const MAX_EXECUTABLES_CHECKED: usize = 20;

/// Whether the test failed before its first CUDA call.
fn may_not_have_started(test: &TestRun) -> bool {
    // The statuses of the dynamic loader, and of a shell or make whose program could not be loaded.
    const LOAD_FAILURE_STATUSES: [i32; 3] = [1, 2, 127];
    matches!(test.end, TestEnd::Failed(ProcessEnd::Exit(status)) if LOAD_FAILURE_STATUSES.contains(&status))
        && test.cuda == CudaActivity::default()
}

pub(super) async fn find_problem(env: &RunEnv<'_>, test: &TestRun, executable: &Path) -> Result<Option<LoadProblem>> {
    if may_not_have_started(test) {
        return check_with_ldd(env, &[files::path_string(executable)]).await;
    }
    // The runtime drops the compiler's messages, and without CUPTI an older driver shows no error at all.
    let has_bad_code = test.cuda.failed_calls.iter().any(|call| call.code.class() == ErrorClass::BadCode);
    let may_hide_errors =
        !test.cuda.used_cupti && env.context.driver.gpu.cuda < DRIVER_LOGS_SINCE && test.cuda.launches == 0;
    if test.has_kernels && (has_bad_code || may_hide_errors) { check_with_jit(env, executable).await } else { Ok(None) }
}

/// Like `find_problem`, for a script, which may have started any of the project's programs.
pub(super) async fn find_script_problem(env: &RunEnv<'_>, test: &TestRun) -> Result<Option<LoadProblem>> {
    let executables = env
        .spec()
        .executables
        .iter()
        .take(MAX_EXECUTABLES_CHECKED)
        .map(|path| env.path_for_programs(path))
        .collect_vec();
    if may_not_have_started(test) && !executables.is_empty() {
        check_with_ldd(env, &executables).await
    } else {
        Ok(None)
    }
}

async fn check_with_ldd(env: &RunEnv<'_>, executables: &[String]) -> Result<Option<LoadProblem>> {
    let argv = [&["ldd".to_owned(), "-r".to_owned()], executables].concat();
    let printed = env.context.job.log.with_aliases(&env.dir.run(env.plain_command(&argv)).await?.text());
    let lines = || printed.lines().map(str::trim);
    if let Some(line) = lines().find(|line| line.contains("version `GLIBC_") && line.contains("not found")) {
        return Ok(Some(LoadProblem::OldCLibrary(line.into())));
    }
    let unresolved = lines().find(|line| line.contains("not found") || line.starts_with("undefined symbol"));
    Ok(unresolved.map(|line| match line.split_once(" => ") {
        Some((name, _)) => LoadProblem::Unresolved(format!("{name}: cannot open shared object file")),
        None => LoadProblem::Unresolved(line.into()),
    }))
}

/// Gives the program's own PTX to the driver's JIT compiler, and adds any errors to the log.
async fn check_with_jit(env: &RunEnv<'_>, executable: &Path) -> Result<Option<LoadProblem>> {
    let context = env.context;
    let (path, gpu, own) =
        (env.on_host(executable), context.driver.gpu.capability, context.record.build.modules.clone());
    let extract = move || -> Vec<Vec<u8>> {
        let Ok(bytes) = binary::map(&path) else { return Vec::new() };
        let needs_jit =
            |fatbin: &Fatbin| own.contains(&fatbin.module()) && matches!(fatbin.module().fit(gpu), LoadMethod::Jit(_));
        binary::own_fatbins(&bytes).into_iter().filter(needs_jit).map(|fatbin| fatbin.bytes.to_vec()).collect()
    };
    for fatbin in files::blocking(extract).await {
        let file = env.dir.path.join(".matrix/module.fatbin");
        fs_err::write(&file, fatbin)?;
        // This runs on the host, also for a cell in a container.
        let command =
            Command::new([files::this_program()?, launch::COMMAND.into(), files::path_string(&file)], &env.dir.path);
        let command = command.with_env(context.host.workspace.env()).with_env([
            ("LD_LIBRARY_PATH", files::path_string(&context.driver.plain_folder)),
            ("CUDA_VISIBLE_DEVICES", context.visible_devices.clone()),
        ]);
        let printed = host::run(&Command { timeout: env.spec().run.timeout, ..command }).await?.stderr;
        // Relocatable code loads only with the rest of its program.
        if printed.contains("CUDA_ERROR_INVALID_PTX") && !printed.contains("Unresolved extern") {
            context.job.log.print(&format!("The driver's compiler, given this program's PTX:\n{printed}"));
            return Ok(Some(LoadProblem::InvalidPtx(diagnose::first_error(&printed).unwrap_or(printed))));
        }
    }
    Ok(None)
}
