//! Decides whether a CMake project's build may be observed and cached as a whole.
//!
//! Ninja lists the commands that it would run. Each must be a tool whose result depends only on its arguments and on
//! the files that it reads. `plan/cmake_scripts.rs` gives the reasons, and checks the configure command.

use crate::files::cell_layout;
use crate::plan::GIT_DIRTY_OPTIONS;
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
static CMAKE_OWN_SCRIPT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"/CMakeFiles/[^/]+\.dir/.*_generated_[^/]+\.cmake$|/share/cmake[^/]*/Modules/GoogleTest[\w/]*\.cmake$")
        .unwrap()
});

/// `root` is the cell's directory.
fn is_cacheable_program(words: &[String], root: &Path) -> bool {
    let Some((program, args)) = words.split_first() else { return true };
    let path = Path::new(program);
    // A program of the project's own may have any name.
    let is_in_project = path.starts_with(root) && !path.starts_with(root.join(cell_layout::CUDA_BIN));
    if is_in_project || (path.is_relative() && program.contains('/')) {
        return false;
    }
    match (program.rsplit('/').next().unwrap_or_default(), args) {
        ("ccache", _) => is_cacheable_program(args, root),
        ("cmake", [option, tool, ..]) if option == "-E" => CACHEABLE_CMAKE_TOOL.is_match(tool),
        ("cmake", [.., option, script]) if option == "-P" => CMAKE_OWN_SCRIPT.is_match(script),
        ("git", [subcommand, options @ ..]) => {
            let checks_files =
                options.iter().any(|word| GIT_DIRTY_OPTIONS.iter().any(|option| word.starts_with(option)));
            (subcommand == "describe" || subcommand == "rev-parse") && !checks_files
        }
        (".", [script]) => Path::new(script) == root.join(super::custom_command::LAUNCHER),
        (name, _) => CACHEABLE_PROGRAM.is_match(name),
    }
}

/// Whether a shell command consists only of cacheable programs, joined by `&&`.
fn is_cacheable_command(line: &str, root: &Path) -> bool {
    let has_other_operators = line.replace("&&", "").contains(['$', '`', ';', '|', '&']);
    let is_cacheable = |part: &str| shlex::split(part).is_some_and(|words| is_cacheable_program(&words, root));
    !has_other_operators && line.split("&&").all(is_cacheable)
}

/// `argv` is a `cmake --build` command that ends with options for Ninja. The error says why it cannot be cached.
pub fn ensure_cacheable(argv: &[String], root: &Path) -> Result<()> {
    let output = Command::new(&argv[0]).args(&argv[1..]).args(["-t", "commands"]).output();
    let output = output.context("its commands cannot be listed")?;
    ensure!(output.status.success(), "its commands cannot be listed");
    if let Some(line) = String::from_utf8_lossy(&output.stdout).lines().find(|line| !is_cacheable_command(line, root)) {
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
            ("cd /b && /t/cmake -D verbose:BOOL= -P /b/CMakeFiles/a.dir//./a_generated_a.cu.o.Release.cmake", true),
            ("cd /b && /t/cmake -P /source/version.cmake", false),
            ("/t/cmake -E copy_if_newer a b", false),
            ("/t/cmake -E env A=1 ./script", false),
            ("cd /b && ./cc", false),
            ("cc a.c && python3 generate.py", false),
            ("cc a.c & cc b.c", false),
            ("cc -DNOW=$(date +%s) a.c", false),
            ("cat a | sh", false),
            ("git log", false),
            ("git describe --tags", true),
            ("git describe --dirty=+", false),
            ("/t/cmake -P /cell/source/update_generated_version.cmake", false),
            ("/cell/build/bin2c a", false),
            ("echo $$", false),
        ] {
            assert_eq!(is_cacheable_command(line, Path::new("/cell")), wanted, "{line}");
        }
    }
}
