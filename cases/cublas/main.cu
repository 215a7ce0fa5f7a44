#include <cublas_v2.h>

#include "../check.cuh"

// cuBLAS brings its own device code. This kernel makes the cell's architecture count too.
__global__ void fill(float *a, float *b) {
    a[threadIdx.x] = threadIdx.x % 7;
    b[threadIdx.x] = threadIdx.x % 5;
}

int main() {
    const int n = 16;
    float *d_a = device_zeros<float>(n * n), *d_b = device_zeros<float>(n * n), *d_c = device_zeros<float>(n * n);
    fill<<<1, n * n>>>(d_a, d_b);
    CHECK_LAUNCH();

    const float one = 1, zero = 0;
    cublasHandle_t handle;
    CHECK_STATUS(cublasCreate(&handle));
    CHECK_STATUS(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, d_a, n, d_b, n, &zero, d_c, n));
    float c[n * n];
    to_host(c, d_c);
    CHECK_STATUS(cublasDestroy(handle));

    for (int i = 0; i < n * n; i++) {
        int row = i % n, column = i / n, want = 0;
        for (int k = 0; k < n; k++) want += ((k * n + row) % 7) * ((column * n + k) % 5);
        verify("c", i, c[i], want);
    }
    return ok();
}
