//! Running a Python package's tests with pytest, which reports each of them in JUnit XML.

use super::attempt::run_command;
use super::environment::RunEnv;
use crate::artifact::TestCommand;
use crate::files;
use crate::record::{Attempt, CudaActivity, ProcessEnd, TestEnd, TestRun};
use anyhow::Result;

/// pytest's report, inside the cell's directory.
const REPORT: &str = ".matrix/pytest.xml";
const SOME_TESTS_FAILED: ProcessEnd = ProcessEnd::Exit(1);
const NO_TESTS_COLLECTED: ProcessEnd = ProcessEnd::Exit(5);

pub(super) fn command(env: &RunEnv, args: &[String]) -> TestCommand {
    let start = ["python3", "-m", "pytest", "-p", "no:cacheprovider", "--junitxml", &env.path_for_programs(REPORT)]
        .map(String::from);
    TestCommand { argv: [&start, args, &env.spec().run.args].concat(), ..TestCommand::default() }
}

/// The message says only "collection failure" for a module that could not be imported. The traceback names the cause.
fn cause_of<'a>(problem: roxmltree::Node<'a, '_>) -> Option<&'a str> {
    let message = problem.attribute("message")?.lines().next()?;
    let exception = problem.text().and_then(|text| text.lines().rev().find_map(|line| line.strip_prefix("E   ")));
    Some(if message == "collection failure" { exception.unwrap_or(message) } else { message })
}

fn read_test(env: &RunEnv, node: roxmltree::Node, process: &TestRun) -> TestRun {
    let problem = node.children().find(|child| child.has_tag_name("failure") || child.has_tag_name("error"));
    let is_skipped = node.children().any(|child| child.has_tag_name("skipped"));
    let (end, cuda) = match problem {
        // The CUDA calls are known for the whole process only. They may explain a failure.
        Some(_) => (TestEnd::Failed(SOME_TESTS_FAILED), CudaActivity { launches: 0, ..process.cuda.clone() }),
        None if is_skipped => (TestEnd::Skipped, CudaActivity::default()),
        None => (TestEnd::Passed, CudaActivity::default()),
    };
    let parts = ["classname", "name"].into_iter().filter_map(|key| node.attribute(key)).filter(|part| !part.is_empty());
    TestRun {
        name: Some(parts.collect::<Vec<_>>().join("::")),
        end,
        seconds: node.attribute("time").and_then(|seconds| seconds.parse().ok()).unwrap_or(0.0),
        has_kernels: false,
        will_fail: false,
        cuda,
        first_error: problem.and_then(cause_of).map(|line| env.context.job.log.with_aliases(line)),
        load_problem: None,
    }
}

/// Records each test, and then the process as a test without a name.
pub(super) async fn run(env: &RunEnv<'_>, args: &[String], attempt: &mut Attempt) -> Result<()> {
    let mut process = run_command(env, &command(env, args), 0, attempt).await?;
    // A crash leaves no report.
    let text = files::read_lossy(&env.dir.path.join(REPORT));
    if let Ok(report) = roxmltree::Document::parse(&text) {
        let tests = report.descendants().filter(|node| node.has_tag_name("testcase"));
        attempt.tests.extend(tests.map(|node| read_test(env, node, &process)));
    }
    let has_failure = attempt.tests.iter().any(|test| matches!(test.end, TestEnd::Failed(_)));
    let has_pass = attempt.tests.iter().any(|test| test.end == TestEnd::Passed);
    process.end = match process.end {
        TestEnd::Failed(SOME_TESTS_FAILED) if has_failure => TestEnd::Passed,
        TestEnd::Failed(NO_TESTS_COLLECTED) => TestEnd::NotRun("pytest found no tests".into()),
        TestEnd::Passed if !has_pass => TestEnd::Skipped,
        end => end,
    };
    attempt.tests.push(process);
    Ok(())
}
