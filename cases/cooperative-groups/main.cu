#include <cooperative_groups.h>

#include "../check.cuh"

const int blocks = 4, threads = 64, n = blocks * threads;

// Each thread reads what another block wrote before the barrier.
__global__ void reverse(int *scratch, int *out) {
    cooperative_groups::grid_group grid = cooperative_groups::this_grid();
    int i = grid.thread_rank();
    scratch[i] = i + 1;
    grid.sync();
    out[i] = scratch[n - 1 - i];
}

int main() {
    int out[n], *d_scratch = device_zeros<int>(n), *d_out = device_zeros<int>(n);
    void *args[] = {&d_scratch, &d_out};
    CHECK(cudaLaunchCooperativeKernel((void *)reverse, blocks, threads, args));
    CHECK_LAUNCH();
    to_host(out, d_out);
    for (int i = 0; i < n; i++) verify("out", i, out[i], n - i);
    return ok();
}
