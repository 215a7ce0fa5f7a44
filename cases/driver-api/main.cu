#include <cuda.h>

#include "../check.cuh"

#define CHECK_DRIVER(call) check_driver((call), #call)

static void check_driver(CUresult result, const char *call) {
    if (result == CUDA_SUCCESS) return;
    const char *name = NULL, *text = NULL;
    cuGetErrorName(result, &name);
    cuGetErrorString(result, &text);
    std::fprintf(stderr, "%s: %s: %s\n", call, name ? name : "unknown error", text ? text : "no description");
    std::exit(1);
}

__global__ void count(int *out) { out[threadIdx.x] = threadIdx.x + 1; }

int main() {
    CUdevice device;
    CUcontext context;
    CHECK_DRIVER(cuInit(0));
    CHECK_DRIVER(cuDeviceGet(&device, 0));
    CHECK_DRIVER(cuDevicePrimaryCtxRetain(&context, device));
    CHECK_DRIVER(cuCtxSetCurrent(context));

    // The kernel comes from this binary and not from a PTX string, so the cell's architecture counts.
    CUfunction kernel;
    CHECK(cudaGetFuncBySymbol(&kernel, (const void *)count));

    const int n = 64;
    int out[n];
    CUdeviceptr d_out;
    CHECK_DRIVER(cuMemAlloc(&d_out, sizeof out));
    CHECK_DRIVER(cuMemsetD32(d_out, 0, n));
    void *args[] = {&d_out};
    CHECK_DRIVER(cuLaunchKernel(kernel, 1, 1, 1, n, 1, 1, 0, NULL, args, NULL));
    CHECK_DRIVER(cuMemcpyDtoH(out, d_out, sizeof out));
    CHECK_DRIVER(cuMemFree(d_out));
    for (int i = 0; i < n; i++) verify("out", i, out[i], i + 1);
    return ok();
}
