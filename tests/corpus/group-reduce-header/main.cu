#include <cooperative_groups.h>
namespace cg = cooperative_groups;
__global__ void run(int *v) { *v = cg::reduce(cg::coalesced_threads(), 1, cg::plus<int>()); }
int main() {}
