#include <cub/device/device_reduce.cuh>
int main() { size_t bytes; int *v = 0; cub::DeviceReduce::Sum(nullptr, bytes, v, v, 1, 0, false); }
