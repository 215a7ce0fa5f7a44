#include <cstdint>

__global__ void clamp_add(const float *a, const float *b, float limit, float *out, int64_t count) {
    int64_t i = blockIdx.x * int64_t(blockDim.x) + threadIdx.x;
    if (i < count) out[i] = fminf(a[i] + b[i], limit);
}

cudaError_t launch(const float *a, const float *b, float limit, float *out, int64_t count, cudaStream_t stream) {
    if (count > 0) clamp_add<<<(count + 255) / 256, 256, 0, stream>>>(a, b, limit, out, count);
    return cudaGetLastError();
}
