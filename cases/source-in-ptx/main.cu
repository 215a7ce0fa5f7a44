#include "../check.cuh"

// The comment inside the kernel is the test: nvcc copies that line into the PTX, and ptxas has to read it.
__global__ void area(int *out) {
    int side = threadIdx.x + 1;
    out[threadIdx.x] = side * side;  // Fläche = Größe²
}

int main() {
    const int n = 32;
    int out[n], *d_out = device_zeros<int>(n);
    area<<<1, n>>>(d_out);
    CHECK_LAUNCH();
    to_host(out, d_out);
    for (int i = 0; i < n; i++) verify("out", i, out[i], (i + 1) * (i + 1));
    return ok();
}
