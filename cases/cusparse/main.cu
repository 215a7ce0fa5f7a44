#include <cusparse.h>

#include "../check.cuh"

// cuSPARSE brings its own device code. This kernel makes the cell's architecture count too.
__global__ void count(float *x) { x[threadIdx.x] = threadIdx.x + 1; }

int main() {
    // | 1 0 2 |   | 1 |   |  7 |
    // | 0 3 0 | * | 2 | = |  6 |
    // | 4 0 5 |   | 3 |   | 19 |
    const int n = 3, nonzeros = 5, offsets[] = {0, 2, 3, 5}, columns[] = {0, 2, 1, 0, 2};
    const float values[] = {1, 2, 3, 4, 5}, want[] = {7, 6, 19}, one = 1, zero = 0;
    float out[n], *d_x = device_zeros<float>(n), *d_y = device_zeros<float>(n);
    count<<<1, n>>>(d_x);
    CHECK_LAUNCH();

    cusparseHandle_t handle;
    cusparseSpMatDescr_t a;
    cusparseDnVecDescr_t x, y;
    CHECK_STATUS(cusparseCreate(&handle));
    CHECK_STATUS(cusparseCreateCsr(&a, n, n, nonzeros, to_device(offsets), to_device(columns), to_device(values),
                                   CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F));
    CHECK_STATUS(cusparseCreateDnVec(&x, n, d_x, CUDA_R_32F));
    CHECK_STATUS(cusparseCreateDnVec(&y, n, d_y, CUDA_R_32F));

    // The default algorithm was renamed during 11.x, but it has always been 0.
    const cusparseSpMVAlg_t algorithm = cusparseSpMVAlg_t(0);
    const cusparseOperation_t as_is = CUSPARSE_OPERATION_NON_TRANSPOSE;
    size_t bytes;
    CHECK_STATUS(cusparseSpMV_bufferSize(handle, as_is, &one, a, x, &zero, y, CUDA_R_32F, algorithm, &bytes));
    char *d_work = device_zeros<char>(bytes + 1);  // The size may be 0.
    CHECK_STATUS(cusparseSpMV(handle, as_is, &one, a, x, &zero, y, CUDA_R_32F, algorithm, d_work));
    to_host(out, d_y);
    CHECK_STATUS(cusparseDestroy(handle));
    for (int i = 0; i < n; i++) verify("y", i, out[i], want[i]);
    return ok();
}
