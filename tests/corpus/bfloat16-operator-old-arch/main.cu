#include <cuda_bf16.h>
__global__ void run(__nv_bfloat16 *v) { v[0] += v[1]; }
int main() {}
