//! Whether all threads of a warp reach a call together. Only then is a full mask right for a warp intrinsic.
//!
//! When in doubt, the answer is no. Threads that have exited the kernel do not count, since a mask may include them.

use super::source_file::{ancestors, descendants, named_children};
use itertools::Itertools;
use std::collections::HashSet;
use tree_sitter::Node;

const WARP_SIZE: u32 = 32;
const UNIFORM_BUILTINS: [&str; 4] = ["blockIdx", "blockDim", "gridDim", "warpSize"];
/// How far the callers of a device function are followed.
const MAX_CALL_DEPTH: u32 = 4;

/// A function definition, with which of its variables may differ between the threads of a warp.
struct Function<'a> {
    node: Node<'a>,
    text: &'a str,
    /// The variables that may differ between the threads of a warp.
    varying: HashSet<&'a str>,
    /// The names whose values can be seen in this file. Any other name, such as a macro, is assumed to vary.
    known: HashSet<&'a str>,
    /// The variables that hold `threadIdx.x` and never change.
    thread_indices: HashSet<&'a str>,
}

/// In a header, callers are not followed, because a header's device functions are called from other files.
pub fn is_reached_by_whole_warps(call: Node, text: &str, is_header: bool) -> bool {
    is_converged(call, text, if is_header { 0 } else { MAX_CALL_DEPTH })
}

fn is_converged(call: Node, text: &str, depth: u32) -> bool {
    let definition = ancestors(call).find(|above| above.kind() == "function_definition");
    let Some(function) = definition.map(|node| Function::new(node, text)) else { return false };
    if function.is_under_varying_condition(call) || function.may_jump_past(call) {
        return false;
    }
    let has_callers = function.calls().next().is_some();
    function.is_kernel()
        || (depth > 0 && has_callers && function.calls().all(|call| is_converged(call, text, depth - 1)))
}

