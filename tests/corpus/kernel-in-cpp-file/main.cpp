#include <cuda_runtime.h>
__global__ void run(int *v) { v[threadIdx.x] = 0; }
int main() {}
