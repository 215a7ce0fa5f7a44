//! Running a cell's tests once, and writing down what they did.

use super::environment::{RunEnv, Setting};
use super::{ctest, launch, loading, sanitizer};
use crate::artifact::Action;
use crate::record::{Attempt, End, SanitizerReport, TestEnd, TestRun, reports_a_kill};
use crate::toolkit::{Command, Output};
use crate::{diagnose, files, intercept};
use anyhow::Result;
use std::path::Path;

const SANITIZER_SLOWDOWN: u32 = 10;
const LAUNCH_FILE: &str = ".matrix/launch.json";
/// How the kernel launcher ends on an error code that is newer than its bindings.
const SIGILL: End = End::Signal(libc::SIGILL);

/// The command of an action that is one process.
fn argv_of(env: &RunEnv) -> Result<Vec<String>> {
    Ok(match &env.spec().action {
        Action::Program { file } => [vec![env.seen(file)], env.spec().run.args.clone()].concat(),
        Action::Kernel { file, launch } => {
            fs_err::write(env.dir.path.join(LAUNCH_FILE), serde_json::to_vec(launch)?)?;
            vec![files::this_program()?, launch::COMMAND.into(), env.seen(file), env.seen(LAUNCH_FILE)]
        }
        Action::Script(script) => ["/bin/sh", "-ec", script].map(String::from).into(),
        Action::CTest { ctest, .. } => ctest::argv(env, ctest),
    })
}

pub(super) async fn run(env: &RunEnv<'_>, attempt: &mut Attempt) -> Result<()> {
    env.expect_compiler_calls()?;
    match &env.spec().action {
        Action::CTest { ctest, is_partial } => ctest::run(env, ctest, *is_partial, attempt).await?,
        _ => run_process(env, attempt).await?,
    }
    attempt.missing = env.missing();
    let has_failed = attempt.tests.iter().any(|test| test.end != TestEnd::Passed);
    if has_failed && files::is_disk_full(&env.dir.path) {
        attempt.machine_fault = Some("the disk is full".into());
    }
    Ok(())
}

/// The line of a failed program's output that is most likely to say why.
pub(super) fn first_error(output: &str) -> Option<String> {
    diagnose::first_error(output).or_else(|| output.trim().lines().last().map(String::from))
}

/// How many processes the kernel has ended for lack of memory.
fn out_of_memory_kills() -> Option<String> {
    files::read_lossy(Path::new("/proc/vmstat")).lines().find(|line| line.starts_with("oom_kill ")).map(String::from)
}

async fn run_process(env: &RunEnv<'_>, attempt: &mut Attempt) -> Result<()> {
    let (job, action) = (env.setting.job, &env.spec().action);
    let kills_before = out_of_memory_kills();
    let output = env.run_step(env.monitored_command(&argv_of(env)?), &mut attempt.steps).await?;
    let cuda = env.read_activity(0);
    attempt.calls = intercept::read_calls(&env.dir.path)?;

    let stopped_at = launch::STATUSES.iter().find(|(_, status)| output.end == End::Exit(*status));
    let end = match (action, output.end) {
        (_, End::Exit(0)) => check_output(env, &output, attempt),
        (Action::Kernel { .. }, _) if let Some((stage, _)) = stopped_at => TestEnd::StoppedAt(*stage),
        (Action::Kernel { .. }, End::Exit(_) | SIGILL) => {
            attempt.machine_fault = Some(format!("the GPU could not be used: {}", output.stderr.trim()));
            TestEnd::Failed(output.end)
        }
        // A shell reports a child that SIGKILL or SIGTERM ended by its own exit status.
        (Action::Script(_), End::Exit(status @ (137 | 143))) => TestEnd::Failed(End::Signal(status - 128)),
        // make reports it in words, which count only if the kernel has killed a process meanwhile.
        (Action::Script(_), _)
            if out_of_memory_kills() != kills_before && output.stderr.lines().any(reports_a_kill) =>
        {
            TestEnd::Failed(End::Signal(libc::SIGKILL))
        }
        (_, end) => TestEnd::Failed(end),
    };
    let text = (!output.succeeded()).then(|| job.log.with_aliases(&output.text()));
    let mut test = TestRun {
        name: None,
        end,
        seconds: output.seconds,
        has_kernels: !env.setting.record.build.modules.is_empty()
            || attempt.calls.iter().any(|call| !call.modules.is_empty()),
        will_fail: false,
        cuda,
        first_error: files::blocking(move || first_error(&text?)).await,
        load_problem: None,
    };
    test.load_problem = match action {
        Action::Program { file } => loading::problem_of(env, &test, Path::new(&env.seen(file))).await?,
        Action::Script(_) => loading::problem_of_any(env, &test).await?,
        _ => None,
    };
    attempt.tests.push(test);
    if job.keeps_stdout {
        attempt.stdout = output.stdout;
    }
    Ok(())
}

/// Holds the output of a program that exited with status 0 against `run.stdout`.
fn check_output(env: &RunEnv, output: &Output, attempt: &mut Attempt) -> TestEnd {
    let Some(pattern) = &env.spec().run.stdout else { return TestEnd::Passed };
    if pattern.compile().is_ok_and(|regex| regex.is_match(&output.stdout)) {
        return TestEnd::Passed;
    }
    if output.truncated {
        attempt.machine_fault = Some("the program printed more than 16 MiB, so its output could not be checked".into());
    }
    TestEnd::WrongOutput(format!("the output does not match `{}`", pattern.0))
}

/// Runs a cell that has passed under each tool of compute-sanitizer, until one finds something.
pub(super) async fn sanitize(setting: &Setting<'_>, attempt: &mut Attempt) -> Result<()> {
    let Some(program) = sanitizer::find(setting.toolkit().map(|toolkit| &**toolkit), setting.in_container) else {
        attempt.sanitizer = Some(SanitizerReport::NotInstalled);
        return Ok(());
    };
    for &tool in &setting.host.sanitize {
        let env = RunEnv::open(setting).await?;
        ctest::disable(&env, attempt.tests.iter().filter(|test| test.will_fail))?;
        let command = env.plain_command(&[sanitizer::command(&program, tool), argv_of(&env)?].concat());
        let timeout = ctest::time_for_all(command.timeout * SANITIZER_SLOWDOWN, attempt.tests.len());
        let output = env.run_step(Command { timeout, ..command }, &mut attempt.steps).await?;
        env.close().await;
        attempt.sanitizer = sanitizer::report(tool, &output);
        if attempt.sanitizer.is_some() {
            break;
        }
    }
    Ok(())
}
