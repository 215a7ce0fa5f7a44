#include <memory>
#include <stdexcept>
#include <string>

#include "color.cuh"

namespace grayscale {
namespace {

constexpr unsigned threads = 256;

void check(cudaError_t error) {
    if (error != cudaSuccess) {
        throw std::runtime_error(std::string(cudaGetErrorName(error)) + ": " + cudaGetErrorString(error));
    }
}

struct CudaFree {
    void operator()(void *memory) const { cudaFree(memory); }
};

template <typename T>
std::unique_ptr<T, CudaFree> upload(const std::vector<T> &host) {
    T *memory;
    check(cudaMalloc(&memory, host.size() * sizeof(T)));
    std::unique_ptr<T, CudaFree> device(memory);
    check(cudaMemcpy(memory, host.data(), host.size() * sizeof(T), cudaMemcpyHostToDevice));
    return device;
}

// Runs a kernel with one thread for each pixel, and returns its output buffer.
template <typename T>
std::vector<T> for_each_pixel(void (*kernel)(const Rgb *, size_t, T *), const std::vector<Rgb> &pixels, size_t outputs) {
    std::vector<T> result(outputs);
    if (pixels.empty()) return result;
    auto in = upload(pixels);
    auto out = upload(result);
    kernel<<<(pixels.size() + threads - 1) / threads, threads>>>(in.get(), pixels.size(), out.get());
    check(cudaGetLastError());
    check(cudaMemcpy(result.data(), out.get(), outputs * sizeof(T), cudaMemcpyDeviceToHost));
    return result;
}

}  // namespace

__global__ void convert_kernel(const Rgb *pixels, size_t count, std::uint8_t *gray) {
    size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < count) gray[i] = luma(pixels[i]);
}

__global__ void histogram_kernel(const Rgb *pixels, size_t count, unsigned *bins) {
    size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
    if (i < count) atomicAdd(&bins[luma(pixels[i])], 1u);
}

std::vector<std::uint8_t> convert(const std::vector<Rgb> &pixels) {
    return for_each_pixel(convert_kernel, pixels, pixels.size());
}

std::vector<unsigned> histogram(const std::vector<Rgb> &pixels) {
    return for_each_pixel(histogram_kernel, pixels, 256);
}

}  // namespace grayscale
