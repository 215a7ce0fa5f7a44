// 256 KiB, more than an H100 has. Each thread reads what another wrote, so the compiler can't drop the array.
extern "C" __global__ void mirror(int *out) {
    const int words = 256 * 1024 / sizeof(int);
    __shared__ int tile[words];
    for (int i = threadIdx.x; i < words; i += blockDim.x) tile[i] = i;
    __syncthreads();
    out[threadIdx.x] = tile[words - 1 - threadIdx.x];
}
