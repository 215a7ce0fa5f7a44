#include <cuda_fp16.h>
static __device__ void atomicAdd(__half *p, __half v) {}
int main() {}
