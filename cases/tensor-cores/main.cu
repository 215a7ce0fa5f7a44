#include <mma.h>

#include "../check.cuh"

namespace wmma = nvcuda::wmma;

const int n = 16;

__global__ void multiply(float *c) {
    __shared__ __align__(32) __half a[n * n];
    __shared__ __align__(32) __half b[n * n];
    for (int i = threadIdx.x; i < n * n; i += blockDim.x) {
        a[i] = __float2half(i % 7);
        b[i] = __float2half(i % 5);
    }
    __syncthreads();

    wmma::fragment<wmma::matrix_a, n, n, n, __half, wmma::row_major> left;
    wmma::fragment<wmma::matrix_b, n, n, n, __half, wmma::row_major> right;
    wmma::fragment<wmma::accumulator, n, n, n, float> product;
    wmma::load_matrix_sync(left, a, n);
    wmma::load_matrix_sync(right, b, n);
    wmma::fill_fragment(product, 0.0f);
    wmma::mma_sync(product, left, right, product);
    wmma::store_matrix_sync(c, product, n, wmma::mem_row_major);
}

int main() {
    float c[n * n], *d_c = device_zeros<float>(n * n);
    multiply<<<1, 32>>>(d_c);
    CHECK_LAUNCH();
    to_host(c, d_c);
    for (int i = 0; i < n * n; i++) {
        int row = i / n, column = i % n, want = 0;
        for (int k = 0; k < n; k++) want += ((row * n + k) % 7) * ((k * n + column) % 5);
        verify("c", i, c[i], want);
    }
    return ok();
}
