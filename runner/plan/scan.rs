//! Reading a case's files for the libraries and folders that it uses.

use super::Library;
use super::libraries::{CULIBOS_PACKAGE, CULIBOS_PACKAGE_SINCE};
use crate::config::{Case, Kind, Options};
use crate::cuda::{Link, Stage, Version};
use itertools::Itertools;
use regex::bytes::Regex;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// What a case's files refer to. With this, a library that the case uses is installed even if `libs` does not name it.
#[derive(Debug, Default)]
pub struct SourceScan {
    mentioned: BTreeSet<String>,
    /// The folders outside the case's folder that its flags and `#include`s refer to.
    pub folders: BTreeSet<PathBuf>,
    /// The files and folders above the case's folder that its strings, arguments and commands name.
    pub data_paths: BTreeSet<PathBuf>,
    /// The components of every path that the case's strings and arguments may name.
    file_names: HashSet<String>,
    /// The case's `.cu` files that no other file includes, each with whether it defines a kernel.
    pub cuda_sources: BTreeMap<PathBuf, bool>,
    /// The case's CMake files download something.
    pub downloads: bool,
    /// The stages of a CMake project whose whole commands its scripts allow to be cached.
    pub cacheable_stages: Vec<Stage>,
}

impl SourceScan {
    pub fn of(case: &Case, options: &Options) -> Self {
        let flags = &[&options.flags[..], &options.link_flags].concat();
        let files = match &case.kind {
            Kind::Program { sources } => sources.iter().map(|source| case.folder.join(source)).collect(),
            Kind::Kernel { source, .. } => vec![case.folder.join(source)],
            Kind::CMake { source, .. } | Kind::Meson { source } | Kind::Python { source, .. } => project_files(source),
            Kind::Commands { .. } => project_files(&case.folder),
        };
        let mut scan = Self::of_files(&case.folder, files, flags);
        if let Kind::Commands { build, .. } = &case.kind {
            scan.mentioned
                .extend(build.split_whitespace().filter_map(|word| word.strip_prefix("-l")).map(String::from));
            scan.folders.extend(paths_above(&case.folder, build));
        }
        if let Kind::CMake { source, .. } | Kind::Meson { source } | Kind::Python { source, .. } = &case.kind {
            scan.folders.extend(paths_above(&case.folder, &options.configure.join(" ")).chain([source.clone()]));
        }
        if matches!(case.kind, Kind::CMake { .. } | Kind::Meson { .. }) {
            // These tests run in the build folder, so a string such as "../../" does not lead above the sources. Keeping
            // it would put the names of the folders above into the cell's paths, and another checkout would miss the
            // cache.
            scan.data_paths.retain(|path| !case.folder.starts_with(path));
        }
        if let Kind::CMake { source, .. } = &case.kind {
            // The project may include CMake modules from folders outside its source folder.
            let outside =
                scan.folders.iter().filter(|folder| !source.starts_with(folder) && !folder.starts_with(source));
            let entries = outside.chain([source]).flat_map(|folder| ignore::Walk::new(folder).flatten());
            scan.cacheable_stages = super::cmake_scripts::cacheable_stages(entries.map(ignore::DirEntry::into_path));
        }
        // PyTorch's own headers include these.
        if scan.mentioned.iter().any(|header| header.starts_with("ATen/cuda/")) {
            scan.mentioned.extend(["cublas_v2.h", "cusparse.h", "cusolverDn.h"].map(String::from));
        }
        for word in case.run_words() {
            scan.note_string(&case.folder, &word);
        }
        scan
    }

    /// Notes a string of a source, or an argument, that may name a file.
    fn note_string(&mut self, folder: &Path, text: &str) {
        self.file_names.extend(text.split(['/', '=']).map(String::from));
        self.data_paths.extend(paths_above(folder, text));
    }

    pub fn mentions_file(&self, path: &Path) -> bool {
        path.file_name().is_some_and(|name| self.file_names.contains(&*name.to_string_lossy()))
    }

