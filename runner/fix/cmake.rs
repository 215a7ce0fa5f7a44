//! Changing CMake files.

use super::change::{BuildChange, STANDARD_FLAG, older_standards, without_dropped_architectures};
use super::source_file::{Edit, descendants, indentation, insert_lines_after, line_start, parse, remove_word};
use crate::cuda::Version;
use itertools::Itertools;
use regex::Regex;
use std::ops::Range;
use std::sync::LazyLock;

/// Sets `NVCC_VERSION`. It is used before CUDA is enabled, where CMake does not know the toolkit's version yet.
const NVCC_VERSION_SCRIPT: &str = r#"find_program(NVCC_PROGRAM NAMES ${CMAKE_CUDA_COMPILER} $ENV{CUDACXX} nvcc PATHS /usr/local/cuda/bin)
execute_process(COMMAND ${NVCC_PROGRAM} --version OUTPUT_VARIABLE NVCC_VERSION)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" NVCC_VERSION "${NVCC_VERSION}")
"#;
const TARGET_COMMANDS: [&str; 4] = ["add_executable", "add_library", "cuda_add_executable", "cuda_add_library"];
/// The commands whose arguments may name architectures.
const SETTING_COMMANDS: [&str; 7] =
    ["set", "list", "string", "set_property", "set_target_properties", "target_compile_options", "add_compile_options"];

struct Command<'a> {
    name: String,
    text: &'a str,
    range: Range<usize>,
    arguments: Vec<Range<usize>>,
}

pub struct CMakeFile<'a> {
    text: &'a str,
    commands: Vec<Command<'a>>,
}

impl<'a> CMakeFile<'a> {
    pub fn parse(text: &'a str) -> Self {
        let tree = parse(tree_sitter_cmake::LANGUAGE, text);
        let describe = |node: tree_sitter::Node| {
            let arguments = descendants(node).into_iter().filter(|part| part.kind() == "argument");
            Some(Command {
                name: text[node.child(0)?.byte_range()].to_lowercase(),
                text: &text[node.byte_range()],
                range: node.byte_range(),
                arguments: arguments.map(|argument| argument.byte_range()).collect(),
            })
        };
        let commands = descendants(tree.root_node()).into_iter().filter(|node| node.kind() == "normal_command");
        Self { text, commands: commands.filter_map(describe).collect() }
    }

