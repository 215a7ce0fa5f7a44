// Prints a number that fast math changes.
#include <cstdio>

__global__ void sine(float *value) { *value = sinf(*value); }

int main() {
    float *cell = 0, value = 12345.678f;
    cudaMalloc(&cell, sizeof value);
    cudaMemcpy(cell, &value, sizeof value, cudaMemcpyHostToDevice);
    sine<<<1, 1>>>(cell);
    cudaMemcpy(&value, cell, sizeof value, cudaMemcpyDeviceToHost);
    printf("sine = %.9f\n", value);
}
