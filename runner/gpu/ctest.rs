//! Running a CMake project's tests with one call of ctest. Each test has a CUDA report of its own.

use super::attempt::first_error;
use super::environment::RunEnv;
use super::loading;
use crate::artifact::Action;
use crate::artifact::ctest::{ListedTest, list_command, read_list};
use crate::record::{Attempt, ProcessEnd, TestEnd, TestRun};
use crate::toolkit::Command;
use crate::{binary, files};
use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

const MAX_TOTAL_TIME: Duration = Duration::from_secs(30 * 24 * 3600);
/// ctest's exit status when tests failed.
const TESTS_FAILED: ProcessEnd = ProcessEnd::Exit(8);
/// At most this many failed tests are checked for a load problem.
const MAX_LOAD_CHECKS: usize = 20;

/// One test's entry in Test.xml.
struct CTestResult {
    name: String,
    end: TestEnd,
    seconds: f64,
    first_error: Option<String>,
}

pub(super) fn total_timeout(each: Duration, tests: usize) -> Duration {
    each.saturating_mul(tests as u32 + 1).min(MAX_TOTAL_TIME)
}

pub(super) fn argv(env: &RunEnv, ctest: &Path) -> Vec<String> {
    [vec![env.path_for_programs(ctest)], env.spec().run.args.clone()].concat()
}

fn set_property<'a>(env: &RunEnv, property: &str, values: impl Iterator<Item = (&'a str, String)>) -> Result<()> {
    crate::artifact::ctest::set_property(&env.dir.path.join(&env.spec().working_folder), property, values)
}

pub(super) fn disable<'a>(env: &RunEnv, tests: impl Iterator<Item = &'a TestRun>) -> Result<()> {
    if !matches!(env.spec().action, Action::CTest { .. }) {
        return Ok(());
    }
    set_property(env, "DISABLED", tests.filter_map(|test| Some((test.name.as_deref()?, "TRUE".to_owned()))))
}

async fn list(env: &RunEnv<'_>, ctest: &Path) -> Result<Vec<ListedTest>> {
    let file = Path::new(".matrix/tests.json");
    let argv = list_command(
        Path::new(&env.path_for_programs(ctest)),
        &env.spec().run.args,
        Path::new(&env.path_for_programs(file)),
    );
    let (output, file) = (env.dir.run(env.plain_command(&argv)).await?, env.dir.path.join(file));
    files::blocking(move || read_list(&file, &output)).await
}

pub(super) async fn run(env: &RunEnv<'_>, ctest: &Path, is_partial: bool, attempt: &mut Attempt) -> Result<()> {
    let listed = list(env, ctest).await?;
    if listed.is_empty() {
        return Ok(());
    }
    // Tests with the same name in different directories share a report. Report 0 is for processes that are not tests.
    let by_name: HashMap<&str, (usize, &ListedTest)> =
        listed.iter().zip(1..).map(|(test, number)| (test.name.as_str(), (number, test))).collect();
    let duplicate_names = listed.iter().map(|test| &test.name).duplicates().collect::<std::collections::HashSet<_>>();
    let environment = |(name, (number, test)): (&&'_ str, &(usize, &ListedTest))| {
        // Tests that share a name may set different variables, and the property would apply to all of them.
        let own = if duplicate_names.contains(&test.name) { Vec::new() } else { test.environment().collect() };
        let own = own.into_iter().map(|assignment| assignment.replace(';', "\\;"));
        (
            name.to_string(),
            own.chain(env.report_variables(*number).map(|(name, value)| format!("{name}={value}"))).join(";"),
        )
    };
    let settings = by_name.iter().map(environment).collect_vec();
    set_property(env, "ENVIRONMENT", settings.iter().map(|(name, value)| (name.as_str(), value.clone())))?;

    let folder = env.dir.path.join(&env.spec().working_folder);
    files::discard(&folder.join("Testing"));
    // ctest complains without this file.
    fs_err::OpenOptions::new().create(true).append(true).open(folder.join("DartConfiguration.tcl"))?;
    let limit = env.spec().run.timeout;
    let mut argv = argv(env, ctest);
    let options = ["-T", "Test", "--no-compress-output", "--verbose", "--timeout", &limit.as_secs_f64().to_string()];
    argv.splice(1..1, options.map(String::from));
    let command = Command { timeout: total_timeout(limit, listed.len()), ..env.monitored_command(&argv) };
    let output = env.run_step(command, &mut attempt.steps).await?;
    ensure!(output.end.code().is_some(), "ctest {}", output.end);
    let reported = files::blocking(move || read_results(&folder, is_partial))
        .await
        .with_context(|| output.stderr.trim().to_owned())?;
    let has_failures = reported.iter().any(|test| !matches!(test.end, TestEnd::Passed | TestEnd::Skipped));
    ensure!(
        output.succeeded() || has_failures || output.end == TESTS_FAILED,
        "ctest {}: {}",
        output.end,
        output.stderr.trim()
    );

    let executable = |test: &ListedTest| test.command.first().map(PathBuf::from);
    let executables =
        listed.iter().filter_map(executable).unique().map(|path| (env.on_host(&path), path)).collect_vec();
    let own_folder = env.dir.path.clone();
    let has_kernels =
        move |(file, _): &(PathBuf, PathBuf)| file.starts_with(&own_folder) && !binary::own_modules(file).is_empty();
    let with_kernels = files::blocking(move || {
        executables.into_iter().filter(has_kernels).map(|(_, path)| path).collect::<std::collections::HashSet<_>>()
    })
    .await;
    let mut load_checks = 0;
    for CTestResult { name, end, seconds, first_error } in reported {
        let (number, listed) = by_name
            .get(name.as_str())
            .copied()
            .with_context(|| format!("ctest ran `{name}`, which it did not list"))?;
        let mut test = TestRun {
            name: Some(name),
            end,
            seconds,
            has_kernels: executable(listed).is_some_and(|path| with_kernels.contains(&path)),
            will_fail: listed.will_fail(),
            cuda: env.read_activity(number),
            first_error: first_error.map(|line| env.context.job.log.with_aliases(&line)),
            load_problem: None,
        };
        if test.end != TestEnd::Passed
            && load_checks < MAX_LOAD_CHECKS
            && let Some(path) = executable(listed)
        {
            load_checks += 1;
            test.load_problem = loading::find_problem(env, &test, &path).await?;
        }
        attempt.tests.push(test);
    }
    Ok(())
}

