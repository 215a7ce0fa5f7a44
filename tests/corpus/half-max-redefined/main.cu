#include <cuda_fp16.h>
__device__ __half __hmax(const __half a, const __half b) { return a; }
int main() {}
