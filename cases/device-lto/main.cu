#include "../check.cuh"

__device__ int square(int x);

__global__ void apply(int *out) { out[threadIdx.x] = square(threadIdx.x + 1); }

int main() {
    const int n = 64;
    int out[n], *d_out = device_zeros<int>(n);
    apply<<<1, n>>>(d_out);
    CHECK_LAUNCH();
    to_host(out, d_out);
    for (int i = 0; i < n; i++) verify("out", i, out[i], (i + 1) * (i + 1));
    return ok();
}
