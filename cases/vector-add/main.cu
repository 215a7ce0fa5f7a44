#include "../check.cuh"

__global__ void add(const float *a, const float *b, float *sum, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) sum[i] = a[i] + b[i];
}

int main() {
    const int n = 1000;
    float a[n], b[n], sum[n];
    for (int i = 0; i < n; i++) {
        a[i] = i;
        b[i] = 2 * i + 1;
    }
    float *d_a = to_device(a), *d_b = to_device(b), *d_sum = device_zeros<float>(n);
    add<<<(n + 255) / 256, 256>>>(d_a, d_b, d_sum, n);
    CHECK_LAUNCH();
    to_host(sum, d_sum);
    for (int i = 0; i < n; i++) verify("sum", i, sum[i], 3 * i + 1);
    return ok();
}
