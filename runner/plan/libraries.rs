//! CUDA's libraries: their names, their packages, and what a static link needs.

use crate::cuda::{Link, Version};
use itertools::Itertools;
use regex::bytes::Regex;
use std::collections::BTreeSet;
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

/// From CUDA 13.0 on, the archive that the static libraries share has a package of its own.
pub const CULIBOS_PACKAGE: &str = "cuda-culibos-static";
pub const CULIBOS_PACKAGE_SINCE: Version = Version::new(13, 0);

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

/// The start of a conda package's name, with the names of that component in NVIDIA's wheels and archives.
const COMPONENTS: [(&str, &str, &str); 19] = [
    ("libcublas", "cublas", "libcublas"),
    ("libcufft", "cufft", "libcufft"),
    ("libcufft", "nvjitlink", "libnvjitlink"),
    ("libcurand", "curand", "libcurand"),
    ("libcusparse", "cusparse", "libcusparse"),
    ("libcusparse", "nvjitlink", "libnvjitlink"),
    ("libcusolver", "cusolver", "libcusolver"),
    ("libnpp", "npp", "libnpp"),
    ("libnvjpeg", "nvjpeg", "libnvjpeg"),
    ("libnvjitlink", "nvjitlink", "libnvjitlink"),
    ("libnvfatbin", "nvfatbin", "libnvfatbin"),
    ("libcufile", "cufile", "libcufile"),
    ("cuda-nvrtc", "nvrtc", "cuda_nvrtc"),
    ("cuda-nvtx", "nvtx", "cuda_nvtx"),
    ("cuda-nvml", "nvml", "cuda_nvml_dev"),
    ("cuda-cupti", "cupti", "cuda_cupti"),
    ("cuda-profiler-api", "profiler", "cuda_profiler_api"),
    ("cuda-profiler-api", "profiler", "cuda_nvprof"),
    ("cuda-sanitizer-api", "sanitizer", "cuda_sanitizer_api"),
];

impl Library {
    /// The names of the wheel and the archive that correspond to each of these conda packages.
    pub fn components(packages: &BTreeSet<String>) -> Vec<(&'static str, &'static str)> {
        let wanted = COMPONENTS.iter().filter(|(start, ..)| packages.iter().any(|package| package.starts_with(start)));
        wanted.map(|(_, wheel, archive)| (*wheel, *archive)).unique().collect()
    }

    /// The library that has exactly this header or library name. A name such as `nccl_utils.h` is the user's, and
    /// matches none.
    pub fn with_exact_name(name: &str) -> Option<&'static Self> {
        static EXACT_NAME: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(concat!(
                r"^(cublas(_v2|Lt|Xt|_api)?|nvblas|cufft(Xt|w)?|curand(_kernel|_mtgp32\w*)?|cusparse(_v2)?|cusolver(Dn|Sp|Rf|Mg|_common)?|",
                r"npp[a-z]{0,5}|nvjpeg|nvrtc|nvJitLink|nvFatbin|nvfatbin|cufile|nvToolsExt(Cuda\w*)?|nvtx3/\w+|nvml|nvidia-ml|cupti|",
                r"cuda_profiler_api|cudaProfiler|cudnn|nccl)(_static(_nocallback)?)?(\.h|\.hpp)?$"
            ))
            .unwrap()
        });
        if EXACT_NAME.is_match(name.as_bytes()) { Self::of(name) } else { None }
    }

    /// Whether a shared library of this file name comes with each toolkit.
    pub fn is_in_toolkits(file: &str) -> bool {
        let name = file.strip_prefix("lib").and_then(|name| name.split('.').next()).unwrap_or_default();
        name == "cudart" || Self::with_exact_name(name).is_some_and(|library| !library.static_packages.is_empty())
    }

    /// The library that a library or header belongs to, judged by the start of its name.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_static_link_names_each_archive_before_what_it_needs() {
        let names = |libs: &str, link, archives: &str| {
            let libs = libs.split(' ').map(String::from).collect_vec();
            link_names(&libs, link, &|name| archives.split(' ').contains(&name)).join(" ")
        };
        let (static_link, recent) = (Some(Link::Static), "cublasLt_static culibos");
        assert_eq!(names("cublas m", Some(Link::Shared), recent), "cublas m");
        assert_eq!(names("cublas cuda", static_link, recent), "cublas_static cublasLt_static culibos cuda");
        assert_eq!(names("cublas_static", None, "cublasLt_static"), "cublas_static cublasLt_static");
        assert_eq!(
            names("cublas cublas_device cudadevrt", static_link, "culibos"),
            "cublas_static culibos cublas_device cudadevrt"
        );
    }
}
