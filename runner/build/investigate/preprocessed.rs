//! Which files are the project's, and what the preprocessor had read when it reached an error.

use crate::build::Job;
use crate::files;
use regex::Regex;
use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

/// How the preprocessor names the source of `-D`.
pub const COMMAND_LINE: &str = "<command-line>";

/// Who provides a source file or header.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    /// The project, or one of its dependencies.
    Project,
    Toolkit,
    /// The host compiler's own headers, and the C library's.
    HostLibrary,
}

impl Origin {
    /// `root` is the cell's directory.
    pub fn of(file: &Path, job: &Job, root: &Path) -> Self {
        let file = files::normalize(file);
        let text = files::path_string(&file);
        let is_host_library =
            ["/include/c++/", "/lib/gcc/", "/sysroot/", "/lib/clang/"].iter().any(|part| text.contains(part));
        let headers = job.toolkit.probe().ok().map(|probe| files::normalize(&probe.include_folder));
        let mut toolkits = [root.join("cuda"), "/usr/local/cuda".into()]
            .into_iter()
            .chain(headers)
            .chain(job.toolkit.install_folder());
        if is_host_library || text.ends_with("<built-in>") {
            Self::HostLibrary
        } else if toolkits.any(|folder| file.starts_with(folder)) {
            Self::Toolkit
        } else if file.starts_with("/usr/include") {
            Self::HostLibrary
        } else {
            Self::Project
        }
    }
}

/// A line of a source file.
#[derive(Clone, Debug, PartialEq)]
pub struct Location {
    pub file: String,
    pub line: u32,
    pub origin: Origin,
}

pub struct Macro {
    pub location: Location,
    pub takes_arguments: bool,
}

/// The preprocessor's state at the line of an error.
#[derive(Default)]
pub struct Preprocessed {
    pub macros: HashMap<String, Macro>,
    /// The namespaces that the project has opened, each with the location where it first did so.
    pub namespaces: HashMap<String, Location>,
    /// The project's files that were read.
    pub own_files: Vec<String>,
    /// The `#include`s that lead to the error, outermost first. The last is the error's own file.
    pub stack: Vec<Location>,
}

impl Preprocessed {
    /// `text` is the output of `-E -dD`, which is read up to the error's file and line.
    pub fn read(text: &str, error: Option<(&str, u32)>, origin_of: &dyn Fn(&str) -> Origin) -> Self {
        static MARKER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"^# (\d+) "(.*)"(?: ([12]))?"#).unwrap());
        static DIRECTIVE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^#(define|undef) (\w+)(\()?").unwrap());
        static NAMESPACE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(using\s+)?\bnamespace\s+(?:\w+::)*(\w+)").unwrap());
        let error = error.map(|(file, line)| (files::normalize(Path::new(file)), line));
        let (mut state, mut is_in_error_file) = (Self::default(), false);
        for line in text.lines() {
            if let Some(marker) = MARKER.captures(line) {
                // Flag 1 enters an included file, and flag 2 returns to the file that included it.
                match marker.get(3).map(|flag| flag.as_str()) {
                    Some("1") => {}
                    Some(_) => state.stack.truncate(state.stack.len().saturating_sub(2)),
                    None => drop(state.stack.pop()),
                }
                let location = Location {
                    file: marker[2].to_owned(),
                    line: marker[1].parse().unwrap_or(0),
                    origin: origin_of(&marker[2]),
                };
                // The preprocessor and the error may give a project's path relative to different folders.
                let path = files::normalize(Path::new(&location.file));
                is_in_error_file =
                    error.as_ref().is_some_and(|(file, _)| path.ends_with(file) || file.ends_with(&path));
                if location.origin == Origin::Project
                    && !location.file.starts_with('<')
                    && !state.own_files.contains(&location.file)
                {
                    state.own_files.push(location.file.clone());
                }
                state.stack.push(location);
                continue;
            }
            let Some(location) = state.stack.last_mut() else { continue };
            if is_in_error_file
                && !line.trim().is_empty()
                && error.as_ref().is_some_and(|(_, line)| location.line >= *line)
            {
                break;
            }
            match DIRECTIVE.captures(line) {
                Some(found) if &found[1] == "undef" => drop(state.macros.remove(&found[2])),
                Some(found) => {
                    let takes_arguments = found.get(3).is_some();
                    state.macros.insert(found[2].to_owned(), Macro { location: location.clone(), takes_arguments });
                }
                None if location.origin == Origin::Project => {
                    for found in NAMESPACE.captures_iter(line).filter(|found| found.get(1).is_none()) {
                        state.namespaces.entry(found[2].to_owned()).or_insert(location.clone());
                    }
                }
                None => {}
            }
            location.line += 1;
        }
        state
    }
}
