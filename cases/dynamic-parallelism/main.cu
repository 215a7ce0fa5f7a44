#include "../check.cuh"

const int rows = 4, columns = 32;

__global__ void child(int *out, int first) { out[first + threadIdx.x] = first + threadIdx.x + 1; }

// A parent isn't complete until its children are, so the host's wait covers both.
__global__ void parent(int *out, cudaError_t *errors) {
    child<<<1, columns>>>(out, threadIdx.x * columns);
    errors[threadIdx.x] = cudaGetLastError();
}

int main() {
    int out[rows * columns], *d_out = device_zeros<int>(rows * columns);
    cudaError_t errors[rows], *d_errors = device_zeros<cudaError_t>(rows);
    parent<<<1, rows>>>(d_out, d_errors);
    CHECK_LAUNCH();
    to_host(errors, d_errors);
    for (int i = 0; i < rows; i++) check_cuda(errors[i], "child launch");
    to_host(out, d_out);
    for (int i = 0; i < rows * columns; i++) verify("out", i, out[i], i + 1);
    return ok();
}