impl<'a> Function<'a> {
    fn new(node: Node<'a>, text: &'a str) -> Self {
        let known = HashSet::from(UNIFORM_BUILTINS);
        let mut function = Self { node, text, varying: HashSet::new(), known, thread_indices: HashSet::new() };
        let nodes = descendants(node);
        let parameters_in = |nodes: &[Node]| -> Vec<&'a str> {
            let parameters = nodes.iter().filter(|node| node.kind().ends_with("parameter_declaration"));
            parameters.filter_map(|parameter| function.name_in(parameter.child_by_field_name("declarator")?)).collect()
        };
        let template = node.parent().and_then(|above| above.child_by_field_name("parameters"));
        let (parameters, constants) =
            (parameters_in(&nodes), parameters_in(&template.map(named_children).unwrap_or_default()));
        let locals = nodes
            .iter()
            .filter(|node| node.kind() == "declaration")
            .flat_map(|node| named_children(*node).into_iter().skip(1));
        let locals = locals.filter_map(|declarator| function.name_in(declarator)).collect_vec();
        let written = nodes.iter().filter(|node| node.kind() == "identifier" && function.may_be_written(**node));
        let written = written.map(|name| function.text_of(*name)).collect_vec();
        let macros = function.numeric_macros();
        function.known.extend(locals.into_iter().chain(constants).chain(macros).chain(parameters.clone()));
        function.varying.extend(written);
        if !function.is_kernel() {
            function.varying.extend(parameters);
        }
        let assignments: Vec<_> = nodes.iter().filter_map(|node| function.assignment(*node)).collect();
        for (name, value) in &assignments {
            let is_constant = assignments.iter().filter(|(other, _)| other == name).count() == 1;
            if is_constant && function.text_of(*value) == "threadIdx.x" {
                function.thread_indices.insert(name);
            }
        }
        loop {
            let varies = |(name, value): &&(&str, Node)| {
                !function.varying.contains(name)
                    && (function.varies(*value)
                        || function.is_under_varying_condition(*value)
                        || function.may_jump_past(*value))
            };
            let Some((name, _)) = assignments.iter().find(varies) else { return function };
            function.varying.insert(name);
        }
    }

    /// The macros of the file that are plain numbers.
    fn numeric_macros(&self) -> Vec<&'a str> {
        let definitions = descendants(self.root()).into_iter().filter(|node| node.kind() == "preproc_def");
        let part = |node: Node, field| node.child_by_field_name(field).map(|part| self.text_of(part).trim());
        let values = definitions.filter_map(|node| part(node, "name").zip(part(node, "value"))).into_group_map();
        let numeric = values.into_iter().filter(|(_, values)| values.iter().all(|value| value.parse::<u32>().is_ok()));
        numeric.map(|(name, _)| name).collect()
    }

    /// Whether code that is not an assignment may write this variable: `asm`, a pointer, or a reference.
    fn may_be_written(&self, variable: Node) -> bool {
        let Some(parent) = variable.parent() else { return false };
        let is_intrinsic = |call: Node| self.text_of(call).starts_with("__");
        match parent.kind() {
            "pointer_expression" => self.text_of(parent).starts_with('&'),
            "argument_list" => !parent.parent().is_some_and(is_intrinsic),
            "init_declarator" => {
                parent.child_by_field_name("declarator").is_some_and(|name| name.kind() == "reference_declarator")
            }
            _ => ancestors(variable).any(|above| above.kind().starts_with("gnu_asm") || above.is_error()),
        }
    }

    fn root(&self) -> Node<'a> {
        ancestors(self.node).last().unwrap_or(self.node)
    }

    fn text_of(&self, node: Node) -> &'a str {
        &self.text[node.byte_range()]
    }

    fn name_in(&self, node: Node) -> Option<&'a str> {
        let is_name = |node: &Node| matches!(node.kind(), "identifier" | "field_identifier");
        descendants(node).into_iter().find(is_name).map(|name| self.text_of(name))
    }

    /// The variable that a node assigns to, and the assigned value.
    fn assignment(&self, node: Node<'a>) -> Option<(&'a str, Node<'a>)> {
        let (target, value) = match node.kind() {
            "init_declarator" => ("declarator", "value"),
            "assignment_expression" => ("left", "right"),
            "update_expression" => ("argument", "argument"),
            _ => return None,
        };
        Some((self.name_in(node.child_by_field_name(target)?)?, node.child_by_field_name(value)?))
    }

    fn is_kernel(&self) -> bool {
        let body = self.node.child_by_field_name("body").unwrap_or(self.node);
        self.text[self.node.start_byte()..body.start_byte()].contains("__global__")
    }

    /// The calls of this function in its file.
    fn calls(&self) -> impl Iterator<Item = Node<'a>> {
        let name = self.node.child_by_field_name("declarator").and_then(|declarator| self.name_in(declarator));
        descendants(self.root()).into_iter().filter(move |node| {
            if node.kind() != "call_expression" {
                return false;
            }
            let callee = node.child_by_field_name("function");
            callee.is_some_and(|callee| descendants(callee).iter().any(|part| Some(self.text_of(*part)) == name))
        })
    }

    /// Whether an expression such as `threadIdx.x / 32` or `threadIdx.x < 64` is the same for all threads of a warp.
    fn is_warp_uniform_test(&self, node: Node) -> bool {
        let [Some(left), Some(operator), Some(right)] =
            ["left", "operator", "right"].map(|field| node.child_by_field_name(field).map(|part| self.text_of(part)))
        else {
            return false;
        };
        let number = if right == "warpSize" { Some(WARP_SIZE) } else { right.parse().ok() };
        let is_whole_warps = match operator {
            "/" | "<" | ">=" => number.is_some_and(|number| number % WARP_SIZE == 0),
            ">>" => number.is_some_and(|bits| bits >= WARP_SIZE.ilog2()),
            _ => false,
        };
        is_whole_warps && (left == "threadIdx.x" || self.thread_indices.contains(left))
    }

    fn varies(&self, node: Node) -> bool {
        match node.kind() {
            "binary_expression" if self.is_warp_uniform_test(node) => false,
            "identifier" => self.varying.contains(self.text_of(node)) || !self.known.contains(self.text_of(node)),
            "call_expression" | "subscript_expression" | "pointer_expression" => true,
            _ => named_children(node).into_iter().any(|child| self.varies(child)),
        }
    }

    fn is_under_varying_condition(&self, node: Node) -> bool {
        ancestors(node).take_while(|above| *above != self.node).any(|above| {
            let is_short_circuit =
                above.child_by_field_name("operator").is_some_and(|operator| matches!(operator.kind(), "&&" | "||"));
            let Some(condition) = above.child_by_field_name(if is_short_circuit { "left" } else { "condition" }) else {
                return above.kind() == "lambda_expression";
            };
            // All threads evaluate the condition of an `if`. A loop's condition is evaluated again by only those that
            // are still in the loop.
            let is_in_condition = condition.byte_range().contains(&node.start_byte()) && !is_loop(above);
            let is_initializer = above
                .child_by_field_name("initializer")
                .is_some_and(|part| part.byte_range().contains(&node.start_byte()));
            !is_in_condition && !is_initializer && self.varies(condition)
        })
    }

    /// Whether some threads may skip the call through `return`, `break`, `continue` or `goto`.
    fn may_jump_past(&self, call: Node) -> bool {
        let in_same_loop = |jump: Node| {
            let innermost = ancestors(jump).find(|above| is_loop(*above));
            innermost.is_some_and(|found| found.byte_range().contains(&call.start_byte()))
        };
        descendants(self.node).into_iter().any(|jump| {
            let skips_call = match jump.kind() {
                "return_statement" => !self.is_kernel() && (jump.end_byte() <= call.start_byte() || in_same_loop(jump)),
                "break_statement" | "continue_statement" => in_same_loop(jump),
                "goto_statement" => true,
                _ => false,
            };
            skips_call && self.is_under_varying_condition(jump)
        })
    }
}

