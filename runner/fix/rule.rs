//! The rules of `rules.yaml`, and the edits that one makes at a site.

use super::sites::{CppFile, Site, SiteKind};
use super::source_file::{Edit, line_end, line_start, next_line_start};
use crate::cuda::Version;
use regex::Regex;
use serde::{Deserialize, Deserializer};
use std::sync::LazyLock;

/// One entry of `rules.yaml`: which code it matches, and how it rewrites that code.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// The first release in which the old code fails.
    pub since: Version,
    #[serde(default = "default_kind")]
    pub kind: SiteKind,
    /// Matches the whole name, field or header. `${1}` in the rule's texts is its first group.
    #[serde(rename = "match", deserialize_with = "whole_name")]
    pub pattern: Regex,
    /// The rule applies only to a call with this many arguments.
    arguments: Option<usize>,
    /// The error's message must hold this text.
    pub error: Option<String>,
    /// The call is rewritten only if all threads of a warp reach it together.
    #[serde(default)]
    needs_whole_warps: bool,

    /// The new name or header. For a field, a function call in which `@` is a pointer to the object.
    /// For a method, the namespace of the function that takes the object.
    replace: Option<String>,
    /// An argument to insert before the others.
    first_argument: Option<String>,
    /// An argument to add after the others.
    last_argument: Option<String>,
    /// Removes the call's last argument, which must be one of these.
    #[serde(default)]
    drop_argument: Vec<String>,
    /// Removes the `#include` or the base class.
    #[serde(default)]
    remove: bool,
    /// Puts the `#include`, `case` or function definition under an `#if` with this condition.
    guard: Option<String>,
    /// Lines that the file needs before the site.
    preamble: Option<String>,
}

fn default_kind() -> SiteKind {
    SiteKind::Name
}

fn whole_name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Regex, D::Error> {
    Regex::new(&format!("(?-u)^(?:{})$", String::deserialize(deserializer)?)).map_err(serde::de::Error::custom)
}

pub static RULES: LazyLock<Vec<Rule>> =
    LazyLock::new(|| serde_saphyr::from_str(include_str!("rules.yaml")).expect("rules.yaml is valid"));

/// The result of applying a rule to a site.
pub enum Rewrite {
    Edits {
        edits: Vec<Edit>,
        summary: String,
    },
    /// A person must make the change, for this reason.
    NeedsJudgment(&'static str),
}

impl Rule {
    /// Whether every use of the name is broken, and not only those that the compiler reported.
    pub fn covers_all_uses(&self) -> bool {
        matches!(self.kind, SiteKind::Name | SiteKind::Header) && self.arguments.is_none() && self.error.is_none()
    }

    /// Returns None if the rule does not apply to this site. `name` is the site's name, perhaps with a namespace added.
    pub fn rewrite(&self, name: &str, site: &Site, file: &CppFile) -> Option<Rewrite> {
        if site.kind != self.kind {
            return None;
        }
        let text = file.text;
        let groups = self.pattern.captures(name)?;
        let expand = |template: &str| {
            let mut expanded = String::new();
            groups.expand(template, &mut expanded);
            expanded
        };
        let arguments = site.call.as_ref().map(|call| &call.arguments[..]);
        if self.arguments.is_some_and(|count| arguments.map(<[_]>::len) != Some(count)) {
            return None;
        }
        if self.needs_whole_warps && !file.is_reached_by_whole_warps(site.call.as_ref()?) {
            return Some(Rewrite::NeedsJudgment(
                "some lanes of a warp may not reach this call, so choose its mask yourself",
            ));
        }

        let mut edits = Vec::new();
        let mut summary = format!("changed the arguments of {name}");
        if let Some(new) = self.replace.as_deref().map(expand) {
            summary = format!("replaced {name} with {}", new.replace('@', "..."));
            match (&site.object, new.split_once('@')) {
                (Some((start, operator)), _) if site.kind == SiteKind::Method => {
                    summary = format!("replaced the member function {name} with {new}::{name}");
                    let pointee = if &text[operator.clone()] == "." { "" } else { "*" };
                    edits.push(Edit::insert(*start, format!("{new}::{}({pointee}", &text[site.range.clone()])));
                    edits.push(Edit::replace(operator.start..site.construct.as_ref()?.end, ")"));
                }
                (Some((start, operator)), Some((before, after))) => {
                    let address = if &text[operator.clone()] == "." { "&" } else { "" };
                    edits.push(Edit::insert(*start, format!("{before}{address}")));
                    edits.push(Edit::replace(operator.start..site.range.end, after));
                }
                _ => edits.push(Edit::replace(site.range.clone(), new)),
            }
        }
        if let Some(first) = &self.first_argument {
            edits.push(Edit::insert(arguments?.first()?.start, format!("{first}, ")));
        }
        if let Some(last) = &self.last_argument {
            edits.push(Edit::insert(arguments?.last()?.end, format!(", {last}")));
        }
        if !self.drop_argument.is_empty() {
            let [.., previous, last] = arguments? else { return None };
            self.drop_argument.iter().find(|value| **value == text[last.clone()])?;
            edits.push(Edit::replace(previous.end..last.end, ""));
        }
        if self.remove {
            summary = format!("removed {name}");
            let mut construct = site.construct.clone()?;
            if site.kind == SiteKind::Header {
                construct.end = next_line_start(text, construct.end);
            }
            edits.push(Edit::replace(construct, ""));
        }
        if let Some(condition) = self.guard.as_deref().map(expand) {
            summary = format!("put {name} under #if {condition}");
            edits.extend(wrap_in_if(site.construct.clone()?, &condition, text));
        }
        if let Some(lines) = self.preamble.as_deref().map(expand) {
            edits.extend(preamble_edit(text, file.preamble_for(site.range.start), &lines));
        }
        Some(Rewrite::Edits { edits, summary })
    }
}

fn wrap_in_if(construct: std::ops::Range<usize>, condition: &str, text: &str) -> [Edit; 2] {
    let (start, end) = (line_start(text, construct.start), line_end(text, construct.end));
    let rest = text[construct.end..end].trim();
    [
        if text[start..construct.start].trim().is_empty() {
            Edit::insert(start, format!("#if {condition}\n"))
        } else {
            Edit::insert(construct.start, format!("\n#if {condition}\n"))
        },
        if rest.is_empty() || rest.starts_with("//") {
            Edit::insert(end, "\n#endif")
        } else {
            Edit::insert(construct.end, "\n#endif\n")
        },
    ]
}

/// Inserts lines at `offset`, unless the file has them already. Definitions get an include guard, since two headers may
/// need the same ones.
pub fn preamble_edit(text: &str, offset: usize, lines: &str) -> Option<Edit> {
    let lines = lines.trim_end();
    let earlier = if lines.contains('\n') || !lines.starts_with("#include") { text } else { &text[..offset] };
    if earlier.replace('\r', "").contains(lines) {
        return None;
    }
    static DEFINED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b(?i:compat)_\w+").unwrap());
    Some(match DEFINED.find(lines).map(|name| format!("{}_DEFINED", name.as_str().to_uppercase())) {
        Some(guard) => Edit::insert(offset, format!("\n#ifndef {guard}\n#define {guard}\n{lines}\n#endif\n")),
        None => Edit::insert(offset, format!("{lines}\n")),
    })
}