    fn words(&self, command: &Command) -> Vec<&'a str> {
        command.arguments.iter().map(|range| self.text[range.clone()].trim_matches('"')).collect()
    }

    /// The command after which CMake knows the toolkit.
    fn command_enabling_cuda(&self) -> Option<&Command<'a>> {
        let enables = |command: &&Command| {
            ["project", "enable_language"].contains(&&*command.name) && self.words(command).contains(&"CUDA")
        };
        self.commands.iter().find(enables)
    }

    /// Edits the settings that the file already has.
    pub fn edit_settings(&self, change: &BuildChange) -> Vec<Edit> {
        match change {
            BuildChange::Standard(year) => self.raise_standard(*year),
            BuildChange::DropArchitectures(newest) => self.drop_architectures(*newest),
            BuildChange::RemoveLibrary(name) => {
                let spellings =
                    [name.clone(), format!("-l{name}"), format!("CUDA::{name}"), format!("${{CUDA_{name}_LIBRARY}}")];
                let links = self.commands.iter().filter(|command| command.name.ends_with("link_libraries"));
                let arguments = links.flat_map(|command| command.arguments.clone());
                let unwanted = arguments.filter(|range| spellings.iter().any(|word| *word == self.text[range.clone()]));
                unwanted.map(|range| remove_word(self.text, range)).collect()
            }
            BuildChange::Flag(..) | BuildChange::Library(_) | BuildChange::Rdc => Vec::new(),
        }
    }

    fn raise_standard(&self, year: u32) -> Vec<Edit> {
        static SETTING: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(?:CUDA_STANDARD\s+"?|cuda_std_)(\d\d)\b"#).unwrap());
        let mut edits = Vec::new();
        for command in self.commands.iter().filter(|command| command.text.to_uppercase().contains("CUDA")) {
            let years =
                [&SETTING, &STANDARD_FLAG].into_iter().flat_map(|pattern| older_standards(pattern, command.text, year));
            let start = command.range.start;
            edits.extend(years.map(|range| Edit::replace(start + range.start..start + range.end, year.to_string())));
        }
        edits
    }

    /// Whether a variable holds architectures. It does if it is one of CMake's own settings for them, or if this file
    /// assigns its value to such a setting or puts the value after `sm_`.
    fn names_architectures(&self, name: &str) -> bool {
        static SETTING: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^(?:\w+_)?CUDA_ARCH(?:S|ITECTURES|_LIST|_BIN|_PTX)?$").unwrap());
        let usage = format!(r#"(?:sm_|compute_|CUDA_ARCHITECTURES\s+"?)\$\{{{}\}}"#, regex::escape(name));
        SETTING.is_match(name) || Regex::new(&usage).is_ok_and(|usage| usage.is_match(self.text))
    }

    fn drop_architectures(&self, newest: Version) -> Vec<Edit> {
        let mut edits = Vec::new();
        for command in self.commands.iter().filter(|command| SETTING_COMMANDS.contains(&&*command.name)) {
            // Bare numbers are architectures only after the name of a setting for architectures.
            let is_name = |range: &&Range<usize>| self.names_architectures(&self.text[(*range).clone()]);
            let list = command.arguments.iter().find(is_name).map(|name| {
                let is_keyword = |range: &&Range<usize>| self.text[(*range).clone()].starts_with(char::is_uppercase);
                let next = command.arguments.iter().filter(|range| range.start > name.start).find(is_keyword);
                name.end..next.map_or(command.range.end, |next| next.start)
            });
            let part = list.clone().unwrap_or(command.range.clone());
            let versions = without_dropped_architectures(&self.text[part.clone()], list.is_some(), newest);
            if versions.is_empty() {
                continue;
            }
            let knows_version =
                self.command_enabling_cuda().is_some_and(|enabling| enabling.range.end <= command.range.start);
            let variable = if knows_version { "CMAKE_CUDA_COMPILER_VERSION" } else { "NVCC_VERSION" };
            let indent = indentation(self.text, command.range.start);
            let (before, after) =
                (&self.text[command.range.start..part.start], &self.text[part.end..command.range.end]);
            let branches = versions.iter().map(|(version, text)| {
                format!("if({variable} VERSION_GREATER_EQUAL {version})\n{indent}  {before}{text}{after}\n{indent}else")
            });
            if !knows_version {
                let lines = NVCC_VERSION_SCRIPT.lines().map(|line| format!("{indent}{line}\n")).join("");
                edits.push(Edit::insert(line_start(self.text, command.range.start), lines));
            }
            let guarded = format!("{}()\n{indent}  {}\n{indent}endif()", branches.collect::<String>(), command.text);
            edits.push(Edit::replace(command.range.clone(), guarded));
        }
        edits
    }

    /// Adds a setting to a target, if this file defines it.
    pub fn add_to_target(&self, target: &str, change: &BuildChange) -> Option<Edit> {
        let project = self.commands.iter().find(|command| command.name == "project");
        let is_project_name = project.is_some_and(|project| self.words(project).first() == Some(&target));
        let names_target = |command: &Command| {
            let first = self.words(command).first().copied();
            first == Some(target) || (is_project_name && first == Some("${PROJECT_NAME}"))
        };
        let definition =
            self.commands.iter().find(|command| TARGET_COMMANDS.contains(&&*command.name) && names_target(command))?;
        let name = self.words(definition)[0];
        // CMake refuses a target that is linked both with and without a keyword.
        let has_plain_link = self.commands.iter().any(|command| {
            let has_keyword = self.words(command).iter().any(|word| ["PRIVATE", "PUBLIC", "INTERFACE"].contains(word));
            command.name == "target_link_libraries" && names_target(command) && !has_keyword
        });
        let lines = match change {
            BuildChange::Flag(flag, since) => {
                only_since(*since, format!("target_compile_options({name} PRIVATE {})", for_cuda(flag)))
            }
            BuildChange::Rdc => format!("set_target_properties({name} PROPERTIES CUDA_SEPARABLE_COMPILATION ON)"),
            BuildChange::Library(library) => {
                let keyword = if has_plain_link { "" } else { " PRIVATE" };
                self.link_commands(&format!("target_link_libraries({name}{keyword} "), library, definition)
            }
            _ => return None,
        };
        Some(insert_lines_after(self.text, &definition.range, &lines))
    }

    /// Adds a setting for all targets, if this file enables CUDA.
    pub fn add_to_project(&self, change: &BuildChange) -> Option<Edit> {
        let enabling = self.command_enabling_cuda()?;
        let lines = match change {
            BuildChange::Standard(year) => format!("set(CMAKE_CUDA_STANDARD {year})"),
            BuildChange::Flag(flag, since) => only_since(*since, format!("add_compile_options({})", for_cuda(flag))),
            BuildChange::Rdc => "set(CMAKE_CUDA_SEPARABLE_COMPILATION ON)".to_owned(),
            BuildChange::Library(library) => self.link_commands("link_libraries(", library, enabling),
            BuildChange::RemoveLibrary(_) | BuildChange::DropArchitectures(_) => return None,
        };
        Some(insert_lines_after(self.text, &enabling.range, &lines))
    }

    fn link_commands(&self, start: &str, library: &str, after: &Command) -> String {
        let target = match library {
            "cuda" => "cuda_driver",
            "nvidia-ml" => "nvml",
            _ if ["cu", "nv", "npp"].iter().any(|start| library.starts_with(start)) && library != "cudnn" => library,
            _ => return format!("{start}{library})"),
        };
        let finds_toolkit = |command: &Command| {
            command.name == "find_package"
                && self.words(command).contains(&"CUDAToolkit")
                && command.range.end <= after.range.end
        };
        let find = if self.commands.iter().any(finds_toolkit) { "" } else { "find_package(CUDAToolkit REQUIRED)\n" };
        format!("{find}{start}CUDA::{target})")
    }
}

fn for_cuda(flag: &str) -> String {
    format!("$<$<COMPILE_LANGUAGE:CUDA>:{flag}>")
}

fn only_since(version: Option<Version>, command: String) -> String {
    match version {
        Some(version) => {
            format!("if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL {version})\n  {command}\nendif()")
        }
        None => command,
    }
}