fn read_results(folder: &Path, is_partial: bool) -> Result<Vec<CTestResult>> {
    let file = files::matching(folder, "Testing/*/Test.xml")?.pop().context("ctest wrote no results")?;
    let text = files::read_lossy(&file);
    let document = roxmltree::Document::parse(&text).context("ctest's results are not valid XML")?;
    let tests = document.descendants().filter(|node| node.has_tag_name("Test") && node.has_attribute("Status"));
    Ok(tests.map(|test| read_test(test, is_partial)).collect())
}

fn read_test(test: roxmltree::Node, is_partial: bool) -> CTestResult {
    let text_in = |node: roxmltree::Node, tag: &str| {
        node.children().find(|child| child.has_tag_name(tag))?.text().map(String::from)
    };
    let measurement =
        |name: &str| text_in(test.descendants().find(|node| node.attribute("name") == Some(name))?, "Value");
    let output = || text_in(test.descendants().find(|node| node.has_tag_name("Measurement"))?, "Value");
    let completion = measurement("Completion Status").unwrap_or_default();
    let status = measurement("Exit Value").and_then(|value| value.parse().ok());
    let end = match (test.attribute("Status"), measurement("Exit Code").as_deref()) {
        (Some("passed"), _) => TestEnd::Passed,
        (Some("notrun"), _) if completion.starts_with("SKIP_") => TestEnd::Skipped,
        (Some("notrun"), _) if completion == "Disabled" => TestEnd::NotRun("it is disabled".into()),
        (Some("notrun"), _) if completion.starts_with("Fixture") => TestEnd::NotRun("its fixture failed".into()),
        (Some("notrun"), _) if is_partial => TestEnd::NotRun("its target was not built".into()),
        (Some("notrun"), _) => TestEnd::NotStarted(format!("ctest could not start it: {completion}")),
        (_, Some("Timeout")) => TestEnd::Failed(ProcessEnd::TimedOut),
        (_, Some("SEGFAULT")) => TestEnd::Failed(ProcessEnd::Signal(libc::SIGSEGV)),
        (_, Some("ILLEGAL")) => TestEnd::Failed(ProcessEnd::Signal(libc::SIGILL)),
        (_, Some("NUMERICAL")) => TestEnd::Failed(ProcessEnd::Signal(libc::SIGFPE)),
        (_, Some("INTERRUPT")) => TestEnd::Failed(ProcessEnd::Signal(libc::SIGINT)),
        (_, Some("Subprocess aborted" | "Child aborted")) => TestEnd::Failed(ProcessEnd::Signal(libc::SIGABRT)),
        (_, Some("Subprocess killed" | "Child killed")) => TestEnd::Failed(ProcessEnd::Signal(libc::SIGKILL)),
        (_, Some("Subprocess terminated" | "Child terminated")) => TestEnd::Failed(ProcessEnd::Signal(libc::SIGTERM)),
        (_, Some("Failed")) => TestEnd::Failed(ProcessEnd::Exit(status.unwrap_or(1))),
        _ => TestEnd::Failed(ProcessEnd::Signal(0)),
    };
    // A test can fail with status 0, by a regular expression or by `WILL_FAIL`.
    let first_error = match &end {
        TestEnd::Failed(ProcessEnd::Exit(0)) => {
            Some(measurement("Fail Reason").unwrap_or("it was meant to fail, and succeeded".into()))
        }
        TestEnd::Failed(_) => output().and_then(|output| first_error(&output)),
        _ => None,
    };
    let seconds = measurement("Execution Time").and_then(|seconds| seconds.parse().ok()).unwrap_or(0.0);
    CTestResult {
        name: text_in(test, "Name").unwrap_or_default(),
        end,
        seconds: crate::record::round_to_milliseconds(seconds),
        first_error,
    }
}
