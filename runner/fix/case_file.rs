//! Changing a case in case.yaml or matrix.yaml.

use super::change::{BuildChange, STANDARD_FLAG, older_standards};
use super::source_file::{Edit, descendants, insert_lines_after, line_end, named_children, parse, remove_word};
use itertools::Itertools;
use tree_sitter::Node;

/// Where a case is written.
#[derive(Clone, Copy)]
pub enum CaseLocation {
    WholeFile,
    /// The line and column of its entry under `cases:`, counted from 1.
    Entry(usize, usize),
}

fn is_mapping(node: &Node) -> bool {
    matches!(node.kind(), "block_mapping" | "flow_mapping")
}

/// The node's content, without the wrapper nodes around it.
fn content(node: Node) -> Node {
    match named_children(node).pop() {
        Some(inner) if matches!(node.kind(), "block_node" | "flow_node" | "block_sequence_item") => content(inner),
        _ => node,
    }
}

fn entry_at(root: Node<'_>, line: usize, column: usize) -> Option<Node<'_>> {
    let is_there = |node: &Node| node.start_position() == tree_sitter::Point::new(line - 1, column - 1);
    let is_entry = |node: &Node| is_mapping(node) || node.kind().ends_with("scalar");
    descendants(root).into_iter().filter(is_there).find(is_entry)
}

/// Whether this entry of `cases:` holds its case's settings, and is not just a path or a glob.
pub fn is_written_in_place(text: &str, line: usize, column: usize) -> bool {
    entry_at(parse(tree_sitter_yaml::LANGUAGE, text).root_node(), line, column).is_some_and(|entry| is_mapping(&entry))
}

/// The edits that make this change. There are none if the case is written in a style that is not supported.
pub fn edit(text: &str, location: CaseLocation, change: &BuildChange) -> Vec<Edit> {
    let tree = parse(tree_sitter_yaml::LANGUAGE, text);
    let case = match location {
        CaseLocation::WholeFile => descendants(tree.root_node()).into_iter().find(is_mapping),
        CaseLocation::Entry(line, column) => entry_at(tree.root_node(), line, column),
    };
    let case = CaseEntry { text, node: case };
    match change {
        BuildChange::Standard(year) => {
            let written = case.value("flags").map_or(0..0, |flags| flags.byte_range());
            let years = older_standards(&STANDARD_FLAG, &text[written.clone()], *year).into_iter();
            let raise = |range: std::ops::Range<usize>| {
                Edit::replace(written.start + range.start..written.start + range.end, year.to_string())
            };
            let edits = years.map(raise).collect_vec();
            if edits.is_empty() { case.add("flags", &format!("-std=c++{year}")) } else { edits }
        }
        BuildChange::Flag(flag, None) => case.add("flags", flag),
        BuildChange::Flag(flag, Some(since)) => {
            case.add("overrides", &format!("{{ when: {{ cuda: \">={since}\" }}, flags: [{flag}] }}"))
        }
        BuildChange::Library(name) => case.add("libs", name),
        BuildChange::Rdc => match case.value("rdc") {
            Some(value) => vec![Edit::replace(value.byte_range(), "true")],
            None => case.add_pair("rdc: true"),
        },
        BuildChange::RemoveLibrary(name) => {
            let lists = ["libs", "flags", "link_flags"].into_iter().filter_map(|key| case.value(key));
            lists.filter_map(|list| case.remove(list, &[name, &format!("-l{name}")])).collect()
        }
        BuildChange::DropArchitectures(_) => Vec::new(),
    }
}

struct CaseEntry<'a> {
    text: &'a str,
    /// A mapping, or the path of a file. None in an empty case.yaml.
    node: Option<Node<'a>>,
}

