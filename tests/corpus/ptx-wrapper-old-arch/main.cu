#include <cuda/ptx>
__global__ void run() { cuda::ptx::fence_proxy_async(); }
int main() {}
