//! Reading a case's files for the libraries and folders that it uses.

use super::Library;
use crate::config::{Case, Kind, Options};
use crate::cuda::Link;
use itertools::Itertools;
use regex::bytes::Regex;
use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// What a case's own files mention, so that a library it uses without naming it in `libs` is there too.
#[derive(Debug, Default)]
pub struct Survey {
    mentioned: BTreeSet<String>,
    /// The folders outside its own that its flags and `#include`s reach into.
    pub folders: BTreeSet<PathBuf>,
    /// Its arguments or its strings name files above its folder.
    pub reads_above: bool,
    pub has_cuda_sources: bool,
}

impl Survey {
    pub fn of(case: &Case, flags: &[String]) -> Self {
        let files = match &case.kind {
            Kind::Program { sources } => sources.iter().map(|source| case.folder.join(source)).collect(),
            Kind::Kernel { source, .. } => vec![case.folder.join(source)],
            Kind::CMake { source, .. } => project_files(source),
            Kind::Commands { .. } => project_files(&case.folder),
        };
        let mut survey = Self::of_files(&case.folder, files, flags);
        if let Kind::Commands { build, .. } = &case.kind {
            survey
                .mentioned
                .extend(build.split_whitespace().filter_map(|word| word.strip_prefix("-l")).map(String::from));
        }
        survey.reads_above |= case.run.args.iter().chain(case.run.env.values()).any(|text| text.contains("../"));
        survey
    }

    /// Follows the files' `#include`s. The flags' paths are relative to `folder`.
    pub fn of_files(folder: &Path, mut pending: Vec<PathBuf>, flags: &[String]) -> Self {
        static MENTION: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(
                r#"(?-u)#\s*include\s*[<"]([^>"\n]+)|(?:[\s"=]-l|CUDA::|CUDA_)([\w-]+)|[\s(](cu[a-z]+)\b|(")?(\.\./[\w./-]*)"#,
            )
            .unwrap()
        });
        let mut survey = Self::default();
        let words = flags.iter().flat_map(|flag| flag.split(['=', ',']));
        let named_paths =
            words.map(|word| ["-I", "-L"].iter().find_map(|option| word.strip_prefix(option)).unwrap_or(word));
        let named_paths: Vec<PathBuf> = named_paths.filter_map(|path| folder.join(path).canonicalize().ok()).collect();
        pending.extend(named_paths.iter().filter(|path| is_text(path)).cloned());
        survey.folders.extend(
            named_paths
                .iter()
                .filter_map(|path| if path.is_dir() { Some(&**path) } else { path.parent() })
                .map(Path::to_owned),
        );
        let mut seen = HashSet::new();
        while let Some(file) = pending.pop() {
            let Some(real) = file.canonicalize().ok().filter(|real| seen.insert(real.clone())) else { continue };
            survey.folders.extend(real.parent().map(Path::to_owned));
            survey.has_cuda_sources |= file.extension().is_some_and(|ending| ending == "cu");
            let is_build_script = file.extension().is_none_or(|end| end == "txt" || end == "cmake" || end == "mk");
            for found in MENTION.captures_iter(&fs_err::read(&file).unwrap_or_default()) {
                survey.reads_above |= found.get(4).is_some();
                // A Makefile's `-I../common` or `include ../rules.mk`.
                let above = found
                    .get(5)
                    .filter(|_| is_build_script)
                    .map(|path| real.with_file_name(&*String::from_utf8_lossy(path.as_bytes())));
                if let Some(path) = above.and_then(|path| path.canonicalize().ok()) {
                    if path.is_dir() { _ = survey.folders.insert(path) } else { pending.push(path) }
                }
                if let Some(header) = found.get(1).map(|name| String::from_utf8_lossy(name.as_bytes())) {
                    let folders = file.parent().into_iter().chain(named_paths.iter().map(PathBuf::as_path));
                    match folders.map(|folder| folder.join(&*header)).find(|path| path.is_file()) {
                        Some(own) => pending.push(own),
                        None => drop(survey.mentioned.insert(header.into_owned())),
                    }
                } else if let Some(name) = found.get(2).or(found.get(3).filter(|_| is_build_script)) {
                    survey.mentioned.insert(String::from_utf8_lossy(name.as_bytes()).into_owned());
                }
            }
        }
        survey
    }

    /// What to give `libs:` for the headers that it includes.
    pub fn library_names(&self) -> Vec<&'static str> {
        let name = |header: &String| match header.as_str() {
            "cuda.h" => Some("cuda"),
            "cublasLt.h" => Some("cublasLt"),
            // NPP is many libraries, and cuRAND's device API none.
            _ if header.starts_with("npp") || header.starts_with("curand_") => None,
            _ => Library::of(header)
                .filter(|library| !library.static_packages.is_empty())
                .map(|library| library.stems[0]),
        };
        self.mentioned.iter().filter_map(name).unique().collect()
    }

    /// Whether it includes Thrust or CUB, which take long to compile.
    pub fn uses_templates(&self) -> bool {
        self.mentioned.iter().any(|header| header.starts_with("thrust/") || header.starts_with("cub/"))
    }

    /// The conda packages of the libraries that a cell names or its files mention.
    pub fn packages(&self, options: &Options, link: Option<Link>) -> BTreeSet<&'static str> {
        let packages = |name: &str, link: Option<Link>| {
            let is_static = link == Some(Link::Static) || name.contains("_static");
            let all = |library: &'static Library| {
                library.packages.iter().chain(library.static_packages.iter().filter(move |_| is_static))
            };
            Library::of(name).into_iter().flat_map(all).copied().collect_vec()
        };
        let flags = || options.flags.iter().chain(&options.link_flags).filter_map(|flag| flag.strip_prefix("-l"));
        let needed = options
            .libs
            .iter()
            .flat_map(|name| packages(name, link))
            .chain(flags().flat_map(|name| packages(name, None)));
        needed.chain(self.mentioned.iter().flat_map(|name| packages(name, None))).collect()
    }
}

fn is_text(path: &Path) -> bool {
    const ENDINGS: [&str; 15] =
        ["cu", "cuh", "h", "hpp", "hh", "hxx", "inl", "c", "cc", "cpp", "cxx", "cmake", "mk", "sh", "build"];
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_script = name == "cmakelists.txt" || name.contains("makefile");
    path.is_file() && (is_script || name.rsplit_once('.').is_some_and(|(_, ending)| ENDINGS.contains(&ending)))
}

fn project_files(folder: &Path) -> Vec<PathBuf> {
    ignore::Walk::new(folder).flatten().map(ignore::DirEntry::into_path).filter(|path| is_text(path)).collect()
}
