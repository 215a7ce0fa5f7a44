#include "../check.cuh"

__global__ void count(int *out) { out[threadIdx.x] = threadIdx.x + 1; }

int main() {
    // No GPU has a pebibyte.
    void *huge;
    cudaError_t error = cudaMalloc(&huge, size_t(1) << 50);
    if (error != cudaErrorMemoryAllocation) CHECK(error);
    // Reading the error also clears it, so that the launch below isn't blamed for it.
    verify("last error", 0, cudaGetLastError(), cudaErrorMemoryAllocation);

    const int n = 64;
    int out[n], *d_out = device_zeros<int>(n);
    count<<<1, n>>>(d_out);
    CHECK_LAUNCH();
    to_host(out, d_out);
    for (int i = 0; i < n; i++) verify("out", i, out[i], i + 1);
    return ok();
}
