//! Running a cell's tests once, and recording what they did.

use super::environment::{AttemptContext, RunEnv};
use super::{ctest, launch, loading, pytest, sanitizer};
use crate::artifact::{Action, TestCommand};
use crate::record::{Attempt, ProcessEnd, SanitizerProblem, TestEnd, TestRun, reports_a_kill};
use crate::toolkit::{Command, Output};
use crate::{diagnose, files, intercept};
use anyhow::Result;
use std::path::Path;

const SANITIZER_SLOWDOWN: u32 = 10;
const LAUNCH_FILE: &str = ".matrix/launch.json";
/// The kernel launcher dies of this signal when the driver returns an error code that is newer than its bindings.
const SIGILL: ProcessEnd = ProcessEnd::Signal(libc::SIGILL);
/// A shell exits with 128 plus the number of the signal that ended its child.
const SHELL_STATUS_FOR_SIGKILL: i32 = 128 + libc::SIGKILL;
const SHELL_STATUS_FOR_SIGTERM: i32 = 128 + libc::SIGTERM;

/// The processes that an action starts.
fn commands_of(env: &RunEnv) -> Result<Vec<TestCommand>> {
    let argv = match &env.spec().action {
        Action::Program { file } => [vec![env.path_for_programs(file)], env.spec().run.args.clone()].concat(),
        Action::Kernel { file, launch } => {
            fs_err::write(env.dir.path.join(LAUNCH_FILE), serde_json::to_vec(launch)?)?;
            vec![
                files::this_program()?,
                launch::COMMAND.into(),
                env.path_for_programs(file),
                env.path_for_programs(LAUNCH_FILE),
            ]
        }
        Action::Script(script) => ["/bin/sh", "-ec", script].map(String::from).into(),
        Action::CTest { ctest, .. } => ctest::argv(env, ctest),
        Action::Pytest(args) => return Ok(vec![pytest::command(env, args)]),
        Action::Tests(tests) => return Ok(tests.iter().map(|test| env.relocate(test)).collect()),
    };
    Ok(vec![TestCommand { argv, ..TestCommand::default() }])
}

/// The command with the test's own variables and working folder.
fn for_test(command: Command, test: &TestCommand) -> Command {
    Command {
        folder: test.working_folder.clone().unwrap_or(command.folder.clone()),
        timeout: test.timeout.map_or(command.timeout, |own| own.min(command.timeout)),
        ..command.with_env(test.env.clone())
    }
}

