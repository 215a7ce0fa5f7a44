//! CUDA's libraries: their names, what a static link needs, and which ones a case uses.

use crate::config::{Case, Kind, Options};
use crate::cuda::Link;
use itertools::Itertools;
use regex::bytes::Regex;
use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// A part of the toolkit that conda-forge packages on its own.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Library {
    /// The names of its libraries and headers start with one of these.
    pub stems: &'static [&'static str],
    pub packages: &'static [&'static str],
    pub static_packages: &'static [&'static str],
}

const fn library(
    stems: &'static [&'static str],
    packages: &'static [&'static str],
    static_packages: &'static [&'static str],
) -> Library {
    Library { stems, packages, static_packages }
}

pub const LIBRARIES: &[Library] = &[
    library(&["cublas", "nvblas"], &["libcublas-dev"], &["libcublas-static"]),
    library(&["cufft"], &["libcufft-dev"], &["libcufft-static"]),
    library(&["curand"], &["libcurand-dev"], &["libcurand-static"]),
    library(&["cusparse"], &["libcusparse-dev"], &["libcusparse-static", "libnvjitlink-static"]),
    library(
        &["cusolver"],
        &["libcusolver-dev", "libcublas-dev", "libcusparse-dev"],
        &["libcusolver-static", "libcublas-static", "libcusparse-static", "libnvjitlink-static"],
    ),
    library(&["npp"], &["libnpp-dev"], &["libnpp-static"]),
    library(&["nvjpeg"], &["libnvjpeg-dev"], &["libnvjpeg-static"]),
    library(&["nvrtc"], &["cuda-nvrtc-dev"], &["cuda-nvrtc-static"]),
    library(&["nvJitLink"], &["libnvjitlink-dev"], &["libnvjitlink-static"]),
    library(&["nvFatbin", "nvfatbin"], &["libnvfatbin-dev"], &["libnvfatbin-static"]),
    library(&["cufile", "cuFile"], &["libcufile-dev"], &["libcufile-static"]),
    library(&["nvToolsExt", "nvtx"], &["cuda-nvtx-dev"], &[]),
    library(&["nvml", "nvidia-ml"], &["cuda-nvml-dev"], &[]),
    library(&["cupti"], &["cuda-cupti-dev"], &[]),
    library(&["cuda_profiler_api", "cudaProfiler"], &["cuda-profiler-api"], &[]),
    library(&["cudnn"], &["libcudnn-dev"], &[]),
    library(&["nccl"], &["nccl"], &[]),
];

impl Library {
    /// The one that has exactly this header or library. `nccl_utils.h` is the user's own.
    pub fn owning(name: &str) -> Option<&'static Self> {
        static OWN: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(concat!(
                r"^(cublas(_v2|Lt|Xt|_api)?|nvblas|cufft(Xt|w)?|curand(_kernel|_mtgp32\w*)?|cusparse(_v2)?|cusolver(Dn|Sp|Rf|Mg|_common)?|",
                r"npp[a-z]{0,5}|nvjpeg|nvrtc|nvJitLink|nvFatbin|nvfatbin|cufile|nvToolsExt(Cuda\w*)?|nvtx3/\w+|nvml|nvidia-ml|cupti|",
                r"cuda_profiler_api|cudaProfiler|cudnn|nccl)(_static(_nocallback)?)?(\.h|\.hpp)?$"
            ))
            .unwrap()
        });
        Self::of(name).filter(|_| OWN.is_match(name.as_bytes()))
    }

    /// Whether a shared library of this file name comes with each toolkit.
    pub fn is_in_toolkits(file: &str) -> bool {
        let name = file.strip_prefix("lib").and_then(|name| name.split('.').next()).unwrap_or_default();
        name == "cudart" || Self::owning(name).is_some_and(|library| !library.static_packages.is_empty())
    }

    /// The one that a library or header of this name belongs to.
    pub fn of(name: &str) -> Option<&'static Self> {
        LIBRARIES.iter().find(|library| library.stems.iter().any(|stem| name.starts_with(stem)))
    }
}

/// The names to give `-l`. In a static link, CUDA's libraries become their archives and all that those need.
/// What an archive needs differs between releases, so `exists` says which candidates this toolkit has.
pub fn link_names(libs: &[String], link: Option<Link>, exists: &dyn Fn(&str) -> bool) -> Vec<String> {
    fn add(archive: &str, exists: &dyn Fn(&str) -> bool, names: &mut Vec<String>) {
        names.push(archive.to_owned());
        let needs: &[&str] = match archive.split('_').next().unwrap_or_default() {
            _ if archive.contains("lapack") || archive.contains("metis") => &[],
            "cublas" => &["cublasLt_static", "culibos"],
            "cufftw" => &["cufft_static"],
            "cufft" => &["culibos", "nvJitLink_static", "nvrtc_static"],
            "cusparse" => &["nvJitLink_static", "culibos"],
            "cusolver" => &[
                "cusolver_lapack_static",
                "lapack_static",
                "cusolver_metis_static",
                "metis_static",
                "cusparse_static",
                "cublas_static",
            ],
            "nvrtc" => &["nvrtc-builtins_static", "nvptxcompiler_static"],
            "nvJitLink" => &["nvptxcompiler_static"],
            name if name.starts_with("npp") && name != "nppc" => &["nppc_static"],
            name if Library::of(name).is_some() => &["culibos"],
            _ => &[],
        };
        needs.iter().filter(|needed| exists(needed)).for_each(|needed| add(needed, exists, names));
    }
    let mut names = Vec::new();
    for name in libs {
        let has_archive =
            name == "cudart" || Library::of(name).is_some_and(|library| !library.static_packages.is_empty());
        if has_archive && name.contains("_static") {
            add(name, exists, &mut names);
        } else if has_archive && link == Some(Link::Static) && name != "cublas_device" {
            add(&format!("{name}_static"), exists, &mut names);
        } else {
            names.push(name.clone());
        }
    }
    // An archive must follow everything that uses it.
    names.into_iter().rev().unique().collect_vec().into_iter().rev().collect()
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_static_link_names_each_archive_before_what_it_needs() {
        let names = |libs: &str, link, archives: &str| {
            let libs = libs.split(' ').map(String::from).collect_vec();
            link_names(&libs, link, &|name| archives.split(' ').contains(&name)).join(" ")
        };
        let (fixed, recent) = (Some(Link::Static), "cublasLt_static culibos");
        assert_eq!(names("cublas m", Some(Link::Shared), recent), "cublas m");
        assert_eq!(names("cublas cuda", fixed, recent), "cublas_static cublasLt_static culibos cuda");
        assert_eq!(names("cublas_static", None, "cublasLt_static"), "cublas_static cublasLt_static");
        assert_eq!(
            names("cublas cublas_device cudadevrt", fixed, "culibos"),
            "cublas_static culibos cublas_device cudadevrt"
        );
    }
}
