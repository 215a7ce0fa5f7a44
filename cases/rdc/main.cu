#include "../check.cuh"

extern __device__ int offset;
__device__ int triple(int x);

__global__ void apply(int *out) { out[threadIdx.x] = triple(threadIdx.x) + offset; }

int main() {
    const int n = 64;
    int out[n], *d_out = device_zeros<int>(n);
    apply<<<1, n>>>(d_out);
    CHECK_LAUNCH();
    to_host(out, d_out);
    for (int i = 0; i < n; i++) verify("out", i, out[i], 3 * i + 7);
    return ok();
}
