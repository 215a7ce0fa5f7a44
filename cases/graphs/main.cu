#include "../check.cuh"

__global__ void scale_and_add(int *x, int scale, int add) { x[threadIdx.x] = scale * x[threadIdx.x] + add; }

int main() {
    const int n = 32;
    int x[n], *d_x = device_zeros<int>(n);
    cudaStream_t stream;
    CHECK(cudaStreamCreate(&stream));

    cudaGraph_t graph;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    scale_and_add<<<1, n, 0, stream>>>(d_x, 1, 1);
    CHECK(cudaGetLastError());
    scale_and_add<<<1, n, 0, stream>>>(d_x, 2, 0);
    CHECK(cudaGetLastError());
    CHECK(cudaStreamEndCapture(stream, &graph));

    // The one form of this call that compiles both before and after 12.0.
    cudaGraphExec_t executable;
    CHECK(cudaGraphInstantiate(&executable, graph, NULL, NULL, 0));
    for (int replay = 0; replay < 3; replay++) CHECK(cudaGraphLaunch(executable, stream));
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaGraphExecDestroy(executable));
    CHECK(cudaGraphDestroy(graph));

    // Capture runs nothing, and each replay maps x to 2 (x + 1): 0, 2, 6, 14.
    to_host(x, d_x);
    for (int i = 0; i < n; i++) verify("x", i, x[i], 14);
    return ok();
}
