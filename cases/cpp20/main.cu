#include "../check.cuh"

template <typename T>
concept Multipliable = requires(T x) { x * x; };

template <Multipliable T>
__device__ T square(T x) {
    return x * x;
}

__global__ void apply(int *out) {
    auto next = []<typename T>(T x) { return x + T(1); };
    out[threadIdx.x] = square(next(threadIdx.x));
}

int main() {
    const int n = 32;
    int out[n], *d_out = device_zeros<int>(n);
    apply<<<1, n>>>(d_out);
    CHECK_LAUNCH();
    to_host(out, d_out);
    for (int i = 0; i < n; i++) verify("out", i, out[i], (i + 1) * (i + 1));
    return ok();
}