fn is_loop(node: Node) -> bool {
    matches!(node.kind(), "for_statement" | "while_statement" | "do_statement")
}

#[cfg(test)]
mod tests {
    use super::super::sites::CppFile;

    #[test]
    fn a_full_mask_is_right_only_where_no_lane_can_be_missing() {
        let device = "__device__ int sum(int v) { for (int o = 16; o > 0; o /= 2) v += __shfl(v, o); return v; }";
        for (body, wanted) in [
            ("int i = threadIdx.x; if (i >= n) return; if (n > 3) p[i] = __shfl(i, 0);", true),
            ("int t = threadIdx.x, warp = t / 32; if (warp == 0 && t < 64) p[t] = sum(t);", true),
            ("if (__shfl(p[threadIdx.x], 0)) p[0] = 1;", true),
            ("int lane = threadIdx.x % 32; if (lane < 16) p[lane] = __shfl(lane, 0);", false),
            ("int i = threadIdx.x; if (i < n) p[i] = sum(i);", false),
            ("for (int i = threadIdx.x; i < n; i += 32) p[i] = __shfl(i, 0);", false),
            ("for (int i = 0; i < n; i++) { if (p[threadIdx.x]) break; __shfl(i, 0); }", false),
            ("if (LANE < 16) p[0] = __shfl(1, 0);", false),
            ("if (WIDTH > 16) p[0] = sum(1);", true),
            ("unsigned l = 0; asm(\"mov.u32 %0, %%laneid;\" : \"=r\"(l)); if (l < 16) sum(1);", false),
            ("int l = 0; read(l); if (l < 16) sum(1);", false),
            ("int c = 0; for (int i = 0; i < n; i++) { if (p[threadIdx.x]) break; c++; } if (c < 16) sum(1);", false),
            ("int a = 0; if (threadIdx.x & 1) a = 1; p[0] = a && __shfl(a, 0);", false),
        ] {
            let text = format!(
                "#define LANE (threadIdx.x & 31)\n#define WIDTH 32\n{device}\n__global__ void k(int *p, int n) {{ sum(0); {body} }}"
            );
            let file = CppFile::parse(&text);
            let sites = file.sites(&|name| name == "__shfl");
            let all = sites.iter().all(|site| file.is_reached_by_whole_warps(site.call.as_ref().unwrap()));
            assert_eq!(all, wanted, "{body}");
        }
        let without_callers = CppFile::parse(device);
        let sites = without_callers.sites(&|name| name == "__shfl");
        assert!(!without_callers.is_reached_by_whole_warps(sites[0].call.as_ref().unwrap()));
    }
}
