#include "../check.cuh"

template <typename... Terms>
__device__ int sum(Terms... terms) {
    if constexpr (sizeof...(terms) == 0) {
        return 0;
    } else {
        return (terms + ...);
    }
}

__global__ void apply(int *out) {
    auto [x, y] = make_int2(threadIdx.x, 10);
    out[threadIdx.x] = sum(x, y, 1) + sum();
}

int main() {
    const int n = 32;
    int out[n], *d_out = device_zeros<int>(n);
    apply<<<1, n>>>(d_out);
    CHECK_LAUNCH();
    to_host(out, d_out);
    for (int i = 0; i < n; i++) verify("out", i, out[i], i + 11);
    return ok();
}
