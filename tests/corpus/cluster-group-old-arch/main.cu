#include <cooperative_groups.h>
namespace cg = cooperative_groups;
__global__ void run() { cg::this_cluster().sync(); }
int main() {}
