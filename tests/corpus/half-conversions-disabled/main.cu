#include <cuda_fp16.h>
__global__ void run(__half *v) { v[0] = 1.0f; }
int main() {}
