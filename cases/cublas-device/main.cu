#include <cublas_v2.h>

#include "../check.cuh"

// cuBLAS launches child kernels, which can't read this thread's stack, so alpha is in global memory.
__global__ void axpy(int n, const float *alpha, const float *x, float *y, int *status) {
    cublasHandle_t handle;
    *status = cublasCreate(&handle);
    if (*status != CUBLAS_STATUS_SUCCESS) return;
    *status = cublasSaxpy(handle, n, alpha, x, 1, y, 1);
    cublasStatus_t destroyed = cublasDestroy(handle);
    if (*status == CUBLAS_STATUS_SUCCESS) *status = destroyed;
}

int main() {
    const int n = 4;
    const float alpha[] = {2}, x[n] = {1, 2, 3, 4};
    float y[n] = {10, 10, 10, 10};
    float *d_alpha = to_device(alpha), *d_x = to_device(x), *d_y = to_device(y);
    int status[1], *d_status = device_zeros<int>(1);
    axpy<<<1, 1>>>(n, d_alpha, d_x, d_y, d_status);
    CHECK_LAUNCH();
    to_host(status, d_status);
    check_status(status[0], "cuBLAS in the kernel");
    to_host(y, d_y);
    for (int i = 0; i < n; i++) verify("y", i, y[i], 2 * x[i] + 10);
    return ok();
}
