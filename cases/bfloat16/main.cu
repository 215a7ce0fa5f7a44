#include <cuda_bf16.h>

#include "../check.cuh"

__global__ void square_plus_one(float *out) {
    __nv_bfloat16 x = __float2bfloat16(threadIdx.x);
    out[threadIdx.x] = __bfloat162float(__hfma(x, x, __float2bfloat16(1)));
}

int main() {
    // Every result fits in 8 bits of precision, so the comparison is exact.
    const int n = 16;
    float out[n], *d_out = device_zeros<float>(n);
    square_plus_one<<<1, n>>>(d_out);
    CHECK_LAUNCH();
    to_host(out, d_out);
    for (int i = 0; i < n; i++) verify("out", i, out[i], i * i + 1);
    return ok();
}
