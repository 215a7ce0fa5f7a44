#ifndef POWER_H
#define POWER_H

#include <cstdio>
#include <cstdlib>

#define CUDA_TRY(call)                                                                         \
    do {                                                                                       \
        cudaError_t error = (call);                                                            \
        if (error != cudaSuccess) {                                                            \
            std::fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, cudaGetErrorString(error));            \
            std::exit(EXIT_FAILURE);                                                           \
        }                                                                                      \
    } while (0)

// The magnitude of the dominant eigenvalue of an n x n matrix in device memory.
double dominant_eigenvalue(const double *matrix, int n, int iterations);

#endif
