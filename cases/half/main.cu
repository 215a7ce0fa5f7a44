#include <cuda_fp16.h>

#include "../check.cuh"

__global__ void square_plus_one(float2 *out) {
    __half2 x = __floats2half2_rn(threadIdx.x, 0.5f * threadIdx.x);
    out[threadIdx.x] = __half22float2(__hfma2(x, x, __float2half2_rn(1)));
}

int main() {
    // Every result fits in 11 bits of precision, so the comparison is exact.
    const int n = 32;
    float2 out[n], *d_out = device_zeros<float2>(n);
    square_plus_one<<<1, n>>>(d_out);
    CHECK_LAUNCH();
    to_host(out, d_out);
    for (int i = 0; i < n; i++) {
        verify("low", i, out[i].x, i * i + 1);
        verify("high", i, out[i].y, 0.25 * i * i + 1);
    }
    return ok();
}
