// cublasCreate has been seen to raise errors internally and still succeed. A right result shows that they are noise.
#include <cublas_v2.h>

#include "../check.cuh"

__global__ void count(float *x) { x[threadIdx.x] = threadIdx.x + 1; }

int main() {
    cublasHandle_t handle;
    CHECK_STATUS(cublasCreate(&handle));
    CHECK(cudaGetLastError());

    const int n = 32;
    float *d_x = device_zeros<float>(n), dot = 0;
    count<<<1, n>>>(d_x);
    CHECK_LAUNCH();
    CHECK_STATUS(cublasSdot(handle, n, d_x, 1, d_x, 1, &dot));
    CHECK_STATUS(cublasDestroy(handle));
    verify("dot", 0, dot, n * (n + 1) * (2 * n + 1) / 6);
    return ok();
}
