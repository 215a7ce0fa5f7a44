#include <cstdint>
__global__ void run(int64_t *v) { atomicAdd(v, int64_t(1)); }
int main() {}
