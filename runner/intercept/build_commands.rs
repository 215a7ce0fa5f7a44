//! Decides whether a CMake project's build may be observed and cached as a whole.
//!
//! Ninja lists the commands that it would run. Each must be a tool whose result depends only on its arguments and on
//! the files that it reads. `plan/cmake_scripts.rs` gives the reasons, and checks the configure command.

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

/// Matches compilers and binary tools, which may have a target prefix and a version suffix, and simple file commands.
static CACHEABLE_PROGRAM: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r"^((\w+-)*(nvcc|cc|c\+\+|gcc|g\+\+|clang|clang\+\+|ar|ranlib|strip|objcopy|bin2c|fatbinary|nvlink|ptxas)(-\d+)?",
        r"|:|cd|echo|cat|mkdir|mv|rm)$"
    ))
    .unwrap()
});
/// Matches the word after `cmake -E`.
static CACHEABLE_CMAKE_TOOL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r"^(copy(_directory)?(_if_different)?|make_directory|create_symlink|echo(_append)?|cat|rm|remove(_directory)?",
        r"|rename|touch|true|cmake_(symlink_\w+|transform_depfile|ninja_\w+))$"
    ))
    .unwrap()
});
/// The scripts with which FindCUDA compiles a file, and with which the GoogleTest module lists a program's tests.
static CMAKE_OWN_SCRIPT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"/[^/]+_generated_[^/]+\.cmake$|/Modules/GoogleTest[\w/]*\.cmake$").unwrap());

fn is_cacheable_program(words: &[String]) -> bool {
    let Some((program, args)) = words.split_first() else { return true };
    let name = Path::new(program).file_name().unwrap_or_default().to_string_lossy();
    match (&*name, args) {
        ("ccache", _) => is_cacheable_program(args),
        ("cmake", [option, tool, ..]) if option == "-E" => CACHEABLE_CMAKE_TOOL.is_match(tool),
        ("cmake", [.., option, script]) if option == "-P" => CMAKE_OWN_SCRIPT.is_match(script),
        ("git", [subcommand, ..]) => subcommand == "describe" || subcommand == "rev-parse",
        (".", [script]) => script.ends_with(super::custom_command::LAUNCHER),
        _ => {
            let is_relative_path = program.contains('/') && !program.starts_with('/');
            !is_relative_path && CACHEABLE_PROGRAM.is_match(&name)
        }
    }
}

/// Whether a shell command consists only of cacheable programs, joined by `&&`.
fn is_cacheable_command(line: &str) -> bool {
    let has_other_operators = line.contains("$(") || line.replace("&&", "").contains(['`', ';', '|', '&']);
    let is_cacheable = |part: &str| shlex::split(part).is_some_and(|words| is_cacheable_program(&words));
    !has_other_operators && line.split("&&").all(is_cacheable)
}

/// `argv` is a `cmake --build` command that ends with options for Ninja. The error says why it cannot be cached.
pub fn ensure_cacheable(argv: &[String]) -> Result<()> {
    let output = Command::new(&argv[0]).args(&argv[1..]).args(["-t", "commands"]).output();
    let output = output.context("its commands cannot be listed")?;
    ensure!(output.status.success(), "its commands cannot be listed");
    if let Some(line) = String::from_utf8_lossy(&output.stdout).lines().find(|line| !is_cacheable_command(line)) {
        bail!("it runs `{line}`");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_compilers_and_simple_file_commands_are_cacheable() {
        for (line, wanted) in [
            (": && /t/bin/cmake -E rm -f liba.a && /t/bin/x86_64-conda-linux-gnu-ar qc liba.a a.o && :", true),
            ("ccache /cell/cuda/bin/nvcc -DNAME=\\\"a\\\" -c 'a b.cu'", true),
            ("cd /b && . '/cell/.matrix/take-slot' && /t/cmake -E copy_if_different a b", true),
            ("cd /b && /t/cmake -D verbose:BOOL= -P /b/a.dir/a_generated_a.cu.o.Release.cmake", true),
            ("cd /b && /t/cmake -P /source/version.cmake", false),
            ("/t/cmake -E copy_if_newer a b", false),
            ("/t/cmake -E env A=1 ./script", false),
            ("cd /b && ./cc", false),
            ("cc a.c && python3 generate.py", false),
            ("cc a.c & cc b.c", false),
            ("cc -DNOW=$(date +%s) a.c", false),
            ("cat a | sh", false),
            ("git log", false),
        ] {
            assert_eq!(is_cacheable_command(line), wanted, "{line}");
        }
    }
}
