//! Finding the names, fields and `#include`s of a C++ file that a rule may be about.

use super::convergence;
use super::source_file::{
    ancestors, children, descendants, line_end, line_start, named_children, next_line_start, parse,
};
use itertools::Itertools;
use std::cell::OnceCell;
use std::ops::{Range, RangeInclusive};
use tree_sitter::{Node, Tree};

/// A macro's body is parsed as the body of a function.
const MACRO_PREFIX: &str = "void f() {";
const MACRO_SUFFIX: &str = "\n;}";

#[derive(Clone, Copy, Debug, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SiteKind {
    /// An identifier with its namespaces, as in `cub::Max`.
    Name,
    Field,
    /// A call of a member template without arguments, as in `tuple.get<0>()`.
    Method,
    Header,
}

/// One use of a name, field, method or header in a source file.
#[derive(Clone, Debug)]
pub struct Site<'tree> {
    pub kind: SiteKind,
    pub name: String,
    pub range: Range<usize>,
    /// The lines on which a compiler may report an error in it, counted from 1.
    pub lines: RangeInclusive<u32>,
    pub is_in_macro: bool,
    /// It is under an `#if` that tests a version.
    pub is_guarded: bool,
    pub call: Option<Call<'tree>>,
    /// For a field or method: the start of the expression that it belongs to, and the `.` or `->`.
    pub object: Option<(usize, Range<usize>)>,
    /// The whole construct that the site names: an `#include` line, a base class, a `case` or a function definition.
    /// For a method, this is its `()`.
    pub construct: Option<Range<usize>>,
}

/// The call of the function that a site names.
#[derive(Clone, Debug)]
pub struct Call<'tree> {
    pub arguments: Vec<Range<usize>>,
    /// None in the body of a macro, which the file's syntax tree holds only as text.
    node: Option<Node<'tree>>,
}

/// A parsed C++ or CUDA source file.
pub struct CppFile<'a> {
    pub text: &'a str,
    tree: Tree,
    /// The byte range of each token, listed on first use.
    token_ranges: OnceCell<Vec<Range<usize>>>,
    pub is_header: bool,
}

fn is_conditional(node: Node) -> bool {
    ["preproc_if", "preproc_el"].iter().any(|start| node.kind().starts_with(start))
}

fn is_identifier(node: &Node) -> bool {
    node.kind().ends_with("identifier") && node.child_count() == 0
}

impl<'a> CppFile<'a> {
    pub fn parse(text: &'a str) -> Self {
        Self { text, tree: parse(tree_sitter_cuda::LANGUAGE, text), token_ranges: OnceCell::new(), is_header: false }
    }

