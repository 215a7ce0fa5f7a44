//! Changing Makefiles.

use super::change::{BuildChange, STANDARD_FLAG, older_standards, without_dropped_architectures};
use super::source_file::{Edit, remove_word};
use crate::cuda::Version;
use itertools::Itertools;
use regex::Regex;
use std::ops::Range;
use std::sync::LazyLock;

/// Defines `NVCC_RELEASE` as nvcc's version in one number: 12.8 becomes 1208.
const NVCC_RELEASE_DEFINITION: &str =
    "NVCC_RELEASE = $(shell $(or $(NVCC),nvcc) --version | awk -F'[ .,]' '/release/ {print $$6 * 100 + $$7}')\n";

/// A line with its continuation lines, and without its comment.
struct Statement<'a> {
    text: &'a str,
    range: Range<usize>,
    /// The variable that it assigns.
    variable: Option<&'a str>,
}

impl Statement<'_> {
    fn is_recipe(&self) -> bool {
        self.text.starts_with('\t') && self.variable.is_none()
    }

    fn in_file(&self, range: Range<usize>) -> Range<usize> {
        self.range.start + range.start..self.range.start + range.end
    }

    fn links(&self) -> bool {
        let has = |flag: &str| self.text.split_whitespace().contains(flag);
        self.is_recipe() && has("-o") && !["-c", "-dc", "-ptx", "-cubin", "-E", "-M"].into_iter().any(has)
    }
}

pub struct Makefile<'a> {
    text: &'a str,
    statements: Vec<Statement<'a>>,
}

impl<'a> Makefile<'a> {
    pub fn parse(text: &'a str) -> Self {
        static LINE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^(?:\\\r?\n|\\.|[^#\r\n])+").unwrap());
        static ASSIGNMENT: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"^ *(?:(?:export|override) +)?(\w+)\s*[:+?]*=").unwrap());
        let describe = |line: regex::Match<'a>| {
            let text = line.as_str().trim_end();
            let variable = ASSIGNMENT.captures(text).and_then(|found| found.get(1)).map(|name| name.as_str());
            Statement { text, range: line.start()..line.start() + text.len(), variable }
        };
        Self { text, statements: LINE.find_iter(text).map(describe).collect() }
    }

    /// Each recipe line that starts nvcc, with the offset at which that word ends.
    fn nvcc_calls(&self) -> Vec<(&Statement<'a>, usize)> {
        let holds_nvcc = |statement: &&Statement| statement.text.split(['=', ' ', '\t', '/']).skip(1).contains("nvcc");
        let variables = self.statements.iter().filter(holds_nvcc).filter_map(|statement| statement.variable);
        let names = variables.chain(["NVCC"]).join("|");
        let call = Regex::new(&format!(r"\$[({{](?:{names})[)}}]|\bnvcc\b")).expect("the names are words");
        let recipes = self.statements.iter().filter(|statement| statement.is_recipe());
        recipes.filter_map(|recipe| Some((recipe, recipe.in_file(call.find(recipe.text)?.range()).end))).collect()
    }

    pub fn edit(&self, change: &BuildChange) -> Vec<Edit> {
        match change {
            BuildChange::Standard(year) => {
                let older = |statement: &Statement| {
                    let years = older_standards(&STANDARD_FLAG, statement.text, *year).into_iter();
                    years.map(|range| Edit::replace(statement.in_file(range), year.to_string())).collect_vec()
                };
                let edits = self.statements.iter().flat_map(older).collect_vec();
                if edits.is_empty() { self.add_flag(&format!("-std=c++{year}")) } else { edits }
            }
            BuildChange::Flag(flag, None) => self.add_flag(flag),
            BuildChange::Flag(flag, Some(since)) => {
                self.with_release_definition(self.add_flag(&format!("$(if {},{flag})", is_at_least(*since))))
            }
            BuildChange::Rdc => self.add_flag("-rdc=true"),
            BuildChange::Library(name) => {
                let links = self.statements.iter().filter(|statement| statement.links());
                links.map(|link| Edit::insert(link.range.end, format!(" -l{name}"))).collect()
            }
            BuildChange::RemoveLibrary(name) => {
                let flag = Regex::new(&format!(r"-l{}\b", regex::escape(name))).expect("the name is escaped");
                let uses = |statement: &Statement| {
                    flag.find_iter(statement.text).map(|found| statement.in_file(found.range())).collect_vec()
                };
                self.statements.iter().flat_map(uses).map(|range| remove_word(self.text, range)).collect()
            }
            BuildChange::DropArchitectures(newest) => self.with_release_definition(
                self.statements
                    .iter()
                    .filter_map(|statement| guard_architectures(statement, self.text, *newest))
                    .collect(),
            ),
        }
    }

    /// Adds a flag to the variable of flags that every nvcc call uses, or else to each call.
    fn add_flag(&self, flag: &str) -> Vec<Edit> {
        let calls = self.nvcc_calls();
        let is_for_nvcc = |statement: &&Statement| {
            statement.variable.is_some_and(|name| {
                let is_used = |(call, _): &(&Statement, usize)| call.text.contains(&format!("$({name})"));
                (name.starts_with("NV") || name.starts_with("CU"))
                    && name.ends_with("FLAGS")
                    && calls.iter().all(is_used)
            })
        };
        match self.statements.iter().filter(is_for_nvcc).exactly_one() {
            Ok(assignment) => vec![Edit::insert(assignment.range.end, format!(" {flag}"))],
            Err(_) => calls.iter().map(|(_, end)| Edit::insert(*end, format!(" {flag}"))).collect(),
        }
    }

    /// Adds the definition of `NVCC_RELEASE` to edits that use it, unless the file has it already.
    fn with_release_definition(&self, mut edits: Vec<Edit>) -> Vec<Edit> {
        if !edits.is_empty() && !self.text.contains(NVCC_RELEASE_DEFINITION.trim_end()) {
            edits.extend(
                self.statements
                    .iter()
                    .find(|first| !first.text.is_empty())
                    .map(|first| Edit::insert(first.range.start, NVCC_RELEASE_DEFINITION)),
            );
        }
        edits
    }
}

