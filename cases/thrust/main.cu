#include <thrust/execution_policy.h>
#include <thrust/scan.h>
#include <thrust/system_error.h>

#include "../check.cuh"

__global__ void count(int *x) { x[threadIdx.x] = threadIdx.x + 1; }

int main() {
    // A plain launch comes first, since Thrust can report missing device code under another error.
    const int n = 1000;
    int x[n], *d_x = device_zeros<int>(n);
    count<<<1, n>>>(d_x);
    CHECK_LAUNCH();
    try {
        thrust::inclusive_scan(thrust::device, d_x, d_x + n, d_x);
    } catch (const thrust::system_error &error) {
        check_cuda(cudaError_t(error.code().value()), "thrust::inclusive_scan");
    }
    to_host(x, d_x);
    for (int i = 0; i < n; i++) verify("x", i, x[i], (i + 1) * (i + 2) / 2);
    return ok();
}
