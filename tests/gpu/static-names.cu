// Host and device must agree on names that depend on the file, also when their steps come from different builds.
#include <cstdio>

namespace {
__device__ int offset = 2;
__global__ void add(int *value) { *value += offset; }
}
static __global__ void set(int *value) { *value = 5; }

int main() {
    int *cell = 0, value = 0;
    cudaMalloc(&cell, sizeof value);
    set<<<1, 1>>>(cell);
    add<<<1, 1>>>(cell);
    cudaMemcpy(&value, cell, sizeof value, cudaMemcpyDeviceToHost);
    printf("%d\n", value);
}
