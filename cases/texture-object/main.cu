#include "../check.cuh"

// Texel i is centered on i + 0.5, so i + 1 lies halfway to the next one.
__global__ void midpoints(cudaTextureObject_t source, float *out) {
    out[threadIdx.x] = tex1D<float>(source, threadIdx.x + 1.0f);
}

int main() {
    const int n = 64;
    float in[n + 1], out[n];
    for (int i = 0; i <= n; i++) in[i] = 2 * i;

    cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
    cudaArray_t array;
    CHECK(cudaMallocArray(&array, &format, n + 1));
    CHECK(cudaMemcpy2DToArray(array, 0, 0, in, sizeof in, sizeof in, 1, cudaMemcpyHostToDevice));

    cudaResourceDesc resource = {};
    resource.resType = cudaResourceTypeArray;
    resource.res.array.array = array;
    cudaTextureDesc sampling = {};
    sampling.addressMode[0] = cudaAddressModeClamp;
    sampling.filterMode = cudaFilterModeLinear;
    cudaTextureObject_t source;
    CHECK(cudaCreateTextureObject(&source, &resource, &sampling, NULL));

    float *d_out = device_zeros<float>(n);
    midpoints<<<1, n>>>(source, d_out);
    CHECK_LAUNCH();
    CHECK(cudaDestroyTextureObject(source));
    to_host(out, d_out);
    for (int i = 0; i < n; i++) verify("out", i, out[i], 2 * i + 1, 1e-2);
    return ok();
}
