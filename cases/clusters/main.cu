#include <cooperative_groups.h>

#include "../check.cuh"

__global__ void __cluster_dims__(2, 1, 1) swap_with_neighbor(int *out) {
    __shared__ int mine;
    cooperative_groups::cluster_group cluster = cooperative_groups::this_cluster();
    mine = blockIdx.x + 1;
    cluster.sync();
    out[blockIdx.x] = *cluster.map_shared_rank(&mine, cluster.block_rank() ^ 1);
    // A block's shared memory goes away when it exits, so wait until the neighbor has read it.
    cluster.sync();
}

int main() {
    const int blocks = 8;
    int out[blocks], *d_out = device_zeros<int>(blocks);
    swap_with_neighbor<<<blocks, 1>>>(d_out);
    CHECK_LAUNCH();
    to_host(out, d_out);
    for (int i = 0; i < blocks; i++) verify("out", i, out[i], (i ^ 1) + 1);
    return ok();
}
