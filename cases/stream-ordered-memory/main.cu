#include "../check.cuh"

__global__ void count(int *out) { out[threadIdx.x] = threadIdx.x + 1; }

int main() {
    const int n = 256;
    int out[n] = {}, *d_out;
    cudaStream_t stream;
    CHECK(cudaStreamCreate(&stream));
    CHECK(cudaMallocAsync((void **)&d_out, sizeof out, stream));
    CHECK(cudaMemsetAsync(d_out, 0, sizeof out, stream));
    count<<<1, n, 0, stream>>>(d_out);
    CHECK(cudaGetLastError());
    CHECK(cudaMemcpyAsync(out, d_out, sizeof out, cudaMemcpyDeviceToHost, stream));
    CHECK(cudaFreeAsync(d_out, stream));
    CHECK(cudaStreamSynchronize(stream));
    for (int i = 0; i < n; i++) verify("out", i, out[i], i + 1);
    return ok();
}
