#include <cusolverDn.h>

#include "../check.cuh"

const int n = 3;

// b = A (1, 2, 3), so the solution is known. A is stored by columns.
__global__ void right_hand_side(const double *a, double *b) {
    for (int k = 0; k < n; k++) b[threadIdx.x] += a[k * n + threadIdx.x] * (k + 1);
}

int main() {
    // The leading zero forces a pivot.
    const double a[n * n] = {0, 2, 1, 3, 1, 0, 1, 4, 5};
    double x[n], *d_a = to_device(a), *d_b = device_zeros<double>(n);
    right_hand_side<<<1, n>>>(d_a, d_b);
    CHECK_LAUNCH();

    cusolverDnHandle_t handle;
    int work, info[2], *d_pivots = device_zeros<int>(n), *d_info = device_zeros<int>(2);
    CHECK_STATUS(cusolverDnCreate(&handle));
    CHECK_STATUS(cusolverDnDgetrf_bufferSize(handle, n, n, d_a, n, &work));
    CHECK_STATUS(cusolverDnDgetrf(handle, n, n, d_a, n, device_zeros<double>(work), d_pivots, d_info));
    CHECK_STATUS(cusolverDnDgetrs(handle, CUBLAS_OP_N, n, 1, d_a, n, d_pivots, d_b, n, d_info + 1));
    to_host(info, d_info);
    to_host(x, d_b);
    CHECK_STATUS(cusolverDnDestroy(handle));
    for (int i = 0; i < 2; i++) verify("info", i, info[i], 0);
    for (int i = 0; i < n; i++) verify("x", i, x[i], i + 1, 1e-12);
    return ok();
}
