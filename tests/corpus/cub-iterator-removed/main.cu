#include <cub/block/block_reduce.cuh>
int main() { cub::CountingInputIterator<int> first(0); }
