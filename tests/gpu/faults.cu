// Each mode goes wrong in its own way, and checks no error unless it says so.
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <unistd.h>

__global__ void store(int *where, int value) { *where = value; }
__global__ void other(int *where) { *where += 1; }
__global__ void stop() { __trap(); }
__global__ void check(int value) { assert(value == 1); }
__global__ void spin(volatile int *flag) { while (*flag == 0) {} }
__global__ void race(int *where) {
    __shared__ volatile int last;
    last = threadIdx.x;
    *where = last;
}

int main(int, char **argv) {
    const char *mode = argv[1];
    if (!strcmp(mode, "idle")) return 0;
    if (!strcmp(mode, "waived")) return 77;
    int *cell = 0, value = 0;
    cudaMalloc(&cell, sizeof value);
    cudaMemset(cell, 0, sizeof value);
    if (!strcmp(mode, "good")) store<<<1, 1>>>(cell, 7);
    if (!strcmp(mode, "wrong")) store<<<1, 1>>>(cell, 8);
    if (!strcmp(mode, "null")) store<<<1, 1>>>(0, 7);
    if (!strcmp(mode, "trap")) stop<<<1, 1>>>();
    if (!strcmp(mode, "hang")) spin<<<1, 1>>>(cell);
    if (!strcmp(mode, "block")) store<<<1, 2048>>>(cell, 7);
    if (!strcmp(mode, "thread")) std::thread([=] { store<<<1, 2048>>>(cell, 7); }).join();
    if (!strcmp(mode, "quick-exit")) {
        store<<<1, 1>>>(cell, 7);
        other<<<1, 2048>>>(cell);
        _exit(0);
    }
    if (!strcmp(mode, "assert")) {
        check<<<1, 1>>>(0);
        return cudaDeviceSynchronize() != cudaErrorAssert;
    }
    if (!strcmp(mode, "names-an-error")) {
        store<<<1, 1>>>(cell, 7);
        puts("cudaErrorNoKernelImageForDevice: no kernel image is available for execution on the device");
        return 1;
    }
    if (!strcmp(mode, "empty-grid")) store<<<0, 1>>>(cell, 7);
    if (!strcmp(mode, "shared")) store<<<1, 1, 1 << 20>>>(cell, 7);
    if (!strcmp(mode, "one-of-two")) {
        store<<<1, 1>>>(cell, 7);
        other<<<1, 2048>>>(cell);
    }
    if (!strcmp(mode, "retry")) {
        store<<<1, 2048>>>(cell, 7);
        if (cudaGetLastError() != cudaSuccess) store<<<1, 1>>>(cell, 7);
    }
    if (!strcmp(mode, "overrun")) {
        store<<<1, 1>>>(cell, 7);
        other<<<1, 1>>>(cell + 1);
    }
    if (!strcmp(mode, "no-wait")) {
        store<<<1, 1>>>(0, 7);
        return 0;
    }
    if (!strcmp(mode, "race")) race<<<1, 64>>>(cell);
    if (!strcmp(mode, "left-running")) {
        spin<<<1, 1>>>(cell);
        return 0;
    }
    if (!strcmp(mode, "reset")) {
        store<<<1, 1>>>(cell, 7);
        return cudaDeviceReset();
    }
    if (!strcmp(mode, "abort")) abort();
    cudaDeviceSynchronize();
    cudaMemcpy(&value, cell, sizeof value, cudaMemcpyDeviceToHost);
    printf("%d\n", value);
}
