#include "../check.cuh"

const int n = 128;

// Inline PTX, because cuda::memcpy_async falls back to a plain copy where the instruction is missing.
__global__ void reverse(const int *in, int *out) {
    __shared__ int tile[n];
    unsigned to = __cvta_generic_to_shared(tile + threadIdx.x);
    size_t from = __cvta_generic_to_global(in + threadIdx.x);
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(to), "l"(from) : "memory");
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncthreads();
    out[threadIdx.x] = tile[n - 1 - threadIdx.x];
}

int main() {
    int in[n], out[n];
    for (int i = 0; i < n; i++) in[i] = i + 1;
    int *d_in = to_device(in), *d_out = device_zeros<int>(n);
    reverse<<<1, n>>>(d_in, d_out);
    CHECK_LAUNCH();
    to_host(out, d_out);
    for (int i = 0; i < n; i++) verify("out", i, out[i], n - i);
    return ok();
}
