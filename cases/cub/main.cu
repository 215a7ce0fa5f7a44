#include <cub/block/block_reduce.cuh>

#include "../check.cuh"

const int threads = 128;

__global__ void sum(int *out) {
    typedef cub::BlockReduce<int, threads> Reduce;
    __shared__ Reduce::TempStorage storage;
    int total = Reduce(storage).Sum(int(threadIdx.x + blockIdx.x));
    if (threadIdx.x == 0) out[blockIdx.x] = total;
}

int main() {
    const int blocks = 4;
    int out[blocks], *d_out = device_zeros<int>(blocks);
    sum<<<blocks, threads>>>(d_out);
    CHECK_LAUNCH();
    to_host(out, d_out);
    for (int i = 0; i < blocks; i++) verify("out", i, out[i], threads * (threads - 1) / 2 + threads * i);
    return ok();
}
