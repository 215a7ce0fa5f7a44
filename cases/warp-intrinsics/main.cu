#include "../check.cuh"

__global__ void exchange(unsigned *shuffled, unsigned *voted, unsigned *matched) {
    const unsigned all = 0xffffffff, lane = threadIdx.x;
    shuffled[lane] = __shfl_xor_sync(all, lane, 1);
    voted[lane] = __ballot_sync(all, lane % 2);
    matched[lane] = __match_any_sync(all, lane / 8);
}

int main() {
    const int n = 32;
    unsigned out[3 * n], *d_out = device_zeros<unsigned>(3 * n);
    exchange<<<1, n>>>(d_out, d_out + n, d_out + 2 * n);
    CHECK_LAUNCH();
    to_host(out, d_out);
    for (int i = 0; i < n; i++) {
        verify("shuffled", i, out[i], i ^ 1);
        verify("voted", i, out[n + i], 0xaaaaaaaau);
        verify("matched", i, out[2 * n + i], 0xffu << (i / 8 * 8));
    }
    return ok();
}
