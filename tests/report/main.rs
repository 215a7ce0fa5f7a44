//! The reports, on made-up results. Needs `xmllint` and `chromium`; see docs/reports.md.

#[path = "../browser/chromium.rs"]
mod chromium;
mod diff;
mod folder;
mod junit;
mod merge;
mod page;
mod sample;
mod text;

/// Whether the program is installed. A test without it says that it was skipped, and fails in CI.
fn is_installed(program: &str) -> bool {
    use std::io::Write;
    let found = std::process::Command::new(program).arg("--version").output().is_ok();
    if !found {
        assert!(
            std::env::var("CI").as_deref() != Ok("true"),
            "{program} is not installed, and CI must not skip its tests"
        );
        // The test harness captures `eprintln!`, but not a direct write.
        let test = std::thread::current();
        writeln!(std::io::stderr(), "SKIPPED {}: {program} is not installed", test.name().unwrap_or_default()).ok();
    }
    found
}
