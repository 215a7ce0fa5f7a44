#include "scan.h"

__global__ void scan(int *values, int count) {
    int lane = threadIdx.x;
    int sum = lane < count ? values[lane] : 0;
    for (int distance = 1; distance < warpSize; distance *= 2) {
        int before = __shfl_up_sync(0xffffffff, sum, distance);
        if (lane >= distance) sum += before;
    }
    if (lane < count) values[lane] = sum;
}

bool inclusive_scan(int *values, int count) {
    if (count > 32) return false;
    scan<<<1, 32>>>(values, count);
    return cudaGetLastError() == cudaSuccess && cudaDeviceSynchronize() == cudaSuccess;
}
