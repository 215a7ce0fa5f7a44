//! Parsing a Dockerfile to find the images and files that it uses, and packing its build context.

use crate::config::yaml::read_text;
use anyhow::{Context, Result, ensure};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use indexmap::IndexMap;
use itertools::Itertools;
use parse_dockerfile::{Instruction, Source, Span};
use regex::{Captures, Regex};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// The Dockerfile's name inside the build context.
pub const NAME: &str = ".matrix.Dockerfile";
const MAX_CONTEXT_BYTES: u64 = 2 << 30;

pub struct Dockerfile {
    pub path: PathBuf,
    pub args: IndexMap<String, String>,
    text: String,
    /// Each image that `FROM` or `COPY --from` names, with the arguments filled in, and its place in the text.
    images: Vec<(String, Span)>,
    /// The start of each path that it copies, up to the first wildcard or variable. Matching too many files is
    /// harmless.
    copied: Vec<String>,
}

fn expand(text: &str, values: &IndexMap<String, String>) -> String {
    let variable = Regex::new(r"\$\{(\w+)(?::-([^}]*))?\}|\$(\w+)").expect("the pattern is constant");
    let value = |used: &Captures| {
        let [braced, default, bare] = [1, 2, 3].map(|group| used.get(group).map_or("", |found| found.as_str()));
        values
            .get(&format!("{braced}{bare}"))
            .filter(|value| !value.is_empty())
            .map_or(default, String::as_str)
            .to_owned()
    };
    variable.replace_all(text.trim_matches(['"', '\'']), value).into_owned()
}

impl Dockerfile {
    pub fn read(path: &Path, args: &IndexMap<String, String>) -> Result<Self> {
        let text = read_text(path)?;
        let parsed = parse_dockerfile::parse(&text).with_context(|| format!("can't read {}", path.display()))?;
        let mut values = args.clone();
        for setting in parsed.global_args().filter_map(|arg| shlex::split(&arg.arguments.value)).flatten() {
            if let Some((name, default)) =
                setting.split_once('=').map(|(name, default)| (name, expand(default, &values)))
            {
                values.entry(name.to_owned()).or_insert(default);
            }
        }
        let (mut stages, mut images, mut copied) = (vec!["scratch".to_owned()], Vec::new(), Vec::new());
        for instruction in &parsed.instructions {
            let (image, stage, sources) = match instruction {
                Instruction::From(from) => (Some(&from.image), from.as_.as_ref(), &[][..]),
                Instruction::Add(add) => (None, None, &add.src[..]),
                Instruction::Copy(copy) => match copy.options.iter().find(|flag| flag.name.value == "from") {
                    Some(from) => (from.value.as_ref(), None, &[][..]),
                    None => (None, None, &copy.src[..]),
                },
                _ => continue,
            };
            // An earlier stage is referred to by its name or its number.
            let is_stage = |name: &str| stages.contains(&name.to_lowercase()) || name.parse::<usize>().is_ok();
            let image = image.map(|image| (expand(&image.value, &values), image.span.clone()));
            images.extend(image.filter(|(name, _)| !is_stage(name)));
            stages.extend(stage.map(|(_, name)| name.value.to_lowercase()));
            for source in sources {
                let Source::Path(path) = source else { continue };
                let inside = path.value.trim_matches('"').trim_start_matches("./").trim_matches('/');
                copied
                    .extend(inside.split(['*', '?', '[', '$']).next().map(|start| start.trim_end_matches("/.").into()));
            }
        }
        drop(parsed);
        Ok(Self { path: path.to_owned(), args: args.clone(), text, images, copied })
    }

    pub fn images(&self) -> impl Iterator<Item = &str> {
        self.images.iter().map(|(name, _)| name.as_str()).unique()
    }

    /// The build context, as a tar file that changes only when the files do. In its Dockerfile, each image's name is
    /// replaced with the id from `ids`, so that the build pulls nothing.
    pub fn context(&self, ids: &HashMap<String, String>) -> Result<Vec<u8>> {
        let mut text = self.text.clone();
        self.images.iter().rev().for_each(|(name, span)| text.replace_range(span.clone(), &ids[name]));
        let mut archive = tar::Builder::new(Vec::new());
        archive.mode(tar::HeaderMode::Deterministic);
        archive.follow_symlinks(false);
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, NAME, text.as_bytes())?;