fn is_at_least(version: Version) -> String {
    // The zero keeps the test valid where nvcc is not found.
    format!("$(shell test 0$(NVCC_RELEASE) -ge {} && echo yes)", version.major * 100 + version.minor)
}

/// Whether the Makefile puts a variable's numbers after `sm_` or `compute_`, directly or in a loop.
fn names_architectures(variable: &str, makefile: &str) -> bool {
    let value = format!(r"\$[({{]{}[)}}]", regex::escape(variable));
    let usage = format!(r"(?:sm|compute)_{value}|foreach\s+\w+\s*,\s*{value}.*(?:sm|compute)_\$");
    Regex::new(&usage).is_ok_and(|usage| usage.is_match(makefile))
}

fn guard_architectures(statement: &Statement, makefile: &str, newest: Version) -> Option<Edit> {
    // In `GENCODE_SM35 := ...`, only the value changes.
    let start = if statement.variable.is_some() { statement.text.find('=')? + 1 } else { 0 };
    let (name, value) = statement.text.split_at(start);
    let is_list = statement.variable.is_some_and(|name| names_architectures(name, makefile));
    let versions = without_dropped_architectures(value, is_list, newest);
    if versions.is_empty() || !(statement.variable.is_some() || statement.is_recipe()) {
        return None;
    }
    let branches =
        versions.iter().map(|(version, value)| format!("ifeq ({},yes)\n{name}{value}\nelse", is_at_least(*version)));
    Some(Edit::replace(statement.range.clone(), format!("{}\n{}\nendif", branches.format(" "), statement.text)))
}
