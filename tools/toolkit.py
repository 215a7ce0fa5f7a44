"""Reads one installed CUDA toolkit: its headers, its libraries and nvcc's options."""

import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from declarations import Declaration, declarations

Version = tuple[int, int]

# Each conda package with the headers that a program includes. The first header shows that it is installed.
PACKAGES = {
    "cuda-cudart-dev": "cuda_runtime.h cuda.h cuda_fp16.h cuda_bf16.h cuda_fp8.h cuda_fp6.h cuda_fp4.h cuComplex.h "
    "math_constants.h mma.h cooperative_groups.h cooperative_groups/*.h cuda_pipeline.h cuda_awbarrier.h",
    "cuda-cccl": "thrust/version.h thrust/*.h thrust/iterator/*.h thrust/system/cuda/*.h cub/cub.cuh "
    "cuda/std/[a-z]* cuda/[a-z]*",
    "libcublas-dev": "cublas_v2.h cublasLt.h cublasXt.h",
    "libcufft-dev": "cufft.h cufftXt.h",
    "libcurand-dev": "curand.h curand_kernel.h",
    "libcusparse-dev": "cusparse.h",
    "libcusolver-dev": "cusolverDn.h cusolverSp.h cusolverRf.h cusolverMg.h",
    "cuda-nvrtc-dev": "nvrtc.h",
    "cuda-nvtx-dev": "nvtx3/nvToolsExt.h nvtx3/nvToolsExtCuda.h nvtx3/nvToolsExtCudaRt.h",
    "cuda-nvml-dev": "nvml.h",
    "cuda-profiler-api": "cuda_profiler_api.h cudaProfiler.h",
    "libnvjitlink-dev": "nvJitLink.h",
    "libnvfatbin-dev": "nvFatbin.h",
    "libnvjpeg-dev": "nvjpeg.h",
    "libcufile-dev": "cufile.h",
    "cuda-cupti-dev": "cupti.h",
    "libnpp-dev": "npp.h",
}
# Which package a header or an exported name belongs to, by how it starts. The rest is the runtime's.
PREFIXES = {
    "cuda-cccl": r"thrust/|cub/|cuda/|nv/",
    "libcublas-dev": r"cublas|nvblas",
    "libcufft-dev": r"cufft|cudalibxt",
    "libcurand-dev": r"curand",
    "libcusparse-dev": r"cusparse",
    "libcusolver-dev": r"cusolver",
    "cuda-nvrtc-dev": r"nvrtc",
    "cuda-nvtx-dev": r"nvtx|nvToolsExt",
    "cuda-nvml-dev": r"nvml",
    "cuda-profiler-api": r"cuda_profiler_api|cudaProfiler\.h",
    "libnvjitlink-dev": r"nvJitLink",
    "libnvfatbin-dev": r"nvFatbin",
    "libnvjpeg-dev": r"nvjpeg",
    "libcufile-dev": r"cufile|cuFile",
    "cuda-cupti-dev": r"cupti|nvperf|generated_|Openacc|Openmp",
    "libnpp-dev": r"npp",
}
RUNTIME = "cuda-cudart-dev"
LIBRARIES = r"cuda|cudart|cublas(Lt)?|cufft|curand|cusparse|cusolver(Mg)?|nvrtc|nvToolsExt|nvidia-ml|nvJitLink|nvfatbin"
LIBRARIES += r"|nvjpeg|cufile|cupti|npp\w+|nvgraph"
ARCHITECTURES = (50, 53, 60, 61, 70, 72, 75, 80, 89, 90, 100)
# A name of the toolkit's, as opposed to one of the C library that its headers declare again.
GLOBAL_NAME = re.compile(
    r"cu(da|blas|fft|rand|sparse|solver)?[A-Z_]|curand|CU(DA|DART|BLAS\w*|FFT|RAND|SPARSE|SOLVER|B)?_|CU[a-z]|THRUST_"
    r"|nv(rtc|tx|ml|jpeg|JitLink|Fatbin|cuda|_b)|NVRTC_|atomic[A-Z]|(tex|surf)(\d|Cube)|\w+Info_t$"
    r"|make_(cu|u?(char|short|int|long)|float|double|half|bfloat)|(u?long(long)?|double)4_|half2?$|__[a-z]"
    r"|h2?(sqrt|rsqrt|exp|log|sin|cos|rcp|tanh|ceil|floor|trunc|rint)|cooperative_groups$"
)
SCOPED_NAME = re.compile(
    r"(thrust(::cuda|::system::cuda|::random)?|cub|cuda(::std|::ptx|::device|::mr)?|cooperative_groups"
    r"|nvcuda(::wmma)?|cuda[A-Z]\w+|cub::Device[A-Z][a-zA-Z]+)::[a-zA-Z]\w*$"
)
INTERNAL = re.compile(
    r"^__(nv_(?!b?f|half)|cuda|cccl|internal|\w+Atomic|libcpp|has_|check_|mdspan|thrust|noinline)|^nvtx3$|_impl|_params"
    r"|_(H|HPP|IMPL|st|enum|ptsz|ptds)_*$|^cub::.*(Policy|Agent|Dispatch)|::(reserved|alignof)"
)