    fn text_of(&self, node: Node) -> &'a str {
        &self.text[node.byte_range()]
    }

    /// The namespaces of its `using namespace` directives.
    pub fn used_namespaces(&self) -> Vec<&'a str> {
        let is_directive = |node: &Node| {
            node.kind() == "using_declaration" && children(*node).iter().any(|child| child.kind() == "namespace")
        };
        let directives = descendants(self.tree.root_node()).into_iter().filter(is_directive);
        directives.filter_map(|node| named_children(node).pop()).map(|name| self.text_of(name)).collect()
    }

    fn tokens(&self) -> Vec<Node<'_>> {
        let leaves = descendants(self.tree.root_node()).into_iter().filter(|node| node.child_count() == 0);
        leaves.filter(|leaf| leaf.kind() != "comment" && !leaf.is_missing()).collect()
    }

    /// Where to declare something that the code at `offset` needs: the start of an earlier line at file scope that is
    /// compiled whenever that code is. This is the line after the last such `#include`, or else the first line of code.
    pub fn preamble_for(&self, offset: usize) -> usize {
        let tokens = self.token_ranges.get_or_init(|| self.tokens().iter().map(Node::byte_range).collect());
        // The best offset so far in the file, and then in each `#if` that is open.
        let (mut candidates, mut braces) = (vec![None], 0);
        for token in tokens.iter().take_while(|token| token.end <= offset) {
            let depth = candidates.len() - 1;
            match self.text[token.clone()].replace([' ', '\t'], "").as_str() {
                "{" => braces += 1,
                "}" => braces -= 1,
                "#include" if braces == 0 => candidates[depth] = Some(next_line_start(self.text, token.end)),
                "#if" | "#ifdef" | "#ifndef" => candidates.push(None),
                "#else" | "#elif" => candidates[depth] = None,
                "#endif" if depth > 0 => {
                    let has_include = candidates.pop().flatten().is_some();
                    if has_include {
                        candidates[depth - 1] = Some(next_line_start(self.text, token.end));
                    }
                }
                _ => {}
            }
        }
        match candidates.into_iter().flatten().next_back() {
            Some(candidate) if candidate <= offset => candidate,
            _ => line_start(self.text, tokens.first().map_or(0, |token| token.start).min(offset)),
        }
    }

    /// Whether all threads of a warp reach the call together. A call in a macro never counts.
    pub fn is_reached_by_whole_warps(&self, call: &Call) -> bool {
        call.node.is_some_and(|node| convergence::is_reached_by_whole_warps(node, self.text, self.is_header))
    }

    /// Every `#include`, and the names, fields and methods that `is_wanted` accepts. Comments and strings are skipped.
    pub fn sites(&self, is_wanted: &dyn Fn(&str) -> bool) -> Vec<Site<'_>> {
        let leaves = self.tokens();
        let mut sites = Vec::new();
        let mut index = 0;
        while let Some(&leaf) = leaves.get(index) {
            let previous = index.checked_sub(1).map(|index| self.text_of(leaves[index]));
            let first = index;
            if leaf.kind() == "preproc_arg" {
                sites.extend(self.sites_in_macro(leaf, is_wanted));
            } else if leaf.kind() == "#include" {
                sites.extend(leaf.parent().and_then(|include| self.header(include)));
            } else if is_identifier(&leaf)
                && (matches!(previous, Some("." | "->"))
                    || leaf.kind() == "field_identifier" && previous == Some("template"))
            {
                if is_wanted(self.text_of(leaf)) {
                    sites.extend(self.field(leaf).or_else(|| self.method(leaf)));
                }
            } else if is_identifier(&leaf) {
                while matches!(leaves.get(index + 1..index + 3), Some([colons, next]) if colons.kind() == "::" && is_identifier(next))
                {
                    index += 2;
                }
                let name = leaves[first..=index].iter().map(|leaf| self.text_of(*leaf)).join("");
                if is_wanted(&name) {
                    sites.push(self.name(name, leaf, leaves[index]));
                }
            }
            index += 1;
        }
        sites
    }

    fn site(&self, kind: SiteKind, name: String, range: Range<usize>, node: Node) -> Site<'_> {
        let is_part_of_expression = |above: &Node| {
            above.kind().ends_with("expression")
                || above.kind().ends_with("list")
                || above.kind().ends_with("identifier")
        };
        let whole = ancestors(node)
            .take_while(|above| is_part_of_expression(above) && !above.kind().contains("declaration"))
            .last();
        let whole = whole.unwrap_or(node);
        let tests_version = |above: Node| {
            is_conditional(above)
                && above
                    .child_by_field_name("condition")
                    .is_some_and(|condition| self.text_of(condition).contains("VER"))
        };
        Site {
            kind,
            name,
            lines: whole.start_position().row as u32 + 1..=whole.end_position().row as u32 + 1,
            range,
            is_in_macro: false,
            is_guarded: ancestors(node).any(tests_version),
            call: None,
            object: None,
            construct: None,
        }
    }

    fn header(&self, include: Node) -> Option<Site<'_>> {
        let path = include.child_by_field_name("path").filter(|path| path.kind() != "identifier")?;
        let range = path.start_byte() + 1..path.end_byte() - 1;
        let site = self.site(SiteKind::Header, self.text.get(range.clone())?.to_owned(), range, path);
        Some(Site { construct: Some(include.start_byte()..line_end(self.text, path.end_byte())), ..site })
    }

    fn field(&self, field: Node) -> Option<Site<'_>> {
        let expression = field.parent().filter(|parent| parent.kind() == "field_expression")?;
        let object = (expression.start_byte(), expression.child_by_field_name("operator")?.byte_range());
        let site = self.site(SiteKind::Field, self.text_of(field).to_owned(), field.byte_range(), field);
        Some(Site { object: Some(object), ..site })
    }

    fn method(&self, name: Node) -> Option<Site<'_>> {
        let is_method = |node: &Node| node.kind() == "template_method";
        let method = name.parent().filter(is_method)?;
        let expression = ancestors(method).find(|above| above.kind() == "field_expression")?;
        let arguments =
            expression.parent()?.child_by_field_name("arguments").filter(|list| named_children(*list).is_empty())?;
        // In a chain of such calls, each round of repairs rewrites only the innermost.
        if descendants(expression.child_by_field_name("argument")?).iter().any(is_method) {
            return None;
        }
        let object = (expression.start_byte(), expression.child_by_field_name("operator")?.byte_range());
        let site = self.site(SiteKind::Method, self.text_of(name).to_owned(), method.byte_range(), name);
        Some(Site { object: Some(object), construct: Some(arguments.byte_range()), ..site })
    }

    fn name<'tree>(&'tree self, name: String, first: Node, last: Node<'tree>) -> Site<'tree> {
        let is_part_of_name =
            |above: &Node| matches!(above.kind(), "qualified_identifier" | "template_type" | "template_function");
        let whole = ancestors(last).take_while(is_part_of_name).last().unwrap_or(last);
        let parent = whole.parent().unwrap_or(whole);
        let arguments = if parent.kind() == "call_expression" { parent.child_by_field_name("arguments") } else { None };
        let call = arguments.map(|list| Call {
            arguments: named_children(list).iter().map(Node::byte_range).collect(),
            node: Some(parent),
        });
        let construct = match parent.kind() {
            "base_class_clause" => Some(base_class(whole, parent)),
            "case_statement" => case(parent),
            "function_declarator" => parent
                .parent()
                .filter(|above| above.kind() == "function_definition")
                .map(|definition| definition.byte_range()),
            _ => None,
        };
        Site { call, construct, ..self.site(SiteKind::Name, name, first.start_byte()..last.end_byte(), last) }
    }

    fn sites_in_macro(&self, body: Node, is_wanted: &dyn Fn(&str) -> bool) -> Vec<Site<'_>> {
        if !body.parent().is_some_and(|parent| parent.kind().ends_with("_def")) {
            return Vec::new();
        }
        let wrapped = format!("{MACRO_PREFIX}{}{MACRO_SUFFIX}", self.text_of(body));
        let moved = |offset: usize| offset + body.start_byte() - MACRO_PREFIX.len();
        let moved_range = |range: Range<usize>| moved(range.start)..moved(range.end);
        let in_file = |inner: Site| Site {
            is_in_macro: true,
            call: inner
                .call
                .map(|call| Call { arguments: call.arguments.into_iter().map(moved_range).collect(), node: None }),
            object: inner.object.map(|(start, operator)| (moved(start), moved_range(operator))),
            ..self.site(inner.kind, inner.name, moved_range(inner.range), body)
        };
        let wrapped = CppFile::parse(&wrapped);
        let inner = wrapped.sites(is_wanted);
        inner.into_iter().filter(|site| site.range.start >= MACRO_PREFIX.len()).map(in_file).collect()
    }
}

