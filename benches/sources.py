"""The files of the projects that the benchmark generates. `@` stands for a file's number."""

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
TORCH_KERNEL = """#include <ATen/core/Tensor.h>
#include <ATen/Dispatch.h>
#include <ATen/ops/empty_like.h>
#include <c10/cuda/CUDAStream.h>
template <typename T> __global__ void shift@(const T *in, T *out, int64_t count) {
  int64_t index = blockIdx.x * int64_t(blockDim.x) + threadIdx.x;
  if (index < count) out[index] = in[index] + T(@);
}
at::Tensor shifted@(const at::Tensor &in) {
  at::Tensor out = at::empty_like(in);
  AT_DISPATCH_FLOATING_TYPES(in.scalar_type(), "shift", [&] {
    shift@<<<(in.numel() + 255) / 256, 256, 0, c10::cuda::getCurrentCUDAStream()>>>(
        in.data_ptr<scalar_t>(), out.data_ptr<scalar_t>(), in.numel());
  });
  return out;
}
"""
TORCH_BINDING = """#include <ATen/core/Tensor.h>
#include <torch/library.h>
at::Tensor shifted@(const at::Tensor &);
TORCH_LIBRARY_FRAGMENT(shifts, library) { library.def("shifted@", shifted@); }
"""
SETUP_PY = """from glob import glob
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
flags = {"cxx": ["-O3"], "nvcc": ["-O3", "-lineinfo"]}
extension = CUDAExtension("shifts", sorted(glob("*.cu") + glob("*.cpp")), extra_compile_args=flags)
setup(name="shifts", py_modules=[], ext_modules=[extension], cmdclass={"build_ext": BuildExtension})
"""


def numbered(name: str, text: str, count: int) -> dict[str, str]:
    return {name.replace("@", str(index)): text.replace("@", str(index)) for index in range(count)}


def filters(size: int) -> dict[str, str]:
    """A separable library and programs in C++. Size 1 has four `.cu` files and two programs."""
    files = {"common.h": HEADER, "weight.cu": "__device__ float weight(int i) { return 1.0f / (1 + i); }\n"}
    return files | numbered("filter@.cu", KERNEL, 4 * size - 1) | numbered("program@.cpp", PROGRAM, 2 * size)


def extension(size: int) -> dict[str, str]:
    """A PyTorch extension. Size 1 has one `.cu` file and one `.cpp` file."""
    return {"setup.py": SETUP_PY} | numbered("shift@.cu", TORCH_KERNEL, size) | numbered("bind@.cpp", TORCH_BINDING, size)
