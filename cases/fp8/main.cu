#include <cuda_fp8.h>

#include "../check.cuh"

__global__ void round_trip(float *x) { x[threadIdx.x] = float(__nv_fp8_e4m3(x[threadIdx.x])); }

int main() {
    // E4M3 keeps three bits of fraction and saturates at 448.
    const int n = 5;
    float x[n] = {1, 1.1f, -3.3f, 21.5f, 1000};
    const float want[n] = {1, 1.125f, -3.25f, 22, 448};
    float *d_x = to_device(x);
    round_trip<<<1, n>>>(d_x);
    CHECK_LAUNCH();
    to_host(x, d_x);
    for (int i = 0; i < n; i++) verify("x", i, x[i], want[i]);
    return ok();
}
