#include <mma.h>
__global__ void run() { nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> sum; }
int main() {}
