#include <cub/util_macro.cuh>
int main() { return CUB_MAX(0, 0); }
