//! A user's file as text that can be edited and written back with every other byte unchanged.

use itertools::Itertools;
use std::ops::Range;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Replaces a range of a file's text. The new text uses `\n`, whichever line ending the file uses.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Edit {
    pub range: Range<usize>,
    pub text: String,
}

impl Edit {
    pub fn replace(range: Range<usize>, text: impl Into<String>) -> Self {
        Self { range, text: text.into() }
    }

    pub fn insert(offset: usize, text: impl Into<String>) -> Self {
        Self::replace(offset..offset, text)
    }
}

/// Decodes each byte as one character, so that a file in any encoding can be written back unchanged.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::mem::decode_latin1(bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes)).into_owned()
}

/// The ranges of `edits` refer to `decode(bytes)`. An edit that overlaps an earlier one is left out.
pub fn apply_edits(bytes: &[u8], edits: Vec<Edit>) -> Vec<u8> {
    let text = decode(bytes);
    let uses_crlf = text.matches("\r\n").count() * 2 > text.matches('\n').count();
    let (mut result, mut copied_up_to) = (String::new(), 0);
    for edit in edits.into_iter().unique().sorted_by_key(|edit| (edit.range.start, edit.range.end)) {
        if edit.range.start < copied_up_to {
            continue;
        }
        result += &text[copied_up_to..edit.range.start];
        result += &if uses_crlf { edit.text.replace("\r\n", "\n").replace('\n', "\r\n") } else { edit.text };
        copied_up_to = edit.range.end;
    }
    result += &text[copied_up_to..];
    let mark = if bytes.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK } else { &[] };
    [mark, &encoding_rs::mem::encode_latin1_lossy(&result)].concat()
}

pub fn line_start(text: &str, offset: usize) -> usize {
    text[..offset].rfind('\n').map_or(0, |newline| newline + 1)
}

/// The offset of the line ending at or after `offset`, or else the end of the text.
pub fn line_end(text: &str, offset: usize) -> usize {
    let end = text[offset..].find('\n').map_or(text.len(), |newline| offset + newline);
    if text[offset..end].ends_with('\r') { end - 1 } else { end }
}

/// The start of the line after the one that holds `offset`, or else the end of the text.
pub fn next_line_start(text: &str, offset: usize) -> usize {
    text[offset..].find('\n').map_or(text.len(), |newline| offset + newline + 1)
}

/// The blanks that start the line of this offset.
pub fn indentation(text: &str, offset: usize) -> &str {
    let line = &text[line_start(text, offset)..];
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

/// Adds lines after the line on which `node` ends, with the indentation of the line on which it starts.
pub fn insert_lines_after(text: &str, node: &Range<usize>, lines: &str) -> Edit {
    let indent = indentation(text, node.start);
    Edit::insert(line_end(text, node.end), lines.lines().map(|line| format!("\n{indent}{line}")).join(""))
}

/// Removes a word with the blanks before it.
pub fn remove_word(text: &str, word: Range<usize>) -> Edit {
    Edit::replace(text[..word.start].trim_end_matches(' ').len()..word.end, "")
}

pub fn parse(language: impl Into<tree_sitter::Language>, text: &str) -> tree_sitter::Tree {
    let mut parser = tree_sitter::Parser::new();
    parser.set_language(&language.into()).expect("the grammar suits this version of tree-sitter");
    parser.parse(text, None).expect("the parser has a language and no time limit")
}

/// A node and all below it, in the order of the text.
pub fn descendants(root: tree_sitter::Node<'_>) -> Vec<tree_sitter::Node<'_>> {
    let (mut found, mut pending) = (Vec::new(), vec![root]);
    while let Some(node) = pending.pop() {
        found.push(node);
        pending.extend(children(node).into_iter().rev());
    }
    found
}

pub fn children(node: tree_sitter::Node<'_>) -> Vec<tree_sitter::Node<'_>> {
    node.children(&mut node.walk()).collect()
}

/// A node's children, without punctuation and comments.
pub fn named_children(node: tree_sitter::Node<'_>) -> Vec<tree_sitter::Node<'_>> {
    node.named_children(&mut node.walk()).filter(|child| !child.kind().ends_with("comment")).collect()
}

/// A node's ancestors, from its parent upwards.
pub fn ancestors(node: tree_sitter::Node<'_>) -> impl Iterator<Item = tree_sitter::Node<'_>> {
    std::iter::successors(node.parent(), tree_sitter::Node::parent)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_encoding_and_the_line_endings_stay() {
        let bytes = b"\xef\xbb\xbf// caf\xe9\r\nold();\r\n";
        let start = decode(bytes).find("old").unwrap();
        let edits = vec![Edit::replace(start..start + 3, "new"), Edit::insert(start, "#include <a>\n")];
        assert_eq!(apply_edits(bytes, edits), b"\xef\xbb\xbf// caf\xe9\r\n#include <a>\r\nnew();\r\n");
    }
}
