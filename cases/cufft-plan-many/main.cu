#include <cufft.h>

#include <cmath>

#include "../check.cuh"

// Not square, so that swapped dimensions give a wrong result.
const int rows = 8, columns = 12, points = rows * columns, batch = 3;

__host__ __device__ cufftComplex sample(int i) { return make_cuComplex(i % 7 - 3, i % 11 - 5); }

__global__ void fill(cufftComplex *data) { data[threadIdx.x] = sample(threadIdx.x); }

int main() {
    cufftComplex out[batch * points], *d_data = device_zeros<cufftComplex>(batch * points);
    fill<<<1, batch * points>>>(d_data);
    CHECK_LAUNCH();

    int shape[] = {rows, columns};
    cufftHandle plan;
    CHECK_STATUS(cufftPlanMany(&plan, 2, shape, shape, 1, points, shape, 1, points, CUFFT_C2C, batch));
    CHECK_STATUS(cufftExecC2C(plan, d_data, d_data, CUFFT_FORWARD));
    to_host(out, d_data);
    CHECK_STATUS(cufftDestroy(plan));

    for (int i = 0; i < batch * points; i++) {
        int first = i / points * points, u = i % points / columns, v = i % columns;
        double real = 0, imaginary = 0;
        for (int j = 0; j < points; j++) {
            double angle = -2 * M_PI * (double(u * (j / columns)) / rows + double(v * (j % columns)) / columns);
            cufftComplex x = sample(first + j);
            real += x.x * std::cos(angle) - x.y * std::sin(angle);
            imaginary += x.x * std::sin(angle) + x.y * std::cos(angle);
        }
        verify("real", i, out[i].x, real, 1e-3);
        verify("imaginary", i, out[i].y, imaginary, 1e-3);
    }
    return ok();
}
