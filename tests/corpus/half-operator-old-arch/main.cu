#include <cuda_fp16.h>
__global__ void run(__half *v) { v[0] = v[1] + v[2]; }
int main() {}
