//! Looking a missing name up in the real headers of the run's toolkits. This needs no table, so it works for any release.

use super::collisions::header_name;
use super::experiment::Experiments;
use crate::cuda::Version;
use crate::diagnose;
use crate::files;
use crate::record::{Finding, Missing, Remedy, RemedyOutcome};
use crate::toolkit::{Command, Output, Toolkit};
use anyhow::Result;
use itertools::Itertools;
use regex::Regex;
use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use tokio::sync::SetOnce;

/// How many of the headers that mention a name are tried.
const MAX_HEADERS: usize = 3;
/// How many lines a declaration may have.
const DECLARATION_LINES: usize = 16;

/// The toolkits of a run, by name. Each is set once it is ready or has turned out to be unavailable.
#[derive(Default)]
pub struct ToolkitRegistry(HashMap<String, SetOnce<Option<Arc<Toolkit>>>>);

impl ToolkitRegistry {
    pub fn expecting(names: impl IntoIterator<Item = String>) -> Self {
        Self(names.into_iter().map(|name| (name, SetOnce::new())).collect())
    }

    pub fn set(&self, name: &str, toolkit: Option<Arc<Toolkit>>) {
        self.0.get(name).map(|slot| slot.set(toolkit));
    }

    /// Waits for all toolkits, and returns those that have nvcc: one for each version, oldest first.
    pub(super) async fn all(&self) -> Vec<Arc<Toolkit>> {
        let all = futures_util::future::join_all(self.0.values().map(SetOnce::wait)).await;
        let with_nvcc = all.into_iter().flatten().filter(|toolkit| toolkit.probe().is_ok()).cloned();
        with_nvcc
            .sorted_by_key(|toolkit| (toolkit.version, toolkit.spec.name.clone()))
            .dedup_by(|a, b| a.version == b.version)
            .collect()
    }
}

async fn other_toolkits(experiments: &Experiments<'_>) -> Vec<Arc<Toolkit>> {
    let mut all = experiments.builder.toolkits.all().await;
    all.retain(|other| other.version != experiments.job.toolkit.version);
    all
}

async fn run_in(experiments: &mut Experiments<'_>, toolkit: &Toolkit, argv: Vec<String>) -> Result<Output> {
    let output = toolkit.run(experiments.within_budget(Command::new(argv, Path::new("/")))).await?;
    experiments.spend(&output)?;
    Ok(output)
}

fn is_cccl_name(name: &str) -> bool {
    ["thrust::", "cub::", "cuda::"].iter().any(|scope| name.starts_with(scope))
}

/// Searches a toolkit's headers for a word. Thrust, CUB and libcu++ have names in common, so each is searched alone.
async fn grep(experiments: &mut Experiments<'_>, toolkit: &Toolkit, options: &str, name: &str) -> Result<String> {
    let (scope, word) = name.rsplit_once("::").unwrap_or(("", name));
    let include = &toolkit.probe()?.include_folder;
    let folders = match scope.split("::").next() {
        Some(library @ ("thrust" | "cub" | "cuda")) => vec![include.join(library), include.join("cccl").join(library)],
        _ => vec![include.join("")],
    };
    let argv = ["grep", "-RswF", options, "--", word]
        .map(String::from)
        .into_iter()
        .chain(folders.iter().map(|folder| files::path_string(folder)));
    Ok(run_in(experiments, toolkit, argv.collect()).await?.stdout)
}

/// The public headers that are most likely to declare the name.
async fn headers_with(experiments: &mut Experiments<'_>, toolkit: &Toolkit, name: &str) -> Result<Vec<String>> {
    let word = name.rsplit("::").next().unwrap_or(name).to_lowercase();
    let public = |header: String| match header.strip_prefix("cuda/").and_then(|rest| rest.split_once("__")) {
        // libcu++ implements <cuda/std/tuple> in cuda/std/__tuple/.
        Some((folder, rest)) if rest.contains('/') => {
            Some(format!("cuda/{folder}{}", rest.split('/').next()?.trim_end_matches("_dir")))
        }
        _ => (!["detail", "crt/", "__", ".hpp", ".inl"].iter().any(|part| header.contains(part))).then_some(header),
    };
    let counts = grep(experiments, toolkit, "-c", name).await?;
    let counts = counts.lines().filter_map(|line| line.rsplit_once(':')).filter(|(_, count)| *count != "0");
    let headers = counts.filter_map(|(file, count)| Some((public(header_name(file))?, count.parse::<u32>().ok()?)));
    let is_named_after =
        |header: &str| Path::new(header).file_stem().is_some_and(|stem| word.contains(&*stem.to_string_lossy()));
    let likeliest =
        headers.sorted_by_key(|(header, count)| (!is_named_after(header), std::cmp::Reverse(*count), header.clone()));
    Ok(likeliest.map(|(header, _)| header).unique().take(MAX_HEADERS).collect())
}

