"""Workloads that are projects, each beside the best parallel build by hand, with and without ccache."""

import itertools
import json
import os
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from timing import JOBS, REPOSITORY, installed, plain_nvcc, row, shell, timed

ARCHS = [75, 80, 86, 90]
HEADER = """#pragma once
#include <cuda_runtime.h>
#include <stdexcept>
#include <string>
#include <vector>
inline void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}
"""
KERNEL = """#include "common.h"
__device__ float weight(int);
template <int Radius> __global__ void blur@(const float *in, float *out, int count) {
  __shared__ float tile[256 + 2 * Radius];
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  for (int i = threadIdx.x; i < 256 + 2 * Radius; i += 256) tile[i] = in[min(count - 1, blockIdx.x * 256 + i)];
  __syncthreads();
  float sum = @;
  for (int i = 0; i <= 2 * Radius; i++) sum += weight(i) * tile[threadIdx.x + i];
  if (index < count) out[index] = sum;
}
std::vector<float> filter@(std::vector<float> values) {
  float *data;
  int count = values.size(), blocks = (count + 255) / 256;
  check(cudaMalloc(&data, 2 * count * sizeof(float)));
  check(cudaMemcpy(data, values.data(), count * sizeof(float), cudaMemcpyDefault));
  blur@<2><<<blocks, 256>>>(data, data + count, count);
  blur@<8><<<blocks, 256>>>(data + count, data, count);
  check(cudaMemcpy(values.data(), data, count * sizeof(float), cudaMemcpyDefault));
  check(cudaFree(data));
  return values;
}
"""
PROGRAM = """#include "common.h"
#include <iostream>
#include <map>
std::vector<float> filter@(std::vector<float>);
int main() {
  std::map<float, int> counts;
  for (float value : filter@(std::vector<float>(1000, 1))) counts[value]++;
  std::cout << counts.size() << std::endl;
}
"""
CMAKE_LISTS = """cmake_minimum_required(VERSION 3.24)
project(filters CXX CUDA)
find_package(CUDAToolkit REQUIRED)
set(CMAKE_BUILD_TYPE Release)
file(GLOB kernels *.cu)
add_library(filters ${kernels})
target_compile_options(filters PRIVATE -lineinfo)
set_target_properties(filters PROPERTIES CUDA_SEPARABLE_COMPILATION ON CUDA_RESOLVE_DEVICE_SYMBOLS ON)
target_link_libraries(filters PUBLIC CUDA::cudart_static)
file(GLOB programs *.cpp)
foreach(program ${programs})
  get_filename_component(name ${program} NAME_WE)
  add_executable(${name} ${program})
  target_link_libraries(${name} filters)
endforeach()
"""
MAKEFILE = """NVCC ?= nvcc
kernels := $(patsubst %.cu,$(OUT)%.o,$(wildcard *.cu))
all: $(patsubst %.cpp,$(OUT)%.bin,$(wildcard *.cpp))
.SECONDARY:
$(OUT)%.o: %.cu common.h
\t$(LAUNCHER) $(NVCC) $(GENCODE) -O3 -lineinfo -rdc=true -c $< -o $@
$(OUT)%.o: %.cpp common.h
\t$(LAUNCHER) $(NVCC) -O3 -c $< -o $@
$(OUT)%.bin: $(OUT)%.o $(kernels)
\t$(NVCC) $(GENCODE) $^ -o $@
"""


def toolkits() -> dict[str, object]:
    """`BENCH_TOOLKITS` holds others, as the JSON of `toolkits` in matrix.yaml."""
    return dict(json.loads(os.environ.get("BENCH_TOOLKITS", '{"12.8": {}, "13.0": {}}')))


