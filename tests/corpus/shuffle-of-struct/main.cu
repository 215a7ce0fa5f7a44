__global__ void run(float2 *v) { *v = __shfl_down_sync(~0u, *v, 1); }
int main() {}
