// The folder's name is the test: -G writes this file's path into the PTX, where ptxas 6.5 could not parse it.
#include "../check.cuh"

__global__ void odd_numbers(int *out) { out[threadIdx.x] = 2 * threadIdx.x + 1; }

int main() {
    const int n = 32;
    int out[n], *d_out = device_zeros<int>(n);
    odd_numbers<<<1, n>>>(d_out);
    CHECK_LAUNCH();
    to_host(out, d_out);
    for (int i = 0; i < n; i++) verify("out", i, out[i], 2 * i + 1);
    return ok();
}