def package_of(name: str) -> str:
    """Give the package of a header or an exported name."""
    return next((package for package, prefix in PREFIXES.items() if re.match(prefix, name)), RUNTIME)


def is_public(name: str) -> bool:
    """Tell whether a program may use this name."""
    return bool((SCOPED_NAME if "::" in name else GLOBAL_NAME).match(name)) and not INTERNAL.search(name)


def output(*command: str | Path, source: str = "") -> str:
    """Run a tool. Its status is ignored, since some headers stop with #error for some architectures."""
    return subprocess.run(command, input=source, capture_output=True, text=True, errors="replace", check=False).stdout


@dataclass
class Toolkit:
    """What one version has. A toolkit of libraries alone has only exports."""

    version: Version
    packages: set[str] = field(default_factory=set)
    headers: set[str] = field(default_factory=set)
    names: dict[str, list[Declaration]] = field(default_factory=dict)
    lowest_sm: dict[str, int] = field(default_factory=dict)
    exports: dict[str, str] = field(default_factory=dict)
    options: set[str] = field(default_factory=set)

    def read(self, folder: Path) -> None:
        """Add what a folder holds of this version."""
        root = target_folder(folder)
        include = root / "include"
        if (include / "cuda.h").exists():
            self.read_headers(include)
        for library in sorted([*root.glob("lib/lib*.so"), *root.glob("lib/stubs/lib*.so")]):
            name = library.stem.removeprefix("lib")
            if re.fullmatch(LIBRARIES, name):
                for symbol in re.findall(r" [TW] (\w+)", output("nm", "-D", "--defined-only", library)):
                    self.exports.setdefault(symbol, name)
        if (folder / "bin/nvcc").exists():
            for long, short in re.findall(
                r"^(--[\w+-]+)[^(\n]*\((-[^)]+)\)", output(folder / "bin/nvcc", "--help"), re.M
            ):
                self.options |= {long, short}

    def read_headers(self, include: Path) -> None:
        """Preprocess the public headers as nvcc's device pass does."""
        roots = [include, include / "cccl"]
        for root in roots:
            paths = (path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file())
            self.headers |= {
                path
                for path in paths
                if not re.search(
                    r"detail|Detail|__|^cccl/|^cuda-gdb|stdint\.h|nv_decode|/(agent|dispatch|specializations)/|\.(inl|hpp)$|cmake",
                    path,
                )
            }
        for package, patterns in PACKAGES.items():
            if patterns.split()[0] not in self.headers:
                continue
            self.packages.add(package)
            paths_found = (
                path for pattern in patterns.split() for root in roots for path in sorted(root.glob(pattern))
            )
            source = "".join(f'#include "{path}"\n' for path in paths_found if path.is_file())
            for sm in ARCHITECTURES if package == RUNTIME else (90,):
                for found in self.preprocess(include, source, sm):
                    if is_public(found.name) and package_of(found.file) == package:
                        known = self.names.setdefault(found.name, [])
                        known += [found] * (found not in known)
                        if package == RUNTIME:
                            self.lowest_sm.setdefault(found.name, sm)

    def preprocess(self, include: Path, source: str, sm: int) -> Iterator[Declaration]:
        """Give the declarations that one architecture sees."""
        major, minor = self.version
        macros = f"__CUDACC__ __NVCC__ __CUDA_ARCH__={sm}0 __CUDA_ARCH_LIST__={sm}0 __CUDACC_VER_MAJOR__={major} "
        macros += f"__CUDACC_VER_MINOR__={minor} __CUDACC_VER_BUILD__=0 __CUDACC_RDC__ __CUDACC_EXTENDED_LAMBDA__"
        flags = [f"-D{macro}" for macro in macros.split()] + [f"-I{include}", f"-I{include}/cccl"]
        text = output(
            "g++", "-E", "-dD", "-std=c++17", "-xc++", *flags, "-include", "cuda_runtime.h", "-", source=source
        )
        return declarations(text, str(include))


def target_folder(folder: Path) -> Path:
    """Give the folder that holds include/ and lib/."""
    target = folder / "targets/x86_64-linux"
    return target if target.exists() else folder


def version_of(folder: Path) -> Version:
    """Read the version from cuda.h, or else from the runtime library's name."""
    header = target_folder(folder) / "include/cuda.h"
    if header.exists() and (found := re.search(r"#define CUDA_VERSION (\d+)", header.read_text(errors="replace"))):
        return int(found[1]) // 1000, int(found[1]) % 1000 // 10
    for library in folder.glob("lib/libcudart.so.*.*.*"):
        major, minor = library.name.split(".")[2:4]
        return int(major), int(minor)
    raise SystemExit(f"{folder} holds no CUDA toolkit")
