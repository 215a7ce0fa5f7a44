//! Whether a CMake project's whole configure and build commands may be observed and cached.
//!
//! A project's own command may compare file times or sizes, read the clock or start a server, and no cache entry can
//! record that. Observing the command could also break it: a signal interrupts an observed system call, and a shell
//! with background jobs does not retry the call.

use crate::files;
use regex::Regex;
use std::path::Path;
use std::sync::LazyLock;

static UNPREDICTABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r"(?i)\b(exec_program|try_run|ExternalProject_\w+|check_\w*source_runs)\s*\(",
        r"|\b(string|file)\s*\(\s*(TIMESTAMP|RANDOM|SIZE|ARCHIVE_\w+)|\bIS_NEWER_THAN\b|\bcmake_host_system_information\b",
        // A test that builds again would find a restored build tree out of date.
        r"|--build\b",
    ))
    .unwrap()
});
/// The arguments of a call that runs commands.
static CALL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i)\b(?:execute_process|add_custom_command|add_custom_target)\s*\(((?:"(?:[^"\\]|\\.)*"|[^)"])*)"#)
        .unwrap()
});
/// Matches the text after `COMMAND` if the command only copies files or queries git.
static PLAIN_COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r#"^\s+"?(\$\{CMAKE_COMMAND\}"?\s+-E\s+(copy|copy_if_different|copy_directory|make_directory|create_symlink|echo)"#,
        r#"|(git|\$\{GIT_EXECUTABLE\})"?\s+(describe|rev-parse))\s[^;&|]*$"#
    ))
    .unwrap()
});

fn is_predictable_text(text: &str) -> bool {
    static KEYWORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\bCOMMAND\b").unwrap());
    let has_plain_commands = |call: regex::Captures| {
        KEYWORD.is_match(&call[1]) && KEYWORD.split(&call[1]).skip(1).all(|command| PLAIN_COMMAND.is_match(command))
    };
    !UNPREDICTABLE.is_match(text) && CALL.captures_iter(text).all(has_plain_commands)
}

/// Whether a file runs nothing that prevents caching. This is true of every file that is not a CMake script.
pub fn is_predictable(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let is_script = name.starts_with("CMakeLists.txt") || name.contains(".cmake");
    !is_script || is_predictable_text(&files::read_lossy(file))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_copies_and_questions_to_git_are_predictable() {
        for (text, wanted) in [
            ("add_test(NAME a COMMAND sh -c \"./a &\")", true),
            ("add_custom_command(TARGET a POST_BUILD COMMAND ${CMAKE_COMMAND} -E copy \"a (1)\" b)", true),
            ("execute_process(COMMAND git describe --tags OUTPUT_VARIABLE version)", true),
            ("execute_process(COMMAND git describe --tags COMMAND sh filter)", false),
            ("add_custom_command(OUTPUT b COMMAND ${CMAKE_COMMAND} -E copy a b && ./script)", false),
            ("ADD_CUSTOM_TARGET(all_of_it ALL ./script)", false),
            ("string( TIMESTAMP now)", false),
            ("add_test(NAME a COMMAND ${CMAKE_COMMAND} --build .)", false),
        ] {
            assert_eq!(is_predictable_text(text), wanted, "{text}");
        }
    }
}
