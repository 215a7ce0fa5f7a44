#include <cuda/functional>
struct Op { cuda::maximum<int> larger; };
int main() {}
