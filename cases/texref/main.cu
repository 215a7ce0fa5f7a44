#include "../check.cuh"

texture<float, cudaTextureType1D, cudaReadModeElementType> source;

__global__ void fetch(float *out) { out[threadIdx.x] = tex1Dfetch(source, int(threadIdx.x)); }

int main() {
    const int n = 64;
    float in[n], out[n];
    for (int i = 0; i < n; i++) in[i] = i + 0.5f;
    float *d_in = to_device(in), *d_out = device_zeros<float>(n);
    CHECK(cudaBindTexture(NULL, source, d_in, sizeof in));
    fetch<<<1, n>>>(d_out);
    CHECK_LAUNCH();
    CHECK(cudaUnbindTexture(source));
    to_host(out, d_out);
    for (int i = 0; i < n; i++) verify("out", i, out[i], in[i]);
    return ok();
}
