#include <curand.h>

#include "../check.cuh"

__global__ void count_inside(const float2 *points, int *inside) {
    float2 p = points[blockIdx.x * blockDim.x + threadIdx.x];
    if (p.x * p.x + p.y * p.y <= 1) atomicAdd(inside, 1);
}

int main() {
    const int n = 1 << 18;
    float2 *d_points = device_zeros<float2>(n);
    curandGenerator_t generator;
    CHECK_STATUS(curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_PHILOX4_32_10));
    CHECK_STATUS(curandSetPseudoRandomGeneratorSeed(generator, 1));
    CHECK_STATUS(curandGenerateUniform(generator, &d_points->x, 2 * n));

    int inside[1], *d_inside = device_zeros<int>(1);
    count_inside<<<n / 256, 256>>>(d_points, d_inside);
    CHECK_LAUNCH();
    CHECK_STATUS(curandDestroyGenerator(generator));
    to_host(inside, d_inside);
    // The tolerance is six standard deviations.
    verify("pi", 0, 4.0 * inside[0] / n, 3.14159, 0.02);
    return ok();
}
