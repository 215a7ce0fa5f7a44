//! Causes that are found from the error's location: a name collision between the project and a header, a vendored copy
//! of a library, or a header that does not compile.

use super::experiment::Experiments;
use super::preprocessed::{COMMAND_LINE, Location, Origin, Preprocessed};
use crate::cuda::nvcc::Kind;
use crate::files;
use crate::record::Finding;
use anyhow::Result;
use itertools::Itertools;
use regex::Regex;
use std::path::Path;
use std::sync::LazyLock;

/// A macro whose name starts with one of these configures the libraries, or comes from nvcc.
const RESERVED_PREFIXES: [&str; 8] = ["_", "CUDA_", "CUB_", "THRUST_", "CCCL_", "LIBCUDACXX_", "NV_", "NDEBUG"];
const NAMESPACES: [&str; 6] = ["cuda", "std", "thrust", "cub", "cooperative_groups", "nvcuda"];
/// The libraries that projects vendor, each with the folder of its headers.
const LIBRARIES: [(&str, &str); 3] = [("CUB", "/cub/"), ("Thrust", "/thrust/"), ("libcu++", "/cuda/std/")];

/// The name by which an `#include` refers to this header file.
pub fn header_name(file: &str) -> String {
    static SEARCHED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^.*/include/(?:cccl/|c\+\+/(?:[\d.]+/)?|x86_64-linux-gnu/)?").unwrap());
    SEARCHED.replace(&files::path_string(&files::normalize(Path::new(file))), "").into_owned()
}

fn describe_location(experiments: &Experiments, location: &Location) -> String {
    if location.file == COMMAND_LINE {
        return "a -D flag".into();
    }
    format!("{}:{}", experiments.job.log.with_aliases(&location.file), location.line)
}

/// The identifiers of a line, each with whether a parenthesis follows it.
fn identifiers(line: &str) -> Vec<(&str, bool)> {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|//.*|/\*.*?\*/|\b([A-Za-z_]\w*)(\s*\()?"#).unwrap());
    TOKEN.captures_iter(line).filter_map(|found| Some((found.get(1)?.as_str(), found.get(2).is_some()))).collect()
}

/// Looks for a macro or namespace that the project and a header both use, and then for a vendored library.
pub async fn find(experiments: &mut Experiments<'_>) -> Result<Option<Finding>> {
    let (Some(file), Some(line), Some(origin)) =
        (experiments.error.file.clone(), experiments.error.line, experiments.origin_of_error())
    else {
        return Ok(None);
    };
    let preprocessed = experiments.preprocessed().await?;
    let text = experiments.read(&file).await?;
    let source =
        text.lines().nth(line.saturating_sub(1) as usize).filter(|source| !source.trim_start().starts_with('#'));
    let names = identifiers(source.unwrap_or_default());
    let mut expanded = names.iter().filter_map(|(name, is_called)| {
        preprocessed.macros.get(*name).filter(|found| *is_called || !found.takes_arguments).map(|found| (*name, found))
    });
    let message = &experiments.error.message;

    let collision = if origin == Origin::Project {
        let lacks_name =
            ["expected an identifier", "expected unqualified-id"].iter().any(|text| message.contains(text));
        let foreign =
            expanded.filter(|(name, found)| found.location.origin != Origin::Project && !name.starts_with("__"));
        match foreign.exactly_one() {
            Ok((name, found)) if lacks_name => Some(Finding::HeaderMacro {
                name: name.to_owned(),
                header: format!("<{}>", header_name(&found.location.file)),
            }),
            _ => None,
        }
    } else {
        let is_reserved = |name: &str| RESERVED_PREFIXES.iter().any(|start| name.starts_with(start));
        // A header that tests a macro expects the project to define it.
        let is_setting =
            |name: &str| text.lines().any(|line| line.trim_start().starts_with('#') && line.contains(name));
        let own = expanded
            .find(|(name, found)| found.location.origin == Origin::Project && !is_reserved(name) && !is_setting(name));
        let by_macro = own.map(|(name, found)| Finding::ProjectMacro {
            name: name.to_owned(),
            place: describe_location(experiments, &found.location),
            header: format!("<{}>, at line {line}", header_name(&file)),
        });
        let is_named_in_error = |name: &&&str| {
            message.contains(&format!("\"{name}\" is ambiguous"))
                || message.contains(&format!("::{name}\" has no member"))
        };
        let namespace = NAMESPACES.iter().filter(is_named_in_error).find_map(|name| {
            Some(Finding::Namespace {
                name: (*name).to_owned(),
                place: describe_location(experiments, preprocessed.namespaces.get(*name)?),
            })
        });
        by_macro.or(namespace)
    };
    Ok(collision.or_else(|| vendored(experiments, &preprocessed, &file, origin)))
}

/// Finds the project's own copy of a library, if the error is in that copy, or is in the toolkit's libraries while the
/// copy is in use.
fn vendored(experiments: &Experiments, preprocessed: &Preprocessed, file: &str, origin: Origin) -> Option<Finding> {
    const KEY_FILES: [&str; 5] = ["util_namespace.cuh", "version.cuh", "version.h", "config.h", "__config"];
    let is_in = |file: &str, folder: &str| format!("/{file}").contains(folder);
    let (library, folder, copy) = LIBRARIES.iter().find_map(|(library, folder)| {
        let is_key_file = |own: &&String| is_in(own, folder) && KEY_FILES.iter().any(|name| own.ends_with(name));
        Some((library, folder, preprocessed.own_files.iter().find(is_key_file)?))
    })?;
    let is_involved = if origin == Origin::Project {
        is_in(file, folder)
    } else {
        LIBRARIES.iter().any(|(_, folder)| is_in(file, folder))
    };
    let top = format!("/{copy}").find(folder).map(|start| &copy[..start.saturating_sub(1)])?;
    let top = experiments.job.log.with_aliases(if top.is_empty() { "." } else { top });
    is_involved.then(|| Finding::Vendored { library: (*library).to_owned(), folder: top })
}

/// Compiles a file that holds nothing but the `#include` that led to the error.
pub async fn broken_header(experiments: &mut Experiments<'_>) -> Result<Option<Finding>> {
    let preprocessed = experiments.preprocessed().await?;
    let outermost = preprocessed.stack.iter().rev().take_while(|include| include.origin != Origin::Project).last();
    let Some((include, source)) = outermost.zip(experiments.call.args.sources().next()) else { return Ok(None) };
    let name = format!("alone.{}", Path::new(source).extension().unwrap_or_default().display());
    let header = header_name(&include.file);
    let mut args = experiments.call.args.clone().without(|arg| arg.kind == Kind::Input);
    args.append([experiments.write(&name, &format!("#include <{header}>\n"))?]);
    let output = experiments.compile(args).await?;
    let host_compiler = experiments.job.compiler.description.clone();
    Ok(experiments.has_same_error(&output).then_some(Finding::BrokenHeader { header, host_compiler }))
}
