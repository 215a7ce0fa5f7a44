// Over the 48 KiB that ptxas allows a plain target, yet within what an H100 has.
#include "../check.cuh"

const int words = 192 * 1024 / sizeof(int), threads = 256;

// Each thread reads what another wrote, so the compiler can't drop the array.
__global__ void mirror(int *out) {
    __shared__ int tile[words];
    for (int i = threadIdx.x; i < words; i += threads) tile[i] = i;
    __syncthreads();
    int sum = 0;
    for (int i = threadIdx.x; i < words; i += threads) sum += tile[words - 1 - i];
    out[threadIdx.x] = sum;
}

int main() {
    int out[threads], *d_out = device_zeros<int>(threads);
    mirror<<<1, threads>>>(d_out);
    CHECK_LAUNCH();
    to_host(out, d_out);
    for (int t = 0; t < threads; t++) {
        int want = 0;
        for (int i = t; i < words; i += threads) want += words - 1 - i;
        verify("out", t, out[t], want);
    }
    return ok();
}
