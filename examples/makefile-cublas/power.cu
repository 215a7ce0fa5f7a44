#include <cublas_v2.h>

#include <utility>
#include <vector>

#include "power.h"

static void blas_try(cublasStatus_t status) {
    if (status == CUBLAS_STATUS_SUCCESS) return;
    std::fprintf(stderr, "cuBLAS failed with status %d\n", int(status));
    std::exit(EXIT_FAILURE);
}

double dominant_eigenvalue(const double *matrix, int n, int iterations) {
    cublasHandle_t blas;
    blas_try(cublasCreate(&blas));
    double *x, *y;
    CUDA_TRY(cudaMalloc(&x, n * sizeof(double)));
    CUDA_TRY(cudaMalloc(&y, n * sizeof(double)));
    std::vector<double> ones(n, 1.0);
    blas_try(cublasSetVector(n, sizeof(double), ones.data(), 1, x, 1));

    double norm = 1;
    for (int i = 0; i < iterations && norm != 0; i++) {
        // Dividing by the last norm within the product saves a pass over x.
        const double scale = 1 / norm, zero = 0;
        blas_try(cublasDgemv(blas, CUBLAS_OP_N, n, n, &scale, matrix, n, x, 1, &zero, y, 1));
        blas_try(cublasDnrm2(blas, n, y, 1, &norm));
        std::swap(x, y);
    }

    CUDA_TRY(cudaFree(x));
    CUDA_TRY(cudaFree(y));
    blas_try(cublasDestroy(blas));
    return norm;
}
