//! What a CMake project's scripts say about caching its whole configure and build commands.
//!
//! A command of the project's own may compare file times or sizes, read the clock or start a server, and no cache entry can
//! record that. Observing it could also break it: a signal interrupts an observed system call, and a shell with
//! background jobs does not try the call again. The commands that the build runs are checked later, once Ninja can list them.

use crate::cuda::Stage;
use crate::files;
use regex::Regex;
use std::path::PathBuf;
use std::sync::LazyLock;

/// With these options, `git describe` calls a file modified if its size has changed, without reading it.
pub const GIT_DIRTY_OPTIONS: [&str; 2] = ["--dirty", "--broken"];

/// `file(COPY)` and `file(INSTALL)` are among these, because they skip a file whose copy has the same time.
static UNCACHEABLE_CALL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r"(?i)\b(exec_program|try_run|check_\w*source_runs)\s*\(",
        r"|\b(string|file)\s*\(\s*(TIMESTAMP|RANDOM|SIZE|ARCHIVE_\w+|COPY\b|INSTALL)|\bIS_NEWER_THAN\b|\bcmake_host_system_information\b",
    ))
    .unwrap()
});
/// Captures the arguments of a call that runs commands while the project is configured.
static EXECUTE_PROCESS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?i)\bexecute_process\s*\(((?:"(?:[^"\\]|\\.)*"|[^)"])*)"#).unwrap());
/// What follows `COMMAND` where it only copies files or asks git.
static PLAIN_COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r#"^\s+"?(\$\{CMAKE_COMMAND\}"?\s+-E\s+(copy|copy_if_different|copy_directory|make_directory|create_symlink|echo)"#,
        r#"|(git|\$\{GIT_EXECUTABLE\})"?\s+(describe|rev-parse))\s[^;&|]*$"#
    ))
    .unwrap()
});

fn has_cacheable_configure(script: &str) -> bool {
    static KEYWORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\bCOMMAND\b").unwrap());
    let has_plain_commands = |call: regex::Captures| {
        let checks_files = GIT_DIRTY_OPTIONS.iter().any(|option| call[1].contains(option));
        !checks_files
            && KEYWORD.is_match(&call[1])
            && KEYWORD.split(&call[1]).skip(1).all(|command| PLAIN_COMMAND.is_match(command))
    };
    !UNCACHEABLE_CALL.is_match(script) && EXECUTE_PROCESS.captures_iter(script).all(has_plain_commands)
}

/// Returns the stages that none of the CMake scripts among these files rules out.
pub fn cacheable_stages(project_files: impl Iterator<Item = PathBuf>) -> Vec<Stage> {
    let mut stages = vec![Stage::Configure, Stage::Compile];
    for file in project_files {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        if !name.starts_with("CMakeLists.txt") && !name.contains(".cmake") {
            continue;
        }
        let script = files::read_lossy(&file);
        // A test that builds again would find a restored build tree out of date.
        if script.contains("--build") {
            return Vec::new();
        }
        if !has_cacheable_configure(&script) {
            stages = vec![Stage::Compile];
        }
    }
    stages
}

#[cfg(test)]
mod tests {
    use super::*;
    use Stage::{Compile, Configure};

    #[test]
    fn configuring_is_cacheable_only_if_it_runs_copies_and_questions_to_git() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("CMakeLists.txt");
        for (text, wanted) in [
            ("add_test(NAME a COMMAND sh -c \"./a &\")", &[Configure, Compile][..]),
            ("add_custom_target(format ./script)", &[Configure, Compile]),
            ("execute_process(COMMAND ${CMAKE_COMMAND} -E copy \"a (1)\" b)", &[Configure, Compile]),
            ("execute_process(COMMAND git describe --tags OUTPUT_VARIABLE version)", &[Configure, Compile]),
            ("EXECUTE_PROCESS(COMMAND git describe --tags COMMAND sh filter)", &[Compile]),
            ("execute_process(${arguments})", &[Compile]),
            ("execute_process(COMMAND git describe --always --dirty)", &[Compile]),
            ("file(COPY site/config.h DESTINATION include)", &[Compile]),
            ("file(COPY_FILE a b)", &[Configure, Compile]),
            ("string( TIMESTAMP now)", &[Compile]),
            ("add_test(NAME a COMMAND ${CMAKE_COMMAND} --build .)", &[]),
        ] {
            fs_err::write(&file, text).unwrap();
            assert_eq!(cacheable_stages([file.clone()].into_iter()), wanted, "{text}");
        }
    }
}
