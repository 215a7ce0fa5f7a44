// The program is right. Its case.yaml leaves out `libs: [cublas]`, so cublasCreate_v2 is undefined at the host link.
#include <cublas_v2.h>

#include "../check.cuh"

int main() {
    const float x[] = {1, -2, 3, -4};
    float *d_x = to_device(x), sum = 0;
    cublasHandle_t handle;
    CHECK_STATUS(cublasCreate(&handle));
    CHECK_STATUS(cublasSasum(handle, 4, d_x, 1, &sum));
    CHECK_STATUS(cublasDestroy(handle));
    verify("sum", 0, sum, 10);
    return ok();
}