/// Whether a header declares the name, according to the toolkit's compiler. The answer is cached.
async fn declares(experiments: &mut Experiments<'_>, toolkit: &Toolkit, header: &str, name: &str) -> Result<bool> {
    let uses = match name.rsplit_once("::") {
        None => vec![format!("#ifndef {name}\nnamespace probe {{ using ::{name}; }}\n#endif")],
        Some((scope, _)) => vec![
            format!("namespace probe {{ using ::{name}; }}"),
            format!("struct probe : ::{scope} {{ using ::{name}; }};"),
        ],
    };
    let gencode = experiments
        .job
        .arch
        .iter()
        .flat_map(|arch| arch.targets().last())
        .map(|target| format!("-arch=compute_{}", target.number()));
    let ccbin = toolkit.compiler.path.iter().flat_map(|path| ["-ccbin".to_owned(), path.clone()]);
    let start = [toolkit.probe()?.nvcc.clone()].into_iter().chain(ccbin).chain(gencode).collect_vec();
    let cache = experiments.builder.cache(experiments.job).await?;
    let key = files::digest(&("declares", &toolkit.identity, &start, header, name));
    if let Some(known) = cache.as_ref().and_then(|cache| cache.load_value(&key)) {
        return Ok(known);
    }
    let mut is_declared = false;
    for text in uses {
        let source = toolkit.workspace.new_path().with_extension("cu");
        fs_err::write(&source, format!("#include <{header}>\n{text}\n"))?;
        let rest = [
            "-ptx".to_owned(),
            files::path_string(&source),
            "-o".into(),
            files::path_string(&source.with_extension("ptx")),
        ];
        let _slot = experiments.builder.acquire_slot().await?;
        is_declared = is_declared || run_in(experiments, toolkit, [&start[..], &rest].concat()).await?.succeeded();
    }
    cache.map(|cache| cache.save_value(&key, &is_declared)).transpose()?;
    Ok(is_declared)
}

/// The deprecation message for the missing name, from the newest older toolkit that has one.
pub async fn deprecation(experiments: &mut Experiments<'_>) -> Result<Option<(Version, String)>> {
    let Some(name) = diagnose::missing_name(&experiments.call.output) else { return Ok(None) };
    let word = regex::escape(name.rsplit("::").next().unwrap_or(&name));
    let message = r#"(?i:deprecated)\w*\(\s*"([^"\n]+)"\s*\)+"#;
    let beside = Regex::new(&format!(r"\b{word}\s+\w*{message}|{message}\]*[\s\w:*&]*?\b{word}\s*[(:={{;\n]"))?;
    let cuda = experiments.job.toolkit.version;
    for other in other_toolkits(experiments).await.into_iter().rev().filter(|other| other.version < cuda) {
        let lines = grep(experiments, &other, "-hB1", &name).await?;
        // The libraries indent class members, and a member may have the same name as the missing one.
        let is_member = |found: &regex::Captures| {
            let line = lines[..found.get_match().end() - 1].rsplit('\n').next().unwrap_or_default();
            is_cccl_name(&name) && line.starts_with(' ')
        };
        let found = beside.captures_iter(&lines).find(|found| !is_member(found));
        if let Some(message) = found.and_then(|found| found.get(1).or(found.get(2))) {
            return Ok(Some((other.version, message.as_str().to_owned())));
        }
    }
    Ok(None)
}

pub async fn compare_toolkits(experiments: &mut Experiments<'_>) -> Result<Option<Finding>> {
    if let Some(Missing::Header(header)) = diagnose::not_found(&experiments.error.message).first() {
        return missing_header(experiments, header).await;
    }
    match diagnose::missing_name(&experiments.call.output) {
        // The toolkit's headers use the standard library's names, and declare none of them.
        Some(name) if name.starts_with("std::") => Ok(None),
        Some(name) => missing_name(experiments, name).await,
        None => changed_signature(experiments).await,
    }
}

