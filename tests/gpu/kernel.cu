extern "C" __global__ void fill(int *out, long long offset) { out[threadIdx.x + offset] = threadIdx.x; }