        // Only the files that the Dockerfile copies go in, so that editing another file in its folder causes no
        // rebuild.
        let folder = self.path.parent().unwrap_or(Path::new("."));
        let is_copied = |name: &str| self.copied.iter().any(|start| start == "." || name.starts_with(start));
        let leads_to_copied = |name: &str| self.copied.iter().any(|start| start.starts_with(&format!("{name}/")));
        let ignored = ignored_in(folder)?;
        let mut walk = walkdir::WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter();
        let mut size = 0;
        while let Some(entry) = walk.next().transpose()? {
            let (name, is_folder) = (entry.relative_path().to_string_lossy(), entry.file_type().is_dir());
            let is_ignored = ignored.matched(&*name, is_folder).is_ignore();
            if is_copied(&name) && !is_ignored {
                size += entry.metadata()?.len();
                let hint = "hint: leave files out with .dockerignore";
                ensure!(size <= MAX_CONTEXT_BYTES, "{} copies more than 2 GiB\n{hint}", self.path.display());
                archive.append_path_with_name(entry.path(), &*name)?;
            } else if is_folder && !(leads_to_copied(&name) || is_copied(&name) && ignored.num_whitelists() > 0) {
                walk.skip_current_dir();
            }
        }
        Ok(archive.into_inner()?)
    }
}

/// Reads .dockerignore. Unlike git's patterns, Docker's are all relative to the top folder, and the last one that
/// matches a file or any folder above it decides.
fn ignored_in(folder: &Path) -> Result<Gitignore> {
    let (file, mut rules) = (folder.join(".dockerignore"), GitignoreBuilder::new(""));
    let text = if file.exists() { read_text(&file)? } else { String::new() };
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (sign, pattern) = line.split_at(line.starts_with('!').into());
        let pattern = pattern.trim_start_matches("./").trim_matches('/');
        for contents in ["", "/**"] {
            rules.add_line(Some(file.clone()), &format!("{sign}/{pattern}{contents}"))?;
        }
    }
    Ok(rules.build()?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Read;

    /// The Dockerfile as it is sent, and the files that go with it.
    fn sent(files: &[(&str, &str)], args: &[(&str, &str)]) -> (String, Vec<String>) {
        let folder = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, text)| crate::files::write_atomically(&folder.path().join(name), text).unwrap());
        let args = args.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        let dockerfile = Dockerfile::read(&folder.path().join("Dockerfile"), &args).unwrap();
        let context =
            dockerfile.context(&dockerfile.images().map(|name| (name.into(), format!("<{name}>"))).collect()).unwrap();
        let mut archive = tar::Archive::new(&context[..]);
        let (mut entries, mut text) = (archive.entries().unwrap().map(Result::unwrap), String::new());
        entries.next().unwrap().read_to_string(&mut text).unwrap();
        let files = entries.filter(|entry| entry.header().entry_type().is_file());
        (text, files.map(|entry| entry.path().unwrap().display().to_string()).collect())
    }

    #[test]
    fn images_follow_arguments_and_stages_are_not_images() {
        let dockerfile = "\u{feff}ARG SUITE=bookworm\r\nARG BASE=\"debian:$SUITE\"\r\nfrom --platform=amd64 \\\r\n ${BASE} AS Tools\r\n\
                      RUN python -c '\\\nfrom os import path'\nFROM tools\nCOPY --from=0 a a\nCOPY --from=cmake:3 b b\nFROM scratch";
        for (args, base) in [(&[][..], "<debian:bookworm> AS"), (&[("SUITE", "trixie")], "<debian:trixie> AS")] {
            let (text, _) = sent(&[("Dockerfile", dockerfile)], args);
            assert!(
                text.contains(base) && text.contains("--from=<cmake:3> b") && text.matches('<').count() == 2,
                "{text}"
            );
        }
    }

    #[test]
    fn the_context_has_what_is_copied_less_what_docker_would_ignore() {
        let empty = ["a.cu", "top.a", "my file", "sdk/lib/x.a", "sdk/doc/keep", "sdk/doc/drop", "sdk/.dockerignore"];
        let dockerfile = ("Dockerfile", "FROM scratch\nCOPY sdk/. top.* /\nCOPY [\"my file\", \"/\"]");
        let files =
            [&[dockerfile, (".dockerignore", "*.a\nsdk/doc/\n!sdk/doc/keep")], &empty.map(|name| (name, ""))[..]]
                .concat();
        assert_eq!(sent(&files, &[]).1, ["my file", "sdk/.dockerignore", "sdk/doc/keep", "sdk/lib/x.a"]);
        let files =
            [("Dockerfile", "FROM scratch\nCOPY . /"), (".dockerignore", "**\n!sdk"), ("sdk/x.h", ""), ("a.cu", "")];
        assert_eq!(sent(&files, &[]).1, ["sdk/x.h"]);
    }
}
