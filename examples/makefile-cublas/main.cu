#include <cmath>

#include "power.h"

// A[i][j] = min(i, j), counting from 1. Its eigenvalues have a closed form.
__global__ void fill(double *matrix, int n) {
    int column = blockIdx.x;
    for (int row = threadIdx.x; row < n; row += blockDim.x) matrix[column * n + row] = min(row, column) + 1;
}

int main(int argc, char **argv) {
    int n = argc > 1 ? std::atoi(argv[1]) : 100;
    if (n < 1 || n > 10000) {
        std::fprintf(stderr, "usage: %s [size from 1 to 10000]\n", argv[0]);
        return EXIT_FAILURE;
    }

    double *matrix;
    CUDA_TRY(cudaMalloc(&matrix, sizeof(double) * n * n));
    fill<<<n, 128>>>(matrix, n);
    CUDA_TRY(cudaGetLastError());
    double found = dominant_eigenvalue(matrix, n, 30);
    CUDA_TRY(cudaFree(matrix));

    double sine = std::sin(M_PI / (4 * n + 2)), exact = 1 / (4 * sine * sine);
    std::printf("n = %d: found %.9g, exact %.9g\n", n, found, exact);
    return std::fabs(found - exact) <= 1e-9 * exact ? EXIT_SUCCESS : EXIT_FAILURE;
}