pub(super) async fn run(env: &RunEnv<'_>, attempt: &mut Attempt) -> Result<()> {
    env.create_calls_folder()?;
    match &env.spec().action {
        Action::CTest { ctest, is_partial } => ctest::run(env, ctest, *is_partial, attempt).await?,
        Action::Pytest(args) => pytest::run(env, args, attempt).await?,
        _ => {
            for (number, command) in commands_of(env)?.iter().enumerate() {
                let test = run_command(env, command, number, attempt).await?;
                attempt.tests.push(test);
            }
        }
    }
    attempt.missing = env.missing_input();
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

/// The line of /proc/vmstat that counts the processes that Linux has killed for lack of memory.
fn out_of_memory_kills() -> Option<String> {
    files::read_lossy(Path::new("/proc/vmstat")).lines().find(|line| line.starts_with("oom_kill ")).map(String::from)
}

/// Runs one process. Its CUDA calls are recorded in the report with this number.
pub(super) async fn run_command(
    env: &RunEnv<'_>,
    test: &TestCommand,
    number: usize,
    attempt: &mut Attempt,
) -> Result<TestRun> {
    let (job, action) = (env.context.job, &env.spec().action);
    let kills_before = out_of_memory_kills();
    let command = for_test(env.monitored_command(&test.argv), test).with_env(env.report_variables(number));
    let output = env.run_step(command, &mut attempt.steps).await?;
    let cuda = env.read_activity(number);
    attempt.calls.extend(intercept::take_calls(&env.dir.path)?);

    let stopped_at = launch::STAGE_STATUSES.iter().find(|(_, status)| output.end == ProcessEnd::Exit(*status));
    let end = match (action, output.end) {
        (_, ProcessEnd::Exit(status)) if Some(status) == test.skip_status => TestEnd::Skipped,
        (_, ProcessEnd::Exit(0)) if test.will_fail => {
            TestEnd::WrongOutput("it was meant to fail, and succeeded".into())
        }
        (_, end) if test.will_fail && end != ProcessEnd::TimedOut && !end.is_kill() => TestEnd::Passed,
        (_, ProcessEnd::Exit(0))
            if test.prints_tap
                && let Some(line) = failure_in_tap(&output.stdout) =>
        {
            TestEnd::WrongOutput(line.into())
        }
        (_, ProcessEnd::Exit(0)) => check_output(env, &output, attempt),
        (Action::Kernel { .. }, _) if let Some((stage, _)) = stopped_at => TestEnd::StoppedAt(*stage),
        (Action::Kernel { .. }, ProcessEnd::Exit(_) | SIGILL) => {
            attempt.machine_fault = Some(format!("the GPU could not be used: {}", output.stderr.trim()));
            TestEnd::Failed(output.end)
        }
        (Action::Script(_), ProcessEnd::Exit(SHELL_STATUS_FOR_SIGKILL)) => {
            TestEnd::Failed(ProcessEnd::Signal(libc::SIGKILL))
        }
        (Action::Script(_), ProcessEnd::Exit(SHELL_STATUS_FOR_SIGTERM)) => {
            TestEnd::Failed(ProcessEnd::Signal(libc::SIGTERM))
        }
        // make reports a killed child only in a message, which is trusted only if Linux has killed a process meanwhile.
        (Action::Script(_), _)
            if out_of_memory_kills() != kills_before && output.stderr.lines().any(reports_a_kill) =>
        {
            TestEnd::Failed(ProcessEnd::Signal(libc::SIGKILL))
        }
        (_, end) => TestEnd::Failed(end),
    };
    let text = (!output.succeeded()).then(|| job.log.with_aliases(&output.text()));
    let program = Path::new(&test.argv[0]);
    let has_kernels = match action {
        Action::Tests(_) => env.has_kernels(program).await,
        _ => !env.context.record.build.modules.is_empty() || attempt.calls.iter().any(|call| !call.modules.is_empty()),
    };
    let mut run = TestRun {
        name: test.name.clone(),
        end,
        seconds: output.seconds,
        has_kernels,
        will_fail: test.will_fail,
        cuda,
        first_error: files::blocking(move || first_error(&text?)).await,
        load_problem: None,
    };
    run.load_problem = match action {
        Action::Program { .. } | Action::Tests(_) => loading::find_problem(env, &run, program).await?,
        Action::Script(_) => loading::find_script_problem(env, &run).await?,
        _ => None,
    };
    if job.keeps_stdout {
        attempt.stdout += &output.stdout;
    }
    Ok(run)
}

fn failure_in_tap(output: &str) -> Option<&str> {
    let is_failure = |line: &&str| line.starts_with("not ok") && !line.to_uppercase().contains("# TODO");
    output.lines().find(|line| is_failure(line) || line.starts_with("Bail out!"))
}

/// Checks the output of a program that exited with status 0 against `run.stdout`.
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
pub(super) async fn sanitize(context: &AttemptContext<'_>, attempt: &mut Attempt) -> Result<()> {
    let Some(program) = sanitizer::find(context.toolkit().map(|toolkit| &**toolkit), context.in_container) else {
        attempt.sanitizer = Some(SanitizerProblem::NotInstalled);
        return Ok(());
    };
    for &tool in &context.host.sanitize {
        let env = RunEnv::open(context).await?;
        ctest::disable(&env, attempt.tests.iter().filter(|test| test.will_fail))?;
        let has_passed =
            |test: &TestCommand| attempt.tests.iter().all(|run| run.name != test.name || run.end == TestEnd::Passed);
        let tests: Vec<_> = commands_of(&env)?.into_iter().filter(|test| !test.will_fail && has_passed(test)).collect();
        for test in tests {
            let command =
                for_test(env.plain_command(&[sanitizer::command(&program, tool), test.argv.clone()].concat()), &test);
            let timeout = ctest::total_timeout(command.timeout * SANITIZER_SLOWDOWN, attempt.tests.len());
            let output = env.run_step(Command { timeout, ..command }, &mut attempt.steps).await?;
            attempt.sanitizer = attempt.sanitizer.take().or(sanitizer::report(tool, &output));
        }
        env.close().await;
        if attempt.sanitizer.is_some() {
            break;
        }
    }
    Ok(())
}
