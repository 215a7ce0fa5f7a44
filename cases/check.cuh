// What every stock case shares. A failed call exits 1, which is the `run` or `load` stage.
// A wrong result exits 0 without printing `ok`, which is the `verify` stage.
// Every cell compiles this header, on nvcc from 9.2 on, so it stays small and within C++11.
#pragma once

#include <cstdio>
#include <cstdlib>

#define CHECK(call) check_cuda((call), #call)

// For cuBLAS, cuFFT and the other libraries, whose status is 0 on success.
#define CHECK_STATUS(call) check_status((call), #call)

// A launch reports a bad configuration or missing code at once, but a fault only when waited for.
#define CHECK_LAUNCH()                  \
    do {                                \
        CHECK(cudaGetLastError());      \
        CHECK(cudaDeviceSynchronize()); \
    } while (0)

inline void check_cuda(cudaError_t error, const char *call) {
    if (error == cudaSuccess) return;
    std::fprintf(stderr, "%s: %s: %s\n", call, cudaGetErrorName(error), cudaGetErrorString(error));
    std::exit(1);
}

inline void check_status(int status, const char *call) {
    if (status == 0) return;
    std::fprintf(stderr, "%s: status %d\n", call, status);
    std::exit(1);
}

// Written so that a NaN counts as wrong.
inline void verify(const char *what, int index, double got, double want, double tolerance = 0) {
    if (got - want <= tolerance && want - got <= tolerance) return;
    std::printf("wrong result: %s[%d] is %.9g, expected %.9g\n", what, index, got, want);
    std::exit(0);
}

inline int ok() {
    std::puts("ok");
    return 0;
}

// Zeroed, so that a result left by an earlier program can't stand in for a kernel that never ran.
template <typename T>
T *device_zeros(size_t count) {
    T *device;
    CHECK(cudaMalloc(&device, count * sizeof(T)));
    CHECK(cudaMemset(device, 0, count * sizeof(T)));
    CHECK(cudaDeviceSynchronize());
    return device;
}

template <typename T, size_t N>
T *to_device(const T (&host)[N]) {
    T *device;
    CHECK(cudaMalloc(&device, sizeof host));
    CHECK(cudaMemcpy(device, host, sizeof host, cudaMemcpyHostToDevice));
    return device;
}

template <typename T, size_t N>
void to_host(T (&host)[N], const T *device) {
    CHECK(cudaMemcpy(host, device, sizeof host, cudaMemcpyDeviceToHost));
}