async fn missing_name(experiments: &mut Experiments<'_>, name: String) -> Result<Option<Finding>> {
    let toolkit = experiments.job.toolkit.clone();
    // A header of the toolkit that includes the C library would seem to declare its names.
    if !name.contains("::") && declares(experiments, &toolkit, "bits/stdc++.h", &name).await? {
        return Ok(None);
    }
    let (mut present_in, mut absent_in, mut declaring) = (Vec::new(), Vec::new(), None);
    for other in other_toolkits(experiments).await {
        let mut found = None;
        let mut headers = headers_with(experiments, &other, &name).await?;
        // nvcc includes this in every file, so any other header would seem to declare its names too.
        if !headers.is_empty() && !is_cccl_name(&name) {
            headers.insert(0, "cuda_runtime.h".into());
        }
        for header in declaring.clone().into_iter().chain(headers).unique() {
            if found.is_none() && declares(experiments, &other, &header, &name).await? {
                found = Some(header);
            }
        }
        if found.is_some() {
            present_in.push(other.version);
        } else {
            absent_in.push(other.version);
        }
        declaring = declaring.or(found);
    }
    for header in headers_with(experiments, &toolkit, &name).await?.into_iter().chain(declaring.clone()).unique() {
        let remedy = Remedy::adding(["-include", &header]);
        if matches!(experiments.try_remedy(remedy.clone()).await?, RemedyOutcome::Builds | RemedyOutcome::OtherErrors) {
            return Ok(Some(Finding::Undeclared { name, header, remedy }));
        }
    }
    // If this toolkit declares the name too, the file's own flags or macros may be hiding it.
    let Some(header) = declaring else { return Ok(None) };
    if declares(experiments, &toolkit, &header, &name).await? {
        return Ok(None);
    }
    experiments.found.deprecation = deprecation(experiments).await?;
    Ok(Some(Finding::Absent { name, header: Some(header), present_in, absent_in }))
}

async fn missing_header(experiments: &mut Experiments<'_>, header: &str) -> Result<Option<Finding>> {
    let find = async |experiments: &mut Experiments<'_>, toolkit: &Toolkit| -> Result<Vec<String>> {
        let include = files::path_string(&toolkit.probe()?.include_folder.join(""));
        let argv = ["find", "-L", &include, "-path", &format!("*/{header}")].map(String::from);
        Ok(run_in(experiments, toolkit, argv.into()).await?.stdout.lines().map(String::from).sorted().collect())
    };
    let toolkit = experiments.job.toolkit.clone();
    if let Some(folder) = find(experiments, &toolkit).await?.first().and_then(|file| file.strip_suffix(header)) {
        let remedy = Remedy::adding([format!("-I{}", files::normalize(Path::new(folder)).display())]);
        let helps = experiments.try_remedy(remedy.clone()).await? == RemedyOutcome::Builds;
        return Ok(helps.then_some(Finding::Remedy { remedy }));
    }
    let (mut present_in, mut absent_in) = (Vec::new(), Vec::new());
    for other in other_toolkits(experiments).await {
        let has_it = find(experiments, &other).await?.iter().any(|file| header_name(file) == header);
        if has_it {
            present_in.push(other.version);
        } else {
            absent_in.push(other.version);
        }
    }
    let name = format!("<{header}>");
    Ok((!present_in.is_empty()).then_some(Finding::Absent { name, header: None, present_in, absent_in }))
}

/// The parameters of a C function of the toolkit.
async fn parameters(experiments: &mut Experiments<'_>, toolkit: &Toolkit, function: &str) -> Result<Option<String>> {
    static DECORATION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?s)/\*.*?\*/|//[^\n]*|__dv\([^)]*\)|\b(?:struct|enum) ").unwrap());
    let lines = grep(experiments, toolkit, &format!("-hA{DECLARATION_LINES}"), function).await?;
    let declaration = Regex::new(&format!(r"(?:API|_t|Result)\s+{function}\s*\(([^;{{]*)\)\s*;"))?;
    let lines = DECORATION.replace_all(&lines, "");
    Ok(declaration.captures(&lines).map(|found| found[1].split_whitespace().join(" ").replace(" ,", ",")))
}

async fn changed_signature(experiments: &mut Experiments<'_>) -> Result<Option<Finding>> {
    static CALL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b((?:cu|nv|npp)[a-z]*[A-Z]\w+)\s*\(").unwrap());
    let is_about_arguments =
        ["argument", "convert", "conversion", "suitable"].iter().any(|word| experiments.error.message.contains(word));
    if !is_about_arguments {
        return Ok(None);
    }
    let Some((file, line)) = experiments.error.file.clone().zip(experiments.error.line) else { return Ok(None) };
    let text = experiments.read(&file).await?;
    let source = text.lines().nth(line.saturating_sub(1) as usize).unwrap_or_default();
    let toolkit = experiments.job.toolkit.clone();
    // Parameters are often renamed, so only their types count.
    let types = |parameters: &str| {
        parameters
            .split(',')
            .map(|one| one.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').replace(' ', ""))
            .collect_vec()
    };
    for function in CALL.captures_iter(source).map(|found| found[1].to_owned()).collect_vec() {
        let Some(here) = parameters(experiments, &toolkit, &function).await? else { continue };
        for other in other_toolkits(experiments).await.into_iter().rev() {
            if let Some(there) =
                parameters(experiments, &other, &function).await?.filter(|there| types(there) != types(&here))
            {
                return Ok(Some(Finding::SignatureDiffers { function, here, other: other.version, there }));
            }
        }
    }
    Ok(None)
}
