#include "../check.cuh"

__global__ void twice(int *x) { x[threadIdx.x] *= 2; }

int main() {
    const int n = 256;
    int *x;
    CHECK(cudaMallocManaged(&x, n * sizeof(int)));
    for (int i = 0; i < n; i++) x[i] = i + 1;
    twice<<<1, n>>>(x);
    CHECK_LAUNCH();
    for (int i = 0; i < n; i++) verify("x", i, x[i], 2 * (i + 1));
    CHECK(cudaFree(x));
    return ok();
}