@dataclass
class Project:
    """A separable library and programs in C++. Size 1 has four `.cu` files and two programs."""

    scratch: Path
    uses_cmake: bool
    size: int

    def checkout(self, name: str) -> Path:
        folder = self.scratch / name / "filters"
        folder.mkdir(parents=True)
        files = {"common.h": HEADER, "weight.cu": "__device__ float weight(int i) { return 1.0f / (1 + i); }\n"}
        files |= {f"filter{index}.cu": KERNEL.replace("@", str(index)) for index in range(4 * self.size - 1)}
        files |= {f"program{index}.cpp": PROGRAM.replace("@", str(index)) for index in range(2 * self.size)}
        files |= {"CMakeLists.txt": CMAKE_LISTS} if self.uses_cmake else {"Makefile": MAKEFILE}
        build = {"cmake": {}} if self.uses_cmake else {"commands": {"build": f"make -j{JOBS}"}}
        axes = {"toolkits": toolkits(), "archs": [f"sm_{arch}" for arch in ARCHS]}
        files["matrix.yaml"] = json.dumps({**axes, "cases": [{"name": "filters", **build}]})
        for file, text in files.items():
            (folder / file).write_text(text)
        shutil.copy(REPOSITORY / "matrix.lock", folder)
        return folder

    def commands(self, nvcc: list[str], arch: int, out: str, launcher: str) -> str:
        if not self.uses_cmake:
            gencode = f"-gencode=arch=compute_{arch},code=sm_{arch}"
            return f"mkdir {out} && make -j{JOBS} OUT={out}/ NVCC='{' '.join(nvcc)}' GENCODE={gencode} LAUNCHER={launcher}"
        settings = {"CUDA_COMPILER": nvcc[0], "CUDA_ARCHITECTURES": f"{arch}-real"}
        settings |= {"CUDA_HOST_COMPILER": nvcc[2], "CXX_COMPILER": nvcc[2]} if nvcc[1:] else {}
        settings |= {"CUDA_COMPILER_LAUNCHER": launcher, "CXX_COMPILER_LAUNCHER": launcher}
        options = " ".join(f"-DCMAKE_{name}={value}" for name, value in settings.items())
        return f"cmake -G Ninja -B {out} {options} && ninja -C {out} -j{JOBS}"

    def by_hand(self, folder: Path, compilers: list[list[str]], launcher: str = "") -> float:
        """Cells run side by side, so that no core idles while one of them configures."""
        cells = enumerate(itertools.product(compilers, ARCHS))
        lines = [self.commands(nvcc, arch, f"out{index}", launcher) for index, (nvcc, arch) in cells]
        caches = f"CCACHE_DIR={self.scratch}/ccache CCACHE_BASEDIR={folder} CCACHE_NOHASHDIR=1"
        return timed(f"printf '%s\\0' {shlex.join(lines)} | {caches} xargs -0 -n1 -P{JOBS} sh -c", folder)

    def compare(self) -> None:
        compilers = [plain_nvcc(name, toolkit) for name, toolkit in toolkits().items()]
        cells = len(compilers) * len(ARCHS)
        peer = "cmake and ninja" if self.uses_cmake else "make"
        label = f"{'CMake' if self.uses_cmake else 'make'}, {6 * self.size} files, {cells} cells"
        cold = matrix(self.checkout("cold"), cells)
        row(f"{label}, cold", peer, self.by_hand(self.checkout("plain"), compilers), cold)
        if not (ccache := installed("ccache")):
            return
        self.by_hand(self.checkout("ccache"), compilers, ccache)
        for state in ["unchanged", "one file edited"]:
            theirs, ours = (self.checkout(f"{side}-{state[:3]}") for side in ["theirs", "ours"])
            for source in [theirs / "filter0.cu", ours / "filter0.cu"] if state != "unchanged" else []:
                source.write_text(source.read_text().replace("float sum = 0", "float sum = 0.5f"))
            row(f"{label}, {state}", "that with ccache", self.by_hand(theirs, compilers, ccache), matrix(ours, cells))


def matrix(folder: Path, cells: int, options: str = "") -> float:
    seconds = timed(f"matrix run --no-run --pull never {options}", folder)
    results = json.loads((folder / "reports/latest/results.json").read_text())
    assert [cell["outcome"] for cell in results["cells"]] == ["built"] * cells
    return seconds


def cmake(scratch: Path) -> None:
    Project(scratch, uses_cmake=True, size=1).compare()


def cmake_large(scratch: Path) -> None:
    Project(scratch, uses_cmake=True, size=10).compare()


def make(scratch: Path) -> None:
    Project(scratch, uses_cmake=False, size=1).compare()


def overhead(scratch: Path) -> None:
    """One cell with nothing to share: what `matrix` adds to a build by hand. Each time is the best of five."""
    name, toolkit = next(iter(toolkits().items()))
    nvcc, project = plain_nvcc(name, toolkit), Project(scratch, uses_cmake=True, size=1)
    options = f"--cuda {name} --arch sm_90"
    by_hand, plain, cold = [], [], []
    for attempt in range(5):
        by_hand.append(timed(project.commands(nvcc, 90, "out", ""), project.checkout(f"hand{attempt}")))
        folder = project.checkout(f"matrix{attempt}")
        plain.append(matrix(folder, 1, f"{options} --no-cache"))
        shutil.rmtree(os.environ["MATRIX_CACHE_DIR"])
        cold.append(matrix(folder, 1, options))
    row("CMake, 6 files, 1 cell, `--no-cache`", "cmake and ninja", min(by_hand), min(plain))
    row("CMake, 6 files, 1 cell, cold", "cmake and ninja", min(by_hand), min(cold))


def pytorch(scratch: Path) -> None:
    """The peer is `--no-cache`, which runs the package's own build."""
    folders = [shutil.copytree(REPOSITORY / "examples/pytorch-extension", scratch / name / "extension") for name in "ab"]
    options = "--cuda 13.0 --arch sm_80,sm_90"
    shell("matrix shell pytorch-extension/13.0/sm_90 -- true", folders[0])
    shutil.copy(folders[0] / "matrix.lock", folders[1])
    plain = matrix(folders[0], 2, f"{options} --no-cache")
    row("PyTorch extension, 2 cells, cold", "no cache", plain, matrix(folders[0], 2, options))
    row("PyTorch extension, 2 cells, unchanged", "no cache", plain, matrix(folders[1], 2, options))
