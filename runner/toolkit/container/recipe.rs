//! What a Dockerfile draws on: its base images and its files.

use super::engine::Image;
use anyhow::{Result, bail};
use indexmap::IndexMap;
use itertools::Itertools;
use regex::{Captures, Regex};
use std::path::Path;

/// The recipe's name inside the build context.
pub const NAME: &str = ".matrix.Dockerfile";

/// Each `FROM` line's number and image, with the arguments filled in. Earlier stages and `scratch` are not images.
fn from_lines(recipe: &str, given: &IndexMap<String, String>) -> Vec<(usize, String)> {
    let variable = Regex::new(r"\$\{(\w+)(?::-([^}]*))?\}|\$(\w+)").unwrap();
    let (mut values, mut stages, mut found) = (given.clone(), vec!["scratch".to_owned()], Vec::new());
    for (number, line) in recipe.lines().enumerate() {
        let words = line.split_whitespace().filter(|word| !word.starts_with("--")).collect_vec();
        let expand = |text: &str| {
            let value = |used: &Captures| {
                let name = used.get(1).or(used.get(3)).map_or("", |name| name.as_str());
                values
                    .get(name)
                    .cloned()
                    .unwrap_or_else(|| used.get(2).map_or("", |default| default.as_str()).to_owned())
            };
            variable.replace_all(text.trim_matches(['"', '\'']), value).into_owned()
        };
        match (words.first().map(|word| word.to_uppercase()).as_deref(), words.get(1)) {
            (Some("ARG"), Some(setting)) => {
                if let Some((name, default)) = setting.split_once('=').map(|(name, default)| (name, expand(default))) {
                    values.entry(name.to_owned()).or_insert(default);
                }
            }
            (Some("FROM"), Some(image)) => {
                found
                    .extend(Some((number, expand(image))).filter(|(_, image)| !stages.contains(&image.to_lowercase())));
                stages.extend(words.get(3).map(|stage| stage.to_lowercase()));
            }
            _ => {}
        }
    }
    found
}

pub fn base_images(recipe: &str, args: &IndexMap<String, String>) -> Vec<String> {
    from_lines(recipe, args).into_iter().map(|(_, image)| image).unique().collect()
}

/// The recipe with each base replaced by the image that was found for it, so that the build pulls nothing.
pub fn with_pinned_bases(recipe: &str, args: &IndexMap<String, String>, bases: &[(String, Image)]) -> String {
    let mut lines = recipe.lines().map(String::from).collect_vec();
    for (number, name) in from_lines(recipe, args) {
        let Some((_, image)) = bases.iter().find(|(base, _)| *base == name) else { continue };
        let stage = lines[number].split_whitespace().filter(|word| !word.starts_with("--")).skip(2).join(" ");
        lines[number] = format!("FROM {} {stage}", image.id);
    }
    lines.join("\n")
}

/// The build context as a tar file that changes only when the files do.
pub fn context(recipe: &Path, text: &str, limit: u64) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    archive.mode(tar::HeaderMode::Deterministic);
    archive.follow_symlinks(false);
    let mut header = tar::Header::new_gnu();
    header.set_size(text.len() as u64);
    header.set_mode(0o644);
    archive.append_data(&mut header, NAME, text.as_bytes())?;

    // Only what the recipe copies goes in, so that editing a source beside it rebuilds nothing.
    let folder = recipe.parent().unwrap_or(Path::new("."));
    let joined = text.replace("\\\n", " ");
    let copying = Regex::new(r"(?im)^\s*(?:COPY|ADD)\s+(.*)").unwrap();
    let copies = copying.captures_iter(&joined).map(|line| line[1].to_owned()).filter(|line| !line.contains("--from="));
    let mut copied = Vec::new();
    for line in copies {
        let words =
            line.split([' ', '\t', '[', ']', ',', '"']).filter(|word| !word.is_empty() && !word.starts_with("--"));
        // Up to the first wildcard or variable: too much is harmless.
        let start = |word: &str| {
            word.trim_start_matches("./").trim_start_matches('/').split(['*', '?', '$']).next().map(String::from)
        };
        copied.extend(words.collect_vec().into_iter().dropping_back(1).filter_map(start));
    }
    if copied.is_empty() {
        return Ok(archive.into_inner()?);
    }
    let mut files = ignore::WalkBuilder::new(folder);
    files.standard_filters(false).add_custom_ignore_filename(".dockerignore").sort_by_file_path(Path::cmp);
    let mut size = 0;
    for entry in files.build().skip(1) {
        let entry = entry?;
        let name = entry.path().strip_prefix(folder)?;
        if copied.iter().any(|start| start == "." || name.to_string_lossy().starts_with(start.as_str())) {
            size += entry.metadata()?.len();
            if size > limit {
                bail!(
                    "{} copies more than {} GiB\nhint: leave files out with .dockerignore",
                    recipe.display(),
                    limit >> 30
                );
            }
            archive.append_path_with_name(entry.path(), name)?;
        }
    }
    Ok(archive.into_inner()?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn bases_follow_arguments_and_skip_stages() {
        let recipe = "ARG SUITE=bookworm\nARG BASE=debian:$SUITE\nfrom --platform=amd64 ${BASE} AS tools\nFROM tools\nFROM scratch";
        assert_eq!(super::base_images(recipe, &Default::default()), ["debian:bookworm"]);
        assert_eq!(super::base_images(recipe, &[("SUITE".into(), "trixie".into())].into()), ["debian:trixie"]);
    }
}
