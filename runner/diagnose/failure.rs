//! Typed facts from the output of one compiler or linker call.

use super::log::Log;
use super::pattern::pattern;
use crate::cuda::Stage;
use crate::record::{Missing, SourceMessage, reports_a_kill};
use itertools::Itertools;

const MAX_ERRORS_PER_CALL: usize = 100;

pub fn errors(output: &str) -> Vec<SourceMessage> {
    let log = Log::new(output);
    log.build_errors().map(|error| log.source_message(error.line)).unique().take(MAX_ERRORS_PER_CALL).collect()
}

/// The name that the first error says is not declared.
pub fn missing_name(output: &str) -> Option<String> {
    let log = Log::new(output);
    let line = log.most_informative_error(log.build_errors().next()?.line);
    if missing_symbol(log.line(line)).is_some() {
        return None;
    }
    let groups = super::catalogue::missing_name_pattern().groups(log.line(line))?;
    let group = |wanted: &str| groups.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.as_str());
    Some(super::facts::plain_name(group("scope"), group("name").or_else(|| log.pointed_at(line))?))
}

/// The symbol that a linker's error says is not defined.
pub fn missing_symbol(error: &str) -> Option<&str> {
    pattern!(r"undefined reference to [`']([^']+)'|undefined symbol: (.+)").all(error).next()
}

/// The line in which a tool says that it was killed, or that the machine ran out of something.
pub fn machine_fault(output: &str) -> Option<String> {
    let shortage = pattern!(
        r"No space left on device|Disk quota exceeded|Cannot allocate memory|out of memory allocating|memory exhausted",
        r"|LLVM ERROR: out of memory|Memory allocation failure|atastrophic error: out of memory|Too many open files",
        r"|Input/output error|Resource temporarily unavailable|error while writing|File size limit exceeded",
    );
    // These lines quote the user's own text, which may contain the same words.
    let is_quote = |line: &str| {
        line.starts_with([' ', '\t'])
            || pattern!(r"#error|#warning|#pragma|static.assert|\(\d+\): (?:error|warning)").is_match(line)
    };
    let mut lines = output.lines().filter(|line| !is_quote(line));
    lines.find(|line| shortage.is_match(line) || reports_a_kill(line)).map(String::from)
}

/// The stage at which a command that both compiles and links stopped, if its output shows it.
pub fn failed_stage(output: &str) -> Option<Stage> {
    let markers = [
        (pattern!(r"^nvlink (?:error|fatal)"), Stage::DeviceLink),
        (pattern!(r"ld returned \d+ exit status|linker command failed"), Stage::Link),
        (
            pattern!(r"Configuring incomplete, errors occurred|^configure: error|^meson\.build:\d+:\d+: ERROR"),
            Stage::Configure,
        ),
    ];
    markers.into_iter().find(|(marker, _)| marker.is_match(output)).map(|(_, stage)| stage)
}

/// Whether nvcc was given `-arch=native` without a GPU, and so used its default architecture.
pub fn lacks_native_gpu(output: &str) -> bool {
    output.contains("Cannot find valid GPU for '-arch=native'")
}

/// Whether nvcc's output for an empty source file says that it does not support the architecture or the host compiler.
pub fn is_refusal(output: &str) -> bool {
    let refusal = pattern!(
        r"nvcc fatal\s*: (?:Unsupported gpu architecture|Unknown arch name|Value) '(?:sm|compute|lto)_",
        r"|unsupported (?:GNU|clang) version",
    );
    refusal.is_match(output)
}

/// The line in which CMake, git, Meson or Cargo says that a download failed.
pub fn failed_download(output: &str) -> Option<&str> {
    let failure = pattern!(
        r"Failed to clone repository|error: downloading '[^']+' failed|file DOWNLOAD (?:cannot compute hash on failed|HASH mismatch)",
        r"|^fatal: unable to access|ERROR: could not get \S+ is the internet available|^error: failed to (?:download|get `)",
    );
    output.lines().find(|line| failure.is_match(line)).map(str::trim)
}

/// The message with which a project's CMakeLists.txt or Makefile asks its user for a setting.
pub fn unset_option(output: &str) -> Option<String> {
    let message = pattern!(r"^CMake Error at \S+ \(message\):\n((?:  .*\n)+)|^\S+:\d+: \*\*\* (.*)\.  Stop\.$");
    let request = pattern!(
        r"(?i)\b(?:unspecified|must be (?:set|specified|defined)|(?:is|was) not (?:set|specified|defined))\b",
        r"|(?i)\b(?:please|must|need to) (?:set|specify|define)\b",
    );
    let refusal = pattern!(r"(?i)support|version|too (?:old|new)|at least|CUDA \d");
    message
        .all(output)
        .map(crate::text::one_line)
        .find(|message| request.is_match(message) && !refusal.is_match(message))
}

/// The headers, libraries, packages and programs that a build tool could not find.
pub fn not_found(output: &str) -> Vec<Missing> {
    let header = pattern!(r"fatal error: '?([\w/.+-]+)(?:: No such file|' file not found)");
    let library = pattern!(r"cannot find -l([\w+.-]+?)(?::|$)|\n\s+CUDA::(\w+)\s+but the target was not found");
    let package = pattern!(
        r#"CMake Error[^\n]*\n\s+Could NOT find (\w+)|Could not find a package configuration file provided by\s+"([\w-]+)""#,
        r#"|ERROR: Dependency "([\w.+-]+)" not found|Package '([\w.+-]+)',? (?:required by '\S+', )?not found"#,
        r"|The following required packages were not found:\s+- ([\w.+-]+)",
        r#"|so\s+package\s+"([\w-]+)"\s+is\s+considered\s+to\s+be\s+NOT|Could not find a configuration file for package\s+"([\w-]+)""#,
    );
    let program = pattern!(
        r"^(?:/bin/sh|sh|/bin/bash|bash): (?:line )?\d+: ([\w/.+-]+/nvcc|[\w.+-]+): (?:command )?not found$",
        r"|^make(?:\[\d+\])?: ([\w/.+-]+/nvcc|[\w.+-]+): (?:No such file or directory|Command not found)$",
        r"|ERROR: Program '([\w.+-]+)' not found",
    );
    let kinds = [
        (header, Missing::Header as fn(String) -> Missing),
        (library, Missing::Library),
        (package, Missing::Package),
        (program, Missing::Program),
        (pattern!(r"^ModuleNotFoundError: No module named '(\w+)'"), Missing::PythonModule),
    ];
    // CMake warns of an optional package in the same words.
    let output = &pattern!(r"^CMake Warning.*\n(?:(?: .*)?\n)*").replace_all(output, "");
    let found =
        kinds.into_iter().flat_map(|(pattern, kind)| pattern.all(output).map(move |name| kind(name.to_owned())));
    found.unique().collect()
}