/// One base class, with its access specifier and the comma or colon that goes with it.
fn base_class(base: Node, clause: Node) -> Range<usize> {
    let parts = children(clause);
    let is_separator = |part: &&Node| matches!(part.kind(), ":" | ",");
    let before = parts.iter().filter(is_separator).rfind(|part| part.end_byte() <= base.start_byte());
    let after = parts.iter().filter(is_separator).find(|part| part.start_byte() >= base.end_byte());
    match (before, after) {
        (Some(before), Some(after)) => before.end_byte()..after.end_byte(),
        (Some(comma), None) if comma.kind() == "," => comma.start_byte()..base.end_byte(),
        _ => clause.prev_sibling().map_or(clause.start_byte(), |name| name.end_byte())..clause.end_byte(),
    }
}

/// A whole `case`, or its label alone if another case falls through to its statements.
fn case(statement: Node) -> Option<Range<usize>> {
    let leaves_switch = |case: Node| {
        named_children(case).last().is_some_and(|last| matches!(last.kind(), "return_statement" | "break_statement"))
    };
    let cases = named_children(statement.parent()?);
    let previous = cases.iter().take_while(|case| **case != statement).last();
    if previous.is_none_or(|previous| leaves_switch(*previous)) {
        return Some(statement.byte_range());
    }
    let colon = children(statement).into_iter().find(|part| part.kind() == ":")?;
    Some(statement.start_byte()..colon.end_byte())
}