    /// Follows the files' `#include`s. The flags' paths are relative to `folder`.
    pub fn of_files(folder: &Path, mut pending: Vec<PathBuf>, flags: &[String]) -> Self {
        // The groups are an included header, a library in a flag or a CMake target, and a bare word such as `cublas`.
        static MENTION: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?-u)#\s*include\s*[<"]([^>"\n]+)|(?:[\s"=]-l|CUDA::|CUDA_)([\w-]+)|[\s(](cu[a-z]+)\b"#)
                .unwrap()
        });
        static STRING: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(?-u)#\s*include[^\n]*|'\\?.'|"((?:[^"\\\n]|\\.){0,255})""#).unwrap());
        static DOWNLOAD: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(
                r"(?im-u)^\s*(?:(?:FetchContent_\w+|CPM\w+Package|ExternalProject_Add)\s*\(|file\s*\(\s*DOWNLOAD)",
            )
            .unwrap()
        });
        let mut scan = Self::default();
        let mut included = HashSet::new();
        let words = flags.iter().flat_map(|flag| flag.split(['=', ',']));
        let named_paths =
            words.map(|word| ["-I", "-L"].iter().find_map(|option| word.strip_prefix(option)).unwrap_or(word));
        let named_paths: Vec<PathBuf> = named_paths.filter_map(|path| folder.join(path).canonicalize().ok()).collect();
        pending.extend(named_paths.iter().filter(|path| is_source_or_script(path)).cloned());
        scan.folders.extend(
            named_paths
                .iter()
                .filter_map(|path| if path.is_dir() { Some(&**path) } else { path.parent() })
                .map(Path::to_owned),
        );
        let mut seen = HashSet::new();
        while let Some(file) = pending.pop() {
            let Some(real) = file.canonicalize().ok().filter(|real| seen.insert(real.clone())) else { continue };
            scan.folders.extend(real.parent().map(Path::to_owned));
            let content = fs_err::read(&file).unwrap_or_default();
            if file.extension().is_some_and(|extension| extension == "cu") {
                scan.cuda_sources.insert(real.clone(), memchr::memmem::find(&content, b"__global__").is_some());
            }
            let is_build_script = file
                .extension()
                .is_none_or(|end| ["txt", "cmake", "mk", "sh", "build", "py", "rs"].iter().any(|known| end == *known));
            if is_build_script {
                scan.downloads |= DOWNLOAD.is_match(&content);
                // A Makefile's `-I../common` or `include ../rules.mk`.
                for path in paths_above(real.parent().unwrap_or(folder), &String::from_utf8_lossy(&content)) {
                    if is_source_or_script(&path) {
                        pending.push(path.clone());
                    }
                    scan.folders.insert(path);
                }
            } else {
                for string in STRING.captures_iter(&content).filter_map(|found| found.get(1)) {
                    scan.note_string(folder, &String::from_utf8_lossy(string.as_bytes()));
                }
            }
            for found in MENTION.captures_iter(&content) {
                if let Some(header) = found.get(1).map(|name| String::from_utf8_lossy(name.as_bytes())) {
                    let folders = file.parent().into_iter().chain(named_paths.iter().map(PathBuf::as_path));
                    match folders.map(|folder| folder.join(&*header)).find(|path| path.is_file()) {
                        Some(own) => {
                            included.extend(own.canonicalize());
                            pending.push(own);
                        }
                        None => {
                            scan.mentioned.insert(header.into_owned());
                        }
                    }
                } else if let Some(name) = found.get(2) {
                    scan.mentioned.insert(String::from_utf8_lossy(name.as_bytes()).into_owned());
                } else if is_build_script && let Some(name) = found.get(3) {
                    scan.mentioned.insert(String::from_utf8_lossy(name.as_bytes()).into_owned());
                }
            }
        }
        scan.cuda_sources.retain(|path, _| !included.contains(path));
        scan
    }

    /// The values of `libs:` that the included headers need.
    pub fn library_names(&self) -> Vec<&'static str> {
        let name = |header: &String| match header.as_str() {
            "cuda.h" => Some("cuda"),
            "cublasLt.h" => Some("cublasLt"),
            // NPP consists of many libraries, and cuRAND's device API needs no library.
            _ if header.starts_with("npp") || header.starts_with("curand_") => None,
            _ => Library::of(header)
                .filter(|library| !library.static_packages.is_empty())
                .map(|library| library.stems[0]),
        };
        self.mentioned.iter().filter_map(name).unique().collect()
    }

    /// Whether the case includes Thrust or CUB, which take long to compile.
    pub fn uses_thrust_or_cub(&self) -> bool {
        self.mentioned.iter().any(|header| header.starts_with("thrust/") || header.starts_with("cub/"))
    }

    /// The conda packages of the libraries that a cell names or its files mention.
    pub fn packages(&self, options: &Options, link: Option<Link>, cuda: Option<Version>) -> BTreeSet<&'static str> {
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
        let mut all: BTreeSet<_> = needed.chain(self.mentioned.iter().flat_map(|name| packages(name, None))).collect();
        let needs_culibos = all.iter().any(|name| name.ends_with("-static")) || self.mentioned.contains("culibos");
        if needs_culibos && cuda.is_none_or(|version| version >= CULIBOS_PACKAGE_SINCE) {
            all.insert(CULIBOS_PACKAGE);
        }
        all
    }
}

/// The existing files and folders that a text refers to with `../`. A path that does not exist is replaced by its
/// nearest existing ancestor.
fn paths_above(folder: &Path, text: &str) -> impl Iterator<Item = PathBuf> {
    static PARENT_PATH: LazyLock<regex::Regex> = LazyLock::new(|| regex::Regex::new(r"\.\./[\w./+-]*").unwrap());
    PARENT_PATH
        .find_iter(text)
        .filter_map(|path| folder.join(path.as_str()).ancestors().find_map(|path| path.canonicalize().ok()))
}

fn is_source_or_script(path: &Path) -> bool {
    const ENDINGS: [&str; 17] = [
        "rs", "cu", "cuh", "h", "hpp", "hh", "hxx", "inl", "c", "cc", "cpp", "cxx", "cmake", "mk", "sh", "build", "py",
    ];
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_script = name == "cmakelists.txt" || name.contains("makefile");
    path.is_file() && (is_script || name.rsplit_once('.').is_some_and(|(_, ending)| ENDINGS.contains(&ending)))
}

fn project_files(folder: &Path) -> Vec<PathBuf> {
    ignore::Walk::new(folder)
        .flatten()
        .map(ignore::DirEntry::into_path)
        .filter(|path| is_source_or_script(path))
        .collect()
}