impl<'a> CaseEntry<'a> {
    fn value(&self, key: &str) -> Option<Node<'a>> {
        let has_key = |pair: &Node| {
            pair.child_by_field_name("key")
                .is_some_and(|found| self.text[found.byte_range()].trim_matches(['"', '\'']) == key)
        };
        named_children(self.node.filter(is_mapping)?)
            .into_iter()
            .find(has_key)?
            .child_by_field_name("value")
            .map(content)
    }

    /// The offset at which a node's content ends. A block's node also covers the blank lines and comments after it.
    fn end_of(&self, node: Node) -> usize {
        let last = descendants(node).into_iter().rfind(|part| part.kind() != "comment").unwrap_or(node);
        let last = last.parent().filter(|parent| parent.kind() == "block_scalar").unwrap_or(last);
        self.text[..last.end_byte()].trim_end().len()
    }

    fn add_pair(&self, pair: &str) -> Vec<Edit> {
        let Some(node) = self.node else {
            let separator = if self.text.is_empty() || self.text.ends_with('\n') { "" } else { "\n" };
            return vec![Edit::insert(self.text.len(), format!("{separator}{pair}\n"))];
        };
        let written = &self.text[node.byte_range()];
        vec![match (node.kind(), named_children(node).last()) {
            ("block_mapping", _) => {
                let indent = " ".repeat(node.start_position().column);
                Edit::insert(line_end(self.text, self.end_of(node)), format!("\n{indent}{pair}"))
            }
            ("flow_mapping", Some(last)) => Edit::insert(last.end_byte(), format!(", {pair}")),
            ("flow_mapping", None) => Edit::insert(node.start_byte() + 1, pair),
            // The other files of a glob must not get the setting.
            _ if written.contains(['*', '?', '[']) => return Vec::new(),
            _ => Edit::replace(node.byte_range(), format!("{{ path: {written}, {pair} }}")),
        }]
    }

    fn add(&self, key: &str, item: &str) -> Vec<Edit> {
        let Some(list) = self.value(key) else { return self.add_pair(&format!("{key}: [{item}]")) };
        vec![match (list.kind(), named_children(list).last()) {
            ("flow_sequence", Some(last)) => Edit::insert(last.end_byte(), format!(", {item}")),
            ("flow_sequence", None) => Edit::insert(list.start_byte() + 1, item),
            ("block_sequence", _) => {
                insert_lines_after(self.text, &(list.start_byte()..self.end_of(list)), &format!("- {item}"))
            }
            ("plain_scalar", _) => Edit::insert(list.end_byte(), format!(" {item}")),
            ("single_quote_scalar" | "double_quote_scalar", _) => Edit::insert(list.end_byte() - 1, format!(" {item}")),
            _ => return Vec::new(),
        }]
    }

    fn remove(&self, list: Node, spellings: &[&str]) -> Option<Edit> {
        let members = if list.kind().ends_with("sequence") { named_children(list) } else { vec![list] };
        let is_unwanted =
            |member: &Node| spellings.contains(&self.text[content(*member).byte_range()].trim_matches(['"', '\'']));
        let Some(index) = members.iter().position(is_unwanted) else {
            let written = &self.text[list.byte_range()];
            let word = written.split([' ', '"', '\'']).find(|word| spellings.contains(word))?;
            let start = list.start_byte() + written.find(word)?;
            return Some(remove_word(self.text, start..start + word.len()));
        };
        Some(match (index.checked_sub(1), members.get(index + 1)) {
            (_, Some(next)) => Edit::replace(members[index].start_byte()..next.start_byte(), ""),
            (Some(previous), None) => Edit::replace(self.end_of(members[previous])..self.end_of(members[index]), ""),
            (None, None) => Edit::replace(list.start_byte()..self.end_of(list), "[]"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::source_file::apply_edits;
    use super::*;

    #[test]
    fn a_setting_is_added_in_the_style_of_the_file() {
        let (library, whole) = (BuildChange::Library("cufft".into()), CaseLocation::WholeFile);
        let removal = BuildChange::RemoveLibrary("x".into());
        for (text, location, change, wanted) in [
            ("", whole, &library, "libs: [cufft]\n"),
            ("rdc: true # why\n\n# end\n", whole, &library, "rdc: true # why\nlibs: [cufft]\n\n# end\n"),
            ("libs:\r\n  - m\r\nrdc: true\r\n", whole, &library, "libs:\r\n  - m\r\n  - cufft\r\nrdc: true\r\n"),
            ("libs: m", whole, &library, "libs: m cufft"),
            ("flags: '-O2 -std=c++11'", whole, &BuildChange::Standard(17), "flags: '-O2 -std=c++17'"),
            (
                "cases: [a.cu, b.cu]",
                CaseLocation::Entry(1, 15),
                &library,
                "cases: [a.cu, { path: b.cu, libs: [cufft] }]",
            ),
            (
                "cases:\n- path: a\n- b\n",
                CaseLocation::Entry(2, 3),
                &BuildChange::Rdc,
                "cases:\n- path: a\n  rdc: true\n- b\n",
            ),
            ("cases: '*.cu'", CaseLocation::Entry(1, 8), &library, "cases: '*.cu'"),
            ("libs: [m, x]\nflags: -g -lx", whole, &removal, "libs: [m]\nflags: -g"),
        ] {
            assert_eq!(String::from_utf8(apply_edits(text.as_bytes(), edit(text, location, change))).unwrap(), wanted);
        }
    }
}
